//! The rounds of the one process that talks to the coordinator.

use super::lease;
use super::protocol::{Call, Coordinator, Failure, Reply, Request, went_backwards};
use super::queue::Answer;
use super::state::{Link, Span};
use super::usage::Usage;
use crate::error::{Code, Error, StoredError};
use crate::host::Clock;
use crate::layout::{Layout, Tick};
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::workers::WorkerSet;

pub trait Host: Clock + Link {
    /// No snowflake of `worker` has a later tick.
    fn last_tick(&self, worker: u32, layout: &Layout) -> Tick;
    /// Ends every session's cached ranges of snowflakes.
    fn invalidate(&self);
}

/// A worker ID conflict is found after two of the holder's calls and one of the other server's.
const HEARTBEAT: Micros = 2 * SECOND;
/// The first pause after a failure, which doubles up to a heartbeat.
const FIRST_BACK_OFF: Micros = 100 * MILLISECOND;

/// The server's settings, as the client needs them.
#[derive(Clone, Debug)]
pub struct Config {
    pub holder: String,
    pub layout: Layout,
    pub pool: WorkerSet,
    pub lease_time: Micros,
    pub usage: Usage,
}

/// All times are steady ones.
#[derive(Default)]
pub struct Client {
    next_heartbeat: Micros,
    next_lease: Micros,
    /// No call is made before this, after the coordinator could not be reached.
    retry_at: Micros,
    back_off: Micros,
}

/// The coordinator could not be reached, for this reason.
type Round<T = ()> = Result<T, String>;

