//! Fixed worker IDs that are in use on two servers.

use std::time::{Duration, Instant};

use support::{Client, Server, Sql, Stop, WORKER_ID, assert_contains, eventually};

use crate::fleet::*;

const SHARD: &str = "SELECT snowflake_next(101)";

/// The second server with an ID is refused after two of the holder's calls and one of its own, and then stays refused.
#[track_caller]
fn assert_not_refused(server: &Server, beside: &[&Server], mut call: impl FnMut()) {
    // Without preloading, a server calls its coordinator only from its first ID on.
    call();
    await_calls(server, 2);
    beside.iter().for_each(|other| await_calls(other, 3));
    await_calls(server, 3);
    call();
}

fn await_announcement(coordinator: &Server, worker: i32) {
    coordinator.connect().wait_until(&format!(
        "SELECT EXISTS (SELECT FROM worker_leases WHERE worker_id = {worker})"
    ));
}

fn named(coordinator: &Server, name: &str, worker: i32) -> Server {
    let builder = member(coordinator).worker_id(worker);
    let server = builder.set("cluster_name", name).start();
    server.connect().run(SNOWFLAKE);
    await_announcement(coordinator, worker);
    server
}

fn east_and_west(coordinator: &Server) -> [Server; 2] {
    [named(coordinator, "east", 1), named(coordinator, "west", 2)]
}

/// A session of a new database, `shop`, whose own worker ID is 50.
fn shop(server: &Server) -> Client {
    let setting = "ALTER DATABASE shop SET distid.worker_id = 50";
    server.create_database("shop").run(setting);
    server.connect_to("shop")
}

#[test]
fn second_container_from_one_image_is_refused_within_ten_seconds() {
    let coordinator = coordinator();
    let image = member(&coordinator).unset("distid.lease_time");
    let first = image.clone().set("cluster_name", "first").start();
    first.connect().run(SNOWFLAKE);
    await_announcement(&coordinator, WORKER_ID);
    let second = image.set("cluster_name", "second").start();
    let started = Instant::now();

    let error = stops_with(&mut second.connect(), SNOWFLAKE, "55006");
    assert!(started.elapsed() < Duration::from_secs(10));
    let postmaster = format!("postmaster {}", first.pid());
    assert_contains(error, &["worker ID 7", "first at ", &postmaster]);
    assert_eq!(worker(&first), WORKER_ID);
    let announced = "SELECT worker_id, kind, split_part(holder, ' ', 1), refused
                  FROM worker_leases ORDER BY holder";
    let announced = coordinator.connect().text(announced);
    assert_eq!(announced, "7|fixed|first|f\n7|fixed|second|t");
}

#[test]
fn promoted_base_backup_beside_its_source_is_refused_until_it_has_its_own_id() {
    let coordinator = coordinator();
    let source = named(&coordinator, "source", WORKER_ID);
    let copy = Server::builder().set("cluster_name", "copy");
    let copy = copy.standby_of(&source, "copy");
    copy.promote();
    let error = stops_with(&mut copy.connect(), SNOWFLAKE, "55006");
    assert_contains(error, &["source at "]);
    assert_not_refused(&source, &[&copy], || assert_eq!(worker(&source), 7));

    copy.set("distid.worker_id", 8);
    assert_not_refused(&copy, &[&source], || assert_eq!(worker(&copy), 8));
}

#[test]
fn restart_crash_and_failover_are_not_taken_for_a_conflict() {
    let coordinator = coordinator();
    let server = named(&coordinator, "server", WORKER_ID);
    let carries_on = |it: &Server| assert_not_refused(it, &[], || assert_eq!(worker(it), 7));
    server.restart();
    carries_on(&server);
    server.crash();
    server.start();
    carries_on(&server);
    let standby = Server::builder().standby_of(&server, "standby");
    server.crash();
    standby.promote();
    carries_on(&standby);
}

#[test]
fn holder_that_restarts_beside_its_refused_clone_is_not_refused() {
    let coordinator = coordinator();
    let holder = named(&coordinator, "holder", WORKER_ID);
    let clone = clone_of(&holder, "clone");
    clone.connect().run("SELECT snowflake_accept_copy()");
    stops_with(&mut clone.connect(), SNOWFLAKE, "55006");
    holder.stop(Stop::Fast);
    await_calls(&clone, 3);
    clone.connect().error(SNOWFLAKE, "55006");

    holder.start();
    assert_not_refused(&holder, &[&clone], || assert_eq!(worker(&holder), 7));
    clone.connect().error(SNOWFLAKE, "55006");
}

