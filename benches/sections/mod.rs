//! The sections. Each registers itself with `section!`, so a new file needs only its line here.
//! Each starts servers of its own, so none depends on what ran before it.

mod calls;
mod counters;
mod databases;
mod first_call;
mod inserts;
mod memory;
mod migrated;
mod portable;
mod preloading;
mod public_ids;
mod refills;
mod rights;
mod shard_move;
mod sparse;
mod sustained;
mod tags;
mod tags_in_turn;
mod time;
mod transactions;
mod widening;
mod widening_cost;
mod widening_stalls;
