//! This process: its sleeps, and the life of a background worker.

use std::ffi::{CStr, c_int};

use distid_logic::time::{MILLISECOND, Micros};
use pgrx::pg_sys;

/// Sleeps until `span` is over or the latch is set. Exits if the postmaster has died.
pub fn rest(span: Micros, wait_event: u32) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: waits on this process's own latch.
    unsafe {
        pg_sys::WaitLatch(
            pg_sys::MyLatch,
            events as c_int,
            (span + MILLISECOND - 1) / MILLISECOND,
            wait_event,
        );
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
}

/// A setting of PostgreSQL's own.
pub fn setting(name: &CStr) -> String {
    // SAFETY: the value is copied before anything can change it.
    unsafe {
        let value = pg_sys::GetConfigOption(name.as_ptr(), true, false);
        if value.is_null() {
            String::new()
        } else {
            CStr::from_ptr(value).to_string_lossy().into_owned()
        }
    }
}

pub fn reload_is_pending() -> bool {
    // SAFETY: a flag that a signal handler sets.
    unsafe { (&raw const pg_sys::ConfigReloadPending).read_volatile() != 0 }
}

pub fn shutdown_is_pending() -> bool {
    // SAFETY: a flag that a signal handler sets.
    unsafe { (&raw const pg_sys::ShutdownRequestPending).read_volatile() != 0 }
}

/// Exits if the postmaster has died, and leaves the latch as it is.
pub fn exit_if_orphaned() {
    let events = pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: waits for no time, and on no latch.
    unsafe {
        pg_sys::WaitLatch(
            pg_sys::MyLatch,
            events as c_int,
            0,
            pg_sys::PG_WAIT_EXTENSION,
        )
    };
}

pub fn reload() {
    // SAFETY: for a background worker, between its rounds.
    unsafe {
        (&raw mut pg_sys::ConfigReloadPending).write_volatile(0);
        pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
    }
}

/// Starts a thread that takes no signal. It must never call PostgreSQL.
pub fn spawn_thread(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    // SAFETY: the sets are plain data, and the mask is put back at once.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = std::thread::Builder::new().spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned.map(drop)
    }
}

/// Makes this process skip the C library's exit handlers, which would free OpenSSL's state under
/// a thread that is still using it. PostgreSQL has left shared memory by then.
pub fn exit_without_handlers() {
    unsafe extern "C-unwind" fn leave(code: c_int, _: pg_sys::Datum) {
        // SAFETY: ends the process.
        unsafe { libc::_exit(code) }
    }
    // SAFETY: registers a callback that needs no argument.
    unsafe { pg_sys::on_proc_exit(Some(leave), pg_sys::Datum::from(0)) };
}

/// Ends a background worker so that the postmaster starts it again, unless it is shutting down.
pub fn exit_for_restart() {
    // SAFETY: the ordinary way out of a PostgreSQL process.
    unsafe { pg_sys::proc_exit(1) }
}

/// The name of this machine.
pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: writes within the buffer, whose last byte stays zero.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
