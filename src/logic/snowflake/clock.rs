//! The clock rule.
//!
//! The next ID takes the wall clock's tick, or the last ID's position plus one if that is later. Up
//! to `max_lead` ahead of the clock it is issued at once; up to `max_wait` beyond that, after a
//! sleep; further ahead, not at all.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::error::{Code, Error, Result};
use crate::layout::{Layout, Tick};
use crate::time::{Micros, SECOND, show_moment, show_span};

/// How far a mark reaches past the tick that asked for it.
const RESERVE: Micros = SECOND;
/// How far ahead of the clock the mark of a quiet database goes, where standbys must confirm it.
pub(super) const QUIET_REACH: Micros = 5 * SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub layout: Layout,
    pub max_lead: Micros,
    pub max_wait: Micros,
}

/// One reading of the clock, as the ticks that it allows without a wait.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub(super) tick: Tick,
    pub(super) stop: Tick,
}

/// The position, a tick and a counter in one number, that follows `last` and is not before `earliest`.
#[inline]
pub(super) fn position_after(last: u64, earliest: Tick, sequence_bits: u32, seed: u64) -> u64 {
    if earliest <= last >> sequence_bits {
        return last + 1;
    }
    first_position(earliest, sequence_bits, seed)
}

/// A fresh tick starts somewhere in the lower half, so that `id % n` spreads at low traffic. The
/// place depends on `seed`, so that two quiet servers with one worker ID seldom meet.
#[cold]
fn first_position(tick: Tick, sequence_bits: u32, seed: u64) -> u64 {
    let scatter = BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, tick));
    tick << sequence_bits | scatter & (((1 << sequence_bits) - 1) >> 1)
}

impl Rules {
    /// `now` may lag, as a coarse clock does; `started` keeps an ID from predating its statement.
    #[inline]
    pub fn moment(&self, now: Micros, started: Micros) -> Moment {
        if now < self.layout.epoch() {
            return Moment::default();
        }
        Moment {
            tick: self.layout.tick_at(now.max(started)),
            stop: self.first_tick_too_far(now),
        }
    }

    pub(super) fn first_tick_too_far(&self, now: Micros) -> Tick {
        self.layout.tick_at(now + self.max_lead) + 1
    }

    /// The ticks in a reservation, the one that asked for it included.
    pub(super) fn reserve_ticks(&self) -> Tick {
        (RESERVE / self.layout.tick_length()) as Tick + 1
    }

    pub(super) fn reserve_span(&self) -> Micros {
        self.reserve_ticks() as Micros * self.layout.tick_length()
    }

    /// The ticks of [`QUIET_REACH`], or fewer if the settings ask for shorter waits.
    pub(super) fn quiet_ticks(&self) -> Tick {
        (QUIET_REACH.min(self.max_lead + self.max_wait) / self.layout.tick_length()) as Tick
    }

    /// How long to sleep before `tick` may be issued. `grace` is allowed on top of `max_wait`.
    pub(super) fn judge(&self, tick: Tick, now: Micros, grace: Micros) -> Result<Micros> {
        let layout = &self.layout;
        if tick >= layout.end() {
            return Err(Code::Exhausted.error(
                "snowflake layout has run out of time bits",
                format!(
                    "Layout \"{layout}\" ends at {}.",
                    show_moment(layout.runs_out_at())
                ),
                if self.first_tick_too_far(now + self.reserve_span()) < layout.end() {
                    "The clock is not there yet. If the mark came from a subscription to a database \
                     with another layout, stop subscribing to sequences, and call \
                     snowflake_reset_clock(). Otherwise choose a layout with more time bits."
                } else {
                    "Set distid.layout to one with more time bits whose IDs are larger, restart, and \
                     call snowflake_accept_layout()."
                },
            ));
        }
        if now < layout.epoch() {
            return Err(Code::Clock.error(
                "system clock is before the snowflake epoch",
                format!(
                    "The clock reads {}, and layout \"{layout}\" starts at {}.",
                    show_moment(now),
                    show_moment(layout.epoch())
                ),
                "Correct the clock, or set distid.layout to one with an earlier epoch.",
            ));
        }
        match layout
            .start_of(tick)
            .saturating_sub(now + self.max_lead)
            .max(0)
        {
            sleep if sleep <= self.max_wait + grace => Ok(sleep),
            _ => Err(self.behind(tick, now, 0)),
        }
    }

    pub(super) fn behind(&self, tick: Tick, now: Micros, waited: Micros) -> Box<Error> {
        let lead = show_span(self.layout.start_of(tick).saturating_sub(now));
        let mut detail = format!(
            "The clock reads {}, {lead} before the last reserved ID.",
            show_moment(now)
        );
        if waited > 0 {
            detail += &format!(" The call has waited {} for its turn.", show_span(waited));
        }
        Code::Clock.error(
            "system clock is behind the last snowflake ID",
            detail,
            "Correct the clock, or raise distid.max_lead to keep issuing ahead of it. If the \
             clock ran ahead earlier and is right now, give the server new worker IDs, and then call \
             snowflake_reset_clock().",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_runs_start_fewer_than_one_tick_in_500_at_the_same_place() {
        for other in (0..64).map(|bit| 1 << bit) {
            let start = |tick, seed| position_after(0, tick, 12, seed);
            let same = (1..=50_000).filter(|&tick| start(tick, 0) == start(tick, other));
            assert!(same.count() < 100, "seeds 0 and {other}");
        }
    }
}
