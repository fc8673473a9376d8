//! A tag's live ranges in shared memory.
//!
//! Each row of the table has a cursor that counts positions, and a window says which number each
//! position stands for. A row never uses a position twice, whichever tags come and go in it. So a
//! session may keep a copy of a window: to take it back, it is enough to move the cursor past it.

use std::sync::atomic::Ordering::SeqCst;

use crate::host::AtomicU64;
use crate::mark::{LastWrite, MarkValue};
use crate::series::Range;
use crate::time::Micros;

/// Set in a cursor while an open transaction alters or drops the tag. It puts the cursor beyond
/// every window, so each draw looks at the tag again, and sees the change once that commits.
const DDL_PENDING: u64 = 1 << 63;

/// The adaptive step stops here, unless the tag's own is larger.
pub const LARGEST_ADAPTIVE_STEP: u64 = 1_000_000;
const FASTEST_GROWTH: u64 = 10;

/// Positions from `from` up to, and without, `to`.
#[derive(Clone, Copy, Debug, Default)]
struct Window {
    from: u64,
    to: u64,
    first: i64,
    stride: i64,
}

impl Window {
    #[inline]
    fn number(&self, position: u64) -> i64 {
        self.first
            .wrapping_add(((position - self.from) as i64).wrapping_mul(self.stride))
    }

    /// The first position whose number exceeds `past`; `None` if there is none.
    fn position_above(&self, past: i64) -> Option<u64> {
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
            .filter(|&position| position < self.to)
    }
}

/// A window that a session may draw from, with no lock, until the cursor reaches `stop`.
#[derive(Clone, Copy)]
pub struct CachedRange {
    cursor: &'static AtomicU64,
    window: Window,
    stop: u64,
}

impl CachedRange {
    /// The next number, or `None` if that takes the generator.
    #[inline]
    pub fn draw(&self) -> Option<i64> {
        let step = |position| (position < self.stop).then(|| position + 1);
        let position = self.cursor.fetch_update(SeqCst, SeqCst, step).ok()?;
        Some(self.window.number(position))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reservation {
    pub(super) last_write: LastWrite,
    /// Later ranges lie above this: all that was published, and every mark that was not ours.
    pub(super) highest: i64,
    /// The double buffer. The cursor is never beyond the end of the later window.
    windows: [Window; 2],
    /// The next range, which is in the mark but which the synchronous standbys may not have yet.
    pub(super) unconfirmed: Option<Range>,
    /// No range can follow the later window.
    pub(super) spent: bool,
    /// The position and the steady time of the last refill.
    refilled: (u64, Micros),
    /// The cursor when the eviction hand last came by.
    swept: u64,
    pub(super) refills: u64,
    pub(super) waits: u64,
    /// How many tags with numbers left have had to give up this row.
    pub(super) evictions: u64,
}

impl Reservation {
    /// The number that the next range must lie above.
    pub(super) fn floor(&self, mark: &MarkValue) -> i64 {
        if mark.used {
            self.highest
        } else {
            self.highest.max(mark.value)
        }
    }

    fn end(&self) -> u64 {
        self.windows[1].to
    }

    /// The position that finds a tenth of the later window used.
    fn low_at(&self) -> u64 {
        let Window { from, to, .. } = self.windows[1];
        if self.spent {
            to
        } else {
            from + (to - from).div_ceil(10)
        }
    }

    fn window_of(&self, position: u64) -> Option<&Window> {
        self.windows.iter().find(|window| position < window.to)
    }

    pub(super) fn peek(&self, cursor: &AtomicU64) -> Option<i64> {
        let position = cursor.load(SeqCst) & !DDL_PENDING;
        self.window_of(position)
            .map(|window| window.number(position))
    }

    pub(super) fn is_low(&self, cursor: &AtomicU64) -> bool {
        cursor.load(SeqCst) & !DDL_PENDING >= self.low_at()
    }

    /// Whether whoever can get the mark's lock without waiting should do so.
    pub(super) fn wants_lock(&self, cursor: &AtomicU64) -> bool {
        cursor.load(SeqCst) >= self.low_at()
    }

    pub(super) fn draw(&self, cursor: &'static AtomicU64) -> Option<(i64, CachedRange)> {
        let step = |position| (position & !DDL_PENDING < self.end()).then(|| position + 1);
        let position = cursor.fetch_update(SeqCst, SeqCst, step).ok()? & !DDL_PENDING;
        let window = *self.window_of(position)?;
        // Past the low point somebody else is refilling; look again a little later.
        let look_again = match self.low_at() {
            low_at if position < low_at => low_at,
            _ => position + (window.to - window.from).div_ceil(16),
        };
        Some((
            window.number(position),
            CachedRange {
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
        (self.spent, self.unconfirmed) = (false, None);
    }

    /// Readies the row for another tag.
    pub(super) fn recycle(&mut self, cursor: &AtomicU64) {
        // A dropped tag keeps its bit.
        let is_loss = self.peek(cursor).is_some() && cursor.load(SeqCst) & DDL_PENDING == 0;
        let evictions = self.evictions + u64::from(is_loss);
        self.void(cursor);
        *self = Self {
            evictions,
            windows: self.windows,
            highest: i64::MIN,
            ..Self::default()
        };
    }

    /// Whether the row was drawn from since the last time this was asked.
    pub(super) fn used_lately(&mut self, cursor: &AtomicU64) -> bool {
        let position = cursor.load(SeqCst);
        std::mem::replace(&mut self.swept, position) != position
    }

    /// Skips the numbers up to `past`. No DDL may be pending.
    pub(super) fn skip(&mut self, cursor: &AtomicU64, past: i64) {
        match self
            .windows
            .iter()
            .find_map(|window| window.position_above(past))
        {
            Some(position) => drop(cursor.fetch_max(position, SeqCst)),
            None => self.void(cursor),
        }
        (self.highest, self.unconfirmed) = (self.highest.max(past), None);
    }

    /// Appends a durable range. Numbers must be low, so that the earlier window is used up.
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
        self.refilled = (cursor.load(SeqCst) & !DDL_PENDING, now);
        (self.refills, self.unconfirmed) = (self.refills + 1, None);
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
        let (position, then) = self.refilled;
        let used = (cursor.load(SeqCst) & !DDL_PENDING) - position;
        let paced = used.saturating_mul(horizon as u64) / (now - then).max(1) as u64;
        paced
            .min(step * FASTEST_GROWTH)
            .min(LARGEST_ADAPTIVE_STEP)
            .max(least)
    }
}

pub(super) fn set_ddl_pending(cursor: &AtomicU64) {
    cursor.fetch_or(DDL_PENDING, SeqCst);
}

pub(super) fn clear_ddl_pending(cursor: &AtomicU64) {
    cursor.fetch_and(!DDL_PENDING, SeqCst);
}
