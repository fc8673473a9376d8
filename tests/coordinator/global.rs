//! Global tags from a PostgreSQL coordinator, and the checks that Redis shares.

use support::{
    Pending, Run, Server, Sql, Stop, assert_ascending, assert_contains, assert_no_repeat,
    eventually,
};

use crate::fleet::*;

/// Draws until the second range of a new `order` has come, and returns the last number drawn.
pub fn fetch_ahead(server: &Server) -> i64 {
    let mut session = server.connect();
    let mut last: i64 =
        session.one("SELECT max(segment_next('order')) FROM generate_series(1, 101)");
    eventually("the second range comes", || {
        last = session.one(ORDER);
        order_status(&mut session, "reserved_to") > 1000
    });
    last
}

/// With the coordinator away, every reserved number comes at once, and then 53000.
pub fn use_up_both_ranges(server: &Server, last: i64) -> i64 {
    let mut session = impatient(server);
    let reserved = order_status(&mut session, "reserved_to");
    let waits = order_status(&mut session, "waits");
    let rest = format!("{ORDER} FROM generate_series({last} + 1, {reserved})");
    assert!(
        session
            .column::<i64>(&rest)
            .into_iter()
            .eq(last + 1..=reserved)
    );
    assert_eq!(order_status(&mut session, "waits"), waits);
    unavailable(server, ORDER, "global tag \"order\" needs the coordinator");
    reserved
}

/// For a counter that stands one range short of the member's mark. Were a refusal to move it, the
/// second attempt would succeed.
pub fn assert_refused_until_advanced(server: &Server, reserved: i64) {
    server.restart();
    let mut session = server.connect();
    for call in [ORDER, ORDER, "SELECT segment_reserve('order', 5000)", ORDER] {
        let error = session.error(call, "55000");
        assert_contains(error, &["went backwards", "\"order\"", "segment_advance"]);
    }
    session.run(&format!("SELECT segment_advance('order', {reserved})"));
    assert_eq!(session.one::<i64>(ORDER), reserved + 1);
}

/// For a coordinator whose counter exists, and lies far below the start that two servers move to.
pub fn assert_new_start_keeps_servers_apart(address: &str) {
    let servers = [1, 2].map(|id| with_order(member_at(address).worker_id(id)));
    let mut numbers = Vec::new();
    for server in &servers {
        let mut session = server.connect();
        session.run(ORDER);
        session.run("SELECT segment_alter('order', start => 1000000)");
        numbers.extend(session.column::<i64>(&format!("{ORDER} FROM generate_series(1, 3000)")));
    }
    assert_eq!(numbers.iter().min(), Some(&1_000_000));
    assert_no_repeat(numbers);
}

#[test]
fn same_new_start_on_two_servers_brings_no_repeat() {
    let coordinator = coordinator();
    assert_new_start_keeps_servers_apart(&address(&coordinator));
}

#[test]
fn draws_go_on_in_an_outage_until_both_ranges_are_used_and_then_recover() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator));
    let last = fetch_ahead(&server);
    coordinator.stop(Stop::Fast);
    let reserved = use_up_both_ranges(&server, last);
    let mut session = server.connect();
    session.run("SET statement_timeout = '100ms'");
    session.pg_error(ORDER, "57014");
    coordinator.start();
    assert!(server.connect().one::<i64>(ORDER) > reserved);
}

#[test]
fn counter_that_went_backwards_keeps_refusing_until_segment_advance() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator));
    server.connect().run(ORDER);
    let forget = "SELECT segment_drop('order'); SELECT segment_create('order')";
    coordinator.connect().run(forget);
    assert_refused_until_advanced(&server, 1000);
}

#[test]
fn server_refuses_a_range_below_its_mark_even_if_the_coordinator_offers_it() {
    let coordinator = coordinator();
    coordinator.connect().run(
        "CREATE OR REPLACE FUNCTION distid_coordinator.take_v1(
             tag text, count bigint, above bigint, start bigint)
         RETURNS TABLE (first_id bigint, last_id bigint, stride bigint)
         LANGUAGE sql AS 'SELECT 1, 3, 1'",
    );
    let server = with_order(member(&coordinator));
    let mut session = server.connect();
    let three = format!("{ORDER} FROM generate_series(1, 3)");
    assert_eq!(session.column::<i64>(&three), [1, 2, 3]);
    assert_contains(session.error(ORDER, "55000"), &["went backwards"]);
    server.crash();
    server.start();
    assert_contains(server.connect().error(ORDER, "55000"), &["went backwards"]);
}

#[test]
fn unknown_tag_and_lost_tag_each_give_their_own_error() {
    let coordinator = coordinator();
    let server = member(&coordinator).start();
    let (mut session, next) = (server.connect(), "SELECT segment_next('ticket')");
    session.run("SELECT segment_create('ticket', global => true)");
    let error = session.error(next, "42704");
    assert_contains(error, &["\"ticket\"", "coordinator", "segment_create"]);
    coordinator.connect().run("SELECT segment_create('ticket')");
    assert_eq!(session.one::<i64>(next), 1);

    coordinator.connect().run("SELECT segment_drop('ticket')");
    server.restart();
    let error = server.connect().error(next, "55000");
    assert_contains(error, &["\"ticket\"", "lost", "segment_advance"]);
}

