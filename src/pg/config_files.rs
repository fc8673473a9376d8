//! Settings as the server's configuration files and command line have them now.
//!
//! A session's own copy of a setting can be out of date, since it takes in a reload only between
//! statements, or hidden by a value from elsewhere. This reads the source, and changes nothing.

use std::ffi::{CStr, c_int};
use std::ptr;

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, GucSource};

/// A file has an error, so a reload would change nothing.
pub struct Unreadable;

/// The value and its source; `None` if the configuration does not name the setting.
pub fn value(name: &CStr) -> Result<Option<(String, GucSource::Type)>, Unreadable> {
    if let Some(value) = on_command_line(&name.to_string_lossy()) {
        return Ok(Some((value, GucSource::PGC_S_ARGV)));
    }
    // SAFETY: the list lives in a context of our own, and is copied from before that is deleted.
    unsafe {
        PgMemoryContexts::new("distid configuration").switch_to(|_| {
            let (mut entry, mut last) = (ptr::null_mut(), ptr::null_mut());
            for (file, required) in [
                (pg_sys::ConfigFileName.cast_const(), true),
                (c"postgresql.auto.conf".as_ptr(), false),
            ] {
                let quietly = pg_sys::DEBUG3 as c_int;
                if !pg_sys::ParseConfigFile(
                    file,
                    required,
                    ptr::null(),
                    0,
                    0,
                    quietly,
                    &mut entry,
                    &mut last,
                ) {
                    return Err(Unreadable);
                }
            }
            let entries = std::iter::successors(entry.as_ref(), |entry| entry.next.as_ref());
            let named = entries.filter(|entry| {
                CStr::from_ptr(entry.name)
                    .to_bytes()
                    .eq_ignore_ascii_case(name.to_bytes())
            });
            let value = named
                .last()
                .map(|entry| CStr::from_ptr(entry.value).to_string_lossy().into_owned());
            Ok(value.map(|value| (value, GucSource::PGC_S_FILE)))
        })
    }
}

/// The postmaster records its arguments in the data directory, each in double quotes.
fn on_command_line(name: &str) -> Option<String> {
    let line = std::fs::read("postmaster.opts").ok()?;
    let line = String::from_utf8_lossy(&line);
    line.trim_end()
        .strip_suffix('"')?
        .rsplit("\" \"")
        .find_map(|argument| {
            let (key, value) = argument.split_once('=')?;
            let key = key
                .rsplit('"')
                .next()?
                .trim_start_matches("--")
                .trim_start_matches("-c");
            key.replace('-', "_")
                .eq_ignore_ascii_case(name)
                .then(|| value.to_owned())
        })
}
