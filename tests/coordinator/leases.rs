//! `distid.worker_id = auto`.

use std::ops::Range;

use support::{
    Builder, Pending, Server, Sql, Stop, assert_contains, assert_no_repeat, draw, eventually,
};

use crate::fleet::*;

fn auto(coordinator: &Server) -> Builder {
    member(coordinator).worker_id("auto")
}

/// Competes for a pool of one worker ID, with leases that outlast the test.
fn rival(coordinator: &Server) -> Builder {
    auto(coordinator)
        .set("distid.auto_pool", "512")
        .set("distid.lease_time", "4min")
}

/// In Unix microseconds, as are the times below.
fn span(server: &Server) -> Range<i64> {
    let [from, until] = ["lease_from", "lease_until"]
        .map(|column| micros(server, &format!("{column} FROM coordinator_status")));
    from..until
}

fn micros(server: &Server, moment: &str) -> i64 {
    server.connect().one(&format!(
        "SELECT (extract(epoch FROM (SELECT {moment})) * 1000000)::bigint"
    ))
}

fn next_time(server: &Server) -> i64 {
    micros(server, "snowflake_time(snowflake_next())")
}

fn assert_apart(servers: &[Server], numbers: &mut Vec<i64>, snowflakes: &mut Vec<i64>) {
    let sessions = || servers.iter().chain(servers).map(Server::connect);
    numbers.extend(draw::<i64>(sessions(), "segment_next('order')", 20_000).concat());
    snowflakes.extend(draw::<i64>(sessions(), "snowflake_next()", 20_000).concat());
    assert_no_repeat(numbers.iter());
    assert_no_repeat(snowflakes.iter());
    assert_no_repeat(servers.iter().map(worker));
}

#[test]
fn three_servers_on_auto_and_a_clone_beside_its_source_never_repeat() {
    let coordinator = coordinator();
    let start = |_| with_order(auto(&coordinator).set("distid.lease_time", "1min"));
    let mut servers: Vec<_> = (0..3).map(start).collect();
    let (mut numbers, mut snowflakes) = (Vec::new(), Vec::new());
    assert_apart(&servers, &mut numbers, &mut snowflakes);
    servers.push(clone_of(&servers[0], "clone"));
    assert_apart(&servers, &mut numbers, &mut snowflakes);

    let leases = "SELECT worker_id FROM worker_leases WHERE kind = 'lease' ORDER BY 1";
    assert_eq!(coordinator.connect().text(leases), "512\n513\n514\n515");
}

#[test]
fn first_call_waits_for_its_lease_up_to_max_wait() {
    let coordinator = coordinator();
    coordinator.freeze();
    let server = auto(&coordinator).start();
    unavailable(&server, SNOWFLAKE, "lease of a worker ID");

    let mut session = server.connect();
    session.run("SET statement_timeout = '100ms'");
    session.pg_error(SNOWFLAKE, "57014");

    let sql = "SELECT snowflake_worker(snowflake_next())::bigint";
    let call = Pending::waiting(&server, server.connect(), sql, "Extension");
    coordinator.thaw();
    assert_eq!(call.id().unwrap(), 512);
}

#[test]
fn idle_server_keeps_its_lease_up_and_both_views_show_it() {
    let coordinator = coordinator();
    let server = auto(&coordinator).set("cluster_name", "east").start();
    assert_eq!(worker(&server), 512);
    let first = span(&server);
    eventually("the lease is extended", || span(&server).end > first.end);
    assert_eq!(span(&server).start, first.start);

    let status = "SELECT kind, reachable, last_contact <= clock_timestamp(), last_error,
                         leased_worker_id FROM coordinator_status";
    assert_eq!(server.connect().text(status), "postgresql|t|t||512");
    let leases = "SELECT worker_id, kind, holder LIKE 'east %', refused FROM worker_leases";
    assert_eq!(coordinator.connect().text(leases), "512|lease|t|f");
    let start = micros(&coordinator, "span_start FROM worker_leases");
    assert_eq!(start, first.start);
}

#[test]
fn lease_outlives_the_coordinator_and_stops_generation_when_it_runs_out() {
    let coordinator = coordinator();
    let server = auto(&coordinator).start();
    worker(&server);
    coordinator.stop(Stop::Fast);
    let error = stops_with(&mut impatient(&server), SNOWFLAKE, "53000");
    assert_contains(error, &["lease", "coordinator_status"]);

    server.set("distid.lease_time", "10min");
    coordinator.start();
    assert_eq!(worker(&server), 512);
    coordinator.stop(Stop::Fast);
    await_outage(&server);
    assert_eq!(worker(&server), 512);
}

