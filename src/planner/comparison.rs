//! One comparison of `snowflake_time(key)`, and the conditions on the key that mean the same.
//!
//! Times rise with IDs, so `snowflake_time(key) >= moment` is true exactly where `key >= bound` is,
//! and a WHERE or ON treats NULL as false. The two differ only for a key that does not fit the
//! layout, for which `snowflake_time` raises an error. So the bound comes with a *guard*:
//! `snowflake_time(key) IS NOT NULL OR` the original. Its first half raises that error, and spares
//! each row the second. The planner takes it to pass nearly all rows, so they are not discounted
//! twice, and to cost more than the original, so it never runs ahead of a condition that the
//! original ran after.
//!
//! Under the database's ranges, an old key has no time, and times may fall where the layout has
//! changed. A bound then lets too many rows through. So that guard calls `snowflake_rising_time`,
//! which is NULL in both cases, and leaves the decision to the original.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pgrx::pg_sys::{self, FuncExpr, Node, NodeTag, Oid, PlannerInfo};

use super::nodes::{self, cast, copy, items};
use crate::snowflake::ranges::has_old_keys;

// B-tree strategy numbers.
const LESS: c_int = 1;
pub const LESS_OR_EQUAL: c_int = 2;
const EQUAL: c_int = 3;
pub const GREATER_OR_EQUAL: c_int = 4;
pub const GREATER: c_int = 5;

// From pg_opfamily.dat and pg_operator.dat.
const DATETIME_OPS: Oid = Oid::from_u32(434);
const BIGINT_GREATER_OR_EQUAL: Oid = Oid::from_u32(415);
const BIGINT_LESS_OR_EQUAL: Oid = Oid::from_u32(414);

/// The OIDs of `snowflake_time` without and with a layout. The support function meets each call
/// before the hook does, so they are never stale when it matters.
static FUNCTIONS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
/// The OID that the latest guard calls in place of the first.
static RISING_TIME: AtomicU32 = AtomicU32::new(0);

fn function_like(call: &FuncExpr) -> Option<&'static AtomicU32> {
    // SAFETY: a call's arguments are a list of nodes.
    FUNCTIONS.get(unsafe { items(call.args) }.len().checked_sub(1)?)
}

pub fn recognize(call: &FuncExpr) {
    if let Some(function) = function_like(call) {
        function.store(call.funcid.to_u32(), Relaxed);
    }
}

unsafe fn as_time_call<'a>(node: *mut Node) -> Option<&'a FuncExpr> {
    // SAFETY: the tag names the type.
    let call = unsafe { cast::<FuncExpr>(node, NodeTag::T_FuncExpr) }?;
    (function_like(call)?.load(Relaxed) == call.funcid.to_u32()).then_some(call)
}

/// Whether the arms of an OR are those of a guard, which must not be rewritten again.
pub unsafe fn is_guard(arms: &[*mut Node]) -> bool {
    // SAFETY: the tag names the type.
    unsafe {
        let test = arms
            .first()
            .and_then(|&arm| cast::<pg_sys::NullTest>(arm, NodeTag::T_NullTest));
        let call = test.and_then(|test| cast::<FuncExpr>(test.arg.cast(), NodeTag::T_FuncExpr));
        call.is_some_and(|call| {
            call.funcid.to_u32() == RISING_TIME.load(Relaxed)
                || as_time_call(std::ptr::from_mut(call).cast()).is_some()
        })
    }
}

/// `snowflake_time(key [, layout]) <strategy> moment`. Its pointers last as long as the planning.
pub struct Comparison {
    root: *mut PlannerInfo,
    original: *mut Node,
    pub time: *mut Node,
    pub function: Oid,
    key: *mut Node,
    pub layout: Option<*mut Node>,
    strategy: c_int,
    moment: *mut Node,
}

impl Comparison {
    /// The comparison that `clause` is, if its key is a column of `relation` and the rest is fixed
    /// while that relation is scanned.
    pub unsafe fn of(root: *mut PlannerInfo, clause: *mut Node, relation: c_int) -> Option<Self> {
        // SAFETY: `clause` is an expression of the query that `root` plans.
        unsafe {
            let operation = cast::<pg_sys::OpExpr>(clause, NodeTag::T_OpExpr)?;
            let &[left, right] = items(operation.args) else {
                return None;
            };
            let is_fixed = |value: *mut Node| {
                !pg_sys::contain_volatile_functions(value)
                    && !pg_sys::contain_subplans(value)
                    && !pg_sys::bms_is_member(relation, pg_sys::pull_varnos(root, value))
            };
            let read = |time, moment, is_mirrored| {
                let call = as_time_call(time)?;
                let (key, layout) = (items(call.args)[0], items(call.args).get(1).copied());
                // A column of a domain is relabeled.
                let relabeled = cast::<pg_sys::RelabelType>(key, NodeTag::T_RelabelType);
                let column = relabeled.map_or(key, |relabeled| relabeled.arg.cast());
                let strategy = pg_sys::get_op_opfamily_strategy(operation.opno, DATETIME_OPS);
                let usable = cast::<pg_sys::Var>(column, NodeTag::T_Var)?.varno == relation
                    && strategy != 0
                    && is_fixed(moment)
                    && layout.is_none_or(is_fixed)
                    // An equality with another table's column may be hashed or merged as it is.
                    && !(strategy == EQUAL && pg_sys::contain_var_clause(moment));
                usable.then_some(Self {
                    root,
                    original: clause,
                    time,
                    function: call.funcid,
                    key,
                    layout,
                    strategy: if is_mirrored {
                        LESS + GREATER - strategy
                    } else {
                        strategy
                    },
                    moment,
                })
            };
            read(left, right, false).or_else(|| read(right, left, true))
        }
    }

