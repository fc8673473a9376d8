//! Requests about global tags, and their answers. Each tag has at most one, and only the holder
//! of its mark's lock posts or collects it. Losing one wastes a range and nothing more.

use super::TagRequest;
use crate::error::StoredError;
use crate::segment::Range;
use crate::shared::Arena;
use crate::table::{Key, Row, Table};
use crate::time::{Micros, SECOND};

#[derive(Clone, Copy, Debug)]
pub enum Errand {
    /// Fetch up to this many numbers.
    Take(TagRequest, u64),
    /// Move the counter past the request's `above`.
    Raise(TagRequest),
}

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
struct Letter {
    /// Keeps the answer to a replaced errand from being taken for this one's.
    serial: u64,
    posted: Micros,
    /// The steady time after which nobody wants it sent.
    expires: Micros,
    errand: Option<Errand>,
    answer: Answer,
}

pub struct Mailbox {
    letters: Table<Letter>,
    serial: u64,
}

impl Mailbox {
    pub(crate) const ROW_BYTES: usize = size_of::<Row<Letter>>();

    pub(crate) fn new(arena: &mut impl Arena, capacity: usize) -> Self {
        Self {
            letters: Table::new(arena.slice(capacity)),
            serial: 0,
        }
    }

    pub(crate) fn post(&mut self, key: Key, errand: Errand, now: Micros, expires: Micros) {
        let spare = |_, old: &mut Letter| old.errand.is_some() || now - old.posted < SECOND;
        let row = self
            .letters
            .row_of(key)
            .unwrap_or_else(|| self.letters.claim(key, spare));
        self.serial += 1;
        self.letters[row] = Letter {
            serial: self.serial,
            posted: now,
            expires,
            errand: Some(errand),
            answer: Answer::Pending,
        };
    }

    pub(crate) fn prolong(&mut self, key: Key, expires: Micros) {
        if let Some(letter) = self.letters.get_mut(key) {
            letter.expires = expires;
        }
    }

    /// A range is given out once. A refusal stays, for all the sessions that wait on it.
    pub(crate) fn answer(&mut self, key: Key) -> Answer {
        let answer = self
            .letters
            .get(key)
            .map_or(Answer::Absent, |letter| letter.answer);
        if matches!(answer, Answer::Range(_) | Answer::Raised) {
            self.letters.remove(key);
        }
        answer
    }

    /// The errand that has waited longest, with what [`Self::deliver`] needs to find it again.
    pub(super) fn oldest(&self) -> Option<(Key, u64, Errand)> {
        let open = self
            .letters
            .iter()
            .filter(|(_, letter)| letter.errand.is_some());
        let (key, letter) = open.min_by_key(|(_, letter)| letter.serial)?;
        Some((key, letter.serial, letter.errand?))
    }

    /// The oldest errand that has not expired. Those before it are thrown away.
    pub(super) fn next(&mut self, now: Micros) -> Option<(Key, u64, Errand)> {
        loop {
            let oldest @ (key, ..) = self.oldest()?;
            if self.letters.get(key)?.expires >= now {
                return Some(oldest);
            }
            self.letters.remove(key);
        }
    }

    pub(super) fn deliver(&mut self, key: Key, serial: u64, answer: Answer) {
        if let Some(letter) = self
            .letters
            .get_mut(key)
            .filter(|letter| letter.serial == serial)
        {
            (letter.errand, letter.answer) = (None, answer);
        }
    }

    /// Sends an errand that failed to the back of the queue, so that it holds up no other tag.
    pub(super) fn defer(&mut self, key: Key, serial: u64) {
        if let Some(letter) = self
            .letters
            .get_mut(key)
            .filter(|letter| letter.serial == serial)
        {
            self.serial += 1;
            letter.serial = self.serial;
        }
    }
}
