//! A tool that moves every sequence of a database, as many do around a migration, moves distid's too.

use support::{Client, Server, Sql, assert_ascending, assert_contains};

use crate::{NEXT, next};

const DECODE: &str = "SELECT created_at, worker_id FROM snowflake_decode(4194332672)";
const DECODED: &str = "2025-01-01 00:00:01+00|7";

const ADD_ONE: &str = "nextval(seq)";
const ADD_MANY: &str = "setval(seq, coalesce(last_value, 0) + 1000)";

fn for_each_sequence(session: &mut Client, call: &str) {
    session.run(&format!(
        "SELECT {call} FROM pg_sequences,
         LATERAL (SELECT format('%I.%I', schemaname, sequencename)::regclass AS seq) AS named"
    ));
}

/// A reader gives the right fields or 55000, and the generator 55000 until the layout is accepted.
fn assert_refused_until_accepted(server: &Server, session: &mut Client) {
    for session in [session, &mut server.connect()] {
        assert_contains(session.error(NEXT, "55000"), &["snowflake_accept_layout"]);
        match session.batch_execute(DECODE) {
            Ok(()) => assert_eq!(session.text(DECODE), DECODED),
            Err(_) => drop(session.error(DECODE, "55000")),
        }
    }
    server.connect().run("SELECT snowflake_accept_layout()");
}

#[test]
fn adding_one_number_to_every_sequence_does_no_harm() {
    let server = Server::new();
    let mut session = server.connect();
    session.run("SELECT segment_create('order')");
    let (mut ids, mut numbers) = (Vec::new(), Vec::new());
    for call in ["NULL", ADD_ONE, ADD_MANY, ADD_ONE] {
        for_each_sequence(&mut server.connect(), call);
        for session in [&mut server.connect(), &mut session] {
            assert_eq!(session.text(DECODE), DECODED, "after {call}");
            ids.push(next(session));
            numbers.push(session.one::<i64>("SELECT segment_next('order')"));
        }
    }
    server.restart();
    assert_eq!(server.connect().text(DECODE), DECODED);
    ids.push(next(&mut server.connect()));
    assert_ascending(&ids);
    assert_ascending(&numbers);
}

#[test]
fn setting_every_sequence_to_one_number_is_refused_until_the_layout_is_accepted() {
    let server = Server::builder()
        .fake_clock()
        .set("distid.max_lead", "1h")
        .start();
    let mut session = server.connect();
    let before = next(&mut session);
    for_each_sequence(&mut server.connect(), "setval(seq, 10000)");
    server.set_clock(-600.0);
    assert_refused_until_accepted(&server, &mut session);
    assert_eq!(session.text(DECODE), DECODED);
    assert!(next(&mut session) > before);
}

#[test]
fn moving_the_sequences_of_an_unused_database_gives_no_wrong_value() {
    for call in [ADD_ONE, ADD_MANY] {
        let server = Server::new();
        let mut session = server.connect();
        for_each_sequence(&mut session, call);
        if session.batch_execute(NEXT).is_err() {
            assert_refused_until_accepted(&server, &mut session);
        }
        next(&mut session);
        assert_eq!(session.text(DECODE), DECODED, "after {call}");
    }
}

#[test]
fn moving_one_of_the_layouts_two_sequences_stops_generation_until_it_is_accepted() {
    let server = Server::new();
    let mut ids = vec![next(&mut server.connect())];
    for sequence in ["layout_epoch", "layout_bits"] {
        let one_more = format!("SELECT nextval('distid_state.{sequence}')");
        server.connect().run(&one_more);
        server.restart();
        let mut session = server.connect();
        assert_contains(session.error(NEXT, "55000"), &["snowflake_accept_layout"]);
        session.run("SELECT snowflake_accept_layout()");
        assert_eq!(session.text(DECODE), DECODED);
        ids.push(next(&mut session));
    }
    assert_ascending(&ids);
}
