//! The rounds of the one process that talks to the coordinator.

use std::sync::atomic::Ordering::SeqCst;

use super::mailbox::{Answer, Errand};
use super::member::Span;
use super::{Call, Coordinator, Failure, Reply, lease, went_backwards};
use crate::error::{Code, Error, StoredError, clipped};
use crate::host::Host;
use crate::layout::{Layout, Tick};
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::workers::WorkerSet;

/// A twin is found after two of the holder's calls and one of its own, well within ten seconds.
const HEARTBEAT: Micros = 2 * SECOND;
/// The first pause after a failure, which doubles up to a heartbeat.
const FIRST_BACK_OFF: Micros = 100 * MILLISECOND;

/// The server's settings, as the courier needs them.
#[derive(Clone, Debug)]
pub struct Orders {
    pub holder: String,
    pub layout: Layout,
    pub pool: WorkerSet,
    pub lease_time: Micros,
    pub fixed: WorkerSet,
}

/// All times are steady ones.
#[derive(Default)]
pub struct Courier {
    next_heartbeat: Micros,
    next_lease: Micros,
    /// No call is made before this, after the coordinator could not be reached.
    retry_at: Micros,
    back_off: Micros,
}

/// The coordinator could not be reached, for this reason.
type Round<T = ()> = Result<T, String>;

impl Courier {
    /// Does what is due, and returns how long to rest unless woken.
    pub fn round(
        &mut self,
        host: &impl Host,
        coordinator: &mut impl Coordinator,
        orders: &Orders,
    ) -> Micros {
        if host.steady() >= self.retry_at {
            match self.deliver(host, coordinator, orders) {
                Ok(()) => self.back_off = 0,
                Err(cause) => {
                    self.back_off = (self.back_off * 2).clamp(FIRST_BACK_OFF, HEARTBEAT);
                    self.retry_at = host.steady() + self.back_off;
                    note_failure(host, &cause);
                }
            }
        }
        let has_errands = host.read(|state| state.mailbox.oldest().is_some());
        let due = if has_errands || self.back_off > 0 {
            self.retry_at
        } else {
            self.next_heartbeat
        };
        (due - host.steady()).max(0)
    }

    fn deliver(
        &mut self,
        host: &impl Host,
        coordinator: &mut impl Coordinator,
        orders: &Orders,
    ) -> Round {
        let now = host.steady();
        let heartbeat = now >= self.next_heartbeat;
        let wanted = host.write(|state| state.member.wanted.take_if(|_| now >= self.next_lease));
        let held = host.read(|state| state.member.lease).filter(|_| heartbeat);
        // A span starts where the sessions are, which a clock that has moved since cannot tell.
        let renewal = held.map(|span| span.from.max(last_tick(host, span, &orders.layout)));
        if let Some(from) = wanted.or(renewal) {
            self.lease(host, coordinator, orders, from)?;
        }
        if heartbeat {
            announce(host, coordinator, orders)?;
            self.next_heartbeat = now + HEARTBEAT.min(orders.lease_time / 4);
        }
        run_errand(host, coordinator)
    }

    fn lease(
        &mut self,
        host: &impl Host,
        coordinator: &mut impl Coordinator,
        orders: &Orders,
        from: Tick,
    ) -> Round {
        let layout = orders.layout;
        let (token, held) = host.read(|state| (state.member.lease_token, state.member.lease));
        let tick = layout.tick_length();
        let request = lease::Request {
            token,
            holder: orders.holder.clone(),
            layout,
            pool: orders.pool.clone(),
            start: layout.start_of(from),
            present: layout.start_of(from.max(layout.tick_at(host.now()))),
            length: (orders.lease_time / tick + 1) * tick,
            held: held.map(|span| (span.worker, layout.start_of(span.until))),
        };
        let outcome =
            call(host, coordinator, Call::Lease(request))?.and_then(|reply| match reply {
                Reply::Disowned => Err(disown(host)),
                Reply::Lease { worker, start, end } if orders.pool.contains(worker) => Ok(Span {
                    worker,
                    from: layout.tick_from(start),
                    until: layout.tick_at(end),
                }),
                _ => Err(senseless()),
            });

        let now = host.steady();
        self.next_lease = if outcome.is_err() {
            now + FIRST_BACK_OFF
        } else {
            now
        };
        let outcome = outcome.map_err(|error| (StoredError::new(&error), now));
        host.write(|state| {
            let member = &mut state.member;
            member.refusal = outcome.err();
            if let (Ok(span), true) = (outcome, member.lease_token == token) {
                (member.lease, member.disowned) = (Some(span), false);
                member.wanted.take_if(|wanted| *wanted < span.until);
            }
        });
        Ok(())
    }
}

