//! The clock rule.
//!
//! The next ID takes the wall clock's tick, or the last ID's place plus one if that is later. Up
//! to `max_lead` ahead of the clock it is issued at once; up to `max_wait` beyond that, after a
//! sleep; further ahead, not at all.

use crate::error::{Code, Result};
use crate::host::{Event, Host, Wait};
use crate::layout::{Layout, Tick};
use crate::time::{Micros, SECOND, show_moment, show_span};

/// How far a mark reaches past the tick that asked for it.
const RESERVE: Micros = SECOND;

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

/// The place, a tick and a counter in one number, that follows `last` and is not before `earliest`.
#[inline]
pub(super) fn place_after(last: u64, earliest: Tick, sequence_bits: u32) -> u64 {
    if earliest <= last >> sequence_bits {
        return last + 1;
    }
    // A fresh tick starts somewhere in the lower half, so that `id % n` spreads at low traffic.
    let scatter =
        u64::from(crc32fast::hash(&earliest.to_le_bytes())).wrapping_mul(0x9E37_79B9) >> 16;
    earliest << sequence_bits | scatter & (((1 << sequence_bits) - 1) >> 1)
}

impl Rules {
    /// `now` may lag, as a coarse clock does; `started` keeps an ID from predating its statement.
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

    /// The ticks in a reserve, the one that asked for it included.
    pub(super) fn reserve_ticks(&self) -> Tick {
        (RESERVE / self.layout.tick_length()) as Tick + 1
    }

    /// How long to sleep before `tick` may be issued. `from_mark` says that a mark, not an ID,
    /// calls for that tick; `lost` is how far the clock has fallen behind during this call.
    pub(super) fn judge(
        &self,
        tick: Tick,
        from_mark: bool,
        now: Micros,
        lost: Micros,
    ) -> Result<Micros> {
        let layout = &self.layout;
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
        let lead = layout.start_of(tick).saturating_sub(now);
        let sleep = lead.saturating_sub(self.max_lead).max(0);
        // A healthy clock is never an error, so a full tick and a restart's reserve are free.
        let free = if from_mark {
            self.reserve_ticks() as i64
        } else {
            1
        } * layout.tick_length();
        if sleep == 0 || (sleep <= self.max_wait + free && lost <= self.max_wait + RESERVE) {
            return Ok(sleep);
        }
        Err(Code::Clock.error(
            "system clock is behind the last snowflake ID",
            format!(
                "The clock reads {}, {} before the last reserved ID.",
                show_moment(now),
                show_span(lead)
            ),
            "Correct the clock, or raise distid.max_lead to keep issuing ahead of it. If the \
             clock ran ahead earlier and is right now, see snowflake_reset_clock().",
        ))
    }
}

/// Bounds a call's sleeps under a clock that stands still or keeps stepping back.
pub(super) struct Patience {
    /// The steady clock less the wall clock, when the call began.
    offset: Micros,
    slept: bool,
}

impl Patience {
    // Each reads the two clocks in the order in which a pause between them counts for nothing.
    pub(super) fn new(host: &impl Host) -> Self {
        let now = host.now();
        Self {
            offset: host.steady() - now,
            slept: false,
        }
    }

    pub(super) fn lost(&self, host: &impl Host) -> Micros {
        if self.slept {
            host.steady() - host.now() - self.offset
        } else {
            0
        }
    }

    pub(super) fn sleep(&mut self, host: &impl Host, span: Micros, wait: Wait) -> Result<()> {
        if !std::mem::replace(&mut self.slept, true) {
            host.note(Event::Waited);
        }
        host.sleep(span, wait)
    }
}