#[test]
fn ids_that_run_ahead_of_the_clock_stop_at_the_last_tick_of_the_span() {
    let coordinator = coordinator();
    let server = rival(&coordinator)
        .set("distid.layout", "default tick=1s time=33 sequence=2")
        .set("distid.max_lead", "1h")
        .start();
    worker(&server);
    coordinator.stop(Stop::Fast);
    await_outage(&server);

    let mut session = impatient(&server);
    let burst = "SELECT count(snowflake_next()) FROM generate_series(1, 4 * 600)";
    session.error(burst, "53000");
    let last: i64 = session.one("SELECT snowflake_last()");
    let time = micros(&server, &format!("snowflake_time({last})"));
    assert_eq!(time, span(&server).end - 1_000_000);
}

#[test]
fn lease_covers_ids_that_a_floor_puts_ahead_of_the_clock() {
    let coordinator = coordinator();
    let server = auto(&coordinator).set("distid.max_lead", "1h").start();
    let ahead = micros(&server, "now() + interval '20 min'");
    let advance = "SELECT snowflake_advance(snowflake_at(now() + interval '20 min'))";
    server.connect().run(advance);
    let time = next_time(&server);
    assert!(time > ahead);
    assert!(time < micros(&coordinator, "span_end FROM worker_leases"));
}

#[test]
fn servers_whose_clocks_differ_by_minutes_never_get_overlapping_spans() {
    let coordinator = coordinator();
    let slow = rival(&coordinator).clock(-300.0).start();
    assert_eq!(worker(&slow), 512);
    let fast = rival(&coordinator).clock(600.0).start();
    assert_eq!(worker(&fast), 512);
    assert!(span(&slow).end <= span(&fast).start);
    for server in [&slow, &fast] {
        let time = next_time(server);
        assert!(span(server).contains(&time));
    }

    // Neither gets an ID once its clock has stepped into the other's span.
    fast.set_clock(-290.0);
    impatient(&fast).error(SNOWFLAKE, "58000");
    slow.set_clock(610.0);
    unavailable(&slow, SNOWFLAKE, "pool of worker IDs is empty");
    assert!(span(&slow).end <= span(&fast).start);
}

#[test]
fn coordinator_with_a_fast_clock_does_not_give_a_live_span_away() {
    let coordinator = coordinator_from(Server::builder().clock(3600.0));
    let holder = rival(&coordinator).start();
    assert_eq!(worker(&holder), 512);
    let other = rival(&coordinator).start();
    unavailable(&other, SNOWFLAKE, "pool of worker IDs is empty");
}

#[test]
fn span_far_in_the_future_is_refused() {
    let coordinator = coordinator();
    let server = auto(&coordinator).clock(7200.0).start();
    let error = server.connect().error(SNOWFLAKE, "58000");
    assert_contains(error, &["future", "clock"]);
    let far = "SELECT * FROM worker_leases WHERE span_end > now() + interval '1 hour'";
    assert_eq!(coordinator.connect().text(far), "");
}

#[test]
fn renewal_for_a_clock_that_jumped_far_ahead_is_refused() {
    let coordinator = coordinator();
    let server = auto(&coordinator).fake_clock().start();
    worker(&server);
    server.set_clock(7200.0);
    let refused = "SELECT last_error LIKE '%future%' FROM coordinator_status";
    server.connect().wait_until(refused);
    server.connect().error(SNOWFLAKE, "58000");
}

#[test]
fn server_stops_while_it_points_at_a_coordinator_that_never_granted_its_lease() {
    let (old, new) = (coordinator(), coordinator());
    let start = || auto(&old).set("distid.lease_time", "4min").start();
    let servers = [start(), start()];
    assert_eq!(servers.each_ref().map(worker), [512, 513]);
    let moved = &servers[1];
    moved.set("distid.coordinator", address(&new));
    let error = stops_with(&mut moved.connect(), SNOWFLAKE, "55000");
    assert_contains(error, &["no record", "distid.coordinator"]);
    assert_eq!(new.connect().text("SELECT * FROM worker_leases"), "");
    let ended = "SELECT lease_until = lease_from FROM coordinator_status";
    assert!(moved.connect().one::<bool>(ended));

    moved.set("distid.coordinator", address(&old));
    eventually("it resumes", || {
        moved.connect().batch_execute(SNOWFLAKE).is_ok()
    });
    assert_eq!(servers.each_ref().map(worker), [512, 513]);
}

