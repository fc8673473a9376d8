//! A copy of a server refuses its source's worker IDs. Nothing else that happens to a server does.

use std::fs;
use std::process::Command;

use support::{Builder, Client, Run, Server, Sql, Stop, assert_contains};

use crate::Kind::Snowflake;
use crate::mark_file;

/// Makes two tests of each function that takes the options for its servers.
macro_rules! with_and_without_preloading {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn preloaded() {
                super::$test(support::Server::builder().preload());
            }

            #[test]
            fn not_preloaded() {
                super::$test(support::Server::builder().no_preload());
            }
        }
    )+};
}

with_and_without_preloading!(
    restart_crash_and_move_go_on,
    pg_upgrade_by_copy_and_by_link_goes_on,
    failovers_with_pg_rewind_and_a_standby_of_a_standby_go_on,
    base_backup_refuses_its_sources_ids_and_takes_another_at_once,
    file_copy_refuses_until_it_is_accepted,
    recovery_to_a_point_refuses_even_in_its_sources_directory,
    backup_of_a_standby_refuses_after_a_failover_too,
);

const NEXT: &str = "SELECT snowflake_next()";
const SHARD: &str = "SELECT snowflake_next(101)";
const ACCEPT: &str = "SELECT snowflake_accept_copy()";
const FINDINGS: &str = "SELECT severity, subject, problem, remedy FROM distid_check()";

/// A server that has shards, but has issued only under its own worker ID.
fn source(builder: &Builder) -> Server {
    let server = builder.clone().set("distid.shard_ids", "100-103").start();
    server.connect().run(NEXT);
    server
}

#[track_caller]
fn assert_goes_on(server: &Server) {
    let mut session = server.connect();
    assert_eq!(session.text(FINDINGS), "");
    session.run(NEXT);
    session.run(SHARD);
}

#[track_caller]
fn assert_refuses(session: &mut Client) {
    let parts = ["ID 7 came with a copy", "distid.worker_id", ACCEPT];
    let findings = session.text(FINDINGS);
    assert_contains(&findings, &["error|snowflakes|"]);
    assert_contains(findings, &parts);
    assert_contains(session.error(NEXT, "55000"), &parts);
    assert_contains(session.error(SHARD, "55000"), &["ID 101 came with a copy"]);
}

fn restart_crash_and_move_go_on(builder: Builder) {
    let server = source(&builder);
    server.restart();
    assert_goes_on(&server);
    server.crash();
    server.start();
    assert_goes_on(&server);
    server.stop(Stop::Fast);
    let moved = builder.files_of(&server, &["mv"]);
    moved.start();
    assert_goes_on(&moved);
}

fn pg_upgrade_by_copy_and_by_link_goes_on(builder: Builder) {
    let old = source(&builder.clone().old_version());
    old.stop(Stop::Fast);
    for options in [&[][..], &["--link"]] {
        let new = builder.clone().set("distid.shard_ids", "100-103").init();
        new.upgrade_with(&old, options);
        let mut copy = Command::new("cp");
        copy.arg("-p").arg(mark_file(&old)).arg(new.data_dir());
        copy.succeeds();
        new.start();
        assert_goes_on(&new);
    }
}

fn failovers_with_pg_rewind_and_a_standby_of_a_standby_go_on(builder: Builder) {
    let first = source(&builder.clone().set("wal_log_hints", "on"));
    let second = builder.standby_of(&first, "second");
    let third = builder.standby_of(&second, "third");
    assert_eq!(third.connect().text(FINDINGS), "");
    third.connect().error(ACCEPT, "25006");

    let mut early = second.connect();
    early.run(FINDINGS);
    second.promote();
    early.run(NEXT);
    assert_goes_on(&second);
    early.run("CHECKPOINT");

    first.connect().run("CREATE TABLE diverged ()");
    first.stop(Stop::Fast);
    let mut rewind = first.server_tool("pg_rewind");
    rewind.args(["--target-pgdata=data", "--no-sync", "--source-server"]);
    rewind.arg(second.conninfo("postgres")).succeeds();
    first.follow(&second, "first");
    first.start();
    first.catch_up_with(&second);
    first.promote();
    first.connect().pg_error("TABLE diverged", "42P01");
    assert_goes_on(&first);

    // Its file is two failovers old. A restart comes before its first ID.
    third.stop(Stop::Fast);
    third.follow(&first, "third");
    second.stop(Stop::Fast);
    third.start();
    // PostgreSQL can panic if it is promoted halfway through a change of timeline.
    third.catch_up_with(&first);
    third.promote();
    third.restart();
    assert_goes_on(&third);
}

