//! PostgreSQL's heavyweight locks.

use pgrx::pg_sys::{self, LOCKMODE, Oid};

use super::unguarded;

pub const ROW_EXCLUSIVE: LOCKMODE = pg_sys::RowExclusiveLock as LOCKMODE;
pub const ACCESS_SHARE: LOCKMODE = pg_sys::AccessShareLock as LOCKMODE;

/// A lock that can be cancelled, joins deadlock detection, goes with any abort, and is otherwise
/// released as soon as the work is done. It is on an object that PostgreSQL never locks this way.
pub struct ObjectLock(pg_sys::LOCKTAG);

impl ObjectLock {
    pub fn on(database: Oid, relation: Oid) -> Self {
        Self(pg_sys::LOCKTAG {
            locktag_field1: database.to_u32(),
            locktag_field2: pg_sys::RelationRelationId.to_u32(),
            locktag_field3: relation.to_u32(),
            locktag_field4: 0,
            locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        })
    }

    pub fn hold<R>(&self, work: impl FnOnce() -> R) -> R {
        self.acquire(true);
        self.finish(work)
    }

    pub fn try_hold<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        self.acquire(false).then(|| self.finish(work))
    }

    fn acquire(&self, wait: bool) -> bool {
        // SAFETY: the tag is valid, and the lock goes to the current resource owner.
        let outcome = unsafe {
            pg_sys::LockAcquire(&self.0, pg_sys::ExclusiveLock as LOCKMODE, false, !wait)
        };
        outcome != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
    }

    fn finish<R>(&self, work: impl FnOnce() -> R) -> R {
        let result = work();
        // SAFETY: acquired under the same resource owner.
        unsafe { pg_sys::LockRelease(&self.0, pg_sys::ExclusiveLock as LOCKMODE, false) };
        result
    }
}

/// Takes AccessShareLock on a relation until the transaction ends, savepoints or not.
///
/// # Safety
/// It is [`unguarded`].
#[inline(always)]
pub unsafe fn keep(relation: Oid) {
    // SAFETY: any OID can be locked. On an error the abort sets the resource owner anew.
    unsafe {
        let owner = pg_sys::CurrentResourceOwner;
        pg_sys::CurrentResourceOwner = pg_sys::TopTransactionResourceOwner;
        unguarded::LockRelationOid(relation, ACCESS_SHARE);
        pg_sys::CurrentResourceOwner = owner;
    }
}
