//! One large INSERT for each kind of key: time, index size and WAL.

use std::time::Duration;

use support::{Client, Sql};

use crate::figures::{code, count, number};
use crate::keys::{self, CORE_V4, FAMILIES, Key, UUID_V1, UUID_V4};
use crate::measure::{from_series, interleave, median, seconds};
use crate::section::{Report, section};
use crate::setup::{SHARED_BUFFERS_MB, Setup};

section!("inserts", "Bulk inserts", run);

/// Rows, and how many rounds of them.
const SIZES: [(usize, usize); 2] = [(1_000_000, 3), (10_000_000, 1)];
const MB: f64 = 1024.0 * 1024.0;

struct Load {
    seconds: f64,
    index_bytes: f64,
    wal_bytes: f64,
}

fn load(session: &mut Client, key: &Key, rows: usize) -> Load {
    let table = key.table;
    key.create_table(session);
    session.run("CHECKPOINT");
    let start = session.text("SELECT pg_current_wal_insert_lsn()");
    let insert = format!("INSERT INTO {table} (n) SELECT n {}", from_series(rows));
    let load = Load {
        seconds: seconds(session, &insert),
        wal_bytes: session.one(&format!(
            "SELECT (pg_current_wal_insert_lsn() - '{start}')::float8"
        )),
        index_bytes: session.one(&format!("SELECT pg_indexes_size('{table}')::float8")),
    };
    session.run(&format!("DROP TABLE {table}"));
    load
}

/// The first use of a page of memory is slow, and would count against the first key alone.
fn touch_shared_buffers(session: &mut Client, setup: Setup) {
    let rows = from_series(setup.count(SHARED_BUFFERS_MB * 1024));
    session.run(&format!(
        "CREATE UNLOGGED TABLE filler (kilobyte text);
         INSERT INTO filler SELECT repeat('x', 1024) {rows};
         DROP TABLE filler"
    ));
}

fn run(setup: Setup) -> Report {
    let server = setup.server();
    let mut session = keys::prepare(&server);
    touch_shared_buffers(&mut session, setup);
    let mut keys = FAMILIES.to_vec();
    keys.extend(keys::core_v7(&mut session));
    keys.extend([UUID_V1, UUID_V4, CORE_V4]);

    let mut lines = Vec::new();
    for (rows, rounds) in SIZES {
        let rows = setup.count(rows);
        let loads = interleave(&keys, rounds, Duration::ZERO, |key| {
            load(&mut session, key, rows)
        });
        let baseline = median(loads[0].iter().map(|load| load.seconds));
        lines.extend(keys.iter().zip(&loads).map(|(key, loads)| {
            let typical = |figure: fn(&Load) -> f64| median(loads.iter().map(figure));
            let time = typical(|load| load.seconds);
            [
                count(rows),
                code(key.call),
                number(time, 2),
                number(time / baseline, 2),
                number(typical(|load| load.index_bytes) / MB, 1),
                number(typical(|load| load.wal_bytes) / MB, 1),
            ]
        }));
        // A large load of random keys is slow, and one shows what the other would.
        keys.retain(|key| *key != CORE_V4);
    }
    let [(_, smaller), (_, larger)] = SIZES;
    Report::new(
        &format!("Median of {smaller} for the smaller load; {larger} run of the larger."),
        [
            "Rows",
            "Key",
            "Time, s",
            "Ratio to `nextval`",
            "Index, MB",
            "WAL, MB",
        ],
        lines,
    )
}
