//! One ID a transaction, from pgbench.

use std::time::Duration;

use crate::figures::{code, count, number};
use crate::keys::{self, CONTROL, FAMILIES, Key};
use crate::measure::{interleave, median, percentile};
use crate::pgbench::{Round, ratio};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("pgbench-one", "Single-row inserts, one client", |setup| {
    run(setup, 1, Key::insert_one)
});
section!("pgbench", "Single-row inserts, 64 clients", |setup| {
    run(setup, 64, Key::insert_one)
});
section!("pgbench-select", "A bare SELECT, 64 clients", |setup| {
    run(setup, 64, Key::select)
});

fn run(setup: Setup, clients: usize, statement: fn(&Key) -> String) -> Report {
    let keys = [&FAMILIES[..], &[CONTROL]].concat();
    let rounds = setup.count(2 * keys.len());
    let server = setup.server();
    let mut session = keys::prepare(&server);
    keys.iter().for_each(|key| key.create_table(&mut session));

    let runs = interleave(&keys, rounds, Duration::ZERO, |key| {
        Round::run(&server, &statement(key), clients, "prepared")
    });
    let lines = keys.iter().zip(&runs).map(|(key, rounds)| {
        let latencies = rounds.iter().flat_map(|round| &round.latencies).copied();
        [
            code(key.call),
            number(median(rounds.iter().map(|round| round.per_second)), 0),
            number(ratio(rounds, &runs[0], |round| round.per_second), 3),
            number(median(rounds.iter().map(|round| round.cpu)), 1),
            number(ratio(rounds, &runs[0], |round| round.cpu), 3),
            number(percentile(latencies, 0.99) / 1e3, 2),
        ]
    });
    Report::new(
        &format!("Median of {} rounds.", count(rounds)),
        [
            "Key",
            "Transactions a second",
            "Ratio",
            "CPU time each, µs",
            "Ratio",
            "p99, ms",
        ],
        lines,
    )
}
