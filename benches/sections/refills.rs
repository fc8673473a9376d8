//! The share of a bulk load that goes to refilling a new tag.

use std::time::Duration;

use support::{Client, Sql};

use crate::figures::{count, number};
use crate::measure::{ROUNDS, from_series, interleave, median, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("refills", "Refills in a bulk load", run);

struct Load {
    seconds: f64,
    refills: i64,
    seconds_refilling: f64,
}

/// Loads a new table from a new tag. Defaults are evaluated in the order of their columns.
fn load(session: &mut Client, rows: usize, constraint: &str) -> Load {
    session.run(&format!(
        "SELECT segment_create('load', step => 1000);
         CREATE TABLE loaded (asked timestamptz DEFAULT clock_timestamp(),
                              id bigint {constraint} DEFAULT segment_next('load'),
                              given timestamptz DEFAULT clock_timestamp(), n int)"
    ));
    session.run("CHECKPOINT");
    let insert = format!("INSERT INTO loaded (n) SELECT n {}", from_series(rows));
    let seconds = seconds(session, &insert);
    let refills = session.one("SELECT refills FROM segment_status WHERE tag = 'load'");
    let seconds_refilling = session.one(&format!(
        "SELECT extract(epoch FROM sum(took))::float8
         FROM (SELECT given - asked FROM loaded ORDER BY 1 DESC LIMIT {refills}) slowest(took)"
    ));
    session.run("DROP TABLE loaded; SELECT segment_drop('load')");
    Load {
        seconds,
        refills,
        seconds_refilling,
    }
}

fn run(setup: Setup) -> Report {
    let rows = setup.count(1_000_000);
    let server = setup.server();
    let mut session = server.connect();
    let tables = [("With a primary key", "PRIMARY KEY"), ("With no index", "")];
    let loads = interleave(&tables, ROUNDS, Duration::ZERO, |(_, constraint)| {
        load(&mut session, rows, constraint)
    });
    let lines = tables.iter().zip(&loads).map(|(&(name, _), loads)| {
        let typical = |figure: fn(&Load) -> f64| median(loads.iter().map(figure));
        let percent = typical(|load| 100.0 * load.seconds_refilling / load.seconds);
        [
            name.into(),
            number(typical(|load| load.seconds) * 1e3, 0),
            number(typical(|load| load.refills as f64), 0),
            number(typical(|load| load.seconds_refilling) * 1e3, 1),
            number(percent, 1),
        ]
    });
    Report::new(
        &format!("An INSERT of {} rows, median of {ROUNDS}.", count(rows)),
        ["Table", "Time, ms", "Refills", "Refilling, ms", "Share, %"],
        lines,
    )
}
