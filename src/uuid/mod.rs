//! UUIDs of RFC 9562.

mod functions;
mod shared;

pub use shared::{changed_setting, check, define_settings as init};
