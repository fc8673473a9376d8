//! A library for `LD_PRELOAD` that adds an offset to the clocks.
//!
//! libfaketime would read a file at each reading of the clock, which takes many times as long as
//! making a snowflake. It also leaves files in `/dev/shm` that stop a later process of the same ID.
//!
//! `time()` stays real. distid never calls it, but the checkpointer computes its sleep from it, and
//! fails an assertion after a step back of 25 days.

mod offset;

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_REALTIME_COARSE};
use libc::{clockid_t, timespec, timeval};

type ClockGettime = extern "C" fn(clockid_t, &mut timespec) -> c_int;

const SECOND: i64 = 1_000_000_000;

// The postmaster sets both up at its first reading, and its children inherit them.
static REAL: LazyLock<ClockGettime> = LazyLock::new(|| {
    // SAFETY: the C library has this function, with this signature.
    unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"clock_gettime".as_ptr())) }
});
static OFFSETS: LazyLock<&offset::Offsets> = LazyLock::new(|| {
    let path = std::env::var_os(offset::VARIABLE).expect("the name of the clock's file");
    offset::map(path.as_ref())
});

#[unsafe(no_mangle)]
pub extern "C" fn clock_gettime(clock: clockid_t, time: &mut timespec) -> c_int {
    let outcome = REAL(clock, time);
    let real = || time.tv_sec * SECOND + time.tv_nsec;
    let moved = match (clock, OFFSETS.stopped_at.load(Relaxed)) {
        (CLOCK_REALTIME | CLOCK_REALTIME_COARSE, 0) => real() + OFFSETS.wall.load(Relaxed),
        (CLOCK_REALTIME | CLOCK_REALTIME_COARSE, at) => at + OFFSETS.wall.load(Relaxed),
        (CLOCK_MONOTONIC, _) => real() + OFFSETS.monotonic.load(Relaxed),
        _ => return outcome,
    };
    (time.tv_sec, time.tv_nsec) = (moved / SECOND, moved % SECOND);
    outcome
}

#[unsafe(no_mangle)]
pub extern "C" fn gettimeofday(time: &mut timeval, _zone: *mut c_void) -> c_int {
    let mut now = timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    clock_gettime(CLOCK_REALTIME, &mut now);
    (time.tv_sec, time.tv_usec) = (now.tv_sec, now.tv_nsec / 1000);
    0
}
