//! Our errors as PostgreSQL's.

use std::ffi::{c_char, c_int};

use distid_logic::error::{Code, Error, Result};
use pgrx::pg_sys;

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

/// As `MAKE_SQLSTATE`.
fn packed(code: Code) -> c_int {
    code.sqlstate()
        .bytes()
        .rev()
        .fold(0, |packed, digit| packed << 6 | c_int::from(digit - b'0'))
}

fn report(level: u32, code: c_int, texts: [&str; 3]) {
    let [message, detail, hint] = texts.map(text::from_utf8);
    // SAFETY: the strings outlive the calls, which copy them. The boundary turns the jump out of
    // an ERROR into a panic, and the closure has nothing to drop.
    unsafe {
        pg_sys::ffi::pg_guard_ffi_boundary(|| {
            if errstart(level as c_int, std::ptr::null()) {
                errcode(code);
                errmsg_internal(c"%s".as_ptr(), message.as_ptr());
                errdetail_internal(c"%s".as_ptr(), detail.as_ptr());
                errhint(c"%s".as_ptr(), hint.as_ptr());
                errfinish(c"distid".as_ptr(), 0, c"report".as_ptr());
            }
        });
    }
}

pub fn warning(message: &str, detail: &str, hint: &str) {
    report(
        pg_sys::WARNING,
        pgrx::PgSqlErrorCode::ERRCODE_WARNING as c_int,
        [message, detail, hint],
    );
}

pub fn notice(message: &str, detail: &str, hint: &str) {
    report(pg_sys::NOTICE, 0, [message, detail, hint]);
}

#[cold]
pub fn raise(error: &Error) -> ! {
    report(
        pg_sys::PGERROR,
        packed(error.code),
        [&error.message, &error.detail, &error.hint],
    );
    unreachable!("an ERROR does not return")
}

/// The body of a SQL function: its value, or its error raised.
#[inline]
pub fn answer<T>(body: impl FnOnce() -> Result<T>) -> T {
    body().unwrap_or_else(|error| raise(&error))
}

/// For a check hook that is about to refuse a setting.
pub fn refuse_setting(error: &Error) {
    let texts = [&error.message, &error.detail, &error.hint].map(|text| text::from_utf8(text));
    // SAFETY: guc.c reads these globals when the hook returns, and the copies live until then.
    unsafe {
        let [message, detail, hint] = texts.map(|text| pg_sys::pstrdup(text.as_ptr()));
        pg_sys::GUC_check_errcode(packed(error.code));
        pg_sys::GUC_check_errmsg_string = message;
        pg_sys::GUC_check_errdetail_string = detail;
        pg_sys::GUC_check_errhint_string = hint;
    }
}
