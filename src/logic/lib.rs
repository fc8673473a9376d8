//! The rules of distid, free of PostgreSQL.
//!
//! Time, locks and storage come in through traits: those of [`host`] and [`mark`], and each
//! feature's `Host`. The extension implements them on PostgreSQL, and the simulation on a seeded
//! schedule. Each process maps shared memory at its own address, so shared types hold no pointers.
#![forbid(unsafe_code)]

pub mod coordinator;
pub mod error;
pub mod host;
pub mod layout;
pub mod mark;
pub mod public_id;
pub mod segment;
pub mod series;
pub mod snowflake;
pub mod table;
pub mod time;
pub mod uuid;
pub mod workers;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
