//! Number segments: ranges reserved in a tag's mark, then handed out from shared memory.
//!
//! [`Claim::draw`] is the whole of a common call. [`Dispenser::next`] does everything else, and
//! hands back a new claim.

mod admin;
mod global;
mod naming;
mod reserve;
mod series;

pub use admin::{Standing, cast_doubt};
pub use naming::unknown_tag;
pub use reserve::Claim;
pub(crate) use reserve::Reserve;
pub use series::{Range, Series};

use crate::AtomicU64;
use crate::cluster::member;
use crate::error::{Result, quoted};
use crate::host::{Host, Wait};
use crate::mark::{self, Mark, Reading};
use crate::shared::State;
use crate::time::{MINUTE, Micros, SECOND};

pub const LARGEST_STEP: u64 = 1_000_000_000;

/// How long a range is meant to last. A refill in a bulk load flushes the load's WAL too, and one
/// each second would take over a twentieth of its time.
const LOCAL_HORIZON: Micros = 5 * SECOND;
/// Longer, to ride out an outage of the coordinator.
const GLOBAL_HORIZON: Micros = MINUTE;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub series: Series,
    pub step: u64,
}

pub trait Tag {
    fn mark(&self) -> &impl Mark;
    fn name(&self) -> String;
    fn is_global(&self) -> bool;
    /// Settled only while the mark's lock is held.
    fn options(&self) -> Result<Options>;
}

/// The numbers of one tag.
pub struct Dispenser<'a, H, T> {
    pub host: &'a H,
    pub tag: &'a T,
    pub max_wait: Micros,
}

/// Why a session is at a tag's mark.
#[derive(Clone, Copy)]
enum Need {
    /// Numbers remain, so nothing may fail or wait for want of more.
    Early,
    /// None remained when the call began, at this steady time.
    Since(Micros),
}

type Drawn = Option<(i64, Claim)>;

