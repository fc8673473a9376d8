//! The functions that a rewritten condition calls. They raise no error that the original would not.

use std::ffi::c_int;

use pgrx::pg_sys::{
    TimestampTz, date2timestamptz_opt_overflow, timestamp2timestamptz_opt_overflow,
};

use super::comparison::{GREATER, GREATER_OR_EQUAL, LESS_OR_EQUAL};
use crate::pg::call::{Call, sql_function};
use crate::pg::clock;
use crate::pg::types::{Date, LocalTime, Text, Timestamp};
use crate::snowflake::readers::{Site, layout};

// The lowest ID whose time is `>` or `>=` the moment, or the highest whose time is `<` or `<=` it.
// NULL if no bigint is high enough.
sql_function!(snowflake_bound(call: Call<Site>, moment: Timestamp, strategy: i32, given: Option<Text>) -> Option<i64>, full: {
    let moment = moment.0.saturating_add(matches!(strategy, LESS_OR_EQUAL | GREATER).into());
    let last_before = layout(call, given).map(|layout| layout.last_id_before(layout.tick_from(moment)));
    // Under a bad layout every row passes, so that snowflake_time reports it if there is a row.
    Ok(match strategy {
        GREATER_OR_EQUAL | GREATER => last_before.map_or(Some(i64::MIN), |id| id.checked_add(1)),
        _ => Some(last_before.unwrap_or(i64::MAX)),
    })
});

sql_function!(moment_of_date(call: Call, date: Date) -> Timestamp,
    full: Ok(saturated(date.0, date2timestamptz_opt_overflow)));

sql_function!(moment_of_timestamp(call: Call, local: LocalTime) -> Timestamp,
    full: Ok(saturated(local.0, timestamp2timestamptz_opt_overflow)));

/// PostgreSQL's comparisons convert in the same way, and raise no error on overflow either.
fn saturated<T>(local: T, convert: unsafe fn(T, *mut c_int) -> TimestampTz) -> Timestamp {
    let mut overflow = 0;
    // SAFETY: both conversions take any value of their type, and write to the flag alone.
    let moment = unsafe { convert(local, &mut overflow) };
    Timestamp(clock::from_timestamp(match overflow {
        ..0 => TimestampTz::MIN,
        0 => moment,
        1.. => TimestampTz::MAX,
    }))
}
