//! What an administrator does to a tag's numbers, and sees of them.

use super::generator::{Generator, Host, Options, Tag};
use super::reservation;
use crate::coordinator::{Request, went_backwards};
use crate::error::{Code, Result, quoted};
use crate::mark::{Mark, MarkValue};
use crate::series::Range;
use crate::table::{Key, Table};

#[derive(Debug, Default)]
pub struct Status {
    pub next: Option<i64>,
    pub reserved_to: Option<i64>,
    pub step: u64,
    pub refills: u64,
    pub waits: u64,
}

/// For a transaction that is about to alter or drop a tag, and has shut out its refills.
pub fn expect_ddl(host: &impl Host, key: Key) {
    // The shared lock is enough: a row changes hands only under the exclusive one.
    host.read(|tags| {
        tags.row_of(key)
            .map(|row| reservation::set_ddl_pending(&host.cursor(row).0))
    });
}

/// How many tags have lost a range to make room for another, and how many fit.
pub fn evictions(host: &impl Host) -> (u64, usize) {
    host.read(|tags| (tags.iter().map(|row| row.value.evictions).sum(), tags.len()))
}

impl<H: Host, T: Tag> Generator<'_, H, T> {
    /// Makes the tag's later numbers exceed `past`.
    pub fn advance(&self, past: i64) -> Result<()> {
        let since = self.host.steady();
        self.tag.mark().locked(|| {
            let options = self.tag.options()?;
            let max = options.series.max;
            if !(0..=max).contains(&past) {
                return Err(Code::BadArgument.error(
                    format!(
                        "past_id is out of range for tag {}",
                        quoted(&self.tag.name())
                    ),
                    format!("It is {past}, and must lie between 0 and the tag's max_id, {max}."),
                    "Check the number, or raise max_id with segment_alter() first.",
                ));
            }
            let stored = self.tag.mark().read()?;
            let highest = self
                .reconcile(stored, |reservation, _| reservation.floor(&stored))
                .min(max);
            let mark = past.max(highest).max(stored.value);
            if self.tag.is_global() {
                self.run_request(
                    Request::Raise(self.describe(&options, &stored, mark)),
                    since,
                )?;
            }
            self.update(|reservation, cursor| reservation.skip(cursor, past));
            self.tag.mark().secure(&self.write_mark(mark)?)
        })
    }

    /// `count` durable numbers that this tag will never hand out.
    pub fn reserve(&self, count: u64) -> Result<Range> {
        let since = self.host.steady();
        self.set_aside(|options, stored, past| {
            let mut range = options.series.take(past, count);
            if self.tag.is_global() && range.is_some_and(|range| range.count() == count) {
                let request = self.take_request(options, stored, past, count);
                range = self
                    .run_request(request, since)?
                    .and_then(|range| range.clipped(options.series.max, count));
            }
            range
                .filter(|range| range.count() == count)
                .ok_or_else(|| options.series.ran_out(&self.tag.name()))
        })
    }

    /// The coordinator's side: up to `count` numbers of this, its own tag, from `start` on, for a
    /// server that has seen numbers up to `above`. A counter below that stays there, and keeps
    /// refusing: were it to move, it would in time pass the check with numbers that others hold.
    pub fn serve(&self, count: u64, above: i64, start: i64) -> Result<Range> {
        self.set_aside(|Options { series, .. }, _, past| {
            let name = self.tag.name();
            if let Some(next) = series.take(past, 1).filter(|next| next.first <= above) {
                return Err(went_backwards(&name, next.first, above));
            }
            series
                .take(past.max(start.saturating_sub(1)), count)
                .ok_or_else(|| series.ran_out(&name))
        })
    }

    /// Records the range that `choose` finds above its third argument. Draws resume above it, so
    /// that numbers keep ascending.
    fn set_aside(
        &self,
        choose: impl FnOnce(&Options, &MarkValue, i64) -> Result<Range>,
    ) -> Result<Range> {
        self.tag.mark().locked(|| {
            let options = self.tag.options()?;
            let stored = self.tag.mark().read()?;
            let range = choose(
                &options,
                &stored,
                self.reconcile(stored, |reservation, _| reservation.floor(&stored)),
            )?;
            self.tag
                .mark()
                .secure(&self.write_mark(range.last.max(stored.value))?)?;
            self.update(|reservation, cursor| reservation.skip(cursor, range.last));
            Ok(range)
        })
    }

    /// Where the tag stands. Draws nothing, and changes nothing.
    pub fn status(&self) -> Result<Status> {
        let options = self.tag.options()?;
        let stored = self.tag.mark().read()?;
        let mut past = stored.value;
        let mut status = Status {
            reserved_to: stored.used.then_some(stored.value),
            step: options.step,
            ..Status::default()
        };
        self.inspect(|reservation, cursor| {
            (status.refills, status.waits) = (reservation.refills, reservation.waits);
            if reservation.last_write.recognises(&stored) {
                status.next = reservation.peek(cursor);
                status.step = reservation.step().unwrap_or(0).max(options.step);
                past = reservation.floor(&stored);
            }
            past = past.max(reservation.highest);
        });
        if status.next.is_none() && !self.tag.is_global() {
            status.next = options.series.take(past, 1).map(|range| range.first);
        }
        Ok(status)
    }
}
