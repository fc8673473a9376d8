//! Lets a comparison of `snowflake_time(key)` use the key's index and prune its partitions.
//!
//! A support function sees only its own call, so it cannot rewrite the comparison around it. But
//! the planner calls it while it simplifies a query's conditions, which loads this library and
//! installs the hook below. That hook runs later in the same pass, for each table, before the
//! conditions are handed out to the tables. So a session's first query is rewritten too, and a
//! session that never plans `snowflake_time` has no hook.

mod bound;
mod comparison;
pub mod nodes;
mod rewrite;

use std::ptr::null_mut;

use pgrx::guc::GucContext;
use pgrx::pg_sys::{NodeTag, Oid, PlannerInfo, RelOptInfo, SupportRequestSimplify};

use crate::pg::call::{Call, sql_function};
use crate::pg::compat;
use crate::pg::guc::Setting;
use crate::pg::types::Internal;

static ENABLED: Setting<bool> = Setting::switch(c"distid.enable_time_bounds", true);

pub fn init() {
    let about = c"Lets the planner turn comparisons of snowflake_time(key) into bounds on the key.";
    ENABLED.define_switch(about, GucContext::Userset);
}

sql_function!(snowflake_time_support(call: Call, request: Internal) -> Internal, full: {
    watch(request);
    // A null pointer answers any request with "nothing to add".
    Ok(Internal(null_mut()))
});

fn watch(Internal(request): Internal) {
    // SAFETY: only the planner can pass an `internal`, and it passes a request node.
    unsafe {
        let tag = NodeTag::T_SupportRequestSimplify;
        if let Some(request) = nodes::cast::<SupportRequestSimplify>(request, tag) {
            comparison::recognize(&*request.fcall);
            compat::visit_planned_tables(on_table);
        }
    }
}

unsafe fn on_table(root: *mut PlannerInfo, table: Oid, rel: *mut RelOptInfo) {
    if ENABLED.get() {
        // SAFETY: the arguments are the planner's.
        unsafe { rewrite::conditions_of(root, table, rel) };
    }
}
