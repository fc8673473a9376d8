//! Text between the database's encoding and UTF-8. pgrx's `&str` assumes that they are the same,
//! so functions take text as bytes.

use std::ffi::{CStr, CString, c_char, c_int};

use pgrx::pg_sys;

const UTF8: c_int = pg_sys::pg_enc::PG_UTF8 as c_int;

type Conversion = unsafe fn(*const c_char, c_int, c_int) -> *mut c_char;

/// A converted copy stays in PostgreSQL's memory, where a failed allocation is only an error.
fn convert(bytes: &[u8], conversion: Conversion) -> &[u8] {
    // SAFETY: a conversion reads `len` bytes, and returns them or a new C string. It needs the
    // catalogs, hence a transaction. SQL_ASCII has no encoding to convert from.
    unsafe {
        let encoding = pg_sys::GetDatabaseEncoding();
        let verbatim = [UTF8, pg_sys::pg_enc::PG_SQL_ASCII as c_int].contains(&encoding);
        if verbatim || bytes.is_ascii() || !pg_sys::IsTransactionState() {
            return bytes;
        }
        let converted = conversion(bytes.as_ptr().cast(), bytes.len() as c_int, UTF8);
        if converted.cast_const() == bytes.as_ptr().cast() {
            return bytes;
        }
        CStr::from_ptr(converted).to_bytes()
    }
}

/// The UTF-8 bytes of a text of the database's. They last as long as the current memory context.
pub fn to_utf8(text: &[u8]) -> &[u8] {
    convert(text, pg_sys::pg_server_to_any)
}

/// A short argument as a string. Text far past every limit is cut first, so that it is refused
/// quickly. Text that has no UTF-8 form is escaped.
pub fn to_string(text: &[u8]) -> String {
    const PAST_EVERY_LIMIT: c_int = 4096;
    // SAFETY: reads at most the bytes of `text`.
    let length = unsafe {
        pg_sys::pg_mbcliplen(text.as_ptr().cast(), text.len() as c_int, PAST_EVERY_LIMIT)
    };
    let text = &text[..length as usize];
    let utf8 = convert_or(text, pg_sys::pg_server_to_any, || {
        text.escape_ascii().collect()
    });
    String::from_utf8_lossy(&utf8).into_owned()
}

/// `text` in the database's encoding, with an escape for each character that this lacks.
pub fn from_utf8(text: &str) -> CString {
    let text = text.replace('\0', "");
    let escape = |c: char| {
        if c.is_ascii() {
            c.to_string()
        } else {
            c.escape_unicode().to_string()
        }
    };
    let escaped = || text.chars().map(escape).collect::<String>().into_bytes();
    CString::new(convert_or(
        text.as_bytes(),
        pg_sys::pg_any_to_server,
        escaped,
    ))
    .unwrap_or_default()
}

fn convert_or(bytes: &[u8], conversion: Conversion, escaped: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    if bytes.is_ascii() {
        return bytes.to_vec();
    }
    pgrx::PgTryBuilder::new(|| Some(convert(bytes, conversion).to_vec()))
        .catch_when(
            pgrx::PgSqlErrorCode::ERRCODE_UNTRANSLATABLE_CHARACTER,
            |_| None,
        )
        .execute()
        .unwrap_or_else(escaped)
}

pub fn name_to_string(name: &pg_sys::NameData) -> String {
    let bytes = name.data.map(|byte| byte as u8);
    to_string(
        CStr::from_bytes_until_nul(&bytes)
            .unwrap_or_default()
            .to_bytes(),
    )
}
