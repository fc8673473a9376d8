//! An ordinary sequence as a durable mark.
//!
//! `setval` is not transactional, and is logged, replicated, dumped and upgraded by PostgreSQL
//! itself. `nextval` is never called, since it would change the session's `lastval()`.
//!
//! Locks, in the order taken:
//! 1. AccessShareLock, to the end of the transaction. It keeps the sequence from being dropped.
//! 2. RowExclusiveLock, which shuts out `ALTER SEQUENCE`. `setval` keeps it to the end of the
//!    transaction; we hold it only around a write.
//! 3. The writer's [`Turn`].
//! 4. The turn at the data-directory file.

use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;

use distid_logic::error::{Code, Result, quoted};
use distid_logic::mark::{Mark, Reading};
use distid_logic::table::Key;
use pgrx::pg_sys::{self, LOCKMODE, Oid};
use pgrx::{IntoDatum, PgRelation};

use super::page::Page;
use super::{compat, standby, text};

const ROW_EXCLUSIVE: LOCKMODE = pg_sys::RowExclusiveLock as LOCKMODE;
pub const ACCESS_SHARE: LOCKMODE = pg_sys::AccessShareLock as LOCKMODE;

/// A lock that can be cancelled, joins deadlock detection, goes with any abort, and is otherwise
/// released as soon as the work is done. It is on an object that PostgreSQL never locks this way.
pub struct Turn(pg_sys::LOCKTAG);

impl Turn {
    pub fn at(database: Oid, relation: Oid) -> Self {
        Self(pg_sys::LOCKTAG {
            locktag_field1: database.to_u32(),
            locktag_field2: pg_sys::RelationRelationId.to_u32(),
            locktag_field3: relation.to_u32(),
            locktag_field4: 0,
            locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        })
    }

    pub fn take<R>(&self, work: impl FnOnce() -> R) -> R {
        self.acquire(true);
        self.finish(work)
    }

