//! Snowflakes: IDs made of a time, a worker ID and a counter.
//!
//! [`CachedRange::draw`] is the whole of a common call. [`Generator::next`] does everything else,
//! and returns a new range to cache.

mod admin;
mod clock;
mod file;
pub mod home;
mod identity;
mod issue;
pub mod ranges;
mod reservation;
mod state;
pub mod text_form;

pub use admin::{Retired, Status};
pub use clock::{Moment, Rules};
pub use file::{check_file, floor_of_file};
pub use identity::Identity;
pub use issue::CachedRange;
pub use reservation::{Database, Generator};
pub use state::{Atomics, Event, FILE_NAME, Host, MarkFile, State};
