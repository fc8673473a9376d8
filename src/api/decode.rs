//! Reading snowflakes. Each function takes the layout as its last argument, or the database's.

use distid_logic::error::Result;
use distid_logic::layout::Layout;
use distid_logic::text_form;
use pgrx::IntoDatum;
use pgrx::pg_sys::Datum;

use crate::pg::call::{self, Call, sql_function};
use crate::pg::{clock, database, session, text};

/// The layout of one call site, so that a query parses or looks it up once.
#[derive(Clone, Copy)]
struct Remembered {
    layout: Layout,
    era: u64,
    length: usize,
    text: [u8; Layout::MAX_TEXT_BYTES],
}

#[inline]
fn remembered(call: &Call, argument: usize) -> Option<&Layout> {
    let known = call.remembered::<Remembered>()?;
    let holds = if call.has(argument) {
        call.plain_text(argument)? == known.text.get(..known.length)?
    } else {
        known.era == session::era()
    };
    holds.then_some(&known.layout)
}

fn layout(mut call: Call, argument: usize) -> Result<Layout> {
    if let Some(layout) = remembered(&call, argument) {
        return Ok(*layout);
    }
    let era = session::era();
    let (layout, given) = if call.has(argument) {
        let given = call.text(argument);
        (Layout::parse(&text::to_string(given))?, given)
    } else {
        (database::layout()?, &[][..])
    };
    let mut known = Remembered {
        layout,
        era,
        length: given.len(),
        text: [0; _],
    };
    if let Some(text) = known.text.get_mut(..given.len()) {
        text.copy_from_slice(given);
    }
    call.remember(known);
    Ok(layout)
}

sql_function!(snowflake_time,
    quick: |call| remembered(&call, 1)?.time_of(call.bigint(0)).ok().map(clock::to_timestamp),
    full: |call| layout(call, 1)?.time_of(call.bigint(0)).map(|time| clock::to_timestamp(time).into()));

sql_function!(snowflake_worker,
    quick: |call| Some(remembered(&call, 1)?.decode(call.bigint(0)).ok()?.worker.into()),
    full: |call| Ok(layout(call, 1)?.decode(call.bigint(0))?.worker.into()));

sql_function!(snowflake_at, full: |call| {
    Ok(layout(call, 1)?.lowest_id_at(clock::from_timestamp(call.bigint(0))).into())
});

sql_function!(snowflake_decode, full: decode);
sql_function!(snowflake_layout, full: describe);

sql_function!(snowflake_to_text, full: |call| Ok(call.nullable(Some(text_form::to_text(call.bigint(0))?))));

sql_function!(snowflake_from_text, full: |call| {
    text_form::from_text(&text::to_string(call.text(0))).map(Datum::from)
});

fn decode(call: Call) -> Result<Datum> {
    let (layout, id) = (layout(call, 1)?, call.bigint(0));
    let fields = layout.decode(id)?;
    let (datacenter, machine) = layout.split(fields.worker).unzip();
    Ok(call.row([
        call::timestamp(Some(layout.time_of(id)?)),
        Some(fields.worker.into()),
        Some(fields.sequence.into()),
        datacenter.map(Datum::from),
        machine.map(Datum::from),
    ]))
}

fn describe(call: Call) -> Result<Datum> {
    let layout = layout(call, 0)?;
    let widths = layout.widths();
    Ok(call.row([
        layout.to_string().into_datum(),
        call::timestamp(Some(layout.epoch())),
        call::interval(layout.tick_length()),
        Some(widths.time.into()),
        Some(widths.worker.into()),
        Some(widths.sequence.into()),
        Some(widths.datacenter.into()),
        widths.worker_last.into_datum(),
        Some(layout.workers().into()),
        layout.ids_per_second().into_datum(),
        call::timestamp(Some(layout.runs_out_at())),
    ]))
}
