//! What the rules need from the server they run in.

use crate::error::Result;
use crate::shared::{Atomics, State};
use crate::time::Micros;

/// What a session waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Clock,
    Standby,
    Coordinator,
}

/// Something for the statistics or the log.
pub enum Event {
    /// A snowflake call slept, once or more.
    Waited,
    ClockRefused,
    /// The layout runs out at this moment, which is within a year. Sent once per start.
    LastYear(Micros),
}

/// Any method that may wait may also end the call by unwinding, as a cancel does. Shared state
/// must therefore be sound before each such step.
pub trait Host {
    fn atomics(&self) -> &Atomics;
    fn read<R>(&self, look: impl FnOnce(&State) -> R) -> R;
    fn write<R>(&self, change: impl FnOnce(&mut State) -> R) -> R;

    /// The wall clock, which may jump.
    fn now(&self) -> Micros;
    /// A clock that never jumps, the same for all sessions.
    fn steady(&self) -> Micros;
    fn sleep(&self, span: Micros, wait: Wait) -> Result<()>;
    fn note(&self, event: Event);

    /// Wakes the process that talks to the coordinator.
    fn wake_courier(&self);
}

pub const FILE_NAME: &str = "distid.mark";

/// The server's own file, which outlives crashes and belongs to no database.
pub trait DataFile {
    /// Runs `work` while no other session may touch the file.
    fn with_file<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R>;
    /// `None` if there is no file.
    fn read_file(&self) -> std::io::Result<Option<Vec<u8>>>;
    /// Replaces the file atomically and durably.
    fn replace_file(&self, contents: &[u8]) -> std::io::Result<()>;
}
