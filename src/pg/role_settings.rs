//! What `ALTER DATABASE ... SET` and `ALTER ROLE ... SET` have stored, as it is now.
//!
//! PostgreSQL reads these only when a session starts. Reading them again needs no hook in the
//! session that changes them, which may never have loaded the library.

use std::ffi::CStr;
use std::ptr;

use pgrx::pg_sys::{self, HeapTuple, Oid};
use pgrx::varlena;

use super::catalog;

const PG_DB_ROLE_SETTING: Oid = Oid::from_u32(2964);
const BY_DATABASE_AND_ROLE: u32 = 2965;

/// The start of a row. Its array of `name=value` follows.
#[repr(C)]
struct Row {
    database: Oid,
    role: Oid,
}

pub type Values<const N: usize> = [Option<String>; N];

/// The values that a new session of this role would get in this database.
pub fn of_this_session<const N: usize>(names: [&CStr; N]) -> Values<N> {
    let mut values = [const { None }; N];
    // SAFETY: the index fits the keys, and each row is read during the scan.
    unsafe {
        let (database, role, all) = (
            pg_sys::MyDatabaseId,
            pg_sys::GetAuthenticatedUserId(),
            Oid::INVALID,
        );
        // In rising order of precedence.
        for (database, role) in [(all, all), (database, all), (all, role), (database, role)] {
            catalog::scan(
                PG_DB_ROLE_SETTING,
                BY_DATABASE_AND_ROLE,
                [(1, database), (2, role)],
                |row| {
                    read(row, names, &mut values);
                    false
                },
            );
        }
    }
    values
}

/// Each row's database (0 for all) and values.
pub fn of_all_sessions<const N: usize>(names: [&CStr; N]) -> Vec<(u32, Values<N>)> {
    let mut rows = Vec::new();
    // SAFETY: each row is read during the scan, and begins with its database.
    unsafe {
        catalog::scan(PG_DB_ROLE_SETTING, 0, [], |row| {
            let mut values = [const { None }; N];
            read(row, names, &mut values);
            let database = (*pg_sys::heap_tuple_get_struct::<Row>(row)).database;
            rows.push((database.to_u32(), values));
            true
        });
    }
    rows
}

/// # Safety
/// `row` must be one of the catalog's.
unsafe fn read<const N: usize>(row: HeapTuple, names: [&CStr; N], values: &mut Values<N>) {
    // SAFETY: the caller's promise; the array is the only column that can be null.
    unsafe {
        if u32::from((*(*row).t_data).t_infomask) & pg_sys::HEAP_HASNULL != 0 {
            return;
        }
        let array =
            pg_sys::pg_detoast_datum(pg_sys::heap_tuple_get_struct::<Row>(row).add(1).cast());
        let (mut items, mut count) = (ptr::null_mut(), 0);
        pg_sys::deconstruct_array(
            array.cast(),
            pg_sys::TEXTOID,
            -1,
            false,
            b'i' as _,
            &mut items,
            ptr::null_mut(),
            &mut count,
        );
        for item in std::slice::from_raw_parts(items, count as usize) {
            let item = varlena::varlena_to_byte_slice(item.cast_mut_ptr());
            for (name, value) in names.iter().zip(&mut *values) {
                if let Some((key, [b'=', text @ ..])) = item.split_at_checked(name.count_bytes())
                    && key.eq_ignore_ascii_case(name.to_bytes())
                {
                    *value = Some(String::from_utf8_lossy(text).trim().to_owned());
                }
            }
        }
    }
}
