//! The SQL functions, one file a family. `sql/` declares them, and all are STRICT.

mod coordinator;
mod decode;
mod segment;
mod snowflake;
mod status;
mod uuid;

use pgrx::pg_sys::Datum;

fn void<T>(_: T) -> Datum {
    Datum::from(0)
}
