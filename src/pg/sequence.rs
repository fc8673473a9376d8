//! An ordinary sequence as a durable mark.
//!
//! `setval` is not transactional, and is logged, replicated, dumped and upgraded by PostgreSQL
//! itself. `nextval` is never called, since it would change the session's `lastval()`.
//!
//! Locks, in the order taken:
//! 1. AccessShareLock, to the end of the transaction. It keeps the sequence from being dropped.
//! 2. RowExclusiveLock, which shuts out `ALTER SEQUENCE`. A write keeps it to the end of the
//!    transaction, as `setval` does.
//! 3. The writer's [`ObjectLock`].
//! 4. The lock on the mark file.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;

use distid_logic::error::{Code, Result, quoted};
use distid_logic::mark::{Mark, MarkValue};
use distid_logic::table::Key;
use pgrx::pg_sys::{self, LOCKMODE, Oid};
use pgrx::{IntoDatum, PgRelation};

use super::lock::{self, ACCESS_SHARE, ObjectLock, ROW_EXCLUSIVE};
use super::page::Page;
use super::server::database;
use super::{catalog, compat, floor, invalidation, standby, text, unguarded};

pub struct Sequence {
    relation: ManuallyDrop<PgRelation>,
    may_wait: bool,
    is_writer: Cell<bool>,
}

impl Drop for Sequence {
    fn drop(&mut self) {
        // After an error the resource owner may be another, and closing under it would raise a
        // second error inside the first, which aborts the server. The transaction's abort closes it.
        if !std::thread::panicking() {
            // SAFETY: the relation is not used again.
            unsafe { ManuallyDrop::drop(&mut self.relation) };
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
            // SAFETY: guarded.
            unsafe { unguarded::guard(|| lock::keep(oid)) };
        }
        Self::open(oid).map(Some)
    }

    /// The caller has locked the relation, and knows that it exists.
    pub fn open(oid: Oid) -> Result<Self> {
        // SAFETY: as the caller knows.
        let relation = ManuallyDrop::new(unsafe { PgRelation::open(oid) });
        let sequence = Self {
            relation,
            may_wait: true,
            is_writer: Cell::new(false),
        };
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

    /// Makes a read fail where it would wait for open DDL.
    pub fn without_waiting(mut self) -> Self {
        self.may_wait = false;
        self
    }

    /// See [`catalog::acl_allows_select`].
    pub fn allows_select(&self, role: Oid, is_closed: impl FnOnce() -> bool) -> bool {
        catalog::acl_allows_select(self.oid(), self.class().relowner, role, is_closed)
    }

    /// Whether its schema has a function of the same name, without arguments.
    pub fn has_namesake_function(&self) -> bool {
        let class = self.class();
        // SAFETY: a name ends in a zero.
        let name = unsafe { CStr::from_ptr(class.relname.data.as_ptr()) };
        catalog::with_function(class.relnamespace, name, |_| ()).is_some()
    }

    fn class(&self) -> &pg_sys::FormData_pg_class {
        // SAFETY: an open relation has its pg_class row.
        unsafe { &*self.relation.rd_rel }
    }

    pub fn oid(&self) -> Oid {
        self.relation.oid()
    }

    pub fn name(&self) -> String {
        text::name_to_string(&self.class().relname)
    }

    /// Refuses storage that a ROLLBACK would swap for an older one, with a lower mark.
    pub fn require_settled(&self) -> Result<()> {
        if !compat::storage(&self.relation).is_provisional {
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
    pub(super) fn look(&self) -> Result<(Page, MarkValue)> {
        pgrx::check_for_interrupts!();
        invalidation::catch_up();
        let fetch = || Page::fetch(&self.relation);
        let found = Page::resident(&self.relation).or_else(|| match self.may_wait {
            true => Some(self.unaltered(fetch)),
            false => self.try_unaltered(fetch),
        });
        found.ok_or_else(|| {
            Code::NotReady.error(
                format!("{} is being altered", quoted(&self.name())),
                "An open transaction has locked the sequence.",
                "Try again once that transaction has ended.",
            )
        })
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

    fn try_unaltered<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        // SAFETY: locks and unlocks an open relation under one resource owner.
        let result =
            unsafe { pg_sys::ConditionalLockRelationOid(self.oid(), ROW_EXCLUSIVE) }.then(work)?;
        // SAFETY: as above.
        unsafe { pg_sys::UnlockRelationOid(self.oid(), ROW_EXCLUSIVE) };
        Some(result)
    }

    fn writer(&self) -> ObjectLock {
        ObjectLock::on(database(), self.oid())
    }

    fn as_writer<R>(&self, work: impl FnOnce() -> R) -> R {
        let was_writer = self.is_writer.replace(true);
        let result = work();
        self.is_writer.set(was_writer);
        result
    }

    /// Raises the mark to its [`floor`], if it has one.
    pub fn restore(&self) -> Result<()> {
        self.locked(|| self.read().map(drop))
    }

    /// Gives a mark a [`floor`], under a lock of its own. Does nothing if `oid` is no logged sequence.
    pub fn keep_floor(oid: Oid) -> Result<()> {
        // SAFETY: a catalog lookup, under a lock that is released under the same resource owner.
        let exists = unsafe {
            pg_sys::LockRelationOid(oid, ROW_EXCLUSIVE);
            pg_sys::get_rel_relkind(oid) != 0
        };
        if exists && let Ok(sequence) = Self::open(oid) {
            sequence.locked(|| {
                let mark = sequence.read()?;
                floor::write(&sequence.relation, mark.used.then_some(mark.value));
                Ok(())
            })?;
        }
        // SAFETY: as above.
        unsafe { pg_sys::UnlockRelationOid(oid, ROW_EXCLUSIVE) };
        Ok(())
    }
}

impl Mark for Sequence {
    fn key(&self) -> Key {
        Key {
            database: database().to_u32(),
            sequence: self.oid().to_u32(),
        }
    }

    fn read(&self) -> Result<MarkValue> {
        loop {
            let (_, mark) = self.look()?;
            // Any other reader finds a write that it does not know, and comes back as the writer.
            let floor = self.is_writer.get().then(|| floor::read(&self.relation));
            match floor.flatten() {
                Some(floor) if floor > mark.value => self.write(floor)?,
                _ => return Ok(mark),
            };
        }
    }

    fn locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.unaltered(|| self.writer().hold(|| self.as_writer(work)))
    }

    fn try_locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        // A write gives the transaction an ID, and its commit would then wait for the standby.
        if standby::is_away() {
            return Ok(None);
        }
        self.try_unaltered(|| self.writer().try_hold(|| self.as_writer(work)))
            .flatten()
            .transpose()
    }

    fn write(&self, value: i64) -> Result<MarkValue> {
        // First, so that whatever has the mark's WAL record has the floor's.
        if floor::exists(&self.relation) {
            floor::write(&self.relation, Some(value));
        }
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
        Ok(Page::fetch(&self.relation).1)
    }

    fn flush(&self, written: &MarkValue) -> Result<()> {
        // SAFETY: the position is that of a record in this server's WAL.
        unsafe { pg_sys::XLogFlush(written.stamp.1) };
        Ok(())
    }

    fn confirm(&self, written: &MarkValue, wait: bool) -> Result<bool> {
        standby::confirm(written.stamp.1, wait)
    }

    fn has_standbys(&self) -> bool {
        standby::is_present()
    }
}
