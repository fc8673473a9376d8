//! The share of a bulk load that goes to refilling a new tag.

use std::time::Duration;

use support::{Client, Sql};

use crate::measure::{ROUNDS, Scale, from_series, interleave, median, seconds};
use crate::report::{Report, Target, count, number};
use crate::server;

struct Load {
    seconds: f64,
    refills: f64,
}

/// Loads a new table from a new tag. A `primed` tag has its first range before the load begins.
fn load(session: &mut Client, rows: usize, step: u64, primed: bool) -> Load {
    session.run(&format!("SELECT segment_create('load', step => {step})"));
    session.run("CREATE TABLE loaded (id bigint DEFAULT segment_next('load'), n int)");
    if primed {
        session.run("SELECT segment_next('load')");
    }
    session.run("CHECKPOINT");
    let refills = "SELECT coalesce(refills, 0)::float8 FROM segment_status WHERE tag = 'load'";
    let before: f64 = session.one(refills);
    let insert = format!("INSERT INTO loaded (n) SELECT n {}", from_series(rows));
    let load = Load {
        seconds: seconds(session, &insert),
        refills: session.one::<f64>(refills) - before,
    };
    session.run("DROP TABLE loaded; SELECT segment_drop('load')");
    load
}

pub fn run(scale: Scale) -> Report {
    // The share is a small difference of two noisy times, so it takes more rounds.
    let (rows, rounds) = (scale.count(1_000_000), 2 * ROUNDS + 1);
    let server = server::plain();
    let mut session = server.connect();
    let tags = [(1_000_000_000, true), (1000, false)];
    let loads = interleave(&tags, rounds, Duration::ZERO, |&(step, primed)| {
        load(&mut session, rows, step, primed)
    });
    let (ample, growing) = (&loads[0], &loads[1]);
    let pairs = ample.iter().zip(growing);
    let percent =
        100.0 * median(pairs.map(|(ample, growing)| 1.0 - ample.seconds / growing.seconds));

    let line = |name: &str, loads: &[Load], share: String, target: String| {
        let time = median(loads.iter().map(|load| load.seconds));
        let refills = median(loads.iter().map(|load| load.refills));
        [
            name.into(),
            number(time * 1e3, 0),
            number(refills, 0),
            share,
            target,
        ]
    };
    let target = Target::Under(5.0).verdict(percent);
    Report::new(
        &format!("An INSERT of {} rows, median of {rounds}.", count(rows)),
        ["Tag", "Time, ms", "Refills", "Spent refilling, %", "Target"],
        [
            line(
                "All reserved beforehand",
                ample,
                String::new(),
                String::new(),
            ),
            line("New, from step 1000", growing, number(percent, 1), target),
        ],
    )
}
