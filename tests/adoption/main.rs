//! Adopting distid in a real system: migrating keys, the sharding examples, and real clients.

mod blockers;
mod clients;
mod migration;
mod migration_calls;
mod pgbouncer;
mod sharding;
mod shop;
