//! One short run of pgbench: its rate, its latencies and the server's CPU time.

use std::process::Stdio;
use std::time::{Duration, SystemTime};
use std::{fs, io, thread};

use support::{Run, Server, Sql, scratch_dir};

use crate::measure::median;

/// How often the server's CPU time is read.
const INTERVAL: Duration = Duration::from_millis(100);

/// Only the span in which all clients are connected, and past their first transactions, counts.
pub struct Round {
    pub per_second: f64,
    /// Microseconds of the server's CPU time for each transaction.
    pub cpu: f64,
    /// In microseconds.
    pub latencies: Vec<f64>,
}

/// The time of day, and the CPU time that the server's processes have used. Both are in seconds.
#[derive(Clone, Copy)]
struct Sample {
    at: f64,
    cpu: f64,
}

impl Sample {
    /// `None` once one of the processes has ended.
    fn take(pids: &[i32]) -> Option<Self> {
        let nanoseconds = pids.iter().map(|pid| {
            let counters = fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
            counters.split(' ').next()?.parse::<f64>().ok()
        });
        Some(Self {
            cpu: nanoseconds.sum::<Option<f64>>()? / 1e9,
            at: SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs_f64(),
        })
    }
}

impl Round {
    /// Runs `script` for two seconds. `protocol` is pgbench's: `simple` or `prepared`.
    pub fn run(server: &Server, script: &str, clients: usize, protocol: &str) -> Self {
        let (logs, mut session) = (scratch_dir(), server.connect());
        let connected = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'";
        session.wait_until(&format!("SELECT ({connected}) = 0"));
        let mut pgbench = server
            .tool("pgbench")
            .current_dir(&logs)
            .args(["--no-vacuum", "--time=2", "--log", "--file=-"])
            .args([format!("--client={clients}"), format!("-M{protocol}")])
            .input(script)
            .stdout(Stdio::null())
            .spawn()
            .expect("run pgbench");
        session.wait_until(&format!("SELECT ({connected} AND query <> '') = {clients}"));
        let pids: Vec<i32> = session.column("SELECT pid FROM pg_stat_activity");
        let next = || {
            thread::sleep(INTERVAL);
            Sample::take(&pids)
        };
        let samples: Vec<_> = std::iter::from_fn(next).collect();
        assert!(pgbench.wait().expect("wait for pgbench").success());

        let files = fs::read_dir(&logs).expect("list pgbench's logs");
        let log: io::Result<String> = files.map(|file| fs::read_to_string(file?.path())).collect();
        let [_, first, .., last, _] = samples[..] else {
            panic!("the machine is too busy: connecting took nearly all of pgbench's time");
        };
        Self::from_log(&log.expect("read pgbench's log"), first, last)
    }

    /// A line of the log has: client, transaction, latency, script, and the second and the
    /// microsecond at which it ended.
    fn from_log(log: &str, first: Sample, last: Sample) -> Self {
        let latency = |line: &str| {
            let fields: Result<Vec<f64>, _> = line.split(' ').map(str::parse).collect();
            let Ok(&[_, _, latency, _, second, micros]) = fields.as_deref() else {
                panic!("cannot read this line of pgbench's log: {line}");
            };
            let end = second + micros / 1e6;
            (first.at..last.at).contains(&end).then_some(latency)
        };
        let latencies: Vec<_> = log.lines().filter_map(latency).collect();
        Self {
            per_second: latencies.len() as f64 / (last.at - first.at),
            cpu: 1e6 * (last.cpu - first.cpu) / latencies.len() as f64,
            latencies,
        }
    }
}

/// The median of each round's ratio to the baseline in that round.
pub fn ratio(rounds: &[Round], baseline: &[Round], figure: fn(&Round) -> f64) -> f64 {
    let pairs = rounds.iter().zip(baseline);
    median(pairs.map(|(round, baseline)| figure(round) / figure(baseline)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_transactions_between_the_samples_count() {
        let log = "0 1 900 0 100 0\n0 2 20 0 100 600000\n0 3 30 0 100 700000\n0 4 9 0 102 0\n";
        let [first, last] = [(100.5, 1.0), (101.0, 1.25)].map(|(at, cpu)| Sample { at, cpu });
        let round = Round::from_log(log, first, last);
        assert_eq!(round.latencies, [20.0, 30.0]);
        assert_eq!((round.per_second, round.cpu), (4.0, 125_000.0));
    }
}
