//! A new connection's first call, on a server that is already in use.

use std::time::Duration;

use crate::figures::{code, number};
use crate::keys::{self, CORE_V4, FAMILIES, Key, UUID_V4};
use crate::measure::{interleave, median, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("first-call", "A new connection", run);

fn run(setup: Setup) -> Report {
    let rounds = setup.count(101);
    let server = setup.server();
    let mut session = keys::prepare(&server);
    let mut queries = vec!["SELECT 1".to_owned()];
    queries.extend(FAMILIES.iter().chain(&[UUID_V4, CORE_V4]).map(Key::select));

    let samples = interleave(&queries, rounds, Duration::ZERO, |query| {
        // An older session keeps the reserve live, so that only the connection is new.
        seconds(&mut session, query);
        let mut new = server.connect();
        [seconds(&mut new, query), seconds(&mut new, query)]
    });
    let lines = queries.iter().zip(samples).map(|(query, samples)| {
        let micros = |call: usize| number(1e6 * median(samples.iter().map(|pair| pair[call])), 0);
        [code(query), micros(0), micros(1)]
    });
    Report::new(
        &format!("Round trips in microseconds, median of {rounds} connections."),
        ["Query", "First", "Second"],
        lines,
    )
}
