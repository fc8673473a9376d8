//! When the background worker runs, and what happens if it cannot.

use std::fs;

use support::{Pending, Server, Signal, Sql, assert_contains, eventually, scratch_dir, signal};

use crate::fleet::*;

#[test]
fn worker_runs_from_the_first_call_that_needs_it_until_the_coordinator_is_unset() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator).no_preload());
    let mut session = server.connect();
    session.run("SELECT segment_create('local'), segment_next('local'), uuid_v7(), pg_sleep(0.3)");
    assert_eq!(server.background_worker(), None);
    for first in [1, 2] {
        let reserve = "SELECT first_id FROM segment_reserve('order', 1)";
        assert_eq!(session.one::<i64>(reserve), first);
        assert!(server.background_worker().is_some());
        server.unset("distid.coordinator");
        eventually("the worker exits", || server.background_worker().is_none());
        server.set("distid.coordinator", address(&coordinator));
    }
}

#[test]
fn preloaded_server_announces_its_worker_id_before_its_first_call() {
    let coordinator = coordinator();
    let _server = member(&coordinator).preload().start();
    let announced = "SELECT worker_id = 7 FROM worker_leases";
    coordinator.connect().wait_until(announced);
}

#[test]
fn sessions_that_need_the_worker_at_once_start_only_one() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator).no_preload().worker_id("auto"));
    let sessions = (0..8).map(|_| server.connect());
    support::draw::<i64>(sessions, "snowflake_next() + segment_next('order')", 10);
    let connections = "SELECT count(*) = 1 FROM pg_stat_activity WHERE usename = 'member'";
    coordinator.connect().wait_until(connections);
    let leases = "SELECT worker_id FROM worker_leases";
    assert_eq!(coordinator.connect().text(leases), "512");
}

#[test]
fn worker_comes_back_after_it_was_terminated_or_the_server_crashed() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator).worker_id("auto"));
    let both = "SELECT snowflake_next(), segment_reserve('order', 1)";
    server.connect().run(both);
    let first = server.background_worker().unwrap();
    signal(first, Signal::SIGTERM);
    eventually("it ends", || server.background_worker() != Some(first));
    server.connect().run(both);
    server.crash_backend(server.background_worker().unwrap());
    server.connect().run(both);
    let connections = "SELECT count(*) = 1 FROM pg_stat_activity WHERE usename = 'member'";
    coordinator.connect().wait_until(connections);
}

fn assert_names_the_setting(server: &Server) {
    for call in [ORDER, SNOWFLAKE] {
        let error = impatient(server).error(call, "53000");
        assert_contains(error, &["max_worker_processes"]);
    }
    let last_error = "SELECT last_error FROM coordinator_status";
    assert_contains(server.connect().text(last_error), &["max_worker_processes"]);
}

#[test]
fn server_with_no_worker_slot_names_the_setting() {
    let coordinator = coordinator();
    let builder = member(&coordinator).worker_id("auto");
    let builder = builder.set("max_worker_processes", 0);
    for builder in [builder.clone().preload(), builder.no_preload()] {
        assert_names_the_setting(&with_order(builder));
    }
}

#[test]
fn worker_starts_once_a_slot_is_free() {
    let coordinator = coordinator();
    let builder = member(&coordinator).no_preload().worker_id("auto");
    let builder = builder.set("max_logical_replication_workers", 0);
    let server = with_order(builder.set("max_worker_processes", 1));
    let mut parallel = server.connect();
    parallel.run(
        "SELECT set_config(name, 'on', false) FROM pg_settings
         WHERE name IN ('force_parallel_mode', 'debug_parallel_query')",
    );
    let query = Pending::start(parallel, "SELECT pg_sleep(600)");
    let mut admin = server.connect();
    admin.wait_until("SELECT count(*) = 1 FROM pg_stat_activity WHERE leader_pid IS NOT NULL");
    assert_names_the_setting(&server);

    let draw = Pending::waiting(&server, server.connect(), ORDER, "Extension");
    admin.run(&format!("SELECT pg_cancel_backend({})", query.pid));
    query.fails("57014");
    assert_eq!(draw.id().unwrap(), 1);
    assert_eq!(worker(&server), 512);
}

#[test]
fn only_the_worker_loads_libpq() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator).worker_id("auto"));
    let mut session = server.connect();
    session.run(&format!("{SNOWFLAKE}; {ORDER}"));
    let worker = server.background_worker().unwrap();
    let own = session.one("SELECT pg_backend_pid()");
    let mut has_mapped = |pid: i32, library: &str| {
        let maps = session.text(&format!("SELECT pg_read_file('/proc/{pid}/maps')"));
        maps.contains(library)
    };
    assert!(has_mapped(worker, "/libpq.so"));
    assert!(has_mapped(own, "/distid.so") && !has_mapped(own, "/libpq.so"));
}

#[test]
fn server_whose_libpq_is_broken_says_so_until_it_is_mended() {
    let (coordinator, libraries) = (coordinator(), scratch_dir());
    let path = libraries.path().to_str().unwrap();
    let builder = member(&coordinator).unset("distid.coordinator");
    let server = builder.env("LD_LIBRARY_PATH", path).start();
    let broken = libraries.path().join("libpq.so.5");
    fs::write(&broken, "").unwrap();
    server.set("distid.coordinator", address(&coordinator));
    let mut session = server.connect();
    session.run("SELECT snowflake_next(), segment_create('order', global => true)");
    let error = unavailable(&server, ORDER, "could not load libpq");
    assert_contains(error, &["client library", "libpq.so.5"]);

    fs::remove_file(broken).unwrap();
    session.run(ORDER);
}
