//! Making an ID from fields that a user gives.

use super::{Fields, Layout};
use crate::error::{Code, Result};
use crate::time::{Micros, show_moment};

impl Layout {
    /// The ID of the tick in which `moment` lies.
    pub fn make(&self, moment: Micros, worker: i64, sequence: i64) -> Result<i64> {
        if !(self.epoch()..self.runs_out_at()).contains(&moment) {
            return Err(Code::BadArgument.error(
                "time is out of range for the snowflake layout",
                format!(
                    "The time is {}; layout \"{self}\" runs from {} until {}.",
                    show_moment(moment),
                    show_moment(self.epoch()),
                    show_moment(self.runs_out_at())
                ),
                "Choose a layout whose epoch is before the oldest row, before the first ID is issued.",
            ));
        }
        let field = |name: &str, value: i64, bits: u32, hint: &str| match value >> bits {
            0 => Ok(value as u32),
            _ => Err(Code::BadArgument.error(
                format!("{name} is out of range"),
                format!(
                    "The value is {value}; layout \"{self}\" allows 0 to {}.",
                    (1 << bits) - 1
                ),
                hint,
            )),
        };
        let for_worker = "Use a worker ID in that range which no server has.";
        let for_sequence = "Move the rows that do not fit into the next tick.";
        Ok(self.compose(Fields {
            tick: self.tick_at(moment),
            worker: field("worker ID", worker, self.widths().worker, for_worker)?,
            sequence: field("sequence", sequence, self.widths().sequence, for_sequence)?,
        }))
    }
}
