//! Keeps a session that has missed a reload from using a worker ID that the reload took away.
//!
//! An idle session takes in a reload only at its next statement, and reads the files as they are
//! then. If they have an error by that time, it keeps its old values for good. So after each signal
//! to reload, a session compares its values with the files. If they do not agree, either it has
//! missed a reload or the server has not had one. Only a new process can tell, since that inherits
//! the postmaster's values, so the session starts one.
//! Failing on any broken file would be simpler, but a typo elsewhere would then stop all inserts.
//!
//! Processes publish the values that they have, and one that differs must show that its own are the newer.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::SeqCst;

use distid_logic::coordinator::RECHECK;
use distid_logic::error::{Code, Error, Result};
use distid_logic::host::{Clock, Lock, Wait};
use distid_logic::time::MILLISECOND;
use pgrx::bgworkers::{BackgroundWorkerBuilder, BgWorkerStartTime};
use pgrx::prelude::*;
use rustc_hash::FxBuildHasher;

use super::settings::{SHARD_IDS, WORKER_ID};
use super::shared::SHARED;
use crate::pg::guc::TextSetting;
use crate::pg::local::LockedCell;
use crate::pg::server::{self, Server};
use crate::pg::{clock, process, reload_signal};

/// The server-wide value of a setting. `index` is its place in [`super::shared::Shared::published`].
pub fn server_value(setting: &TextSetting, index: usize) -> Result<String> {
    let pending = process::reload_is_pending().then(|| setting.in_files());
    let (own, loaded_at) = match pending.flatten() {
        // A value that was read for a pending reload is as new as the present.
        Some(value) => (value, clock::to_timestamp(clock::now())),
        None => {
            let own = setting.reloaded();
            settle_doubt(setting, index, &own)?;
            (own, process::reload_time())
        }
    };
    match newer_than(&own, loaded_at, index) {
        None => Ok(own),
        Some(published) => match setting.in_files() {
            Some(value) if value == own || hash(&value) == published => Ok(value),
            _ => Err(missed(setting, "has missed")),
        },
    }
}

fn hash(value: &str) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// Publishes this process's value, or gives the hash of another one that is at least as new.
fn newer_than(own: &str, loaded_at: i64, index: usize) -> Option<u64> {
    let all = &SHARED.get().published;
    let current = |entry: Option<(u64, i64)>| entry.filter(|&(_, at)| at >= loaded_at);
    let (published, _) = current(all.read(|all| all[index])).unwrap_or_else(|| {
        all.write(|all| *all[index].insert(current(all[index]).unwrap_or((hash(own), loaded_at))))
    });
    (published != hash(own)).then_some(published)
}

fn missed(setting: &TextSetting, verb: &str) -> Box<Error> {
    Code::NotReady.error(
        format!(
            "this session {verb} a change of {}",
            setting.name.to_string_lossy()
        ),
        "A configuration file has an error, or has changed since the server read it.",
        "Correct what pg_file_settings shows, and run SELECT pg_reload_conf();",
    )
}

/// Has the postmaster's values published, if this session may lack them.
fn settle_doubt(setting: &TextSetting, index: usize, own: &str) -> Result<()> {
    /// For each setting, the count of signals up to which there is no doubt.
    static SETTLED: [LockedCell<Option<u64>>; 2] = [const { LockedCell::new(None) }; 2];

    // A process this young has had the postmaster's values for all of its life.
    if (0..RECHECK).contains(&(clock::now() - process::started_at())) {
        return Ok(());
    }
    let signals = Some(reload_signal::count());
    if SETTLED[index].get() == signals {
        return Ok(());
    }
    if setting.in_files().as_deref() == Some(own) {
        SETTLED[index].set(signals);
        return Ok(());
    }
    let until = clock::steady() + server::max_wait();
    while !ask_postmaster() {
        if clock::steady() >= until {
            let mut error = missed(setting, "may have missed");
            error.detail += " No background worker could be started to find out.";
            return Err(error);
        }
        Server.sleep(20 * MILLISECOND, Wait::Clock)?;
    }
    SETTLED.iter().for_each(|settled| settled.set(signals));
    Ok(())
}

fn ask_postmaster() -> bool {
    let answers = SHARED.get().answers;
    let before = answers.load(SeqCst);
    let worker = BackgroundWorkerBuilder::new("distid settings check")
        .set_library("distid")
        .set_function("distid_publish_settings")
        .enable_shmem_access(None)
        .set_start_time(BgWorkerStartTime::ConsistentState)
        .set_notify_pid(std::process::id() as i32)
        .load_dynamic();
    worker.is_ok_and(|worker| worker.wait_for_shutdown().is_ok()) && answers.load(SeqCst) != before
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn distid_publish_settings(_argument: pg_sys::Datum) {
    for (index, setting) in [&WORKER_ID, &SHARD_IDS].into_iter().enumerate() {
        newer_than(&setting.text(), process::reload_time(), index);
    }
    SHARED.get().answers.fetch_add(1, SeqCst);
}
