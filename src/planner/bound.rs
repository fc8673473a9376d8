//! The functions that a rewritten condition calls. They raise no error that the original would not.

use super::comparison::{GREATER, GREATER_OR_EQUAL, LESS_OR_EQUAL};
use crate::pg::call::{Call, sql_function};
use crate::pg::types::{Date, LocalTime, Text, Timestamp};
use crate::pg::{clock, compat};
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

// PostgreSQL's comparisons convert in the same way, and raise no error on overflow either.
sql_function!(moment_of_date(call: Call, date: Date) -> Timestamp,
    full: Ok(Timestamp(clock::from_timestamp(compat::moment_of_date(date.0)))));

sql_function!(moment_of_timestamp(call: Call, local: LocalTime) -> Timestamp,
    full: Ok(Timestamp(clock::from_timestamp(compat::moment_of_timestamp(local.0)))));