    fn try_take<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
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

pub struct Sequence(ManuallyDrop<PgRelation>);

impl Drop for Sequence {
    fn drop(&mut self) {
        // After an error the resource owner may be another, and closing under it would raise a
        // second error inside the first, which aborts the server. The transaction's abort closes it.
        if !std::thread::panicking() {
            // SAFETY: the relation is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}

impl Sequence {
    /// Finds `schema.name`, and locks it until the transaction ends, savepoints or not.
    pub fn find(schema: &CStr, name: &CStr, mode: LOCKMODE) -> Result<Option<Self>> {
        let target = pg_sys::RangeVar {
            type_: pg_sys::NodeTag::T_RangeVar,
            schemaname: schema.as_ptr().cast_mut(),
            relname: name.as_ptr().cast_mut(),
            relpersistence: pg_sys::RELPERSISTENCE_PERMANENT as _,
            ..Default::default()
        };
        let flags = pg_sys::RVROption::RVR_MISSING_OK;
        // SAFETY: the names are only read.
        let oid = unsafe {
            pg_sys::RangeVarGetRelidExtended(&target, mode, flags, None, std::ptr::null_mut())
        };
        if oid == Oid::INVALID {
            return Ok(None);
        }
        // Only a reader's lock: an aborted ALTER must let go of its own.
        if mode == ACCESS_SHARE {
            keep(oid);
        }
        Self::open(oid).map(Some)
    }

    /// The caller has locked the relation, and knows that it exists.
    pub fn open(oid: Oid) -> Result<Self> {
        // SAFETY: as the caller knows.
        let sequence = Self(ManuallyDrop::new(unsafe { PgRelation::open(oid) }));
        let class = sequence.class();
        if (class.relkind as u8, class.relpersistence as u8)
            == (pg_sys::RELKIND_SEQUENCE, pg_sys::RELPERSISTENCE_PERMANENT)
        {
            return Ok(sequence);
        }
        Err(Code::NotReady.error(
            format!("{} is not a logged sequence", quoted(&sequence.name())),
            "Only a sequence that survives a crash can keep numbers from coming twice.",
            "Run ALTER SEQUENCE ... SET LOGGED, or move the relation out of distid's schema.",
        ))
    }

    fn class(&self) -> &pg_sys::FormData_pg_class {
        // SAFETY: an open relation has its pg_class row.
        unsafe { &*self.0.rd_rel }
    }

    pub fn oid(&self) -> Oid {
        self.0.oid()
    }

    pub fn name(&self) -> String {
        text::name_to_string(&self.class().relname)
    }

    /// Refuses storage that a ROLLBACK would swap for an older one, with a lower mark.
    pub fn require_settled(&self) -> Result<()> {
        if !compat::storage(&self.0).is_provisional {
            return Ok(());
        }
        Err(Code::NotReady.error(
            format!(
                "cannot use {} in the transaction that altered it",
                quoted(&self.name())
            ),
            "A ROLLBACK would bring back the older mark, and the same numbers with it.",
            "Commit the change first.",
        ))
    }

    /// The mark as it is now, and where to find it again.
    pub fn look(&self) -> (Page, Reading) {
        pgrx::check_for_interrupts!();
        // SAFETY: brings the open relation up to date with any ALTER that has committed.
        unsafe { pg_sys::AcceptInvalidationMessages() };
        Page::resident(&self.0).unwrap_or_else(|| self.unaltered(|| Page::fetch(&self.0)))
    }

    /// Runs `work` under RowExclusiveLock.
    fn unaltered<R>(&self, work: impl FnOnce() -> R) -> R {
        // SAFETY: locks and unlocks an open relation under one resource owner.
        unsafe { pg_sys::LockRelationOid(self.oid(), ROW_EXCLUSIVE) };
        let result = work();
        // SAFETY: as above.
        unsafe { pg_sys::UnlockRelationOid(self.oid(), ROW_EXCLUSIVE) };
        result
    }

    fn turn(&self) -> Turn {
        Turn::at(database(), self.oid())
    }
}

/// Takes AccessShareLock on a relation until the transaction ends, savepoints or not.
pub fn keep(relation: Oid) {
    // SAFETY: any OID can be locked. On an error the abort sets the resource owner anew.
    unsafe {
        let owner = pg_sys::CurrentResourceOwner;
        pg_sys::CurrentResourceOwner = pg_sys::TopTransactionResourceOwner;
        pg_sys::LockRelationOid(relation, ACCESS_SHARE);
        pg_sys::CurrentResourceOwner = owner;
    }
}

pub fn database() -> Oid {
    // SAFETY: a plain global of this process.
    unsafe { pg_sys::MyDatabaseId }
}

impl Mark for Sequence {
    fn key(&self) -> Key {
        Key {
            database: database().to_u32(),
            sequence: self.oid().to_u32(),
        }
    }

    fn read(&self) -> Result<Reading> {
        Ok(self.look().1)
    }

    fn locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.unaltered(|| self.turn().take(work))
    }

    fn try_locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        // SAFETY: locks and unlocks an open relation under one resource owner.
        unsafe {
            if !pg_sys::ConditionalLockRelationOid(self.oid(), ROW_EXCLUSIVE) {
                return Ok(None);
            }
            let result = self.turn().try_take(work);
            pg_sys::UnlockRelationOid(self.oid(), ROW_EXCLUSIVE);
            result.transpose()
        }
    }

    fn write(&self, value: i64) -> Result<Reading> {
        // SAFETY: `setval` alone runs as the owner, and an abort restores the user too.
        unsafe {
            let (mut user, mut context) = (Oid::INVALID, 0);
            pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
            pg_sys::SetUserIdAndSecContext(
                self.class().relowner,
                context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as c_int,
            );
            pgrx::direct_function_call::<i64>(
                pg_sys::setval_oid,
                &[self.oid().into_datum(), value.into_datum()],
            );
            pg_sys::SetUserIdAndSecContext(user, context);
        }
        // Not `read`: a cancel here would leave the write unrecorded.
        Ok(Page::fetch(&self.0).1)
    }

    fn secure(&self, written: &Reading) -> Result<()> {
        let (_, lsn) = written.stamp;
        // SAFETY: the position is that of a record in this server's WAL.
        unsafe { pg_sys::XLogFlush(lsn) };
        standby::await_confirmation(lsn)
    }
}
