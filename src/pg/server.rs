//! The running server. Each feature implements its `Host` on [`Server`].

use distid_logic::error::{Code, Result};
use distid_logic::host::{Clock, Wait};
use distid_logic::time::Micros;
use pgrx::guc::GucContext::Suset;
use pgrx::pg_sys::{self, Oid};

use super::guc::Setting;
use super::{clock, compat, process, unguarded};

static MAX_WAIT: Setting<i32> = Setting::number(c"distid.max_wait", 5_000);

pub struct Server;

impl Clock for Server {
    fn now(&self) -> Micros {
        clock::now()
    }

    fn steady(&self) -> Micros {
        clock::steady()
    }

    fn sleep(&self, span: Micros, wait: Wait) -> Result<()> {
        process::rest(span, compat::wait_event(wait));
        Ok(())
    }
}

pub(super) fn define_settings() {
    MAX_WAIT.define_span(
        c"Longest wait for the clock or the coordinator.",
        Suset,
        0..=i32::MAX,
    );
}

pub fn max_wait() -> Micros {
    MAX_WAIT.span()
}

pub fn database() -> Oid {
    // SAFETY: a plain global of this process.
    unsafe { pg_sys::MyDatabaseId }
}

pub fn is_standby() -> bool {
    // SAFETY: reads shared state only.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// The timeline of a server that is no standby.
pub fn timeline() -> u32 {
    // SAFETY: reads shared state only, which is fixed once recovery has ended.
    unsafe { pg_sys::GetWALInsertionTimeLine() }
}

#[inline]
pub fn is_read_only() -> bool {
    // SAFETY: a plain global of this process, which is always set on a standby.
    unsafe { pg_sys::XactReadOnly }
}

/// Lets `function` write where `nextval` could.
pub fn require_writable(function: &str) -> Result<()> {
    if is_read_only() {
        let (detail, hint) = if is_standby() {
            (
                "This server is a standby, and cannot reserve IDs on disk.",
                "Call it on the primary.",
            )
        } else {
            (
                "It writes to disk, as nextval() does.",
                "Call it in a read-write transaction.",
            )
        };
        let message = format!("cannot execute {function}() in a read-only transaction");
        return Err(Code::ReadOnly.error(message, detail, hint));
    }
    if unguarded::IsInParallelMode() {
        return Err(Code::Parallel.error(
            format!("cannot execute {function}() during a parallel operation"),
            "It writes to disk, as nextval() does.",
            "Mark the function that calls it PARALLEL UNSAFE.",
        ));
    }
    Ok(())
}
