//! Global tags: the ranges come from the coordinator, by way of the mailbox.

use super::{Dispenser, LARGEST_STEP, Need, Options, Range, Tag};
use crate::cluster::mailbox::{Answer, Errand};
use crate::cluster::{TagRequest, went_backwards};
use crate::error::{Result, clipped};
use crate::host::Host;
use crate::mark::{Mark, Reading};
use crate::time::{MILLISECOND, Micros, SECOND};

/// How long an administrator's errand outlives the last look of the call that waits for it. It
/// cannot be undone, so it must not be sent after that call was cancelled or terminated.
const UNWATCHED: Micros = 50 * MILLISECOND;

impl<H: Host, T: Tag> Dispenser<'_, H, T> {
    pub(super) fn request(&self, options: &Options, reading: &Reading, above: i64) -> TagRequest {
        TagRequest {
            tag: clipped(&self.tag.name()),
            series: options.series,
            above,
            drawn: reading.used,
        }
    }

    /// A new tag's mark lies just below its start, but that is no sign of where the counter was.
    pub(super) fn take_errand(
        &self,
        options: &Options,
        reading: &Reading,
        past: i64,
        count: u64,
    ) -> Errand {
        let is_new = !reading.used && past < options.series.start;
        Errand::Take(
            self.request(options, reading, if is_new { -1 } else { past }),
            count,
        )
    }

    /// Under the mark's lock: a range above `past` if one has come, else a request for one.
    pub(super) fn collect(
        &self,
        options: &Options,
        reading: &Reading,
        past: i64,
        count: u64,
        need: Need,
    ) -> Result<Option<Range>> {
        let key = self.tag.mark().key();
        let now = self.host.steady();
        match (self.host.write(|state| state.mailbox.answer(key)), need) {
            (Answer::Pending, _) => return Ok(None),
            // Any other was overtaken by a restore, or by a new start.
            (Answer::Range(range), _)
                if range.first > past && range.first >= options.series.start =>
            {
                let usable = range.clipped(options.series.max, LARGEST_STEP);
                return match need {
                    Need::Early => Ok(usable),
                    Need::Since(_) => usable
                        .map(Some)
                        .ok_or_else(|| options.series.ran_out(&self.tag.name())),
                };
            }
            (Answer::Refused(error, at), Need::Since(since)) if at >= since => {
                return Err(error.error());
            }
            (Answer::Refused(_, at), Need::Early) if now - at < SECOND => return Ok(None),
            _ => {}
        }
        self.post(self.take_errand(options, reading, past, count), Micros::MAX);
        Ok(None)
    }

    /// Under the mark's lock: has the coordinator run `errand`, and waits for the outcome.
    pub(super) fn run_errand(&self, errand: Errand) -> Result<Option<Range>> {
        let key = self.tag.mark().key();
        let since = self.host.steady();
        self.post(errand, since + UNWATCHED);
        loop {
            let expires = self.host.steady() + UNWATCHED;
            let answer = self.host.write(|state| {
                state.mailbox.prolong(key, expires);
                state.mailbox.answer(key)
            });
            match answer {
                Answer::Range(range) => return Ok(Some(range)),
                Answer::Raised => return Ok(None),
                Answer::Refused(error, _) => return Err(error.error()),
                Answer::Pending => {}
                Answer::Absent => self.post(errand, expires),
            }
            self.await_coordinator(since)?;
        }
    }

    fn post(&self, errand: Errand, expires: Micros) {
        let now = self.host.steady();
        self.host.write(|state| {
            state
                .mailbox
                .post(self.tag.mark().key(), errand, now, expires)
        });
        self.host.wake_courier();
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
}
