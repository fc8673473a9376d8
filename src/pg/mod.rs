//! PostgreSQL's side of the rules: shared memory, sequences, settings and error reports.

pub mod call;
pub mod clock;
mod compat;
pub mod database;
mod file;
mod page;
pub mod process;
pub mod report;
pub mod segments;
mod sequence;
pub mod server;
pub mod session;
pub mod settings;
mod shmem;
mod sighting;
pub mod slots;
pub mod snowflakes;
pub mod standby;
pub mod tag;
pub mod text;

use pgrx::pg_sys;

pub fn is_preloading() -> bool {
    // SAFETY: a plain global of this process.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

pub fn preload() {
    settings::define();
    shmem::request();
    session::watch();
}
