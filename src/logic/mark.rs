//! Marks: durable numbers at or above everything that was handed out.

use crate::error::Result;
use crate::table::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Nothing above this has been handed out.
    pub value: i64,
    /// False until the first write.
    pub used: bool,
    /// Names the write that left the value. A restore may write the very value that we wrote, and
    /// bring rows that use up our whole range, so the value alone does not tell.
    pub stamp: (u32, u64),
}

pub trait Mark {
    fn key(&self) -> Key;
    fn read(&self) -> Result<Reading>;

    /// Runs `work` as the mark's only writer.
    fn locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R>;
    /// As [`Self::locked`], but gives `None` where that would wait.
    fn try_locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<Option<R>>;

    /// Sets the value, which a crash may yet undo.
    fn write(&self, value: i64) -> Result<Reading>;
    /// Returns once neither a crash nor a synchronous failover can undo `written`.
    fn secure(&self, written: &Reading) -> Result<()>;
}

/// Tells a mark that this run of the server knows from one that somebody else has moved.
#[derive(Clone, Copy, Debug, Default)]
pub struct Authorship {
    known: Option<Reading>,
    /// A value on its way into the mark, so that readers need not queue behind its writer.
    writing: Option<i64>,
}

impl Authorship {
    pub fn recognises(&self, reading: &Reading) -> bool {
        self.known == Some(*reading) || self.writing == Some(reading.value)
    }

    /// For the holder of the mark's lock: takes note of `reading`, and says if it is news.
    pub(crate) fn adopt(&mut self, reading: Reading) -> bool {
        self.writing = None;
        self.known.replace(reading) != Some(reading)
    }
}

/// Reads the mark until `lookup` recognises it, or it stops changing. Another session may write
/// between the two steps, and that is no reason to wait for its lock.
pub(crate) fn recognised<R>(
    mark: &impl Mark,
    lookup: impl Fn(&Reading) -> Option<R>,
) -> Result<Option<R>> {
    let mut previous = None;
    for _ in 0..4 {
        let reading = mark.read()?;
        let found = lookup(&reading);
        if found.is_some() || previous.replace(reading) == Some(reading) {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Sets a locked mark durably. `record` applies a change to its [`Authorship`] in shared memory.
pub(crate) fn set(
    mark: &impl Mark,
    value: i64,
    record: impl Fn(&dyn Fn(&mut Authorship)),
) -> Result<Reading> {
    record(&|authorship| authorship.writing = Some(value));
    let written = mark.write(value)?;
    // Any other value is a restore's, which the next reader must find unknown.
    let known = Some(written).filter(|written| written.value == value);
    record(&|authorship| {
        *authorship = Authorship {
            known,
            writing: None,
        }
    });
    mark.secure(&written)?;
    Ok(Reading { value, ..written })
}
