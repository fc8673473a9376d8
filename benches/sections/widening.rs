//! An `int` key is widened and moved to snowflakes under traffic: the stall, the time and the WAL.

use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Instant;

use support::{Client, Server, Signal, Sql, scratch_dir, signal};

use crate::figures::{count, number};
use crate::measure::{from_series, percentile};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("widening", "Widening a key: under traffic", run);

const CLIENTS: usize = 4;
const STATEMENTS_A_SECOND: usize = 500;
/// Room for the largest run, so that all runs meet the same conditions.
const SETTINGS_MB: [(&str, usize); 2] = [("shared_buffers", 4096), ("max_wal_size", 16384)];
/// With their columns, and how many orders there are to each row.
const TABLES: [(&str, &str, usize); 3] = [
    ("orders", "id, amount", 1),
    ("items", "order_id, amount", 2),
    ("payments", "order_id, amount", 10),
];
const SCHEMA: &str = "
    CREATE TABLE orders (id serial, amount int);
    CREATE TABLE items (order_id int NOT NULL, amount int);
    CREATE TABLE payments (order_id int, amount int);
    CREATE VIEW paid AS SELECT id, payments.amount FROM orders JOIN payments ON order_id = id;
    CREATE VIEW balances AS SELECT id, sum(amount) AS total FROM paid GROUP BY id;
    CREATE TABLE orders_copy (id bigint, amount int);
    CREATE TABLE items_copy (order_id bigint, amount int);
    CREATE TABLE payments_copy (order_id bigint, amount int)";
const KEYS: &str = "
    ALTER TABLE orders ADD PRIMARY KEY (id); CREATE INDEX ON orders_copy (id);
    CREATE INDEX ON items (order_id); CREATE INDEX ON items_copy (order_id);
    CREATE INDEX ON payments (order_id); CREATE INDEX ON payments_copy (order_id);
    ALTER TABLE items ADD FOREIGN KEY (order_id) REFERENCES orders ON DELETE CASCADE;
    ALTER TABLE payments ADD FOREIGN KEY (order_id) REFERENCES orders ON DELETE CASCADE;
    SELECT setval('orders_id_seq', max(id)) FROM orders";
/// Each write goes to the control copy too. Some lock the parent first, and some a child.
const TRAFFIC: [&str; 7] = [
    "WITH new AS (INSERT INTO orders (amount) VALUES (:amount) RETURNING id, amount),
          copy AS (INSERT INTO orders_copy TABLE new),
          item AS (INSERT INTO items (order_id, amount) TABLE new)
     INSERT INTO items_copy TABLE new",
    "WITH new AS (INSERT INTO payments (order_id, amount) SELECT id, :amount FROM orders WHERE id = :id)
     INSERT INTO payments_copy SELECT id, :amount FROM orders_copy WHERE id = :id",
    "WITH real AS (UPDATE orders SET amount = :amount WHERE id = :id)
     UPDATE orders_copy SET amount = :amount WHERE id = :id",
    "WITH real AS (UPDATE items SET order_id = id FROM orders WHERE order_id = :id AND id = :other)
     UPDATE items_copy SET order_id = id FROM orders_copy WHERE order_id = :id AND id = :other",
    "WITH real AS (DELETE FROM orders WHERE id = :id),
          item AS (DELETE FROM items_copy WHERE order_id = :id),
          payment AS (DELETE FROM payments_copy WHERE order_id = :id)
     DELETE FROM orders_copy WHERE id = :id",
    "WITH real AS (DELETE FROM items WHERE order_id = :id) DELETE FROM items_copy WHERE order_id = :id",
    "SELECT total FROM balances WHERE id = :id",
];

/// A server with the plain role `shop`.
pub fn start(setup: Setup, prepare: impl FnOnce(&Server)) -> Server {
    setup.start_prepared(Server::builder(), |server| {
        for (name, megabytes) in SETTINGS_MB {
            server.set(name, format!("{}MB", setup.count(megabytes).max(64)));
        }
        let owner = "CREATE ROLE shop LOGIN; GRANT CREATE ON SCHEMA public TO shop";
        server.connect().run(owner);
        prepare(server);
    })
}

/// Asks for the plan of `orders.id`, and runs it.
pub fn widen(session: &mut Client) {
    let plan = "SELECT statement FROM key_widening_plan('orders', 'id')
                WHERE statement IS NOT NULL ORDER BY step";
    for statement in session.column::<String>(plan) {
        session.run(&statement);
    }
}

