//! The functions that a rewritten condition calls. They raise no error that the original would not.

use distid_logic::error::Result;
use distid_logic::snowflake::ranges::Ranges;

use super::comparison::{GREATER, GREATER_OR_EQUAL, LESS_OR_EQUAL};
use crate::pg::call::{Call, sql_function};
use crate::pg::types::{Date, LocalTime, Text, Timestamp};
use crate::pg::{clock, compat};
use crate::snowflake::readers::{Site, cached, ranges, time_of};

// At most the lowest ID whose time is `>` or `>=` the moment, or at least the highest whose time is `<` or `<=` it.
// NULL if no bigint is high enough.
sql_function!(snowflake_bound(call: Call<Site>, moment: Timestamp, strategy: i32, given: Option<Text>) -> Option<i64>,
    quick: Some(bound(Some(cached(call, given)?), moment, strategy)),
    full: Ok(bound(ranges(call, given).ok().as_ref(), moment, strategy)));

#[inline]
fn bound(ranges: Option<&Ranges>, Timestamp(moment): Timestamp, strategy: i32) -> Option<i64> {
    let moment = moment.saturating_add(matches!(strategy, LESS_OR_EQUAL | GREATER).into());
    // Under a bad layout every row passes, so that snowflake_time reports it if there is a row.
    match strategy {
        GREATER_OR_EQUAL | GREATER => ranges.map_or(Some(i64::MIN), |it| it.lower_bound(moment)),
        _ => Some(ranges.map_or(i64::MAX, |it| it.upper_bound(moment))),
    }
}

// As snowflake_time, but NULL wherever a bound lets too much through.
sql_function!(snowflake_rising_time(call: Call<Site>, id: i64) -> Option<Timestamp>,
    quick: rising_time(cached(call, None)?, id).ok(),
    full: rising_time(&ranges(call, None)?, id));

#[inline]
fn rising_time(ranges: &Ranges, id: i64) -> Result<Option<Timestamp>> {
    match ranges.times_rise() {
        true => time_of(ranges, id),
        false => Ok(None),
    }
}

// PostgreSQL's comparisons convert in the same way, and raise no error on overflow either.
sql_function!(moment_of_date(call: Call, date: Date) -> Timestamp,
    full: Ok(Timestamp(clock::from_timestamp(compat::moment_of_date(date.0)))));

sql_function!(moment_of_timestamp(call: Call, local: LocalTime) -> Timestamp,
    full: Ok(Timestamp(clock::from_timestamp(compat::moment_of_timestamp(local.0)))));
