//! A database's reservation of time, and the mark behind it.

use super::clock::Rules;
use super::file;
use super::state::{Event, Host, Reservation};
use crate::error::{Code, Result};
use crate::layout::{Layout, Tick};
use crate::mark::{self, Mark, MarkValue};
use crate::table::Table;
use crate::time::{DAY, Micros, SECOND};

/// The most that slow storage or a slow standby adds to a reservation.
const LONGEST_ALLOWANCE: Micros = 4 * SECOND;

/// A database's snowflake mark, and the layout that it issues under.
pub trait Database {
    fn mark(&self) -> &impl Mark;
    fn stored_layout(&self) -> Result<Option<Layout>>;
    /// Remembers that `old` made the IDs up to `mark`. The next `store_layout` makes that durable.
    fn retire_layout(&self, old: Layout, new: &Layout, mark: i64, now: Micros) -> Result<()>;
    /// Returns once a crash cannot undo it.
    fn store_layout(&self, layout: &Layout) -> Result<()>;
}

/// The snowflakes of one database.
pub struct Generator<'a, H, D> {
    pub host: &'a H,
    pub database: &'a D,
    pub rules: Rules,
}

impl<H: Host, D: Database> Generator<'_, H, D> {
    /// The database's reservation, after a look at whether somebody has moved its mark.
    pub(super) fn reservation(&self) -> Result<Reservation> {
        let mark = self.database.mark();
        match mark::recognised(mark, |value| self.reservation_for(value))? {
            Some(known) => Ok(known),
            None => mark.locked(|| Ok(self.reconcile()?.0)),
        }
    }

    pub(super) fn reservation_for(&self, mark: &MarkValue) -> Option<Reservation> {
        let key = self.database.mark().key();
        let found = self.host.read(|state| state.databases.find(key).copied());
        found.filter(|reservation| reservation.last_write.recognises(mark))
    }

    /// Changes the reservation. If it was evicted or reset, the next call starts afresh.
    pub(super) fn update(&self, change: impl FnOnce(&mut Reservation)) {
        let key = self.database.mark().key();
        self.host
            .write(|state| state.databases.find_mut(key).map(change));
    }

    /// Under the mark's lock: the reservation, and the mark. A value that somebody else wrote
    /// ends the reservation, and becomes its floor.
    pub(super) fn reconcile(&self) -> Result<(Reservation, MarkValue)> {
        let layout = &self.rules.layout;
        let key = self.database.mark().key();
        let mark = self.database.mark().read()?;
        self.check_layout()?;
        loop {
            file::load(self.host, layout)?;
            let reservation = self.host.write(|state| {
                // Gone again only if the clock is being reset.
                let file = state.file?;
                let table = &mut state.databases;
                let row = table.row_of(key).unwrap_or_else(|| {
                    let row = table.insert(key, |_, old| std::mem::take(&mut old.extended_lately));
                    table[row].value = Reservation {
                        floor: file.floor,
                        highest: -1,
                        ..Reservation::default()
                    };
                    row
                });
                let reservation = &mut table[row].value;
                if reservation.last_write.adopt(mark) {
                    reservation.floor = reservation.floor.max(layout.tick_above(mark.value));
                    reservation.highest = reservation.highest.max(mark.value);
                    reservation.unconfirmed = 0;
                    if std::mem::take(&mut reservation.limit) > 0 {
                        self.host.atomics().invalidate();
                    }
                }
                Some(*reservation)
            });
            if let Some(reservation) = reservation {
                return Ok((reservation, mark));
            }
        }
    }

    pub fn check_layout(&self) -> Result<()> {
        let layout = &self.rules.layout;
        match self.database.stored_layout()? {
            Some(stored) if stored != *layout => Err(Code::NotReady.error(
                format!("snowflake layout \"{layout}\" differs from the database's \"{stored}\""),
                format!(
                    "This database has issued IDs under \"{stored}\", and distid.layout is \
                     \"{layout}\"."
                ),
                format!(
                    "Run LOAD 'distid'; ALTER SYSTEM SET distid.layout = '{stored}'; and restart. \
                     Or call snowflake_accept_layout() to adopt the new one."
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Under the mark's lock: reserves past `tick`, unless the limit has moved on from `seen`.
    /// Without `wait`, it leaves what the standbys have not confirmed for a later call.
    ///
    /// The mark is not flushed. The file covers a crash, and a copy of the server that has a row
    /// has the mark too, because the mark comes first in the WAL.
    pub(super) fn extend(&self, tick: Tick, seen: Tick, wait: bool) -> Result<()> {
        let (host, layout) = (self.host, &self.rules.layout);
        let (reservation, mut mark) = self.reconcile()?;
        // A new floor has yet to pass the clock rule, and must not reach the file before it has.
        if reservation.limit > seen || reservation.floor > tick {
            return Ok(());
        }
        let (began, mut limit) = (host.steady(), reservation.unconfirmed);
        let is_new = limit <= tick.max(reservation.limit);
        let present = layout.tick_at(host.now());
        if is_new {
            // Where flushes are steadily slow, a plain reservation would be over before its use.
            let [earlier, later] = reservation.latencies;
            let allowance = earlier.min(later).min(LONGEST_ALLOWANCE);
            let allowance = if allowance > SECOND / 4 { allowance } else { 0 };
            let from = tick.max(layout.tick_at(host.now() + allowance));
            limit = (from + self.rules.reserve_ticks()).min(layout.end());
            file::cover(host, layout, limit)?;
            let highest = layout.last_id_before(limit).max(reservation.highest);
            if mark.value < highest {
                mark = self.write_mark(highest)?;
            }
            self.update(|reservation| {
                (reservation.unconfirmed, reservation.highest) = (limit, highest);
            });
        }
        if !self.database.mark().confirm(&mark, wait)? {
            return Ok(());
        }
        let latency = host.steady() - began;
        self.update(|reservation| {
            reservation.limit = reservation.limit.max(limit);
            reservation.extended_lately = true;
            if is_new {
                reservation.latencies = [reservation.latencies[1], latency];
            }
        });

        self.mark_ahead(reservation.limit, present, &mark)?;

        let end = layout.runs_out_at();
        if end - 365 * DAY <= layout.start_of(tick)
            && !host.write(|state| std::mem::replace(&mut state.warned_of_end, true))
        {
            host.note(Event::LastYear(end));
        }
        Ok(())
    }

    /// Under the mark's lock: where calls come seconds apart, moves the mark past the next one. The
    /// caller's commit takes that to the standbys, so the next reservation finds it confirmed.
    ///
    /// A restart then has to wait for that mark. So this is left out with no standbys, and unless
    /// the last reservation, which `ended` at that tick, ran out a short while before the `present`.
    fn mark_ahead(&self, ended: Tick, present: Tick, mark: &MarkValue) -> Result<()> {
        let (layout, reach) = (&self.rules.layout, self.rules.quiet_ticks());
        let value = layout.last_id_before((present + reach).min(layout.end()));
        // After a longer pause than this, a whole reservation would not fit below that mark.
        let longest = reach.saturating_sub(2 * self.rules.reserve_ticks());
        let is_quiet = ended > 0 && (ended..=ended + longest).contains(&present);
        if is_quiet && value > mark.value && self.database.mark().has_standbys() {
            self.write_mark(value)?;
        }
        Ok(())
    }

    /// Under the mark's lock: writes it, and with it the layout if none is stored.
    pub(super) fn write_mark(&self, value: i64) -> Result<MarkValue> {
        if self.database.stored_layout()?.is_none() {
            self.database.store_layout(&self.rules.layout)?;
        }
        mark::write(self.database.mark(), value, |change| {
            self.update(|reservation| change(&mut reservation.last_write))
        })
    }
}
