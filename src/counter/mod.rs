//! Counters. All that a draw does is in the statement that `distid_state.counter_upsert`
//! returns. This only keeps that statement's plan, which PL/pgSQL cannot do for a table that is an
//! argument, and which costs more to make than to run.

mod plan;

use std::ffi::CString;
use std::rc::Rc;

use distid_logic::error::{Code, Error, Result};
use pgrx::IntoDatum;
use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::call::{Call, sql_function};
use crate::pg::invalidation::catalog_version;
use crate::pg::lock::ROW_EXCLUSIVE;
use crate::pg::memo::Memo;
use crate::pg::types::{Argument, Output};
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

/// A text that is in the database's encoding already.
struct Formatted(CString);

impl Output for Formatted {
    const TYPE: Oid = pg_sys::TEXTOID;

    fn write(self) -> Option<Datum> {
        self.0.as_bytes().into_datum()
    }
}

/// By table, and by whether the statement returns a text.
static UPSERTS: Memo<u64, (u32, bool), Plan<2>> = Memo::new();

fn upsert(counter: Table, as_text: bool) -> Result<Rc<Plan<2>>> {
    let table = counter.0.map_or(0, |datum| datum.value() as u32);
    // The statement names the table, so that must not be renamed between here and the upsert.
    // SAFETY: any OID can be locked.
    unsafe { pg_sys::LockRelationOid(table.into(), ROW_EXCLUSIVE) };
    UPSERTS.get(catalog_version(), &(table, as_text), || {
        let query = c"SELECT distid_state.counter_upsert($1, $2)";
        let writer = Plan::new(query, [Table::TYPE, pg_sys::BOOLOID]);
        // SAFETY: the arguments have those types. The result is a text, and never NULL.
        let statement =
            unsafe { writer.run([counter.0, as_text.into_datum()], |datum| plan::text(datum)) };
        Ok(Plan::new(
            &statement.unwrap_or_default(),
            [Scope::TYPE, Moment::TYPE],
        ))
    })
}

fn no_number() -> Box<Error> {
    Code::NotReady.error(
        "the counter gave no number",
        "A trigger on its table skipped the row.",
        "Have the trigger return NEW.",
    )
}

sql_function!(counter_next(call: Call, counter: Table, scope: Scope, at: Moment) -> i64, full: {
    let upsert = upsert(counter, false)?;
    // SAFETY: the arguments have the plan's types, and the statement returns a bigint.
    unsafe { upsert.run([scope.0, at.0], |datum| datum.value() as i64) }.ok_or_else(no_number)
});

sql_function!(counter_next_text(call: Call, counter: Table, scope: Scope, at: Moment) -> Formatted, full: {
    let upsert = upsert(counter, true)?;
    // SAFETY: the arguments have the plan's types, and the statement returns a text.
    unsafe { upsert.run([scope.0, at.0], |datum| Formatted(plan::text(datum))) }.ok_or_else(no_number)
});
