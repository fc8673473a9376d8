//! Number segments: ranges reserved in a tag's mark, then handed out from shared memory.
//!
//! [`CachedRange::draw`] is the whole of a common call. [`Generator::next`] does everything else,
//! and returns a new range to cache.

mod admin;
mod draw;
mod generator;
mod global;
mod naming;
mod reservation;

pub use admin::{Status, evictions, expect_ddl};
pub use generator::{Generator, Host, LARGEST_STEP, Options, Tag, TagRow};
pub use naming::unknown_tag;
pub use reservation::CachedRange;
