//! Number segments: named counters, called tags, whose numbers are reserved in ranges.

mod cache;
pub mod functions;
mod shared;
pub mod tag;

pub use shared::changed_setting;
pub use tag::check_global_tags;

pub fn init() {
    shared::define_settings();
    tag::define_settings();
}
