//! A sequence's one page, in shared buffers.

use distid_logic::mark::MarkValue;
use pgrx::PgRelation;
use pgrx::pg_sys::{self, ForkNumber::MAIN_FORKNUM};

use super::compat::{self, Storage};
use super::unguarded::{self, guard};

/// The one row of a sequence, as `FormData_pg_sequence_data`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Row {
    last_value: i64,
    log_count: i64,
    is_called: bool,
}

/// Where the page was last seen. It holds no pin, so the buffer may have gone to another page.
#[derive(Clone, Copy)]
pub struct Page {
    storage: Storage,
    buffer: pg_sys::Buffer,
}

impl Page {
    /// Reads the page if it is in shared buffers.
    ///
    /// Nothing but a read from disk needs to shut out `ALTER SEQUENCE`, whose commit removes the
    /// old file. So a draw does not queue behind an open or waiting `segment_alter`.
    pub fn resident(sequence: &PgRelation) -> Option<(Self, MarkValue)> {
        // SAFETY: the relation is open.
        let found = unsafe { pg_sys::PrefetchBuffer(sequence.as_ptr(), MAIN_FORKNUM, 0) };
        let page = Self {
            storage: compat::storage(sequence),
            buffer: Some(found.recent_buffer).filter(|&buffer| buffer != 0)?,
        };
        // SAFETY: guarded.
        Some((page, unsafe { guard(|| page.read_again()) }?))
    }

    /// Reads the page, from disk if need be. For a holder of RowExclusiveLock.
    pub fn fetch(sequence: &PgRelation) -> (Self, MarkValue) {
        let page = Self {
            storage: compat::storage(sequence),
            // SAFETY: the relation is open, and its file stays while the lock is held.
            buffer: unsafe { pg_sys::ReadBuffer(sequence.as_ptr(), 0) },
        };
        // SAFETY: guarded, and the buffer is pinned.
        (page, unsafe { guard(|| page.read_and_unpin()) })
    }

    /// `None` if the page has left its buffer.
    ///
    /// # Safety
    /// It is [`unguarded`].
    #[inline(always)]
    pub unsafe fn read_again(&self) -> Option<MarkValue> {
        // SAFETY: the buffer's number is valid, and it is pinned only if it holds this page.
        unsafe {
            unguarded::ReadRecentBuffer(self.storage.locator, MAIN_FORKNUM, 0, self.buffer)
                .then(|| self.read_and_unpin())
        }
    }

    /// # Safety
    /// It is [`unguarded`], and the buffer must be pinned.
    #[inline(always)]
    unsafe fn read_and_unpin(&self) -> MarkValue {
        // SAFETY: a sequence's page holds one tuple of this shape.
        let (row, lsn) = unsafe {
            unguarded::LockBuffer(self.buffer, compat::BUFFER_SHARE);
            // This is `PageGetItem`, which pgrx has only with a guard.
            let page = pg_sys::BufferGetPage(self.buffer).cast::<pg_sys::PageHeaderData>();
            let first = (&raw const (*page).pd_linp).cast::<pg_sys::ItemIdData>();
            let tuple = page
                .byte_add((*first).lp_off() as usize)
                .cast::<pg_sys::HeapTupleHeaderData>();
            let row = tuple.byte_add((*tuple).t_hoff.into()).cast::<Row>().read();
            let lsn = unguarded::BufferGetLSNAtomic(self.buffer);
            unguarded::UnlockReleaseBuffer(self.buffer);
            (row, lsn)
        };
        MarkValue {
            value: row.last_value.saturating_sub((!row.is_called).into()),
            used: row.is_called,
            stamp: (self.storage.number, lsn),
        }
    }
}
