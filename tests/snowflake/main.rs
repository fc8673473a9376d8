//! Snowflake IDs on one real server.

mod advance;
mod clock;
mod epochs;
mod layouts;
mod reassigning;
mod restart;
mod sequence_tools;
mod status;
mod twins;
mod uniqueness;
mod usage;
mod waits;
mod workers;

use support::{Client, Sql};

const NEXT: &str = "SELECT snowflake_next()";

fn next(session: &mut Client) -> i64 {
    session.one(NEXT)
}

/// Draws this many IDs, and returns the last.
fn last_of(session: &mut Client, count: u32) -> i64 {
    session.one(&format!(
        "SELECT max(snowflake_next()) FROM generate_series(1, {count})"
    ))
}

/// How many seconds an ID's time is ahead of the server's clock.
fn lead(session: &mut Client, id: i64) -> f64 {
    session.one(&format!(
        "SELECT extract(epoch FROM snowflake_time({id}) - clock_timestamp())::float8"
    ))
}

/// One of the counters of `snowflake_status`.
fn count(session: &mut Client, counter: &str) -> i64 {
    session.one(&format!("SELECT {counter} FROM snowflake_status"))
}
