//! The soak: clients draw IDs from several servers while faults strike at random.

mod client;
mod findings;
mod fleet;
mod ledger;
mod report;
mod site;
mod task;
mod widening;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use support::{eventually, preloads};

use client::Client;
use findings::findings;
use fleet::{Fault, Fleet};
use report::{FAULTS, Report, SECONDS};

const USAGE: &str = "\
Usage: make soak ARGS='[OPTION]...'
Runs until every target is met and every kind of fault has struck, or until a check fails.
  --seconds N       least duration (default 60)
  --ids N           least number of IDs
  --faults N        least number of faults
  --batch N         most IDs in one statement (default 131072)
  --totals FILE     adds this run's counts to those in FILE, and prints the sums
  --seed N          repeats a run's choices, though not its timing
  --set NAME=VALUE  a setting for the servers that draw; may be repeated";

const CLIENTS_PER_TASK: usize = 2;
const LONGEST_PAUSE_MS: u64 = 700;

struct Options {
    duration: Duration,
    ids: u64,
    faults: u64,
    batch: u64,
    totals: Option<PathBuf>,
    seed: u64,
    settings: Vec<(String, String)>,
}

fn options() -> Result<Options, Box<dyn Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let mut number = |name| arguments.opt_value_from_str::<_, u64>(name);
    let options = Options {
        duration: Duration::from_secs(number("--seconds")?.unwrap_or(60)),
        ids: number("--ids")?.unwrap_or(0),
        faults: number("--faults")?.unwrap_or(0),
        batch: number("--batch")?.unwrap_or(1 << 17),
        seed: number("--seed")?.unwrap_or_else(|| fastrand::u32(..).into()),
        totals: arguments.opt_value_from_str("--totals")?,
        settings: arguments.values_from_fn("--set", |text| {
            let (name, value) = text.split_once('=').ok_or("it is not NAME=VALUE")?;
            Ok::<_, &str>((name.to_owned(), value.to_owned()))
        })?,
    };
    if let Some(unknown) = arguments.finish().first() {
        return Err(format!("unknown argument {}", unknown.display()).into());
    }
    if options.batch == 0 {
        return Err("--batch must be at least 1".into());
    }
    // A bad file is better refused before the run than after it.
    if let Some(path) = &options.totals {
        add_to_totals(path, &Report::default())
            .map_err(|error| format!("cannot keep totals in {}: {error}", path.display()))?;
    }
    Ok(options)
}

fn add_to_totals(path: &Path, part: &Report) -> Result<Report, Box<dyn Error>> {
    let mut totals = Report::load(path)?;
    totals.absorb(part);
    totals.save(path).map(|()| totals)
}

fn main() -> ExitCode {
    if pico_args::Arguments::from_env().contains("--help") {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let options = match options() {
        Ok(options) => options,
        Err(error) => {
            eprintln!("{error}\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    println!("seed: {}", options.seed);
    soak(&options);
    let findings = findings();
    print!("{}", findings.report);
    if let Some(path) = &options.totals {
        let totals = add_to_totals(path, &findings.report).expect("add to the totals");
        print!("\nAll parts in {}\n{totals}", path.display());
    }
    for (what, details) in &findings.failures {
        eprintln!("FAILED: {what}: {details}");
    }
    ExitCode::from(u8::from(!findings.failures.is_empty()))
}

fn soak(options: &Options) {
    let mut random = Rng::with_seed(options.seed);
    let mut fleet = Fleet::new(&options.settings);
    let clients: Vec<_> = (0..CLIENTS_PER_TASK)
        .flat_map(|_| fleet.tasks())
        .map(|task| Client::spawn(task, options.batch, random.fork()))
        .collect();
    await_progress(&clients);

    let began = Instant::now();
    strike(&mut fleet, options, &mut random);
    let part = format!("seed {}, PRELOAD={}", options.seed, u8::from(preloads()));
    findings()
        .report
        .add(SECONDS, part, began.elapsed().as_secs());

    fleet.end_outage();
    fleet.finish_widening();
    await_progress(&clients);
    Client::stop_all(clients);
}

/// Inflicts faults until the targets are met, or something has gone wrong.
fn strike(fleet: &mut Fleet, options: &Options, random: &mut Rng) {
    let began = Instant::now();
    // Each round has every kind of fault once, so that a short run misses none.
    loop {
        let mut round = Fault::ALL;
        random.shuffle(&mut round);
        for fault in round {
            fleet.inflict(fault, random);
            thread::sleep(Duration::from_millis(random.u64(0..LONGEST_PAUSE_MS)));
            if !findings().failures.is_empty() {
                return;
            }
        }
        let report = &findings().report;
        let (ids, faults, elapsed) = (report.ids(), report.total(FAULTS), began.elapsed());
        println!("{:>6} s, {ids} IDs, {faults} faults", elapsed.as_secs());
        if elapsed >= options.duration && ids >= options.ids && faults >= options.faults {
            return;
        }
    }
}

/// Panics unless every client receives more IDs, so no kind can go undrawn or stay broken.
fn await_progress(clients: &[Client]) {
    let before: Vec<_> = clients.iter().map(Client::received).collect();
    for (client, before) in clients.iter().zip(before) {
        let what = format!("site {} gives a {:?}", client.task.site, client.task.kind);
        eventually(&what, || client.received() > before);
    }
}
