//! Lookups in the system catalogs.

use std::ffi::{CStr, c_int};

use pgrx::IntoDatum;
use pgrx::pg_sys::{self, HeapTuple, Oid};

use super::lock::ACCESS_SHARE;

/// Gives `visit` the committed rows whose `keys` columns hold these OIDs, until it returns false.
///
/// # Safety
/// `index` must be one of `catalog`'s that begins with those columns, or 0 for none.
pub(super) unsafe fn scan<const N: usize>(
    catalog: Oid,
    index: u32,
    keys: [(i16, Oid); N],
    mut visit: impl FnMut(HeapTuple) -> bool,
) {
    // SAFETY: the caller's promise. On an error the abort closes the scan.
    unsafe {
        let mut keys = keys.map(|(column, value)| {
            let (mut key, equal) = (
                pg_sys::ScanKeyData::default(),
                pg_sys::BTEqualStrategyNumber as u16,
            );
            pg_sys::ScanKeyInit(
                &mut key,
                column,
                equal,
                pg_sys::F_OIDEQ.into(),
                value.into(),
            );
            key
        });
        let table = pg_sys::table_open(catalog, ACCESS_SHARE);
        let scan = pg_sys::systable_beginscan(
            table,
            index.into(),
            index != 0,
            std::ptr::null_mut(),
            N as c_int,
            keys.as_mut_ptr(),
        );
        while Some(pg_sys::systable_getnext(scan)).is_some_and(|row| !row.is_null() && visit(row)) {
        }
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, ACCESS_SHARE);
    }
}

pub fn schema_oid(schema: &CStr) -> Oid {
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::get_namespace_oid(schema.as_ptr(), true) }
}

/// The names of at most `most` relations of a schema, in the database's encoding.
pub fn relation_names(schema: &CStr, most: usize) -> Vec<Vec<u8>> {
    const PG_DEPEND: u32 = 2608;
    const BY_REFERENCED_OBJECT: u32 = 2674;
    let (keys, mut names) = (
        [(4, pg_sys::NamespaceRelationId), (5, schema_oid(schema))],
        Vec::new(),
    );
    // SAFETY: the index fits the keys, and a row begins with its classid and objid.
    unsafe {
        scan(PG_DEPEND.into(), BY_REFERENCED_OBJECT, keys, |row| {
            if let [pg_sys::RelationRelationId, relation] =
                *pg_sys::heap_tuple_get_struct::<[Oid; 2]>(row)
            {
                names.extend(
                    pg_sys::get_rel_name(relation)
                        .as_ref()
                        .map(|name| CStr::from_ptr(name).to_bytes().to_vec()),
                );
            }
            names.len() < most
        });
    }
    names
}

/// Whether this role exists, and may connect to the current database.
pub fn may_connect(role: &CStr) -> bool {
    // SAFETY: catalog lookups; the arguments have the function's types.
    unsafe {
        let role = pg_sys::get_role_oid(role.as_ptr(), true);
        role != Oid::INVALID
            && pgrx::direct_function_call(
                pg_sys::has_database_privilege_id_id,
                &[
                    role.into_datum(),
                    { pg_sys::MyDatabaseId }.into_datum(),
                    "CONNECT".into_datum(),
                ],
            ) == Some(true)
    }
}

pub fn extension_belongs_to_superuser() -> bool {
    const BY_OID: u32 = 3080;
    #[repr(C)]
    struct Extension(Oid, pg_sys::NameData, Oid);
    let mut found = false;
    // SAFETY: the index fits the key, and a row begins with its oid, extname and extowner.
    unsafe {
        let keys = [(1, pg_sys::get_extension_oid(c"distid".as_ptr(), true))];
        scan(pg_sys::ExtensionRelationId, BY_OID, keys, |row| {
            found = pg_sys::superuser_arg((*pg_sys::heap_tuple_get_struct::<Extension>(row)).2);
            false
        });
    }
    found
}

/// A database that takes connections: `preferred` if it can be, and a template only if it must be,
/// since a connection holds up those who copy it. `None` also where asking would wait. A process
/// that is in no database may ask too.
pub fn open_database(preferred: Option<u32>) -> Option<Oid> {
    /// The connection limit of one that was partly dropped.
    const INVALID: i32 = -2;
    let mut open = Vec::new();
    // SAFETY: the rows are of that catalog, and only columns of fixed width are read.
    unsafe {
        if !pg_sys::ConditionalLockRelationOid(pg_sys::DatabaseRelationId, ACCESS_SHARE) {
            return None;
        }
        scan(pg_sys::DatabaseRelationId, 0, [], |row| {
            let row = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_database>(row);
            if (*row).datallowconn && (*row).datconnlimit != INVALID {
                let oid = (*row).oid.to_u32();
                open.push(((*row).datistemplate, Some(oid) != preferred, oid));
            }
            true
        });
    }
    open.into_iter().min().map(|(.., oid)| oid.into())
}

