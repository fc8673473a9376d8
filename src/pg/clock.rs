//! The system's clocks, and PostgreSQL's timestamps.

use distid_logic::time::{Micros, SECOND};
use pgrx::pg_sys;

/// 2000-01-01, where PostgreSQL counts from.
const POSTGRES_EPOCH: Micros = 946_684_800 * SECOND;

#[cfg(target_os = "linux")]
const COARSE: libc::clockid_t = libc::CLOCK_REALTIME_COARSE;
#[cfg(not(target_os = "linux"))]
const COARSE: libc::clockid_t = libc::CLOCK_REALTIME;

// Declared here to spare the common call pgrx's error guard; it only returns a global.
unsafe extern "C" {
    safe fn GetCurrentStatementStartTimestamp() -> pg_sys::TimestampTz;
}

#[inline]
fn read(clock: libc::clockid_t) -> Micros {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: writes to `time` alone, and cannot fail for these clocks.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec * SECOND + (time.tv_nsec as u32 / 1000) as Micros
}

pub fn now() -> Micros {
    read(libc::CLOCK_REALTIME)
}

/// Several times cheaper than [`now`], and some milliseconds behind it.
#[inline]
pub fn coarse() -> Micros {
    read(COARSE)
}

pub fn steady() -> Micros {
    read(libc::CLOCK_MONOTONIC)
}

#[inline]
pub fn statement_start() -> Micros {
    GetCurrentStatementStartTimestamp() + POSTGRES_EPOCH
}

/// Infinity becomes `Micros::MAX`.
pub fn from_timestamp(timestamp: pg_sys::TimestampTz) -> Micros {
    timestamp.saturating_add(POSTGRES_EPOCH)
}

/// `Micros::MAX` becomes infinity. Every other moment from the year 1 on is a valid timestamp.
#[inline]
pub fn to_timestamp(moment: Micros) -> pg_sys::TimestampTz {
    if moment == Micros::MAX {
        moment
    } else {
        moment - POSTGRES_EPOCH
    }
}
