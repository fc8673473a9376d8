//! The cost of encoding and decoding a public ID, a TypeID and a ULID.

use std::time::Duration;

use support::{Edition, Sql};

use crate::figures::{code, count, number};
use crate::measure::{interleave, mean, seconds};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("public-ids", "Public IDs", run);

/// `id` counts the rows. The other columns are the same in each, but no constants to the planner.
const CALLS: [&str; 8] = [
    "id",
    "gen_random_uuid()",
    "public_id('ord', id)",
    "public_id_decode('ord', public_id)",
    "uuid_to_typeid('ord', uuid)",
    "uuid_from_typeid(public_id)",
    "uuid_to_ulid(uuid)",
    "uuid_from_ulid(ulid)",
];

fn run(setup: Setup) -> Report {
    const ROUNDS: usize = 16;
    let server = setup.server();
    let sizes = [setup.count(200_000), setup.count(10_000)];
    let mut portable = Edition::Portable.create_database(&server, "portable");
    portable.run("CREATE EXTENSION pgcrypto");
    let sessions = [server.connect(), portable];
    let mut times = Vec::new();
    for (mut session, rows) in sessions.into_iter().zip(sizes) {
        session.run(&format!(
            "SELECT public_id_create('ord');
             CREATE TABLE sample AS
             SELECT public_id('ord', 1), uuid, uuid_to_ulid(uuid) AS ulid FROM gen_random_uuid() uuid;
             ANALYZE sample;
             CREATE VIEW shown AS SELECT generate_series(1, {rows}::bigint) AS id, * FROM sample"
        ));
        let samples = interleave(&CALLS, ROUNDS, Duration::ZERO, |call| {
            seconds(&mut session, &format!("SELECT count({call}) FROM shown")) * 1e9 / rows as f64
        });
        times.push(samples.into_iter().map(mean).collect::<Vec<_>>());
    }
    let lines = CALLS.iter().enumerate().map(|(place, call)| {
        let label = if place == 0 {
            "the empty query".into()
        } else {
            code(call)
        };
        [
            label,
            number(times[0][place], 0),
            number(times[1][place], 0),
            number(times[1][place] / times[1][1], 1),
        ]
    });
    let [extension, portable] = sizes.map(count);
    Report::new(
        &format!(
            "Nanoseconds a row, mean of {ROUNDS}. {extension} rows a query in the extension, \
             and {portable} in the portable edition."
        ),
        [
            "Call",
            "Extension",
            "Portable",
            "Portable, ratio to `gen_random_uuid()`",
        ],
        lines,
    )
}