impl<H: Host, T: Tag> Dispenser<'_, H, T> {
    /// The next number, and a claim for more.
    pub fn next(&self) -> Result<(i64, Claim)> {
        if let Some(drawn) = self.draw_live()? {
            return Ok(drawn);
        }
        self.update(|reserve, _| reserve.waits += 1);
        let since = self.host.steady();
        loop {
            if let Some(drawn) = self
                .tag
                .mark()
                .locked(|| self.refill_and_draw(Need::Since(since)))?
            {
                return Ok(drawn);
            }
            self.await_coordinator(since)?;
        }
    }

    /// Draws if that needs no wait for a lock, and refills on the way if the reserve is low.
    fn draw_live(&self) -> Result<Drawn> {
        let wants_care = mark::recognised(self.tag.mark(), |reading| {
            self.inspect(|reserve, cursor| {
                let live = reserve.authorship.recognises(reading) && reserve.peek(cursor).is_some();
                live.then(|| reserve.wants_care(cursor))
            })?
        })?;
        let Some(wants_care) = wants_care else {
            return Ok(None);
        };
        if wants_care
            && let Some(drawn) = self
                .tag
                .mark()
                .try_locked(|| self.refill_and_draw(Need::Early))?
        {
            return Ok(drawn);
        }
        Ok(self.inspect(Reserve::draw).flatten())
    }

    /// Under the mark's lock. `None` only while a global tag waits, or for an early need.
    fn refill_and_draw(&self, need: Need) -> Result<Drawn> {
        let options = self.tag.options()?;
        let reading = self.tag.mark().read()?;
        let horizon = if self.tag.is_global() {
            GLOBAL_HORIZON
        } else {
            LOCAL_HORIZON
        };
        let now = self.host.steady();
        let (drawn, plan) = self.reconcile(reading, |reserve, cursor| {
            // A session that has queued takes what the one before it reserved, and leaves.
            let refill = matches!(need, Need::Early) && reserve.is_low(cursor);
            let drawn = if refill { None } else { reserve.draw(cursor) };
            (
                drawn,
                (
                    reserve.highest,
                    reserve.next_step(cursor, options.step, horizon, now),
                ),
            )
        });
        if drawn.is_some() {
            return Ok(drawn);
        }

        let (past, count) = plan;
        let range = match options.series.take(past, count) {
            Some(_) if self.tag.is_global() => {
                self.collect(&options, &reading, past, count, need)?
            }
            Some(range) => Some(range),
            None if matches!(need, Need::Early) => {
                self.update(|reserve, _| reserve.spent = true);
                None
            }
            None => return Err(options.series.ran_out(&self.tag.name())),
        };
        let Some(range) = range else {
            return Ok(self.inspect(Reserve::draw).flatten());
        };

        // The mark may be higher already, from a reservation that was cancelled and never used.
        let written = self.set_mark(range.last.max(reading.value))?;
        let now = self.host.steady();
        // One step with the draw, so that no eviction can leave this session empty-handed.
        Ok(self.host.write(|state| {
            let (reserve, cursor, is_new) = self.enter(state);
            if is_new {
                reserve.authorship.adopt(written);
                reserve.highest = written.value;
            }
            reserve.publish(cursor, range, now);
            reserve.draw(cursor)
        }))
    }

    /// Under the mark's lock: gives `work` the tag's reserve, in which a mark that we did not
    /// write has voided the live ranges and become a floor.
    fn reconcile<R>(
        &self,
        reading: Reading,
        work: impl FnOnce(&mut Reserve, &'static AtomicU64) -> R,
    ) -> R {
        self.host.write(|state| {
            let (reserve, cursor, _) = self.enter(state);
            if reserve.authorship.adopt(reading) {
                reserve.void(cursor);
                reserve.highest = reserve.highest.max(reading.value);
            }
            // The lock shuts out every open change to the tag. Last, since it lets claims draw again.
            reserve::clear_doubt(cursor);
            work(reserve, cursor)
        })
    }

    /// The tag's reserve and cursor, and whether a row had to be found for it.
    fn enter<'s>(&self, state: &'s mut State) -> (&'s mut Reserve, &'static AtomicU64, bool) {
        let (key, cursors) = (self.tag.mark().key(), self.host.atomics().cursors);
        let found = state.tags.row_of(key);
        let row = found.unwrap_or_else(|| {
            let row = state
                .tags
                .claim(key, |row, old| old.used_lately(&cursors[row].0));
            state.tags[row].recycle(&cursors[row].0);
            row
        });
        (&mut state.tags[row], &cursors[row].0, found.is_none())
    }

    fn inspect<R>(&self, look: impl FnOnce(&Reserve, &'static AtomicU64) -> R) -> Option<R> {
        self.host.read(|state| {
            let row = state.tags.row_of(self.tag.mark().key())?;
            Some(look(&state.tags[row], &self.host.atomics().cursors[row].0))
        })
    }

    /// Changes the tag's reserve, if it is live.
    fn update(&self, change: impl FnOnce(&mut Reserve, &'static AtomicU64)) {
        self.host.write(|state| {
            if let Some(row) = state.tags.row_of(self.tag.mark().key()) {
                change(&mut state.tags[row], &self.host.atomics().cursors[row].0);
            }
        })
    }

    fn set_mark(&self, value: i64) -> Result<Reading> {
        mark::set(self.tag.mark(), value, |change| {
            self.update(|reserve, _| change(&mut reserve.authorship))
        })
    }

    fn await_coordinator(&self, since: Micros) -> Result<()> {
        if self.host.steady() - since >= self.max_wait {
            let message = format!(
                "global tag {} needs the coordinator",
                quoted(&self.tag.name())
            );
            return Err(self
                .host
                .read(|state| state.member.unreachable(message, self.max_wait)));
        }
        self.host.sleep(member::POLL, Wait::Coordinator)
    }
}
