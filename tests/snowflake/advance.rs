//! `snowflake_advance`, for rows that arrive without their mark.

use support::{Server, Sql, assert_contains};

use crate::{lead, next};

/// An ID of the highest worker, this far ahead of the clock.
fn foreign_id(ahead: &str) -> String {
    format!("SELECT snowflake_at(now() + interval '{ahead}') + (1 << 22) - 1")
}

#[test]
fn advance_takes_effect_in_every_session_and_outlives_rollback_and_a_crash() {
    let server = Server::builder()
        .set("distid.max_lead", "1h")
        .set("distid.shard_ids", 3)
        .start();
    let (mut admin, mut busy) = (server.connect(), server.connect());
    busy.run("BEGIN; SELECT snowflake_next(), snowflake_next(3)");
    let past: i64 = admin.one(&foreign_id("10 min"));
    admin.run(&format!("SELECT snowflake_advance({past})"));
    assert!(next(&mut busy) > past);
    assert!(busy.one::<i64>("SELECT snowflake_next(3)") > past);

    let past: i64 = admin.one(&foreign_id("20 min"));
    admin.run(&format!(
        "BEGIN; SELECT snowflake_advance({past}); ROLLBACK"
    ));
    server.crash();
    server.start();
    assert!(next(&mut server.connect()) > past);
}

#[test]
fn advance_never_lowers() {
    let server = Server::builder().fake_clock().start();
    let mut session = server.connect();
    let last = next(&mut session);
    session.run("SELECT snowflake_advance(0), snowflake_advance(4194332672)");
    assert!(session.one::<i64>("SELECT last_value FROM distid_state.mark") >= last);
    assert!(next(&mut session) > last);
}

#[test]
fn advance_refuses_an_id_beyond_the_clock_rule_and_changes_nothing() {
    let server = Server::new();
    let mut session = server.connect();
    for past in [session.one(&foreign_id("1 h")), i64::MAX] {
        let error = session.error(&format!("SELECT snowflake_advance({past})"), "22023");
        assert_contains(error, &[&past.to_string()]);
    }
    session.error("SELECT snowflake_advance(-1)", "22023");
    let id = next(&mut session);
    assert!(lead(&mut session, id) <= 1.001);
}

#[test]
fn admin_functions_need_a_grant_and_nothing_more() {
    let server = Server::new();
    let mut owner = server.connect();
    owner.run("CREATE ROLE operator LOGIN");
    let mut operator = server.connect_as("postgres", "operator");
    for (function, call) in [
        (
            "snowflake_advance",
            "SELECT snowflake_advance(snowflake_at(now()))",
        ),
        (
            "snowflake_accept_layout",
            "SELECT snowflake_accept_layout()",
        ),
        ("snowflake_reset_clock", "SELECT snowflake_reset_clock()"),
    ] {
        operator.pg_error(call, "42501");
        owner.run(&format!("GRANT EXECUTE ON FUNCTION {function} TO operator"));
        operator.run(call);
    }
    operator.run("SELECT last_value FROM distid_state.mark");
    operator.pg_error("SELECT setval('distid_state.mark', 1)", "42501");
    operator.pg_error("SELECT nextval('distid_state.layout_epoch')", "42501");
}
