//! This process: its sleeps, and the life of a background worker.

use std::ffi::{CStr, c_int};

use distid_logic::time::{MILLISECOND, Micros};
use pgrx::pg_sys;

use super::{clock, compat};

/// Sleeps until `span` is over or the latch is set. Exits if the postmaster has died, and raises a
/// cancel as an error.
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
    pgrx::check_for_interrupts!();
}

/// This process's number, which is below [`count`].
pub fn number() -> usize {
    compat::backend_number()
}

pub fn count() -> usize {
    // SAFETY: a plain global, which is settled when the server starts.
    unsafe { pg_sys::MaxBackends as usize }
}

/// Ends the [`rest`] of the process with this number.
pub fn wake(number: usize) {
    assert!(number < count());
    // SAFETY: PGPROCs are never freed, and a stray wake-up harms no process.
    unsafe { pg_sys::SetLatch(&raw mut (*(*pg_sys::ProcGlobal).allProcs.add(number)).procLatch) };
}

/// Runs `work`, which must not fail, as the process exits and while it still has shared memory.
pub fn at_exit(work: fn()) {
    unsafe extern "C-unwind" fn run(_: c_int, work: pg_sys::Datum) {
        // SAFETY: this is the function that was passed below.
        unsafe { std::mem::transmute::<usize, fn()>(work.value())() }
    }
    // SAFETY: registers a callback.
    unsafe { pg_sys::before_shmem_exit(Some(run), pg_sys::Datum::from(work as usize)) };
}

/// Straight from the system, for values that all backends share.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: writes `N` bytes.
    if !unsafe { pg_sys::pg_strong_random(bytes.as_mut_ptr().cast(), N) } {
        pgrx::FATAL!("distid could not get random bytes from the system");
    }
    bytes
}

/// This process's value of a setting; empty if there is none.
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

/// For a background worker, whose transactions could otherwise wait for a safe snapshot.
pub fn use_read_committed() {
    let (name, value) = (c"default_transaction_isolation", c"read committed");
    let (context, source) = (
        pg_sys::GucContext::PGC_SUSET,
        pg_sys::GucSource::PGC_S_OVERRIDE,
    );
    // SAFETY: both texts are copied.
    unsafe { pg_sys::SetConfigOption(name.as_ptr(), value.as_ptr(), context, source) };
}

/// When this process last applied the configuration files.
pub fn reload_time() -> i64 {
    // SAFETY: a plain global of this process.
    unsafe { pg_sys::PgReloadTime }
}

pub fn started_at() -> Micros {
    // SAFETY: a plain global of this process.
    clock::from_timestamp(unsafe { pg_sys::MyStartTimestamp })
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
    // DROP DATABASE waits for every process to pass here.
    pgrx::check_for_interrupts!();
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