/// Stops using a lease whose worker ID the coordinator could give to another server.
fn disown(host: &impl Host) -> Box<Error> {
    let error = Code::NotReady.error(
        "the coordinator has no record of this server's lease",
        "It has lost writes, or is another coordinator, and could lease one worker ID twice.",
        "Set distid.coordinator back. Or stop all servers that use auto, and only then start them.",
    );
    host.write(|state| {
        state.member.disowned = true;
        state.member.contact.note_refusal(&error);
        host.atomics().revoke_passes();
    });
    error
}

fn last_tick(host: &impl Host, span: Span, layout: &Layout) -> Tick {
    host.atomics().word(span.worker).load(SeqCst) >> layout.sequence_bits()
}

/// Stops using the lease, and returns the call that gives back the rest of it.
pub fn surrender(host: &impl Host, layout: &Layout) -> Option<Call> {
    let (token, span) = host.write(|state| {
        let lease = state.member.abandon_lease();
        host.atomics().revoke_passes();
        lease
    })?;

    Some(Call::Release {
        token,
        worker: span.worker,
        at: layout.start_of(last_tick(host, span, layout) + 1),
    })
}

pub fn note_failure(host: &impl Host, cause: &str) {
    let cause = clipped(cause);
    host.write(|state| {
        let contact = &mut state.member.contact;
        (contact.reachable, contact.last_error) = (false, cause);
        state.member.refusal = None;
    })
}

/// With no coordinator, or another one, nobody is known to be a twin.
pub fn forget_coordinator(host: &impl Host) {
    host.write(|state| {
        state.member.set_twins(&[]);
        state.member.contact = Default::default();
        state.member.refusal = None;
    })
}

fn announce(host: &impl Host, coordinator: &mut impl Coordinator, orders: &Orders) -> Round {
    let now = host.steady();
    let (token, noted): (_, Vec<_>) =
        host.read(|state| (state.member.token, state.member.in_use(now).collect()));
    let workers: WorkerSet = noted
        .into_iter()
        .chain(orders.fixed.runs().iter().copied())
        .collect();
    let announcement = Call::Announce {
        token,
        holder: orders.holder.clone(),
        workers: workers.ids().collect(),
    };
    if let Ok(Reply::Twins(mut refused)) = call(host, coordinator, announcement)? {
        refused.sort_unstable();
        if host.write(|state| state.member.set_twins(&refused)) {
            host.atomics().revoke_passes();
        }
    }
    Ok(())
}

fn run_errand(host: &impl Host, coordinator: &mut impl Coordinator) -> Round {
    let now = host.steady();
    let Some((key, serial, errand)) = host.write(|state| state.mailbox.next(now)) else {
        return Ok(());
    };
    let reply = call(host, coordinator, Call::Errand(errand))
        .inspect_err(|_| host.write(|state| state.mailbox.defer(key, serial)))?;
    let answer = reply.and_then(|reply| match (errand, reply) {
        (Errand::Take(..), Reply::Range(range)) if range.stride < 1 || range.first > range.last => {
            Err(senseless())
        }
        (Errand::Take(request, _), Reply::Range(range)) if range.first <= request.above => {
            Err(went_backwards(&request.tag, range.first, request.above))
        }
        (Errand::Take(..), Reply::Range(range)) => Ok(Answer::Range(range)),
        (Errand::Raise(_), Reply::Done) => Ok(Answer::Raised),
        _ => Err(senseless()),
    });
    let answer =
        answer.unwrap_or_else(|error| Answer::Refused(StoredError::new(&error), host.steady()));
    host.write(|state| state.mailbox.deliver(key, serial, answer));
    Ok(())
}

/// Makes one call, and keeps the status view up to date.
fn call(
    host: &impl Host,
    coordinator: &mut impl Coordinator,
    call: Call,
) -> Round<Result<Reply, Box<Error>>> {
    let outcome = match coordinator.call(call) {
        Ok(reply) => Ok(reply),
        Err(Failure::Refused(error)) => Err(error),
        Err(Failure::Unreachable(cause)) => return Err(cause),
    };
    let now = host.now();
    host.write(|state| {
        let contact = &mut state.member.contact;
        (contact.reachable, contact.last_contact) = (true, Some(now));
        if let Err(error) = &outcome {
            contact.note_refusal(error);
        }
    });
    Ok(outcome)
}

fn senseless() -> Box<Error> {
    Code::NotReady.error(
        "the coordinator's answer does not fit the request",
        "It was not used.",
        "Check that distid.coordinator names the right database.",
    )
}
