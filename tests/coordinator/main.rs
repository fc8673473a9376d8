//! Servers that share a coordinator: leased worker IDs, worker ID conflicts and global tags.

mod background_worker;
mod calls;
mod conflicts;
mod connection;
mod fleet;
mod global;
mod isolation;
mod leases;
mod outages;
mod passwords;
mod procedures;
mod redis;
