//! When a backend must forget what it remembers.
//!
//! A backend trusts its passes and claims within one *era*. A new era begins with each transaction
//! and with each *change*: to any relation or schema, or to one of our settings. Only a sighting
//! carries them further, and never past a change. Callbacks only count, so any moment is safe.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use distid_logic::host::Host;
use pgrx::pg_sys::{self, ObjectAccessType};

use super::server::Server;

/// The most passes, or claims, that a backend keeps.
pub const MOST_REMEMBERED: usize = 4096;

/// A static of one backend. Cheaper than a thread-local, which a library reaches through a call.
pub struct Local<T>(T);

// SAFETY: a backend has one thread, and the courier's second thread touches no `Local`.
unsafe impl<T> Sync for Local<T> {}

impl<T> Local<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }
}

impl<T> std::ops::Deref for Local<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

static ERA: Local<Cell<u64>> = Local::new(Cell::new(1));
static CHANGES: Local<Cell<u64>> = Local::new(Cell::new(0));
static EARLIER_HOOK: OnceLock<pg_sys::object_access_hook_type> = OnceLock::new();

#[inline]
pub fn era() -> u64 {
    ERA.get()
}

pub fn changes() -> u64 {
    CHANGES.get()
}

fn begin_era() {
    ERA.set(era() + 1);
}

pub fn forget() {
    CHANGES.set(changes() + 1);
    begin_era();
}

pub fn watch() {
    extern "C-unwind" fn on_transaction(_: pg_sys::XactEvent::Type, _: *mut c_void) {
        begin_era();
    }
    extern "C-unwind" fn on_relation(_: pg_sys::Datum, _: pg_sys::Oid) {
        forget();
    }
    extern "C-unwind" fn on_schema(_: pg_sys::Datum, _: c_int, _: u32) {
        forget();
    }
    let schemas = pg_sys::SysCacheIdentifier::NAMESPACEOID as c_int;
    // SAFETY: called once, while the postmaster preloads; backends inherit the callbacks.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::CacheRegisterRelcacheCallback(Some(on_relation), pg_sys::Datum::from(0));
        pg_sys::CacheRegisterSyscacheCallback(schemas, Some(on_schema), pg_sys::Datum::from(0));
        EARLIER_HOOK.get_or_init(|| pg_sys::object_access_hook);
        pg_sys::object_access_hook = Some(on_object);
    }
}

/// Stops announcing a database's worker IDs once it is dropped or its settings change, so that
/// they can move to another server.
///
/// Nearly every statement of the server comes through here, so only our own part is guarded.
unsafe extern "C-unwind" fn on_object(
    access: ObjectAccessType::Type,
    class: pg_sys::Oid,
    object: pg_sys::Oid,
    column: c_int,
    argument: *mut c_void,
) {
    const PG_DB_ROLE_SETTING: pg_sys::Oid = pg_sys::Oid::from_u32(2964);
    if let Some(&Some(earlier)) = EARLIER_HOOK.get() {
        // SAFETY: passes the arguments on. This frame has no destructor for an error to skip.
        unsafe { earlier(access, class, object, column, argument) };
    }
    let concerns_us = [
        (ObjectAccessType::OAT_POST_ALTER, PG_DB_ROLE_SETTING),
        (ObjectAccessType::OAT_DROP, pg_sys::DatabaseRelationId),
    ];
    if concerns_us.contains(&(access, class))
        && let Ok(server) = Server::get()
    {
        let forget_uses = || {
            server.write(|state| state.member.forget_uses(Some(object.to_u32())));
            server.atomics().revoke_passes();
        };
        // SAFETY: as above.
        unsafe { pg_sys::panic::pgrx_extern_c_guard(forget_uses) };
    }
}
