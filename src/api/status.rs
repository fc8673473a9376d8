//! The rows behind the status views. None of these draws, waits or writes.

use distid_logic::error::Result;
use distid_logic::host::Host;
use distid_logic::identity::CoordinatorKind;
use distid_logic::segment::Standing;
use distid_logic::workers::Worker;
use pgrx::pg_sys::Datum;
use pgrx::prelude::*;

use crate::pg::call::{self, Call, sql_function};
use crate::pg::server::Server;
use crate::pg::slots::{self, Counter, Slot};
use crate::pg::tag::TagSequence;
use crate::pg::{segments, settings, snowflakes, text};

sql_function!(snowflake_status, full: snowflake_status);
sql_function!(tag_status, full: tag_status);
sql_function!(coordinator_status, full: coordinator_status);

fn snowflake_status(call: Call) -> Result<Datum> {
    let server = Server::get()?;
    let layout = settings::layout()?;
    let worker = match settings::identity()
        .ok()
        .and_then(|identity| identity.worker)
    {
        Some(Worker::Fixed(id)) => Some(id),
        Some(Worker::Leased) => snowflakes::leased_worker(server),
        None => None,
    };
    let outlook = snowflakes::with_generator(server, |generator| generator.outlook(worker))?;
    let total = |counter: fn(&Slot) -> &Counter| {
        slots::all(server)
            .iter()
            .map(|slot| counter(slot).total())
            .sum::<i64>()
            .into_datum()
    };
    Ok(call.row([
        worker.map(Datum::from),
        layout.to_string().into_datum(),
        call::timestamp(Some(layout.runs_out_at())),
        call::interval(outlook.lead),
        call::timestamp(outlook.reserved_until),
        total(|slot| &slot.ids),
        total(|slot| &slot.waits),
        total(|slot| &slot.refusals),
    ]))
}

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
    let slots = Server::get()
        .map(slots::all)
        .unwrap_or_default()
        .iter()
        .zip(0..);
    TableIterator::new(slots.filter_map(|(slot, number)| {
        Some((
            slot.pid()?,
            number,
            slot.last_id(),
            slot.ids.own(),
            slot.waits.own(),
            slot.refusals.own(),
        ))
    }))
}

fn tag_status(call: Call) -> Result<Datum> {
    let host = &Server::get()?;
    let standing =
        TagSequence::glance(call.oid(0), |tag| segments::dispenser(host, tag).standing());
    let columns = |Standing {
                       next,
                       reserved_to,
                       step,
                       refills,
                       waits,
                   }| {
        [
            next,
            reserved_to,
            Some(step as i64),
            Some(refills as i64),
            Some(waits as i64),
        ]
    };
    Ok(call.row(
        standing
            .map(columns)
            .unwrap_or_default()
            .map(IntoDatum::into_datum),
    ))
}

fn coordinator_status(call: Call) -> Result<Datum> {
    let (contact, lease) =
        Server::get()?.read(|state| (state.member.contact, state.member.shown_lease()));
    let lease = lease.zip(settings::layout().ok());
    let kind = settings::coordinator_kind().map(|kind| match kind {
        CoordinatorKind::Postgres => "postgresql",
        CoordinatorKind::Redis => "redis",
    });
    let last_error = Some(text::from_utf8(&contact.last_error)).filter(|error| !error.is_empty());
    Ok(call.row([
        kind.into_datum(),
        contact.reachable.into_datum(),
        call::timestamp(contact.last_contact),
        last_error.map(|error| error.into_bytes()).into_datum(),
        lease.map(|(span, _)| span.worker.into()),
        call::timestamp(lease.map(|(span, layout)| layout.start_of(span.from))),
        call::timestamp(lease.map(|(span, layout)| layout.start_of(span.until))),
    ]))
}
