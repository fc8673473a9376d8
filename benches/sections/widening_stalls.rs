//! How long readers wait for a widening whose key has many references, partitions or views.

use std::thread;
use std::time::{Duration, Instant};

use support::{Server, Sql};

use crate::figures::{count, number};
use crate::section::{Report, section};
use crate::sections::widening::{start, widen};
use crate::setup::Setup;

section!("widening_stalls", "Widening a key: many dependants", run);

const TABLES: &str = "
    CREATE TABLE orders (id serial PRIMARY KEY, memo text); INSERT INTO orders DEFAULT VALUES;
    CREATE TABLE events (order_id int REFERENCES orders, day int, PRIMARY KEY (order_id, day))
        PARTITION BY LIST (day);
    CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0)";
/// `#` stands for a number.
const REFERENCE: &str =
    "CREATE TABLE items_# (id bigserial PRIMARY KEY, order_id int REFERENCES orders);
                         INSERT INTO items_# (order_id) VALUES (1)";
const PARTITION: &str =
    "CREATE TABLE events_# PARTITION OF events FOR VALUES IN (#); INSERT INTO events VALUES (1, #)";
const VIEW: &str =
    "CREATE VIEW view_# AS SELECT * FROM orders WHERE id > #; GRANT SELECT ON view_# TO PUBLIC";

fn line(setup: Setup, what: &str, statement: &str, many: usize) -> [String; 4] {
    let server = start(setup, |server: &Server| {
        // A thousand partitions and their copies need more locks than the default has room for.
        server.set("max_locks_per_transaction", 256);
        let mut session = server.connect_as("postgres", "shop");
        session.run(TABLES);
        (1..=many).for_each(|n| session.run(&statement.replace('#', &n.to_string())));
    });
    let [mut session, mut reader] = [(); 2].map(|()| server.connect_as("postgres", "shop"));
    let (began, mut longest) = (Instant::now(), Duration::ZERO);
    thread::scope(|scope| {
        let running = scope.spawn(|| widen(&mut session));
        while !running.is_finished() {
            for read in ["TABLE orders", "TABLE events_0"] {
                let sent = Instant::now();
                reader.run(read);
                longest = longest.max(sent.elapsed());
            }
            thread::sleep(Duration::from_millis(2));
        }
    });
    [
        what.into(),
        count(many),
        number(longest.as_secs_f64() * 1e3, 0),
        number(began.elapsed().as_secs_f64(), 1),
    ]
}

fn run(setup: Setup) -> Report {
    let runs = [
        ("Referencing tables", REFERENCE, 100),
        ("Referencing tables", REFERENCE, 500),
        ("Partitions of one", PARTITION, 100),
        ("Partitions of one", PARTITION, 1000),
        ("Views", VIEW, 100),
    ];
    Report::new(
        "One run each.",
        ["Dependants", "How many", "Longest read, ms", "Duration, s"],
        runs.map(|(what, statement, many)| line(setup, what, statement, setup.count(many).max(1))),
    )
}
