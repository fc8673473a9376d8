//! Single-row inserts from several clients, each in a transaction of its own.

use std::fs;
use std::time::Duration;

use support::{Run, Server, scratch_dir};

use crate::keys::{self, CONTROL, FAMILIES, Key, NEXTVAL};
use crate::measure::{ROUNDS, Scale, interleave, median, percentile};
use crate::report::{Report, Target, code, count, number};
use crate::server;

const CLIENTS: [usize; 3] = [1, 8, 64];

/// The start of a run is left out, since there each connection makes its first call.
const WARM_UP_SHARE: f64 = 0.2;

/// One second of pgbench, without its warm-up.
struct Round {
    per_second: f64,
    /// In microseconds.
    latencies: Vec<f64>,
}

impl Round {
    /// A line of the log has: client, transaction, latency, script, and the second and the
    /// microsecond at which it ended.
    fn from_log(log: &str) -> Self {
        let transaction = |line: &str| {
            let fields: Result<Vec<f64>, _> = line.split(' ').map(str::parse).collect();
            match fields.as_deref() {
                Ok(&[_, _, latency, _, second, micros]) => (second + micros / 1e6, latency),
                _ => panic!("cannot read this line of pgbench's log: {line}"),
            }
        };
        let transactions: Vec<_> = log.lines().map(transaction).collect();
        let ends = || transactions.iter().map(|&(end, _)| end);
        let (from, last) = (percentile(ends(), 0.0), percentile(ends(), 1.0));
        let from = from + (last - from) * WARM_UP_SHARE;
        let kept = transactions.iter().filter(|&&(end, _)| end > from);
        let latencies: Vec<_> = kept.map(|&(_, latency)| latency).collect();
        Self {
            per_second: latencies.len() as f64 / (last - from),
            latencies,
        }
    }

    fn run(server: &Server, key: &Key, clients: usize) -> Self {
        let logs = scratch_dir();
        server
            .tool("pgbench")
            .current_dir(&logs)
            .args([
                "--no-vacuum",
                "--protocol=prepared",
                "--time=1",
                "--log",
                "--file=-",
            ])
            .arg(format!("--client={clients}"))
            .input(&key.insert_one())
            .succeeds();
        let files = fs::read_dir(&logs).expect("list pgbench's logs");
        let log: std::io::Result<String> =
            files.map(|file| fs::read_to_string(file?.path())).collect();
        Self::from_log(&log.expect("read pgbench's log"))
    }
}

fn line(clients: usize, key: &Key, rounds: &[Round], baseline: &[Round]) -> [String; 7] {
    let pairs = rounds.iter().zip(baseline);
    let ratio = median(pairs.map(|(round, baseline)| round.per_second / baseline.per_second));
    let (ratio, target) = match *key {
        NEXTVAL => Default::default(),
        CONTROL => (number(ratio, 3), String::new()),
        _ => (number(ratio, 3), Target::AtLeast(0.97).verdict(ratio)),
    };
    let latencies = || rounds.iter().flat_map(|round| &round.latencies).copied();
    [
        count(clients),
        code(key.call),
        number(median(rounds.iter().map(|round| round.per_second)), 0),
        number(percentile(latencies(), 0.99) / 1e3, 2),
        number(percentile(latencies(), 0.999) / 1e3, 2),
        ratio,
        target,
    ]
}

pub fn run(scale: Scale) -> Report {
    let keys = [&FAMILIES[..], &[CONTROL]].concat();
    // A round's ratio varies by much more than the target allows, so it takes more rounds.
    let rounds = scale.count(keys.len() * ROUNDS);
    let server = server::plain();
    let mut session = keys::prepare(&server);
    keys.iter().for_each(|key| key.create_table(&mut session));

    let mut lines = Vec::new();
    for clients in CLIENTS {
        let runs = interleave(&keys, rounds, Duration::ZERO, |key| {
            Round::run(&server, key, clients)
        });
        let each = keys.iter().zip(&runs);
        lines.extend(each.map(|(key, rounds)| line(clients, key, rounds, &runs[0])));
    }
    Report::new(
        &format!("Rounds of one second, median of {rounds}."),
        [
            "Clients",
            "Key",
            "Inserts a second",
            "p99, ms",
            "p99.9, ms",
            "Ratio to `nextval`",
            "Target",
        ],
        lines,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warm_up_counts_towards_neither_rate_nor_latency() {
        let round = Round::from_log("0 1 900 0 100 0\n0 2 20 0 100 500000\n0 3 30 0 101 0\n");
        assert_eq!(round.latencies, [20.0, 30.0]);
        assert!((round.per_second - 2.0 / 0.8).abs() < 1e-9);
    }
}
