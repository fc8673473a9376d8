//! The steps of `docs/coordinator.md`, beside sessions that stay connected and keep drawing.

use support::{Builder, Load, Redis, Server, Sql, Stop, assert_no_repeat, eventually};

use crate::fleet::*;

const SNOWFLAKES: &str = "SELECT snowflake_next() FROM generate_series(1, 200)";
const NUMBERS: &str = "SELECT segment_next('order') FROM generate_series(1, 200)";

fn auto(coordinator: &Server) -> Builder {
    member(coordinator).worker_id("auto")
}

fn load(servers: &[Server], sql: &str, allowed: &'static [&'static str]) -> Load {
    let load = Load::start(servers.iter().map(impatient), sql, allowed);
    load.await_ids();
    load
}

#[test]
fn changing_the_pool_under_load_repeats_no_id() {
    let coordinator = coordinator();
    let start = |_| {
        auto(&coordinator)
            .set("distid.auto_pool", "512-513")
            .start()
    };
    let servers = [1, 2].map(start);
    let load = load(&servers, SNOWFLAKES, &["53000", "55000"]);
    for (pool, ids) in [("513-514", 513..=514), ("600-601", 600..=601)] {
        for server in &servers {
            server.set("distid.auto_pool", pool);
        }
        for server in &servers {
            let moved = format!(
                "SELECT leased_worker_id BETWEEN {} AND {} FROM coordinator_status",
                ids.start(),
                ids.end()
            );
            server.connect().wait_until(&moved);
        }
        load.await_ids();
        assert!(servers.iter().all(|server| ids.contains(&worker(server))));
    }
    assert_no_repeat(load.finish().concat());
}

#[test]
fn changing_the_layout_under_load_continues_above_every_old_id() {
    let coordinator = coordinator();
    let servers = [auto(&coordinator).start(), member(&coordinator).start()];
    let before = load(&servers, SNOWFLAKES, &["53000", Load::DISCONNECTED]);
    for server in &servers {
        server.stop(Stop::Fast);
        server.set("distid.layout", "twitter");
    }
    coordinator.connect().run("DELETE FROM distid_state.leases");
    servers.iter().for_each(Server::start);
    let after = Load::start(
        servers.iter().map(impatient),
        SNOWFLAKES,
        &["53000", "55000"],
    );
    after.await_failures();
    for server in &servers {
        server.connect().run("SELECT snowflake_accept_layout()");
    }
    after.await_ids();
    let [before, after] = [before, after].map(|load| load.finish().concat());
    assert!(before.iter().max() < after.iter().min());
    assert_no_repeat(after);
}

#[test]
fn moving_the_coordinator_under_load_repeats_no_id() {
    let old = coordinator();
    let servers = [(); 2].map(|()| with_order(auto(&old)));
    let loads = [SNOWFLAKES, NUMBERS].map(|sql| load(&servers, sql, &["53000"]));
    let new = Server::builder().standby_of(&old, "new");
    old.stop(Stop::Fast);
    new.promote();
    for server in &servers {
        server.set("distid.coordinator", address(&new));
        server.connect().run("SELECT segment_reserve('order', 1)");
    }
    for load in loads {
        load.await_ids();
        assert_no_repeat(load.finish().concat());
    }
}

#[test]
fn recovering_from_lost_leases_under_load_repeats_no_id() {
    let coordinator = coordinator();
    let start = |clock| auto(&coordinator).clock(clock).start();
    let servers = [2.0, 0.0].map(start);
    let before = load(
        &servers,
        SNOWFLAKES,
        &["53000", "55000", Load::DISCONNECTED],
    );
    coordinator.connect().run("DELETE FROM distid_state.leases");
    let reserved = "SELECT snowflake_time(last_value)::text FROM distid_state.mark";
    let latest = servers.iter().map(|server| {
        eventually("it stops", || {
            let error = impatient(server).batch_execute(SNOWFLAKE).err();
            error.is_some_and(|error| error.code().is_some_and(|code| code.code() == "55000"))
        });
        server.connect().text(reserved)
    });
    let latest = latest.max().unwrap();
    for server in &servers {
        let passed = format!("SELECT clock_timestamp() > '{latest}'");
        server.connect().wait_until(&passed);
    }
    servers.iter().for_each(|server| server.stop(Stop::Fast));
    servers.iter().rev().for_each(Server::start);
    let after = load(&servers, SNOWFLAKES, &["53000"]);
    let [before, after] = [before, after].map(|load| load.finish().concat());
    assert!(before.iter().max() < after.iter().min());
    assert_no_repeat(after);
}

#[test]
fn refused_server_resumes_in_its_open_sessions_once_it_has_another_id() {
    let coordinator = coordinator();
    let source = member(&coordinator).start();
    let first = Load::start([source.connect()], SNOWFLAKES, &[]);
    first.await_ids();
    await_calls(&source, 2);
    let clone = clone_of(&source, "clone");
    clone.connect().run("SELECT snowflake_accept_copy()");
    stops_with(&mut clone.connect(), SNOWFLAKE, "55006");
    let second = Load::start([clone.connect()], SNOWFLAKES, &["55006"]);
    second.await_failures();
    clone.set("distid.worker_id", 8);
    second.await_ids();
    first.await_ids();
    assert_no_repeat([first, second].map(|load| load.finish().concat()).concat());
}

/// The counter is lost while the servers draw on from the ranges that they hold.
fn assert_lost_counter_is_repaired(address: &str, lose: impl FnOnce(), remake: impl FnOnce()) {
    let servers = [1, 2].map(|id| with_order(member_at(address).worker_id(id)));
    let unless_paused = format!("{NUMBERS}, pg_advisory_xact_lock_shared(1)");
    let load = load(&servers, &unless_paused, &["53000", "55000"]);
    lose();
    let mut admins = servers.each_ref().map(Server::connect);
    let marks = admins.each_mut().map(|admin| {
        admin.error("SELECT segment_reserve('order', 1)", "55000");
        admin.run("SELECT pg_advisory_lock(1)");
        order_status(admin, "reserved_to")
    });
    let highest = marks.into_iter().max().unwrap();
    remake();
    for admin in &mut admins {
        admin.run(&format!("SELECT segment_advance('order', {highest})"));
    }
    drop(admins);
    load.await_ids();
    let numbers = load.finish();
    assert!(numbers.iter().all(|own| own.last() > Some(&highest)));
    assert_no_repeat(numbers.concat());
}

#[test]
fn repairing_a_lost_counter_under_load_repeats_no_number() {
    let coordinator = coordinator();
    let run = |sql| coordinator.connect().run(sql);
    assert_lost_counter_is_repaired(
        &address(&coordinator),
        || run("SELECT segment_drop('order')"),
        || run("SELECT segment_create('order')"),
    );
}

#[test]
fn repairing_a_lost_redis_key_under_load_repeats_no_number() {
    let redis = Redis::new(&[]);
    redis.cli(&["SET", "distid:order", "0"]);
    assert_lost_counter_is_repaired(&redis.url(), || drop(redis.cli(&["FLUSHALL"])), || ());
}
