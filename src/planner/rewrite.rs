//! Finds the comparisons on one table in a query's conditions, and replaces them.
//!
//! By now views are merged into the query, NOT is pushed down, BETWEEN is two comparisons, and each
//! WHERE and ON is a flat list that means AND. A replacement stays in the same list, so the planner
//! applies its own rules for outer joins, row security and leakproof functions to it.

use std::ffi::c_int;

use pgrx::PgRelation;
use pgrx::pg_sys::{self, List, Node, NodeTag, Oid, PlannerInfo, RelOptInfo, RelOptKind};

use super::comparison::{Comparison, is_guard};
use super::nodes::{self, cast, items};
use crate::pg::compat::restriction_like;
use crate::pg::lock::ACCESS_SHARE;

/// # Safety
/// The arguments must be the planner's, for one table.
pub unsafe fn conditions_of(root: *mut PlannerInfo, table: Oid, rel: *mut RelOptInfo) {
    // SAFETY: both are the planner's, and a member of an append has an entry in these arrays.
    unsafe {
        let member = (*rel).relid as usize;
        let rewriter = |relation: usize| Rewriter {
            root,
            table,
            rel,
            relation: relation as c_int,
        };
        match (*rel).reloptkind {
            RelOptKind::RELOPT_BASEREL => {
                rewriter(member).join_tree((*(*root).parse).jointree.cast())
            }
            RelOptKind::RELOPT_OTHER_MEMBER_REL => {
                let parent = (**(*root).append_rel_array.add(member)).parent_relid as usize;
                // A partition's parent is a table, and has had its turn. A UNION ALL has had none.
                if (**(*root).simple_rte_array.add(parent)).rtekind == pg_sys::RTEKind::RTE_SUBQUERY
                {
                    rewriter(parent).restrictions(*(*root).simple_rel_array.add(parent));
                }
            }
            _ => {}
        }
    }
}

/// Its methods take nodes of the query that `root` plans.
struct Rewriter {
    root: *mut PlannerInfo,
    table: Oid,
    rel: *mut RelOptInfo,
    /// The number by which the conditions refer to the table.
    relation: c_int,
}

impl Rewriter {
    unsafe fn join_tree(&self, node: *mut Node) {
        // SAFETY: the tags name the types, and the planner owns this copy of the query.
        unsafe {
            let conditions = if let Some(from) = cast::<pg_sys::FromExpr>(node, NodeTag::T_FromExpr)
            {
                items(from.fromlist)
                    .iter()
                    .for_each(|&item| self.join_tree(item));
                &mut from.quals
            } else if let Some(join) = cast::<pg_sys::JoinExpr>(node, NodeTag::T_JoinExpr) {
                self.join_tree(join.larg);
                self.join_tree(join.rarg);
                &mut join.quals
            } else {
                return;
            };
            if pgrx::is_a(*conditions, NodeTag::T_List)
                && let Some(rewritten) = self.all_of(items(conditions.cast()))
            {
                *conditions = rewritten.cast();
            }
        }
    }

    /// The members of a UNION ALL copy its restrictions right after the hook.
    unsafe fn restrictions(&self, union: *mut RelOptInfo) {
        // SAFETY: the list holds `RestrictInfo`s.
        unsafe {
            let mut kept = Vec::new();
            for &node in items((*union).baserestrictinfo) {
                let old = &*node.cast::<pg_sys::RestrictInfo>();
                match self.all_of(&[old.clause.cast()]) {
                    Some(new) => kept.extend(
                        items(new)
                            .iter()
                            .map(|&clause| restriction_like(old, self.root, clause)),
                    ),
                    None => kept.push(node),
                }
            }
            (*union).baserestrictinfo = nodes::list(kept);
        }
    }

