//! Conditions on `snowflake_time(id)`, and what the planner's hook costs the queries that have none.

use std::time::Duration;

use support::{Client, Run, Server, Sql};

use crate::figures::{count, number};
use crate::measure::{from_series, interleave, median, ratio, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("time", "Time queries", queries);
section!(
    "time-hook",
    "Queries that do not call snowflake_time",
    other_queries
);

const ROUNDS: usize = 51;

/// A table with a row a second, up to the present.
fn events(setup: Setup, rows: usize) -> Server {
    let builder = Server::builder().set("distid.layout", "default epoch=2020-01-01");
    setup.start_prepared(builder, |server| {
        let mut session = server.connect();
        session.run(&format!(
            "CREATE TABLE events (id bigint PRIMARY KEY, n int);
             INSERT INTO events SELECT snowflake_make(now() - ({rows} - n) * interval '1 s', 1, 0), n {}",
            from_series(rows)
        ));
        session.run("VACUUM ANALYZE events");
    })
}

fn queries(setup: Setup) -> Report {
    let rows = setup.count(2_000_000);
    let server = events(setup, rows);
    let mut session = server.connect();
    session.run("SET max_parallel_workers_per_gather = 0");
    let time = |session: &mut Client, condition: &str| {
        1e3 * seconds(
            session,
            &format!("SELECT sum(n) FROM events WHERE {condition}"),
        )
    };
    let lines = ["1 minute", "1 hour", "1 day"].map(|age| {
        let since = format!("now() - interval '{age}'");
        let forms = [
            format!("id >= snowflake_at({since})"),
            format!("snowflake_time(id) >= {since}"),
        ];
        let samples = interleave(&forms, ROUNDS, Duration::ZERO, |form| {
            time(&mut session, form)
        });
        let [by_hand, rewritten] = [0, 1].map(|form| median(samples[form].iter().copied()));
        session.run("SET distid.enable_time_bounds = off");
        let plain = median([(); 3].map(|()| time(&mut session, &forms[1])));
        session.run("RESET distid.enable_time_bounds");
        [
            age.into(),
            number(by_hand, 3),
            number(rewritten, 3),
            number(ratio(&samples[1], &samples[0]), 2),
            number(plain, 0),
        ]
    });
    Report::new(
        &format!(
            "Milliseconds on {} rows; median of {ROUNDS}, and of 3 without the rewrite.",
            count(rows)
        ),
        [
            "The last",
            "`snowflake_at`",
            "`snowflake_time`",
            "Ratio",
            "Without the rewrite",
        ],
        lines,
    )
}

/// Whole runs of pgbench vary by more than the hook could cost, so the sessions take turns with
/// each query of `pgbench -S` instead.
fn other_queries(setup: Setup) -> Report {
    let (connections, queries) = (setup.count(ROUNDS), 1000);
    let server = setup.start_prepared(Server::builder(), |server| {
        server.tool("pgbench").arg("--initialize").succeeds();
    });
    // A session gets the hook when it first plans snowflake_time.
    let kinds = [
        ("Without the hook", "snowflake_worker"),
        ("With the hook", "snowflake_time"),
        ("Without it, as a control", "snowflake_worker"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let round = |_| {
        let mut sessions = kinds.map(|(_, function)| {
            let mut session = server.connect();
            session.run(&format!(
                "SELECT {function}(aid) FROM pgbench_accounts LIMIT 1"
            ));
            session
        });
        let samples = interleave(&[0, 1, 2], queries, Duration::ZERO, |&kind| {
            let account = random.u32(1..=100_000);
            let query = format!("SELECT abalance FROM pgbench_accounts WHERE aid = {account}");
            seconds(&mut sessions[kind], &query)
        });
        samples.into_iter().map(median).collect::<Vec<_>>()
    };
    let rounds: Vec<_> = (0..connections).map(round).collect();
    let lines = kinds.iter().enumerate().map(|(kind, &(name, _))| {
        [
            name.into(),
            number(1e6 * median(rounds.iter().map(|times| times[kind])), 1),
            number(median(rounds.iter().map(|times| times[kind] / times[0])), 3),
        ]
    });
    Report::new(
        &format!(
            "Median of {connections} connections of each kind, with {} queries each.",
            count(queries)
        ),
        ["Session", "Round trip, µs", "Ratio"],
        lines,
    )
}
