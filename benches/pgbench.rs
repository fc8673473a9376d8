//! Scripts compared under pgbench: their rates, their latencies and their backends' CPU time.
//!
//! A shared machine changes speed from one second to the next, by more than the scripts differ.
//! So each script has a pgbench that stays connected, and these run in turns of [`TURN`].

use std::ops::Range;
use std::process::{Child, Stdio};
use std::time::{Duration, SystemTime};
use std::{fs, io, thread};

use support::{Run, Server, Signal, Sql, TempDir, scratch_dir, signal};

use crate::measure::interleave;

/// A session looks up its worker ID twice a second, so after every pause. A shorter turn would
/// spread that cost over fewer transactions than steady traffic does.
const TURN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Outcome {
    transactions: f64,
    seconds: f64,
    cpu_seconds: f64,
    /// In microseconds, of the transactions that began and ended within one turn.
    pub latencies: Vec<f64>,
}

/// In seconds, by the clock that pgbench logs.
fn now() -> f64 {
    let since = SystemTime::UNIX_EPOCH.elapsed();
    since.expect("the clock is past 1970").as_secs_f64()
}

/// A pgbench that is stopped between its turns.
struct Pgbench {
    process: Child,
    backends: Vec<i32>,
    logs: TempDir,
}

impl Pgbench {
    fn connect(server: &Server, name: &str, script: &str, clients: usize) -> Self {
        let (logs, mut session) = (scratch_dir(), server.connect());
        let process = server
            .tool("pgbench")
            .current_dir(&logs)
            .env("PGAPPNAME", name)
            .args(["--no-vacuum", "--time=3600", "--log", "--file=-"])
            .args(["--protocol=prepared", &format!("--client={clients}")])
            .input(script)
            .stdout(Stdio::null())
            .spawn()
            .expect("run pgbench");
        let busy =
            format!("FROM pg_stat_activity WHERE application_name = '{name}' AND query <> ''");
        session.wait_until(&format!("SELECT count(*) = {clients} {busy}"));
        let pgbench = Self {
            process,
            backends: session.column(&format!("SELECT pid {busy}")),
            logs,
        };
        // Each connection's first transactions load the library and fill its caches.
        pgbench.take_turn();
        pgbench
    }

    fn signal(&self, which: Signal) {
        signal(self.process.id().cast_signed(), which);
    }

    fn take_turn(&self) -> Range<f64> {
        let began = now();
        self.signal(Signal::SIGCONT);
        thread::sleep(TURN);
        self.signal(Signal::SIGSTOP);
        began..now()
    }

    fn cpu_seconds(&self) -> f64 {
        let nanoseconds = self.backends.iter().map(|pid| {
            let counters = fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
            counters.split(' ').next()?.parse::<f64>().ok()
        });
        let total: Option<f64> = nanoseconds.sum();
        total.expect("read the backends' CPU time") / 1e9
    }

    /// Ends the run as its own alarm would, and returns its log.
    fn finish(&mut self) -> String {
        self.signal(Signal::SIGALRM);
        self.signal(Signal::SIGCONT);
        assert!(self.process.wait().expect("wait for pgbench").success());
        let files = fs::read_dir(&self.logs).expect("list pgbench's logs");
        let log: io::Result<String> = files.map(|file| fs::read_to_string(file?.path())).collect();
        log.expect("read pgbench's log")
    }
}

impl Drop for Pgbench {
    /// A stopped process would outlive a run that failed.
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Gives each script about `turns` turns, as prepared statements from its own `clients` connections.
pub fn compare(server: &Server, scripts: &[String], clients: usize, turns: usize) -> Vec<Outcome> {
    let count = scripts.len();
    let mut outcomes: Vec<_> = scripts.iter().map(|_| Outcome::default()).collect();
    // One set of connections can be faster than another, so each script gets several, in each order.
    for set in 0..count {
        let places = (set..set + count).map(|place| place % count);
        let connect = |place: usize| {
            let name = format!("{clients} clients, set {set}, script {place}");
            Pgbench::connect(server, &name, &scripts[place], clients)
        };
        let mut all: Vec<_> = places.clone().map(connect).collect();
        let before: Vec<_> = all.iter().map(Pgbench::cpu_seconds).collect();
        let turns = interleave(
            &all,
            turns.div_ceil(count),
            Duration::ZERO,
            Pgbench::take_turn,
        );
        for (at, place) in places.enumerate() {
            outcomes[place].cpu_seconds += all[at].cpu_seconds() - before[at];
            outcomes[place].add(&all[at].finish(), &turns[at]);
        }
    }
    outcomes
}

impl Outcome {
    pub fn per_second(&self) -> f64 {
        self.transactions / self.seconds
    }

    /// Microseconds of the backends' CPU time for each transaction.
    pub fn cpu(&self) -> f64 {
        1e6 * self.cpu_seconds / self.transactions
    }

    /// A line of the log has: client, transaction, latency, script, and the second and the
    /// microsecond at which it ended.
    fn add(&mut self, log: &str, turns: &[Range<f64>]) {
        for line in log.lines() {
            let fields: Result<Vec<f64>, _> = line.split(' ').map(str::parse).collect();
            let Ok(&[_, _, latency, _, second, micros]) = fields.as_deref() else {
                panic!("cannot read this line of pgbench's log: {line}");
            };
            let end = second + micros / 1e6;
            let turn = turns.get(turns.partition_point(|turn| turn.end <= end));
            if let Some(turn) = turn.filter(|turn| turn.contains(&end)) {
                self.transactions += 1.0;
                let is_whole = turn.contains(&(end - latency / 1e6));
                self.latencies.extend(is_whole.then_some(latency));
            }
        }
        self.seconds += turns.iter().map(|turn| turn.end - turn.start).sum::<f64>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_turns_count_and_a_pause_is_no_latency() {
        let log = "0 1 900 0 100 0\n0 2 20 0 100 600000\n0 3 30 0 100 700000\n\
                   0 4 1400000 0 102 100000\n0 5 40 0 102 200000\n0 6 9 0 103 0\n";
        let mut outcome = Outcome::default();
        outcome.add(log, &[100.5..101.0, 102.0..102.5]);
        assert_eq!(outcome.latencies, [20.0, 30.0, 40.0]);
        assert_eq!(outcome.per_second(), 4.0);
    }
}
