//! The production rules on simulated servers, under seeded schedules.
//!
//! Shuttle may switch sessions at every atomic operation, lock and step. Between any two steps a
//! machine may crash, lose power, fail over or step its clock, and a wait may be cancelled. The tables are tiny,
//! so that eviction is the rule. `DISTID_SEED=n` runs one seed alone.

mod coordinator;
mod history;
mod session;
mod world;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{FailurePersistence, Runner, thread};

use crate::coordinator::client::{self, Client, Config};
use crate::coordinator::{Coordinator, Usage};
use crate::layout::Layout;
use crate::snowflake::Rules;
use crate::time::{MILLISECOND, SECOND};
use crate::workers::WorkerSet;
use coordinator::Remote;
use history::History;
use session::{Session, Work};
use world::{Machine, below, one_in};

const SEEDS: u64 = 50;
/// For each seed, under each of the two schedulers.
const SCHEDULES: usize = 10;

#[derive(Clone, Copy)]
struct Scenario {
    work: &'static [Work],
    machines: usize,
    sessions: usize,
    fault_odds: Option<i64>,
    is_quiet: bool,
}

impl Scenario {
    /// Runs one schedule, and returns how many IDs were checked.
    fn play(self) -> usize {
        let layout = Layout::parse("epoch=0 tick=100ms time=40 worker=3 sequence=2").unwrap();
        let rules = Rules {
            layout,
            max_lead: below(3) * SECOND,
            max_wait: 2 * SECOND,
        };
        let tags = 1 + below(2) as usize;
        let (time, history) = (Arc::default(), Arc::new(Mutex::new(History::default())));
        let machine = || Machine::new(&time, tags, self.fault_odds);
        let remote = Remote {
            machine: machine(),
            leases: Arc::default(),
        };
        let coordinated = self
            .work
            .iter()
            .any(|work| matches!(work, Work::Leased | Work::GlobalTag));
        let running = Arc::new(AtomicUsize::new(self.machines * self.sessions));

        let mut threads = Vec::new();
        for number in 0..self.machines {
            let machine = machine();
            for _ in 0..self.sessions {
                let session = Session {
                    number,
                    machine: machine.clone(),
                    history: history.clone(),
                    rules,
                    is_quiet: self.is_quiet,
                };
                let running = running.clone();
                threads.push(thread::spawn(move || {
                    for _ in 0..4 {
                        session.transaction(self.work[below(self.work.len() as i64) as usize]);
                    }
                    running.fetch_sub(1, Relaxed);
                }));
            }
            if coordinated {
                let (remote, running) = (remote.clone(), running.clone());
                threads.push(thread::spawn(move || {
                    run_client(&machine, remote, layout, &running)
                }));
            }
        }
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        history.lock().count
    }

    fn check(self) {
        let chosen = std::env::var("DISTID_SEED")
            .ok()
            .map(|seed| seed.parse().expect("DISTID_SEED is a number"));
        let seeds = chosen.map_or(0..SEEDS, |seed: u64| seed..seed + 1);
        let (schedules, ids) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        for seed in seeds {
            let (schedules, ids) = (schedules.clone(), ids.clone());
            let play = move || {
                ids.fetch_add(self.play(), Relaxed);
                schedules.fetch_add(1, Relaxed);
            };
            let mut config = shuttle::Config::new();
            config.stack_size = 1 << 19;
            config.failure_persistence = FailurePersistence::None;
            config.silence_warnings = true;
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                Runner::new(
                    RandomScheduler::new_from_seed(seed, SCHEDULES),
                    config.clone(),
                )
                .run(play.clone());
                // This one leaves a session standing for long, in the middle of anything.
                Runner::new(PctScheduler::new_from_seed(seed, 8, SCHEDULES), config).run(play);
            }));
            assert!(outcome.is_ok(), "repeat this with DISTID_SEED={seed}");
        }
        let (schedules, ids) = (schedules.load(Relaxed), ids.load(Relaxed));
        println!("{schedules} schedules, {ids} IDs");
        assert!(
            ids > 15 * schedules,
            "too few calls succeed to show anything"
        );
    }
}

/// Three machines share two worker IDs, so leases keep changing hands.
fn run_client(machine: &Arc<Machine>, mut remote: Remote, layout: Layout, running: &AtomicUsize) {
    let pool = WorkerSet::pool("4-5", &layout).unwrap();
    let config = Config {
        holder: String::new(),
        layout,
        pool,
        lease_time: SECOND,
        usage: Usage {
            leased: true,
            ..Usage::default()
        },
    };
    while running.load(Relaxed) > 0 {
        let (server, mut client) = (machine.connect(), Client::default());
        while running.load(Relaxed) > 0 && server.step().is_ok() {
            client.round(&server, &mut remote, &config);
            server.pass_time(5 * MILLISECOND);
            // A clean shutdown, which sessions outlive by a moment.
            if one_in(60)
                && let Some(release) = client::surrender(&server, &layout)
            {
                drop(remote.call(release));
            }
        }
    }
}

const FAULTY: Scenario = Scenario {
    work: &[],
    machines: 1,
    sessions: 3,
    fault_odds: Some(60),
    is_quiet: false,
};

#[test]
fn snowflakes_survive_crashes_failovers_and_clock_steps() {
    Scenario {
        work: &[Work::Fixed],
        ..FAULTY
    }
    .check();
}

#[test]
fn snowflakes_that_are_seconds_apart_survive_power_cuts_and_failovers() {
    Scenario {
        work: &[Work::Fixed],
        sessions: 2,
        fault_odds: Some(100),
        is_quiet: true,
        ..FAULTY
    }
    .check();
}

#[test]
fn segments_survive_crashes_and_failovers() {
    Scenario {
        work: &[Work::LocalTag],
        ..FAULTY
    }
    .check();
}

#[test]
fn lock_free_draws_survive_eviction_under_any_schedule() {
    Scenario {
        work: &[Work::LocalTag, Work::LocalTag, Work::Fixed],
        sessions: 4,
        fault_odds: None,
        ..FAULTY
    }
    .check();
}

#[test]
fn leased_worker_ids_never_overlap() {
    Scenario {
        work: &[Work::Leased],
        machines: 3,
        sessions: 2,
        fault_odds: Some(300),
        ..FAULTY
    }
    .check();
}

#[test]
fn global_tags_never_repeat_across_servers() {
    Scenario {
        work: &[Work::GlobalTag],
        machines: 2,
        sessions: 2,
        fault_odds: Some(200),
        ..FAULTY
    }
    .check();
}
