//! The tags' shared memory: a table of ranges, and a cursor for each of its rows.

use std::ffi::CStr;

use distid_logic::coordinator::Link;
use distid_logic::host::{Lock, Padded};
use distid_logic::segment::{Host, TagRow};
use pgrx::guc::{GucContext, GucFlags};

use crate::pg::guc::Setting;
use crate::pg::server::Server;
use crate::pg::shmem::{Locked, Segment};

static MAX_LIVE_TAGS: Setting<i32> = Setting::number(c"distid.max_live_tags", 16_384);
const MOST_LIVE_TAGS: i32 = 1 << 20;
const TAG_BYTES: usize = size_of::<Padded>() + size_of::<TagRow>();

struct Shared {
    cursors: &'static [Padded],
    rows: Locked<[TagRow]>,
}

// SAFETY: the parts follow from the segment's size, and hold no pointers.
static SHARED: Segment<Shared> = unsafe {
    Segment::new(
        2,
        c"distid tags",
        || count(&MAX_LIVE_TAGS.at_first_use()) * TAG_BYTES,
        |block| Shared {
            cursors: block.slice(block.bytes / TAG_BYTES),
            rows: block.locked_slice(block.bytes / TAG_BYTES),
        },
    )
};

/// A value that PostgreSQL would refuse gives way to the one that it has.
fn count(text: &str) -> usize {
    let valid = text
        .parse()
        .ok()
        .filter(|count| (1..=MOST_LIVE_TAGS).contains(count));
    valid.unwrap_or_else(|| MAX_LIVE_TAGS.get()) as usize
}

pub fn live_tags() -> usize {
    SHARED.get().cursors.len()
}

/// The setting and its value in use, if the configuration has another.
pub fn changed_setting() -> Option<(&'static CStr, String)> {
    let in_use = SHARED.existing()?.cursors.len();
    (count(&MAX_LIVE_TAGS.configured()) != in_use).then(|| (MAX_LIVE_TAGS.name, in_use.to_string()))
}

pub fn define_settings() {
    let about = c"Number of tags whose ranges are kept in shared memory.";
    MAX_LIVE_TAGS.define_number(
        about,
        GucContext::Postmaster,
        1..=MOST_LIVE_TAGS,
        GucFlags::empty(),
    );
}

impl Lock<[TagRow]> for Server {
    /// Makes no segment, so that a status view does not fix its size.
    fn read<R>(&self, look: impl FnOnce(&[TagRow]) -> R) -> R {
        match SHARED.existing() {
            Some(shared) => shared.rows.read(look),
            None => look(&[]),
        }
    }

    fn write<R>(&self, change: impl FnOnce(&mut [TagRow]) -> R) -> R {
        SHARED.get().rows.write(change)
    }
}

impl Host for Server {
    fn cursor(&self, row: usize) -> &'static Padded {
        &SHARED.get().cursors[row]
    }

    fn link(&self) -> &impl Link {
        self
    }
}
