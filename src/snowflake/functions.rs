//! Making snowflakes, and the administrator's functions.

use distid_logic::error::Result;
use distid_logic::snowflake::Retired;
use distid_logic::time::show_moment;

use super::database::CurrentDatabase;
use super::{cache, home, settings, slots};
use crate::pg::call::{Call, sql_function};
use crate::pg::{invalidation, report, server};

sql_function!(snowflake_next(call: Call) -> i64,
    // SAFETY: the macro holds nothing.
    quick: unsafe { cache::cached(None) },
    full: cache::next(None));

sql_function!(snowflake_next_for(call: Call, worker_id: i64) -> i64,
    // SAFETY: as above.
    quick: unsafe { cache::cached(Some(worker_id)) },
    full: cache::next(Some(worker_id)));

sql_function!(snowflake_last(call: Call) -> Option<i64>, full: Ok(slots::last_id()));

sql_function!(snowflake_advance(call: Call, past_id: i64) -> (),
    full: open("snowflake_advance")?.generator(settings::rules()?).advance(past_id));

sql_function!(highest_reserved(call: Call) -> Option<i64>, full: {
    let known = || CurrentDatabase::glance()?.generator(settings::rules()?).highest_reserved();
    Ok(known().ok().flatten())
});

sql_function!(snowflake_accept_layout(call: Call) -> (), full: {
    server::require_writable("snowflake_accept_layout")?;
    invalidation::invalidate();
    CurrentDatabase::open()?.generator(settings::rules()?).accept_layout()
});

sql_function!(snowflake_accept_copy(call: Call) -> (),
    full: server::require_writable("snowflake_accept_copy").and_then(|()| home::accept()));

sql_function!(snowflake_reset_clock(call: Call) -> (), full: reset_clock());

/// For a function that puts ticks in shared memory, which fixes the server's layout.
fn open(function: &str) -> Result<CurrentDatabase> {
    server::require_writable(function)?;
    let database = CurrentDatabase::open()?;
    database.fix_layout(settings::rules()?)?;
    Ok(database)
}

fn reset_clock() -> Result<()> {
    match open("snowflake_reset_clock")?
        .generator(settings::rules()?)
        .reset_clock()?
    {
        Some(Retired { from, until }) => report::warning(
            &format!(
                "snowflake IDs with times from {} to {} may be issued again",
                show_moment(from),
                show_moment(until)
            ),
            "The marks were lowered, so nothing remembers the IDs issued while the clock ran \
             ahead. The same worker ID would repeat them when the clock reaches their time.",
            "Retire this server's worker IDs before then: give it new ones, and give the old \
             ones to no other server. Call snowflake_reset_clock() in its other databases too.",
        ),
        None => report::notice(
            "the snowflake marks need no reset",
            "None is further ahead of the clock than distid.max_lead allows.",
            "If you raised distid.max_lead to keep issuing, lower it again first.",
        ),
    }
    Ok(())
}
