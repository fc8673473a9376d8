//! Passwords in `distid.coordinator`. Until a session loads the library, any role can read that setting.

use std::ffi::CString;

use distid_logic::coordinator::CoordinatorKind;
use distid_logic::error::{Code, Result};
use redis::IntoConnectionInfo;

use crate::pg::{guc, libpq};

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
    if !could_hold_one(address) {
        return Some(false);
    }
    let parameters = libpq::load()
        .ok()?
        .parameters(&CString::new(address).ok()?)?;
    Some(parameters.iter().any(|parameter| parameter.is_secret))
}

/// Spares the sessions libpq for an ordinary address. A secret follows its key, which `%` can
/// disguise, or a colon before the `@` of a URI.
fn could_hold_one(address: &str) -> bool {
    let has_login = address.rsplit_once('@').is_some_and(|(login, _)| {
        let schemes = ["postgresql://", "postgres://"];
        let user = schemes.iter().find_map(|scheme| login.strip_prefix(scheme));
        user.is_none_or(|user| user.contains(':'))
    });
    let address = address.to_lowercase();
    has_login
        || ["password", "secret", "%"]
            .iter()
            .any(|sign| address.contains(sign))
}
