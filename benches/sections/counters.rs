//! A counter beside the upsert that one would write by hand, one number a transaction.

use support::Sql;

use crate::figures::{code, count, number};
use crate::pgbench::{self, Outcome};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("counters", "Counters", run);

const CLIENTS: usize = 8;
const TURNS: usize = 18;

/// The baseline first.
const DRAWS: [(&str, &str); 3] = [
    (
        "upsert",
        "INSERT INTO by_hand VALUES (:scope, date_trunc('year', now() AT TIME ZONE 'Europe/Berlin'), 1)
         ON CONFLICT (scope, period) DO UPDATE SET last = by_hand.last + 1 RETURNING last",
    ),
    ("counter_next", "SELECT counter_next('numbers', :scope)"),
    ("counter_next_text", "SELECT counter_next_text('numbers', :scope)"),
];

fn lines(setup: Setup, scopes: usize) -> Vec<[String; 5]> {
    let server = setup.server();
    let mut session = server.connect();
    session.run(&format!(
        "SELECT counter_create('numbers', 'INV-{{YYYY}}-{{000000}}', 'year', 'Europe/Berlin');
         INSERT INTO numbers (scope, last, settings) SELECT generate_series(1, {scopes}), 1, NULL;
         CREATE TABLE by_hand (scope text, period date, last bigint NOT NULL, PRIMARY KEY (scope, period));
         INSERT INTO by_hand SELECT scope, period, last FROM numbers"
    ));
    session.run("VACUUM ANALYZE");
    let scripts = DRAWS.map(|(_, draw)| format!("\\set scope random(1, {scopes})\n{draw}"));
    let outcomes = pgbench::compare(&server, &scripts, CLIENTS, setup.count(TURNS));
    let line = |((name, _), own): (&(&str, &str), &Outcome)| {
        [
            count(scopes),
            code(name),
            number(own.per_second(), 0),
            number(own.per_second() / outcomes[0].per_second(), 2),
            number(own.cpu(), 0),
        ]
    };
    DRAWS.iter().zip(&outcomes).map(line).collect()
}

fn run(setup: Setup) -> Report {
    let sizes = [100, setup.count(1_000_000)];
    Report::new(
        &format!(
            "{CLIENTS} clients, {} turns for each draw.",
            setup.count(TURNS)
        ),
        [
            "Scopes",
            "Draw",
            "Numbers a second",
            "Ratio to the upsert",
            "CPU time each, µs",
        ],
        sizes.into_iter().flat_map(|scopes| lines(setup, scopes)),
    )
}
