//! Issuing a snowflake.

use std::sync::atomic::Ordering::SeqCst;

use super::clock::{self, Moment, QUIET_REACH};
use super::file::SYNCED_REACH;
use super::reservation::{Database, Generator};
use super::state::{Atomics, Event, FileState, Host};
use crate::coordinator::{self, Link, Span};
use crate::error::{Code, Result};
use crate::host::{AtomicU64, Wait};
use crate::layout::{Fields, Layout, Tick};
use crate::mark::Mark;
use crate::time::{MILLISECOND, Micros};
use crate::workers::Worker;

/// The longest single sleep, so that a corrected clock is soon noticed.
const LONGEST_SLEEP: Micros = 100 * MILLISECOND;
/// How long a session leaves an early extension to whoever is at it.
const RETRY_EXTENSION: Micros = 20 * MILLISECOND;

/// The ticks in which a session may issue IDs of one worker ID, in one database, with no lock.
#[derive(Clone, Copy)]
pub struct CachedRange {
    atomics: &'static Atomics,
    last_position: &'static AtomicU64,
    shared_version: u64,
    worker: u32,
    floor: Tick,
    stop: Tick,
}

impl CachedRange {
    /// The next ID, or `None` if that takes [`Generator::next`].
    #[inline(always)]
    pub fn draw(&self, layout: &Layout, moment: Moment) -> Option<i64> {
        let bits = layout.sequence_bits();
        let (earliest, stop) = (moment.tick.max(self.floor), moment.stop.min(self.stop));
        let mut last = self.last_position.load(SeqCst);
        loop {
            if earliest >= stop {
                return None;
            }
            let position = clock::position_after(last, earliest, bits, self.atomics.seed);
            if position >> bits >= stop {
                return None;
            }
            match self
                .last_position
                .compare_exchange_weak(last, position, SeqCst, SeqCst)
            {
                Ok(_) => return self.id_at(position, layout),
                Err(moved) => last = moved,
            }
        }
    }

    /// The version is checked after the position was taken. So whoever invalidates the ranges, and
    /// then reads or lowers the last position, knows that no later position becomes an ID.
    #[inline(always)]
    fn id_at(&self, position: u64, layout: &Layout) -> Option<i64> {
        let bits = layout.sequence_bits();
        (self.atomics.shared_version() == self.shared_version).then(|| {
            layout.compose(Fields {
                tick: position >> bits,
                worker: self.worker,
                sequence: (position & ((1 << bits) - 1)) as u32,
            })
        })
    }
}

impl<H: Host, D: Database> Generator<'_, H, D> {
    /// The next ID, whose tick is not before that of `started`, and a range for more.
    pub fn next(&self, worker: Worker, started: Micros) -> Result<(i64, CachedRange)> {
        self.issue(worker, started).inspect_err(|error| {
            if error.code == Code::Clock {
                self.host.note(Event::ClockRefused);
            }
        })
    }

    fn issue(&self, worker: Worker, started: Micros) -> Result<(i64, CachedRange)> {
        let (host, rules, layout) = (self.host, &self.rules, &self.rules.layout);
        let (atomics, mark, bits) = (host.atomics(), self.database.mark(), layout.sequence_bits());
        // Fixed for the call. Chasing the clock would never end where flushes are slow.
        let wanted = layout.tick_at(host.now().max(started));
        let (mut waited, mut patience) = (0, rules.reserve_span());
        let (mut lease_wait, mut tried_early, mut slept) = (None, false, false);
        let mut sleep = |span, wait| {
            if !std::mem::replace(&mut slept, true) {
                host.note(Event::Waited);
            }
            let began = host.steady();
            host.sleep(span, wait)
                .map(|()| span.min(host.steady() - began))
        };
        // A position in the next tick, with the count of resets and the worker ID that it was taken for.
        let mut held: Option<(u64, (u64, Option<u32>))> = None;

        loop {
            let shared_version = atomics.shared_version();
            let resets = atomics.resets.load(SeqCst);
            let reservation = self.reservation()?;
            let span = host.link().span_of(worker)?;
            let floor = reservation.floor.max(span.map_or(0, |span| span.from));
            let basis = (resets, span.map(|span| span.worker));
            held.take_if(|(position, old)| *old != basis || *position >> bits < floor);

            // The position first: read after the clock, it could seem to be ahead of it.
            let last_position = span.map(|span| atomics.last_position(span.worker));
            let last = last_position.map_or(0, |last| last.load(SeqCst));
            let now = host.now();
            let next = held.map_or(last + 1, |(position, _)| position);
            let tick = wanted.max(floor).max(next >> bits);
            let grace = self.grace(tick, reservation.floor, || host.read(|state| state.file));
            patience = patience.max(grace);
            let needed = rules.judge(tick, now, grace)?;
            if needed > 0 {
                if waited > rules.max_wait + patience {
                    return Err(rules.behind(tick, now, waited));
                }
                // The tick is full. Taking a position before the sleep serves waiters in order:
                // otherwise a bulk load could use up each new tick before this call wakes.
                if let (None, Some(last_position)) = (held, last_position)
                    && tick == next >> bits
                    && needed <= layout.tick_length()
                {
                    if last_position
                        .compare_exchange(last, next, SeqCst, SeqCst)
                        .is_err()
                    {
                        continue;
                    }
                    held = Some((next, basis));
                }
                waited += sleep(needed.min(LONGEST_SLEEP), Wait::Clock)?;
                continue;
            }

            let Some(Span { worker, until, .. }) = span.filter(|span| tick < span.until) else {
                let since = *lease_wait.get_or_insert_with(|| host.steady());
                let from = tick.max(layout.tick_at(now));
                let left = (rules.max_wait - waited).max(rules.max_wait.min(LONGEST_SLEEP));
                coordinator::ask_for_lease(host, host.link(), from, since, left)?;
                sleep(coordinator::POLL, Wait::Coordinator)?;
                continue;
            };

            let limit = reservation.limit;
            let mut stop = limit.saturating_sub(rules.reserve_ticks().div_ceil(2));
            if tick >= limit {
                mark.locked(|| self.extend(tick, limit, true))?;
                continue;
            } else if tick >= stop {
                if limit < layout.end() && !std::mem::replace(&mut tried_early, true) {
                    mark.try_locked(|| self.extend(tick, limit, false))?;
                    continue;
                }
                stop = limit.min(tick + 1 + (RETRY_EXTENSION / layout.tick_length()) as Tick);
            }

            let range = CachedRange {
                atomics,
                last_position: atomics.last_position(worker),
                shared_version,
                worker,
                floor,
                stop: stop.min(until),
            };
            let id = match held {
                Some((position, _)) => range.id_at(position, layout),
                None => range.draw(
                    layout,
                    Moment {
                        tick: wanted,
                        ..rules.moment(now, now)
                    },
                ),
            };
            if let Some(id) = id {
                return Ok((id, range));
            }
        }
    }

    /// How far past `max_lead` a healthy clock can leave `tick`: that much is never an error.
    pub(super) fn grace(
        &self,
        tick: Tick,
        floor: Tick,
        file: impl FnOnce() -> Option<FileState>,
    ) -> Micros {
        if tick != floor {
            self.rules.layout.tick_length()
        } else if file().is_some_and(|file| file.floor_is_synced && file.floor == floor) {
            SYNCED_REACH
        } else {
            // The session that wrote the mark may have had other settings.
            let allowed = self.rules.max_lead + self.rules.max_wait;
            self.rules.reserve_span().max(QUIET_REACH - allowed)
        }
    }
}