pub fn database_belongs_to_superuser() -> bool {
    const BY_OID: u32 = 2672;
    #[repr(C)]
    struct Database(Oid, pg_sys::NameData, Oid);
    let mut found = false;
    // SAFETY: the index fits the key, and a row begins with its oid, datname and datdba.
    unsafe {
        let keys = [(1, pg_sys::MyDatabaseId)];
        scan(pg_sys::DatabaseRelationId, BY_OID, keys, |row| {
            found = pg_sys::superuser_arg((*pg_sys::heap_tuple_get_struct::<Database>(row)).2);
            false
        });
    }
    found
}

/// Gives `look` the row of the function that has this name and no arguments.
pub(super) fn with_function<R>(
    schema: Oid,
    name: &CStr,
    look: impl FnOnce(HeapTuple) -> R,
) -> Option<R> {
    with_function_of(schema, name, &[], look)
}

fn with_function_of<R>(
    schema: Oid,
    name: &CStr,
    arguments: &[Oid],
    look: impl FnOnce(HeapTuple) -> R,
) -> Option<R> {
    let cache = pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as c_int;
    // SAFETY: the keys are the cache's, and the row is held while it is read.
    unsafe {
        let arguments = pg_sys::buildoidvector(arguments.as_ptr(), arguments.len() as c_int);
        let row =
            pg_sys::SearchSysCache3(cache, name.as_ptr().into(), arguments.into(), schema.into());
        pg_sys::pfree(arguments.cast());
        (!row.is_null()).then(|| {
            let seen = look(row);
            pg_sys::ReleaseSysCache(row);
            seen
        })
    }
}

/// A function in C with this symbol, which only a superuser can have made.
pub fn c_function(schema: &CStr, name: &CStr, arguments: &[Oid], symbol: &str) -> Option<Oid> {
    const C_LANGUAGE: u32 = 13;
    // SAFETY: the row is a function's.
    with_function_of(schema_oid(schema), name, arguments, |row| unsafe {
        let function = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(row);
        let is_c = function.prolang == C_LANGUAGE.into();
        (is_c && source(row) == symbol).then_some(function.oid)
    })?
}

/// The source of a function without arguments. It is not run.
pub fn function_body(schema: &CStr, name: &CStr) -> Option<String> {
    // SAFETY: the row is a function's.
    with_function(schema_oid(schema), name, |row| unsafe { source(row) })
}

/// # Safety
/// The row must be a function's, from its cache.
unsafe fn source(row: HeapTuple) -> String {
    let cache = pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as c_int;
    // SAFETY: a function's source is a text, and never null.
    unsafe {
        let body =
            pg_sys::SysCacheGetAttr(cache, row, pg_sys::Anum_pg_proc_prosrc as i16, &mut false);
        let body = pg_sys::text_to_cstring(body.cast_mut_ptr());
        CStr::from_ptr(body).to_string_lossy().into_owned()
    }
}

// Declared here to spare the common call pgrx's error guard; it only returns a global.
unsafe extern "C" {
    #[link_name = "GetUserId"]
    pub safe fn current_user() -> Oid;
}

/// Whether a relation's ACL gives `role` SELECT. `Oid::INVALID` is PUBLIC. With no ACL, everyone has
/// the right unless `is_closed`, and then only the owner has.
/// Unlike PostgreSQL's own check, this does not count `pg_read_all_data`.
pub fn acl_allows_select(
    relation: Oid,
    owner: Oid,
    role: Oid,
    is_closed: impl FnOnce() -> bool,
) -> bool {
    let (cache, mut is_null) = (pg_sys::SysCacheIdentifier::RELOID as c_int, false);
    // SAFETY: the row is held while its ACL is read.
    unsafe {
        let row = pg_sys::SearchSysCache1(cache, relation.into());
        if row.is_null() {
            return false;
        }
        let acl = pg_sys::SysCacheGetAttr(
            cache,
            row,
            pg_sys::Anum_pg_class_relacl as i16,
            &mut is_null,
        );
        let allowed = if is_null {
            !is_closed() || pg_sys::has_privs_of_role(role, owner)
        } else if pg_sys::superuser_arg(role) {
            true
        } else {
            let acl = pg_sys::pg_detoast_datum(acl.cast_mut_ptr()).cast();
            pg_sys::aclmask(
                acl,
                role,
                owner,
                pg_sys::ACL_SELECT as _,
                pg_sys::AclMaskHow::ACLMASK_ANY,
            ) != 0
        };
        pg_sys::ReleaseSysCache(row);
        allowed
    }
}

pub fn reads_all_statistics() -> bool {
    const PG_READ_ALL_STATS: u32 = 3375;
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::has_privs_of_role(current_user(), PG_READ_ALL_STATS.into()) }
}
