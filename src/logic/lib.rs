//! The rules of distid, free of PostgreSQL.
//!
//! Time, locks and storage come in through the traits of [`host`] and [`mark`]. The extension
//! implements them on PostgreSQL, and the simulation implements them on a seeded schedule.
#![forbid(unsafe_code)]

pub mod cluster;
pub mod error;
pub mod host;
pub mod identity;
pub mod layout;
pub mod mark;
pub mod segment;
pub mod shared;
pub mod snowflake;
pub mod table;
pub mod text_form;
pub mod time;
pub mod uuids;
pub mod workers;

// Under test, every atomic operation is a point at which shuttle may switch sessions.
#[cfg(test)]
pub use shuttle::sync::atomic::AtomicU64;
#[cfg(not(test))]
pub use std::sync::atomic::AtomicU64;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
