//! A live tag's draw, on a server with few tags and on one with many.

use std::cell::RefCell;
use std::time::Duration;

use support::{Client, Server, Sql};

use crate::figures::{count, number};
use crate::measure::{ROUNDS, from_series, interleave, median, nanoseconds_a_row, ratio};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("tags", "Many live tags", run);

/// Tags are named by numbers from here up, so that all names have one length.
const FIRST: usize = 1000;

struct Tagged {
    tags: usize,
    session: RefCell<Client>,
    _server: Server,
}

impl Tagged {
    /// Each tag is live, and has a step so large that no timed draw refills it.
    fn new(setup: Setup, tags: usize) -> Self {
        let server = setup.server();
        let mut session = server.connect();
        let (name, each) = (format!("({FIRST} + n - 1)::text"), from_series(tags));
        session.run(&format!(
            "SELECT segment_create({name}, step => 1000000000) {each}"
        ));
        session.run(&format!("SELECT segment_next({name}) {each}"));
        Self {
            tags,
            session: session.into(),
            _server: server,
        }
    }
}

fn run(setup: Setup) -> Report {
    let rows = setup.count(1_000_000);
    let servers = [10, 1000].map(|tags| Tagged::new(setup, tags));
    let line = |name: &str, call: fn(usize) -> String| {
        let samples = interleave(&servers, ROUNDS, Duration::ZERO, |server| {
            nanoseconds_a_row(&mut server.session.borrow_mut(), &call(server.tags), rows)
        });
        let [few, many] = [0, 1].map(|place| median(samples[place].iter().copied()));
        [
            name.into(),
            number(few, 1),
            number(many, 1),
            number(ratio(&samples[1], &samples[0]), 3),
        ]
    };
    Report::new(
        &format!(
            "Nanoseconds a row, {} rows a query, median of {ROUNDS}.",
            count(rows)
        ),
        [
            "The query draws from",
            "10 live tags",
            "1,000 live tags",
            "Ratio",
        ],
        [
            line("one tag", |_| format!("segment_next('{FIRST}')")),
            line("each tag in turn", |tags| {
                format!("segment_next(({FIRST} + n % {tags})::text)")
            }),
        ],
    )
}
