//! Finds out which worker IDs their database or role has given up.
//!
//! The coordinator's worker is in no database, and so cannot open `pg_db_role_setting`. Whenever a
//! stored worker ID lies idle and a catalog has changed, it has a short-lived worker read that.
//! If none can start, the ID counts as used until it lapses.

use std::sync::atomic::Ordering::SeqCst;

use distid_logic::coordinator::{RECHECK, Usage};
use distid_logic::host::Lock;
use distid_logic::layout::Layout;
use distid_logic::time::{MILLISECOND, Micros, SECOND};
use distid_logic::workers::WorkerSet;
use pgrx::bgworkers::{BackgroundWorker, BackgroundWorkerBuilder, SignalWakeFlags};
use pgrx::prelude::*;

use crate::link::SHARED;
use crate::pg::{catalog, clock, invalidation, process, report, role_settings};
use crate::snowflake::settings::{self, SHARD_IDS, WORKER_ID};

/// How long the next announcement waits for a review, so that it names nothing that is gone.
const PATIENCE: Micros = 200 * MILLISECOND;
const LONGEST_PAUSE: Micros = 30 * SECOND;

/// A bad value is for the sessions to report; global tags do not depend on it.
pub fn named_by(worker: &str, shards: &str, layout: &Layout) -> Usage {
    Usage::of(
        settings::parse_worker(worker, layout).unwrap_or_default(),
        &WorkerSet::shards(shards, layout).unwrap_or_default(),
    )
}

/// The coordinator's worker's side. All times are steady ones.
#[derive(Default)]
pub struct Reviews {
    /// The count of changes to the catalogs, and when it was first seen.
    changes: Option<(u64, Micros)>,
    /// When the last review was asked for, and how long the next one is put off.
    tried: Micros,
    pause: Micros,
}

impl Reviews {
    pub fn run_if_due(&mut self) {
        let shared = SHARED.get();
        let last_seen = || (shared.state).read(|state| state.uses.last_seen(clock::steady()));
        if clock::steady() < self.tried + self.pause
            || shared.is_reviewing.load(SeqCst)
            || last_seen().is_none()
        {
            return;
        }
        let count = BackgroundWorker::transaction(invalidation::count_in_server);
        self.changes.take_if(|(known, _)| *known != count);
        let (_, changed_at) = *self.changes.get_or_insert((count, clock::steady()));
        let is_in_doubt = || last_seen().is_some_and(|seen| seen < changed_at);
        let began = clock::steady();
        if !is_in_doubt() {
            return;
        }
        // Reviews that keep failing must not fill the log.
        let has_failed = shared.reviewed_at.load(SeqCst) < self.tried;
        let pause = if has_failed { 2 * self.pause } else { 0 };
        (self.tried, self.pause) = (began, pause.clamp(RECHECK, LONGEST_PAUSE));
        if BackgroundWorker::transaction(start) {
            while is_in_doubt() && clock::steady() < began + PATIENCE {
                process::rest(2 * MILLISECOND, pg_sys::PG_WAIT_EXTENSION);
            }
        }
    }
}

fn start() -> bool {
    let latest = (SHARED.get().state).read(|state| state.uses.latest_database());
    let Some(database) = catalog::open_database(latest) else {
        return false;
    };
    let started = BackgroundWorkerBuilder::new("distid worker ID review")
        .set_library("distid")
        .set_function("distid_review_uses")
        .set_argument(Some(database.into()))
        .enable_spi_access()
        .load_dynamic();
    if started.is_err() {
        report::warning(
            "distid could not find out which worker IDs were given up",
            "No slot is free for a background worker, so they stay announced for up to 10 minutes.",
            "Raise max_worker_processes, and restart.",
        );
    }
    started.is_ok()
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn distid_review_uses(database: pg_sys::Datum) {
    // A lock can keep it waiting, and others must not queue up behind it.
    if SHARED.get().is_reviewing.swap(true, SeqCst) {
        return;
    }
    process::at_exit(|| SHARED.get().is_reviewing.store(false, SeqCst));
    BackgroundWorker::attach_signal_handlers(SignalWakeFlags::empty());
    BackgroundWorker::connect_worker_to_spi_by_oid(Some((database.value() as u32).into()), None);
    process::use_read_committed();
    let Ok(layout) = settings::layout() else {
        return;
    };
    let now = clock::steady();
    let rows = BackgroundWorker::transaction(|| {
        role_settings::of_all_sessions([WORKER_ID.name, SHARD_IDS.name])
    });
    let named = rows.into_iter().map(|(database, values)| {
        let [worker, shards] = values.map(Option::unwrap_or_default);
        (database, named_by(&worker, &shards, &layout))
    });
    let named: Vec<_> = named.collect();
    (SHARED.get().state).write(|state| state.uses.review(now, &named));
    SHARED.get().reviewed_at.store(now, SeqCst);
}
