//! Many databases of one server, each with a few inserts a second, on a slow disk.

use std::thread;
use std::time::{Duration, Instant};

use support::{Client, Server, Sql};

use crate::figures::{code, number};
use crate::keys::{self, CONTROL, Key, NEXTVAL, SEGMENT, SNOWFLAKE};
use crate::measure::{interleave, percentile, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("databases", "Many databases", run);

const KEYS: [Key; 4] = [NEXTVAL, SNOWFLAKE, SEGMENT, CONTROL];
const PER_SECOND: f64 = 5.0;
const ROUND: Duration = Duration::from_secs(5);
/// Left out of each round, since the key has been idle in every database until then.
const WARM_UP: Duration = Duration::from_secs(1);

fn create_databases(server: &Server, databases: usize) {
    let mut session = keys::prepare(server);
    KEYS.iter().for_each(|key| key.create_table(&mut session));
    for database in 0..databases {
        session.run(&format!("CREATE DATABASE d{database} TEMPLATE postgres"));
    }
}

/// Inserts at random moments for one round, and returns the latencies in milliseconds.
fn insert_for_a_round(session: &mut Client, key: &Key, mut random: fastrand::Rng) -> Vec<f64> {
    let (began, mut due, mut latencies) = (Instant::now(), Duration::ZERO, Vec::new());
    loop {
        due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / PER_SECOND);
        if due.max(began.elapsed()) > ROUND {
            return latencies;
        }
        thread::sleep(due.saturating_sub(began.elapsed()));
        let took = seconds(session, &key.insert_one());
        latencies.extend((due > WARM_UP).then_some(took * 1e3));
    }
}

fn run(setup: Setup) -> Report {
    let (databases, rounds) = (setup.count(80), setup.count(KEYS.len()));
    let server = setup
        .on_slow_disk()
        .start_prepared(Server::builder(), |server| {
            create_databases(server, databases);
        });
    let connect = |database| server.connect_to(&format!("d{database}"));
    let mut sessions: Vec<_> = (0..databases).map(connect).collect();
    for session in &mut sessions {
        KEYS.iter().for_each(|key| session.run(&key.insert_one()));
    }

    let mut random = fastrand::Rng::with_seed(1);
    let samples = interleave(&KEYS, rounds, Duration::ZERO, |key| {
        thread::scope(|scope| {
            let clients = sessions.iter_mut().map(|session| {
                let random = random.fork();
                scope.spawn(|| insert_for_a_round(session, key, random))
            });
            let clients: Vec<_> = clients.collect();
            let results = clients.into_iter().map(|client| client.join());
            let latencies = results.flat_map(|result| result.expect("a database's client"));
            latencies.collect::<Vec<_>>()
        })
    });
    let lines = KEYS.iter().enumerate().map(|(place, key)| {
        let latency = |key: usize, share| percentile(samples[key].concat(), share);
        [
            code(key.call),
            number(latency(place, 0.5), 1),
            number(latency(place, 0.9), 1),
            number(latency(place, 0.9) / latency(0, 0.9), 2),
            number(latency(place, 0.99), 1),
        ]
    });
    Report::new(
        &format!(
            "INSERT and commit on a slow disk, {databases} databases at {PER_SECOND} a second \
             each, {rounds} rounds of {ROUND:?}."
        ),
        ["Key", "Median, ms", "p90, ms", "Ratio of p90", "p99, ms"],
        lines,
    )
}
