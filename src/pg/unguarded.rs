//! PostgreSQL's functions without pgrx's guard, for a statement's check of its cached range.
//!
//! With many sessions that check runs on cold CPU caches, where the guards are a third of its cost.
//! An error here jumps over the Rust frames. So a caller must either have nothing to drop all the
//! way back to PostgreSQL, or go through [`guard`] with a closure that owns nothing and cannot
//! panic.

pub use pgrx::pg_sys::ffi::pg_guard_ffi_boundary as guard;
use pgrx::pg_sys::{BlockNumber, Buffer, ForkNumber, LOCKMODE, Oid, XLogRecPtr};

use super::compat::{BufferLock, FileLocator};

unsafe extern "C-unwind" {
    pub safe fn IsInParallelMode() -> bool;
    pub fn AcceptInvalidationMessages();
    pub fn LockRelationOid(relation: Oid, mode: LOCKMODE);
    pub fn ReadRecentBuffer(
        file: FileLocator,
        fork: ForkNumber::Type,
        block: BlockNumber,
        buffer: Buffer,
    ) -> bool;
    #[cfg_attr(feature = "pg19", link_name = "LockBufferInternal")]
    pub fn LockBuffer(buffer: Buffer, mode: BufferLock);
    pub fn BufferGetLSNAtomic(buffer: Buffer) -> XLogRecPtr;
    pub fn UnlockReleaseBuffer(buffer: Buffer);
}
