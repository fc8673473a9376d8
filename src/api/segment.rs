//! Drawing from tags. Creating, altering and dropping them is DDL, in `sql/segment_ddl.sql`.

use distid_logic::error::{Code, Result};
use distid_logic::segment::Range;
use pgrx::IntoDatum;
use pgrx::pg_sys::Datum;

use super::void;
use crate::pg::call::{Call, sql_function};
use crate::pg::segments;
use crate::pg::tag::{self, TagSequence};

sql_function!(segment_next,
    quick: segments::quick,
    full: |call| segments::next(call).map(Datum::from));

sql_function!(segment_advance, full: |call| {
    let advance = |dispenser: &segments::Tagged| dispenser.advance(call.bigint(1));
    segments::with_dispenser("segment_advance", call.text(0), advance).map(void)
});

sql_function!(segment_reserve, full: |call| {
    let count = count(call.bigint(1))?;
    let range = segments::with_dispenser("segment_reserve", call.text(0), |dispenser| dispenser.reserve(count))?;
    Ok(range_row(call, range))
});

sql_function!(check_tag, full: |call| tag::checked_name(call.text(0)).map(void));

sql_function!(lock_tag, full: |call| TagSequence::seize(call.text(0), call.boolean(1)).map(Datum::from));

pub(super) fn count(count: i64) -> Result<u64> {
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

pub(super) fn range_row(call: Call, range: Range) -> Datum {
    call.row([range.first, range.last, range.stride].map(IntoDatum::into_datum))
}
