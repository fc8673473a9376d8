//! `snowflake_status` and `snowflake_backends`.

use support::{Server, Sql};

use crate::{NEXT, count, last_of, next};

#[test]
fn status_describes_the_worker_the_layout_and_the_reserve() {
    let server = Server::builder().worker_id("3:7").start();
    let mut session = server.connect();
    assert_eq!(
        session.text("SELECT worker_id, layout, runs_out_at, ids, waits, clock_refusals FROM snowflake_status"),
        "103|default|2094-09-07 15:47:35.552+00|0|0|0"
    );
    let id = last_of(&mut session, 10);
    let reserve = format!(
        "SELECT reserved_until - snowflake_time({id}) BETWEEN '0' AND '10 s', lead <= '1 s', ids
         FROM snowflake_status"
    );
    assert_eq!(session.text(&reserve), "t|t|10");
    assert_eq!(session.one::<i64>("SELECT snowflake_last()"), id);
}

#[test]
fn backends_join_pg_stat_activity_and_totals_outlive_them() {
    let server = Server::builder().fake_clock().start();
    let (mut monitor, mut busy) = (server.connect(), server.connect());
    busy.run("SET application_name = busy");
    let last = last_of(&mut busy, 1000);
    server.set_clock(-60.0);
    busy.error(NEXT, "58000");
    server.set_clock(0.0);
    let row = "SELECT last_id, ids, waits, clock_refusals
               FROM snowflake_backends JOIN pg_stat_activity USING (pid)
               WHERE application_name = 'busy'";
    assert_eq!(monitor.text(row), format!("{last}|1000|0|1"));

    let pid = busy.pid();
    drop(busy);
    monitor.wait_until(&format!(
        "SELECT count(*) = 0 FROM snowflake_backends WHERE pid = {pid}"
    ));
    assert_eq!(
        monitor.text("SELECT ids, clock_refusals FROM snowflake_status"),
        "1000|1"
    );
}

#[test]
fn reused_slots_start_at_zero_and_lose_no_count() {
    let server = Server::builder().set("max_connections", 12).start();
    let mut monitor = server.connect();
    for _ in 0..30 {
        let mut session = server.connect();
        next(&mut session);
        let own = "SELECT ids FROM snowflake_backends WHERE pid = pg_backend_pid()";
        assert_eq!(session.text(own), "1");
    }
    monitor.wait_until("SELECT count(*) = 0 FROM snowflake_backends WHERE pid <> pg_backend_pid()");
    assert_eq!(count(&mut monitor, "ids"), 30);
}

#[test]
fn views_are_for_pg_monitor() {
    let server = Server::new();
    server
        .connect()
        .run("CREATE ROLE app LOGIN; CREATE ROLE watcher LOGIN IN ROLE pg_monitor");
    for view in [
        "snowflake_status",
        "snowflake_backends",
        "segment_status",
        "coordinator_status",
        "worker_leases",
    ] {
        let read = format!("SELECT * FROM {view}");
        server.connect_as("postgres", "watcher").run(&read);
        server
            .connect_as("postgres", "app")
            .pg_error(&read, "42501");
    }
}

#[test]
fn status_waits_for_no_ddl_on_the_mark() {
    let server = Server::builder()
        .set("max_prepared_transactions", 1)
        .start();
    let mut admin = server.connect();
    next(&mut admin);
    // The restart takes the mark's page out of shared buffers.
    admin.run("BEGIN; ALTER SEQUENCE distid_state.mark CACHE 1; PREPARE TRANSACTION 'open'");
    server.restart();
    let mut monitor = server.connect();
    monitor.run("SET lock_timeout = '1ms'");
    assert_eq!(monitor.text("SELECT worker_id FROM snowflake_status"), "7");
}
