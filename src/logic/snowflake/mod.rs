//! Snowflakes: the clock rule over a shared word, inside a durable reserve of time.
//!
//! [`Pass::draw`] is the whole of a common call. [`Generator::next`] does everything else, and
//! hands back a new pass.

mod admin;
mod clock;
mod file;
mod reserve;

use std::sync::atomic::Ordering::SeqCst;

pub use admin::{Outlook, Retired};
pub use clock::{Moment, Rules};
pub(crate) use file::FileState;
pub(crate) use reserve::Cover;
pub use reserve::Database;

use crate::AtomicU64;
use crate::cluster::member::{self, Span};
use crate::error::{Code, Error, Result};
use crate::host::{DataFile, Event, Host, Wait};
use crate::layout::{Fields, Layout, Tick};
use crate::mark::Mark;
use crate::shared::Atomics;
use crate::time::{MILLISECOND, Micros, show_moment};
use crate::workers::Worker;
use clock::Patience;

/// The longest single sleep, so that a corrected clock is soon noticed.
const LONGEST_SLEEP: Micros = 100 * MILLISECOND;
/// How long a session leaves an early extension to whoever is at it.
const RETRY_EXTENSION: Micros = 20 * MILLISECOND;

/// A session's leave to issue IDs of one worker ID, in one database, for a run of ticks.
#[derive(Clone, Copy)]
pub struct Pass {
    word: &'static AtomicU64,
    generation: u64,
    worker: u32,
    floor: Tick,
    stop: Tick,
}

impl Pass {
    /// The next ID, or `None` if that takes the slow path.
    #[inline(always)]
    pub fn draw(&self, atomics: &Atomics, layout: &Layout, moment: Moment) -> Option<i64> {
        let bits = layout.sequence_bits();
        let (earliest, stop) = (moment.tick.max(self.floor), moment.stop.min(self.stop));
        let mut last = self.word.load(SeqCst);
        let place = loop {
            if earliest >= stop {
                return None;
            }
            let place = clock::place_after(last, earliest, bits);
            if place >> bits >= stop {
                return None;
            }
            match self.word.compare_exchange_weak(last, place, SeqCst, SeqCst) {
                Ok(_) => break place,
                Err(moved) => last = moved,
            }
        };
        // Checked last: whoever revokes passes and then reads or lowers the word must know that
        // no place taken afterwards becomes an ID.
        let sequence = (place & ((1 << bits) - 1)) as u32;
        (atomics.generation() == self.generation).then(|| {
            layout.compose(Fields {
                tick: place >> bits,
                worker: self.worker,
                sequence,
            })
        })
    }
}

/// Snowflakes of one database.
pub struct Generator<'a, H, D> {
    pub host: &'a H,
    pub database: &'a D,
    pub rules: Rules,
}

impl<H: Host + DataFile, D: Database> Generator<'_, H, D> {
    /// The next ID, whose tick is not before that of `started`, and a pass for more.
    pub fn next(&self, worker: Worker, started: Micros) -> Result<(i64, Pass)> {
        self.issue(worker, started).inspect_err(|error| {
            if error.code == Code::Clock {
                self.host.note(Event::ClockRefused);
            }
        })
    }

    fn issue(&self, worker: Worker, started: Micros) -> Result<(i64, Pass)> {
        let (host, layout) = (self.host, &self.rules.layout);
        let bits = layout.sequence_bits();
        // Fixed for the call. Chasing the clock would never end where a flush outlasts a reserve.
        let wanted = layout.tick_at(host.now().max(started));
        let mut patience = Patience::new(host);
        let mut lease_wait = None;
        let mut tried_early = false;

        loop {
            let generation = host.atomics().generation();
            let cover = self.survey()?;
            let span = host.read(|state| state.member.span_of(worker))?;
            let floor = cover.floor.max(span.map_or(0, |span| span.from));

            // The word first: read after the clock, it could seem to be ahead of it.
            let last = span.map_or(0, |span| host.atomics().word(span.worker).load(SeqCst));
            let now = host.now();
            let tick = wanted.max(floor).max((last + 1) >> bits);
            if tick >= layout.end() {
                return Err(ran_out(layout));
            }
            let sleep = self
                .rules
                .judge(tick, tick == cover.floor, now, patience.lost(host))?;
            if sleep > 0 {
                patience.sleep(host, sleep.min(LONGEST_SLEEP), Wait::Clock)?;
                continue;
            }

            let Some(Span { worker, until, .. }) = span.filter(|span| tick < span.until) else {
                let since = *lease_wait.get_or_insert_with(|| host.steady());
                let from = tick.max(layout.tick_at(now));
                member::ask_for_lease(host, from, since, self.rules.max_wait)?;
                patience.sleep(host, member::POLL, Wait::Coordinator)?;
                continue;
            };

            let renew_at = cover
                .limit
                .saturating_sub(self.rules.reserve_ticks().div_ceil(2));
            let mut stop = renew_at;
            if tick >= cover.limit {
                self.database
                    .mark()
                    .locked(|| self.extend(tick, cover.limit))?;
                continue;
            } else if tick >= renew_at {
                if cover.limit < layout.end() && !std::mem::replace(&mut tried_early, true) {
                    self.database
                        .mark()
                        .try_locked(|| self.extend(tick, cover.limit))?;
                    continue;
                }
                stop = cover
                    .limit
                    .min(tick + 1 + (RETRY_EXTENSION / layout.tick_length()) as Tick);
            }

            let word = host.atomics().word(worker);
            let pass = Pass {
                word,
                generation,
                worker,
                floor,
                stop: stop.min(until),
            };
            let moment = Moment {
                tick: wanted,
                ..self.rules.moment(now, now)
            };
            if let Some(id) = pass.draw(host.atomics(), layout, moment) {
                return Ok((id, pass));
            }
        }
    }
}

fn ran_out(layout: &Layout) -> Box<Error> {
    Code::Exhausted.error(
        "snowflake layout has run out of time bits",
        format!(
            "Layout \"{layout}\" ends at {}.",
            show_moment(layout.runs_out_at())
        ),
        "Set distid.layout to one with more time bits whose IDs are larger, restart, and call \
         snowflake_accept_layout().",
    )
}
