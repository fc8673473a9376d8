//! The times of v1, v6 and v7 rise strictly across the sessions of a server.

use std::time::{SystemTime, UNIX_EPOCH};

use support::{Server, Sql, assert_ascending, assert_contains, assert_no_repeat};

use crate::{draw, next};

const TIMED: [u8; 3] = [1, 6, 7];

/// The 60 time bits, where RFC 9562 puts them.
fn time(uuid: u128) -> u64 {
    let high = (uuid >> 64) as u64;
    match high >> 12 & 15 {
        1 => (high & 0xfff) << 48 | (high >> 16 & 0xffff) << 32 | high >> 32,
        _ => high >> 16 << 12 | high & 0xfff,
    }
}

fn unix_ms(version: u8, time: u64) -> u64 {
    match version {
        7 => time >> 12,
        _ => time / 10_000 - 12_219_292_800_000,
    }
}

fn clock_ms() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as u64
}

fn assert_unique_ordered_and_on_time(version: u8, each: usize) {
    let server = Server::new();
    server.create_database("other");
    let sessions = ["postgres", "other", "postgres", "other"].map(|name| server.connect_to(name));
    let start = clock_ms();
    let drawn = draw(sessions, version, each);
    // A burst may run ahead of the clock by as many of its steps as it has UUIDs.
    let moments = start..=clock_ms() + 250;
    let mut all = Vec::new();
    for uuids in drawn {
        assert!(
            uuids
                .iter()
                .all(|uuid| uuid >> 76 & 15 == version.into() && uuid >> 62 & 3 == 2)
        );
        let times: Vec<_> = uuids.into_iter().map(time).collect();
        assert_ascending(&times);
        assert!(
            times
                .iter()
                .all(|&time| moments.contains(&unix_ms(version, time)))
        );
        all.extend(times);
    }
    assert_no_repeat(all);
}

#[test]
fn million_v1_from_two_databases_are_unique_ordered_and_on_time() {
    assert_unique_ordered_and_on_time(1, 250_000);
}

#[test]
fn v6_and_v7_from_two_databases_are_unique_ordered_and_on_time() {
    assert_unique_ordered_and_on_time(6, 50_000);
    assert_unique_ordered_and_on_time(7, 50_000);
}

#[test]
fn v7_made_within_one_millisecond_are_in_order_across_sessions() {
    let server = Server::new();
    let mut sessions = [server.connect(), server.create_database("other")];
    let mut uuids = Vec::new();
    let share_a_millisecond = |pair: &[u128]| pair[0] >> 80 == pair[1] >> 80;
    support::eventually("two sessions draw in one millisecond", || {
        uuids.extend((0..500).map(|n| next(&mut sessions[n % 2], 7)));
        uuids.windows(2).any(share_a_millisecond)
    });
    assert_ascending(&uuids);
}

#[test]
fn times_keep_rising_across_sessions_when_the_clock_steps_back() {
    let server = Server::builder().fake_clock().start();
    let mut times = TIMED.map(|_| Vec::new());
    for offset in [0.0, -0.016, -2.0, -3600.0, 0.0] {
        server.set_clock(offset);
        let mut sessions = [server.connect(), server.connect()];
        for n in 0..20 {
            for (version, times) in TIMED.into_iter().zip(&mut times) {
                times.push(time(next(&mut sessions[n % 2], version)));
            }
        }
    }
    times.iter().for_each(|times| assert_ascending(times));
}

#[test]
fn parallel_workers_share_the_clock() {
    let server = Server::new();
    let mut session = server.connect();
    session.run(
        "CREATE TABLE t WITH (parallel_workers = 2) AS SELECT generate_series(1, 100000);
         SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
         SET parallel_leader_participation = off",
    );
    for version in [1, 4, 6, 7] {
        let query = format!("SELECT uuid_send(uuid_v{version}()) FROM t");
        let plan = session.text(&format!("EXPLAIN (VERBOSE) {query}"));
        assert_contains(
            plan.split_once("Parallel Seq Scan").expect(&plan).1,
            &["uuid_v"],
        );
        let uuids = session.column(&query).into_iter().map(crate::number);
        assert_no_repeat(uuids.map(time));
    }
}

#[test]
fn standby_and_read_only_transaction_make_uuids_with_no_worker_id() {
    let primary = Server::builder().unset("distid.worker_id").start();
    let standby = Server::builder().standby_of(&primary, "standby");
    for server in [&primary, &standby] {
        let mut session = server.connect();
        session.run("BEGIN READ ONLY");
        for version in TIMED {
            assert_ascending(&[0; 3].map(|_| time(next(&mut session, version))));
        }
    }
}
