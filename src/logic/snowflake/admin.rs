//! What an administrator does to a database's snowflakes, and sees of them.

use std::sync::atomic::Ordering::SeqCst;

use super::clock::QUIET_REACH;
use super::file;
use super::reservation::{Database, Generator};
use super::state::{FileState, Host};
use crate::coordinator::Link;
use crate::error::{Code, Result};
use crate::host::Lock;
use crate::layout::Tick;
use crate::mark::{Mark, MarkValue};
use crate::table::Table;
use crate::time::{Micros, show_moment, show_span};
use crate::workers::Worker;

/// The span of ID time in which a reset lets IDs come again.
#[derive(Clone, Copy, Debug)]
pub struct Retired {
    pub from: Micros,
    pub until: Micros,
}

pub struct Status {
    /// How far the next ID would be ahead of the clock.
    pub lead: Micros,
    pub reserved_until: Option<Micros>,
}

impl<H: Host, D: Database> Generator<'_, H, D> {
    /// Makes the database's later IDs exceed `past_id`.
    pub fn advance(&self, past_id: i64) -> Result<()> {
        let (host, layout) = (self.host, &self.rules.layout);
        let floor = layout.decode(past_id)?.tick + 1;
        let now = host.now();
        // The last tick of a layout can be advanced past, though no ID follows it.
        let judged = self
            .rules
            .judge(floor.min(layout.end() - 1), now, layout.tick_length());
        judged.map_err(|_| {
            let time = layout.start_of(floor - 1);
            Code::BadArgument.error(
                format!("snowflake ID {past_id} is too far ahead of the clock"),
                format!(
                    "Its time is {}, which is {} ahead, and no ID could be issued until then.",
                    show_moment(time),
                    show_span(time.saturating_sub(now))
                ),
                "Check that the ID is of this layout. Then correct the clock, or raise \
                 distid.max_lead to issue ahead of it.",
            )
        })?;

        self.database.mark().locked(|| {
            let highest = self.reconcile()?.0.highest;
            // The floor comes first: if the write is cancelled, the mark may be raised all the same.
            self.update(|reservation| reservation.floor = reservation.floor.max(floor));
            self.set_mark(layout.last_id_before(floor).max(highest))?;
            host.atomics().invalidate();
            Ok(())
        })
    }

    /// Adopts the server's layout, if its IDs lie above the database's mark.
    pub fn accept_layout(&self) -> Result<()> {
        let layout = &self.rules.layout;
        self.database.mark().locked(|| {
            let mark = self.database.mark().read()?.value;
            let old = self.database.stored_layout();
            let stored = match old {
                Ok(None) => return Ok(()),
                Ok(Some(stored)) if stored == *layout => return Ok(()),
                Ok(Some(stored)) => format!("\"{stored}\""),
                Err(_) => "a damaged layout".to_owned(),
            };
            let (now, floor) = (self.host.now(), layout.tick_above(mark));
            let usable = floor.max(layout.tick_at(now)) < layout.end();
            if !usable
                || self
                    .rules
                    .judge(floor, now, self.rules.reserve_span())
                    .is_err()
            {
                return Err(Code::NotReady.error(
                    "new snowflake layout would not continue above the database's IDs",
                    format!(
                        "Under {stored} the database has reserved IDs up to {mark}, and \
                         \"{layout}\" has no larger ID for the present time, {}.",
                        show_moment(now)
                    ),
                    "Go back to the database's layout, or choose one with larger IDs, such as \
                     one with an earlier epoch.",
                ));
            }
            if let Ok(Some(old)) = old {
                self.database.retire_layout(old, layout, mark, now)?;
            }
            self.database.store_layout(layout)?;
            self.host
                .write(|state| state.databases.remove(self.database.mark().key()));
            self.set_mark(mark).map(drop)
        })
    }

    /// Lowers whatever is further ahead than a healthy clock could have taken it: the database's
    /// mark, the file and the last positions. `None` if nothing is.
    pub fn reset_clock(&self) -> Result<Option<Retired>> {
        let (host, layout) = (self.host, &self.rules.layout);
        let bits = layout.sequence_bits();
        self.database.mark().locked(|| {
            self.check_layout()?;
            let mark = layout.tick_above(self.database.mark().read()?.value);

            let lowered = host.with_file(|| {
                let in_file = file::read(host, layout)?;
                let positions = || host.atomics().last_positions.iter().map(|last| &last.0);
                let issued = positions().map(|last| last.load(SeqCst) >> bits).max();
                let leased = host
                    .link()
                    .read(|state| state.lease.map_or(0, |span| span.from));
                let slack = if in_file.floor_is_synced {
                    file::SYNCED_REACH / layout.tick_length()
                } else {
                    0
                };
                let reserved = in_file.floor.saturating_sub(slack as Tick);
                let used = reserved.max(issued.unwrap_or(0)).max(leased);
                let (highest, now) = (mark.max(used), host.now());
                let healthy = self.rules.first_tick_too_far(now) + self.rules.reserve_ticks();
                let quiet = layout.tick_at(now + QUIET_REACH);
                if used <= healthy && mark <= healthy.max(quiet) {
                    return Ok(None);
                }

                // From here until the file's lock is released, no session can issue an ID.
                host.write(|state| {
                    state.databases.clear();
                    state.file = None;
                });
                host.link().write(|state| state.abandon_lease());
                host.atomics().resets.fetch_add(1, SeqCst);
                host.atomics().invalidate();
                // Above every ID that was issued under a healthy clock.
                let target = self.rules.first_tick_too_far(host.now());
                file::lower(host, layout, target.min(in_file.floor))?;
                for last in positions() {
                    last.fetch_min(target << bits, SeqCst);
                }
                Ok(Some((target, highest.max(in_file.floor))))
            })?;

            let Some((target, highest)) = lowered else {
                return Ok(None);
            };
            if mark > target {
                self.set_mark(layout.last_id_before(target))?;
            }
            Ok(Some(Retired {
                from: layout.start_of(target),
                until: layout.start_of(highest),
            }))
        })
    }

    fn set_mark(&self, value: i64) -> Result<()> {
        self.update(|reservation| reservation.highest = reservation.highest.max(value));
        self.database.mark().secure(&self.write_mark(value)?)
    }

    /// No ID of the database is above this one, which may lie below the mark. `None` if only the
    /// mark can tell.
    pub fn highest_reserved(&self) -> Result<Option<i64>> {
        let reservation = self.reservation_for(&self.database.mark().read()?);
        Ok(reservation.map(|known| known.highest).filter(|&id| id >= 0))
    }

    /// Where the database stands for `worker`. Takes no lock that waits, and changes nothing.
    pub fn status(&self, worker: Option<u32>) -> Result<Status> {
        let (host, layout) = (self.host, &self.rules.layout);
        let mark = self.database.mark().read()?;
        // A damaged file or layout is for the next call to report, not for the view to fail on.
        let floor = self.floor(&mark, self.file().unwrap_or_default());
        let tick = floor.max(worker.map_or(0, |worker| host.atomics().last_tick(worker, layout)));
        let issued_under = self
            .database
            .stored_layout()
            .ok()
            .flatten()
            .unwrap_or(*layout);
        Ok(Status {
            lead: layout.start_of(tick).saturating_sub(host.now()).max(0),
            reserved_until: (mark.used)
                .then(|| issued_under.start_of(issued_under.tick_above(mark.value))),
        })
    }

    /// The error that the next call would end in, as far as that shows without making it.
    pub fn check(&self, worker: Worker) -> Result<()> {
        let (host, layout) = (self.host, &self.rules.layout);
        let file = self.file()?;
        // Open DDL on the mark can hide it, and would only make the call wait.
        let floor = self
            .database
            .mark()
            .read()
            .map_or(0, |mark| self.floor(&mark, file));
        let span = host.link().span_of(worker)?;
        let last = span.map_or(0, |span| host.atomics().last_tick(span.worker, layout));
        let now = host.now();
        let tick = layout.tick_at(now).max(floor).max(last);
        self.rules
            .judge(tick, now, self.grace(tick, floor, || Some(file)))?;
        match span {
            Some(span) if tick < span.until => Ok(()),
            _ => host.link().read(|state| state.check_leasing(host.steady())),
        }
    }

    fn file(&self) -> Result<FileState> {
        let loaded = self.host.read(|state| state.file);
        loaded.map_or_else(|| file::read(self.host, &self.rules.layout), Ok)
    }

    fn floor(&self, mark: &MarkValue, file: FileState) -> Tick {
        let unknown = self.rules.layout.tick_above(mark.value).max(file.floor);
        self.reservation_for(mark)
            .map_or(unknown, |reservation| reservation.floor)
    }
}
