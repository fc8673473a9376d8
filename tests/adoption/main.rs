//! Adopting distid in a real system: migrating keys, the sharding examples, and real clients.

#[path = "../packaging/private_copy.rs"]
#[expect(dead_code, reason = "only a copy with distid is needed here")]
mod private_copy;

mod blockers;
mod clients;
mod migration;
mod migration_calls;
mod pgbouncer;
mod sharding;
mod shop;
