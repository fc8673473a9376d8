//! A sequence's options, and the values that `currval` and `lastval` give in this session.

use std::ffi::{CStr, c_int};

use pgrx::pg_sys::{self, Oid};
use pgrx::{IntoDatum, PgRelation};

use super::lock::ROW_EXCLUSIVE;
use super::page::Page;
use super::{catalog, text};

/// A row of `pg_sequence`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Options {
    sequence: Oid,
    kind: Oid,
    start: i64,
    pub increment: i64,
    pub maximum: i64,
    pub minimum: i64,
    pub cache: i64,
    pub cycles: bool,
}

/// `None` if the OID is not a sequence's.
pub fn options(sequence: Oid) -> Option<Options> {
    let cache = pg_sys::SysCacheIdentifier::SEQRELID as c_int;
    // SAFETY: the row has these columns, and is held while it is read.
    unsafe {
        let row = pg_sys::SearchSysCache1(cache, sequence.into());
        (!row.is_null()).then(|| {
            let options = *pg_sys::heap_tuple_get_struct::<Options>(row);
            pg_sys::ReleaseSysCache(row);
            options
        })
    }
}

/// The same, under the lock that `nextval` takes, which shuts out `ALTER SEQUENCE`.
pub fn locked_options(sequence: Oid) -> Option<Options> {
    // SAFETY: any OID can be locked.
    unsafe { pg_sys::LockRelationOid(sequence, ROW_EXCLUSIVE) };
    options(sequence)
}

/// `last_value`, whatever the caller's rights. For a holder of that lock.
pub fn stored(sequence: Oid) -> i64 {
    // SAFETY: the wrapper does not close the relation. After an error, the abort does.
    unsafe {
        let relation = pg_sys::relation_open(sequence, pg_sys::NoLock as _);
        let (_, row) = Page::fetch(&PgRelation::from_pg(relation));
        pg_sys::RelationClose(relation);
        row.value + i64::from(!row.used)
    }
}

pub fn find(schema: &CStr, name: &CStr) -> Oid {
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::get_relname_relid(name.as_ptr(), catalog::schema_oid(schema)) }
}

/// A relation's name, or else the OID.
pub fn name(relation: Oid) -> String {
    // SAFETY: a catalog lookup, which gives null or a C string.
    let name = unsafe {
        pg_sys::get_rel_name(relation)
            .as_ref()
            .map(|name| CStr::from_ptr(name))
    };
    name.map_or_else(
        || relation.to_u32().to_string(),
        |name| text::to_string(name.to_bytes()),
    )
}

/// Whether the caller has the right that `nextval` asks for.
pub fn may_draw(sequence: Oid) -> bool {
    let either = (pg_sys::ACL_USAGE | pg_sys::ACL_UPDATE) as _;
    // SAFETY: a catalog lookup.
    let verdict = unsafe { pg_sys::pg_class_aclcheck(sequence, catalog::current_user(), either) };
    verdict == pg_sys::AclResult::ACLCHECK_OK
}

unsafe extern "C-unwind" {
    /// It is [`unguarded`](super::unguarded).
    pub fn nextval_internal(sequence: Oid, check_rights: bool) -> i64;
}

/// `setval`, whatever the caller's rights. The value was drawn earlier, so the transaction may
/// have become read-only since.
pub fn set(sequence: Oid, value: i64) {
    const BOOTSTRAP_SUPERUSER: u32 = 10;
    // SAFETY: `setval` runs no user's code, and an abort restores the user and the mode too.
    unsafe {
        let (mut user, mut context, read_only) = (Oid::INVALID, 0, pg_sys::XactReadOnly);
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        let raised = context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as c_int;
        pg_sys::SetUserIdAndSecContext(BOOTSTRAP_SUPERUSER.into(), raised);
        pg_sys::XactReadOnly = false;
        let arguments = [sequence.into_datum(), value.into_datum()];
        pgrx::direct_function_call::<i64>(pg_sys::setval_oid, &arguments);
        pg_sys::XactReadOnly = read_only;
        pg_sys::SetUserIdAndSecContext(user, context);
    }
}
