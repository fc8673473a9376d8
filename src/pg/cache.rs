//! When a backend may draw from a range that it has cached.
//!
//! A range is trusted within one statement of one transaction. The next statement renews it if the
//! catalogs, the settings and the mark are as they were *before* the call that gave the range: that
//! call then saw what there is now, and has dealt with it.

use distid_logic::error::Result;
use distid_logic::mark::MarkValue;
use distid_logic::time::Micros;
use pgrx::pg_sys::Oid;

use super::invalidation::{self, catalog_version, xact_version};
use super::page::Page;
use super::sequence::Sequence;
use super::{clock, lock, server, unguarded};

#[derive(Clone, Copy)]
pub struct CacheStamp {
    statement: (u64, Micros),
    catalog_version: u64,
    sequence: Oid,
    page: Page,
    mark: MarkValue,
}

#[inline(always)]
fn statement() -> (u64, Micros) {
    (xact_version(), clock::statement_start())
}

impl CacheStamp {
    /// Runs `look_up`, which finds a mark and all else that a range will depend on.
    pub fn around<T: AsRef<Sequence>>(look_up: impl FnOnce() -> Result<T>) -> Result<(T, Self)> {
        invalidation::catch_up();
        let (statement, catalog_version) = (statement(), catalog_version());
        let found = look_up()?;
        let (sequence, (page, mark)) = (found.as_ref().oid(), found.as_ref().look()?);
        Ok((
            found,
            Self {
                statement,
                catalog_version,
                sequence,
                page,
                mark,
            },
        ))
    }

    #[inline(always)]
    pub fn is_current(&self) -> bool {
        self.statement == statement() && !server::is_read_only()
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.catalog_version, self.mark) == (other.catalog_version, other.mark)
    }

    /// A current stamp in place of a stale one, if nothing has changed and a generator may run. The
    /// sequence is then locked as a lookup would leave it.
    ///
    /// # Safety
    /// It is [`unguarded`].
    #[inline(always)]
    pub unsafe fn renewed(self) -> Option<Self> {
        let is_usable = || self.catalog_version == catalog_version();
        let is_refused = server::is_read_only() || unguarded::IsInParallelMode();
        if is_refused || self.is_current() || !is_usable() {
            return None;
        }
        // SAFETY: the caller's promise.
        let unchanged = unsafe {
            lock::keep(self.sequence);
            unguarded::AcceptInvalidationMessages();
            is_usable() && self.page.read_again() == Some(self.mark)
        };
        let statement = statement();
        unchanged.then_some(Self { statement, ..self })
    }
}
