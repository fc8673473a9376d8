//! One cache line of statistics for each backend.
//!
//! Only a slot's backend writes to it. Its counters never restart, so the server's totals are
//! their sums, whichever backends have come and gone.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicI64};

use pgrx::pg_sys;

use super::compat;
use super::server::Server;
use super::session::Local;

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

    pub fn last_id(&self) -> Option<i64> {
        (self.ids.own() > 0).then(|| self.last_id.load(Relaxed))
    }
}

static TAKEN: Local<Cell<Option<&'static Slot>>> = Local::new(Cell::new(None));

pub fn all(server: Server) -> &'static [Slot] {
    server.0.slots
}

/// This backend's slot, if it has asked for a snowflake.
pub fn taken() -> Option<&'static Slot> {
    TAKEN.get()
}

/// This backend's slot, which it takes at the first call.
pub fn own(server: Server) -> &'static Slot {
    unsafe extern "C-unwind" fn leave(_: c_int, _: pg_sys::Datum) {
        if let Some(slot) = taken() {
            slot.pid.store(0, Relaxed);
        }
    }

    taken().unwrap_or_else(|| {
        let slot = &all(server)[compat::backend_number()];
        for counter in [&slot.ids, &slot.waits, &slot.refusals] {
            counter.inherited.store(counter.total(), Relaxed);
        }
        // SAFETY: registers a callback that needs no argument, and reads a plain global.
        unsafe {
            pg_sys::on_shmem_exit(Some(leave), pg_sys::Datum::from(0));
            slot.pid.store(pg_sys::MyProcPid, Relaxed);
        }
        TAKEN.set(Some(slot));
        slot
    })
}
