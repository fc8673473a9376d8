//! Counters that tell a backend when what it has cached may be stale. The callbacks only count, so
//! they are safe at any moment.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use pgrx::pg_sys::{self, Datum, SysCacheIdentifier};

use super::local::Local;

static XACT_VERSION: Local<Cell<u64>> = Local::new(Cell::new(1));
static CATALOG_VERSION: Local<Cell<u64>> = Local::new(Cell::new(1));

/// Rises with each transaction, and with [`catalog_version`].
#[inline]
pub fn xact_version() -> u64 {
    XACT_VERSION.get()
}

/// Rises with each change to a relation, a schema, a role or one of our settings.
#[inline]
pub fn catalog_version() -> u64 {
    CATALOG_VERSION.get()
}

pub fn invalidate() {
    CATALOG_VERSION.set(catalog_version() + 1);
    XACT_VERSION.set(xact_version() + 1);
}

/// Takes in the DDL that has committed. Taking a lock does so too, unless it was held already.
pub fn catch_up() {
    // SAFETY: safe anywhere in a transaction.
    unsafe { pg_sys::AcceptInvalidationMessages() };
}

/// Rises with each change to any catalog of any database, once this process has taken that in. A
/// transaction does so as it starts.
pub fn count_in_server() -> u64 {
    // SAFETY: a plain global of this process.
    unsafe { pg_sys::SharedInvalidMessageCounter }
}

pub(super) fn watch() {
    extern "C-unwind" fn on_transaction(_: pg_sys::XactEvent::Type, _: *mut c_void) {
        XACT_VERSION.set(xact_version() + 1);
    }
    extern "C-unwind" fn on_relation(_: Datum, _: pg_sys::Oid) {
        invalidate();
    }
    extern "C-unwind" fn on_row(_: Datum, _: c_int, _: u32) {
        invalidate();
    }
    // A database's row decides who is a member of pg_database_owner.
    use SysCacheIdentifier::{AUTHMEMROLEMEM, AUTHOID, DATABASEOID, NAMESPACEOID};
    // SAFETY: called once in a process, with callbacks that cannot fail.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::CacheRegisterRelcacheCallback(Some(on_relation), Datum::from(0));
        for cache in [NAMESPACEOID, AUTHOID, AUTHMEMROLEMEM, DATABASEOID] {
            pg_sys::CacheRegisterSyscacheCallback(cache as c_int, Some(on_row), Datum::from(0));
        }
    }
}