    /// Rewrites the operands of an AND. `None`, and nothing allocated, if none changes.
    unsafe fn all_of(&self, clauses: &[*mut Node]) -> Option<*mut List> {
        let mut rewritten: Option<Vec<_>> = None;
        let mut guarded = Vec::new();
        for (place, &clause) in clauses.iter().enumerate() {
            // SAFETY: the clause is an expression of the query.
            let replacement = unsafe {
                match Comparison::of(self.root, clause, self.relation) {
                    Some(comparison) => self.replace(&comparison, &mut guarded),
                    None => self.any_of(clause).map(|clause| vec![clause]),
                }
            };
            match (replacement, &mut rewritten) {
                (Some(new), list) => list
                    .get_or_insert_with(|| clauses[..place].to_vec())
                    .extend(new),
                (None, Some(list)) => list.push(clause),
                (None, None) => {}
            }
        }
        // SAFETY: these are nodes.
        rewritten.map(|clauses| unsafe { nodes::list(clauses) })
    }

    /// Rewrites the arms of `clause`, if it is an OR and any of them changes.
    unsafe fn any_of(&self, clause: *mut Node) -> Option<*mut Node> {
        // SAFETY: the tag names the type. An arm of an OR is no OR, so the result is flat too.
        unsafe {
            let or = cast::<pg_sys::BoolExpr>(clause, NodeTag::T_BoolExpr)?;
            let arms = items(or.args);
            if or.boolop != pg_sys::BoolExprType::OR_EXPR || is_guard(arms) {
                return None;
            }
            pg_sys::check_stack_depth();
            let mut rewritten: Option<Vec<_>> = None;
            for (place, &arm) in arms.iter().enumerate() {
                let and = cast::<pg_sys::BoolExpr>(arm, NodeTag::T_BoolExpr)
                    .filter(|and| and.boolop == pg_sys::BoolExprType::AND_EXPR);
                if let Some(new) = self.all_of(and.map_or(&[arm], |and| items(and.args))) {
                    rewritten.get_or_insert_with(|| arms.to_vec())[place] =
                        pg_sys::make_ands_explicit(new).cast();
                }
            }
            rewritten.map(|arms| pg_sys::make_orclause(nodes::list(arms)).cast())
        }
    }

    /// One guard serves all the comparisons of one call within an AND.
    unsafe fn replace(
        &self,
        comparison: &Comparison,
        guarded: &mut Vec<(*mut Node, *mut Node)>,
    ) -> Option<Vec<*mut Node>> {
        // SAFETY: the comparison's nodes are live.
        unsafe {
            // Only the form with a layout is IMMUTABLE, and so can be indexed.
            if comparison.layout.is_some() && self.is_organized_by(comparison.function) {
                return None;
            }
            let mut clauses = comparison.bounds()?;
            let is_same = |time: *mut Node| pg_sys::equal(time.cast(), comparison.time.cast());
            if let Some(&(_, guard)) = guarded.iter().find(|&&(time, _)| is_same(time)) {
                comparison.join(guard);
            } else {
                let guard = comparison.guard();
                guarded.push((comparison.time, guard));
                clauses.push(guard);
            }
            Some(clauses)
        }
    }

    /// Whether the table's partition key or an index calls `function`. They need the original.
    unsafe fn is_organized_by(&self, function: Oid) -> bool {
        // SAFETY: the query has locked the table, and `partexprs` has a list for each key column.
        unsafe {
            let calls = |expressions: *mut List| nodes::calls(expressions.cast(), function);
            let rel = &*self.rel;
            let columns = rel
                .part_scheme
                .as_ref()
                .map_or(0, |scheme| scheme.partnatts as usize);
            let table = PgRelation::open(self.table);
            (0..columns).any(|column| calls(*rel.partexprs.add(column)))
                || table.indices(ACCESS_SHARE).any(|index| {
                    calls(pg_sys::RelationGetIndexExpressions(index.as_ptr()))
                        || calls(pg_sys::RelationGetIndexPredicate(index.as_ptr()))
                })
        }
    }
}