#[test]
fn tag_that_is_global_on_the_coordinator_too_is_refused() {
    let coordinator = coordinator();
    let server = member(&coordinator).start();
    for it in [&coordinator, &server] {
        it.connect()
            .run("SELECT segment_create('loop', global => true)");
    }
    let error = server
        .connect()
        .error("SELECT segment_next('loop')", "55000");
    assert_contains(error, &["global => false"]);
}

#[test]
fn global_tag_never_counts_on_its_own_even_after_a_schema_only_dump() {
    let server = with_order(Server::builder());
    let dump = server.tool("pg_dump").arg("--schema-only").succeeds();
    server.create_empty_database("copy", "UTF8");
    server.psql("copy", &dump);
    for database in ["postgres", "copy"] {
        let error = server.connect_to(database).error(ORDER, "55000");
        assert_contains(error, &["distid.coordinator"]);
    }
}

#[test]
fn segment_advance_moves_every_session_and_the_coordinator_and_never_lowers() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator));
    let (mut drawing, mut admin) = (server.connect(), server.connect());
    drawing.run("BEGIN");
    drawing.run(ORDER);
    admin.run("SELECT segment_advance('order', 50000)");
    assert!(order_status(&mut coordinator.connect(), "next_id") > 50_000);
    assert_eq!(drawing.one::<i64>(ORDER), 50_001);

    let other = with_order(member(&coordinator).worker_id(8));
    other.connect().run("SELECT segment_advance('order', 5)");
    let reserved = order_status(&mut admin, "reserved_to");
    assert!(other.connect().one::<i64>(ORDER) > reserved);

    coordinator.stop(Stop::Fast);
    unavailable(&server, "SELECT segment_advance('order', 90000)", "order");
}

#[test]
fn advance_or_reserve_that_was_stopped_in_an_outage_never_reaches_the_coordinator() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator));
    for (function, stop) in [
        ("segment_advance", "pg_cancel_backend"),
        ("segment_reserve", "pg_terminate_backend"),
    ] {
        coordinator.stop(Stop::Fast);
        await_outage(&server);
        let sql = format!("SELECT {function}('order', 900000000)");
        let call = Pending::waiting(&server, server.connect(), &sql, "Extension");
        server
            .connect()
            .run(&format!("SELECT {stop}({})", call.pid));
        call.finish().1.unwrap_err();
        // A request may still leave for a twentieth of a second.
        server.connect().run("SELECT pg_sleep(0.1)");
        coordinator.start();
        await_calls(&server, 3);
        assert_eq!(order_status(&mut coordinator.connect(), "next_id"), 1);
    }
    assert_eq!(server.connect().one::<i64>(ORDER), 1);
}

#[test]
fn segment_reserve_takes_a_range_that_no_server_hands_out() {
    let coordinator = coordinator();
    let [east, west] = [1, 2].map(|id| with_order(member(&coordinator).worker_id(id)));
    assert_eq!(east.connect().one::<i64>(ORDER), 1);
    assert_eq!(west.connect().one::<i64>(ORDER), 1001);
    let reserve = "SELECT * FROM segment_reserve('order', 500)";
    assert_eq!(east.connect().text(reserve), "2001|2500|1");
    assert_eq!(west.connect().text(reserve), "2501|3000|1");
    let later = [&east, &west, &coordinator].map(|it| it.connect().one::<i64>(ORDER));
    assert!(later[0] > 3000);
    assert_ascending(&later);
}

#[test]
fn numbers_follow_the_coordinators_series_up_to_its_max_id() {
    let coordinator = coordinator();
    let series = "SELECT segment_alter('order', start => 10, stride => 10, max_id => 35)";
    coordinator.connect().run(series);
    let server = with_order(member(&coordinator));
    let mut session = server.connect();
    let three = format!("{ORDER} FROM generate_series(1, 3)");
    assert_eq!(session.column::<i64>(&three), [10, 20, 30]);
    assert_contains(session.error(ORDER, "2200H"), &["coordinator", "35"]);
}

#[test]
fn tag_with_quotes_and_chinese_is_found_across_encodings() {
    let coordinator = coordinator();
    let server = member(&coordinator).start();
    let tag = "'订单\"; it''s'";
    let create = format!("SELECT segment_create({tag}, start => 42)");
    coordinator.connect().run(&create);
    let mut session = server.create_encoded_database("chinese", "EUC_CN");
    session.run(&format!("SELECT segment_create({tag}, global => true)"));
    assert_eq!(session.text(&format!("SELECT segment_next({tag})")), "42");
}
