//! What the sessions of a server and its client know about the coordinator.

use arrayvec::{ArrayString, ArrayVec};

use super::queue::RequestQueue;
use super::usage::Uses;
use crate::error::{Code, Error, Result, StoredError, clipped};
use crate::host::{Clock, Lock};
use crate::layout::Tick;
use crate::time::{MILLISECOND, Micros, SECOND, show_span};
use crate::workers::{Run, Worker};

/// How often a waiting session looks for the coordinator's answer.
pub const POLL: Micros = 2 * MILLISECOND;

const NEEDS_LEASE: &str = "the lease of a worker ID needs the coordinator";

pub trait Link: Lock<CoordinatorState> {
    /// Wakes the client, and starts it if need be.
    fn wake(&self);

    /// Whether the state has been made yet. A server with no coordinator does without it.
    fn has_state(&self) -> bool {
        true
    }

    fn span_of(&self, worker: Worker) -> Result<Option<Span>> {
        match self.has_state() {
            true => self.read(|state| state.span_of(worker)),
            false => Ok(worker.fixed().map(Span::whole)),
        }
    }
}

/// A worker ID, and the ticks from `from` up to, and without, `until` in which it is ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub worker: u32,
    pub from: Tick,
    pub until: Tick,
}

impl Span {
    fn whole(worker: u32) -> Self {
        Self {
            worker,
            from: 0,
            until: Tick::MAX,
        }
    }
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

pub struct CoordinatorState {
    /// Random, and new at each start. So a clone, or a restarted server, cannot renew an old lease.
    pub token: u128,
    /// Changes when a lease is given up, so that no late message about it touches the next.
    pub(super) lease_token: u128,
    pub lease: Option<Span>,
    /// The coordinator does not know that lease, so it is kept only to be asked about again.
    pub(super) lease_unknown: bool,
    /// The latest tick that a session has asked for since the last attempt at a lease.
    pub(super) wanted: Option<Tick>,
    /// Why that attempt was refused, and its steady time.
    pub(super) refusal: Option<(StoredError, Micros)>,
    pub contact: Contact,
    pub uses: Uses,
    pub(crate) queue: RequestQueue,
    /// The fixed worker IDs that another server holds, each with its name.
    conflicts: ArrayVec<(Run, ArrayString<160>), 64>,
}

impl CoordinatorState {
    pub fn new(token: u128) -> Self {
        Self {
            token,
            lease_token: token,
            lease: None,
            lease_unknown: false,
            wanted: None,
            refusal: None,
            contact: Contact::default(),
            uses: Uses::default(),
            queue: RequestQueue::new(),
            conflicts: ArrayVec::new(),
        }
    }

    /// When `worker` may be used; `None` while there is no lease.
    fn span_of(&self, worker: Worker) -> Result<Option<Span>> {
        let Worker::Fixed(worker) = worker else {
            return Ok(self.lease.filter(|_| !self.lease_unknown));
        };
        match self.conflicts.iter().find(|(run, _)| run.contains(worker)) {
            None => Ok(Some(Span::whole(worker))),
            Some((_, holder)) => Err(Code::Conflict.error(
                format!("worker ID {worker} is in use on another server"),
                format!("The coordinator has it down for {holder}."),
                "Give this server a worker ID of its own, or set distid.worker_id to auto. If the \
                 other no longer uses it, restart this one.",
            )),
        }
    }

    /// The lease as a status view shows it: one that the coordinator does not know has no time left.
    pub fn shown_lease(&self) -> Option<Span> {
        self.lease.map(|span| Span {
            until: if self.lease_unknown {
                span.from
            } else {
                span.until
            },
            ..span
        })
    }

    /// The caller must invalidate the cached ranges too.
    pub(crate) fn abandon_lease(&mut self) -> Option<(u128, Span)> {
        let token = self.lease_token;
        self.lease_token = token.wrapping_add(1);
        Some((token, self.lease.take()?))
    }

    pub fn note_failure(&mut self, cause: &str) {
        (self.contact.reachable, self.contact.last_error) = (false, clipped(cause));
        self.refusal = None;
    }

    /// For a change to another coordinator, or to none.
    pub fn forget_coordinator(&mut self) {
        self.conflicts.clear();
        (self.contact, self.refusal) = Default::default();
    }

    /// The error that a request for a lease would end in, going by the last attempts.
    pub(crate) fn check_leasing(&self, now: Micros) -> Result<()> {
        match self.refusal {
            Some((error, at)) if now - at < 60 * SECOND => Err(error.error()),
            _ if self.contact.reachable || self.contact.last_error.is_empty() => Ok(()),
            _ => Err(self.unreachable(NEEDS_LEASE.to_owned(), 0)),
        }
    }

    /// Replaces the refused worker IDs, given in ascending order; true if that changes them.
    pub(super) fn set_conflicts(&mut self, refused: &[(u32, String)]) -> bool {
        let before = self.conflicts.take();
        for (worker, holder) in refused {
            let (holder, full) = (clipped(holder), self.conflicts.is_full());
            match self.conflicts.last_mut() {
                // When out of room, refusing too many is the safe side.
                Some((run, same)) if full || (run.last + 1 == *worker && *same == holder) => {
                    run.last = *worker;
                }
                _ => self.conflicts.push((Run::of(*worker), holder)),
            }
        }
        before != self.conflicts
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
            match waited {
                0 => format!("No answer is at hand.{cause}"),
                _ => format!("No answer came within {}.{cause}", show_span(waited)),
            },
            "Check the coordinator and distid.coordinator, and see coordinator_status. Calls \
             succeed again by themselves once it answers.",
        )
    }
}

/// Asks for a lease from `tick` on. Fails once a call that has waited `since` should.
pub(crate) fn ask_for_lease(
    clock: &impl Clock,
    link: &impl Link,
    tick: Tick,
    since: Micros,
    max_wait: Micros,
) -> Result<()> {
    let out_of_time = clock.steady() - since >= max_wait;
    let refusal = link.write(|state| {
        state.wanted = state.wanted.max(Some(tick));
        state.refusal
    });
    link.wake();
    match refusal {
        // An empty pool may free up at any moment; other refusals will stand.
        Some((error, at)) if out_of_time || (at >= since && error.code != Code::Unavailable) => {
            Err(error.error())
        }
        _ if out_of_time => {
            Err(link.read(|state| state.unreachable(NEEDS_LEASE.to_owned(), max_wait)))
        }
        _ => Ok(()),
    }
}
