//! What a server asks of its coordinator, and what comes back.

use arrayvec::ArrayString;

use super::lease;
use crate::error::{Code, Error, quoted};
use crate::series::{Range, Series};
use crate::time::Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoordinatorKind {
    Postgres,
    Redis,
}

impl CoordinatorKind {
    /// Reads `distid.coordinator`; `None` if that is empty.
    pub fn of(address: &str) -> Option<Self> {
        let scheme = address
            .split_once("://")
            .map(|(scheme, _)| scheme.to_ascii_lowercase());
        match scheme.as_deref() {
            _ if address.is_empty() => None,
            Some(
                "redis" | "rediss" | "redis+unix" | "valkey" | "valkeys" | "valkey+unix" | "unix",
            ) => Some(Self::Redis),
            _ => Some(Self::Postgres),
        }
    }
}

/// What a server says about a global tag.
#[derive(Clone, Copy, Debug)]
pub struct TagRequest {
    /// 63 bytes of any encoding fit in three times as many of UTF-8.
    pub tag: ArrayString<189>,
    /// No range lies below its start. The stride counts only where the coordinator has no tag.
    pub series: Series,
    /// The server has used, or been told to skip, the numbers up to this one.
    pub above: i64,
    /// Whether the server has had a range of this tag before.
    pub drawn: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// Fetch up to this many numbers.
    Take(TagRequest, u64),
    /// Move the counter past the request's `above`.
    Raise(TagRequest),
}

impl Request {
    pub fn tag(&self) -> &TagRequest {
        let (Self::Take(tag, _) | Self::Raise(tag)) = self;
        tag
    }
}

#[derive(Clone, Debug)]
pub enum Call {
    Tag(Request),
    Lease(lease::Request),
    /// Gives back what lies from `at` on of the token's lease of `worker`.
    Release {
        token: u128,
        worker: u32,
        at: Micros,
    },
    /// Names all the fixed worker IDs in use, and doubles as the sign of life.
    Announce {
        token: u128,
        holder: String,
        workers: Vec<u32>,
    },
}

#[derive(Clone, Debug)]
pub enum Reply {
    Done,
    /// DDL on the coordinator has locked the tag. Nothing happened, and it is worth trying again.
    Busy,
    Range(Range),
    Lease {
        worker: u32,
        start: Micros,
        end: Micros,
    },
    /// The coordinator has no record of the lease that the server holds.
    UnknownLease,
    /// The announced worker IDs that are refused, each with its holder.
    Conflicts(Vec<(u32, String)>),
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// The call may or may not have happened, and is worth trying again.
    Unreachable(String),
    Refused(Box<Error>),
}

pub trait Coordinator {
    fn call(&mut self, call: Call) -> Result<Reply, Failure>;
}

pub fn went_backwards(tag: &str, next: i64, above: i64) -> Box<Error> {
    Code::NotReady.error(
        "the coordinator's counter went backwards",
        format!(
            "For tag {} it would give {next} next, but this server is past {above}.",
            quoted(tag)
        ),
        "Call segment_advance() with the highest reserved_to that segment_status shows on any \
         of the servers.",
    )
}

pub fn lost_tag(tag: &str) -> Box<Error> {
    Code::NotReady.error(
        format!("the coordinator has no counter for tag {}", quoted(tag)),
        "It was never created, or has been lost. Counting from zero could repeat numbers.",
        "Create the tag on a PostgreSQL coordinator. Then call segment_advance() here, with the \
         highest reserved_to of any server, or 0 for a new tag.",
    )
}
