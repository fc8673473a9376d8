//! Keeps a session that has missed a reload from using a worker ID that the reload took away.
//!
//! An idle session takes in a reload only at its next statement, and reads the files as they are
//! then. If they have an error by that time, it keeps its old values for good. So sessions publish
//! the values that they have, and one that differs must show that its own are the newer.

use std::hash::BuildHasher;

use distid_logic::error::{Code, Result};
use distid_logic::host::Lock;
use rustc_hash::FxBuildHasher;

use super::shared::SHARED;
use crate::pg::guc::TextSetting;
use crate::pg::{clock, process};

/// The server-wide value of a setting. `index` is its place in [`super::shared::Shared::published`].
pub fn server_value(setting: &TextSetting, index: usize) -> Result<String> {
    let pending = process::reload_is_pending().then(|| setting.in_files());
    let (own, loaded_at) = match pending.flatten() {
        // A value that was read for a pending reload is as new as the present.
        Some(value) => (value, clock::to_timestamp(clock::now())),
        None => (setting.reloaded(), process::reload_time()),
    };
    let (all, hash) = (&SHARED.get().published, |text: &str| {
        FxBuildHasher.hash_one(text)
    });
    match all.read(|all| all[index]) {
        Some((published, at)) if at >= loaded_at && published == hash(&own) => {}
        Some((published, at)) if at >= loaded_at => {
            return match setting.in_files() {
                Some(value) if value == own || hash(&value) == published => Ok(value),
                _ => Err(Code::NotReady.error(
                    format!(
                        "this session has missed a change of {}",
                        setting.name.to_string_lossy()
                    ),
                    "A configuration file had an error when the session came to reload it.",
                    "Correct what pg_file_settings shows, and run SELECT pg_reload_conf();",
                )),
            };
        }
        _ => all.write(|all| all[index] = Some((hash(&own), loaded_at))),
    }
    Ok(own)
}
