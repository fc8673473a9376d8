//! What any extension needs from PostgreSQL. Nothing here knows of a feature.

pub mod cache;
pub mod call;
pub mod catalog;
pub mod clock;
pub mod compat;
pub mod config_files;
pub mod currval;
mod floor;
pub mod guc;
pub mod invalidation;
pub mod libpq;
pub mod local;
pub mod lock;
pub mod memo;
mod page;
pub mod peek;
pub mod process;
pub mod reload_signal;
pub mod report;
pub mod role_settings;
pub mod sequence;
pub mod server;
pub mod shmem;
pub mod standby;
pub mod text;
pub mod types;
pub mod unguarded;

pub fn init() {
    report::spare_backtraces();
    // First, since it can fail, and a second attempt at loading must find nothing half done.
    shmem::init();
    invalidation::watch();
    server::define_settings();
    standby::define_settings();
}
