//! Many callers, who wait, roll back and die.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use support::{Client, Edition, Pending, Server, Sql, Stop, in_both_editions};

use crate::connect;

in_both_editions!(
    every_scope_has_one_to_n_after_commits_rollbacks_kills_and_a_crash,
    callers_of_one_scope_wait_and_others_do_not,
    at_stricter_isolation_a_conflict_is_40001_and_other_scopes_have_none,
);

const SCOPES: u32 = 10_000;
/// Each transaction draws for this many scopes of its own, and for one that all contend for.
const BATCH: u32 = 50;
/// An hour before and at midnight in Auckland. In UTC, both are in 2025.
const TIMES: [&str; 2] = ["2025-12-31 10:00+00", "2025-12-31 11:00+00"];

/// Takes the next batch of scopes until each has been committed at both times. A third of the tries
/// roll back or are killed.
fn issue_invoices(server: &Server, next_batch: &AtomicU32, seed: u64) {
    let (mut random, mut session) = (fastrand::Rng::with_seed(seed), connect(server));
    let batches = std::iter::repeat_with(|| next_batch.fetch_add(1, Ordering::Relaxed));
    for batch in batches.take_while(|batch| batch * BATCH < 2 * SCOPES) {
        let (first, at) = (batch / 2 * BATCH, TIMES[batch as usize % 2]);
        let insert = |scopes: &str| {
            format!(
                "INSERT INTO invoices
                 SELECT scope, counter_next_text('c', scope::text, '{at}') FROM {scopes} scope;"
            )
        };
        let own = insert(&format!("generate_series({first}, {first} + {BATCH} - 1)"));
        let shared = insert(&format!("abs({})", SCOPES + random.u32(..4)));
        loop {
            session.run(&format!("BEGIN; {own} {shared}"));
            match random.u32(..12) {
                0 => session = killed(server, session),
                1..4 => session.run("ROLLBACK"),
                _ => break session.run("COMMIT"),
            }
        }
    }
}

fn killed(server: &Server, mut session: Client) -> Client {
    let (pid, mut successor) = (session.pid(), connect(server));
    assert!(successor.one::<bool>(&format!("SELECT pg_terminate_backend({pid})")));
    successor
}

fn every_scope_has_one_to_n_after_commits_rollbacks_kills_and_a_crash(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(
        "SELECT counter_create('c', '{YYYY}-{0}', 'year', 'Pacific/Auckland');
         CREATE TABLE invoices (scope int, number text)",
    );
    let (server, next_batch) = (&server, &AtomicU32::new(0));
    thread::scope(|threads| {
        for seed in 0..16 {
            threads.spawn(move || issue_invoices(server, next_batch, seed));
        }
    });
    let again = format!(
        "INSERT INTO invoices SELECT scope, counter_next_text('c', scope::text, '{}')
         FROM generate_series({SCOPES} - 100, {SCOPES} + 3) scope",
        TIMES[1]
    );
    owner.run(&format!("BEGIN; {again}"));
    server.connect().run("CHECKPOINT");
    server.stop(Stop::Immediate);
    server.start();
    let mut owner = connect(server);
    owner.run(&again);

    let series = owner.text(
        "SELECT year, count(*), bool_and(whole), max(n) > 20 FROM (
             SELECT year, count(*) AS n,
                 (min(n), max(n), count(DISTINCT n)) = (1, count(*), count(*)) AS whole
             FROM (SELECT scope, left(number, 4), substr(number, 6)::int FROM invoices)
                 i (scope, year, n)
             GROUP BY scope, year
         ) s GROUP BY year ORDER BY year",
    );
    assert_eq!(series, "2025|10004|t|t\n2026|10004|t|t");
}

fn callers_of_one_scope_wait_and_others_do_not(edition: Edition) {
    let (server, mut first) = edition.start();
    first.run("SELECT counter_create('c')");
    // The first round meets a row that is being inserted, and the later ones an update.
    for (end, expected) in [("ROLLBACK", 1), ("ROLLBACK", 2), ("COMMIT", 4)] {
        first.run("BEGIN; SELECT counter_next('c', 'a')");
        connect(&server).run("SET lock_timeout = '1ms'; SELECT counter_next('c', 'b')");
        let draw = "SELECT counter_next('c', 'a')";
        let second = Pending::waiting(&server, connect(&server), draw, "Lock");
        first.run(end);
        assert_eq!(second.id().unwrap(), expected);
    }
}

fn at_stricter_isolation_a_conflict_is_40001_and_other_scopes_have_none(edition: Edition) {
    let (server, mut first) = edition.start();
    first.run("SELECT counter_create('c')");
    for level in ["REPEATABLE READ", "SERIALIZABLE"] {
        let begin = format!("BEGIN ISOLATION LEVEL {level}; SELECT 1;");
        let draw = format!("SELECT counter_next('c', '{level}')");
        for number in [1, 2] {
            let (mut second, mut other) = (connect(&server), connect(&server));
            second.run(&begin);
            other.run(&begin);
            first.run(&begin);
            assert_eq!(first.one::<i64>(&draw), number);
            other.run("SELECT counter_next('c', 'other')");
            let second = Pending::waiting(&server, second, &draw, "Lock");
            first.run("COMMIT");
            other.run("COMMIT");
            second.fails("40001");
        }
    }
}
