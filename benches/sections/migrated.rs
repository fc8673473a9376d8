//! A bulk insert into a key that has kept its sequence, beside the `bigserial` that it was.

use std::time::Duration;

use support::{Server, Sql};

use crate::figures::{count, number};
use crate::measure::{from_series, interleave, median, ratio, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("migrated", "A migrated key", run);

const ROUNDS: usize = 15;
const MIGRATE: &str = "SELECT snowflake_migrate('orders', 'id')";
/// A label, what is done to the new table, and what the transaction does before the insert.
const KEYS: [(&str, &str, &str); 4] = [
    ("`bigserial`", "", ""),
    ("Migrated", MIGRATE, ""),
    (
        "Migrated, after `lastval()` in the same transaction",
        MIGRATE,
        "INSERT INTO orders (n) VALUES (0); SELECT lastval()",
    ),
    (
        "Migrated with `keep_sequence => false`",
        "SELECT snowflake_migrate('orders', 'id', keep_sequence => false)",
        "",
    ),
];

fn run(setup: Setup) -> Report {
    let rows = setup.count(200_000);
    let server = setup.start(Server::builder());
    let mut session = server.connect();
    let times = interleave(&KEYS, ROUNDS, Duration::ZERO, |(_, change, before)| {
        session.run(&format!(
            "CREATE TABLE orders (id bigserial PRIMARY KEY, n int NOT NULL); {change}"
        ));
        let insert = format!(
            "{before}; INSERT INTO orders (n) SELECT n {}",
            from_series(rows)
        );
        let time = seconds(&mut session, &insert);
        session.run("DROP TABLE orders");
        time
    });
    let lines = KEYS.iter().zip(&times).map(|((label, ..), own)| {
        [
            label.to_string(),
            number(median(own.iter().copied()) * 1e3, 0),
            number(ratio(own, &times[0]), 2),
        ]
    });
    Report::new(
        &format!("An INSERT of {} rows, median of {ROUNDS}.", count(rows)),
        ["Key", "Time, ms", "Ratio"],
        lines,
    )
}