#[test]
fn outage_leaves_the_holder_working_and_its_clone_refused() {
    let coordinator = coordinator();
    let holder = named(&coordinator, "holder", WORKER_ID);
    let clone = clone_of(&holder, "clone");
    clone.connect().run("SELECT snowflake_accept_copy()");
    stops_with(&mut clone.connect(), SNOWFLAKE, "55006");
    coordinator.stop(Stop::Fast);
    await_outage(&clone);
    clone.connect().error(SNOWFLAKE, "55006");
    holder.restart();
    assert_eq!(worker(&holder), WORKER_ID);
    await_outage(&holder);
    assert_eq!(worker(&holder), WORKER_ID);
}

#[test]
fn shard_id_on_two_servers_is_refused_until_the_first_gives_it_up() {
    let coordinator = coordinator();
    let [east, west] = east_and_west(&coordinator);
    east.set("distid.shard_ids", "100-101");
    east.connect().run(SHARD);
    await_announcement(&coordinator, 101);
    west.set("distid.shard_ids", "101-102");
    let mut session = west.connect();
    let error = stops_with(&mut session, SHARD, "55006");
    assert_contains(error, &["worker ID 101", "east at "]);
    session.run("SELECT snowflake_next(), snowflake_next(102)");
    east.connect().run(SHARD);

    east.set("distid.shard_ids", 100);
    eventually("west takes over", || session.batch_execute(SHARD).is_ok());
    east.connect().error(SHARD, "22023");
}

#[test]
fn shard_id_moved_to_another_server_is_not_refused() {
    let coordinator = coordinator();
    let [east, west] = east_and_west(&coordinator);
    east.set("distid.shard_ids", 101);
    east.connect().run(SHARD);
    await_announcement(&coordinator, 101);
    east.unset("distid.shard_ids");
    west.set("distid.shard_ids", 101);
    assert_not_refused(&west, &[&east], || west.connect().run(SHARD));
}

#[test]
fn idle_holder_keeps_its_per_database_id_through_unrelated_changes() {
    let coordinator = coordinator();
    let [east, west] = east_and_west(&coordinator);
    let mut holder = shop(&east);
    holder.run(SNOWFLAKE);
    await_announcement(&coordinator, 50);
    let mut second = shop(&west);
    stops_with(&mut second, SNOWFLAKE, "55006");

    for server in [&east, &west] {
        let mut admin = server.connect();
        admin.run("ALTER DATABASE shop SET work_mem = '8MB'");
        admin.run("ALTER DATABASE shop SET distid.worker_id = 50");
        admin.run("ALTER ROLE ALL SET work_mem = '8MB'; ALTER DATABASE shop CONNECTION LIMIT 9");
        admin.run("CREATE DATABASE brief TEMPLATE template0");
        admin.run("DROP DATABASE brief");
        server.set("distid.max_lead", "2s");
    }
    await_calls(&east, 12);
    second.error(SNOWFLAKE, "55006");
    assert_not_refused(&east, &[&west], || holder.run(SNOWFLAKE));
}

#[test]
fn id_of_a_role_is_announced_until_the_role_gives_it_up() {
    let coordinator = coordinator();
    let [east, west] = east_and_west(&coordinator);
    let [mut holder, mut second] = [&east, &west].map(|server| {
        let role = "CREATE ROLE app LOGIN; ALTER ROLE app SET distid.shard_ids = 101";
        server.connect().run(role);
        server.connect_as("postgres", "app")
    });
    holder.run(SHARD);
    await_announcement(&coordinator, 101);
    stops_with(&mut second, SHARD, "55006");

    east.connect().run("ALTER ROLE app RESET distid.shard_ids");
    eventually("west takes over", || second.batch_execute(SHARD).is_ok());
    holder.error(SHARD, "22023");
}

#[test]
fn per_database_id_is_announced_again_by_a_session_that_is_ahead_of_the_clock() {
    let coordinator = coordinator();
    let builder = member(&coordinator).set("distid.max_lead", "1h");
    let server = builder.fake_clock().start();
    server.connect().run(SNOWFLAKE);
    let mut session = shop(&server);
    session.run("SELECT snowflake_advance(snowflake_at(now() + interval '50 min'))");
    (0..3).for_each(|_| session.run(SNOWFLAKE));
    await_announcement(&coordinator, 50);

    server.clock().skip(620.0);
    let lapsed = "SELECT NOT EXISTS (SELECT FROM worker_leases WHERE worker_id = 50)";
    coordinator.connect().wait_until(lapsed);
    session.run(SNOWFLAKE);
    await_announcement(&coordinator, 50);
}

