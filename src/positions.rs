//! How far a sequence has come, and which keys lie ahead of it.

use pgrx::pg_sys::Oid;
use pgrx::prelude::*;

use crate::pg::call::{Call, row, sql_function};
use crate::pg::peek::{self, Obstacle};
use crate::pg::types::Row;

/// Keeps a result small, whatever the caller asks for.
const MOST_KEYS: i32 = 10_000;

sql_function!(sequence_state(call: Call, sequence: Oid) -> Row, full: {
    let (state, obstacle) = match peek::sequence(sequence) {
        Ok(state) => (Some(state), None),
        Err(Obstacle::Rights) => (None, Some("rights".to_owned())),
        Err(Obstacle::Busy) => (None, Some("busy".to_owned())),
    };
    row!(call, state.map(|state| state.0), state.map(|state| state.1), obstacle)
});

#[pg_extern(sql = false)]
fn indexed_keys(index: Oid, first: i64, last: i64, most: i32) -> Option<Vec<i64>> {
    peek::index(index, first, last, most.clamp(0, MOST_KEYS) as usize).ok()
}
