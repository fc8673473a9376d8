//! How long writes pause when `examples/sharding/move_shard.sh` moves a shard.

#[path = "../../tests/adoption/moving/shard.rs"]
mod shard;

use std::time::Instant;

use support::{Run, Server, Sql};

use crate::figures::{count, number};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("shard_move", "Moving a shard", run);

const DATABASE: &str = "postgres";
const CLIENTS: usize = 4;
const RUNS: usize = 3;

fn start(setup: Setup, worker: i32, shards: &str, schema: &str) -> Server {
    let builder = Server::builder()
        .worker_id(worker)
        .set("wal_level", "logical")
        .set("autovacuum", "on")
        .unset("wal_retrieve_retry_interval");
    setup.start_prepared(builder, |server| {
        let own = format!("ALTER DATABASE {DATABASE} SET distid.shard_ids = '{shards}'");
        server.connect().run(&own);
        server.connect().run(schema);
    })
}

/// The longest write and the script's duration, in seconds.
fn one_move(setup: Setup, rows: usize) -> (f64, f64) {
    let fill = format!("INSERT INTO shard_101.orders SELECT FROM generate_series(1, {rows})");
    let old = start(setup, 1, "100-101", &format!("{}; {fill}", shard::OLD));
    let new = start(setup, 2, "102", shard::NEW);
    let last: i64 = old.connect().one("SELECT max(id) FROM shard_101.orders");

    let traffic = shard::Traffic::start(CLIENTS, &old, &new, DATABASE);
    let began = Instant::now();
    shard::move_shard(&[], &old, &new, DATABASE).succeeds();
    let duration = began.elapsed();

    let mut session = new.connect();
    let pause = traffic.finish(&mut session, last);
    let moved = format!("SELECT count(*) FROM shard_101.orders WHERE id <= {last}");
    assert_eq!(session.one::<i64>(&moved), rows as i64);
    (pause.as_secs_f64(), duration.as_secs_f64())
}

fn run(setup: Setup) -> Report {
    let line = |full| {
        let rows = setup.count(full);
        let moves = [(); RUNS].map(|()| one_move(setup, rows));
        [
            count(rows),
            moves.map(|(pause, _)| number(pause, 2)).join(", "),
            moves.map(|(_, whole)| number(whole, 1)).join(", "),
        ]
    };
    Report::new(
        &format!("{RUNS} runs each, under {CLIENTS} clients."),
        ["Rows", "Longest write, s", "Duration, s"],
        [100_000, 1_000_000].map(line),
    )
}
