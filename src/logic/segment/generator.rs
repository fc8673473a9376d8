//! A tag's mark, and its row in shared memory.

use super::reservation::{self, Reservation};
use crate::coordinator::Link;
use crate::error::Result;
use crate::host::{AtomicU64, Clock, Lock, Padded};
use crate::mark::{self, Mark, MarkValue};
use crate::series::Series;
use crate::table::{Row, Table};
use crate::time::Micros;

pub const LARGEST_STEP: u64 = 1_000_000_000;

pub type TagRow = Row<Reservation>;

pub trait Host: Clock + Lock<[TagRow]> {
    /// The next position of this row.
    fn cursor(&self, row: usize) -> &'static Padded;
    fn link(&self) -> &impl Link;
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub series: Series,
    pub step: u64,
}

pub trait Tag {
    fn mark(&self) -> &impl Mark;
    fn name(&self) -> String;
    fn is_global(&self) -> bool;
    /// They can change unless the mark's lock is held.
    fn options(&self) -> Result<Options>;
}

/// The numbers of one tag.
pub struct Generator<'a, H, T> {
    pub host: &'a H,
    pub tag: &'a T,
    pub max_wait: Micros,
}

/// Why a session wants a new range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Numbers remain, so nothing may fail or wait for want of more.
    Early,
    /// None remained when the call began, at this steady time.
    Since(Micros),
}

impl<H: Host, T: Tag> Generator<'_, H, T> {
    /// Under the mark's lock: gives `work` the tag's reservation. A mark that somebody else wrote
    /// has ended its ranges, and become their floor.
    pub(super) fn reconcile<R>(
        &self,
        mark: MarkValue,
        work: impl FnOnce(&mut Reservation, &'static AtomicU64) -> R,
    ) -> R {
        self.enter(|reservation, cursor, _| {
            if reservation.last_write.adopt(mark) {
                reservation.void(cursor);
                // A mark that was never written stands for the tag's start, which may be lowered.
                if mark.used {
                    reservation.highest = reservation.highest.max(mark.value);
                }
            }
            // The lock shuts out all DDL on the tag. Last, since it lets cached ranges draw again.
            reservation::clear_ddl_pending(cursor);
            work(reservation, cursor)
        })
    }

    /// Gives `work` the tag's reservation and cursor, and whether a row had to be found for it.
    pub(super) fn enter<R>(
        &self,
        work: impl FnOnce(&mut Reservation, &'static AtomicU64, bool) -> R,
    ) -> R {
        let (key, cursor) = (self.tag.mark().key(), |row| &self.host.cursor(row).0);
        self.host.write(|tags| {
            let found = tags.row_of(key);
            let row = found.unwrap_or_else(|| {
                let row = tags.insert(key, |row, old| old.used_lately(cursor(row)));
                tags[row].value.recycle(cursor(row));
                row
            });
            work(&mut tags[row].value, cursor(row), found.is_none())
        })
    }

    /// Reads the tag's reservation, if it has a row.
    pub(super) fn inspect<R>(
        &self,
        look: impl FnOnce(&Reservation, &'static AtomicU64) -> R,
    ) -> Option<R> {
        self.host.read(|tags| {
            let row = tags.row_of(self.tag.mark().key())?;
            Some(look(&tags[row].value, &self.host.cursor(row).0))
        })
    }

    /// Changes the tag's reservation, if it has a row.
    pub(super) fn update(&self, change: impl FnOnce(&mut Reservation, &'static AtomicU64)) {
        self.host.write(|tags| {
            if let Some(row) = tags.row_of(self.tag.mark().key()) {
                change(&mut tags[row].value, &self.host.cursor(row).0);
            }
        })
    }

    pub(super) fn write_mark(&self, value: i64) -> Result<MarkValue> {
        mark::write(self.tag.mark(), value, |change| {
            self.update(|reservation, _| change(&mut reservation.last_write))
        })
    }
}