fn per_database_id_moves_after(giving_up: &str) {
    let coordinator = coordinator();
    let [east, west] = east_and_west(&coordinator);
    shop(&east).run(SNOWFLAKE);
    await_announcement(&coordinator, 50);
    let mut moved = shop(&west);
    let error = stops_with(&mut moved, SNOWFLAKE, "55006");
    assert_contains(error, &["worker ID 50", "east at "]);
    assert_eq!(worker(&west), 2);

    east.connect().run(giving_up);
    eventually("west takes over", || moved.batch_execute(SNOWFLAKE).is_ok());
    assert_not_refused(&west, &[&east], || moved.run(SNOWFLAKE));
}

#[test]
fn per_database_id_is_refused_until_the_first_database_is_dropped() {
    per_database_id_moves_after("DROP DATABASE shop");
}

#[test]
fn per_database_id_is_refused_until_the_first_database_gives_it_up() {
    per_database_id_moves_after("ALTER DATABASE shop RESET distid.worker_id");
}

#[test]
fn per_database_id_is_given_up_beside_a_setting_that_is_stored_out_of_line() {
    per_database_id_moves_after(
        "DO $$ BEGIN EXECUTE format('ALTER DATABASE shop SET app.note = %L',
             (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n)); END $$;
         ALTER DATABASE shop RESET distid.worker_id",
    );
}

#[test]
fn review_that_waits_for_a_lock_holds_up_no_call_and_starts_no_other() {
    let coordinator = coordinator();
    let server = named(&coordinator, "east", 1);
    shop(&server).run(SNOWFLAKE);
    await_announcement(&coordinator, 50);
    let (mut admin, mut locker) = (server.connect(), server.connect());
    admin.run("SELECT last_contact FROM coordinator_status");
    locker.run("BEGIN; LOCK pg_db_role_setting");
    admin.run("CREATE TABLE unrelated ()");
    let waiters = "SELECT count(*) = 1 FROM pg_locks
                   WHERE relation = 'pg_db_role_setting'::regclass AND NOT granted";
    admin.wait_until(waiters);
    let later = admin.text("SELECT now() + interval '1.5 s'");
    admin.wait_until(&format!(
        "SELECT last_contact > '{later}' FROM coordinator_status"
    ));
    assert!(admin.one::<bool>(waiters));

    locker.run("ALTER DATABASE shop RESET distid.worker_id; COMMIT");
    let gone = "SELECT NOT EXISTS (SELECT FROM worker_leases WHERE worker_id = 50)";
    coordinator.connect().wait_until(gone);
}

#[test]
fn review_waits_neither_for_the_list_of_databases_nor_for_a_safe_snapshot() {
    let coordinator = coordinator();
    let server = named(&coordinator, "east", 1);
    shop(&server).run(SNOWFLAKE);
    await_announcement(&coordinator, 50);
    let (mut admin, mut locker) = (server.connect(), server.connect());
    let mut serializable = server.connect_to("shop");
    serializable.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1");
    for (name, value) in [
        ("isolation", "serializable"),
        ("read_only", "on"),
        ("deferrable", "on"),
    ] {
        let setting = format!("default_transaction_{name}");
        for session in [&mut admin, &mut locker] {
            session.run(&format!("SET {setting} FROM CURRENT"));
        }
        admin.run(&format!("ALTER SYSTEM SET {setting} = {value}"));
    }
    admin.run("SELECT pg_reload_conf(); SELECT last_contact FROM coordinator_status");
    locker.run("BEGIN; LOCK pg_database");
    admin.run("CREATE TABLE unrelated ()");
    let later = admin.text("SELECT now() + interval '2.5 s'");
    admin.wait_until(&format!(
        "SELECT last_contact > '{later}' FROM coordinator_status"
    ));

    locker.run("ALTER DATABASE shop RESET distid.worker_id; COMMIT");
    let gone = "SELECT NOT EXISTS (SELECT FROM worker_leases WHERE worker_id = 50)";
    coordinator.connect().wait_until(gone);
}

#[test]
fn per_database_id_is_refused_until_the_first_database_has_another() {
    per_database_id_moves_after("ALTER DATABASE shop SET distid.worker_id = 51");
}
