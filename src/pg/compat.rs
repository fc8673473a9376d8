//! Everything that differs between PostgreSQL 15 and 18.

use std::ffi::CStr;

use distid_logic::host::Wait;
use pgrx::pg_sys;

/// This backend's number, which is below `MaxBackends`.
pub fn backend_number() -> usize {
    // SAFETY: a backend that runs SQL has its PGPROC.
    unsafe {
        cfg_select! {
            any(feature = "pg15", feature = "pg16") => (*pg_sys::MyProc).pgprocno as usize,
            _ => pg_sys::MyProcNumber as usize,
        }
    }
}

#[cfg(any(feature = "pg15", feature = "pg16"))]
pub fn wait_event(_: Wait) -> u32 {
    pg_sys::PG_WAIT_EXTENSION
}

#[cfg(not(any(feature = "pg15", feature = "pg16")))]
pub fn wait_event(wait: Wait) -> u32 {
    let name = match wait {
        Wait::Clock => c"DistidClock",
        Wait::Standby => c"DistidStandby",
        Wait::Coordinator => c"DistidCoordinator",
    };
    // SAFETY: the name is copied, and a known one gives its number again.
    unsafe { pg_sys::WaitEventExtensionNew(name.as_ptr()) }
}

/// Spelt out, because the headers of older minor releases lack it.
pub const GUC_ALLOW_IN_PARALLEL: i32 = if cfg!(feature = "pg15") {
    0x40_0000
} else {
    0x8000
};

/// PostgreSQL's record of a setting that has been defined.
pub fn setting_record(name: &CStr) -> *const pg_sys::config_generic {
    // SAFETY: looks through this process's settings.
    unsafe {
        cfg_select! {
            feature = "pg15" => std::slice::from_raw_parts(pg_sys::get_guc_variables(), pg_sys::GetNumConfigOptions() as usize)
                .iter()
                .find(|&&record| pg_sys::pg_strcasecmp((*record).name, name.as_ptr()) == 0)
                .map_or(std::ptr::null(), |&record| record),
            _ => pg_sys::find_option(name.as_ptr(), false, false, pg_sys::PGERROR as _),
        }
    }
}

#[cfg(feature = "pg15")]
pub type FileLocator = pg_sys::RelFileNode;
#[cfg(not(feature = "pg15"))]
pub type FileLocator = pg_sys::RelFileLocator;

/// The file of a catalog that all databases share. The caller has locked it.
pub fn shared_catalog_file(catalog: pg_sys::Oid) -> FileLocator {
    unsafe extern "C-unwind" {
        #[cfg_attr(feature = "pg15", link_name = "RelationMapOidToFilenode")]
        safe fn RelationMapOidToFilenumber(relation: pg_sys::Oid, shared: bool) -> pg_sys::Oid;
    }
    let (tablespace, database) = (pg_sys::GLOBALTABLESPACE_OID, pg_sys::Oid::INVALID);
    let number = RelationMapOidToFilenumber(catalog, true);
    cfg_select! {
        feature = "pg15" => FileLocator { spcNode: tablespace, dbNode: database, relNode: number },
        _ => FileLocator { spcOid: tablespace, dbOid: database, relNumber: number },
    }
}

/// A relation's storage.
#[derive(Clone, Copy)]
pub struct Storage {
    pub locator: FileLocator,
    pub number: u32,
    /// A rollback could bring back older storage and leave the relation standing.
    pub is_provisional: bool,
}

pub fn storage(relation: &pg_sys::RelationData) -> Storage {
    let (locator, number, replaced_in) = cfg_select! {
        feature = "pg15" => (
            relation.rd_node,
            relation.rd_node.relNode,
            [relation.rd_firstRelfilenodeSubid, relation.rd_newRelfilenodeSubid],
        ),
        _ => (
            relation.rd_locator,
            relation.rd_locator.relNumber,
            [relation.rd_firstRelfilelocatorSubid, relation.rd_newRelfilelocatorSubid],
        ),
    };
    // The subtransactions of the first and the last replacement; 0 for none.
    let is_provisional = replaced_in[0] != 0 && replaced_in != [relation.rd_createSubid; 2];
    Storage {
        locator,
        number: number.to_u32(),
        is_provisional,
    }
}

/// Whether the byte after `WalSndCtl->lsn` says that synchronous standbys are configured; `None`
/// if the checkpointer may not have set it yet. Minor releases turned it from a bool into flags.
/// The bool cannot tell "none" from "not yet", so it counts only if our own settings are stale.
pub fn standbys_defined(status: u8, server_version: i32, stale: bool) -> Option<bool> {
    const INITIALISED: u8 = 1;
    const DEFINED: u8 = 2;
    let has_flags = !matches!(server_version, ..150_013 | 160_000..160_009 | 170_000..170_005);
    if has_flags {
        (status & INITIALISED != 0).then_some(status & DEFINED != 0)
    } else {
        (status != 0 || stale).then_some(status != 0)
    }
}

/// A restriction of the planner's that stands where `like` does, and at its security level.
///
/// # Safety
/// `clause` must be a condition of `root`'s query that is no AND, on the same relation as `like`.
pub unsafe fn restriction_like(
    like: &pg_sys::RestrictInfo,
    root: *mut pg_sys::PlannerInfo,
    clause: *mut pg_sys::Node,
) -> *mut pg_sys::Node {
    let no_relations = std::ptr::null_mut();
    // SAFETY: the caller's promise.
    unsafe {
        pg_sys::make_restrictinfo(
            root,
            clause.cast(),
            like.is_pushed_down,
            #[cfg(feature = "pg15")]
            like.outerjoin_delayed,
            #[cfg(not(feature = "pg15"))]
            like.has_clone,
            #[cfg(not(feature = "pg15"))]
            like.is_clone,
            like.pseudoconstant,
            like.security_level,
            no_relations,
            no_relations,
            no_relations,
        )
        .cast()
    }
}
