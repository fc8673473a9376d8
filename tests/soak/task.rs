//! What a client draws, where, and what it may expect.

use std::sync::Arc;

use parking_lot::Mutex;
use support::postgres::{Config, Error};

/// Stands for the SQLSTATE of an error that has none.
const NO_CONNECTION: &str = "no connection";

pub fn sqlstate(error: &Error) -> &str {
    error.code().map_or(NO_CONNECTION, |code| code.code())
}

/// Whether the server was down, or going down or coming up.
pub fn is_outage(sqlstate: &str) -> bool {
    matches!(sqlstate, NO_CONNECTION | "57P01" | "57P02" | "57P03")
}

/// Where a site's primary is at present.
pub type Address = Arc<Mutex<Config>>;

#[derive(Clone)]
pub struct Task {
    pub kind: Kind,
    pub site: usize,
    pub database: &'static str,
    pub address: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    FixedSnowflake,
    SharedSnowflake,
    LeasedSnowflake,
    /// On a copy that still has its source's worker ID.
    InheritedSnowflake,
    /// On a copy that was given another.
    CopySnowflake,
    LocalTag,
    GlobalTag,
}

/// IDs of which no two may be equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Snowflakes,
    LocalTag { site: usize },
    GlobalTag,
}

impl Task {
    pub fn space(&self) -> Space {
        match self.kind {
            Kind::LocalTag => Space::LocalTag { site: self.site },
            Kind::GlobalTag => Space::GlobalTag,
            _ => Space::Snowflakes,
        }
    }
}

impl Kind {
    pub fn call(self) -> &'static str {
        match self {
            Self::LocalTag => "segment_next('local')",
            Self::GlobalTag => "segment_next('global')",
            _ => "snowflake_next()",
        }
    }

    pub fn is_snowflake(self) -> bool {
        !matches!(self, Self::LocalTag | Self::GlobalTag)
    }

    pub fn needs_coordinator(self) -> bool {
        matches!(self, Self::LeasedSnowflake | Self::GlobalTag)
    }

    /// Whether one of the faults explains this error.
    pub fn may_fail_with(self, sqlstate: &str) -> bool {
        match sqlstate {
            "55000" => self == Self::InheritedSnowflake,
            "58000" => self.is_snowflake(),
            "53000" => self.needs_coordinator(),
            _ => is_outage(sqlstate),
        }
    }

    /// Order is promised per worker ID, and a lease may move to another.
    pub fn must_ascend(self, before: i64, after: i64) -> bool {
        const WORKER_BITS: i64 = 1023 << 12;
        self != Self::LeasedSnowflake || (before ^ after) & WORKER_BITS == 0
    }
}
