//! The rows behind the status views. None of these draws, waits or changes anything.

use distid_logic::error::Result;
use distid_logic::snowflake::home::refuse_inherited;
use distid_logic::workers::Worker;
use pgrx::prelude::*;

use super::database::CurrentDatabase;
use super::identity::{self, Resolved};
use super::shared::SHARED;
use super::slots::{Counter, Slot};
use super::{file, home, settings};
use crate::pg::call::{Call, row, sql_function};
use crate::pg::types::{Interval, Row, Timestamp};
use crate::pg::{catalog, server};

sql_function!(snowflake_status(call: Call) -> Row, full: status(call));

sql_function!(snowflake_problem(call: Call, shard: Option<i64>) -> Row, full: {
    let error = check(shard).err();
    let code = error.as_ref().map(|error| error.code.sqlstate().to_owned());
    row!(call, code, error.as_ref().map(|error| error.sentences()), error.map(|error| error.hint))
});

fn check(shard: Option<i64>) -> Result<()> {
    let (database, rules) = (CurrentDatabase::glance()?, settings::rules()?);
    let mut resolved = Resolved::now(&rules.layout)?;
    let workers = resolved.copyable();
    resolved.inherited = home::inherited(&workers)?;
    let worker = resolved.worker(shard, &rules.layout)?;
    database.check_layout(rules)?;
    database.generator(rules).check(worker)?;
    // All worker IDs share the file, so one rehearsal is enough.
    shard.map_or_else(|| file::check(home::is_outdated(&workers)?), |_| Ok(()))
}

/// Whether shard IDs came with a copy. Any other trouble is for `snowflake_problem` to report.
pub fn check_shards() -> Result<()> {
    let inherited = || home::inherited(&Resolved::now(&settings::rules()?.layout)?.identity.shards);
    inherited().map_or(Ok(()), |shards| refuse_inherited(&shards))
}

fn status(call: &Call) -> Result<Row> {
    let rules = settings::rules()?;
    let worker = match Resolved::now(&rules.layout)
        .ok()
        .and_then(|resolved| resolved.identity.worker)
    {
        Some(Worker::Leased) => identity::leased_worker(),
        worker => worker.and_then(Worker::fixed),
    };
    let status = CurrentDatabase::glance()?
        .generator(rules)
        .status(worker)
        .ok();
    let total = |counter: fn(&Slot) -> &Counter| {
        SHARED
            .get()
            .slots
            .iter()
            .map(|slot| counter(slot).total())
            .sum::<i64>()
    };
    row!(
        call,
        worker,
        rules.layout.to_string(),
        Timestamp(rules.layout.runs_out_at()),
        status.as_ref().map(|status| Interval(status.lead)),
        status
            .and_then(|status| status.reserved_until)
            .map(Timestamp),
        total(|slot| &slot.ids),
        total(|slot| &slot.waits),
        total(|slot| &slot.refusals),
    )
}

/// A database's owner may call this, and sees the backends of that database alone.
#[pg_extern(sql = false)]
fn snowflake_backends() -> TableIterator<
    'static,
    (
        name!(pid, i32),
        name!(slot, i32),
        name!(last_id, Option<i64>),
        name!(ids, i64),
        name!(waits, i64),
        name!(clock_refusals, i64),
    ),
> {
    let sees_all = catalog::reads_all_statistics();
    let slots = SHARED.get().slots.iter().zip(0..);
    let visible = slots.filter(move |(slot, _)| sees_all || slot.database() == server::database());
    TableIterator::new(visible.filter_map(|(slot, number)| {
        let (ids, waits, refusals) = (slot.ids.own(), slot.waits.own(), slot.refusals.own());
        Some((slot.pid()?, number, slot.last_id(), ids, waits, refusals))
    }))
}
