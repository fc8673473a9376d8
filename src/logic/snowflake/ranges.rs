//! Which IDs of a database were made in which way.
//!
//! From below: the old keys, which are no snowflakes, then an *era* for each layout that the
//! database has had. Servers do not change layout at one moment, so two eras overlap in time by up
//! to [`OVERLAP`] each way. The IDs between two eras are no snowflakes either.

use arrayvec::ArrayVec;

use crate::error::{Code, Result};
use crate::layout::Layout;
use crate::time::{DAY, HOUR, Micros, show_moment};

/// How many earlier layouts a database can store.
pub const MOST_EARLIER: usize = 4;
const OVERLAP: Micros = DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Earlier {
    pub layout: Layout,
    pub last: i64,
    /// When the next layout took over.
    pub until: Micros,
}

/// Oldest first.
pub type History = ArrayVec<Earlier, MOST_EARLIER>;

/// Adds `old` to a history, as `new` takes over from it above `mark`.
pub fn retire(
    history: &mut History,
    old: Layout,
    new: &Layout,
    mark: i64,
    now: Micros,
) -> Result<()> {
    // What a stray nextval leaves of the new layout has made no ID.
    let (epoch, bits) = new.to_stored();
    if [(epoch + 1, bits), (epoch, bits + 1)].contains(&old.to_stored())
        && !Layout::presets().contains(&old)
    {
        return Ok(());
    }
    let until = new.start_of(new.tick_at(now));
    let below_new = last_before(new, until);
    // A layout that has made nothing is forgotten if the new one needs its IDs.
    let kept = history.partition_point(|it| it.last < mark.max(below_new));
    let layout = history.get(kept).map_or(old, |it| it.layout);
    history.truncate(kept);

    let halfway = last_before(&layout, until).midpoint(below_new);
    let last = (last_before(&layout, until + OVERLAP).min(halfway.min(below_new))).max(mark);
    let earlier = Earlier {
        layout,
        last,
        until,
    };
    history.try_push(earlier).map_err(|_| {
        Code::NotReady.error(
            "the database has had too many snowflake layouts",
            format!("It can remember {MOST_EARLIER} earlier ones."),
            "Go back to the database's layout.",
        )
    })
}

fn last_before(layout: &Layout, moment: Micros) -> i64 {
    layout.last_id_before(layout.tick_from(moment))
}

/// The outer ends are open, so that an ID which fits no layout is an error.
#[derive(Clone, Copy, Debug)]
struct Era {
    layout: Layout,
    first: i64,
    last: i64,
    until: Micros,
}

#[derive(Clone, Copy, Debug)]
pub struct Ranges {
    /// 0 if there are none.
    old_keys: i64,
    earlier: [Option<Era>; MOST_EARLIER],
    present: Era,
}

impl Ranges {
    /// A layout by itself.
    pub fn of(layout: Layout) -> Self {
        Self::new(0, &History::new(), layout)
    }

    pub fn new(old_keys: i64, history: &History, layout: Layout) -> Self {
        let floor = match old_keys {
            ..=0 => i64::MIN,
            highest => highest.saturating_add(1),
        };
        let era = |place: usize, layout: Layout, last, until| {
            let above = history[..place].last().map_or(i64::MIN, |before| {
                let unused = last_before(&layout, before.until.saturating_sub(OVERLAP));
                before.last.max(unused).saturating_add(1)
            });
            Era {
                layout,
                first: floor.max(above),
                last,
                until,
            }
        };
        Self {
            old_keys,
            earlier: std::array::from_fn(|place| {
                (history.get(place)).map(|it| era(place, it.layout, it.last, it.until))
            }),
            present: era(history.len(), layout, i64::MAX, Micros::MAX),
        }
    }

    pub fn present(&self) -> &Layout {
        &self.present.layout
    }

    pub fn has_old_keys(&self) -> bool {
        self.old_keys > 0
    }

    /// Whether a higher ID never has an earlier time.
    #[inline]
    pub fn times_rise(&self) -> bool {
        self.earlier[0].is_none()
    }

    /// Oldest first.
    fn eras(&self) -> impl DoubleEndedIterator<Item = &Era> {
        self.earlier.iter().flatten().chain([&self.present])
    }

    /// `None` if the ID is no snowflake.
    #[inline]
    pub fn layout_of(&self, id: i64) -> Option<&Layout> {
        if id >= self.present.first {
            return Some(&self.present.layout);
        }
        let era = self.earlier.iter().flatten().find(|era| id <= era.last)?;
        (id >= era.first).then_some(&era.layout)
    }

    fn era_at(&self, moment: Micros) -> &Era {
        (self.eras().find(|era| moment < era.until)).unwrap_or(&self.present)
    }

    /// Where the IDs that this database made from `moment` on begin.
    pub fn lowest_id_at(&self, moment: Micros) -> i64 {
        let era = self.era_at(moment);
        let id = era.layout.lowest_id_at(moment);
        id.min(era.last.saturating_add(1)).max(era.first)
    }

    pub fn make(&self, moment: Micros, worker: i64, sequence: i64) -> Result<i64> {
        let era = self.era_at(moment);
        match era.layout.make(moment, worker, sequence)? {
            id if (era.first..=era.last).contains(&id) => Ok(id),
            id => Err(Code::BadArgument.error(
                "snowflake ID would not decode to its time",
                format!(
                    "The ID for {} is {id}, which lies among old keys or another layout's IDs.",
                    show_moment(moment)
                ),
                "Choose another time.",
            )),
        }
    }

    /// No lower ID has a time from `moment` on. `None` if no ID has one.
    pub fn lower_bound(&self, moment: Micros) -> Option<i64> {
        self.eras().find_map(|era| {
            let id = last_before(&era.layout, moment).checked_add(1)?;
            Some(id.max(era.first)).filter(|&id| id <= era.last)
        })
    }

    /// No higher ID has a time before `moment`.
    pub fn upper_bound(&self, moment: Micros) -> i64 {
        let within = |era: &Era| {
            Some(last_before(&era.layout, moment).min(era.last)).filter(|&id| id >= era.first)
        };
        self.eras().rev().find_map(within).unwrap_or(-1)
    }

    /// The highest ID that a migration may declare an old key: the last of the first layout's first
    /// hour, once that is over.
    pub fn old_keys_limit(&self, now: Micros) -> i64 {
        let first = self.eras().next().unwrap_or(&self.present);
        match first.layout.epoch() + HOUR {
            end if end <= now.min(first.until) => last_before(&first.layout, end),
            _ => 0,
        }
    }
}
