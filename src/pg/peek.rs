//! Reading a sequence or an index by its OID, with the caller's rights.
//!
//! No query is planned, so none of an owner's code runs. A lock is only tried, and is released at
//! once, so a walk over all tables neither waits nor fills the lock table.
//! `pg_sequence_last_value` would keep its lock until the transaction ends.

use std::ffi::c_int;

use pgrx::PgRelation;
use pgrx::pg_sys::{self, AclMode, AclResult::ACLCHECK_OK, LOCKMODE, Oid, Relation};

use super::lock::{ACCESS_SHARE, ROW_EXCLUSIVE};
use super::page::Page;
use super::server;

pub enum Obstacle {
    Rights,
    /// It is locked or gone, or its storage is out of this session's reach.
    Busy,
}

fn with_relation<R>(
    oid: Oid,
    mode: LOCKMODE,
    read: impl FnOnce(Relation, &pg_sys::FormData_pg_class) -> Result<R, Obstacle>,
) -> Result<R, Obstacle> {
    // SAFETY: the relation is open only under the lock. After an error, the abort releases both.
    unsafe {
        if !pg_sys::ConditionalLockRelationOid(oid, mode) {
            return Err(Obstacle::Busy);
        }
        let relation = pg_sys::try_relation_open(oid, pg_sys::NoLock as LOCKMODE);
        let mut outcome = Err(Obstacle::Busy);
        if !relation.is_null() {
            let class = *(*relation).rd_rel;
            let has_storage = match class.relpersistence as u8 {
                pg_sys::RELPERSISTENCE_PERMANENT => true,
                pg_sys::RELPERSISTENCE_UNLOGGED => !server::is_standby(),
                _ => (*relation).rd_islocaltemp,
            };
            if has_storage {
                outcome = read(relation, &class);
            }
            pg_sys::RelationClose(relation);
        }
        pg_sys::UnlockRelationOid(oid, mode);
        outcome
    }
}

fn has_any_right(relation: Oid, rights: u32) -> bool {
    // SAFETY: a catalog lookup.
    unsafe {
        pg_sys::pg_class_aclcheck(relation, pg_sys::GetUserId(), rights as AclMode) == ACLCHECK_OK
    }
}

/// A sequence's `last_value` and `is_called`.
pub fn sequence(oid: Oid) -> Result<(i64, bool), Obstacle> {
    with_relation(oid, ROW_EXCLUSIVE, |relation, class| {
        if class.relkind as u8 != pg_sys::RELKIND_SEQUENCE {
            return Err(Obstacle::Busy);
        }
        if !has_any_right(oid, pg_sys::ACL_SELECT | pg_sys::ACL_USAGE) {
            return Err(Obstacle::Rights);
        }
        // SAFETY: the relation is open, and this wrapper does not close it.
        let (_, row) = Page::fetch(&unsafe { PgRelation::from_pg(relation) });
        Ok((row.value + i64::from(!row.used), row.used))
    })
}

/// Up to `most` visible values of an index's first column, on the way from `first` to `last`.
pub fn index(oid: Oid, first: i64, last: i64, most: usize) -> Result<Vec<i64>, Obstacle> {
    // SAFETY: catalog lookups.
    let table_oid = unsafe {
        if pg_sys::get_rel_relkind(oid) as u8 != pg_sys::RELKIND_INDEX {
            return Err(Obstacle::Busy);
        }
        pg_sys::IndexGetRelation(oid, true)
    };
    with_relation(table_oid, ACCESS_SHARE, |table, _| {
        with_relation(oid, ACCESS_SHARE, |index, class| {
            // SAFETY: both are open, and an index has a first column.
            unsafe {
                let is_usable = class.relkind as u8 == pg_sys::RELKIND_INDEX
                    && (*(*index).rd_index).indrelid == table_oid
                    && (*(*index).rd_index).indisvalid
                    && *(*index).rd_opfamily == pg_sys::INTEGER_BTREE_FAM_OID
                    && first_column(index) > 0;
                if !is_usable {
                    return Err(Obstacle::Busy);
                }
                if !may_select(table_oid, first_column(index)) {
                    return Err(Obstacle::Rights);
                }
                Ok(scan(table, index, first, last, most))
            }
        })
    })
}

/// # Safety
/// `index` must be an open index.
unsafe fn first_column(index: Relation) -> i16 {
    // SAFETY: an index has at least one column.
    unsafe {
        (&raw const (*(*index).rd_index).indkey.values)
            .cast::<i16>()
            .read()
    }
}

fn may_select(table: Oid, column: i16) -> bool {
    let select = pg_sys::ACL_SELECT;
    // SAFETY: catalog lookups.
    unsafe {
        let user = pg_sys::GetUserId();
        (has_any_right(table, select)
            || pg_sys::pg_attribute_aclcheck(table, column, user, select as AclMode) == ACLCHECK_OK)
            && pg_sys::check_enable_rls(table, Oid::INVALID, true)
                != pg_sys::CheckEnableRlsResult::RLS_ENABLED as c_int
    }
}

/// # Safety
/// `index` must be an open B-tree of `table` whose first column is an integer column.
unsafe fn scan(table: Relation, index: Relation, first: i64, last: i64, most: usize) -> Vec<i64> {
    // SAFETY: the integer family compares each of its types with bigint, and a comparison matches
    // no NULL. Each row is read before the next is fetched.
    unsafe {
        let (column, kind) = (first_column(index), *(*index).rd_opcintype);
        let mut bounds = [
            (pg_sys::BTGreaterEqualStrategyNumber, first.min(last)),
            (pg_sys::BTLessEqualStrategyNumber, first.max(last)),
        ]
        .map(|(strategy, value)| {
            let (family, bigint) = (*(*index).rd_opfamily, pg_sys::INT8OID);
            let operator = pg_sys::get_opfamily_member(family, kind, bigint, strategy as i16);
            let mut bound = pg_sys::ScanKeyData::default();
            pg_sys::ScanKeyEntryInitialize(
                &mut bound,
                0,
                column,
                strategy as u16,
                bigint,
                Oid::INVALID,
                pg_sys::get_opcode(operator),
                value.into(),
            );
            bound
        });
        let is_descending = *(*index).rd_indoption & pg_sys::INDOPTION_DESC as i16 != 0;
        let direction = if (first > last) == is_descending {
            pg_sys::ScanDirection::ForwardScanDirection
        } else {
            pg_sys::ScanDirection::BackwardScanDirection
        };
        let snapshot = pg_sys::GetActiveSnapshot();
        let scan =
            pg_sys::systable_beginscan_ordered(table, index, snapshot, 2, bounds.as_mut_ptr());
        let mut values = Vec::new();
        while values.len() < most {
            let row = pg_sys::systable_getnext_ordered(scan, direction);
            if row.is_null() {
                break;
            }
            let value =
                pg_sys::heap_getattr(row, column.into(), (*table).rd_att, &mut false).value();
            values.push(match kind {
                pg_sys::INT2OID => (value as i16).into(),
                pg_sys::INT4OID => (value as i32).into(),
                _ => value as i64,
            });
        }
        pg_sys::systable_endscan_ordered(scan);
        values
    }
}
