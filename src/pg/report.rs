//! Our errors as PostgreSQL's.

use std::ffi::{c_char, c_int};

use distid_logic::error::{Code, Error};
use pgrx::pg_sys::panic::CaughtError;
use pgrx::{PgSqlErrorCode, pg_sys};

use super::text;

// pgrx's `ErrorReport` takes UTF-8 only, which is not valid in every database.
unsafe extern "C-unwind" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    fn errcode(code: c_int) -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errdetail_internal(format: *const c_char, ...) -> c_int;
    fn errhint(format: *const c_char, ...) -> c_int;
    fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
}

/// A report in the database's encoding and PostgreSQL's memory, so that a jump leaks nothing.
#[derive(Clone, Copy)]
pub struct Report {
    code: c_int,
    texts: [*mut c_char; 3],
}

/// As `MAKE_SQLSTATE`.
fn packed(code: Code) -> c_int {
    code.sqlstate()
        .bytes()
        .rev()
        .fold(0, |packed, digit| packed << 6 | c_int::from(digit - b'0'))
}

impl Report {
    fn new(code: c_int, texts: [&str; 3]) -> Self {
        // SAFETY: copies a C string.
        let copy = |text| unsafe { pg_sys::pstrdup(text::from_utf8(text).as_ptr()) };
        Self {
            code,
            texts: texts.map(copy),
        }
    }

    #[cold]
    pub fn of(error: &Error) -> Self {
        Self::new(
            packed(error.code),
            [&error.message, &error.detail, &error.hint],
        )
    }

    /// # Safety
    /// This may jump out, so no frame between it and PostgreSQL's may have anything to drop.
    unsafe fn send(self, level: u32) {
        let [message, detail, hint] = self.texts;
        // SAFETY: the caller's promise; the texts are C strings, which the calls copy.
        unsafe {
            if errstart(level as c_int, std::ptr::null()) {
                errcode(self.code);
                errmsg_internal(c"%s".as_ptr(), message);
                errdetail_internal(c"%s".as_ptr(), detail);
                errhint(c"%s".as_ptr(), hint);
                errfinish(c"distid".as_ptr(), 0, c"report".as_ptr());
            }
        }
    }

    /// Raises the report as an ERROR. Through pgrx's guard its text would be taken for UTF-8.
    ///
    /// # Safety
    /// As for [`Self::send`].
    pub unsafe fn raise(self) -> ! {
        // SAFETY: the caller's promise.
        unsafe { self.send(pg_sys::PGERROR) };
        unreachable!("an ERROR does not return")
    }

    fn tell(self, level: u32) {
        // SAFETY: the boundary catches the jump of a cancel that is noticed on the way.
        unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| self.send(level)) }
    }

    /// For a check hook that is about to refuse a setting.
    pub fn refuse_setting(self) {
        let [message, detail, hint] = self.texts;
        // SAFETY: guc.c reads these globals when the hook returns, and the texts live until then.
        unsafe {
            pg_sys::GUC_check_errcode(self.code);
            pg_sys::GUC_check_errmsg_string = message;
            pg_sys::GUC_check_errdetail_string = detail;
            pg_sys::GUC_check_errhint_string = hint;
        }
    }
}

pub fn warning(message: &str, detail: &str, hint: &str) {
    Report::new(
        PgSqlErrorCode::ERRCODE_WARNING as c_int,
        [message, detail, hint],
    )
    .tell(pg_sys::WARNING);
}

pub fn notice(message: &str, detail: &str, hint: &str) {
    Report::new(0, [message, detail, hint]).tell(pg_sys::NOTICE);
}

/// Under `RUST_BACKTRACE`, pgrx would add a backtrace to every cancel and lock timeout that passes
/// through our code, and be slow about it. This leaves that to real panics.
pub fn spare_backtraces() {
    let pgrx_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.payload().is::<CaughtError>() {
            pgrx_hook(panic);
        }
    }));
}
