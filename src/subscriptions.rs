//! What keeps a subscription from setting a mark back. `sql/support/extension_floors.sql` says when.

use pgrx::pg_sys::Oid;

use crate::pg::call::{Call, sql_function};
use crate::pg::sequence::Sequence;
use crate::pg::server;

sql_function!(keep_floor(call: Call, mark: Oid) -> (), full: {
    server::require_writable("keep_floor")?;
    Sequence::keep_floor(mark)
});
