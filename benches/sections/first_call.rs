//! A new connection's first call, on a server that is already in use.

use std::time::Duration;

use crate::figures::{code, number};
use crate::keys::{self, CORE_V4, FAMILIES, Key, NEXTVAL, UUID_V4};
use crate::measure::{interleave, mean, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("first-call", "A new connection", run);

fn run(setup: Setup) -> Report {
    let rounds = setup.count(500);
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
    let micros =
        |query: usize, call: usize| 1e6 * mean(samples[query].iter().map(|pair| pair[call]));
    let baseline = queries.iter().position(|query| *query == NEXTVAL.select());
    let baseline = micros(baseline.expect("nextval is measured"), 0);
    let lines = queries.iter().enumerate().map(|(place, query)| {
        let (first, second) = (micros(place, 0), micros(place, 1));
        [
            code(query),
            number(first, 0),
            number(first / baseline, 2),
            number(second, 0),
        ]
    });
    Report::new(
        &format!("Round trips in microseconds, mean of {rounds} connections."),
        ["Query", "First", "Against `nextval`", "Second"],
        lines,
    )
}
