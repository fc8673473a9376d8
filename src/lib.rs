//! Snowflake IDs, UUIDs and number segments for PostgreSQL that never repeat.
//!
//! Imports point one way: `coordinator`, then the generators, then `link`, `password` and `citus`, then `pg`.

#[cfg(feature = "pg19")]
extern crate pgrx19 as pgrx;

mod citus;
mod coordinator;
mod counter;
mod health;
mod kept;
mod link;
mod password;
mod pg;
mod planner;
mod positions;
mod public_id;
mod segment;
mod snowflake;
mod subscriptions;
mod uuid;

use pgrx::prelude::*;

pgrx::pg_module_magic!(name, version);

/// Runs in the postmaster if the library is preloaded, and else in each session that needs it.
#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    pg::init();
    link::init();
    snowflake::init();
    segment::init();
    uuid::init();
    coordinator::init();
    planner::init();
    kept::init();
    pg::guc::reserve_prefix();
}
