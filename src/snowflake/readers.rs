//! Reading snowflakes. Each function takes the layout as its last argument, or the database's.

use distid_logic::error::Result;
use distid_logic::layout::Layout;
use distid_logic::snowflake::text_form;

use super::{database, settings};
use crate::pg::call::{Call, row, sql_function};
use crate::pg::invalidation::xact_version;
use crate::pg::types::{Interval, Row, Text, Timestamp};

/// The layout of one call site, so that a query parses or looks it up once.
#[derive(Clone, Copy)]
pub struct Site {
    layout: Layout,
    xact_version: u64,
    length: usize,
    text: [u8; Layout::MAX_TEXT_BYTES],
}

#[inline]
fn cached<'a>(call: &'a Call<Site>, given: Option<Text>) -> Option<&'a Layout> {
    let site = call.site()?;
    let holds = match given {
        Some(given) => given.plain()? == site.text.get(..site.length)?,
        None => site.xact_version == xact_version(),
    };
    holds.then_some(&site.layout)
}

/// A mistaken epoch that is in use may stand in the definition of an index, so it is let through.
pub fn parse_layout(text: &str) -> Result<Layout> {
    Layout::parse(text).or_else(|error| {
        let layout = Layout::parse_leniently(text)?;
        let in_use = database::stored_layout()?.map_or_else(settings::layout, Ok);
        if in_use == Ok(layout) {
            Ok(layout)
        } else {
            Err(error)
        }
    })
}

pub fn layout(call: &mut Call<Site>, given: Option<Text>) -> Result<Layout> {
    if let Some(layout) = cached(call, given) {
        return Ok(*layout);
    }
    let xact_version = xact_version();
    let layout = given.map_or_else(database::layout, |given| parse_layout(&given.short()))?;
    let given = given.map_or(&[][..], Text::bytes);
    let mut site = Site {
        layout,
        xact_version,
        length: given.len(),
        text: [0; _],
    };
    if let Some(text) = site.text.get_mut(..given.len()) {
        text.copy_from_slice(given);
    }
    call.set_site(site);
    Ok(layout)
}

sql_function!(snowflake_time(call: Call<Site>, id: i64, given: Option<Text>) -> Timestamp,
    quick: cached(call, given)?.time_of(id).ok().map(Timestamp),
    full: layout(call, given)?.time_of(id).map(Timestamp));

sql_function!(snowflake_worker(call: Call<Site>, id: i64, given: Option<Text>) -> u32,
    quick: Some(cached(call, given)?.decode(id).ok()?.worker),
    full: Ok(layout(call, given)?.decode(id)?.worker));

sql_function!(snowflake_at(call: Call<Site>, moment: Timestamp, given: Option<Text>) -> i64,
    full: Ok(layout(call, given)?.lowest_id_at(moment.0)));

sql_function!(snowflake_make(call: Call<Site>, moment: Timestamp, worker: i64, sequence: i64, given: Option<Text>) -> i64,
    full: layout(call, given)?.make(moment.0, worker, sequence));

sql_function!(snowflake_decode(call: Call<Site>, id: i64, given: Option<Text>) -> Row, full: {
    let layout = layout(call, given)?;
    let fields = layout.decode(id)?;
    let (datacenter, machine) = layout.split(fields.worker).unzip();
    row!(call, Timestamp(layout.time_of(id)?), fields.worker, fields.sequence, datacenter, machine)
});

sql_function!(snowflake_layout(call: Call<Site>, given: Option<Text>) -> Row, full: {
    let layout = layout(call, given)?;
    let bits = layout.widths();
    row!(
        call, layout.to_string(), Timestamp(layout.epoch()), Interval(layout.tick_length()),
        bits.time, bits.worker, bits.sequence, bits.datacenter, bits.worker_last,
        layout.workers(), layout.ids_per_second(), Timestamp(layout.runs_out_at()),
    )
});

sql_function!(snowflake_to_text(call: Call, id: i64) -> String, full: text_form::to_text(id));
sql_function!(snowflake_from_text(call: Call, text: Text) -> i64, full: text_form::from_text(&text.short()));
