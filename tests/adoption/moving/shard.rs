//! A shard, an application that writes to it wherever it is, and the script that moves it.
//! The benchmark uses this too.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, iter};

use support::{Client, Server, Sql, assert_no_repeat, eventually, pg_bin, repository};

/// `ticket` has a series in each database, and `own` is the shard's alone.
pub const OLD: &str = "
    SELECT segment_create('ticket', stride => 2), segment_create('own');
    CREATE TABLE stays (id bigint DEFAULT snowflake_next(100), ticket bigint DEFAULT segment_next('ticket'));
    CREATE SCHEMA shard_101;
    CREATE TABLE shard_101.orders (
        id bigint PRIMARY KEY DEFAULT snowflake_next(101), ticket bigint DEFAULT segment_next('ticket'),
        own bigint DEFAULT segment_next('own'), line serial, amount bigint NOT NULL DEFAULT 0);
    CREATE TABLE shard_101.items (order_id bigint PRIMARY KEY REFERENCES shard_101.orders ON DELETE CASCADE)
        PARTITION BY HASH (order_id);
    CREATE TABLE shard_101.items_0 PARTITION OF shard_101.items FOR VALUES WITH (MODULUS 1, REMAINDER 0)";
pub const NEW: &str = "SELECT segment_create('ticket', start => 2, stride => 2)";

pub const INSERT: &str = "
    WITH made AS (INSERT INTO shard_101.orders DEFAULT VALUES RETURNING id, ticket, own, line),
    item AS (INSERT INTO shard_101.items SELECT id FROM made)
    SELECT ARRAY[id, ticket, own, line] FROM made";
/// The shard is closed, its ID has not arrived yet, or its schema has not.
const ELSEWHERE: [&str; 3] = ["55000", "22023", "42P01"];

pub fn move_shard(options: &[&str], old: &Server, new: &Server, database: &str) -> Command {
    let mut script = old.tool(repository().join("examples/sharding/move_shard.sh"));
    let path = env::var("PATH").unwrap_or_default();
    script.env("PATH", format!("{}:{path}", pg_bin().display()));
    script.args(options).args(["shard_101", "101"]);
    script.args([old.conninfo(database), new.conninfo(database)]);
    script
}

/// What one client was told.
#[derive(Default)]
struct Ledger {
    amounts: BTreeMap<i64, i64>,
    numbers: Vec<Vec<i64>>,
    longest_write: Duration,
}

#[derive(Default)]
struct Progress {
    rounds: AtomicUsize,
    stop: AtomicBool,
}

/// Clients that each keep a connection to both databases, and try the other after a refusal.
pub struct Traffic(Vec<(Arc<Progress>, JoinHandle<Ledger>)>);

impl Traffic {
    pub fn start(clients: usize, old: &Server, new: &Server, database: &str) -> Self {
        let start = || {
            let sessions = [old, new].map(|server| server.connect_to(database));
            let progress = Arc::<Progress>::default();
            let shared = progress.clone();
            (progress, thread::spawn(move || write(sessions, &shared)))
        };
        let traffic = Self(iter::repeat_with(start).take(clients).collect());
        traffic.await_writes();
        traffic
    }

    /// Waits until each client has made further writes of each kind.
    pub fn await_writes(&self) {
        for (progress, thread) in &self.0 {
            let wanted = progress.rounds.load(SeqCst) + 3;
            eventually("each client writes", || {
                assert!(!thread.is_finished(), "a client has failed");
                progress.rounds.load(SeqCst) >= wanted
            });
        }
    }

    /// Checks that the orders above `past_id` are just what the clients were told, and that no
    /// number came twice. Returns the longest time that a write took, with its retries.
    pub fn finish(self, home: &mut Client, past_id: i64) -> Duration {
        self.await_writes();
        let mut all = Ledger::default();
        for (progress, thread) in self.0 {
            progress.stop.store(true, SeqCst);
            let ledger = thread.join().expect("a client");
            all.amounts.extend(ledger.amounts);
            all.numbers.extend(ledger.numbers);
            all.longest_write = all.longest_write.max(ledger.longest_write);
        }
        for column in 0..4 {
            assert_no_repeat(all.numbers.iter().map(|row| row[column]));
        }
        let stored = home.column::<Vec<i64>>(&format!(
            "SELECT ARRAY[id, amount] FROM shard_101.orders JOIN shard_101.items ON order_id = id
             WHERE id > {past_id}"
        ));
        let stored: BTreeMap<_, _> = stored.iter().map(|row| (row[0], row[1])).collect();
        assert!(stored == all.amounts, "the rows are not those acknowledged");
        all.longest_write
    }
}

fn write(mut sessions: [Client; 2], progress: &Progress) -> Ledger {
    let (mut ledger, mut longest) = (Ledger::default(), Duration::ZERO);
    let mut send = |sql: &str| -> Vec<i64> {
        let sent = Instant::now();
        loop {
            thread::sleep(Duration::from_millis(5));
            match sessions[0].query_one(sql, &[]) {
                Ok(row) => {
                    longest = longest.max(sent.elapsed());
                    return row.get(0);
                }
                Err(error) => {
                    let code = error.code().map_or("", |code| code.code());
                    assert!(ELSEWHERE.contains(&code), "{sql}\n{error:?}");
                    sessions.swap(0, 1);
                }
            }
        }
    };
    while !progress.stop.load(SeqCst) {
        let numbers = send(INSERT);
        ledger.amounts.insert(numbers[0], 0);
        ledger.numbers.push(numbers);

        let round = progress.rounds.load(SeqCst);
        let place = round % ledger.amounts.len();
        let (&id, amount) = ledger.amounts.iter_mut().nth(place).expect("an order");
        let row = format!("WHERE id = {id} RETURNING ARRAY[amount]");
        *amount += 1;
        let update = format!("UPDATE shard_101.orders SET amount = amount + 1 {row}");
        assert_eq!(send(&update), [*amount]);
        if round % 2 == 1 {
            send(&format!("DELETE FROM shard_101.orders {row}"));
            ledger.amounts.remove(&id);
        }
        progress.rounds.fetch_add(1, SeqCst);
    }
    ledger.longest_write = longest;
    ledger
}
