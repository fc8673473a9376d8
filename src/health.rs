//! What `distid_check()` can learn only from shared memory. Nothing here draws, waits or writes.

use distid_logic::host::Lock;
use pgrx::prelude::*;

use crate::pg::{server, standby, text};
use crate::{link, segment, snowflake, uuid};

/// Bytes, since they are in the database's encoding.
type Text = Vec<u8>;

#[pg_extern(sql = false)]
fn server_problems() -> TableIterator<
    'static,
    (
        name!(severity, Text),
        name!(subject, Text),
        name!(problem, Text),
        name!(remedy, Text),
    ),
> {
    let mut rows = Vec::new();
    let mut add = |severity: &str, subject: &str, problem: &str, remedy: &str| {
        let texts =
            [severity, subject, problem, remedy].map(|part| text::from_utf8(part).into_bytes());
        rows.push(texts.into());
    };

    let changed = [
        snowflake::changed_setting(),
        segment::changed_setting(),
        uuid::changed_setting(),
    ];
    for (name, in_use) in changed.into_iter().flatten() {
        let name = name.to_string_lossy();
        let problem = format!(
            "The configuration has another {name} than the one in use, which is \"{in_use}\"."
        );
        let remedy = format!(
            "Restart the server to apply it. Or, to keep the one in use, as a superuser run: \
             LOAD 'distid'; ALTER SYSTEM SET {name} = '{in_use}'; SELECT pg_reload_conf();"
        );
        add("warning", &name, &problem, &remedy);
    }

    let errors = [
        ("distid.shard_ids", snowflake::check_shards()),
        ("distid.uuid_node", uuid::check()),
        ("global tags", segment::check_global_tags()),
    ];
    for (subject, outcome) in errors {
        if let Err(error) = outcome {
            add("error", subject, &error.sentences(), &error.hint);
        }
    }

    if !server::is_standby() && standby::is_away() {
        add(
            "error",
            "synchronous standbys",
            "Too few are connected, so snowflakes and tags wait once their confirmed IDs are used up.",
            "Bring them back, or change synchronous_standby_names and reload.",
        );
    }

    if let (evicted @ 1.., room) = distid_logic::segment::evictions(&server::Server) {
        let problem = format!(
            "More tags have been used than the {room} that stay in shared memory: {evicted} evictions have skipped numbers."
        );
        add(
            "warning",
            "distid.max_live_tags",
            &problem,
            "If the count keeps rising, raise distid.max_live_tags and restart the server.",
        );
    }

    link::ensure_worker();
    let contact = link::SHARED.get().state.read(|state| state.contact);
    if let Err(error) = link::require_usable() {
        add(
            "warning",
            "distid.coordinator",
            &error.sentences(),
            &error.hint,
        );
    } else if link::kind().is_some() && !contact.reachable && !contact.last_error.is_empty() {
        let problem = format!("The coordinator cannot be reached: {}", contact.last_error);
        add(
            "warning",
            "coordinator",
            &problem,
            "Check the coordinator and distid.coordinator. Leases and global tags stop once they are used up.",
        );
    }
    TableIterator::new(rows)
}
