//! Which worker IDs the settings let a session use.

use crate::coordinator::{CoordinatorKind, Usage};
use crate::error::{Code, Error, Result};
use crate::layout::Layout;
use crate::workers::{self, Worker, WorkerSet};

#[derive(Debug, PartialEq)]
pub struct Identity {
    pub worker: Option<Worker>,
    pub shards: WorkerSet,
    /// The kind of coordinator, and the pool that `auto` draws from.
    pub coordinator: Option<(CoordinatorKind, WorkerSet)>,
}

impl Identity {
    /// The worker of `snowflake_next()`.
    pub fn own(&self) -> Result<Worker> {
        let worker = self.worker.ok_or_else(|| {
            Code::NotReady.error(
                "no worker ID is set",
                "distid.worker_id is empty, and a guessed one could be another server's.",
                "Give each server its own. As a superuser, run: LOAD 'distid'; \
                 ALTER SYSTEM SET distid.worker_id = 1; SELECT pg_reload_conf();",
            )
        })?;
        self.permit(worker)
    }

    /// The worker of `snowflake_next(worker_id)`, given the worker ID that is leased, if any.
    pub fn shard(&self, worker_id: i64, leased: Option<u32>, layout: &Layout) -> Result<Worker> {
        let id = workers::checked(worker_id, layout)?;
        if self.worker == Some(Worker::Fixed(id)) || self.shards.contains(id) {
            self.permit(Worker::Fixed(id))
        } else if self.worker == Some(Worker::Leased) && leased == Some(id) {
            self.permit(Worker::Leased)
        } else {
            Err(self.not_ours(worker_id))
        }
    }

    pub fn not_ours(&self, worker_id: i64) -> Box<Error> {
        Code::BadArgument.error(
            format!("worker ID {worker_id} does not belong to this server"),
            format!(
                "distid.worker_id and distid.shard_ids name \"{}\" here.",
                self.usage().fixed
            ),
            "Write to the server that has this shard. While a shard is being moved, none has it: \
             finish the move. Only a new shard's ID belongs in distid.shard_ids here.",
        )
    }

    pub fn usage(&self) -> Usage {
        Usage::of(self.worker, &self.shards)
    }

    fn permit(&self, worker: Worker) -> Result<Worker> {
        let no_leases = |detail: &str| {
            Code::NotReady.error(
                "worker ID \"auto\" needs a PostgreSQL coordinator",
                detail,
                "Name a PostgreSQL database that has distid: LOAD 'distid'; ALTER SYSTEM SET \
                 distid.coordinator = 'host=... dbname=...'; SELECT pg_reload_conf(); Or set a \
                 fixed distid.worker_id.",
            )
        };
        match (worker, &self.coordinator) {
            (Worker::Leased, None) => Err(no_leases("distid.coordinator is empty.")),
            (Worker::Leased, Some((CoordinatorKind::Redis, _))) => {
                Err(no_leases("distid.coordinator names Redis, which serves global tags only."))
            }
            (Worker::Fixed(id), Some((_, pool))) if pool.contains(id) => Err(Code::BadArgument.error(
                format!("fixed worker ID {id} lies inside distid.auto_pool"),
                format!("The pool is \"{pool}\", and a coordinator may lease any ID in it."),
                "Choose a worker ID outside the pool, or change distid.auto_pool on all servers.",
            )),
            _ => Ok(worker),
        }
    }
}
