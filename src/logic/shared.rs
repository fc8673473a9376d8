//! What the sessions of one server share.
//!
//! None of it survives a crash, and none of it needs to: whatever it allows is covered by a
//! durable mark first. [`Atomics`] is touched without a lock. [`State`] is guarded by one short
//! lock, under which nothing waits, flushes or runs SQL.

use std::sync::atomic::Ordering::SeqCst;

use crate::AtomicU64;
use crate::cluster::mailbox::Mailbox;
use crate::cluster::member::Member;
use crate::segment::Reserve;
use crate::snowflake::{Cover, FileState};
use crate::table::{Row, Table};

/// An atomic on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
pub struct Word(pub(crate) AtomicU64);

pub struct Atomics {
    /// Rises whenever what sessions remember about snowflakes may no longer hold.
    generation: Word,
    /// The place of each worker ID's last snowflake. Their number is a power of two, and worker
    /// IDs beyond it share.
    words: &'static [Word],
    /// The next ticket of each row of [`State::tags`].
    pub(crate) cursors: &'static [Word],
}

impl Atomics {
    pub(crate) fn word(&self, worker: u32) -> &'static AtomicU64 {
        &self.words[worker as usize & (self.words.len() - 1)].0
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &'static AtomicU64> {
        self.words.iter().map(|word| &word.0)
    }

    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation.0.load(SeqCst)
    }

    /// Sends every session's next snowflake down the slow path.
    pub fn revoke_passes(&self) {
        self.generation.0.fetch_add(1, SeqCst);
    }
}

pub struct State {
    pub(crate) databases: Table<Cover>,
    pub(crate) tags: Table<Reserve>,
    /// `None` until the data-directory file has been read.
    pub(crate) file: Option<FileState>,
    pub(crate) warned_of_end: bool,
    pub(crate) mailbox: Mailbox,
    pub member: Member,
}

/// How many of each thing a server has room for.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub words: usize,
    pub databases: usize,
    pub tags: usize,
    pub requests: usize,
}

/// Memory that every session sees at the same address, and that is never given back.
pub trait Arena {
    fn slice<T: Default>(&mut self, length: usize) -> &'static mut [T];
}

impl Capacity {
    /// The bytes that [`Self::build`] takes from an arena, before alignment.
    pub fn bytes(&self) -> usize {
        (self.words + self.tags) * size_of::<Word>()
            + self.databases * size_of::<Row<Cover>>()
            + self.tags * size_of::<Row<Reserve>>()
            + self.requests * Mailbox::ROW_BYTES
    }

    /// `token` must be random: it is this run's identity before a coordinator.
    pub fn build(&self, arena: &mut impl Arena, token: u128) -> (Atomics, State) {
        let atomics = Atomics {
            generation: Word::default(),
            words: arena.slice(self.words.next_power_of_two()),
            cursors: arena.slice(self.tags),
        };
        let state = State {
            databases: Table::new(arena.slice(self.databases)),
            tags: Table::new(arena.slice(self.tags)),
            file: None,
            warned_of_end: false,
            mailbox: Mailbox::new(arena, self.requests),
            member: Member::new(token),
        };
        (atomics, state)
    }
}
