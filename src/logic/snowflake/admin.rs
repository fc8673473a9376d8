//! What an administrator does to a database's snowflakes, and sees of them.

use std::sync::atomic::Ordering::SeqCst;

use super::reserve::Database;
use super::{Generator, file};
use crate::error::{Code, Result};
use crate::host::{DataFile, Host};
use crate::layout::Tick;
use crate::mark::Mark;
use crate::time::{Micros, show_moment, show_span};

/// The span of ID time in which a reset lets IDs come again.
#[derive(Clone, Copy, Debug)]
pub struct Retired {
    pub from: Micros,
    pub until: Micros,
}

pub struct Outlook {
    /// How far the next ID would be ahead of the clock.
    pub lead: Micros,
    pub reserved_until: Option<Micros>,
}

impl<H: Host + DataFile, D: Database> Generator<'_, H, D> {
    /// Makes the database's later IDs exceed `past_id`.
    pub fn advance(&self, past_id: i64) -> Result<()> {
        let (host, layout) = (self.host, &self.rules.layout);
        let floor = layout.decode(past_id)?.tick + 1;
        let now = host.now();
        self.rules.judge(floor, false, now, 0).map_err(|_| {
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
            let cover = self.reconcile()?;
            // The floor comes first: if the write is cancelled, the mark may be raised all the same.
            host.write(|state| {
                if let Some(cover) = state.databases.get_mut(self.database.mark().key()) {
                    cover.floor = cover.floor.max(floor);
                }
            });
            self.set_mark(layout.last_id_before(floor).max(cover.highest))?;
            host.atomics().revoke_passes();
            Ok(())
        })
    }

    /// Adopts the server's layout, if its IDs lie above the database's mark.
    pub fn accept_layout(&self) -> Result<()> {
        let layout = &self.rules.layout;
        self.database.mark().locked(|| {
            let mark = self.database.mark().read()?.value;
            let Some(stored) = self
                .database
                .stored_layout()?
                .filter(|stored| stored != layout)
            else {
                return Ok(());
            };
            let (now, floor) = (self.host.now(), layout.tick_above(mark));
            let usable = floor.max(layout.tick_at(now)) < layout.end();
            if !usable || self.rules.judge(floor, true, now, 0).is_err() {
                return Err(Code::NotReady.error(
                    "new snowflake layout would not continue above the database's IDs",
                    format!(
                        "Under \"{stored}\" the database has reserved IDs up to {mark}, and \
                         \"{layout}\" has no larger ID for the present time, {}.",
                        show_moment(now)
                    ),
                    "Go back to the database's layout, or choose one with larger IDs, such as \
                     one with an earlier epoch.",
                ));
            }
            self.database.store_layout(layout)?;
            self.host
                .write(|state| state.databases.remove(self.database.mark().key()));
            self.set_mark(mark).map(drop)
        })
    }

    /// Lowers whatever is further ahead than a healthy clock could have taken it: the database's
    /// mark, the file and the words. `None` if nothing is.
    pub fn reset_clock(&self) -> Result<Option<Retired>> {
        let (host, layout) = (self.host, &self.rules.layout);
        let bits = layout.sequence_bits();
        self.database.mark().locked(|| {
            self.check_layout()?;
            let mark = layout.tick_above(self.database.mark().read()?.value);
            let healthy = |target: Tick| target + self.rules.reserve_ticks();

            let lowered = host.with_file(|| {
                let in_file = file::read(host, layout)?;
                let in_words = host
                    .atomics()
                    .words()
                    .map(|word| word.load(SeqCst) >> bits)
                    .max();
                let leased = host.read(|state| state.member.lease.map_or(0, |span| span.from));
                let highest = mark.max(in_file).max(in_words.unwrap_or(0)).max(leased);
                if highest <= healthy(self.rules.first_tick_too_far(host.now())) {
                    return Ok(None);
                }

                // From here until the file's lock is released, no session can issue an ID.
                host.write(|state| {
                    state.databases.clear();
                    state.file = None;
                    state.member.abandon_lease();
                    host.atomics().revoke_passes();
                });
                // Above every ID that was issued under a healthy clock.
                let target = self.rules.first_tick_too_far(host.now());
                file::write(host, layout, target.min(in_file))?;
                for word in host.atomics().words() {
                    word.fetch_min(target << bits, SeqCst);
                }
                Ok(Some((target, highest)))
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

    /// Where the database stands for `worker`. Takes no lock that waits, and changes nothing.
    pub fn outlook(&self, worker: Option<u32>) -> Result<Outlook> {
        let (host, layout) = (self.host, &self.rules.layout);
        let reading = self.database.mark().read()?;
        let above_mark = layout.tick_above(reading.value);
        let (cover, file) = host.read(|state| {
            (
                state.databases.get(self.database.mark().key()).copied(),
                state.file,
            )
        });
        let floor = match (cover, file) {
            (Some(cover), _) if cover.authorship.recognises(&reading) => cover.floor,
            (_, Some(file)) => above_mark.max(file.floor),
            // A damaged file is for the next call to report, not for the view to fail on.
            (_, None) => above_mark.max(file::read(host, layout).unwrap_or(0)),
        };
        let last = worker.map_or(0, |worker| host.atomics().word(worker).load(SeqCst));
        let tick = floor.max(last >> layout.sequence_bits());
        let issued_under = self.database.stored_layout()?.unwrap_or(*layout);
        Ok(Outlook {
            lead: layout.start_of(tick).saturating_sub(host.now()).max(0),
            reserved_until: (reading.used)
                .then(|| issued_under.start_of(issued_under.tick_above(reading.value))),
        })
    }
}
