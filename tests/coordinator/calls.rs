//! The functions of `distid_coordinator`, called as a server of another release might.

use support::{Client, Server, Sql, assert_no_repeat, draw};

use crate::fleet::*;

const TOKENS: [&str; 2] = [
    "'00000000-0000-0000-0000-000000000000'",
    "'ffffffff-ffff-ffff-ffff-ffffffffffff'",
];
const NOW: &str = "(extract(epoch FROM now()) * 1000000)::bigint";

/// Every way to pick one value for each argument.
fn argument_lists(choices: &[&[&str]]) -> Vec<String> {
    match choices {
        [] => Vec::new(),
        [last] => last.iter().map(ToString::to_string).collect(),
        [first, rest @ ..] => {
            let tails = argument_lists(rest);
            let with = |head| tails.iter().map(move |tail| format!("{head}, {tail}"));
            first.iter().flat_map(with).collect()
        }
    }
}

fn announce(session: &mut Client, server: usize) -> String {
    session.text(&format!(
        "SELECT * FROM distid_coordinator.announce_v1({}, 'server {server}', '{{7}}')",
        TOKENS[server]
    ))
}

#[test]
fn bad_arguments_are_refused_and_never_give_an_internal_error() {
    let coordinator = coordinator();
    let mut session = coordinator.connect_as("postgres", "member");
    let (least, most) = (format!("'{}'", i64::MIN), format!("'{}'", i64::MAX));
    let numbers = [NOW, "NULL", "0", "-1", "1", &least, &most];
    let texts = ["'order'", "NULL", "''", "'订单''\"'", "repeat('x', 100000)"];
    let layouts = [
        "'default'",
        "'twitter'",
        "''",
        "'time=99'",
        "'default worker=0'",
        "'epoch=0 tick=1s time=33 worker=30 sequence=0'",
    ];
    let pools = ["''", "'5'", "'9-1'", "'0-1073741823'", "'订单'"];
    let arrays = [
        "'{}'",
        "NULL",
        "'{NULL,1,1}'",
        "'{{1,2},{3,4}}'",
        "'{-1,2147483647}'",
    ];
    let moments = format!("{NOW}, {NOW}");
    let calls: [(&str, &[&[&str]]); 8] = [
        ("hello_v1", &[&[TOKENS[0], "NULL"]]),
        ("take_v1", &[&texts, &numbers, &numbers[2..], &numbers[2..]]),
        ("raise_v1", &[&texts, &numbers]),
        (
            "lease_v1",
            &[
                &TOKENS,
                &texts,
                &["'default', ''"],
                &[&moments],
                &["0, -1, 0"],
            ],
        ),
        (
            "lease_v1",
            &[
                &TOKENS[..1],
                &["'a'"],
                &layouts,
                &pools,
                &numbers,
                &numbers,
                &["0, -1, 0"],
            ],
        ),
        (
            "lease_v1",
            &[
                &TOKENS,
                &["'a', 'default', ''"],
                &[&moments],
                &numbers,
                &numbers,
                &numbers,
            ],
        ),
        ("release_v1", &[&TOKENS, &["512", "-1", "NULL"], &numbers]),
        ("announce_v1", &[&TOKENS, &texts, &arrays]),
    ];
    // Each runs beside one lease, and is rolled back so that it hides no later case.
    let lease = format!(
        "lease_v1({}, 'a', 'default', '', {moments}, 0, -1, 0)",
        TOKENS[1]
    );
    session.run(&format!("SELECT distid_coordinator.{lease}"));
    let mut faults = Vec::new();
    for (function, choices) in calls {
        let mut accepted = 0;
        for arguments in argument_lists(choices) {
            let call = format!("SELECT distid_coordinator.{function}({arguments})");
            let outcome = session.batch_execute(&format!("BEGIN; {call}"));
            match outcome
                .as_ref()
                .map_err(|error| error.code().map(|it| it.code()))
            {
                Ok(()) => accepted += 1,
                Err(Some("22023" | "2200H" | "42704" | "53000" | "55000" | "58000")) => {}
                Err(_) => faults.push(format!("{call}: {outcome:?}")),
            }
            session.run("ROLLBACK");
        }
        assert!(accepted > 0, "no call of {function} was sound");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn calls_that_write_are_refused_in_a_read_only_transaction() {
    let coordinator = coordinator();
    let mut session = coordinator.connect_as("postgres", "member");
    session.run("SET default_transaction_read_only = on");
    let token = TOKENS[0];
    for call in [
        "take_v1('order', 1, 0, 1)".to_owned(),
        "raise_v1('order', 1)".to_owned(),
        format!("lease_v1({token}, 'a', 'default', '', {NOW}, {NOW}, 0, -1, 0)"),
        format!("release_v1({token}, 512, 0)"),
        format!("announce_v1({token}, 'a', '{{1}}')"),
    ] {
        session.pg_error(&format!("SELECT distid_coordinator.{call}"), "25006");
    }
}

#[test]
fn every_call_carries_a_version_and_none_is_open_to_public() {
    let server = Server::new();
    let calls =
        "SELECT DISTINCT proname ~ '_v[0-9]+$', has_function_privilege('public', oid, 'EXECUTE')
                 FROM pg_proc WHERE pronamespace = 'distid_coordinator'::regnamespace";
    assert_eq!(server.connect().text(calls), "t|f");
}

#[test]
fn lapsed_lease_is_not_renewed_once_its_worker_id_is_announced() {
    let coordinator = coordinator();
    let mut session = coordinator.connect_as("postgres", "member");
    let [leasing, fixed] = TOKENS;
    let past = format!("{NOW} - 60000000");
    let lease = format!(
        "SELECT (distid_coordinator.lease_v1({leasing}, 'a', 'default', '',
                                             {past}, {past}, 1000000, -1, 0)).worker_id"
    );
    assert_eq!(session.one::<i32>(&lease), 512);
    assert_eq!(session.one::<i32>(&lease), 512);
    session.run(&format!(
        "SELECT distid_coordinator.announce_v1({fixed}, 'b', '{{512}}')"
    ));
    assert_eq!(session.one::<i32>(&lease), 513);
}

