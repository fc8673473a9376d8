//! What Citus's catalogs say of this node. Nothing here calls Citus, so its library may be absent.

use std::ffi::CStr;
use std::ptr;

use distid_logic::error::{Code, Error, Result, quoted};
use distid_logic::layout::Layout;
use distid_logic::workers::{self, WorkerSet};
use pgrx::pg_sys::{self, Oid};

use crate::pg::lock::ACCESS_SHARE;
use crate::pg::{process, role_settings};

const LOCAL_GROUP: &CStr = c"pg_dist_local_group";

/// The first column of a Citus catalog, which is an `int`; `None` without Citus. `dirty` adds the
/// rows that open and prepared transactions have written.
fn first_column(catalog: &CStr, dirty: bool) -> Option<Vec<i32>> {
    // SAFETY: only a superuser can put a table in pg_catalog, and these two of Citus begin with an
    // `int NOT NULL`. The snapshot outlives the scan, which an abort closes.
    unsafe {
        let oid = pg_sys::get_relname_relid(catalog.as_ptr(), pg_sys::PG_CATALOG_NAMESPACE.into());
        let table = (oid != Oid::INVALID)
            .then(|| pg_sys::try_table_open(oid, ACCESS_SHARE))
            .filter(|table| !table.is_null())?;
        let mut uncommitted = pg_sys::SnapshotData {
            snapshot_type: pg_sys::SnapshotType::SNAPSHOT_DIRTY,
            ..Default::default()
        };
        let snapshot = match dirty {
            true => &raw mut uncommitted,
            false => ptr::null_mut(),
        };
        let scan =
            pg_sys::systable_beginscan(table, Oid::INVALID, false, snapshot, 0, ptr::null_mut());
        let values = std::iter::from_fn(|| {
            let row = pg_sys::systable_getnext(scan);
            (!row.is_null()).then(|| *pg_sys::heap_tuple_get_struct::<i32>(row))
        })
        .collect();
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, ACCESS_SHARE);
        Some(values)
    }
}

pub fn is_installed() -> bool {
    first_column(LOCAL_GROUP, false).is_some()
}

/// Whether this database is a worker of a Citus cluster.
pub fn is_worker() -> bool {
    first_column(LOCAL_GROUP, false).is_some_and(|groups| groups.iter().any(|&group| group > 0))
}

/// Whether a value of `distid.worker_id` asks for the group ID.
pub fn is_named_by(worker_id: &str) -> bool {
    worker_id.trim().eq_ignore_ascii_case("citus")
}

/// Whether this is a worker of a cluster whose nodes share one configuration. Nodes that are set up
/// one by one may each have a series of their own, under one tag's name.
pub fn refuses_local_tags() -> bool {
    const SETTING: &CStr = c"distid.worker_id";
    // This session may be older than an ALTER DATABASE.
    let stored = || {
        role_settings::of_this_session([SETTING])
            .into_iter()
            .flatten()
    };
    is_worker()
        && stored()
            .chain([process::setting(SETTING)])
            .any(|value| is_named_by(&value))
}

/// Refuses numbers that `ALTER DATABASE` or `ALTER ROLE` has stored, which Citus does on every node.
pub fn require_unshared(setting: &CStr, stored: &str) -> Result<()> {
    let is_number = !stored.is_empty() && !stored.contains(char::is_alphabetic);
    let has_nodes = || first_column(c"pg_dist_node", false).is_some_and(|nodes| nodes.len() > 1);
    if !is_number || !(is_worker() || has_nodes()) {
        return Ok(());
    }
    let setting = setting.to_string_lossy();
    Err(Code::NotReady.error(
        format!("{setting} is the same on every Citus node"),
        format!(
            "ALTER DATABASE or ALTER ROLE has set it to {}, and Citus sends those commands to every node.",
            quoted(stored)
        ),
        "Undo that with the statement that distid_check() gives. Set distid.worker_id = citus, or \
         give each node its own number in its configuration file.",
    ))
}

/// The worker ID that `distid.worker_id = citus` stands for: this node's group ID.
pub fn worker_id(shards: &WorkerSet, layout: &Layout) -> Result<u32> {
    if !shards.runs().is_empty() {
        return Err(Code::BadArgument.error(
            "worker ID \"citus\" cannot be used with distid.shard_ids",
            format!("That is \"{shards}\", which other nodes may have too, or as their group IDs."),
            "Empty distid.shard_ids, or give each node a fixed worker ID and shard IDs of its own.",
        ));
    }
    let group = group()?;
    workers::checked(group.into(), layout).map_err(|mut error| {
        error.detail += " The worker ID is this node's Citus group ID.";
        error.hint = "Add the node again with a groupid that is in range and that no running \
                      server has, or give it a fixed distid.worker_id of that kind."
            .into();
        error
    })
}

fn group() -> Result<i32> {
    // A promoted clone has its source's group until Citus commits the new one, so a change counts
    // from its start.
    let groups = || {
        first_column(LOCAL_GROUP, true).ok_or_else(|| {
            no_group(
                "Citus is not installed in this database.",
                "If it is to be part of a cluster, run CREATE EXTENSION citus. Otherwise give it a number \
                 above all group IDs, with ALTER DATABASE ... SET distid.worker_id.",
            )
        })
    };
    // Before and after, since Citus changes a node's group and its list of nodes together.
    let before = groups()?;
    let knows_nodes = first_column(c"pg_dist_node", false).is_some_and(|nodes| !nodes.is_empty());
    let mut seen = [before, groups()?].concat();
    seen.dedup();
    match seen[..] {
        [] => Err(no_group(
            "pg_dist_local_group is empty, as it is during pg_upgrade.",
            "Run SELECT citus_finish_pg_upgrade();",
        )),
        // Group 0 is the coordinator's, but also that of each node which is yet to be added.
        [0] if !knows_nodes => Err(no_group(
            "This node is in no Citus cluster, or has none of its metadata.",
            "On the Citus coordinator, call citus_add_node() or start_metadata_sync_to_node() for \
             it. If it is the coordinator, call citus_set_coordinator_host().",
        )),
        [group] => Ok(group),
        _ => Err(no_group(
            "Citus is giving this node another group ID.",
            "Try again once the node has been added or promoted.",
        )),
    }
}

fn no_group(detail: &str, hint: &str) -> Box<Error> {
    Code::NotReady.error("worker ID \"citus\" needs a Citus group ID", detail, hint)
}
