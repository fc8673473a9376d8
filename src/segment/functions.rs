//! The SQL functions of tags. Creating, altering and dropping them is DDL, in `sql/segment`.

use distid_logic::error::{Code, Result};
use distid_logic::series::Range;
use pgrx::pg_sys::Oid;

use super::cache::{self, Entry};
use super::tag::{self, TagSequence};
use crate::pg::call::{Call, row, sql_function};
use crate::pg::server;
use crate::pg::types::{RegClass, Row, Text};

sql_function!(segment_next(call: Call<Entry>, tag: Text) -> i64,
    quick: cache::quick(call, tag),
    full: cache::next(call, tag.bytes()));

sql_function!(segment_advance(call: Call, tag: Text, past_id: i64) -> (), full: {
    server::require_writable("segment_advance")?;
    TagSequence::open(tag.bytes())?.generator().advance(past_id)
});

sql_function!(segment_reserve(call: Call, tag: Text, count: i64) -> Row, full: {
    let count = checked_count(count)?;
    server::require_writable("segment_reserve")?;
    range_row(call, TagSequence::open(tag.bytes())?.generator().reserve(count)?)
});

sql_function!(check_tag(call: Call, tag: Text) -> (), full: tag::checked_name(tag.bytes()).map(drop));

sql_function!(lock_tag(call: Call, tag: Text, to_drop: bool) -> RegClass,
    full: TagSequence::lock_for_ddl(tag.bytes(), to_drop).map(RegClass));

sql_function!(tag_status(call: Call, tag: Oid) -> Row, full: {
    let status = TagSequence::glance(tag, |tag| tag.generator().status());
    let counts = status.as_ref().map(|status| [status.step, status.refills, status.waits]);
    let [step, refills, waits] = [0, 1, 2].map(|at| counts.map(|counts| counts[at] as i64));
    let status = status.unwrap_or_default();
    row!(call, status.next, status.reserved_to, step, refills, waits)
});

pub fn checked_count(count: i64) -> Result<u64> {
    u64::try_from(count)
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(|| {
            Code::BadArgument.error(
                "count must be positive",
                format!("It is {count}."),
                "Give the number of IDs to reserve.",
            )
        })
}

pub fn range_row(call: &Call, range: Range) -> Result<Row> {
    row!(call, range.first, range.last, range.stride)
}
