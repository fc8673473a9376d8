//! A copy of a database, on a server whose clock is behind, gives no ID that its rows hold.

use std::fs;

use support::{Pending, Run, Server, Sql, Stop};

use crate::{INSERT, Kind, behind, for_both_kinds, on_time, outrun_reserve};

for_both_kinds!(
    point_in_time_recovery_repeats_no_id_of_a_row,
    dump_taken_under_load_repeats_no_id_of_a_row,
    parallel_pg_restore_repeats_no_id_of_a_row,
    restore_under_a_live_reserve_repeats_no_id_of_a_row,
    pg_upgrade_repeats_no_selected_id,
);

/// Runs `work` while two sessions commit rows, and returns once they have committed more.
fn under_load<R>(server: &Server, work: impl FnOnce() -> R) -> R {
    let insert_forever = "DO $$ BEGIN LOOP
        INSERT INTO orders (line) SELECT generate_series(1, 20);
        COMMIT;
        PERFORM pg_sleep(0.005);
    END LOOP; END $$";
    let loads = [(); 2].map(|()| Pending::start(server.connect(), insert_forever));
    let mut admin = server.connect();
    admin.wait_until("SELECT count(*) > 500 FROM orders");
    let result = work();
    let rows = row_count(server);
    admin.wait_until(&format!("SELECT count(*) > {rows} FROM orders"));
    for load in loads {
        admin.run(&format!("SELECT pg_cancel_backend({})", load.pid));
        load.fails("57014");
    }
    result
}

fn row_count(server: &Server) -> i64 {
    server.connect().one("SELECT count(*) FROM orders")
}

fn point_in_time_recovery_repeats_no_id_of_a_row(kind: Kind) {
    let source = kind.start(on_time());
    let from_source = format!("cp {}/pg_wal/%f %p", source.data_dir().display());
    let copy = behind()
        .set("restore_command", from_source)
        .set("recovery_target_name", "target")
        .set("recovery_target_action", "promote")
        .base_backup_of(&source);
    under_load(&source, || {
        source
            .connect()
            .run("SELECT pg_create_restore_point('target')");
    });
    let all_rows = row_count(&source);
    source.stop(Stop::Fast);

    fs::write(copy.data_dir().join("recovery.signal"), "").unwrap();
    copy.start();
    copy.wait_for_log("ready to accept connections");
    assert!(row_count(&copy) < all_rows);
    copy.connect().run("SELECT snowflake_accept_copy()");
    kind.assert_resumes_above_rows(&mut copy.connect());
}

fn dump_taken_under_load_repeats_no_id_of_a_row(kind: Kind) {
    let source = kind.start(on_time());
    let dump = under_load(&source, || source.tool("pg_dump").succeeds());
    let copy = behind().no_extension().start();
    copy.psql("postgres", &dump);
    assert!(row_count(&copy) < row_count(&source));
    kind.assert_resumes_above_rows(&mut copy.connect());
}

fn parallel_pg_restore_repeats_no_id_of_a_row(kind: Kind) {
    let source = kind.start(on_time());
    let mut session = source.connect();
    for part in 1..=6 {
        session.run(&format!(
            "CREATE TABLE orders_{part} (PRIMARY KEY (id)) INHERITS (orders);
             INSERT INTO orders_{part} (line) SELECT generate_series(1, 2000)"
        ));
    }
    let archive = source.dir().join("archive");
    let mut dump = source.tool("pg_dump");
    dump.args(["--format=directory", "--jobs=2", "--no-sync", "--file"]);
    dump.arg(&archive).succeeds();

    let copy = behind().no_extension().start();
    let mut restore = copy.tool("pg_restore");
    restore.args(["--jobs=4", "--exit-on-error", "--dbname=postgres"]);
    restore.arg(&archive).succeeds();
    assert_eq!(row_count(&copy), 12_000);
    kind.assert_resumes_above_rows(&mut copy.connect());
}

fn restore_under_a_live_reserve_repeats_no_id_of_a_row(kind: Kind) {
    let source = kind.start(on_time());
    source.connect().run(INSERT);
    let dump = source.tool("pg_dump").arg("--data-only").succeeds();

    let copy = kind.start(behind());
    let mut session = copy.connect();
    session.run("SELECT segment_alter('order', step => 100)");
    kind.next(&mut session);
    copy.psql("postgres", &dump);
    kind.assert_resumes_above_rows(&mut session);
}

fn pg_upgrade_repeats_no_selected_id(kind: Kind) {
    let old = kind.start(on_time().old_version());
    let mut session = old.connect();
    session.run("SELECT segment_alter('order', stride => 3, description => 'kept')");
    session.run(INSERT);
    outrun_reserve(&old);
    let selected = session.one(&kind.burst());
    let settings = "SELECT tag, start, step, stride, description FROM segment_status";
    old.stop(Stop::Fast);

    let new = behind().init();
    new.upgrade_from(&old);
    new.start();
    let mut session = new.connect();
    assert_eq!(session.text(settings), "order|1|10|3|kept");
    session.run("CREATE ROLE app; GRANT SELECT, INSERT ON orders TO app; SET ROLE app");
    kind.assert_resumes_above(&mut session, selected);
    session.run(INSERT);
}

#[test]
fn mark_file_copied_after_pg_upgrade_keeps_databases_apart() {
    let old = on_time().old_version().start();
    old.create_database("unused");
    let selected = old.connect().one(&Kind::Snowflake.burst());
    old.stop(Stop::Fast);

    let new = behind().init();
    new.upgrade_from(&old);
    let mut copy = std::process::Command::new("cp");
    copy.arg("-p")
        .arg(crate::mark_file(&old))
        .arg(new.data_dir())
        .succeeds();
    new.start();
    Kind::Snowflake.assert_resumes_above(&mut new.connect_to("unused"), selected);
}
