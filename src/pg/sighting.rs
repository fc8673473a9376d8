//! Carrying a pass or a claim into a later transaction.
//!
//! A sighting is taken *before* the call that gives the pass or claim. If it still stands later,
//! that call saw the same settings, relations and mark as there are now, and has dealt with them.

use distid_logic::mark::Reading;
use pgrx::pg_sys::{self, Oid};

use super::page::Page;
use super::sequence::{self, Sequence};
use super::session;

#[derive(Clone, Copy)]
pub struct Sighting {
    changes: u64,
    sequence: Oid,
    page: Page,
    reading: Reading,
}

impl Sighting {
    /// `changes` is the session's count from before the sequence and the settings were looked up.
    pub fn of(sequence: &Sequence, changes: u64) -> Self {
        let (page, reading) = sequence.look();
        Self {
            changes,
            sequence: sequence.oid(),
            page,
            reading,
        }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.changes, self.reading) == (other.changes, other.reading)
    }

    /// Whether nothing has changed. If so, the sequence is locked as a lookup would leave it.
    pub fn stands(&self) -> bool {
        let is_current = || self.changes == session::changes();
        is_current() && {
            sequence::keep(self.sequence);
            // SAFETY: takes in any ALTER that has committed. A lock that was held already does not.
            unsafe { pg_sys::AcceptInvalidationMessages() };
            is_current() && self.page.read_again() == Some(self.reading)
        }
    }
}
