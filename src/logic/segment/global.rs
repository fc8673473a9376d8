//! Global tags: the ranges come from the coordinator, by way of the request queue.

use super::generator::{Generator, Host, LARGEST_STEP, Need, Options, Tag};
use crate::coordinator::{Answer, Link, POLL, Request, TagRequest};
use crate::error::{Result, clipped, quoted};
use crate::host::{Lock, Wait};
use crate::mark::{Mark, MarkValue};
use crate::series::Range;
use crate::time::{MILLISECOND, Micros, SECOND};

/// How long an administrator's request outlives the last look of the call that waits for it. It
/// cannot be undone, so it must not be sent after that call was cancelled or terminated.
const UNWATCHED: Micros = 50 * MILLISECOND;

impl<H: Host, T: Tag> Generator<'_, H, T> {
    pub(super) fn describe(&self, options: &Options, mark: &MarkValue, above: i64) -> TagRequest {
        TagRequest {
            tag: clipped(&self.tag.name()),
            series: options.series,
            above,
            drawn: mark.used,
        }
    }

    /// A new tag's mark lies just below its start, but that is no sign of where the counter was.
    pub(super) fn take_request(
        &self,
        options: &Options,
        mark: &MarkValue,
        past: i64,
        count: u64,
    ) -> Request {
        let is_new = !mark.used && past < options.series.start;
        Request::Take(
            self.describe(options, mark, if is_new { -1 } else { past }),
            count,
        )
    }

    /// Under the mark's lock: a range above `past` if one has come, else a request for one.
    pub(super) fn collect(
        &self,
        options: &Options,
        mark: &MarkValue,
        past: i64,
        count: u64,
        need: Need,
    ) -> Result<Option<Range>> {
        let key = self.tag.mark().key();
        let now = self.host.steady();
        let answer = self
            .host
            .link()
            .write(|state| state.queue.answer(key, options.series));
        match (answer, need) {
            (Answer::Pending, _) => return Ok(None),
            // Any other was overtaken by a restore.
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
        self.post(self.take_request(options, mark, past, count), Micros::MAX);
        Ok(None)
    }

    /// Under the mark's lock: has the coordinator run `request`, and waits for the outcome.
    /// `since` is from before the lock, so that the waits of queued calls do not add up.
    pub(super) fn run_request(&self, request: Request, since: Micros) -> Result<Option<Range>> {
        let key = self.tag.mark().key();
        self.require_time_left(since)?;
        self.post(request, self.host.steady() + UNWATCHED);
        loop {
            let expires = self.host.steady() + UNWATCHED;
            let answer = self.host.link().write(|state| {
                state.queue.prolong(key, expires);
                state.queue.answer(key, request.tag().series)
            });
            match answer {
                Answer::Range(range) => return Ok(Some(range)),
                Answer::Raised => return Ok(None),
                Answer::Refused(error, _) => return Err(error.error()),
                Answer::Pending => {}
                Answer::Absent => self.post(request, expires),
            }
            self.await_coordinator(since)?;
        }
    }

    fn post(&self, request: Request, expires: Micros) {
        let now = self.host.steady();
        self.host.link().write(|state| {
            state
                .queue
                .post(self.tag.mark().key(), request, now, expires)
        });
        self.host.link().wake();
    }

    pub(super) fn await_coordinator(&self, since: Micros) -> Result<()> {
        self.require_time_left(since)?;
        // Again and again, since the client may have been exiting, or have found no slot to start in.
        self.host.link().wake();
        self.host.sleep(POLL, Wait::Coordinator)
    }

    fn require_time_left(&self, since: Micros) -> Result<()> {
        if self.host.steady() - since >= self.max_wait {
            let need = format!(
                "global tag {} needs the coordinator",
                quoted(&self.tag.name())
            );
            return Err(self
                .host
                .link()
                .read(|state| state.unreachable(need, self.max_wait)));
        }
        Ok(())
    }
}
