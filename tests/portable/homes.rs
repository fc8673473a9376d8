//! A copy of a database refuses its source's worker IDs. Nothing else that happens to a database does.

use support::{
    Client, DATABASE, Edition, OWNER, Run, Server, Sql, Stop, assert_contains, owned_database,
    portable_sql,
};

use crate::{NEXT, app};

const ACCEPT: &str = "SELECT snowflake_accept_copy()";
const FINDINGS: &str = "SELECT severity, subject, problem, remedy FROM distid_check()";
const WORKER: &str = "SELECT snowflake_worker(snowflake_next())";

#[track_caller]
fn assert_refuses(owner: &mut Client) {
    let parts = [
        "ID 7 came with a copy",
        "distid_configure()",
        "public.snowflake_accept_copy();",
    ];
    assert_contains(owner.error(NEXT, "55000"), &parts);
    owner.error("SELECT snowflake_next(7)", "55000");
    let findings = owner.text(FINDINGS);
    assert_contains(&findings, &["error|snowflakes|"]);
    assert_contains(findings, &parts);
}

#[track_caller]
fn assert_goes_on(owner: &mut Client) {
    assert_eq!(owner.text(FINDINGS), "");
    owner.run(NEXT);
}

fn from_template(server: &Server, name: &str) -> Client {
    let create = format!("CREATE DATABASE {name} TEMPLATE {DATABASE} OWNER {OWNER}");
    server.connect().run(&create);
    server.connect_as(name, OWNER)
}

#[test]
fn copy_from_a_template_refuses_until_it_is_configured_or_accepted() {
    let (server, mut owner) = Edition::Portable.start();
    // The copy gets a tick that is still open.
    owner.run("SELECT distid_configure(7, 'tick=1s', '100')");
    owner.run(NEXT);
    drop(owner);
    assert_refuses(&mut from_template(&server, "beside"));
    server.restart();
    let mut beside = server.connect_as("beside", OWNER);
    beside.run(portable_sql());
    beside.run(&format!("BEGIN; {ACCEPT}; {NEXT}; ROLLBACK"));
    assert_refuses(&mut beside);
    beside.error("SELECT snowflake_next(100)", "55000");
    // Neither the source's worker ID nor its shard IDs are kept by being left out.
    for partial in ["8", "shard_ids => ''"] {
        let refusal = beside.error(&format!("SELECT distid_configure({partial})"), "55000");
        assert_contains(refusal, &["shard_ids => ''"]);
    }
    let (mut named, notices) = server.connect_with_notices("beside");
    named.run("BEGIN; SELECT distid_configure(8, shard_ids => '99-101'); ROLLBACK");
    assert_contains(notices.take()[0].message(), &["keeps worker ID 100"]);
    (server.connect_as("beside", OWNER)).run("SELECT distid_configure(8, shard_ids => '')");
    assert_eq!(beside.text(WORKER), "8");

    for (name, way_out) in [
        ("accepted", ACCEPT),
        ("same", "SELECT distid_configure(7, 'tick=1s', '100')"),
        ("test", "SELECT distid_configure(7, check_copies => false)"),
    ] {
        let mut copy = from_template(&server, name);
        assert_refuses(&mut copy);
        server.connect_as(name, OWNER).run(way_out);
        assert_goes_on(&mut copy);
        copy.run("SELECT snowflake_next(100)");
    }
    assert_eq!(app(&server).text(WORKER), "7");
}

#[test]
fn copies_go_on_if_their_source_turned_the_check_off() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run("SELECT distid_configure(7, check_copies => false)");
    owner.run(ACCEPT);
    drop(owner);
    assert_goes_on(&mut from_template(&server, "unchecked"));
    (server.connect_as(DATABASE, OWNER)).run("SELECT distid_configure(check_copies => true)");
    assert_refuses(&mut from_template(&server, "checked"));
}

/// From the second restore on, the database and its mark have the same OIDs as in the source.
#[test]
fn dump_refuses_in_each_new_server_that_it_is_restored_to() {
    let (mut source, _) = Edition::Portable.start();
    for _ in 0..2 {
        let dump = source.tool("pg_dump").arg(DATABASE).succeeds();
        let target = Edition::Portable.builder().start();
        let mut owner = owned_database(&target, DATABASE);
        target.psql(DATABASE, &dump);
        assert_refuses(&mut owner);
        owner.run(ACCEPT);
        assert_goes_on(&mut owner);
        source = target;
    }
}

#[test]
fn crash_new_name_pg_upgrade_and_failover_go_on() {
    let (old, mut owner) = Edition::Portable.start_with(Edition::Portable.builder().old_version());
    owner.run(NEXT);
    old.crash();
    old.start();
    (old.connect()).run(&format!("ALTER DATABASE {DATABASE} RENAME TO renamed"));
    assert_goes_on(&mut old.connect_as("renamed", OWNER));
    old.stop(Stop::Fast);
    let upgraded = [&[][..], &["--link"]].map(|options| {
        let new = Edition::Portable.builder().init();
        new.upgrade_with(&old, options);
        new.start();
        assert_goes_on(&mut new.connect_as("renamed", OWNER));
        new
    });
    let standby = Server::builder().standby_of(&upgraded[1], "standby");
    standby.promote();
    assert_goes_on(&mut standby.connect_as("renamed", OWNER));
}
