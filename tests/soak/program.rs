//! The soak: clients draw IDs from several servers while faults strike at random.

mod client;
mod fleet;
mod ledger;
mod report;
mod site;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use support::eventually;

use client::Client;
use fleet::{Fault, Fleet};

const USAGE: &str = "\
Usage: make soak ARGS='[OPTION]...'
Runs until every target is met, and every kind of fault has struck.
  --seconds N       least duration (default 60)
  --ids N           least number of IDs
  --faults N        least number of faults
  --seed N          repeats a run's choices, though not its timing
  --set NAME=VALUE  a setting for the servers that draw; may be repeated";

const CLIENTS_PER_TASK: usize = 2;

struct Options {
    duration: Duration,
    ids: u64,
    faults: u64,
    seed: u64,
    settings: Vec<(String, String)>,
}

fn options() -> Result<Options, Box<dyn std::error::Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let mut number = |name| arguments.opt_value_from_str::<_, u64>(name);
    let options = Options {
        duration: Duration::from_secs(number("--seconds")?.unwrap_or(60)),
        ids: number("--ids")?.unwrap_or(0),
        faults: number("--faults")?.unwrap_or(0),
        seed: number("--seed")?.unwrap_or_else(|| fastrand::u32(..).into()),
        settings: arguments.values_from_fn("--set", |text| {
            let (name, value) = text.split_once('=').ok_or("it is not NAME=VALUE")?;
            Ok::<_, &str>((name.to_owned(), value.to_owned()))
        })?,
    };
    match arguments.finish().first() {
        Some(unknown) => Err(format!("unknown argument {}", unknown.display()).into()),
        None => Ok(options),
    }
}

fn main() -> ExitCode {
    let options = match options() {
        Ok(options) => options,
        Err(error) => {
            eprintln!("{error}\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    println!("seed: {}", options.seed);
    let failures = soak(&options);
    for failure in &failures {
        eprintln!("FAILED: {failure}");
    }
    ExitCode::from(u8::from(!failures.is_empty()))
}

fn soak(options: &Options) -> Vec<String> {
    let mut random = Rng::with_seed(options.seed);
    let mut fleet = Fleet::new(&options.settings);
    let clients: Vec<_> = (0..CLIENTS_PER_TASK)
        .flat_map(|_| fleet.tasks())
        .map(|task| Client::spawn(task, random.fork()))
        .collect();
    await_progress(&clients);

    let (began, mut faults) = (Instant::now(), BTreeMap::new());
    // Each round has every kind of fault once, so that a short run misses none.
    loop {
        let mut round = Fault::ALL;
        random.shuffle(&mut round);
        for fault in round {
            fleet.inflict(fault, &mut random);
            *faults.entry(fault).or_default() += 1;
            thread::sleep(Duration::from_millis(random.u64(0..1000)));
        }
        let ids: u64 = clients.iter().map(Client::received).sum();
        let (struck, elapsed) = (faults.values().sum::<u64>(), began.elapsed());
        println!("{:>6} s, {ids} IDs, {struck} faults", elapsed.as_secs());
        if elapsed >= options.duration && ids >= options.ids && struck >= options.faults {
            break;
        }
    }

    fleet.end_outage();
    await_progress(&clients);
    report::conclude(clients, &faults)
}

/// Panics unless every client receives more IDs, so no kind can go undrawn or stay broken.
fn await_progress(clients: &[Client]) {
    let before: Vec<_> = clients.iter().map(Client::received).collect();
    for (client, before) in clients.iter().zip(before) {
        let what = format!("site {} gives a {:?}", client.task.site, client.task.kind);
        eventually(&what, || client.received() > before);
    }
}
