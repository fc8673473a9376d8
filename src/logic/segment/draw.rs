//! Drawing a number, and refilling a tag's ranges on the way.

use super::generator::{Generator, Host, Need, Tag};
use super::reservation::{CachedRange, Reservation};
use crate::error::Result;
use crate::mark::{self, Mark};
use crate::time::{MINUTE, Micros, SECOND};

/// How long a range is meant to last. A refill in a bulk load flushes the load's WAL too, and one
/// each second would take over a twentieth of its time.
const LOCAL_HORIZON: Micros = 5 * SECOND;
/// Longer, to ride out an outage of the coordinator.
const GLOBAL_HORIZON: Micros = MINUTE;

type Drawn = Option<(i64, CachedRange)>;

impl<H: Host, T: Tag> Generator<'_, H, T> {
    /// The next number, and a range for more.
    pub fn next(&self) -> Result<(i64, CachedRange)> {
        if let Some(drawn) = self.draw_live()? {
            return Ok(drawn);
        }
        self.update(|reservation, _| reservation.waits += 1);
        let since = self.host.steady();
        loop {
            let refill = || self.refill_and_draw(Need::Since(since));
            if let Some(drawn) = self.tag.mark().locked(refill)? {
                return Ok(drawn);
            }
            self.await_coordinator(since)?;
        }
    }

    /// Draws if that needs no wait for a lock, and refills on the way if numbers run low.
    fn draw_live(&self) -> Result<Drawn> {
        let wants_lock = mark::recognised(self.tag.mark(), |mark| {
            self.inspect(|reservation, cursor| {
                let live =
                    reservation.last_write.recognises(mark) && reservation.peek(cursor).is_some();
                live.then(|| reservation.wants_lock(cursor))
            })?
        })?;
        let Some(wants_lock) = wants_lock else {
            return Ok(None);
        };
        let refill = || self.refill_and_draw(Need::Early);
        if wants_lock && let Some(drawn) = self.tag.mark().try_locked(refill)? {
            return Ok(drawn);
        }
        Ok(self.draw_reserved())
    }

    fn draw_reserved(&self) -> Drawn {
        self.inspect(Reservation::draw).flatten()
    }

    /// Under the mark's lock. `None` only while a global tag waits, or for an early need.
    fn refill_and_draw(&self, need: Need) -> Result<Drawn> {
        let options = self.tag.options()?;
        let mut mark = self.tag.mark().read()?;
        let is_global = self.tag.is_global();
        let horizon = if is_global {
            GLOBAL_HORIZON
        } else {
            LOCAL_HORIZON
        };
        let now = self.host.steady();
        let (drawn, past, count, unconfirmed) = self.reconcile(mark, |reservation, cursor| {
            // A session that has queued takes what the one before it reserved, and leaves.
            let refill = need == Need::Early && reservation.is_low(cursor);
            let drawn = if refill {
                None
            } else {
                reservation.draw(cursor)
            };
            let count = reservation.next_step(cursor, options.step, horizon, now);
            (
                drawn,
                reservation.floor(&mark),
                count,
                reservation.unconfirmed,
            )
        });
        if drawn.is_some() {
            return Ok(drawn);
        }

        let range = match options.series.take(past, count) {
            _ if unconfirmed.is_some() => unconfirmed,
            Some(_) if is_global => self.collect(&options, &mark, past, count, need)?,
            Some(range) => Some(range),
            None if need == Need::Early => {
                self.update(|reservation, _| reservation.spent = true);
                None
            }
            None => return Err(options.series.ran_out(&self.tag.name())),
        };
        let Some(range) = range else {
            return Ok(self.draw_reserved());
        };

        if unconfirmed.is_none() {
            // The mark may be higher already, from a reservation that was cancelled.
            mark = self.write_mark(range.last.max(mark.value))?;
            self.update(|reservation, _| reservation.unconfirmed = Some(range));
        }
        self.tag.mark().flush(&mark)?;
        if !self.tag.mark().confirm(&mark, need != Need::Early)? {
            return Ok(self.draw_reserved());
        }
        let now = self.host.steady();
        // One step with the draw, so that no eviction can leave this session empty-handed.
        Ok(self.enter(|reservation, cursor, is_new| {
            if is_new {
                reservation.last_write.adopt(mark);
                reservation.highest = mark.value;
            }
            reservation.publish(cursor, range, now);
            reservation.draw(cursor)
        }))
    }
}
