//! A widening under all kinds of writes. Each also goes to a control copy, in the same transaction.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use support::*;

use crate::shop::*;

const SCHEMA: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, amount int, code int UNIQUE);
    CREATE TABLE items (order_id int REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE, amount int);
    CREATE TABLE events (order_id int REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE, side int,
                         amount int, PRIMARY KEY (order_id, side)) PARTITION BY LIST (side);
    CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0);
    CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
    CREATE TABLE drafts (order_id int REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE);
    CREATE INDEX ON items (order_id);
    INSERT INTO orders SELECT n, n, n FROM generate_series(0, 399) n;
    INSERT INTO items SELECT id, 1 FROM orders, generate_series(1, 2);
    INSERT INTO events SELECT id, id / 4 % 2, 1 FROM orders;";
const WRITERS: i32 = 4;
/// `@` is a schema. `:a` and `:b` are keys of this writer alone. The first three break no foreign key.
const WRITES: [&str; 11] = [
    "INSERT INTO @.orders VALUES (:a, :n, NULL) ON CONFLICT (id) DO UPDATE SET amount = orders.amount + 1",
    "UPDATE @.items SET amount = amount + :n WHERE order_id = :a",
    "UPDATE @.events SET side = 1 - side WHERE order_id = :a",
    "UPDATE @.orders SET id = :b WHERE id = :a AND NOT EXISTS (SELECT FROM @.orders WHERE id = :b)",
    "DELETE FROM @.orders WHERE id = :a",
    "INSERT INTO @.items SELECT id, :n FROM @.orders, generate_series(1, 2) WHERE id = :a",
    "DELETE FROM @.items WHERE order_id = :a",
    "MERGE INTO @.events USING (SELECT id FROM @.orders WHERE id = :a) own ON order_id = id
     WHEN MATCHED AND amount > 500 THEN DELETE WHEN MATCHED THEN UPDATE SET amount = :n
     WHEN NOT MATCHED THEN INSERT VALUES (id, 0, :n)",
    "UPDATE @.orders SET code = NULL WHERE code = :b; UPDATE @.orders SET code = :b WHERE id = :a",
    "SAVEPOINT undone; DELETE FROM @.orders WHERE id = :a; ROLLBACK TO undone",
    "UPDATE @.orders SET amount = :n WHERE id IN (:a, :b)",
];

/// The next transaction of a writer. Writer 1 is REPEATABLE READ, and 2 acts as a replica.
fn transaction(writer: i32, random: &mut Rng) -> String {
    let (begin, write) = match (writer, random.usize(..150)) {
        (0, 0) => return "VACUUM FULL public.items".into(),
        (0, 1) => ("BEGIN", "TRUNCATE @.drafts"),
        (0, 2..20) => (
            "BEGIN",
            "INSERT INTO @.drafts SELECT id FROM @.orders WHERE id = :a",
        ),
        // VACUUM FULL keeps old rows for a snapshot, but TRUNCATE does not: `drafts` is writer 0's.
        (1, _) => (
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_sleep(0.01)",
            WRITES[random.usize(..WRITES.len())],
        ),
        (2, _) => (
            "BEGIN; SET LOCAL session_replication_role = replica",
            WRITES[random.usize(..3)],
        ),
        _ => ("BEGIN", WRITES[random.usize(..WRITES.len())]),
    };
    let mut key = || (random.i32(0..120) * WRITERS + writer).to_string();
    let write = write.replace(":a", &key()).replace(":b", &key());
    let write = write.replace(":n", &random.i32(0..1000).to_string());
    let [real, control] = ["public", "control"].map(|schema| write.replace('@', schema));
    format!("{begin}; {real}; {control}; COMMIT")
}

fn is_crash(error: &postgres::Error) -> bool {
    error
        .as_db_error()
        .is_none_or(|error| error.severity() != "ERROR")
}

fn write(server: &Server, writer: i32, stop: &AtomicBool, commits: &AtomicUsize) {
    let mut random = Rng::with_seed(writer as u64);
    while !stop.load(SeqCst) {
        let Ok(mut session) = server.try_connect(DATABASE, "postgres") else {
            thread::sleep(Duration::from_millis(20));
            continue;
        };
        while !stop.load(SeqCst) {
            let sql = transaction(writer, &mut random);
            match session.batch_execute(&sql) {
                Ok(()) => commits.fetch_add(1, SeqCst),
                Err(error) if is_crash(&error) => break,
                Err(error) => panic!("{sql}\n{error:?}"),
            };
            thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Sets the flag however the test ends, so that the writers end too.
struct Stopper<'a>(&'a AtomicBool);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn no_row_differs_and_no_write_fails(edition: Edition, crashes: usize) {
    let (server, mut owner) = edition.start();
    owner.run(&format!(
        "CREATE SCHEMA control; SET search_path = control; {SCHEMA} RESET search_path; {SCHEMA}"
    ));
    let plan = "key_widening_plan('orders', 'id', batch => 40, pause => '10ms')";
    let (stop, commits) = (AtomicBool::new(false), AtomicUsize::new(0));
    thread::scope(|scope| {
        let _stopper = Stopper(&stop);
        for writer in 0..WRITERS {
            let (server, stop, commits) = (&server, &stop, &commits);
            scope.spawn(move || write(server, writer, stop, commits));
        }
        let mut random = Rng::with_seed(7);
        for _ in 0..crashes {
            let mut session = connect(&server);
            let left = statements(&mut session, plan);
            let running =
                scope.spawn(move || left.iter().try_for_each(|it| session.batch_execute(it)));
            thread::sleep(Duration::from_millis(random.u64(100..1200)));
            server.crash();
            let result = running.join().expect("the plan's thread");
            assert!(result.as_ref().err().is_none_or(is_crash), "{result:?}");
            server.start();
        }
        widen(&mut connect(&server), plan);
        let before = commits.load(SeqCst);
        eventually("the writers go on", || commits.load(SeqCst) > before + 50);
    });
    let mut owner = connect(&server);
    for table in ["orders", "items", "events", "drafts"] {
        let [real, control] = ["public", "control"].map(|schema| {
            owner.text(&format!(
                "SELECT t::text FROM {schema}.{table} t ORDER BY 1"
            ))
        });
        assert_eq!(real, control, "{table}");
    }
    assert_eq!(key_type(&mut owner), "bigint");
}

#[test]
fn under_traffic() {
    no_row_differs_and_no_write_fails(Edition::Portable, 0);
}

#[test]
fn under_traffic_and_crashes() {
    no_row_differs_and_no_write_fails(Edition::Extension, 6);
}
