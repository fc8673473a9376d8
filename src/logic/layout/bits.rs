//! The fields of a layout, and the arithmetic that follows from them.

use crate::error::{Code, Result};
use crate::time::{MILLISECOND, Micros};

/// A count of a layout's ticks since its epoch.
pub type Tick = u64;

/// A valid layout: the private fields keep every other one out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(super) epoch_ms: i64,
    pub(super) tick_ms: i64,
    pub(super) time: u32,
    pub(super) worker: u32,
    pub(super) sequence: u32,
    pub(super) datacenter: u32,
    pub(super) worker_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fields {
    pub tick: Tick,
    pub worker: u32,
    pub sequence: u32,
}

/// The bit counts of a layout, for display.
pub struct Widths {
    pub time: u32,
    pub worker: u32,
    pub sequence: u32,
    pub datacenter: u32,
    pub worker_last: bool,
}

const fn mask(bits: u32) -> u64 {
    (1 << bits) - 1
}

impl Layout {
    #[inline]
    pub fn epoch(&self) -> Micros {
        self.epoch_ms * MILLISECOND
    }

    #[inline]
    pub fn tick_length(&self) -> Micros {
        self.tick_ms * MILLISECOND
    }

    pub fn widths(&self) -> Widths {
        Widths {
            time: self.time,
            worker: self.worker,
            sequence: self.sequence,
            datacenter: self.datacenter,
            worker_last: self.worker_last,
        }
    }

    #[inline]
    pub fn sequence_bits(&self) -> u32 {
        self.sequence
    }

    pub fn workers(&self) -> u32 {
        1 << self.worker
    }

    /// What one worker ID can sustain.
    pub fn ids_per_second(&self) -> i64 {
        (1 << self.sequence) * (1000 / self.tick_ms)
    }

    /// The first tick that the time bits cannot hold.
    pub fn end(&self) -> Tick {
        1 << self.time
    }

    pub fn runs_out_at(&self) -> Micros {
        self.start_of(self.end())
    }

    /// The tick in which `moment` lies; 0 before the epoch.
    pub fn tick_at(&self, moment: Micros) -> Tick {
        (moment.saturating_sub(self.epoch()).max(0) / self.tick_length()) as Tick
    }

    /// The first tick that starts at or after `moment`.
    pub fn tick_from(&self, moment: Micros) -> Tick {
        if moment <= self.epoch() {
            return 0;
        }
        moment
            .abs_diff(self.epoch())
            .div_ceil(self.tick_length() as u64)
    }

    /// When `tick` starts, or `Micros::MAX` if that is later than any timestamp.
    #[inline]
    pub fn start_of(&self, tick: Tick) -> Micros {
        let moment = i128::from(tick) * i128::from(self.tick_length()) + i128::from(self.epoch());
        moment.try_into().unwrap_or(Micros::MAX)
    }

    #[inline]
    pub fn compose(&self, fields: Fields) -> i64 {
        let (worker, sequence) = (u64::from(fields.worker), u64::from(fields.sequence));
        let low = if self.worker_last {
            sequence << self.worker | worker
        } else {
            worker << self.sequence | sequence
        };
        (fields.tick << self.time_shift() | low) as i64
    }

    #[inline]
    pub fn decode(&self, id: i64) -> Result<Fields> {
        let bits = id as u64;
        let tick = bits >> self.time_shift();
        if tick >= self.end() {
            return Err(self.foreign(id));
        }
        let (worker, sequence) = if self.worker_last {
            (bits, bits >> self.worker)
        } else {
            (bits >> self.sequence, bits)
        };
        Ok(Fields {
            tick,
            worker: (worker & mask(self.worker)) as u32,
            sequence: (sequence & mask(self.sequence)) as u32,
        })
    }

    #[inline]
    pub fn time_of(&self, id: i64) -> Result<Micros> {
        match self.start_of(self.decode(id)?.tick) {
            Micros::MAX => Err(Code::BadArgument.error(
                "time of snowflake ID is out of range",
                format!("Under layout \"{self}\", {id} lies beyond the last timestamp."),
                "Decode the ID with the layout that issued it.",
            )),
            moment => Ok(moment),
        }
    }

