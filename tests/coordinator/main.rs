//! Servers that share a coordinator: leased worker IDs, twins and global tags.

mod calls;
mod connection;
mod fleet;
mod global;
mod leases;
mod outages;
mod passwords;
mod redis;
mod twins;
