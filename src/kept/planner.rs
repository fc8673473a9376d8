//! Hands each `nextval` that may name a kept sequence to `distid_state.nextval`.
//!
//! Every query is walked, so the walk runs outside pgrx's guard: no frame here has a destructor.
//! A call that it does not see stays PostgreSQL's, and fails on a kept sequence.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, FuncExpr, Node, NodeTag, Oid};

use super::is_kept;
use crate::citus;
use crate::pg::compat::{self, expression_tree_walker_impl, query_tree_walker_impl};
use crate::pg::{catalog, currval};
use crate::planner::nodes;

pub fn watch() {
    // SAFETY: the planner may change its query.
    compat::before_planning(|query| unsafe {
        walk(query.cast(), null_mut());
    });
}

unsafe extern "C-unwind" fn walk(node: *mut Node, _: *mut c_void) -> bool {
    // SAFETY: the node is null or a part of the query, and its tag says what it is.
    unsafe {
        match node.as_ref().map(|node| node.type_) {
            None | Some(NodeTag::T_Var | NodeTag::T_Const | NodeTag::T_RangeTblRef) => {
                return false;
            }
            // Every query has these, and PostgreSQL's walker is slower with them.
            Some(NodeTag::T_List) => {
                return nodes::items(node.cast())
                    .iter()
                    .any(|&item| walk(item, null_mut()));
            }
            Some(NodeTag::T_TargetEntry) => {
                return walk(
                    (*node.cast::<pg_sys::TargetEntry>()).expr.cast(),
                    null_mut(),
                );
            }
            Some(NodeTag::T_FromExpr) => {
                let from = &*node.cast::<pg_sys::FromExpr>();
                return walk(from.fromlist.cast(), null_mut()) || walk(from.quals, null_mut());
            }
            Some(NodeTag::T_Query) => {
                let flags = pg_sys::QTW_IGNORE_JOINALIASES as c_int;
                return query_tree_walker_impl(node.cast(), walk, null_mut(), flags);
            }
            Some(NodeTag::T_FuncExpr)
                if (*node.cast::<FuncExpr>()).funcid == pg_sys::F_NEXTVAL.into() =>
            {
                redirect(node.cast());
            }
            Some(_) => {}
        }
        expression_tree_walker_impl(node, walk, null_mut())
    }
}

#[inline(never)]
#[pgrx::pg_guard]
unsafe extern "C-unwind" fn redirect(call: *mut FuncExpr) {
    // SAFETY: `nextval` has one argument, and its replacement has the same types.
    unsafe {
        let argument = pg_sys::list_nth((*call).args, 0).cast::<Node>();
        // A plan depends on each sequence that it names, so a migration has it made again.
        let may_be_kept = if pgrx::is_a(argument, NodeTag::T_Const) {
            let sequence = Oid::from((*argument.cast::<pg_sys::Const>()).constvalue.value() as u32);
            currval::options(sequence).is_some_and(|options| is_kept(&options))
        } else {
            // Citus must recognize the call of an ordinary sequence, to keep it on one node.
            !citus::is_installed()
        };
        let ours = || {
            catalog::c_function(
                c"distid_state",
                c"nextval",
                &[pg_sys::REGCLASSOID],
                "planned_nextval",
            )
        };
        if let Some(function) = may_be_kept.then(ours).flatten() {
            (*call).funcid = function;
        }
    }
}