    #[cold]
    fn foreign(&self, id: i64) -> Box<crate::error::Error> {
        Code::BadArgument.error(
            "snowflake ID is out of range",
            format!(
                "The value is {id}; IDs of layout \"{self}\" run from 0 to {}.",
                self.last_id_before(self.end())
            ),
            "Check that the value is a snowflake, and of this layout.",
        )
    }

    /// The datacenter and machine of a worker ID, where the layout has that split.
    pub fn split(&self, worker: u32) -> Option<(u32, u32)> {
        let machine_bits = self.worker - self.datacenter;
        (self.datacenter > 0).then(|| (worker >> machine_bits, worker & mask(machine_bits) as u32))
    }

    /// The lowest ID whose time is at or after `moment`, or the largest bigint if there is none.
    pub fn lowest_id_at(&self, moment: Micros) -> i64 {
        match self.tick_from(moment) {
            tick if tick < self.end() && moment != Micros::MAX => {
                (tick << self.time_shift()) as i64
            }
            _ => i64::MAX,
        }
    }

    /// The mark that covers every tick below `limit`.
    pub fn last_id_before(&self, limit: Tick) -> i64 {
        ((limit.min(self.end()) << self.time_shift()) as i64).wrapping_sub(1)
    }

    /// The first tick whose IDs all exceed `mark`, which may come from any layout.
    pub fn tick_above(&self, mark: i64) -> Tick {
        u64::try_from(mark).map_or(0, |mark| (mark >> self.time_shift()) + 1)
    }

    #[inline]
    fn time_shift(&self) -> u32 {
        self.worker + self.sequence
    }

    /// The two numbers that a database stores. They end up in dumps, so this is a storage format:
    /// the epoch in Unix milliseconds, and decimal digits `KKKK TT WW SS DD L` for the tick in
    /// milliseconds, the time, worker, sequence and datacenter bits, and `worker_last`.
    pub fn to_stored(&self) -> (i64, i64) {
        let digits = [self.time, self.worker, self.sequence, self.datacenter]
            .into_iter()
            .fold(self.tick_ms, |digits, bits| digits * 100 + i64::from(bits));
        (self.epoch_ms, digits * 10 + i64::from(self.worker_last))
    }

    pub fn from_stored(epoch_ms: i64, digits: i64) -> Option<Self> {
        let pair = |scale: i64| u32::try_from(digits / scale % 100).ok();
        let layout = Self {
            epoch_ms,
            tick_ms: digits / 1_000_000_000,
            time: pair(10_000_000)?,
            worker: pair(100_000)?,
            sequence: pair(1_000)?,
            datacenter: pair(10)?,
            worker_last: digits % 10 == 1,
        };
        (layout.flaw().is_none() && layout.to_stored().1 == digits).then_some(layout)
    }

    /// Whether these are this layout's two numbers after something added the same amount to both,
    /// as a tool does that advances every sequence of a database.
    pub fn is_shifted_to(&self, epoch_ms: i64, digits: i64) -> bool {
        let own = self.to_stored();
        digits != own.1 && epoch_ms.wrapping_sub(own.0) == digits.wrapping_sub(own.1)
    }

    /// What is wrong with these values, if anything.
    pub(super) fn flaw(&self) -> Option<String> {
        const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800_000..253_402_200_000_000;
        let &Self {
            time,
            worker,
            sequence,
            datacenter,
            ..
        } = self;
        Some(if !YEARS_1_TO_9999.contains(&self.epoch_ms) {
            "The epoch must lie in the years 1 to 9999.".to_owned()
        } else if ![1, 10, 100, 1000].contains(&self.tick_ms) {
            format!(
                "tick={}ms is not one of 1ms, 10ms, 100ms and 1s.",
                self.tick_ms
            )
        } else if time == 0 {
            "time=0 leaves no bits for the time.".to_owned()
        } else if worker > 30 {
            format!("worker={worker} is more than 30 bits.")
        } else if sequence > 30 {
            format!("sequence={sequence} is more than 30 bits.")
        } else if time > 63 - worker - sequence {
            format!("time={time}, worker={worker} and sequence={sequence} are more than 63 bits.")
        } else if datacenter > worker {
            format!("datacenter={datacenter} is more than worker={worker}, of which it is a part.")
        } else {
            return None;
        })
    }
}
