//! The wait for synchronous standbys.
//!
//! `SyncRepWaitForLSN` will not do: it follows the session's `synchronous_commit`, and on a cancel
//! it returns as if the standby had confirmed. So this watches the confirmed position itself.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64};

use distid_logic::error::Result;
use distid_logic::host::{Host, Wait};
use distid_logic::time::MILLISECOND;
use pgrx::pg_sys::{self, XLogRecPtr};

use super::server::Server;
use super::{compat, process, settings};

/// The position that the synchronous standbys have flushed; `None` if none are configured.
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
}

/// Passes this process's `distid.wait_for_standby` on to the calls that are waiting already.
pub fn publish_setting(server: Server) {
    server
        .0
        .standby_waived
        .store(!settings::wait_for_standby(), SeqCst);
}

/// Lasts as a commit's wait would. A cancel ends it with an error.
pub fn await_confirmation(lsn: XLogRecPtr) -> Result<()> {
    if !settings::wait_for_standby() {
        return Ok(());
    }
    let (server, mut pause) = (Server::get()?, MILLISECOND);
    // Only a backend that has yet to take in a reload can be behind the background worker.
    let waived = || process::reload_is_pending() && server.0.standby_waived.load(SeqCst);
    while !waived() && confirmed().is_some_and(|flushed| flushed < lsn) {
        server.sleep(pause, Wait::Standby)?;
        pause = (pause + pause / 8).min(50 * MILLISECOND);
    }
    Ok(())
}