impl Client {
    /// Does what is due, and returns how long to rest unless woken.
    pub fn round(
        &mut self,
        host: &impl Host,
        coordinator: &mut impl Coordinator,
        config: &Config,
    ) -> Micros {
        if host.steady() >= self.retry_at {
            match self.deliver(host, coordinator, config) {
                Ok(()) => self.back_off = 0,
                Err(cause) => {
                    self.back_off = (self.back_off * 2).clamp(FIRST_BACK_OFF, HEARTBEAT);
                    self.retry_at = host.steady() + self.back_off;
                    host.write(|state| state.note_failure(&cause));
                }
            }
        }
        let has_requests = host.read(|state| state.queue.oldest().is_some());
        let due = if has_requests || self.back_off > 0 {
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
        config: &Config,
    ) -> Round {
        let now = host.steady();
        let heartbeat = now >= self.next_heartbeat;
        let wanted = host.write(|state| state.wanted.take_if(|_| now >= self.next_lease));
        if wanted.is_none()
            && !config.usage.leased
            && let Some(release) = surrender(host, &config.layout)
        {
            drop(call(host, coordinator, release)?);
        }
        let held = host.read(|state| state.lease).filter(|_| heartbeat);
        // A span starts where the sessions are, which a clock that has moved since cannot tell.
        let renewal = held.map(|span| span.from.max(host.last_tick(span.worker, &config.layout)));
        if let Some(from) = wanted.or(renewal) {
            self.lease(host, coordinator, config, from)?;
        }
        if heartbeat {
            announce(host, coordinator, config)?;
            self.next_heartbeat = now + HEARTBEAT.min(config.lease_time / 4);
        }
        run_request(host, coordinator)
    }

    fn lease(
        &mut self,
        host: &impl Host,
        coordinator: &mut impl Coordinator,
        config: &Config,
        from: Tick,
    ) -> Round {
        let layout = config.layout;
        let (token, held) = host.read(|state| (state.lease_token, state.lease));
        let tick = layout.tick_length();
        let request = lease::Request {
            token,
            holder: config.holder.clone(),
            layout,
            pool: config.pool.clone(),
            start: layout.start_of(from),
            present: layout.start_of(from.max(layout.tick_at(host.now()))),
            length: (config.lease_time / tick + 1) * tick,
            held: held.map(|span| (span.worker, layout.start_of(span.until))),
        };
        let outcome =
            call(host, coordinator, Call::Lease(request))?.and_then(|reply| match reply {
                Reply::UnknownLease => Err(stop_lease(host)),
                Reply::Lease { worker, start, end } if config.pool.contains(worker) => Ok(Span {
                    worker,
                    from: layout.tick_from(start),
                    until: layout.tick_at(end),
                }),
                _ => Err(misfit()),
            });

        let now = host.steady();
        self.next_lease = if outcome.is_err() {
            now + FIRST_BACK_OFF
        } else {
            now
        };
        let outcome = outcome.map_err(|error| (StoredError::new(&error), now));
        host.write(|state| {
            state.refusal = outcome.err();
            if let (Ok(span), true) = (outcome, state.lease_token == token) {
                (state.lease, state.lease_unknown) = (Some(span), false);
                state.wanted.take_if(|wanted| *wanted < span.until);
            }
        });
        Ok(())
    }
}

/// Stops using a lease whose worker ID the coordinator could give to another server.
fn stop_lease(host: &impl Host) -> Box<Error> {
    let error = Code::NotReady.error(
        "the coordinator has no record of this server's lease",
        "It has lost writes, or is another coordinator, and could lease one worker ID twice.",
        "Set distid.coordinator back. Or stop all servers that use auto, and only then start them.",
    );
    host.write(|state| {
        state.lease_unknown = true;
        state.contact.note_refusal(&error);
    });
    host.invalidate();
    error
}

/// Stops using the lease, and returns the call that gives back the rest of it.
pub fn surrender(host: &impl Host, layout: &Layout) -> Option<Call> {
    let (token, span) = host.write(|state| state.abandon_lease())?;
    host.invalidate();
    Some(Call::Release {
        token,
        worker: span.worker,
        at: layout.start_of(host.last_tick(span.worker, layout) + 1),
    })
}

fn announce(host: &impl Host, coordinator: &mut impl Coordinator, config: &Config) -> Round {
    let announcement = Call::Announce {
        token: host.read(|state| state.token),
        holder: config.holder.clone(),
        workers: config.usage.fixed.ids().collect(),
    };
    if let Ok(Reply::Conflicts(mut refused)) = call(host, coordinator, announcement)? {
        refused.sort_unstable();
        if host.write(|state| state.set_conflicts(&refused)) {
            host.invalidate();
        }
    }
    Ok(())
}

fn run_request(host: &impl Host, coordinator: &mut impl Coordinator) -> Round {
    let now = host.steady();
    let Some((key, serial, request)) = host.write(|state| state.queue.next(now)) else {
        return Ok(());
    };
    let reply = call(host, coordinator, Call::Tag(request));
    if matches!(reply, Err(_) | Ok(Ok(Reply::Busy))) {
        host.write(|state| state.queue.defer(key, serial));
        return reply.map(drop);
    }
    let answer = reply?.and_then(|reply| match (request, reply) {
        (Request::Take(..), Reply::Range(range))
            if range.stride < 1 || range.first > range.last =>
        {
            Err(misfit())
        }
        (Request::Take(request, _), Reply::Range(range)) if range.first <= request.above => {
            Err(went_backwards(&request.tag, range.first, request.above))
        }
        (Request::Take(..), Reply::Range(range)) => Ok(Answer::Range(range)),
        (Request::Raise(_), Reply::Done) => Ok(Answer::Raised),
        _ => Err(misfit()),
    });
    let answer =
        answer.unwrap_or_else(|error| Answer::Refused(StoredError::new(&error), host.steady()));
    host.write(|state| state.queue.deliver(key, serial, answer));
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
        let contact = &mut state.contact;
        (contact.reachable, contact.last_contact) = (true, Some(now));
        if let Err(error) = &outcome {
            contact.note_refusal(error);
        }
    });
    Ok(outcome)
}

fn misfit() -> Box<Error> {
    Code::NotReady.error(
        "the coordinator's answer does not fit the request",
        "It was not used.",
        "Check that distid.coordinator names the right database.",
    )
}
