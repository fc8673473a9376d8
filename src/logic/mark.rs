//! A mark is a high-water mark: a stored number at or above everything that was handed out.

use crate::error::Result;
use crate::table::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MarkValue {
    /// Nothing above this has been handed out.
    pub value: i64,
    /// False until the first write.
    pub used: bool,
    /// The file and WAL position of the write. A restore may write the very value that we wrote,
    /// and bring rows that use up our whole range, so the value alone does not show who wrote it.
    pub stamp: (u32, u64),
}

pub trait Mark {
    fn key(&self) -> Key;
    fn read(&self) -> Result<MarkValue>;

    /// Runs `work` as the mark's only writer.
    fn locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R>;
    /// As [`Self::locked`], but gives `None` where that would wait.
    fn try_locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<Option<R>>;

    /// Sets the value, which a crash may yet undo.
    fn write(&self, value: i64) -> Result<MarkValue>;
    /// Returns once a crash cannot undo `written`.
    fn flush(&self, written: &MarkValue) -> Result<()>;
    /// Whether the synchronous standbys, if there are any, have `written`. With `wait`, returns
    /// only when they do.
    fn confirm(&self, written: &MarkValue, wait: bool) -> Result<bool>;
    /// Whether there are synchronous standbys to confirm a write, and they are connected.
    fn has_standbys(&self) -> bool;

    /// Returns once neither a crash nor a synchronous failover can undo `written`.
    fn secure(&self, written: &MarkValue) -> Result<()> {
        self.flush(written)?;
        self.confirm(written, true).map(drop)
    }
}

/// Tells a value that this run of the server has seen from one that somebody else has written.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastWrite {
    known: Option<MarkValue>,
    /// A value that is being written, so that readers need not queue behind its writer.
    writing: Option<i64>,
}

impl LastWrite {
    pub fn recognises(&self, mark: &MarkValue) -> bool {
        self.known == Some(*mark) || self.writing == Some(mark.value)
    }

    /// For the holder of the mark's lock: records `mark`, and says if somebody else wrote it.
    pub(crate) fn adopt(&mut self, mark: MarkValue) -> bool {
        self.writing = None;
        self.known.replace(mark) != Some(mark)
    }
}

/// Reads the mark until `lookup` recognises it, or it stops changing. Another session may write
/// between the two steps, and that is no reason to wait for its lock.
pub(crate) fn recognised<R>(
    mark: &impl Mark,
    lookup: impl Fn(&MarkValue) -> Option<R>,
) -> Result<Option<R>> {
    let mut previous = None;
    for _ in 0..4 {
        let value = mark.read()?;
        let found = lookup(&value);
        if found.is_some() || previous.replace(value) == Some(value) {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Writes a locked mark. `record` applies a change to its [`LastWrite`] in shared memory.
pub(crate) fn write(
    mark: &impl Mark,
    value: i64,
    record: impl Fn(&dyn Fn(&mut LastWrite)),
) -> Result<MarkValue> {
    record(&|last| last.writing = Some(value));
    let written = mark.write(value)?;
    // Any other value is a restore's, which the next reader must find unknown.
    let known = Some(written).filter(|written| written.value == value);
    record(&|last| (last.known, last.writing) = (known, None));
    Ok(MarkValue { value, ..written })
}
