//! The portable edition, against the extension and the unprotected functions that people write.

use std::time::Duration;

use support::{Edition, Server, Sql};

use crate::figures::{code, number};
use crate::measure::{interleave, median, nanoseconds_a_row, seconds};
use crate::pgbench;
use crate::section::{Report, section};
use crate::setup::Setup;

section!("portable-calls", "Calls in the portable edition", calls);
section!(
    "portable-readers",
    "Readers in the portable edition",
    readers
);
section!(
    "portable-inserts",
    "Inserts in the portable edition",
    inserts
);

const TAG: &str = "SELECT segment_create('order')";

const UNPROTECTED: &str = "
    CREATE SEQUENCE counter;
    CREATE FUNCTION in_steps(OUT id bigint) LANGUAGE plpgsql AS $$
    DECLARE
        epoch bigint := 1735689600000;
        worker int := 7;
        count bigint;
        ms bigint;
    BEGIN
        count := nextval('counter') % 4096;
        ms := floor(extract(epoch FROM clock_timestamp()) * 1000);
        id := (ms - epoch) << 22;
        id := id | (worker << 12);
        id := id | count;
    END $$;
    CREATE FUNCTION in_one() RETURNS bigint LANGUAGE plpgsql AS $$
    BEGIN
        RETURN ((floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint - 1735689600000) << 22)
            | (7 << 12) | (nextval('counter') % 4096);
    END $$";

/// Each call, and how many of them a query makes. The baselines come first.
const CALLS: [(&str, usize); 7] = [
    ("in_steps()", 50_000),
    ("in_one()", 50_000),
    ("snowflake_next()", 50_000),
    ("segment_next('order')", 5_000),
    ("uuid_v7()", 20_000),
    ("uuid_v5(uuid_namespace('dns'), n::text)", 1_000),
    ("snowflake_time(n, 'twitter')", 10_000),
];

/// A server with the portable edition in the database `postgres`.
fn start(setup: Setup) -> Server {
    let server = setup.server();
    let mut session = server.connect();
    session.run("DROP EXTENSION distid");
    Edition::Portable.install(&mut session);
    session.run(&format!("{TAG}; {UNPROTECTED}"));
    server
}

fn calls(setup: Setup) -> Report {
    const ROUNDS: usize = 21;
    let server = start(setup);
    let (mut portable, mut extension) = (server.connect(), server.create_database("extension"));
    extension.run(TAG);
    let samples = interleave(&CALLS, ROUNDS, Duration::ZERO, |&(call, rows)| {
        let rows = setup.count(rows);
        let is_ours = !call.starts_with("in_");
        let native = is_ours.then(|| nanoseconds_a_row(&mut extension, call, rows));
        (native, nanoseconds_a_row(&mut portable, call, rows))
    });
    let lines = CALLS.iter().zip(&samples).map(|(&(call, _), rounds)| {
        let against = |baseline: usize| match call {
            "snowflake_next()" => {
                let pairs = rounds.iter().zip(&samples[baseline]);
                number(median(pairs.map(|(ours, theirs)| ours.1 / theirs.1)), 2)
            }
            _ => String::new(),
        };
        let native: Option<Vec<f64>> = rounds.iter().map(|round| round.0).collect();
        [
            code(call),
            native.map_or_else(String::new, |native| number(median(native), 0)),
            number(median(rounds.iter().map(|round| round.1)), 0),
            against(0),
            against(1),
        ]
    });
    Report::new(
        &format!("Nanoseconds a call, median of {ROUNDS} rounds."),
        [
            "Call",
            "Extension",
            "Plain SQL",
            "Ratio to `in_steps()`",
            "Ratio to `in_one()`",
        ],
        lines,
    )
}

/// Each reader, and the arithmetic that people write in its place.
const READERS: [[&str; 2]; 3] = [
    [
        "snowflake_time(id)",
        "to_timestamp(((id >> 22) + 1735689600000) / 1000::float8)",
    ],
    ["snowflake_worker(id)", "(id >> 12) & 1023"],
    [
        "(SELECT sequence FROM snowflake_decode(id))",
        "(SELECT id & 4095)",
    ],
];

fn readers(setup: Setup) -> Report {
    const ROUNDS: usize = 21;
    let (server, rows) = (start(setup), setup.count(200_000));
    let mut session = server.connect();
    session.run(&format!(
        "CREATE TABLE ids AS SELECT snowflake_at(now()) - n * 1000003::bigint AS id FROM generate_series(1, {rows}) n;
         SELECT snowflake_set_old_keys(1000); SET max_parallel_workers_per_gather = 0"
    ));
    let samples = interleave(READERS.as_flattened(), ROUNDS, Duration::ZERO, |call| {
        seconds(&mut session, &format!("SELECT count({call}) FROM ids")) * 1e9 / rows as f64
    });
    let lines = READERS.iter().zip(samples.chunks(2)).map(|(calls, pair)| {
        let [ours, plain] = [0, 1].map(|side| pair[side].iter().sum::<f64>() / ROUNDS as f64);
        [
            code(calls[0]),
            number(ours, 0),
            number(plain, 0),
            number(ours / plain, 2),
        ]
    });
    Report::new(
        &format!("Nanoseconds a row, mean of {ROUNDS} rounds."),
        ["Call", "Plain SQL", "Shifts by hand", "Ratio"],
        lines,
    )
}

fn inserts(setup: Setup) -> Report {
    const CLIENTS: usize = 16;
    let keys = ["in_one()", "snowflake_next()", "segment_next('order')"];
    let (server, turns) = (start(setup), setup.count(18));
    let inserts = [0, 1, 2].map(|table| {
        let key = keys[table];
        let create = format!("CREATE TABLE t{table} (id bigint DEFAULT {key} PRIMARY KEY, n int)");
        server.connect().run(&create);
        format!("INSERT INTO t{table} (n) VALUES (1)")
    });
    let outcomes = pgbench::compare(&server, &inserts, CLIENTS, turns);
    let lines = keys.iter().zip(&outcomes).map(|(key, own)| {
        [
            code(key),
            number(own.per_second(), 0),
            number(outcomes[0].per_second() / own.per_second(), 2),
            number(own.cpu(), 1),
        ]
    });
    Report::new(
        &format!("{CLIENTS} clients, {turns} turns for each key."),
        [
            "Key",
            "Inserts a second",
            "Ratio of mean times",
            "CPU time each, µs",
        ],
        lines,
    )
}
