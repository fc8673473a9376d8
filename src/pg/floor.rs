//! A second copy of a mark, which `setval` does not reach.
//!
//! A subscription's refresh sets a sequence to the publisher's value without comparing, in a process
//! that need not have loaded this library. So a subscribed mark has a *floor*, in a second page of its
//! own file. That page has no rows, so PostgreSQL passes over it, but it is logged, replicated and
//! dropped with the sequence. `ALTER SEQUENCE`, a dump and `pg_upgrade` leave it behind.
//!
//! All of this is for the mark's writer, who also holds RowExclusiveLock.

use pgrx::PgRelation;
use pgrx::pg_sys::{self, BlockNumber, ForkNumber::MAIN_FORKNUM};

use super::compat::{BUFFER_EXCLUSIVE, BUFFER_SHARE};

const BLOCK: BlockNumber = 1;
const PAGE_BYTES: usize = pg_sys::BLCKSZ as usize;
/// Where the page has its special space, which is the floor.
const PLACE: usize = PAGE_BYTES - size_of::<i64>();

pub fn exists(sequence: &PgRelation) -> bool {
    // SAFETY: the relation is open, and its file stays while the lock is held.
    unsafe { pg_sys::RelationGetNumberOfBlocksInFork(sequence.as_ptr(), MAIN_FORKNUM) > BLOCK }
}

/// `None` if the mark has no floor, or nothing has been handed out yet.
pub fn read(sequence: &PgRelation) -> Option<i64> {
    if !exists(sequence) {
        return None;
    }
    // SAFETY: the page exists, and is read under its lock.
    unsafe {
        let buffer = pg_sys::ReadBuffer(sequence.as_ptr(), BLOCK);
        pg_sys::LockBuffer(buffer, BUFFER_SHARE);
        let page = pg_sys::BufferGetPage(buffer).cast::<pg_sys::PageHeaderData>();
        let is_set = usize::from((*page).pd_special) == PLACE;
        let floor = is_set.then(|| page.byte_add(PLACE).cast::<i64>().read());
        pg_sys::UnlockReleaseBuffer(buffer);
        floor
    }
}

/// Sets the floor, and adds its page if need be.
pub fn write(sequence: &PgRelation, floor: Option<i64>) {
    const NEW_BLOCK: BlockNumber = BlockNumber::MAX;
    let block = if exists(sequence) { BLOCK } else { NEW_BLOCK };
    // SAFETY: nobody else extends the file. The page is changed in a copy, which is logged whole.
    unsafe {
        let buffer = pg_sys::ReadBuffer(sequence.as_ptr(), block);
        pg_sys::LockBuffer(buffer, BUFFER_EXCLUSIVE);
        let record = pg_sys::GenericXLogStart(sequence.as_ptr());
        let whole = pg_sys::GENERIC_XLOG_FULL_IMAGE as _;
        let page = pg_sys::GenericXLogRegisterBuffer(record, buffer, whole);
        pg_sys::PageInit(page, PAGE_BYTES, floor.map_or(0, |_| size_of::<i64>()));
        if let Some(floor) = floor {
            page.byte_add(PLACE).cast::<i64>().write(floor);
        }
        pg_sys::GenericXLogFinish(record);
        pg_sys::UnlockReleaseBuffer(buffer);
    }
}
