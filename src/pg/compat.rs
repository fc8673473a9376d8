//! Everything that differs between PostgreSQL 15 and 19.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use distid_logic::host::Wait;
use pgrx::pg_sys::{self, Node, Oid, PlannerInfo, Query, RelOptInfo, TimestampTz};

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

/// Defines a setting through `register`, and gives PostgreSQL's record of it.
#[cfg(not(feature = "pg15"))]
pub fn define_setting(
    name: &'static CStr,
    register: impl FnOnce(&'static CStr),
) -> *mut pg_sys::config_generic {
    register(name);
    // SAFETY: looks through this process's settings.
    unsafe { pg_sys::find_option(name.as_ptr(), false, false, pg_sys::PGERROR as _) }
}

/// PostgreSQL 15 appends each new setting to an array, and sorts all of that again unless it is in
/// order. Those sorts would be half of a session's first call. So the setting is registered under a
/// name that comes last, and is then given its own name and place.
#[cfg(feature = "pg15")]
pub fn define_setting(
    name: &'static CStr,
    register: impl FnOnce(&'static CStr),
) -> *mut pg_sys::config_generic {
    const LAST: &CStr = c"~";
    /// In the order of `guc_name_compare`.
    fn letters(name: &CStr) -> impl Iterator<Item = c_char> {
        (name.to_bytes().iter()).map(|byte| byte.to_ascii_lowercase() as c_char)
    }
    // SAFETY: the array holds this process's settings, sorted by name, and is not kept while
    // PostgreSQL changes it. It never frees the name of a defined setting.
    unsafe {
        let all = || {
            let count = pg_sys::GetNumConfigOptions() as usize;
            std::slice::from_raw_parts_mut(pg_sys::get_guc_variables(), count)
        };
        let find = |name| {
            all().binary_search_by(|&it| letters(CStr::from_ptr((*it).name)).cmp(letters(name)))
        };
        let (Ok(place) | Err(place)) = find(name);
        if find(name).is_ok() {
            // It takes the place and the value of a placeholder, with no sort.
            register(name);
        } else {
            register(LAST);
            let last = find(LAST).expect("the setting was just defined");
            let moved = &mut all()[place..=last];
            moved.rotate_right(1);
            (*moved[0]).name = name.as_ptr();
        }
        all()[place]
    }
}

#[cfg(feature = "pg15")]
pub type FileLocator = pg_sys::RelFileNode;
#[cfg(not(feature = "pg15"))]
pub type FileLocator = pg_sys::RelFileLocator;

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

pub type BufferLock = cfg_select! {
    feature = "pg19" => pg_sys::BufferLockMode::Type,
    _ => std::ffi::c_int,
};

pub const BUFFER_SHARE: BufferLock = cfg_select! {
    feature = "pg19" => pg_sys::BufferLockMode::BUFFER_LOCK_SHARE,
    _ => pg_sys::BUFFER_LOCK_SHARE as _,
};

pub const BUFFER_EXCLUSIVE: BufferLock = cfg_select! {
    feature = "pg19" => pg_sys::BufferLockMode::BUFFER_LOCK_EXCLUSIVE,
    _ => pg_sys::BUFFER_LOCK_EXCLUSIVE as _,
};

/// The number of a new group of LWLocks. Each process that uses them calls [`name_tranche`].
pub fn new_tranche(_name: &CStr) -> i32 {
    // SAFETY: the name is copied.
    unsafe {
        pg_sys::LWLockNewTrancheId(
            #[cfg(feature = "pg19")]
            _name.as_ptr(),
        )
    }
}

pub fn name_tranche(_tranche: i32, _name: &'static CStr) {
    #[cfg(not(feature = "pg19"))]
    // SAFETY: the name outlives the process's use of it.
    unsafe {
        pg_sys::LWLockRegisterTranche(_tranche, _name.as_ptr())
    }
}

/// A date's midnight in the session's zone, or an infinity if that is out of range.
pub fn moment_of_date(date: pg_sys::DateADT) -> TimestampTz {
    cfg_select! {
        feature = "pg19" => saturated(date, pg_sys::date2timestamptz_safe),
        _ => saturated(date, pg_sys::date2timestamptz_opt_overflow),
    }
}

/// As [`moment_of_date`], for a local time.
pub fn moment_of_timestamp(local: pg_sys::Timestamp) -> TimestampTz {
    cfg_select! {
        feature = "pg19" => saturated(local, pg_sys::timestamp2timestamptz_safe),
        _ => saturated(local, pg_sys::timestamp2timestamptz_opt_overflow),
    }
}

#[cfg(feature = "pg19")]
fn saturated<T>(local: T, convert: unsafe fn(T, *mut pg_sys::Node) -> TimestampTz) -> TimestampTz {
    let mut errors = pg_sys::ErrorSaveContext {
        type_: pg_sys::NodeTag::T_ErrorSaveContext,
        ..Default::default()
    };
    // SAFETY: both conversions take any value of their type, and only note an error in the context.
    unsafe { convert(local, (&raw mut errors).cast()) }
}

#[cfg(not(feature = "pg19"))]
fn saturated<T>(local: T, convert: unsafe fn(T, *mut i32) -> TimestampTz) -> TimestampTz {
    let mut overflow = 0;
    // SAFETY: both conversions take any value of their type, and write to the flag alone.
    let moment = unsafe { convert(local, &mut overflow) };
    match overflow {
        ..0 => TimestampTz::MIN,
        0 => moment,
        1.. => TimestampTz::MAX,
    }
}

pub type TableVisitor = unsafe fn(*mut PlannerInfo, Oid, *mut RelOptInfo);

/// From now on, the planner calls `visit` for each table, once it has read the table's catalog rows.
/// Only a process's first call counts.
pub fn visit_planned_tables(visit: TableVisitor) {
    type Hook = cfg_select! {
        feature = "pg19" => pg_sys::build_simple_rel_hook_type,
        _ => pg_sys::get_relation_info_hook_type,
    };
    static HOOKS: OnceLock<(Hook, TableVisitor)> = OnceLock::new();

    #[cfg(feature = "pg19")]
    unsafe extern "C-unwind" fn hook(
        root: *mut PlannerInfo,
        rel: *mut RelOptInfo,
        entry: *mut pg_sys::RangeTblEntry,
    ) {
        let Some(&(earlier, visit)) = HOOKS.get() else {
            return;
        };
        // SAFETY: the arguments are the planner's. This frame has no destructor for an error to skip.
        unsafe {
            if let Some(earlier) = earlier {
                earlier(root, rel, entry);
            }
            // It is called for subqueries, functions and the like too.
            if (*entry).rtekind == pg_sys::RTEKind::RTE_RELATION {
                pg_sys::panic::pgrx_extern_c_guard(|| visit(root, (*entry).relid, rel));
            }
        }
    }

    #[cfg(not(feature = "pg19"))]
    unsafe extern "C-unwind" fn hook(
        root: *mut PlannerInfo,
        table: Oid,
        inherited: bool,
        rel: *mut RelOptInfo,
    ) {
        let Some(&(earlier, visit)) = HOOKS.get() else {
            return;
        };
        // SAFETY: the arguments are the planner's. This frame has no destructor for an error to skip.
        unsafe {
            if let Some(earlier) = earlier {
                earlier(root, table, inherited, rel);
            }
            pg_sys::panic::pgrx_extern_c_guard(|| visit(root, table, rel));
        }
    }

    let place = cfg_select! {
        feature = "pg19" => &raw mut pg_sys::build_simple_rel_hook,
        _ => &raw mut pg_sys::get_relation_info_hook,
    };
    // SAFETY: the hook is a global of this process.
    HOOKS.get_or_init(|| (unsafe { place.replace(Some(hook)) }, visit));
}

pub type QueryVisitor = fn(*mut Query);
type Walker = unsafe extern "C-unwind" fn(*mut Node, *mut c_void) -> bool;

// Without pgrx's guard, since they run for every query.
unsafe extern "C-unwind" {
    #[cfg_attr(feature = "pg15", link_name = "query_tree_walker")]
    pub fn query_tree_walker_impl(_: *mut Query, _: Walker, _: *mut c_void, flags: c_int) -> bool;
    #[cfg_attr(feature = "pg15", link_name = "expression_tree_walker")]
    pub fn expression_tree_walker_impl(_: *mut Node, _: Walker, _: *mut c_void) -> bool;
    fn standard_planner(
        _: *mut Query,
        _: *const c_char,
        _: c_int,
        _: pg_sys::ParamListInfo,
        #[cfg(feature = "pg19")] _: *mut pg_sys::ExplainState,
    ) -> *mut pg_sys::PlannedStmt;
}

/// From now on, the planner first hands each query to `visit`, which is
/// [`unguarded`](super::unguarded). Only a process's first call counts.
pub fn before_planning(visit: QueryVisitor) {
    static HOOKS: OnceLock<(pg_sys::planner_hook_type, QueryVisitor)> = OnceLock::new();

    unsafe extern "C-unwind" fn hook(
        query: *mut Query,
        text: *const c_char,
        options: c_int,
        parameters: pg_sys::ParamListInfo,
        #[cfg(feature = "pg19")] explain: *mut pg_sys::ExplainState,
    ) -> *mut pg_sys::PlannedStmt {
        let earlier = HOOKS.get().and_then(|&(earlier, visit)| {
            visit(query);
            earlier
        });
        // SAFETY: passes the arguments on. This frame has no destructor for an error to skip.
        unsafe {
            earlier.unwrap_or(standard_planner)(
                query,
                text,
                options,
                parameters,
                #[cfg(feature = "pg19")]
                explain,
            )
        }
    }

    let place = &raw mut pg_sys::planner_hook;
    // SAFETY: the hook is a global of this process.
    HOOKS.get_or_init(|| (unsafe { place.replace(Some(hook)) }, visit));
}
