//! What an administrator does to a tag's numbers, and sees of them.

use super::{Dispenser, Options, Range, Tag, reserve};
use crate::cluster::mailbox::Errand;
use crate::error::{Code, Result, quoted};
use crate::host::Host;
use crate::mark::{Mark, Reading};
use crate::table::Key;

#[derive(Debug, Default)]
pub struct Standing {
    pub next: Option<i64>,
    pub reserved_to: Option<i64>,
    pub step: u64,
    pub refills: u64,
    pub waits: u64,
}

/// For a transaction that is about to alter or drop a tag, and has shut out its refills.
pub fn cast_doubt(host: &impl Host, key: Key) {
    host.write(|state| {
        if let Some(row) = state.tags.row_of(key) {
            reserve::cast_doubt(&host.atomics().cursors[row].0);
        }
    })
}

impl<H: Host, T: Tag> Dispenser<'_, H, T> {
    /// Makes the tag's later numbers exceed `past`.
    pub fn advance(&self, past: i64) -> Result<()> {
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
            let reading = self.tag.mark().read()?;
            let highest = self
                .reconcile(reading, |reserve, _| reserve.highest)
                .min(max);
            let mark = past.max(highest).max(reading.value);
            if self.tag.is_global() {
                self.run_errand(Errand::Raise(self.request(&options, &reading, mark)))?;
            }
            self.update(|reserve, cursor| reserve.skip(cursor, past));
            self.set_mark(mark).map(drop)
        })
    }

    /// `count` durable numbers that this tag will never hand out.
    pub fn reserve(&self, count: u64) -> Result<Range> {
        self.set_aside(|options, reading, past| {
            let mut range = options.series.take(past, count);
            if self.tag.is_global() && range.is_some_and(|range| range.count() == count) {
                let errand = self.take_errand(options, reading, past, count);
                range = self
                    .run_errand(errand)?
                    .and_then(|range| range.clipped(options.series.max, count));
            }
            range
                .filter(|range| range.count() == count)
                .ok_or_else(|| options.series.ran_out(&self.tag.name()))
        })
    }

    /// Records the range that `choose` finds above its third argument. Draws resume above it, so
    /// that numbers keep ascending.
    pub(super) fn set_aside(
        &self,
        choose: impl FnOnce(&Options, &Reading, i64) -> Result<Range>,
    ) -> Result<Range> {
        self.tag.mark().locked(|| {
            let options = self.tag.options()?;
            let reading = self.tag.mark().read()?;
            let range = choose(
                &options,
                &reading,
                self.reconcile(reading, |reserve, _| reserve.highest),
            )?;
            self.set_mark(range.last.max(reading.value))?;
            self.update(|reserve, cursor| reserve.skip(cursor, range.last));
            Ok(range)
        })
    }

    /// Where the tag stands. Draws nothing, and changes nothing.
    pub fn standing(&self) -> Result<Standing> {
        let options = self.tag.options()?;
        let reading = self.tag.mark().read()?;
        let mut past = reading.value;
        let mut standing = Standing {
            reserved_to: reading.used.then_some(reading.value),
            step: options.step,
            ..Standing::default()
        };
        self.inspect(|reserve, cursor| {
            (standing.refills, standing.waits) = (reserve.refills, reserve.waits);
            if reserve.authorship.recognises(&reading) {
                standing.next = reserve.peek(cursor);
                standing.step = reserve.step().unwrap_or(0).max(options.step);
                past = reserve.highest;
            }
            past = past.max(reserve.highest);
        });
        if standing.next.is_none() && !self.tag.is_global() {
            standing.next = options.series.take(past, 1).map(|range| range.first);
        }
        Ok(standing)
    }
}
