//! Which worker IDs a server uses, and so must announce or keep leased.
//!
//! The client sees only the server-wide settings. Sessions whose settings come from a database,
//! a role or a `SET` tell it of theirs.

use arrayvec::ArrayVec;

use crate::time::{MINUTE, Micros, SECOND};
use crate::workers::{Run, Worker, WorkerSet};

/// A session that draws snowflakes looks its settings up again this often.
pub const RECHECK: Micros = SECOND / 2;
/// How long a session's worker ID counts as used after its last use.
const REMEMBER: Micros = 10 * MINUTE;

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub fixed: WorkerSet,
    pub leased: bool,
}

impl Usage {
    pub fn of(worker: Option<Worker>, shards: &WorkerSet) -> Self {
        let own = worker.and_then(Worker::fixed).map(Run::of);
        Self {
            fixed: shards.runs().iter().copied().chain(own).collect(),
            leased: worker == Some(Worker::Leased),
        }
    }

    pub fn with(&self, other: &Self) -> Self {
        Self {
            fixed: self
                .fixed
                .runs()
                .iter()
                .chain(other.fixed.runs())
                .copied()
                .collect(),
            leased: self.leased || other.leased,
        }
    }
}

#[derive(Clone, Copy)]
struct Use {
    /// The database, for a stored setting; `None` for a `SET`.
    database: Option<u32>,
    /// `None` for the leased worker ID.
    workers: Option<Run>,
    at: Micros,
}

#[derive(Clone, Default)]
pub struct Uses(ArrayVec<Use, { if cfg!(test) { 4 } else { 1024 } }>);

impl Uses {
    pub fn note(&mut self, database: Option<u32>, usage: &Usage, at: Micros) {
        let fixed = usage.fixed.runs().iter().copied().map(Some);
        for workers in fixed
            .take(self.0.capacity())
            .chain(usage.leased.then_some(None))
        {
            self.0
                .retain(|old| (old.database, old.workers) != (database, workers));
            if self.0.is_full() {
                self.0.remove(0);
            }
            self.0.push(Use {
                database,
                workers,
                at,
            });
        }
    }

    /// `server`, and what sessions have used lately. `stored` gives all that the stored settings of
    /// a database name now, if that can be read. Anything else is out of use after [`RECHECK`].
    pub fn added_to(
        &self,
        server: Usage,
        now: Micros,
        mut stored: impl FnMut(u32) -> Option<Usage>,
    ) -> Usage {
        let (mut runs, mut leased) = (server.fixed.runs().to_vec(), server.leased);
        for used in self.0.iter().filter(|used| now - used.at < REMEMBER) {
            let database = used.database.filter(|_| now - used.at > 2 * RECHECK);
            match (used.workers, database.and_then(&mut stored)) {
                (None, named) => leased |= named.is_none_or(|named| named.leased),
                (Some(run), None) => runs.push(run),
                (Some(run), Some(named)) => runs.extend(named.fixed.within(run)),
            }
        }
        Usage {
            fixed: runs.into_iter().collect(),
            leased,
        }
    }
}
