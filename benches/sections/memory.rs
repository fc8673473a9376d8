//! The extension's shared memory at the default settings.

use support::Sql;

use crate::measure::Scale;
use crate::report::{Report, Target, number};
use crate::server;

pub fn run(_: Scale) -> Report {
    let server = server::plain();
    let mut session = server.connect();
    let kilobytes: f64 = session.one(
        "SELECT sum(allocated_size)::float8 / 1024 FROM pg_shmem_allocations
         WHERE name LIKE 'distid%'",
    );
    let connections = session.text("SHOW max_connections");
    let tags = session.text("SHOW distid.max_live_tags");
    Report::new(
        &format!("With `max_connections = {connections}` and `distid.max_live_tags = {tags}`."),
        ["Shared memory, kB", "Target"],
        [[
            number(kilobytes, 0),
            Target::Under(1024.0).verdict(kilobytes),
        ]],
    )
}
