//! Calls so far apart that a snowflake's reserve of time has passed by the next.

use std::time::Duration;

use support::Sql;

use crate::keys::{self, FAMILIES, Key};
use crate::measure::{ROUNDS, Scale, interleave, median, seconds};
use crate::report::{Report, code, number};
use crate::server;

const APART: Duration = Duration::from_secs(2);

pub fn run(scale: Scale) -> Report {
    let rounds = scale.count(ROUNDS);
    let server = server::plain();
    let mut session = keys::prepare(&server);
    for key in FAMILIES {
        key.create_table(&mut session);
        session.run(&key.insert_one());
    }

    let [selects, inserts] = [Key::select, Key::insert_one].map(|statement| {
        interleave(&FAMILIES, rounds, APART, |key| {
            // Wakes the idle processor, which is no cost of the key that happens to go first.
            session.run("SELECT 1");
            seconds(&mut session, &statement(key))
        })
    });
    let micros = |samples: Vec<f64>| number(1e6 * median(samples), 0);
    let lines = FAMILIES.iter().zip(selects).zip(inserts);
    Report::new(
        &format!("Round trips in microseconds, {APART:?} apart, median of {rounds}."),
        ["Key", "SELECT", "INSERT and commit"],
        lines.map(|((key, selects), inserts)| [code(key.call), micros(selects), micros(inserts)]),
    )
}
