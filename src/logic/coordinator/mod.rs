//! Servers that share a coordinator.
//!
//! Sessions never talk to it. They leave what they need in the [`CoordinatorState`], and one
//! [`Client`] per server makes the calls. [`lease`] is the coordinator's side of leased worker IDs.

pub mod client;
pub mod lease;
mod protocol;
mod queue;
mod state;
mod usage;

pub use protocol::{
    Call, Coordinator, CoordinatorKind, Failure, Reply, Request, TagRequest, lost_tag,
    went_backwards,
};
pub(crate) use queue::Answer;
pub use state::{CoordinatorState, Link, Span};
pub(crate) use state::{POLL, ask_for_lease};
pub use usage::{RECHECK, Usage};
