//! Snowflake IDs, UUIDs and number segments for PostgreSQL that never repeat.

mod api;
mod coordinator;
mod pg;

use pgrx::prelude::*;

pgrx::pg_module_magic!(name, version);

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    pg::report::spare_backtraces();
    // Loaded on demand, the library serves the readers alone.
    if pg::is_preloading() {
        pg::preload();
        coordinator::register();
    }
}
