//! What every feature needs from the server that it runs in.

// Under test, every atomic operation is a point at which shuttle may switch sessions.
#[cfg(test)]
pub use shuttle::sync::atomic::AtomicU64;
#[cfg(not(test))]
pub use std::sync::atomic::AtomicU64;

use crate::error::Result;
use crate::time::Micros;

/// An atomic on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
pub struct Padded(pub(crate) AtomicU64);

/// What a session waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Clock,
    Standby,
    Coordinator,
}

pub trait Clock {
    /// The wall clock, which may jump.
    fn now(&self) -> Micros;
    /// A clock that never jumps, the same for all sessions.
    fn steady(&self) -> Micros;
    /// A cancel ends this, or any other wait, by unwinding. Shared state must be sound before it.
    fn sleep(&self, span: Micros, wait: Wait) -> Result<()>;
}

/// Shared state behind a short lock, under which nothing may wait, flush or run SQL. A crash
/// loses the state, which is safe because IDs are reserved on disk before it allows them.
pub trait Lock<T: ?Sized> {
    fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R;
    fn write<R>(&self, change: impl FnOnce(&mut T) -> R) -> R;
}
