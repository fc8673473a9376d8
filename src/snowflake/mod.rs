//! Snowflakes: IDs made of a time, a worker ID and a counter.

mod api;
pub mod cache;
pub mod database;
mod file;
mod functions;
mod home;
mod identity;
pub mod ranges;
pub mod readers;
mod reloads;
pub mod settings;
pub mod shared;
mod slots;
mod status;

pub use settings::changed_setting;
pub use slots::on_discard;
pub use status::check_shards;

pub fn init() {
    settings::define();
    slots::watch_discard();
}
