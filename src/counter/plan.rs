//! A prepared statement that outlives its transaction. pgrx's own takes only UTF-8, and plans its
//! first runs anew.

use std::ffi::{CStr, CString, c_char, c_int};

use pgrx::pg_sys::{self, Datum, Oid};

/// A statement with `N` parameters. PostgreSQL checks the caller's rights at each run, and plans it
/// again after DDL, or when row security meets another role.
pub struct Plan<const N: usize>(pg_sys::SPIPlanPtr);

impl<const N: usize> Plan<N> {
    pub fn new(statement: &CStr, mut types: [Oid; N]) -> Self {
        let options = pg_sys::CURSOR_OPT_GENERIC_PLAN as c_int;
        // SAFETY: the statement and types are copied. On an error the abort ends the SPI connection.
        unsafe {
            pg_sys::SPI_connect();
            let plan = pg_sys::SPI_prepare_cursor(
                statement.as_ptr(),
                N as c_int,
                types.as_mut_ptr(),
                options,
            );
            pg_sys::SPI_keepplan(plan);
            pg_sys::SPI_finish();
            Self(plan)
        }
    }

    /// What `read` makes of the first value that the statement returns, unless that is NULL or absent.
    ///
    /// # Safety
    /// The arguments must have the plan's types.
    pub unsafe fn run<T>(
        &self,
        arguments: [Option<Datum>; N],
        read: impl FnOnce(Datum) -> T,
    ) -> Option<T> {
        let nulls = arguments.map(|datum| if datum.is_some() { b' ' } else { b'n' } as c_char);
        let mut values = arguments.map(|datum| datum.unwrap_or(Datum::null()));
        // SAFETY: the caller's promise. The rows last until `SPI_finish`.
        unsafe {
            pg_sys::SPI_connect();
            pg_sys::SPI_execute_plan(self.0, values.as_mut_ptr(), nulls.as_ptr(), false, 0);
            let rows = { pg_sys::SPI_tuptable }
                .as_ref()
                .filter(|rows| rows.numvals > 0);
            let result = rows.and_then(|rows| {
                let mut is_null = false;
                let datum = pg_sys::SPI_getbinval(*rows.vals, rows.tupdesc, 1, &mut is_null);
                (!is_null).then(|| read(datum))
            });
            pg_sys::SPI_finish();
            result
        }
    }
}

impl<const N: usize> Drop for Plan<N> {
    fn drop(&mut self) {
        // SAFETY: the plan was kept, and no run borrows it any more.
        unsafe { pg_sys::SPI_freeplan(self.0) };
    }
}

/// # Safety
/// `datum` must be a text.
pub unsafe fn text(datum: Datum) -> CString {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pg_sys::text_to_cstring(datum.cast_mut_ptr())).into() }
}
