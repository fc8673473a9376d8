//! Which worker IDs this session may use now.
//!
//! A worker ID can be taken away from a database, a role or the server, and given to another
//! server. So a session does not trust the settings that it started with: every [`RECHECK`] it
//! works out what a new session would get. Only its own `SET` overrides that.

use std::sync::Arc;

use distid_logic::coordinator::{RECHECK, Usage};
use distid_logic::error::Result;
use distid_logic::host::{Clock, Lock, Wait};
use distid_logic::layout::Layout;
use distid_logic::snowflake::Identity;
use distid_logic::snowflake::home::refuse_inherited;
use distid_logic::time::{MILLISECOND, Micros};
use distid_logic::workers::{Run, Worker, WorkerSet};
use pgrx::pg_sys::GucSource;

use super::settings::{self, AUTO_POOL, SHARD_IDS, WORKER_ID};
use super::{home, reloads};
use crate::pg::guc::TextSetting;
use crate::pg::invalidation::catalog_version;
use crate::pg::local::LockedCell;
use crate::pg::server::{self, Server};
use crate::pg::{clock, process, role_settings};
use crate::{citus, link};

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Server,
    Stored,
    Session,
    Citus,
}

/// An identity, and when it was looked up.
pub struct Resolved {
    pub identity: Identity,
    origins: [Origin; 2],
    /// Those of its worker IDs that came with a copy, once somebody has looked.
    pub inherited: WorkerSet,
    catalog_version: u64,
    at: Micros,
}

fn value(setting: &TextSetting, index: usize, stored: Option<String>) -> Result<(String, Origin)> {
    Ok(match (setting.source(), stored) {
        (GucSource::PGC_S_CLIENT.., _) => (setting.text(), Origin::Session),
        (_, Some(stored)) => (stored, Origin::Stored),
        // The stored value that this session started with is gone.
        (GucSource::PGC_S_GLOBAL.., None) => (setting.configured(), Origin::Server),
        _ => (reloads::server_value(setting, index)?, Origin::Server),
    })
}

impl Resolved {
    pub fn now(layout: &Layout) -> Result<Self> {
        let (catalog_version, at) = (catalog_version(), clock::steady());
        let [worker, shards] = role_settings::of_this_session([WORKER_ID.name, SHARD_IDS.name]);
        let (worker, shards) = (value(&WORKER_ID, 0, worker)?, value(&SHARD_IDS, 1, shards)?);
        let shard_ids = WorkerSet::shards(&shards.0, layout)?;
        if worker.1 == Origin::Stored {
            citus::require_unshared(WORKER_ID.name, &worker.0)?;
        }
        if shards.1 == Origin::Stored {
            citus::require_unshared(SHARD_IDS.name, &shards.0)?;
        }
        let worker = match citus::is_named_by(&worker.0) {
            true => (
                Some(Worker::Fixed(citus::worker_id(&shard_ids, layout)?)),
                Origin::Citus,
            ),
            false => (settings::parse_worker(&worker.0, layout)?, worker.1),
        };
        let with_pool =
            |kind| WorkerSet::pool(&AUTO_POOL.reloaded(), layout).map(|pool| (kind, pool));
        let identity = Identity {
            worker: worker.0,
            shards: shard_ids,
            coordinator: link::kind().map(with_pool).transpose()?,
        };
        Ok(Self {
            identity,
            origins: [worker.1, shards.1],
            inherited: WorkerSet::default(),
            catalog_version,
            at,
        })
    }

    #[inline]
    pub fn has_expired(&self) -> bool {
        clock::steady() - self.at > RECHECK
    }

    /// The worker IDs that a copy of this server would have too. Leases and Citus give it others.
    pub fn copyable(&self) -> WorkerSet {
        let own = (self.identity.worker).filter(|_| self.origins[0] != Origin::Citus);
        Usage::of(own, &self.identity.shards).fixed
    }

    /// The worker of `snowflake_next`, with or without its argument.
    pub fn worker(&self, shard: Option<i64>, layout: &Layout) -> Result<Worker> {
        let worker = match shard {
            None => self.identity.own().map_err(|mut error| {
                // The usual hint names a number, which is some node's group ID.
                if self.identity.worker.is_none() && citus::is_installed() {
                    error.hint =
                        "Set distid.worker_id = citus in each node's configuration, and reload."
                            .into();
                }
                error
            }),
            Some(id) => self.identity.shard(id, leased_worker(), layout),
        }?;
        match worker {
            Worker::Leased => link::require_usable()?,
            Worker::Fixed(id) => refuse_inherited(&self.inherited.within(Run::of(id)).collect())?,
        }
        Ok(worker)
    }

    /// Tells the background worker of the worker IDs that it cannot see for itself.
    fn report_use(&self) {
        let own = Usage::of(self.identity.worker, &WorkerSet::default());
        for (origin, usage) in self
            .origins
            .into_iter()
            .zip([own, Usage::of(None, &self.identity.shards)])
        {
            if origin != Origin::Server {
                let database = (origin == Origin::Stored).then(|| server::database().to_u32());
                link::SHARED
                    .get()
                    .state
                    .write(|state| state.uses.note(database, &usage, self.at));
            }
        }
        link::ensure_worker();
    }
}

pub fn leased_worker() -> Option<u32> {
    let state = &link::SHARED.existing()?.state;
    Some(state.read(|state| state.lease)?.worker)
}

/// The worker to issue under, and the identity that allows it.
pub fn resolve(shard: Option<i64>, layout: &Layout) -> Result<(Worker, Arc<Resolved>)> {
    static LAST: LockedCell<Option<Arc<Resolved>>> = LockedCell::new(None);
    let is_fresh = |last: &Arc<Resolved>| {
        last.catalog_version == catalog_version() && clock::steady() - last.at < RECHECK / 4
    };
    if let Some(last) = LAST.get().filter(is_fresh)
        && let Ok(worker) = last.worker(shard, layout)
    {
        return Ok((worker, last));
    }
    let mut resolved = Resolved::now(layout)?;
    if resolved.identity.worker.is_none()
        && resolved.origins[0] == Origin::Server
        && shard.is_none()
    {
        await_reload()?;
        resolved = Resolved::now(layout)?;
    }
    resolved.inherited = home::claim(&resolved.copyable())?;
    let (worker, resolved) = (resolved.worker(shard, layout)?, Arc::new(resolved));
    if resolved.identity.coordinator.is_some() {
        resolved.report_use();
    }
    // Before the layout is fixed, the next call may have another.
    LAST.set(settings::fixed_layout().map(|_| resolved.clone()));
    Ok((worker, resolved))
}

/// `pg_reload_conf()` returns before its signal arrives, and the first INSERT may come sooner.
fn await_reload() -> Result<()> {
    let until = clock::steady() + 200 * MILLISECOND;
    while !process::reload_is_pending()
        && clock::steady() < until
        && !WORKER_ID.configured().is_empty()
    {
        Server.sleep(20 * MILLISECOND, Wait::Clock)?;
    }
    Ok(())
}