#[test]
fn server_stops_when_its_lease_was_lost_and_given_to_another() {
    let coordinator = coordinator();
    let first = rival(&coordinator).start();
    assert_eq!(worker(&first), 512);
    coordinator.connect().run("DELETE FROM distid_state.leases");
    let second = rival(&coordinator).start();
    assert_eq!(worker(&second), 512);
    await_calls(&first, 2);
    assert_contains(first.connect().error(SNOWFLAKE, "55000"), &["no record"]);
}

#[test]
fn fixed_id_under_another_pool_is_kept_apart_from_leases() {
    let coordinator = coordinator();
    let leasing = auto(&coordinator).set("distid.lease_time", "20s");
    let leasing = leasing.set("cluster_name", "leasing").start();
    assert_eq!(worker(&leasing), 512);
    let fixed = member(&coordinator).set("distid.auto_pool", "900-1023");
    let fixed = fixed.worker_id(512).set("distid.shard_ids", 513).start();
    let error = stops_with(&mut fixed.connect(), SNOWFLAKE, "55006");
    assert_contains(error, &["worker ID 512", "leasing at "]);
    let refused = "SELECT worker_id, kind FROM worker_leases WHERE refused";
    assert_eq!(coordinator.connect().text(refused), "512|fixed");
    assert_eq!(worker(&auto(&coordinator).start()), 514);

    leasing.stop(Stop::Fast);
    eventually("the lease has ended", || {
        fixed.connect().batch_execute(SNOWFLAKE).is_ok()
    });
}

#[test]
fn clean_shutdown_gives_back_the_span_above_its_last_id() {
    let coordinator = coordinator();
    let ahead = rival(&coordinator).set("distid.max_lead", "1min");
    let first = ahead.clone().start();
    let advance = "SELECT snowflake_advance(snowflake_at(now() + interval '2 s'))";
    first.connect().run(advance);
    let last = next_time(&first);
    first.stop(Stop::Fast);
    let returned = "SELECT span_end < now() + interval '1 min' FROM worker_leases";
    coordinator.connect().wait_until(returned);
    assert!(micros(&coordinator, "span_end FROM worker_leases") > last);

    let second = ahead.start();
    assert_eq!(worker(&second), 512);
    assert!(span(&second).start > last);
}

#[test]
fn server_back_from_a_crash_gets_a_new_lease_and_may_find_the_pool_empty() {
    let coordinator = coordinator();
    let server = rival(&coordinator)
        .set("distid.auto_pool", "512-513")
        .start();
    assert_eq!(worker(&server), 512);
    let mut victim = server.connect();
    server.crash_backend(victim.pid());
    assert_eq!(worker(&server), 513);

    server.crash();
    server.start();
    let error = unavailable(&server, SNOWFLAKE, "pool of worker IDs is empty");
    assert_contains(error, &["512-513", "distid.auto_pool"]);
    let status = "SELECT reachable, last_error LIKE '%pool%' FROM coordinator_status";
    assert_eq!(server.connect().text(status), "t|t");
}

#[test]
fn another_layout_is_refused_until_the_old_leases_are_cleared() {
    let coordinator = coordinator();
    let first = auto(&coordinator).start();
    worker(&first);
    let other = auto(&coordinator).set("distid.layout", "twitter").start();
    let error = other.connect().error(SNOWFLAKE, "55000");
    let layouts =
        [&first, &other].map(|it| it.connect().text("SELECT layout FROM snowflake_status"));
    assert_contains(error, &["another layout", &layouts[0], &layouts[1]]);

    first.stop(Stop::Fast);
    other.connect().error(SNOWFLAKE, "55000");
    coordinator.connect().run("DELETE FROM distid_state.leases");
    assert_eq!(worker(&other), 512);
}

#[test]
fn another_pool_is_refused_while_a_lease_of_the_old_one_lasts() {
    let coordinator = coordinator();
    let first = rival(&coordinator).start();
    worker(&first);
    let other = auto(&coordinator)
        .set("distid.auto_pool", "600-609")
        .start();
    let error = other.connect().error(SNOWFLAKE, "55000");
    assert_contains(error, &["another pool", "\"512\"", "\"600-609\""]);

    first.stop(Stop::Fast);
    let ended = "SELECT span_end < now() FROM worker_leases WHERE worker_id = 512";
    coordinator.connect().wait_until(ended);
    assert_eq!(worker(&other), 600);
}

