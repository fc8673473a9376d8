//! A live tag's draw, on a server with few tags and on one with many.

use std::cell::RefCell;
use std::time::Duration;

use support::{Client, Server, Sql};

use crate::measure::{ROUNDS, Scale, from_series, interleave, median, nanoseconds_a_row};
use crate::report::{Report, Target, count, number};
use crate::server;

/// "The same", with room for the noise of a median.
const SAME: Target = Target::AtMost(1.1);

/// Tags are named by numbers from here up, so that all names have one length.
const FIRST: usize = 1000;

struct Tagged {
    tags: usize,
    session: RefCell<Client>,
    _server: Server,
}

impl Tagged {
    /// Each tag is live, and has a step so large that no timed draw refills it.
    fn new(tags: usize) -> Self {
        let server = server::plain();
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

pub fn run(scale: Scale) -> Report {
    let rows = scale.count(1_000_000);
    let servers = [10, 1000].map(Tagged::new);
    let line = |name: &str, call: fn(usize) -> String| {
        let samples = interleave(&servers, ROUNDS, Duration::ZERO, |server| {
            nanoseconds_a_row(&mut server.session.borrow_mut(), &call(server.tags), rows)
        });
        let [few, many] = [0, 1].map(|place| median(samples[place].iter().copied()));
        let ratio = many / few;
        [
            name.into(),
            number(few, 1),
            number(many, 1),
            number(ratio, 3),
            SAME.verdict(ratio),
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
            "Target",
        ],
        [
            line("one tag", |_| format!("segment_next('{FIRST}')")),
            line("each tag in turn", |tags| {
                format!("segment_next(({FIRST} + n % {tags})::text)")
            }),
        ],
    )
}
