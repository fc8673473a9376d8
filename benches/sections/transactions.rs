//! One ID a transaction, from pgbench.

use support::Server;

use crate::figures::{code, count, number};
use crate::keys::{self, CONTROL, FAMILIES, Key};
use crate::measure::percentile;
use crate::pgbench;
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
    let turns = setup.count(if clients == 1 { 30 } else { 80 });
    let server = setup.start(Server::builder().set("max_connections", "400"));
    let mut session = keys::prepare(&server);
    keys.iter().for_each(|key| key.create_table(&mut session));

    let scripts: Vec<_> = keys.iter().map(statement).collect();
    let outcomes = pgbench::compare(&server, &scripts, clients, turns);
    let lines = keys.iter().zip(&outcomes).map(|(key, own)| {
        [
            code(key.call),
            number(own.per_second(), 0),
            number(own.per_second() / outcomes[0].per_second(), 3),
            number(own.cpu(), 1),
            number(own.cpu() / outcomes[0].cpu(), 3),
            number(percentile(own.latencies.iter().copied(), 0.99) / 1e3, 2),
        ]
    });
    Report::new(
        &format!("{} turns for each key.", count(turns)),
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
