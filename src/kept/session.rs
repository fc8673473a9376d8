//! Makes `currval` and `lastval` give the last snowflake.
//!
//! That takes two calls of `setval`, which would double the work of a bulk load. So only a
//! transaction's first draw from a sequence makes them at once. Later ones are *owed*, and are
//! settled at the commit, or before anything could tell: PostgreSQL announces each function as it
//! prepares an expression, and prepares it anew in each transaction. Once it has announced
//! `currval`, `lastval` or `setval`, the transaction owes nothing more.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};

use distid_logic::error::{Code, Result};
use pgrx::pg_sys::{self, ObjectAccessType, Oid, XactEvent};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::is_kept;
use crate::pg::invalidation::xact_version;
use crate::pg::local::Local;
use crate::pg::{currval, unguarded};

struct Drawn {
    /// When the sequence was locked, and found to be kept.
    version: u64,
    owed: Option<i64>,
}

struct Session {
    sequences: FxHashMap<Oid, Drawn>,
    /// The sequence that `lastval` reads, and what it is owed.
    last_key: Oid,
    last_owed: Option<i64>,
}

static SESSION: Local<RefCell<Session>> = Local::new(RefCell::new(Session {
    sequences: FxHashMap::with_hasher(FxBuildHasher),
    last_key: Oid::INVALID,
    last_owed: None,
}));

/// What was prepared before the library was loaded is unknown.
static IS_WATCHED: Local<Cell<bool>> = Local::new(Cell::new(true));
static HAS_DRAWN: Local<Cell<bool>> = Local::new(Cell::new(false));

/// A later draw of a transaction, if it may be owed.
///
/// # Safety
/// It is [`unguarded`], and so may `draw` be.
#[inline(always)]
pub unsafe fn draw_again(sequence: Oid, draw: impl FnOnce() -> Option<i64>) -> Option<i64> {
    if IS_WATCHED.get()
        || SESSION.try_borrow().ok()?.sequences.get(&sequence)?.version != xact_version()
    {
        return None;
    }
    let id = draw()?;
    let mut session = SESSION.try_borrow_mut().ok()?;
    session.sequences.get_mut(&sequence)?.owed = Some(id);
    session.last_owed = Some(id);
    let last_key = session.last_key;
    drop(session);
    // This cannot be owed, since another sequence may take over `lastval` at any time.
    // SAFETY: the caller's promise.
    unsafe { currval::nextval_internal(last_key, false) };
    Some(id)
}

/// Notes a draw at once. The caller has locked the sequence, and knows that it is kept.
pub fn note(sequence: Oid, id: i64) -> Result<()> {
    let (version, last_key) = (xact_version(), currval::find(c"distid_state", c"last_key"));
    if last_key == Oid::INVALID {
        return Err(Code::NotReady.error(
            "distid's schema is incomplete",
            "Sequence distid_state.last_key does not exist.",
            "If it was renamed, give it that name again.",
        ));
    }
    // SAFETY: guarded.
    unsafe { unguarded::guard(|| currval::nextval_internal(last_key, false)) };
    let mut session = SESSION.borrow_mut();
    session.sequences.insert(
        sequence,
        Drawn {
            version,
            owed: None,
        },
    );
    (session.last_key, session.last_owed) = (last_key, None);
    drop(session);
    HAS_DRAWN.set(true);
    currval::set(last_key, id);
    set_currval(sequence, id);
    Ok(())
}

/// A Citus worker's copy of a sequence takes no snowflake, and its `currval` stays an error.
fn set_currval(sequence: Oid, id: i64) {
    let takes = |options| is_kept(&options) && (options.minimum..=options.maximum).contains(&id);
    if currval::locked_options(sequence).is_some_and(takes) {
        currval::set(sequence, id);
    }
}

/// An error leaves all owed, and paying twice does no harm.
fn settle() {
    let session = SESSION.borrow();
    let owed = |(&sequence, drawn): (&Oid, &Drawn)| Some((sequence, drawn.owed?));
    let debts: Vec<_> = session.sequences.iter().filter_map(owed).collect();
    let (last_key, last_owed) = (session.last_key, session.last_owed);
    drop(session);
    for (sequence, id) in debts {
        set_currval(sequence, id);
    }
    if let Some(id) = last_owed.filter(|_| currval::locked_options(last_key).is_some()) {
        currval::set(last_key, id);
    }
    forget();
}

/// Also for `DISCARD`.
fn forget() {
    let mut session = SESSION.borrow_mut();
    session.sequences.clear();
    session.last_owed = None;
}

pub fn watch() {
    static EARLIER: Local<Cell<pg_sys::object_access_hook_type>> = Local::new(Cell::new(None));

    unsafe extern "C-unwind" fn on_access(
        access: ObjectAccessType::Type,
        class: Oid,
        object: Oid,
        part: c_int,
        argument: *mut c_void,
    ) {
        use pg_sys::{F_CURRVAL, F_LASTVAL, F_SETVAL_REGCLASS_INT8, F_SETVAL_REGCLASS_INT8_BOOL};
        // SAFETY: passes the arguments on. This frame has no destructor for an error to skip.
        unsafe {
            if let Some(earlier) = EARLIER.get() {
                earlier(access, class, object, part, argument);
            }
            if let (
                ObjectAccessType::OAT_FUNCTION_EXECUTE,
                F_CURRVAL | F_LASTVAL | F_SETVAL_REGCLASS_INT8 | F_SETVAL_REGCLASS_INT8_BOOL,
            ) = (access, object.to_u32())
            {
                IS_WATCHED.set(true);
                pg_sys::panic::pgrx_extern_c_guard(settle);
            }
        }
    }

    unsafe extern "C-unwind" fn on_transaction(event: XactEvent::Type, _: *mut c_void) {
        match event {
            XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PRE_PREPARE
                if HAS_DRAWN.get() =>
            {
                // SAFETY: the transaction is still open, and may fail here.
                unsafe { pg_sys::panic::pgrx_extern_c_guard(settle) }
            }
            XactEvent::XACT_EVENT_COMMIT
            | XactEvent::XACT_EVENT_ABORT
            | XactEvent::XACT_EVENT_PREPARE => {
                IS_WATCHED.set(false);
                HAS_DRAWN.set(false);
            }
            _ => {}
        }
    }

    crate::snowflake::on_discard(forget);
    // SAFETY: called once in a process.
    unsafe {
        EARLIER.set(pg_sys::object_access_hook);
        pg_sys::object_access_hook = Some(on_access);
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
    }
}
