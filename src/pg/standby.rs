//! The wait for synchronous standbys.
//!
//! `SyncRepWaitForLSN` will not do: it follows the session's `synchronous_commit`, and on a cancel
//! it returns as if the standby had confirmed. So this watches the confirmed position itself.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64};

use distid_logic::error::Result;
use distid_logic::host::{Clock, Wait};
use distid_logic::time::MILLISECOND;
use pgrx::guc::GucContext;
use pgrx::pg_sys::{self, XLogRecPtr};

use super::guc::Setting;
use super::server::Server;
use super::{compat, process};

static WAIT_FOR_STANDBY: Setting<bool> = Setting::switch(c"distid.wait_for_standby", true);

pub fn define_settings() {
    let about = c"Uses reserved IDs only once the synchronous standbys have confirmed them.";
    WAIT_FOR_STANDBY.define_switch(about, GucContext::Sighup);
}

/// The position that the synchronous standbys have flushed; `None` if we wait for none.
fn confirmed() -> Option<XLogRecPtr> {
    // SAFETY: both fields are in shared memory, aligned, and written in one piece. The status byte
    // is found by position because minor releases have renamed it.
    let (flushed, status) = unsafe {
        if pg_sys::max_wal_senders == 0 {
            return None;
        }
        let positions = &raw mut (*pg_sys::WalSndCtl).lsn;
        let flushed = positions
            .cast::<u64>()
            .add(pg_sys::SYNC_REP_WAIT_FLUSH as usize);
        (
            AtomicU64::from_ptr(flushed).load(SeqCst),
            AtomicU8::from_ptr(positions.add(1).cast()).load(SeqCst),
        )
    };
    // The shared status follows a reload even while this backend is in the middle of a statement.
    let version = process::setting(c"server_version_num").parse().unwrap_or(0);
    compat::standbys_defined(status, version, process::reload_is_pending())
        .unwrap_or_else(|| !process::setting(c"synchronous_standby_names").is_empty())
        .then_some(flushed)
        .filter(|_| WAIT_FOR_STANDBY.is_on())
}

/// Whether we wait for more standbys than are connected.
pub fn is_away() -> bool {
    // SAFETY: reads this process's parsed setting, and gets a list in the current memory context.
    confirmed().is_some()
        && unsafe {
            let needed = pg_sys::SyncRepConfig
                .as_ref()
                .map_or(1, |config| config.num_sync);
            pg_sys::SyncRepGetCandidateStandbys(&mut std::ptr::null_mut()) < needed
        }
}

/// Whether we wait for standbys, and enough are connected.
pub fn is_present() -> bool {
    confirmed().is_some() && !is_away()
}

/// Whether the standbys have the WAL up to `lsn`. A cancel ends a `wait` for that with an error.
pub fn confirm(lsn: XLogRecPtr, wait: bool) -> Result<bool> {
    // With no standby, the commit flushes it. Waking the WAL writer would make that wait for a second sync.
    if confirmed().is_none() {
        return Ok(true);
    }
    // SAFETY: the position is that of a record in this server's WAL.
    unsafe { pg_sys::XLogFlush(lsn) };
    let mut pause = MILLISECOND;
    while confirmed().is_some_and(|flushed| flushed < lsn) {
        if !wait {
            return Ok(false);
        }
        Server.sleep(pause, Wait::Standby)?;
        pause = (pause + pause / 8).min(50 * MILLISECOND);
    }
    Ok(true)
}