#[test]
fn simultaneous_leases_from_first_use_on_get_different_worker_ids() {
    let coordinator = coordinator();
    let lease = format!(
        "(distid_coordinator.lease_v1(gen_random_uuid(), 'a', 'default', '',
                                      {NOW}, {NOW}, 600000000, -1, 0)).worker_id"
    );
    let sessions = || (0..8).map(|_| coordinator.connect_as("postgres", "member"));
    assert_no_repeat((0..3).flat_map(|_| draw::<i32>(sessions(), &lease, 1).concat()));
}

#[test]
fn one_late_announcement_of_a_dead_holder_makes_no_conflict_and_a_second_does() {
    let coordinator = coordinator();
    let mut session = coordinator.connect_as("postgres", "member");
    for server in [0, 1, 0, 1, 1, 0] {
        assert_eq!(announce(&mut session, server), "");
    }
    assert_eq!(announce(&mut session, 1), "7|server 0");
    assert_eq!(announce(&mut session, 0), "");
}

#[test]
fn second_server_stays_refused_a_day_after_its_holder_restarted() {
    let coordinator = coordinator();
    let mut session = coordinator.connect();
    for server in [0, 1, 0, 0, 1] {
        announce(&mut session, server);
    }
    session.run(
        "UPDATE distid_state.servers SET last_seen = now() - interval '25 hours'
         WHERE holder = 'server 0';
         SELECT distid_coordinator.announce_v1(gen_random_uuid(), 'server 0', '{7}')",
    );
    assert_eq!(announce(&mut session, 1), "7|server 0");
}
