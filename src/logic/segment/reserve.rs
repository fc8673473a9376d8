//! A tag's live ranges in shared memory.
//!
//! Each row of the table has a cursor that counts tickets, and a window says which number each
//! ticket of a run stands for. A row never uses a ticket twice, whichever tags come and go in it.
//! So a window is a fact that a session may keep: to take it back, the cursor is moved past it.

use std::sync::atomic::Ordering::SeqCst;

use super::series::Range;
use crate::AtomicU64;
use crate::mark::Authorship;
use crate::time::Micros;

/// Set in a cursor while an open transaction alters or drops the tag. It puts the cursor beyond
/// every window, so each draw looks at the tag again, and sees the change once that commits.
const IN_DOUBT: u64 = 1 << 63;

/// The adaptive step stops here, unless the tag's own is larger.
pub const LARGEST_ADAPTIVE_STEP: u64 = 1_000_000;
const FASTEST_GROWTH: u64 = 10;

/// Tickets from `from` up to, and without, `to`.
#[derive(Clone, Copy, Debug, Default)]
struct Window {
    from: u64,
    to: u64,
    first: i64,
    stride: i64,
}

impl Window {
    #[inline]
    fn number(&self, ticket: u64) -> i64 {
        self.first
            .wrapping_add(((ticket - self.from) as i64).wrapping_mul(self.stride))
    }

    /// The first ticket whose number exceeds `past`; `None` if there is none.
    fn ticket_above(&self, past: i64) -> Option<u64> {
        if self.from == self.to {
            return None;
        }
        let passed = if past < self.first {
            0
        } else {
            past.abs_diff(self.first) / self.stride as u64 + 1
        };
        self.from
            .checked_add(passed)
            .filter(|&ticket| ticket < self.to)
    }
}

/// A session's leave to draw from one window until the cursor reaches `stop`.
#[derive(Clone, Copy)]
pub struct Claim {
    cursor: &'static AtomicU64,
    window: Window,
    stop: u64,
}

impl Claim {
    /// The next number, or `None` if that takes the slow path.
    #[inline]
    pub fn draw(&self) -> Option<i64> {
        let step = |ticket| (ticket < self.stop).then(|| ticket + 1);
        let ticket = self.cursor.fetch_update(SeqCst, SeqCst, step).ok()?;
        Some(self.window.number(ticket))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reserve {
    pub(super) authorship: Authorship,
    /// Later ranges lie above this: all that was published, and every mark that was not ours.
    pub(super) highest: i64,
    /// The double buffer. The cursor is never beyond the end of the later window.
    windows: [Window; 2],
    /// No range can follow the later window.
    pub(super) spent: bool,
    /// The ticket and the steady time of the last refill.
    refilled: (u64, Micros),
    /// The cursor when the eviction hand last came by.
    swept: u64,
    pub(super) refills: u64,
    pub(super) waits: u64,
}

impl Reserve {
    fn end(&self) -> u64 {
        self.windows[1].to
    }

    /// The ticket that finds a tenth of the later window used.
    fn low_at(&self) -> u64 {
        let Window { from, to, .. } = self.windows[1];
        if self.spent {
            to
        } else {
            from + (to - from).div_ceil(10)
        }
    }

    fn window_of(&self, ticket: u64) -> Option<&Window> {
        self.windows.iter().find(|window| ticket < window.to)
    }

    pub(super) fn peek(&self, cursor: &AtomicU64) -> Option<i64> {
        let ticket = cursor.load(SeqCst) & !IN_DOUBT;
        self.window_of(ticket).map(|window| window.number(ticket))
    }

    pub(super) fn is_low(&self, cursor: &AtomicU64) -> bool {
        cursor.load(SeqCst) & !IN_DOUBT >= self.low_at()
    }

    /// Whether whoever can get the mark's lock without waiting should do so.
    pub(super) fn wants_care(&self, cursor: &AtomicU64) -> bool {
        cursor.load(SeqCst) >= self.low_at()
    }

    pub(super) fn draw(&self, cursor: &'static AtomicU64) -> Option<(i64, Claim)> {
        let step = |ticket| (ticket & !IN_DOUBT < self.end()).then(|| ticket + 1);
        let ticket = cursor.fetch_update(SeqCst, SeqCst, step).ok()? & !IN_DOUBT;
        let window = *self.window_of(ticket)?;
        // Past the low point somebody else is refilling; look again a little later.
        let look_again = match self.low_at() {
            low_at if ticket < low_at => low_at,
            _ => ticket + (window.to - window.from).div_ceil(16),
        };
        Some((
            window.number(ticket),
            Claim {
                cursor,
                window,
                stop: look_again.min(window.to),
            },
        ))
    }

    /// Takes back every window.
    pub(super) fn void(&mut self, cursor: &AtomicU64) {
        let end = self.end();
        cursor.store(end, SeqCst);
        self.windows = [Window {
            from: end,
            to: end,
            ..Window::default()
        }; 2];
        self.spent = false;
    }

    /// Readies the row for another tag.
    pub(super) fn recycle(&mut self, cursor: &AtomicU64) {
        self.void(cursor);
        *self = Self {
            windows: self.windows,
            highest: i64::MIN,
            ..Self::default()
        };
    }

    /// Whether the row was drawn from since the last time this was asked.
    pub(super) fn used_lately(&mut self, cursor: &AtomicU64) -> bool {
        let ticket = cursor.load(SeqCst);
        std::mem::replace(&mut self.swept, ticket) != ticket
    }

    /// Skips the numbers up to `past`. The cursor must not be in doubt.
    pub(super) fn skip(&mut self, cursor: &AtomicU64, past: i64) {
        match self
            .windows
            .iter()
            .find_map(|window| window.ticket_above(past))
        {
            Some(ticket) => drop(cursor.fetch_max(ticket, SeqCst)),
            None => self.void(cursor),
        }
        self.highest = self.highest.max(past);
    }

    /// Appends a durable range. The reserve must be low, so that the earlier window is used up.
    pub(super) fn publish(&mut self, cursor: &AtomicU64, range: Range, now: Micros) {
        let from = self.end();
        let window = Window {
            from,
            to: from + range.count(),
            first: range.first,
            stride: range.stride,
        };
        self.windows = [self.windows[1], window];
        self.highest = self.highest.max(range.last);
        self.refilled = (cursor.load(SeqCst) & !IN_DOUBT, now);
        self.refills += 1;
    }

    /// The size of the later window, if there is one.
    pub(super) fn step(&self) -> Option<u64> {
        Some(self.end() - self.windows[1].from).filter(|&step| step > 0)
    }

    /// How many numbers would last for `horizon` at the pace since the last refill.
    pub(super) fn next_step(
        &self,
        cursor: &AtomicU64,
        least: u64,
        horizon: Micros,
        now: Micros,
    ) -> u64 {
        let Some(step) = self.step() else {
            return least;
        };
        let (ticket, then) = self.refilled;
        let used = (cursor.load(SeqCst) & !IN_DOUBT) - ticket;
        let paced = used.saturating_mul(horizon as u64) / (now - then).max(1) as u64;
        paced
            .min(step * FASTEST_GROWTH)
            .min(LARGEST_ADAPTIVE_STEP)
            .max(least)
    }
}

pub(super) fn cast_doubt(cursor: &AtomicU64) {
    cursor.fetch_or(IN_DOUBT, SeqCst);
}

pub(super) fn clear_doubt(cursor: &AtomicU64) {
    cursor.fetch_and(!IN_DOUBT, SeqCst);
}
