//! A call on a server that preloads the library, and on one that loads it when it is needed.

use std::time::Duration;

use support::Server;

use crate::figures::{code, count, number};
use crate::keys::{self, FAMILIES};
use crate::measure::{interleave, median, nanoseconds_a_row, ratio, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("preloading", "With and without preloading", run);

const ROUNDS: usize = 21;

fn run(setup: Setup) -> Report {
    let rows = setup.count(500_000);
    let servers = ["distid", ""]
        .map(|libraries| setup.start(Server::builder().set("shared_preload_libraries", libraries)));
    let mut sessions = servers.each_ref().map(keys::prepare);

    let lines = FAMILIES.map(|key| {
        // The pause lets the clock catch up with a burst of snowflakes.
        let pause = setup.duration(Duration::from_millis(150));
        let samples = interleave(&[0, 1], ROUNDS, pause, |&place| {
            let warm = nanoseconds_a_row(&mut sessions[place], key.call, rows);
            [warm, seconds(&mut servers[place].connect(), &key.select())]
        });
        let times = |place: usize, of: usize| -> Vec<f64> {
            samples[place].iter().map(|pair| pair[of]).collect()
        };
        let typical = |place, of| median(times(place, of));
        [
            code(key.call),
            number(typical(0, 0), 1),
            number(typical(1, 0), 1),
            number(ratio(&times(1, 0), &times(0, 0)), 3),
            number(typical(0, 1) * 1e6, 0),
            number(typical(1, 1) * 1e6, 0),
        ]
    });
    Report::new(
        &format!("{} rows a query, median of {ROUNDS}.", count(rows)),
        [
            "Call",
            "Preloaded, ns a row",
            "Not preloaded",
            "Ratio",
            "First call, preloaded, µs",
            "Not preloaded",
        ],
        lines,
    )
}
