//! One cache line of statistics for each backend.
//!
//! Only a slot's backend writes to it. Its counters never restart, so the server's totals are
//! their sums, whichever backends have come and gone.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32};

use pgrx::pg_sys::{self, DiscardMode, Oid};

use crate::pg::local::LockedCell;
use crate::pg::{process, server};

#[derive(Default)]
pub struct Counter {
    total: AtomicI64,
    /// The total when the present backend took the slot.
    inherited: AtomicI64,
}

impl Counter {
    #[inline]
    pub fn count(&self) {
        self.total.store(self.total.load(Relaxed) + 1, Relaxed);
    }

    pub fn total(&self) -> i64 {
        self.total.load(Relaxed)
    }

    pub fn own(&self) -> i64 {
        self.total() - self.inherited.load(Relaxed)
    }
}

#[derive(Default)]
#[repr(align(64))]
pub struct Slot {
    pid: AtomicI32,
    database: AtomicU32,
    last_id: AtomicI64,
    pub ids: Counter,
    pub waits: Counter,
    pub refusals: Counter,
}

impl Slot {
    #[inline]
    pub fn record(&self, id: i64) {
        self.last_id.store(id, Relaxed);
        self.ids.count();
    }

    /// `None` for a slot that no live backend has taken.
    pub fn pid(&self) -> Option<i32> {
        Some(self.pid.load(Relaxed)).filter(|&pid| pid != 0)
    }

    pub fn database(&self) -> Oid {
        self.database.load(Relaxed).into()
    }

    pub fn last_id(&self) -> Option<i64> {
        (self.ids.own() > 0).then(|| self.last_id.load(Relaxed))
    }
}

static TAKEN: LockedCell<Option<&'static Slot>> = LockedCell::new(None);

/// The slot's count of IDs at the last `DISCARD`.
static DISCARDED: LockedCell<i64> = LockedCell::new(0);

/// The last ID of this session.
pub fn last_id() -> Option<i64> {
    TAKEN
        .get()
        .filter(|slot| slot.ids.own() > DISCARDED.get())?
        .last_id()
}

/// This backend's slot, which it takes at the first call.
pub fn own(all: &'static [Slot]) -> &'static Slot {
    TAKEN.get().unwrap_or_else(|| {
        let slot = &all[process::number()];
        for counter in [&slot.ids, &slot.waits, &slot.refusals] {
            counter.inherited.store(counter.total(), Relaxed);
        }
        process::at_exit(|| {
            TAKEN
                .get()
                .into_iter()
                .for_each(|slot| slot.pid.store(0, Relaxed))
        });
        slot.database.store(server::database().to_u32(), Relaxed);
        slot.pid.store(std::process::id() as i32, Relaxed);
        TAKEN.set(Some(slot));
        slot
    })
}

static ON_DISCARD: LockedCell<fn()> = LockedCell::new(|| ());

/// Has `forget` called whenever a session discards its sequences. It must raise no error.
pub fn on_discard(forget: fn()) {
    ON_DISCARD.set(forget);
}

/// A pool runs `DISCARD ALL` between clients. Like `currval`, the last ID must not outlive that.
pub fn watch_discard() {
    static EARLIER: LockedCell<pg_sys::ProcessUtility_hook_type> = LockedCell::new(None);

    // Every utility statement comes through here, and its errors must pass without pgrx's guard.
    unsafe extern "C-unwind" {
        fn standard_ProcessUtility(
            _: *mut pg_sys::PlannedStmt,
            _: *const c_char,
            _: bool,
            _: pg_sys::ProcessUtilityContext::Type,
            _: pg_sys::ParamListInfo,
            _: *mut pg_sys::QueryEnvironment,
            _: *mut pg_sys::DestReceiver,
            _: *mut pg_sys::QueryCompletion,
        );
    }

    unsafe extern "C-unwind" fn hook(
        plan: *mut pg_sys::PlannedStmt,
        query: *const c_char,
        read_only: bool,
        context: pg_sys::ProcessUtilityContext::Type,
        parameters: pg_sys::ParamListInfo,
        environment: *mut pg_sys::QueryEnvironment,
        receiver: *mut pg_sys::DestReceiver,
        completion: *mut pg_sys::QueryCompletion,
    ) {
        // SAFETY: passes the arguments on. This frame has no destructor for an error to skip.
        unsafe {
            let statement = (*plan).utilityStmt;
            let discards = pgrx::is_a(statement, pg_sys::NodeTag::T_DiscardStmt)
                && [DiscardMode::DISCARD_ALL, DiscardMode::DISCARD_SEQUENCES]
                    .contains(&(*statement.cast::<pg_sys::DiscardStmt>()).target);
            let run = EARLIER.get().unwrap_or(standard_ProcessUtility);
            run(
                plan,
                query,
                read_only,
                context,
                parameters,
                environment,
                receiver,
                completion,
            );
            if discards {
                DISCARDED.set(TAKEN.get().map_or(0, |slot| slot.ids.own()));
                ON_DISCARD.get()();
            }
        }
    }

    // SAFETY: called once in a process.
    unsafe {
        EARLIER.set(pg_sys::ProcessUtility_hook);
        pg_sys::ProcessUtility_hook = Some(hook);
    }
}
