//! The sequences that hold a database's old keys and earlier layouts: see sql/snowflake/ranges.sql.

use std::ffi::{CStr, CString};

use distid_logic::error::{Code, Result};
use distid_logic::layout::Layout;
use distid_logic::mark::Mark;
use distid_logic::snowflake::ranges::{Earlier, History, MOST_EARLIER, Ranges};
use distid_logic::time::MILLISECOND;

use super::database;
use crate::pg::lock::ACCESS_SHARE;
use crate::pg::sequence::Sequence;

/// Below the count of earlier layouts lies what a tool has added to every sequence.
const COUNT_SHIFT: u32 = 48;

/// `None` in a database that is not updated yet.
fn find(name: &CStr) -> Result<Option<Sequence>> {
    Sequence::find(c"distid_state", name, ACCESS_SHARE)
}

fn value(sequence: Option<Sequence>) -> Result<i64> {
    let stored = sequence.map(|sequence| sequence.read()).transpose()?;
    Ok(stored.filter(|it| it.used).map_or(0, |it| it.value))
}

fn slot(place: usize) -> [CString; 4] {
    ["epoch", "bits", "last", "until"]
        .map(|part| CString::new(format!("earlier_{}_{part}", place + 1)).unwrap_or_default())
}

pub fn has_old_keys() -> bool {
    find(c"old_keys").and_then(value).is_ok_and(|it| it > 0)
}

pub fn current() -> Result<Ranges> {
    // A change of layout writes the history first, so the layout must be read first.
    let layout = database::layout()?;
    Ok(Ranges::new(value(find(c"old_keys")?)?, &history()?, layout))
}

pub(super) fn history() -> Result<History> {
    let stored = value(find(c"earlier_layouts")?)?;
    let (count, added) = (stored >> COUNT_SHIFT, stored & ((1 << COUNT_SHIFT) - 1));
    let damaged = || {
        Code::NotReady.error(
            "the database's earlier snowflake layouts are damaged",
            format!("earlier_layouts is {stored}. A tool that sets every sequence must skip distid's schemas."),
            "Restore the sequences distid_state.earlier_* from a dump, or set earlier_layouts to 0 to forget them.",
        )
    };
    if !(0..=MOST_EARLIER as i64).contains(&count) {
        return Err(damaged());
    }
    let read = |place| {
        let [epoch, bits, last, until]: [Result<i64>; 4] =
            slot(place).map(|name| Ok(value(find(&name)?)?.wrapping_sub(added)));
        Ok(Earlier {
            layout: Layout::from_stored(epoch?, bits?).ok_or_else(damaged)?,
            last: last?,
            until: until?.saturating_mul(MILLISECOND),
        })
    };
    (0..count as usize).map(read).collect()
}

/// The caller holds the mark's lock, and flushes.
pub(super) fn store_history(history: &History) -> Result<()> {
    let Some(count) = find(c"earlier_layouts")? else {
        return Err(Code::NotReady.error(
            "this database could not remember its present snowflake layout",
            "Its version of the extension would decode the existing IDs by the new one.",
            "Run ALTER EXTENSION distid UPDATE first.",
        ));
    };
    let added = value(find(c"earlier_layouts")?)? & ((1 << COUNT_SHIFT) - 1);
    for (place, earlier) in history.iter().enumerate() {
        let (epoch, bits) = earlier.layout.to_stored();
        let values = [epoch, bits, earlier.last, earlier.until / MILLISECOND];
        for (name, value) in slot(place).iter().zip(values) {
            database::state(name)?.write(value.saturating_add(added))?;
        }
    }
    let stored = ((history.len() as i64) << COUNT_SHIFT) + added;
    count.write(stored).map(drop)
}
