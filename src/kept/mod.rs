//! Snowflakes through a kept sequence, which `sql/catalog/kept.sql` describes.

mod planner;
mod session;

use std::cell::Cell;

use distid_logic::error::{Code, Result, quoted};
use pgrx::pg_sys::{self, Oid};

use crate::pg::call::{Call, sql_function};
use crate::pg::currval::{self, Options};
use crate::pg::invalidation::catalog_version;
use crate::pg::local::Local;
use crate::pg::types::RegClass;
use crate::pg::{server, unguarded};
use crate::snowflake::{cache, settings};

/// Otherwise a plain `nextval` is refused, or it would work on only some of a pool's connections.
static IS_PRELOADED: Local<Cell<bool>> = Local::new(Cell::new(false));
/// The sequence that `nextval` last found not to be kept, and when.
static LAST_ORDINARY: Local<Cell<(Oid, u64)>> = Local::new(Cell::new((Oid::INVALID, 0)));

pub fn init() {
    // SAFETY: a plain global. It has this value in the postmaster, and while a session starts.
    IS_PRELOADED.set(unsafe { pg_sys::Mode } == pg_sys::ProcessingMode::InitProcessing);
    session::watch();
    planner::watch();
}

fn is_kept(options: &Options) -> bool {
    options.increment > i64::MAX - i64::from(i32::MAX)
        && options.maximum < options.increment
        && options.minimum >= 0
        && !options.cycles
}

sql_function!(snowflake_nextval(call: Call, sequence: RegClass, shard_id: Option<i64>) -> i64,
// SAFETY: the macro holds nothing.
quick: unsafe { session::draw_again(sequence.0, || cache::cached(shard_id)) },
full: {
    server::require_writable("snowflake_nextval")?;
    if currval::locked_options(sequence.0).is_some_and(|options| is_kept(&options)) {
        return draw(sequence.0, shard_id);
    }
    Err(Code::NotReady.error(
        format!("{} is not a kept sequence", quoted(&currval::name(sequence.0))),
        "snowflake_nextval takes only a sequence that snowflake_migrate has kept, with its \
         options unchanged.",
        "Call snowflake_migrate for its column, or use snowflake_next().",
    ))
});

sql_function!(planned_nextval(call: Call, sequence: RegClass) -> i64,
    quick: (LAST_ORDINARY.get() == (sequence.0, catalog_version()))
        // SAFETY: the macro holds nothing.
        .then(|| unsafe { currval::nextval_internal(sequence.0, true) }),
    full: nextval(sequence.0));

fn draw(sequence: Oid, shard: Option<i64>) -> Result<i64> {
    // A restarted sequence gives one number to PostgreSQL's `nextval`, so no key may be that number.
    // Only revoking the right to `setval` could prevent that, and frameworks need it.
    let number = currval::stored(sequence);
    loop {
        // SAFETY: guarded.
        let cached = unsafe { unguarded::guard(|| cache::cached(shard)) };
        let id = cached.map_or_else(|| cache::next(shard), Ok)?;
        if has_passed(id, number)? {
            session::note(sequence, id)?;
            return Ok(id);
        }
    }
}

/// Whether a number is neither this snowflake nor a later one of its tick and worker ID.
fn has_passed(id: i64, number: i64) -> Result<bool> {
    if id > number {
        return Ok(true);
    }
    let layout = settings::rules()?.layout;
    let series = |id| layout.decode(id).ok().map(|it| (it.tick, it.worker));
    Ok(series(id) != series(number))
}

fn nextval(sequence: Oid) -> Result<i64> {
    let version = catalog_version();
    let looks_kept = currval::options(sequence).is_some_and(|options| is_kept(&options));
    if !looks_kept {
        LAST_ORDINARY.set((sequence, version));
    }
    // PostgreSQL has its own errors for a standby and for a missing right.
    let is_ours = looks_kept && !server::is_read_only() && currval::may_draw(sequence);
    let locked = is_ours.then(|| currval::locked_options(sequence));
    let Some(options) = locked.flatten().filter(is_kept) else {
        // SAFETY: guarded.
        return Ok(unsafe { unguarded::guard(|| currval::nextval_internal(sequence, true)) });
    };
    let (detail, hint) = if options.increment != i64::MAX {
        (
            "Its increment was above 1, and a key that is computed from a snowflake can repeat.",
            "Leave the key to the column's default, or call snowflake_nextval for each key.",
        )
    } else if !IS_PRELOADED.get() {
        (
            "Its key takes snowflakes, and nextval gives those only where distid is preloaded.",
            "Add distid to shared_preload_libraries or session_preload_libraries, or call \
             snowflake_nextval.",
        )
    } else {
        return draw(sequence, (options.cache > 1).then(|| options.cache - 2));
    };
    let name = quoted(&currval::name(sequence));
    Err(Code::Exhausted.error(
        format!("cannot call nextval on kept sequence {name}"),
        detail,
        hint,
    ))
}