#[test]
fn pool_is_widened_under_running_servers() {
    let coordinator = coordinator();
    let start = |pool| rival(&coordinator).set("distid.auto_pool", pool).start();
    let servers = [start("512-513"), start("512-513")];
    assert_eq!(servers.each_ref().map(worker), [512, 513]);
    for server in &servers {
        server.set("distid.auto_pool", "512-514");
        await_calls(server, 2);
        let status = "SELECT leased_worker_id IS NOT NULL, last_error FROM coordinator_status";
        assert_eq!(server.connect().text(status), "t|");
    }
    assert_eq!(servers.each_ref().map(worker), [512, 513]);
    assert_eq!(worker(&start("512-514")), 514);
}

#[test]
fn worker_id_stays_when_the_pool_comes_to_include_an_earlier_one() {
    let coordinator = coordinator();
    let server = auto(&coordinator).set("distid.auto_pool", 512).start();
    assert_eq!(worker(&server), 512);
    server.set("distid.auto_pool", 513);
    eventually("it moves", || worker(&server) == 513);
    server.set("distid.auto_pool", "512-513");
    for _ in 0..6 {
        await_calls(&server, 1);
        assert_eq!(worker(&server), 513);
    }
}

#[test]
fn shutdown_after_a_change_of_pool_leaves_the_earlier_span_covering_its_ids() {
    let coordinator = coordinator();
    let server = rival(&coordinator).start();
    let issued = next_time(&server);
    server.set("distid.auto_pool", 513);
    let moved = "SELECT leased_worker_id = 513 FROM coordinator_status";
    server.connect().wait_until(moved);
    server.stop(Stop::Fast);
    coordinator.connect().wait_until(
        "SELECT span_end < now() + interval '1 min' FROM worker_leases WHERE worker_id = 513",
    );
    assert!(
        micros(
            &coordinator,
            "span_end FROM worker_leases WHERE worker_id = 512"
        ) > issued
    );
}

#[test]
fn auto_needs_a_coordinator_and_a_fixed_id_must_lie_outside_the_pool() {
    let coordinator = coordinator();
    let server = Server::builder().worker_id("auto").start();
    let error = server.connect().error(SNOWFLAKE, "55000");
    assert_contains(error, &["auto", "distid.coordinator"]);

    server.set("distid.worker_id", 600);
    server.set("distid.shard_ids", 700);
    assert_eq!(worker(&server), 600);
    server.set("distid.coordinator", address(&coordinator));
    for call in [SNOWFLAKE, "SELECT snowflake_next(700)"] {
        let error = server.connect().error(call, "22023");
        assert_contains(error, &["distid.auto_pool", "512-1023"]);
    }
}

#[test]
fn standby_neither_leases_nor_announces_until_it_is_promoted() {
    let coordinator = coordinator();
    let primary = auto(&coordinator).set("distid.shard_ids", 100);
    let primary = primary.set("cluster_name", "primary").start();
    assert_eq!(worker(&primary), 512);
    let standby = Server::builder().set("cluster_name", "standby");
    let standby = standby.standby_of(&primary, "standby");
    await_calls(&primary, 8);
    let its_rows =
        "SELECT kind, worker_id FROM worker_leases WHERE holder LIKE 'standby %' ORDER BY 1";
    assert_eq!(coordinator.connect().text(its_rows), "");
    let status = "SELECT last_contact, leased_worker_id FROM coordinator_status";
    assert_eq!(standby.connect().text(status), "|");

    primary.crash();
    standby.promote();
    assert_eq!(worker(&standby), 513);
    await_calls(&standby, 2);
    assert_eq!(coordinator.connect().text(its_rows), "fixed|100\nlease|513");
}

#[test]
fn lease_is_no_longer_renewed_once_no_setting_says_auto() {
    let coordinator = coordinator();
    let server = auto(&coordinator).start();
    let mut session = server.connect();
    server
        .create_database("shop")
        .run("ALTER DATABASE shop SET distid.worker_id = auto");
    let mut shop = server.connect_to("shop");
    let stamp = "SELECT snowflake_worker(snowflake_next())";
    assert_eq!(
        [&mut session, &mut shop].map(|it| it.one::<i32>(stamp)),
        [512; 2]
    );

    server.set("distid.worker_id", 8);
    session.wait_until(&format!("{stamp} = 8"));
    let until = span(&server).end + 1_000_000;
    eventually("shop's lease is kept up", || span(&server).end > until);

    session.run("ALTER DATABASE shop RESET distid.worker_id");
    let ended = "SELECT span_end < now() - interval '1 s' FROM worker_leases WHERE kind = 'lease'";
    coordinator.connect().wait_until(ended);
    assert_eq!(shop.one::<i32>(stamp), 8);

    server.set("distid.worker_id", "auto");
    session.wait_until(&format!("{stamp} >= 512"));
}
