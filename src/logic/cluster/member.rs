//! What a server knows of its standing with the coordinator.

use arrayvec::{ArrayString, ArrayVec};

use crate::error::{Code, Error, Result, StoredError, clipped};
use crate::host::Host;
use crate::layout::Tick;
use crate::time::{MILLISECOND, MINUTE, Micros, show_span};
use crate::workers::{Run, Worker, WorkerSet};

/// How often a waiting session looks for the coordinator's answer.
pub const POLL: Micros = 2 * MILLISECOND;

/// How long a worker ID that a session brought stays announced after its last use.
const REMEMBER_USE: Micros = 10 * MINUTE;

/// A worker ID, and the ticks from `from` up to, and without, `until` in which it is ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub worker: u32,
    pub from: Tick,
    pub until: Tick,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Contact {
    pub reachable: bool,
    pub last_contact: Option<Micros>,
    pub last_error: ArrayString<512>,
}

impl Contact {
    pub(super) fn note_refusal(&mut self, error: &Error) {
        self.last_error = clipped(&format!("{}: {}", error.message, error.detail));
    }
}

struct Use {
    database: u32,
    workers: Run,
    at: Micros,
}

pub struct Member {
    /// Made with shared memory, so a clone, or a server back from a crash, is a stranger.
    pub token: u128,
    /// Changes when a lease is given up, so that no late message about it touches the next.
    pub(super) lease_token: u128,
    pub lease: Option<Span>,
    /// The coordinator does not know that lease, so it is kept only to be asked about again.
    pub(super) disowned: bool,
    /// The latest tick that a session has asked for since the last attempt at a lease.
    pub(super) wanted: Option<Tick>,
    /// Why that attempt was refused, and its steady time.
    pub(super) refusal: Option<(StoredError, Micros)>,
    pub contact: Contact,
    uses: ArrayVec<Use, 1024>,
    twins: ArrayVec<(Run, ArrayString<160>), 64>,
}

impl Member {
    pub(crate) fn new(token: u128) -> Self {
        Self {
            token,
            lease_token: token,
            lease: None,
            disowned: false,
            wanted: None,
            refusal: None,
            contact: Contact::default(),
            uses: ArrayVec::new(),
            twins: ArrayVec::new(),
        }
    }

    /// When `worker` may be used; `None` while there is no lease.
    pub(crate) fn span_of(&self, worker: Worker) -> Result<Option<Span>> {
        let Worker::Fixed(worker) = worker else {
            return Ok(self.lease.filter(|_| !self.disowned));
        };
        match self.twins.iter().find(|(run, _)| run.contains(worker)) {
            None => Ok(Some(Span {
                worker,
                from: 0,
                until: Tick::MAX,
            })),
            Some((_, holder)) => Err(Code::Twin.error(
                format!("worker ID {worker} is in use on another server"),
                format!("The coordinator has it down for {holder}."),
                "Give this server a worker ID of its own, or set distid.worker_id to auto. If the \
                 other no longer uses it, restart this one.",
            )),
        }
    }

    /// The lease as a status view shows it: one that the coordinator disowns has no time left.
    pub fn shown_lease(&self) -> Option<Span> {
        self.lease.map(|span| Span {
            until: if self.disowned { span.from } else { span.until },
            ..span
        })
    }

    /// The caller must revoke passes too.
    pub(crate) fn abandon_lease(&mut self) -> Option<(u128, Span)> {
        let token = self.lease_token;
        self.lease_token = token.wrapping_add(1);
        Some((token, self.lease.take()?))
    }

    /// Has fixed worker IDs announced that a database uses. The courier holds no database open,
    /// so this is how it learns of per-database settings.
    pub fn note_use(&mut self, database: u32, workers: &WorkerSet, now: Micros) {
        for &workers in workers.runs() {
            self.uses
                .retain(|old| (old.database, old.workers) != (database, workers));
            if self.uses.is_full() {
                self.uses.remove(0);
            }
            self.uses.push(Use {
                database,
                workers,
                at: now,
            });
        }
    }

    /// After a change of settings, in one database or in all. The caller must revoke passes, so
    /// that sessions note again what they still use.
    pub fn forget_uses(&mut self, database: Option<u32>) {
        self.uses
            .retain(|old| database.is_some_and(|database| old.database != database));
    }

    pub(super) fn in_use(&self, now: Micros) -> impl Iterator<Item = Run> + '_ {
        self.uses
            .iter()
            .filter(move |old| now - old.at < REMEMBER_USE)
            .map(|old| old.workers)
    }

    /// Replaces the refused worker IDs, given in ascending order; true if that changes them.
    pub(super) fn set_twins(&mut self, refused: &[(u32, String)]) -> bool {
        let before = self.twins.take();
        for (worker, holder) in refused {
            let (holder, full) = (clipped(holder), self.twins.is_full());
            match self.twins.last_mut() {
                // When out of room, refusing too many is the safe side.
                Some((run, same)) if full || (run.last + 1 == *worker && *same == holder) => {
                    run.last = *worker;
                }
                _ => self.twins.push((Run::of(*worker), holder)),
            }
        }
        before != self.twins
    }

    pub(crate) fn unreachable(&self, need: String, waited: Micros) -> Box<Error> {
        let cause = match &self.contact {
            Contact {
                reachable: false,
                last_error,
                ..
            } if !last_error.is_empty() => {
                format!(" The last attempt failed: {last_error}")
            }
            _ => String::new(),
        };
        Code::Unavailable.error(
            format!("{need}, which cannot be reached"),
            format!("No answer came within {}.{cause}", show_span(waited)),
            "Check the coordinator and distid.coordinator, and see coordinator_status. Calls \
             succeed again by themselves once it answers.",
        )
    }
}

/// Asks for a lease from `tick` on. Fails once a call that has waited `since` should.
pub(crate) fn ask_for_lease(
    host: &impl Host,
    tick: Tick,
    since: Micros,
    max_wait: Micros,
) -> Result<()> {
    let out_of_time = host.steady() - since >= max_wait;
    let refusal = host.write(|state| {
        state.member.wanted = state.member.wanted.max(Some(tick));
        state.member.refusal
    });
    host.wake_courier();
    match refusal {
        // An empty pool may free up at any moment; other refusals will stand.
        Some((error, at)) if out_of_time || (at >= since && error.code != Code::Unavailable) => {
            Err(error.error())
        }
        _ if out_of_time => {
            let need = "the lease of a worker ID needs the coordinator".to_owned();
            Err(host.read(|state| state.member.unreachable(need, max_wait)))
        }
        _ => Ok(()),
    }
}
