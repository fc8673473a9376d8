//! The numbers that a tag may give, and ranges of them.

use crate::error::{Code, Error, quoted};

/// `start`, `start + stride`, and so on, up to `max`. The stride is positive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Series {
    pub start: i64,
    pub stride: i64,
    pub max: i64,
}

/// `first`, `first + stride`, and so on, up to and with `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub first: i64,
    pub last: i64,
    pub stride: i64,
}

impl Series {
    /// The first `count` numbers above `past`, or as many as there are.
    pub fn take(&self, past: i64, count: u64) -> Option<Range> {
        let (start, stride, max) = (self.start as i128, self.stride as i128, self.max as i128);
        let passed = if past < self.start {
            0
        } else {
            (past as i128 - start) / stride + 1
        };
        let first = start + passed * stride;
        if first > max || count == 0 {
            return None;
        }
        let last = first + ((max - first) / stride).min(count as i128 - 1) * stride;
        Some(Range {
            first: first as i64,
            last: last as i64,
            stride: self.stride,
        })
    }

    pub fn ran_out(&self, tag: &str) -> Box<Error> {
        Code::Exhausted.error(
            format!("tag {} has run out of numbers", quoted(tag)),
            format!(
                "Too few of its numbers remain up to its max_id, {}.",
                self.max
            ),
            "Raise max_id with segment_alter(), if the columns that take the numbers allow it.",
        )
    }
}

impl Range {
    pub fn count(&self) -> u64 {
        (self.last.abs_diff(self.first) / self.stride as u64).saturating_add(1)
    }

    /// The first `count` numbers of the range that are at most `max`.
    pub fn clipped(&self, max: i64, count: u64) -> Option<Range> {
        Series {
            start: self.first,
            stride: self.stride,
            max: self.last.min(max),
        }
        .take(self.first.checked_sub(1)?, count)
    }
}
