//! The running server, as the rules see it.

use std::sync::atomic::Ordering::SeqCst;

use distid_logic::error::{Code, Result};
use distid_logic::host::{Event, Host, Wait};
use distid_logic::shared::{Atomics, State};
use distid_logic::time::{Micros, show_moment};
use distid_logic::uuids::{Origin, RisingClock};
use pgrx::pg_sys::{self, LWLockMode};

use super::shmem::{self, Shared};
use super::{clock, compat, process, report, settings, slots};

#[derive(Clone, Copy)]
pub struct Server(pub(super) &'static Shared);

impl Server {
    #[inline]
    pub fn get() -> Result<Self> {
        shmem::shared().map(Self).ok_or_else(|| {
            Code::NotReady.error(
                "distid is not in shared_preload_libraries",
                "It keeps its state in shared memory, which is set up when the server starts.",
                "Add shared_preload_libraries = 'distid' to postgresql.conf, and restart the server.",
            )
        })
    }

    /// The server, if `function` may write here and now, as `nextval` would.
    pub fn for_writing(function: &str) -> Result<Self> {
        let server = Self::get()?;
        if is_read_only() {
            // SAFETY: reads shared state only.
            let (detail, hint) = if unsafe { pg_sys::RecoveryInProgress() } {
                (
                    "This server is a standby, and cannot make a reserve durable.",
                    "Call it on the primary.",
                )
            } else {
                (
                    "It writes a durable mark, as nextval() does.",
                    "Call it in a read-write transaction.",
                )
            };
            let message = format!("cannot execute {function}() in a read-only transaction");
            return Err(Code::ReadOnly.error(message, detail, hint));
        }
        // SAFETY: only raises an error, where a wrapper was wrongly marked PARALLEL SAFE.
        unsafe { pg_sys::PreventCommandIfParallelMode(c"a distid generator".as_ptr()) };
        Ok(server)
    }

    pub fn gregorian_clock(self) -> &'static RisingClock {
        &self.0.gregorian_clock
    }

    pub fn unix_clock(self) -> &'static RisingClock {
        &self.0.unix_clock
    }

    #[inline]
    pub fn origin(self) -> Result<Origin> {
        // There is none only if the setting is invalid, and parsing it again gives the reason.
        self.0
            .origin
            .map_or_else(|| settings::uuid_node().map(|_| unreachable!()), Ok)
    }

    /// Makes this process the one that [`Host::wake_courier`] wakes.
    pub fn become_courier(self) {
        // SAFETY: a background worker's latch is in its PGPROC, which stays in shared memory.
        self.0
            .courier_latch
            .store(unsafe { pg_sys::MyLatch }, SeqCst);
    }

    fn locked<R>(&self, mode: LWLockMode::Type, work: impl FnOnce(*mut State) -> R) -> R {
        // SAFETY: the lock is ours and initialised. Should `work` panic, the abort releases it.
        unsafe { pg_sys::LWLockAcquire(self.0.lock, mode) };
        let result = work(self.0.state.get());
        // SAFETY: acquired above.
        unsafe { pg_sys::LWLockRelease(self.0.lock) };
        result
    }
}

#[inline]
pub(super) fn is_read_only() -> bool {
    // SAFETY: a plain global of this process, which is always set on a standby.
    unsafe { pg_sys::XactReadOnly }
}

impl Host for Server {
    #[inline]
    fn atomics(&self) -> &Atomics {
        &self.0.atomics
    }

    fn read<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        // SAFETY: the shared lock keeps writers out.
        self.locked(LWLockMode::LW_SHARED, |state| look(unsafe { &*state }))
    }

    fn write<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        self.locked(LWLockMode::LW_EXCLUSIVE, |state| {
            // SAFETY: the exclusive lock keeps everyone else out.
            change(unsafe { &mut *state })
        })
    }

    fn now(&self) -> Micros {
        clock::now()
    }

    fn steady(&self) -> Micros {
        clock::steady()
    }

    fn sleep(&self, span: Micros, wait: Wait) -> Result<()> {
        process::rest(span, compat::wait_event(wait));
        pgrx::check_for_interrupts!();
        Ok(())
    }

    fn note(&self, event: Event) {
        match event {
            Event::Waited => slots::own(*self).waits.count(),
            Event::ClockRefused => slots::own(*self).refusals.count(),
            Event::LastYear(end) => report::warning(
                "the snowflake layout runs out within a year",
                &format!("No ID can be issued from {} on.", show_moment(end)),
                "Set distid.layout to one with more time bits whose IDs are larger, restart, and \
                 call snowflake_accept_layout() in each database.",
            ),
        }
    }

    fn wake_courier(&self) {
        let latch = self.0.courier_latch.load(SeqCst);
        if !latch.is_null() {
            // SAFETY: PGPROCs are never freed, and a stray wake-up harms no process.
            unsafe { pg_sys::SetLatch(latch) };
        }
    }
}