fn load(server: &Server, orders: usize) {
    let mut session = server.connect_as("postgres", "shop");
    session.run(SCHEMA);
    for (table, _, every) in TABLES {
        let rows = format!(
            "SELECT n * {every}, n % 1000 {}",
            from_series(orders / every)
        );
        session.run(&format!(
            "INSERT INTO {table} {rows}; INSERT INTO {table}_copy {rows}"
        ));
    }
    session.run(KEYS);
    server.connect().run("VACUUM ANALYZE");
}

/// No two clients touch the same order, so the copy sees the writes in the same order.
fn start_traffic(server: &Server, dir: &Path, orders: usize) -> Child {
    let pick = format!(
        "random(0, {}) * {CLIENTS} + :client_id",
        orders / CLIENTS - 1
    );
    let mut pgbench = server.tool("pgbench");
    for (place, statement) in TRAFFIC.iter().enumerate() {
        let script = format!(
            "\\set id {pick}\n\\set other {pick}\n\\set amount random(1, 999)\n{statement};\n"
        );
        let file = format!("{place}.sql");
        fs::write(dir.join(&file), script).expect("write a script");
        pgbench.args(["--file", &file]);
    }
    pgbench
        .current_dir(dir)
        .args([
            "--no-vacuum",
            "--protocol=prepared",
            "--time=86400",
            "--log",
        ])
        .args([format!("-c{CLIENTS}"), format!("-R{STATEMENTS_A_SECOND}")])
        .stdout(Stdio::null())
        .spawn()
        .expect("run pgbench")
}

/// Each statement's milliseconds. Any failure ends the benchmark.
fn stop_traffic(mut pgbench: Child, dir: &Path) -> Vec<f64> {
    // This is how pgbench learns that its time is up.
    signal(pgbench.id() as i32, Signal::SIGALRM);
    assert!(pgbench.wait().expect("wait for pgbench").success());
    let log = fs::read_to_string(dir.join(format!("pgbench_log.{}", pgbench.id())));
    let latency = |line: &str| {
        let fields: Result<Vec<f64>, _> = line.split(' ').map(str::parse).collect();
        match fields.as_deref() {
            Ok(&[_, _, since_due, _, _, _, sent_late]) => (since_due - sent_late) / 1e3,
            _ => panic!("a statement failed: {line}"),
        }
    };
    let log = log.expect("read pgbench's log");
    log.lines().map(latency).collect()
}

fn assert_equal_to_copies(session: &mut Client) {
    session.run("SET work_mem = '1GB'");
    for (table, columns, _) in TABLES {
        let differences: i64 = session.one(&format!(
            "SELECT count(*) FROM (
                 SELECT FROM (SELECT {columns}, 1 AS side FROM {table}
                              UNION ALL SELECT {columns}, -1 FROM {table}_copy) sides
                 GROUP BY {columns} HAVING sum(side) <> 0) differences"
        ));
        assert_eq!(differences, 0, "{table} differs from its copy");
    }
}

fn line(setup: Setup, orders: usize, is_online: bool) -> [String; 7] {
    let server = start(setup, |server| load(server, orders));
    let (mut session, dir) = (server.connect_as("postgres", "shop"), scratch_dir());
    let pgbench = start_traffic(&server, dir.path(), orders);
    session.wait_until(&format!("SELECT max(id) > {orders} + 50 FROM orders"));

    let (lsn, began) = (
        session.text("SELECT pg_current_wal_insert_lsn()"),
        Instant::now(),
    );
    if is_online {
        widen(&mut session);
    }
    session.run("SELECT snowflake_migrate('orders', 'id')");
    let seconds = began.elapsed().as_secs_f64();
    let wal: f64 = session.one(&format!(
        "SELECT (pg_current_wal_insert_lsn() - '{lsn}')::float8"
    ));

    session.wait_until("SELECT count(*) > 50 FROM items WHERE order_id > 2147483647");
    let latencies = stop_traffic(pgbench, dir.path());
    assert_equal_to_copies(&mut session);
    [
        if is_online { "Online" } else { "Rewrite" }.into(),
        count(orders),
        number(percentile(latencies.iter().copied(), 1.0), 0),
        number(percentile(latencies.iter().copied(), 0.99), 1),
        count(latencies.len()),
        number(seconds, 1),
        number(wal / 1024.0 / 1024.0, 0),
    ]
}

fn run(setup: Setup) -> Report {
    let runs = [(1_000_000, false), (1_000_000, true), (10_000_000, true)];
    Report::new(
        "One run each. No statement failed, and every row equals the control copy's.",
        [
            "Way",
            "Orders",
            "Longest statement, ms",
            "p99, ms",
            "Statements",
            "Duration, s",
            "WAL, MB",
        ],
        runs.map(|(orders, is_online)| line(setup, setup.count(orders).max(100), is_online)),
    )
}
