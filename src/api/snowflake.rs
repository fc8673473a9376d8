//! Making snowflakes, and the administrator's functions.

use distid_logic::error::Result;
use distid_logic::snowflake::Retired;
use distid_logic::time::show_moment;
use pgrx::pg_sys::Datum;

use super::void;
use crate::pg::call::sql_function;
use crate::pg::server::Server;
use crate::pg::{report, session, slots, snowflakes};

sql_function!(snowflake_next,
    quick: |_| snowflakes::quick(None),
    full: |_| snowflakes::next(None).map(Datum::from));

sql_function!(snowflake_next_for,
    quick: |call| snowflakes::quick(Some(call.bigint(0))),
    full: |call| snowflakes::next(Some(call.bigint(0))).map(Datum::from));

sql_function!(snowflake_last, full: |call| Ok(call.nullable(slots::taken().and_then(|slot| slot.last_id()))));

sql_function!(snowflake_advance, full: |call| {
    let server = Server::for_writing("snowflake_advance")?;
    snowflakes::with_generator(server, |generator| generator.advance(call.bigint(0))).map(void)
});

sql_function!(snowflake_accept_layout, full: |_| accept_layout());
sql_function!(snowflake_reset_clock, full: |_| reset_clock());

fn accept_layout() -> Result<Datum> {
    let server = Server::for_writing("snowflake_accept_layout")?;
    session::forget();
    snowflakes::with_generator(server, |generator| generator.accept_layout()).map(void)
}

fn reset_clock() -> Result<Datum> {
    let server = Server::for_writing("snowflake_reset_clock")?;
    match snowflakes::with_generator(server, |generator| generator.reset_clock())? {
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
    Ok(void(()))
}
