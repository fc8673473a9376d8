//! Reading snowflakes. Each function takes the layout as its last argument, or goes by the
//! database's ranges.

use distid_logic::error::Result;
use distid_logic::layout::Layout;
use distid_logic::snowflake::ranges::Ranges;
use distid_logic::snowflake::text_form;

use super::{database, ranges, settings};
use crate::pg::call::{Call, row, sql_function};
use crate::pg::clock;
use crate::pg::invalidation::xact_version;
use crate::pg::types::{Interval, Row, Text, Timestamp};

/// The ranges of one call site, so that a query parses or looks them up once.
#[derive(Clone, Copy)]
pub struct Site {
    ranges: Ranges,
    xact_version: u64,
    length: usize,
    text: [u8; Layout::MAX_TEXT_BYTES],
}

#[inline]
pub fn cached<'a>(call: &'a Call<Site>, given: Option<Text>) -> Option<&'a Ranges> {
    let site = call.site()?;
    let holds = match given {
        Some(given) => given.plain()? == site.text.get(..site.length)?,
        None => site.xact_version == xact_version(),
    };
    holds.then_some(&site.ranges)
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

pub fn ranges(call: &mut Call<Site>, given: Option<Text>) -> Result<Ranges> {
    if let Some(ranges) = cached(call, given) {
        return Ok(*ranges);
    }
    let xact_version = xact_version();
    let ranges = match given {
        Some(given) => Ranges::of(parse_layout(&given.short())?),
        None => ranges::current()?,
    };
    let given = given.map_or(&[][..], Text::bytes);
    let mut site = Site {
        ranges,
        xact_version,
        length: given.len(),
        text: [0; _],
    };
    if let Some(text) = site.text.get_mut(..given.len()) {
        text.copy_from_slice(given);
    }
    call.set_site(site);
    Ok(ranges)
}

#[inline]
pub fn time_of(ranges: &Ranges, id: i64) -> Result<Option<Timestamp>> {
    let time = |layout: &Layout| layout.time_of(id).map(Timestamp);
    ranges.layout_of(id).map(time).transpose()
}

#[inline]
fn worker_of(ranges: &Ranges, id: i64) -> Result<Option<u32>> {
    let worker = |layout: &Layout| Ok(layout.decode(id)?.worker);
    ranges.layout_of(id).map(worker).transpose()
}

sql_function!(snowflake_time(call: Call<Site>, id: i64, given: Option<Text>) -> Option<Timestamp>,
    quick: time_of(cached(call, given)?, id).ok(),
    full: time_of(&ranges(call, given)?, id));

sql_function!(snowflake_worker(call: Call<Site>, id: i64, given: Option<Text>) -> Option<u32>,
    quick: worker_of(cached(call, given)?, id).ok(),
    full: worker_of(&ranges(call, given)?, id));

sql_function!(snowflake_at(call: Call<Site>, moment: Timestamp, given: Option<Text>) -> i64,
    quick: Some(cached(call, given)?.lowest_id_at(moment.0)),
    full: Ok(ranges(call, given)?.lowest_id_at(moment.0)));

sql_function!(snowflake_make(call: Call<Site>, moment: Timestamp, worker: i64, sequence: i64, given: Option<Text>) -> i64,
    full: ranges(call, given)?.make(moment.0, worker, sequence));

sql_function!(snowflake_decode(call: Call<Site>, id: i64, given: Option<Text>) -> Row, full: {
    let ranges = ranges(call, given)?;
    let layout = ranges.layout_of(id);
    let fields = layout.map(|layout| layout.decode(id)).transpose()?;
    let (worker, sequence) = fields.map(|fields| (fields.worker, fields.sequence)).unzip();
    let (datacenter, machine) = layout.and_then(|layout| layout.split(worker?)).unzip();
    row!(call, time_of(&ranges, id)?, worker, sequence, datacenter, machine)
});

sql_function!(layout_of_id(call: Call<Site>, id: i64) -> Option<String>,
    full: Ok(ranges(call, None)?.layout_of(id).map(Layout::to_string)));

sql_function!(present_id(call: Call<Site>) -> i64, full: {
    let layout = database::layout()?;
    Ok(layout.lowest_id_at(layout.start_of(layout.tick_at(clock::now()))))
});

sql_function!(old_keys_limit(call: Call<Site>) -> i64,
    full: Ok(ranges(call, None)?.old_keys_limit(clock::now())));

sql_function!(snowflake_layout(call: Call<Site>, given: Option<Text>) -> Row, full: {
    let layout = *ranges(call, given)?.present();
    let bits = layout.widths();
    row!(
        call, layout.to_string(), Timestamp(layout.epoch()), Interval(layout.tick_length()),
        bits.time, bits.worker, bits.sequence, bits.datacenter, bits.worker_last,
        layout.workers(), layout.ids_per_second(), Timestamp(layout.runs_out_at()),
    )
});

sql_function!(snowflake_to_text(call: Call, id: i64) -> String, full: text_form::to_text(id));
sql_function!(snowflake_from_text(call: Call, text: Text) -> i64, full: text_form::from_text(&text.short()));
