//! Requests about global tags, and their answers. Each tag has at most one, and only the holder
//! of its mark's lock posts or collects it. Losing one wastes a range and nothing more.

use super::protocol::Request;
use crate::error::StoredError;
use crate::series::{Range, Series};
use crate::table::{Key, Row, Table};
use crate::time::{Micros, SECOND};

#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::large_enum_variant, reason = "shared memory can hold no box")]
pub enum Answer {
    #[default]
    Absent,
    Pending,
    Range(Range),
    Raised,
    /// With the steady time at which it came.
    Refused(StoredError, Micros),
}

#[derive(Default)]
struct Entry {
    /// Keeps the answer to a replaced request from being taken for this one's.
    serial: u64,
    posted: Micros,
    /// The steady time after which nobody wants it sent.
    expires: Micros,
    /// `None` once it is answered.
    request: Option<Request>,
    series: Option<Series>,
    answer: Answer,
}

pub struct RequestQueue {
    entries: [Row<Entry>; if cfg!(test) { 2 } else { 256 }],
    serial: u64,
}

impl RequestQueue {
    pub(super) fn new() -> Self {
        Self {
            entries: std::array::from_fn(|_| Row::default()),
            serial: 0,
        }
    }

    pub(crate) fn post(&mut self, key: Key, request: Request, now: Micros, expires: Micros) {
        let keep = |_, old: &mut Entry| old.request.is_some() || now - old.posted < SECOND;
        let row = self
            .entries
            .row_of(key)
            .unwrap_or_else(|| self.entries.insert(key, keep));
        self.serial += 1;
        self.entries[row].value = Entry {
            serial: self.serial,
            posted: now,
            expires,
            request: Some(request),
            series: Some(request.tag().series),
            answer: Answer::Pending,
        };
    }

    pub(crate) fn prolong(&mut self, key: Key, expires: Micros) {
        if let Some(entry) = self.entries.find_mut(key) {
            entry.expires = expires;
        }
    }

    /// A range is given out once. A refusal stays, for all the sessions that wait on it.
    /// What was asked before the tag was altered to `series` does not count.
    pub(crate) fn answer(&mut self, key: Key, series: Series) -> Answer {
        let entry = self
            .entries
            .find(key)
            .filter(|entry| entry.series == Some(series));
        let answer = entry.map_or(Answer::Absent, |entry| entry.answer);
        if matches!(answer, Answer::Range(_) | Answer::Raised) {
            self.entries.remove(key);
        }
        answer
    }

    /// The request that has waited longest, with what [`Self::deliver`] needs to find it again.
    pub(super) fn oldest(&self) -> Option<(Key, u64, Request)> {
        let open = self
            .entries
            .iter()
            .filter_map(Row::entry)
            .filter(|(_, entry)| entry.request.is_some());
        let (key, entry) = open.min_by_key(|(_, entry)| entry.serial)?;
        Some((key, entry.serial, entry.request?))
    }

    /// The oldest request that has not expired. Those before it are thrown away.
    pub(super) fn next(&mut self, now: Micros) -> Option<(Key, u64, Request)> {
        loop {
            let oldest @ (key, ..) = self.oldest()?;
            if self.entries.find(key)?.expires >= now {
                return Some(oldest);
            }
            self.entries.remove(key);
        }
    }

    pub(super) fn deliver(&mut self, key: Key, serial: u64, answer: Answer) {
        if let Some(entry) = self
            .entries
            .find_mut(key)
            .filter(|entry| entry.serial == serial)
        {
            (entry.request, entry.answer) = (None, answer);
        }
    }

    /// Sends a request that failed to the back of the queue, so that it holds up no other tag.
    pub(super) fn defer(&mut self, key: Key, serial: u64) {
        if let Some(entry) = self
            .entries
            .find_mut(key)
            .filter(|entry| entry.serial == serial)
        {
            self.serial += 1;
            entry.serial = self.serial;
        }
    }
}
