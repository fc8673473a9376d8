//! Inserts that are seconds or a minute apart, as most tables get them.

use std::thread;
use std::time::Duration;

use support::{Client, Server, Sql};

use crate::figures::{code, number};
use crate::keys::{self, FAMILIES};
use crate::measure::{mean, median, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("sparse", "Inserts that are seconds apart", |setup| {
    let cases = [Case::LocalDisk, Case::SlowDisk, Case::Standby];
    run(setup, &cases, Duration::from_secs(2), 1, setup.count(32))
});
// Databases of one server share a mark file, so each further sample takes a server of its own.
section!(
    "sparse-minute",
    "Inserts that are a minute apart",
    |setup| {
        let apart = setup.duration(Duration::from_secs(60));
        let cases = [Case::SlowDisk, Case::Standby];
        run(setup, &cases, apart, setup.count(6), 2)
    }
);

#[derive(Clone, Copy, PartialEq)]
enum Case {
    LocalDisk,
    SlowDisk,
    Standby,
}

impl Case {
    fn label(self) -> &'static str {
        match self {
            Self::LocalDisk => "Local disk",
            Self::SlowDisk => "Slow disk",
            Self::Standby => "Slow disk, synchronous standby",
        }
    }
}

struct Site {
    case: Case,
    session: Client,
    /// In seconds, for each of [`FAMILIES`].
    samples: [Vec<f64>; FAMILIES.len()],
    _servers: (Server, Option<Server>),
}

impl Site {
    fn new(mut setup: Setup, case: Case) -> Self {
        setup.slow_disk = case != Case::LocalDisk;
        let server = setup.server();
        let standby = (case == Case::Standby).then(|| setup.synchronous_standby(&server));
        let mut session = keys::prepare(&server);
        for key in FAMILIES {
            key.create_table(&mut session);
        }
        Self {
            case,
            session,
            samples: Default::default(),
            _servers: (server, standby),
        }
    }

    /// One insert for each key. `turn` decides which goes first.
    fn sample(&mut self, turn: usize) {
        // Wakes the idle backend, which is no cost of the key that happens to go first.
        self.session.run("SELECT 1");
        for place in (turn..turn + FAMILIES.len()).map(|place| place % FAMILIES.len()) {
            let insert = FAMILIES[place].insert_one();
            self.samples[place].push(seconds(&mut self.session, &insert));
        }
    }
}

fn run(setup: Setup, cases: &[Case], apart: Duration, copies: usize, rounds: usize) -> Report {
    let each = cases.iter().flat_map(|&case| vec![case; copies]);
    let mut sites: Vec<_> = each.map(|case| Site::new(setup, case)).collect();
    for site in &mut sites {
        site.sample(0);
        site.samples = Default::default();
    }
    for round in 0..rounds {
        thread::sleep(apart);
        for (place, site) in sites.iter_mut().enumerate() {
            site.sample(place * rounds + round);
        }
    }

    let mut lines = Vec::new();
    for &case in cases {
        let averages = |key: usize| {
            let sites = sites.iter().filter(|site| site.case == case);
            let samples = sites.flat_map(|site| &site.samples[key]).copied();
            (median(samples.clone()), mean(samples))
        };
        let baseline = averages(0);
        lines.extend(FAMILIES.iter().enumerate().map(|(place, key)| {
            let (median, mean) = averages(place);
            [
                if place == 0 { case.label() } else { "" }.into(),
                code(key.call),
                number(median * 1e3, 2),
                number(median / baseline.0, 2),
                number(mean * 1e3, 2),
                number(mean / baseline.1, 2),
            ]
        }));
    }
    Report::new(
        &format!(
            "INSERT and commit, {apart:?} apart, {} for each key.",
            copies * rounds
        ),
        ["Server", "Key", "Median, ms", "Ratio", "Mean, ms", "Ratio"],
        lines,
    )
}
