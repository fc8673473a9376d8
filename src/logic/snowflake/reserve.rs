//! A database's reserve of time, and the mark behind it.

use super::{Generator, file};
use crate::error::{Code, Result};
use crate::host::{DataFile, Event, Host};
use crate::layout::{Layout, Tick};
use crate::mark::{self, Authorship, Mark, Reading};
use crate::time::{DAY, Micros, SECOND};

/// The most that slow storage or a slow standby adds to a reserve.
pub(super) const LONGEST_ALLOWANCE: Micros = 4 * SECOND;

/// A database's snowflake mark, and the layout that it issues under.
pub trait Database {
    fn mark(&self) -> &impl Mark;
    fn stored_layout(&self) -> Result<Option<Layout>>;
    /// Durable with the next secured write of the mark.
    fn store_layout(&self, layout: &Layout) -> Result<()>;
}

/// The ticks that a database may use: from `floor` up to, and without, `limit`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cover {
    pub(super) authorship: Authorship,
    pub(super) floor: Tick,
    pub(super) limit: Tick,
    /// The highest value that the mark has had in this run, which it must not fall below.
    pub(super) highest: i64,
    /// How long the last two extensions took.
    latencies: [Micros; 2],
    extended_lately: bool,
}

impl<H: Host + DataFile, D: Database> Generator<'_, H, D> {
    /// The database's cover, after a look at whether somebody has moved its mark.
    pub(super) fn survey(&self) -> Result<Cover> {
        let key = self.database.mark().key();
        let known = mark::recognised(self.database.mark(), |reading| {
            let cover = self.host.read(|state| state.databases.get(key).copied());
            cover.filter(|cover| cover.authorship.recognises(reading))
        })?;
        known.map_or_else(|| self.database.mark().locked(|| self.reconcile()), Ok)
    }

    /// Under the mark's lock: the cover, in which a mark that we did not write has become a floor.
    pub(super) fn reconcile(&self) -> Result<Cover> {
        let layout = &self.rules.layout;
        let key = self.database.mark().key();
        let reading = self.database.mark().read()?;
        self.check_layout()?;
        loop {
            file::load(self.host, layout)?;
            let cover = self.host.write(|state| {
                // Gone again only if the clock is being reset.
                let file = state.file?;
                let table = &mut state.databases;
                let row = table.row_of(key).unwrap_or_else(|| {
                    let row = table.claim(key, |_, old| std::mem::take(&mut old.extended_lately));
                    table[row] = Cover {
                        floor: file.floor,
                        highest: -1,
                        ..Cover::default()
                    };
                    row
                });
                let cover = &mut table[row];
                if cover.authorship.adopt(reading) {
                    cover.floor = cover.floor.max(layout.tick_above(reading.value));
                    cover.highest = cover.highest.max(reading.value);
                    if std::mem::take(&mut cover.limit) > 0 {
                        self.host.atomics().revoke_passes();
                    }
                }
                Some(*cover)
            });
            if let Some(cover) = cover {
                return Ok(cover);
            }
        }
    }

    pub(super) fn check_layout(&self) -> Result<()> {
        let layout = &self.rules.layout;
        match self.database.stored_layout()? {
            Some(stored) if stored != *layout => Err(Code::NotReady.error(
                format!("snowflake layout \"{layout}\" differs from the database's \"{stored}\""),
                format!(
                    "This database has issued IDs under \"{stored}\", and distid.layout is \
                     \"{layout}\"."
                ),
                "Set distid.layout to the database's layout and restart, or call \
                 snowflake_accept_layout() to adopt the new one.",
            )),
            _ => Ok(()),
        }
    }

    /// Under the mark's lock: reserves past `tick`, unless the limit has moved on from `seen`.
    pub(super) fn extend(&self, tick: Tick, seen: Tick) -> Result<()> {
        let (host, layout) = (self.host, &self.rules.layout);
        let cover = self.reconcile()?;
        // A new floor has yet to pass the clock rule, and must not reach the file before it has.
        if cover.limit > seen || cover.floor > tick {
            return Ok(());
        }
        // Where flushes are steadily slow, a plain reserve would be over before it is published.
        let allowance = cover.latencies[0]
            .min(cover.latencies[1])
            .min(LONGEST_ALLOWANCE);
        let allowance = if allowance > SECOND / 4 { allowance } else { 0 };
        let from = tick.max(layout.tick_at(host.now() + allowance));
        let limit = (from + self.rules.reserve_ticks()).min(layout.end());

        let began = host.steady();
        file::cover(host, layout, limit)?;
        self.set_mark(layout.last_id_before(limit).max(cover.highest))?;
        let latency = host.steady() - began;

        let end = layout.runs_out_at();
        let last_year = end - 365 * DAY <= layout.start_of(tick);
        let warn = host.write(|state| {
            // If the cover was evicted or reset meanwhile, the next survey starts afresh.
            if let Some(cover) = state.databases.get_mut(self.database.mark().key()) {
                cover.limit = cover.limit.max(limit);
                cover.latencies = [cover.latencies[1], latency];
                cover.extended_lately = true;
            }
            last_year && !std::mem::replace(&mut state.warned_of_end, true)
        });
        if warn {
            host.note(Event::LastYear(end));
        }
        Ok(())
    }

    /// Under the mark's lock: sets it durably, and with it the layout if none is stored.
    pub(super) fn set_mark(&self, value: i64) -> Result<Reading> {
        if self.database.stored_layout()?.is_none() {
            self.database.store_layout(&self.rules.layout)?;
        }
        mark::set(self.database.mark(), value, |change| {
            self.host.write(|state| {
                if let Some(cover) = state.databases.get_mut(self.database.mark().key()) {
                    cover.highest = cover.highest.max(value);
                    change(&mut cover.authorship);
                }
            })
        })
    }
}
