//! What an online widening costs beside the blocking `ALTER TABLE`, on an idle table.

use std::thread;
use std::time::{Duration, Instant};

use support::{Client, Server, Sql};

use crate::figures::{count, number};
use crate::measure::{from_series, interleave, median};
use crate::section::{Report, section};
use crate::sections::widening::{start, widen};
use crate::setup::Setup;

section!("widening_cost", "Widening a key: the cost", run);

const MEGABYTE: f64 = 1024.0 * 1024.0;

fn private_megabytes(pid: i32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("read /proc");
    let line = status.lines().find(|line| line.starts_with("RssAnon"));
    let kilobytes = line.and_then(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok());
    kilobytes.expect("the private memory") / 1024.0
}

/// Seconds, and megabytes of WAL, of the table afterwards, and of the backend's private memory.
fn measure(server: &Server, rows: usize, change: fn(&mut Client)) -> [f64; 4] {
    server.connect_as("postgres", "shop").run(&format!(
        "DROP TABLE IF EXISTS orders;
         CREATE TABLE orders (id serial, customer int, made timestamptz, memo text);
         INSERT INTO orders SELECT n, n % 10000, now() - n * interval '1 s', md5(n::text) {};
         ALTER TABLE orders ADD PRIMARY KEY (id);
         CREATE INDEX ON orders (customer); CREATE INDEX ON orders (made)",
        from_series(rows)
    ));
    server.connect().run("VACUUM ANALYZE orders");
    server.connect().run("CHECKPOINT");
    let mut session = server.connect_as("postgres", "shop");
    let (pid, lsn) = (
        session.pid(),
        session.text("SELECT pg_current_wal_insert_lsn()"),
    );
    let mut memory = 0.0_f64;
    let seconds = thread::scope(|scope| {
        let running = scope.spawn(|| {
            let began = Instant::now();
            change(&mut session);
            began.elapsed().as_secs_f64()
        });
        while !running.is_finished() {
            memory = memory.max(private_megabytes(pid));
            thread::sleep(Duration::from_millis(20));
        }
        running.join().expect("the change")
    });
    let wal: f64 = session.one(&format!(
        "SELECT (pg_current_wal_insert_lsn() - '{lsn}')::float8"
    ));
    let size: f64 = session.one("SELECT pg_total_relation_size('orders')::float8");
    [seconds, wal / MEGABYTE, size / MEGABYTE, memory]
}

fn run(setup: Setup) -> Report {
    let ways: [fn(&mut Client); 2] = [
        |session| session.run("ALTER TABLE orders ALTER id TYPE bigint"),
        widen,
    ];
    let server = start(setup, |_| ());
    let mut lines = Vec::new();
    for rows in [1_000_000, 10_000_000].map(|rows| setup.count(rows).max(100)) {
        let runs = interleave(&ways, 3, Duration::ZERO, |way| measure(&server, rows, *way));
        let medians = |way: usize| [0, 1, 2, 3].map(|n| median(runs[way].iter().map(|it| it[n])));
        let [blocking, online] = [0, 1].map(medians);
        for (way, figures) in [("`ALTER TABLE`", blocking), ("Online", online)] {
            let [seconds, wal, size, memory] = figures;
            let cell = |value: f64, decimals, baseline: f64| match way {
                "Online" => format!(
                    "{} ({}×)",
                    number(value, decimals),
                    number(value / baseline, 2)
                ),
                _ => number(value, decimals),
            };
            lines.push([
                way.into(),
                count(rows),
                cell(seconds, 1, blocking[0]),
                cell(wal, 0, blocking[1]),
                cell(size, 0, blocking[2]),
                number(memory, 0),
            ]);
        }
    }
    Report::new(
        "Medians of 3 runs.",
        [
            "Way",
            "Rows",
            "Seconds",
            "WAL, MB",
            "Size afterwards, MB",
            "Private memory, MB",
        ],
        lines,
    )
}
