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
}

#[derive(Clone, Copy)]
struct Use {
    /// The database, for a stored setting; `None` for a `SET`.
    database: Option<u32>,
    /// `None` for the leased worker ID.
    workers: Option<Run>,
    at: Micros,
    /// When its setting was last read, by a session or for a review.
    seen: Micros,
}

impl Use {
    /// Whether it comes from a stored setting, which any session would by now have read again.
    fn is_idle(&self, now: Micros) -> bool {
        self.database.is_some() && (2 * RECHECK..REMEMBER).contains(&(now - self.at))
    }
}

#[derive(Default)]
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
            self.push(Use {
                database,
                workers,
                at,
                seen: at,
            });
        }
    }

    fn push(&mut self, used: Use) {
        if self.0.is_full() {
            self.0.remove(0);
        }
        self.0.push(used);
    }

    /// When the setting of every idle use had last been read; `None` if there is no such use.
    pub fn last_seen(&self, now: Micros) -> Option<Micros> {
        let idle = self.0.iter().filter(|used| used.is_idle(now));
        idle.map(|used| used.seen).min()
    }

    /// The database that last drew under a stored setting.
    pub fn latest_database(&self) -> Option<u32> {
        self.0.iter().rev().find_map(|used| used.database)
    }

    /// Keeps of the idle uses what is still `stored`, which was read after `now`. That has the
    /// database of each setting, or 0 for all.
    pub fn review(&mut self, now: Micros, stored: &[(u32, Usage)]) {
        for used in self.0.take() {
            if !used.is_idle(now) {
                self.push(used);
                continue;
            }
            let mut named = stored.iter().filter_map(|(database, usage)| {
                (*database == 0 || Some(*database) == used.database).then_some(usage)
            });
            let used = Use { seen: now, ..used };
            match used.workers {
                Some(run) => {
                    let kept: WorkerSet = named.flat_map(|usage| usage.fixed.within(run)).collect();
                    for workers in kept.runs().iter().copied().map(Some) {
                        self.push(Use { workers, ..used });
                    }
                }
                None if named.any(|usage| usage.leased) => self.push(used),
                None => {}
            }
        }
    }

    /// `server`, and what sessions have used lately.
    pub fn added_to(&self, server: Usage, now: Micros) -> Usage {
        let lately = self.0.iter().filter(|used| now - used.at < REMEMBER);
        let runs = lately.clone().filter_map(|used| used.workers);
        Usage {
            fixed: runs.chain(server.fixed.runs().iter().copied()).collect(),
            leased: server.leased || lately.clone().any(|used| used.workers.is_none()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixed(workers: impl IntoIterator<Item = u32>) -> Usage {
        Usage {
            fixed: workers.into_iter().map(Run::of).collect(),
            leased: false,
        }
    }

    #[test]
    fn review_keeps_what_is_stored_recent_or_set_by_a_session() {
        let (mut uses, now) = (Uses::default(), MINUTE);
        uses.note(Some(1), &fixed(10..=14), 0);
        uses.note(None, &fixed([20]), 0);
        uses.note(Some(1), &fixed([30]), now - RECHECK);
        assert_eq!(uses.last_seen(now), Some(0));

        let stored = [(0, fixed([10])), (2, fixed([12])), (1, fixed([14, 15]))];
        uses.review(now, &stored);
        let left = uses.added_to(Usage::default(), now);
        assert_eq!(left.fixed, fixed([10, 14, 20, 30]).fixed);
        assert_eq!(uses.last_seen(now), Some(now));
        // The recent one has not been reviewed, and is in doubt once it is idle.
        assert_eq!(uses.last_seen(now + SECOND), Some(now - RECHECK));
    }
}
