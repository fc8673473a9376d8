//! `counter_next`. All that a counter does is in the statement that `distid_state.counter_upsert`
//! returns. This only keeps that statement's plan, which PL/pgSQL cannot do for a table that is an
//! argument, and which costs more to make than to run.

mod plan;

use distid_logic::error::Code;
use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::call::{Call, sql_function};
use crate::pg::invalidation::catalog_version;
use crate::pg::lock::ROW_EXCLUSIVE;
use crate::pg::memo::Memo;
use crate::pg::types::Argument;
use plan::Plan;

/// An argument that is passed on to SQL as it is, NULL or not.
#[derive(Clone, Copy)]
struct Passed<const TYPE: u32>(Option<Datum>);

impl<const TYPE: u32> Argument for Passed<TYPE> {
    const TYPE: Oid = Oid::from_u32(TYPE);
    const OPTIONAL: bool = true;

    unsafe fn read(datum: Option<Datum>) -> Self {
        Self(datum)
    }
}

type Table = Passed<{ pg_sys::REGCLASSOID.to_u32() }>;
type Scope = Passed<{ pg_sys::TEXTOID.to_u32() }>;
type Moment = Passed<{ pg_sys::TIMESTAMPTZOID.to_u32() }>;

static UPSERTS: Memo<u64, u32, Plan<2>> = Memo::new();

fn prepare_upsert(counter: Table) -> Plan<2> {
    let query = c"SELECT distid_state.counter_upsert($1)";
    // SAFETY: the argument is a regclass. The result is a text, and never NULL.
    unsafe {
        let statement = Plan::new(query, [Table::TYPE]).run([counter.0], |datum| plan::text(datum));
        Plan::new(&statement.unwrap_or_default(), [Scope::TYPE, Moment::TYPE])
    }
}

sql_function!(counter_next(call: Call, counter: Table, scope: Scope, at: Moment) -> i64, full: {
    let table = counter.0.map_or(0, |datum| datum.value() as u32);
    // The statement names the table, so it must not be renamed between here and the upsert.
    // SAFETY: any OID can be locked.
    unsafe { pg_sys::LockRelationOid(table.into(), ROW_EXCLUSIVE) };
    let upsert = UPSERTS.get(catalog_version(), &table, || Ok(prepare_upsert(counter)))?;
    // SAFETY: the arguments have the plan's types, and the statement returns a bigint.
    let number = unsafe { upsert.run([scope.0, at.0], |datum| datum.value() as i64) };
    number.ok_or_else(|| {
        Code::NotReady.error(
            "the counter gave no number",
            "A trigger on its table skipped the row.",
            "Have the trigger return NEW.",
        )
    })
});
