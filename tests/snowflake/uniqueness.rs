//! No repeats and the right order on a running server with a healthy clock.

use std::collections::BTreeMap;

use support::{Server, Sql, assert_ascending, assert_no_repeat, draw};

use crate::{NEXT, count, last_of, lead, next};

#[test]
fn two_databases_drawing_a_million_ids_at_once_share_none() {
    let server = Server::new();
    let mut clock = server.create_database("other");
    let sessions = ["postgres", "other", "postgres", "other"].map(|name| server.connect_to(name));
    let before: i64 = clock.one("SELECT snowflake_at(now() - interval '1 ms')");
    let drawn = draw::<i64>(sessions, "snowflake_next()", 250_000);
    for ids in &drawn {
        assert_ascending(ids);
        assert!(ids[0] >= before);
        assert!(lead(&mut clock, ids[ids.len() - 1]) <= 1.001);
    }
    assert_no_repeat(drawn.concat());
}

#[test]
fn two_tables_drawing_half_a_million_ids_each_share_none() {
    let server = Server::new();
    std::thread::scope(|scope| {
        for table in ["a", "b"] {
            let mut session = server.connect();
            session.run(&format!(
                "CREATE TABLE {table} (id bigint DEFAULT snowflake_next())"
            ));
            let fill = format!("INSERT INTO {table} SELECT FROM generate_series(1, 500000)");
            scope.spawn(move || session.run(&fill));
        }
    });
    let distinct = "SELECT count(DISTINCT id) FROM (TABLE a UNION ALL TABLE b) ids";
    assert_eq!(server.connect().text(distinct), "1000000");
}

#[test]
fn million_rows_across_second_boundaries_match_the_wall_clock() {
    let server = Server::new();
    let mut session = server.connect();
    for _ in 0..10 {
        // Each ID lies between its statement's start and the clock plus the lead, to the tick.
        let strays = session.text(
            "WITH drawn AS MATERIALIZED (
                 SELECT snowflake_time(snowflake_next()) AS made, clock_timestamp() AS clock
                 FROM generate_series(1, 100000))
             SELECT count(*) FROM drawn
             WHERE made < date_trunc('milliseconds', statement_timestamp())
                OR made > clock + interval '1001 ms'",
        );
        assert_eq!(strays, "0");
        session.run("SELECT pg_sleep(0.25)");
    }
    assert_eq!(count(&mut session, "clock_refusals"), 0);
}

#[test]
fn later_call_gets_a_larger_id_in_any_session_or_database() {
    let server = Server::new();
    let mut sessions = [
        server.connect(),
        server.connect(),
        server.create_database("other"),
    ];
    let ids: Vec<_> = (0..1500).map(|n| next(&mut sessions[n % 3])).collect();
    assert_ascending(&ids);
}

#[test]
fn over_4096_ids_in_a_millisecond_spill_into_the_next_tick() {
    let server = Server::new();
    let ids = draw::<i64>([server.connect()], "snowflake_next()", 300_000).concat();
    assert_ascending(&ids);
    assert!(
        ids.iter().all(|id| id >> 12 & 1023 == 7),
        "the counter reached the worker bits"
    );
    let spills = |pair: &[i64]| pair[0] & 4095 == 4095 && pair[1] == pair[0] - 4095 + (1 << 22);
    assert!(ids.windows(2).any(spills), "no tick was filled");
}

#[test]
fn burst_on_a_healthy_clock_never_fails_even_with_no_lead_and_no_wait() {
    let server = Server::builder()
        .set("distid.layout", "js53")
        .set("distid.max_lead", 0)
        .set("distid.max_wait", 0)
        .start();
    let sessions = (0..4).map(|_| server.connect());
    assert_no_repeat(draw::<i64>(sessions, "snowflake_next()", 20_000).concat());
    let mut session = server.connect();
    let last = last_of(&mut session, 10_000);
    assert!(lead(&mut session, last) <= 0.0);
}

#[test]
fn sustained_burst_is_held_to_max_lead() {
    // 16 IDs a tick, so that 16,000 of them need a second of ID time.
    let server = Server::builder()
        .set("distid.layout", "default sequence=4")
        .set("distid.max_lead", "200ms")
        .start();
    let mut session = server.connect();
    let last = last_of(&mut session, 16_000);
    assert!(lead(&mut session, last) <= 0.201);
}

#[test]
fn rollback_and_a_new_extension_or_database_bring_no_id_back() {
    let server = Server::new();
    let mut ids = Vec::new();
    let mut session = server.connect();
    for step in [
        "BEGIN; SAVEPOINT s",
        "ROLLBACK TO s",
        "ROLLBACK",
        "DISCARD ALL",
        "DROP EXTENSION distid; CREATE EXTENSION distid",
        "BEGIN; DROP EXTENSION distid; CREATE EXTENSION distid",
        "ROLLBACK",
    ] {
        session.run(step);
        ids.push(next(&mut session));
        // Whatever happened to the mark's storage, it covers what was handed out.
        let mark: i64 = session.one("SELECT last_value FROM distid_state.mark");
        assert!(
            mark >= ids[ids.len() - 1],
            "the mark is too low after {step}"
        );
    }
    for _ in 0..2 {
        ids.push(next(&mut server.create_database("brief")));
        session.run("DROP DATABASE brief WITH (FORCE)");
    }
    assert_ascending(&ids);
}

#[test]
fn open_transaction_blocks_no_other_session() {
    let server = Server::builder().fake_clock().start();
    let mut idle = server.connect();
    idle.run(&format!("BEGIN; {NEXT}"));
    // Past the reserve, so that the other session has to raise the mark.
    server.set_clock(10.0);
    let mut other = server.connect();
    other.run("SET lock_timeout = '10s'");
    assert_ascending(&[next(&mut other), next(&mut idle)]);
}

#[test]
fn id_modulo_n_spreads_evenly_at_low_traffic() {
    let server = Server::new();
    let ids: Vec<i64> = server
        .connect()
        .column("SELECT snowflake_next(), pg_sleep(0.001) FROM generate_series(1, 1000)");
    for n in [2, 3, 8] {
        let mut buckets = BTreeMap::new();
        ids.iter()
            .for_each(|id| *buckets.entry(id % n).or_insert(0) += 1);
        // Half of a fair share is six standard deviations away, or more.
        let even = (0..n).all(|bucket| buckets.get(&bucket) > Some(&(500 / n)));
        assert!(even, "modulo {n}: {buckets:?}");
    }
}
