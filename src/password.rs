//! Passwords in `distid.coordinator`. Until a session loads the library, any role can read that setting.

use std::ffi::{CStr, CString};
use std::ptr;

use distid_logic::coordinator::CoordinatorKind;
use distid_logic::error::{Code, Result};
use redis::IntoConnectionInfo;

use crate::pg::guc;

/// Refuses an address whose password is open to every role.
pub fn require_hidden(address: &str) -> Result<()> {
    if guc::is_preloaded() || !is_in(address) {
        return Ok(());
    }
    Err(Code::NotReady.error(
        "distid.coordinator holds a password",
        "It is not used, because any role can read the setting unless distid is in shared_preload_libraries.",
        "Change the password. Put the new one in a file, name that with passfile=, and reload.",
    ))
}

fn is_in(address: &str) -> bool {
    let parsed = match CoordinatorKind::of(address) {
        None => Some(false),
        Some(CoordinatorKind::Postgres) => is_in_conninfo(address),
        Some(CoordinatorKind::Redis) => {
            let info = address.into_connection_info().ok();
            info.map(|info| info.redis.password.is_some())
        }
    };
    // A malformed address connects to nothing, but shows its password all the same.
    parsed.unwrap_or_else(|| address.contains('@') || address.to_lowercase().contains("password"))
}

/// `None` if libpq cannot read the address.
fn is_in_conninfo(address: &str) -> Option<bool> {
    let address = CString::new(address).ok()?;
    // SAFETY: walks the array up to its null keyword, then frees it.
    unsafe {
        let options = pq_sys::PQconninfoParse(address.as_ptr(), ptr::null_mut());
        if options.is_null() {
            return None;
        }
        let found = (0..)
            .map(|index| &*options.add(index))
            .take_while(|option| !option.keyword.is_null())
            .filter(|option| !option.val.is_null() && *option.val != 0)
            // So libpq marks password, sslpassword and its other secrets.
            .any(|option| CStr::from_ptr(option.dispchar) == c"*");
        pq_sys::PQconninfoFree(options);
        Some(found)
    }
}
