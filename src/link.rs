//! This server's link to its coordinator: the state that the generators share with the background
//! worker, and the start of that worker.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64};
use std::time::Duration;

use distid_logic::coordinator::{CoordinatorKind, CoordinatorState, Link};
use distid_logic::error::Result;
use distid_logic::host::Lock;
use distid_logic::time::SECOND;
use pgrx::bgworkers::{BackgroundWorkerBuilder, BgWorkerStartTime};
use pgrx::guc::{GucContext, GucFlags};
use pgrx::pg_sys;

use crate::password;
use crate::pg::guc::{self, Setting, TextSetting};
use crate::pg::server::{self, Server};
use crate::pg::shmem::{Locked, Segment};
use crate::pg::{clock, invalidation, process};

/// May hold a password.
pub static COORDINATOR: TextSetting = Setting::string(c"distid.coordinator", c"");

pub struct Shared {
    pub state: Locked<CoordinatorState>,
    /// The background worker's process number plus one; 0 while none runs.
    worker: &'static AtomicI32,
    /// The steady time before which no other worker is started.
    next_start: &'static AtomicI64,
    /// Whether a process is reviewing the worker IDs of databases and roles.
    pub is_reviewing: &'static AtomicBool,
    /// The steady time of the last review that succeeded.
    pub reviewed_at: &'static AtomicI64,
}

// SAFETY: the parts are fixed, and hold no pointers.
pub static SHARED: Segment<Shared> = unsafe {
    Segment::new(
        0,
        c"distid coordinator",
        size_of::<CoordinatorState>,
        |block| Shared {
            state: block.locked(|| CoordinatorState::new(u128::from_ne_bytes(process::random()))),
            worker: block.value(AtomicI32::default),
            next_start: block.value(AtomicI64::default),
            is_reviewing: block.value(AtomicBool::default),
            reviewed_at: block.value(AtomicI64::default),
        },
    )
};

impl Lock<CoordinatorState> for Server {
    fn read<R>(&self, look: impl FnOnce(&CoordinatorState) -> R) -> R {
        SHARED.get().state.read(look)
    }

    fn write<R>(&self, change: impl FnOnce(&mut CoordinatorState) -> R) -> R {
        SHARED.get().state.write(change)
    }
}

impl Link for Server {
    fn has_state(&self) -> bool {
        SHARED.existing().is_some()
    }

    fn wake(&self) {
        match SHARED.get().worker.load(SeqCst) {
            0 => ensure_worker(),
            worker => process::wake(worker as usize - 1),
        }
    }
}

pub fn kind() -> Option<CoordinatorKind> {
    CoordinatorKind::of(&COORDINATOR.reloaded())
}

/// For a call that needs the coordinator.
pub fn require_usable() -> Result<()> {
    password::require_hidden(&COORDINATOR.reloaded())
}

pub fn init() {
    // No check hook, whose refusal would repeat a password.
    let about = c"Coordinator: a libpq connection string or URI, or a redis:// URL.";
    COORDINATOR.define_with_hook(
        about,
        GucContext::Sighup,
        GucFlags::SUPERUSER_ONLY,
        None,
        on_change,
    );
    if guc::is_preloaded() && !COORDINATOR.text().is_empty() {
        worker().load();
    }
}

/// With preloading, a reload that names a coordinator starts the worker. The checkpointer sees to
/// that, since it is one process that always runs.
extern "C-unwind" fn on_change(address: *const c_char, _: *mut c_void) {
    invalidation::invalidate();
    // SAFETY: a plain global, and the new value, which is null or a C string.
    let is_ours = unsafe {
        pg_sys::MyBackendType == pg_sys::BackendType::B_CHECKPOINTER
            && !address.is_null()
            && !CStr::from_ptr(address).is_empty()
    };
    if is_ours && COORDINATOR.get().is_none_or(|old| old.is_empty()) {
        drop(worker().load_dynamic());
    }
}

fn worker() -> BackgroundWorkerBuilder {
    BackgroundWorkerBuilder::new("distid coordinator client")
        .set_library("distid")
        .set_function("distid_courier")
        .enable_spi_access()
        .set_start_time(BgWorkerStartTime::RecoveryFinished)
        .set_restart_time(Some(Duration::from_secs(1)))
}

/// Starts the background worker if there is a coordinator and none runs. Does not wait for it.
pub fn ensure_worker() {
    let (shared, now) = (SHARED.get(), clock::steady());
    if shared.worker.load(SeqCst) != 0 || kind().is_none() || server::is_standby() {
        return;
    }
    let postpone = |next| (next <= now).then_some(now + SECOND);
    if shared
        .next_start
        .fetch_update(SeqCst, SeqCst, postpone)
        .is_ok()
        && worker().load_dynamic().is_err()
    {
        let cause = "no slot is free for distid's background worker; raise max_worker_processes and restart";
        shared.state.write(|state| state.note_failure(cause));
    }
}

/// Makes this process the background worker until it exits. False if another one is.
pub fn become_worker() -> bool {
    let is_first = SHARED
        .get()
        .worker
        .compare_exchange(0, process::number() as i32 + 1, SeqCst, SeqCst)
        .is_ok();
    if is_first {
        process::at_exit(|| SHARED.get().worker.store(0, SeqCst));
    }
    is_first
}
