//! Adopting distid in a real system: the sharding examples, and real clients.

#[path = "../packaging/private_copy.rs"]
#[expect(dead_code, reason = "only a copy with distid is needed here")]
mod private_copy;

mod clients;
mod handover;
mod moving;
mod pgbouncer;
mod sharding;
