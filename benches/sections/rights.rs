//! A draw from a tag that is open to everyone, and from one that only some roles may use.

use std::time::Duration;

use support::Sql;

use crate::figures::{count, number};
use crate::measure::{from_series, interleave, median, ratio, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("rights", "A tag that is closed to PUBLIC", run);

/// The baseline first. The names have one length.
const TAGS: [&str; 2] = ["open", "shut"];
const ROUNDS: usize = 21;

fn run(setup: Setup) -> Report {
    let server = setup.server();
    server.connect().run(
        "CREATE ROLE clerks; CREATE ROLE app LOGIN IN ROLE clerks;
         SELECT segment_create('open', step => 1000000000);
         SELECT segment_create('shut', step => 1000000000);
         SELECT segment_revoke('shut', 'public'), segment_grant('shut', 'clerks')",
    );
    let mut session = server.connect_as("postgres", "app");

    let mut line = |name: &str, draws: usize, sql: fn(&str, usize) -> String| {
        let samples = interleave(&TAGS, ROUNDS, Duration::ZERO, |tag| {
            seconds(&mut session, &sql(tag, draws)) * 1e9 / draws as f64
        });
        let [open, closed] = [0, 1].map(|place| median(samples[place].iter().copied()));
        [
            name.into(),
            count(draws),
            number(open, 1),
            number(closed, 1),
            number(ratio(&samples[1], &samples[0]), 3),
        ]
    };
    let lines = [
        line("In one query", setup.count(1_000_000), |tag, draws| {
            format!("SELECT count(segment_next('{tag}')) {}", from_series(draws))
        }),
        line("One a transaction", setup.count(50_000), |tag, draws| {
            format!(
                "DO $$ DECLARE id bigint; BEGIN FOR n IN 1..{draws} LOOP
                     id := segment_next('{tag}'); COMMIT;
                 END LOOP; END $$"
            )
        }),
    ];
    Report::new(
        &format!("Nanoseconds a draw, median of {ROUNDS}."),
        ["Draws", "Count", "Open tag", "Closed tag", "Ratio"],
        lines,
    )
}