    /// `None` if the extension's SQL lacks a function that they need.
    pub fn bounds(&self) -> Option<Vec<*mut Node>> {
        match self.strategy {
            EQUAL => Some(vec![
                self.bound(GREATER_OR_EQUAL, self.moment)?,
                self.bound(LESS_OR_EQUAL, self.moment)?,
            ]),
            // The guard would drop the old keys too, but only after reading them.
            LESS | LESS_OR_EQUAL if self.layout.is_none() && has_old_keys() => Some(vec![
                self.bound(GREATER_OR_EQUAL, nodes::earliest_moment())?,
                self.bound(self.strategy, self.moment)?,
            ]),
            strategy => Some(vec![self.bound(strategy, self.moment)?]),
        }
    }

    fn bound(&self, strategy: c_int, moment: *mut Node) -> Option<*mut Node> {
        let operator = if strategy > EQUAL {
            BIGINT_GREATER_OR_EQUAL
        } else {
            BIGINT_LESS_OR_EQUAL
        };
        // SAFETY: the nodes are live, and each goes into the new condition as a copy.
        unsafe {
            let mut moment = copy(moment);
            if pg_sys::exprType(moment) != pg_sys::TIMESTAMPTZOID {
                moment = self.helper(c"moment_of", pg_sys::TIMESTAMPTZOID, &[moment])?;
            }
            let mut arguments = vec![moment, nodes::integer(strategy)];
            arguments.extend(self.layout.map(|layout| copy(layout)));
            let bound = self.helper(c"snowflake_bound", pg_sys::INT8OID, &arguments)?;
            // Folds only what is IMMUTABLE, so a cached plan follows the database's layout.
            let bound = pg_sys::eval_const_expressions(self.root, bound);
            Some(nodes::compare(copy(self.key), operator, bound))
        }
    }

    /// A call of a function that lies in the same schema as the support function.
    unsafe fn helper(
        &self,
        name: &CStr,
        result: Oid,
        arguments: &[*mut Node],
    ) -> Option<*mut Node> {
        // SAFETY: the arguments are expressions, and the function is found by their types.
        unsafe {
            let schema = pg_sys::get_func_namespace(pg_sys::get_func_support(self.function));
            let types: Vec<_> = arguments
                .iter()
                .map(|&node| pg_sys::exprType(node))
                .collect();
            let function = nodes::find_function(schema, name, &types)?;
            Some(nodes::call(
                function,
                result,
                nodes::list(arguments.iter().copied()),
            ))
        }
    }

    pub fn guard(&self) -> *mut Node {
        // SAFETY: the original leaves its old place for this one.
        unsafe {
            let time = copy(self.time);
            if self.layout.is_none() {
                let schema = pg_sys::get_func_namespace(pg_sys::get_func_support(self.function));
                // A database that is not updated yet lacks it, and has no ranges.
                if let Some(rising) =
                    nodes::find_function(schema, c"snowflake_rising_time", &[pg_sys::INT8OID])
                {
                    RISING_TIME.store(rising.to_u32(), Relaxed);
                    (*time.cast::<FuncExpr>()).funcid = rising;
                }
            }
            pg_sys::make_orclause(nodes::list([nodes::is_not_null(time), self.original])).cast()
        }
    }

    /// Puts the original beside those that a guard of the same call holds.
    pub unsafe fn join(&self, guard: *mut Node) {
        // SAFETY: a guard is an OR of two arms, which nothing else refers to yet.
        unsafe {
            let guard = &mut *guard.cast::<pg_sys::BoolExpr>();
            let (test, held) = (items(guard.args)[0], items(guard.args)[1]);
            let all = pg_sys::lappend(
                pg_sys::make_ands_implicit(held.cast()),
                self.original.cast(),
            );
            guard.args = nodes::list([test, pg_sys::make_ands_explicit(all).cast()]);
        }
    }
}