fn base_backup_refuses_its_sources_ids_and_takes_another_at_once(builder: Builder) {
    let source = source(&builder);
    let copy = builder.base_backup_of(&source);
    copy.start();
    let mut session = copy.connect();
    assert_refuses(&mut session);
    assert_refuses(&mut copy.create_database("other"));
    assert_goes_on(&source);

    session.run("ALTER SYSTEM SET distid.worker_id = 8");
    copy.reload();
    assert_eq!(
        session.text("SELECT snowflake_worker(snowflake_next())"),
        "8"
    );
    session.error(SHARD, "55000");
    let shards = "error|distid.shard_ids|Worker IDs 100-103 came with a copy";
    assert!(session.text(FINDINGS).starts_with(shards));
    copy.set("distid.shard_ids", "104");
    session.run("SELECT snowflake_next(104)");
    assert_eq!(session.text(FINDINGS), "");

    session.run("ALTER SYSTEM RESET distid.worker_id");
    copy.set("distid.shard_ids", "100-103");
    copy.restart();
    let mut session = copy.connect();
    assert_refuses(&mut session);
    copy.set("distid.check_copies", "off");
    session.run(NEXT);
    assert_goes_on(&copy);
    copy.set("distid.check_copies", "on");
    assert_refuses(&mut session);
}

fn file_copy_refuses_until_it_is_accepted(builder: Builder) {
    let source = source(&builder);
    source.stop(Stop::Fast);
    let copy = builder.files_of(&source, &["cp", "-a"]);
    copy.start();
    assert_refuses(&mut copy.connect());
    copy.crash();
    copy.start();
    let mut refused = copy.connect();
    assert_refuses(&mut refused);

    copy.connect().run(ACCEPT);
    refused.run(NEXT);
    copy.restart();
    assert_goes_on(&copy);

    let second = builder.base_backup_of(&copy);
    second.start();
    assert_refuses(&mut second.connect());
}

fn recovery_to_a_point_refuses_even_in_its_sources_directory(builder: Builder) {
    let server = source(&builder);
    let archive = server.dir().join("archive");
    let backup = (builder.clone())
        .set("restore_command", format!("cp {}/%f %p", archive.display()))
        .set("recovery_target_name", "target")
        .set("recovery_target_action", "promote")
        .base_backup_of(&server);
    (server.connect()).run("SELECT pg_create_restore_point('target')");
    server.stop(Stop::Fast);

    fs::rename(server.data_dir().join("pg_wal"), archive).unwrap();
    let mut restore = Command::new("sh");
    restore.args(["-c", r#"rm -r "$1"/* && mv "$0"/* "$1""#]);
    restore
        .args([backup.data_dir(), server.data_dir()])
        .succeeds();
    fs::write(server.data_dir().join("recovery.signal"), "").unwrap();
    server.start();
    let mut session = server.connect();
    session.wait_until("SELECT NOT pg_is_in_recovery()");
    assert_refuses(&mut session);

    // An operator's software builds the standbys before anybody accepts the copy.
    let standby = builder.unset("recovery_target_name");
    let standby = standby.standby_of(&server, "standby");
    session.run(ACCEPT);
    assert_goes_on(&server);
    standby.promote();
    assert_goes_on(&standby);
}

fn backup_of_a_standby_refuses_after_a_failover_too(builder: Builder) {
    let first = source(&builder);
    let second = builder.standby_of(&first, "second");
    let third = builder.standby_of(&second, "third");
    second.promote();
    second.connect().run("CHECKPOINT");
    third.catch_up_with(&second);

    let copy = builder.base_backup_of(&third);
    fs::remove_file(copy.data_dir().join("standby.signal")).unwrap();
    copy.start();
    assert_refuses(&mut copy.connect());
}

#[test]
fn worker_id_of_a_database_is_refused_in_a_copy() {
    let source = Server::new();
    let mut session = source.create_database("shop");
    session.run("ALTER DATABASE shop SET distid.worker_id = 9");
    source.connect_to("shop").run(NEXT);
    let copy = Server::builder().worker_id(8).base_backup_of(&source);
    copy.start();
    copy.connect().run(NEXT);
    let error = copy.connect_to("shop").error(NEXT, "55000");
    assert_contains(error, &["ID 9 came with a copy"]);
}

#[test]
fn damaged_file_is_an_error_until_the_server_is_accepted() {
    let server = source(&Server::builder());
    fs::write(server.data_dir().join("distid.home"), b"distid 1 \xff").unwrap();
    let mut session = server.connect();
    let parts = ["distid.home", "damaged", ACCEPT];
    assert_contains(session.error(NEXT, "58030"), &parts);
    assert_contains(session.text(FINDINGS), &parts);
    session.run(ACCEPT);
    assert_goes_on(&server);
}

#[test]
fn worker_id_that_cannot_be_noted_is_not_used() {
    let server = source(&Server::builder());
    let obstacle = server.data_dir().join("distid.mark.new");
    fs::create_dir(&obstacle).unwrap();
    server.set("distid.worker_id", 8);
    let mut session = server.connect();
    assert_contains(
        session.text(FINDINGS),
        &["error|snowflakes|Could not write"],
    );
    assert_contains(session.error(NEXT, "58030"), &["distid.home"]);
    fs::remove_dir(obstacle).unwrap();
    Snowflake.next(&mut session);
}
