//! What the sessions of a server share about snowflakes, and what they need from the server.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use crate::coordinator::Link;
use crate::error::Result;
use crate::host::{AtomicU64, Clock, Lock, Padded};
use crate::layout::{Layout, Tick};
use crate::mark::LastWrite;
use crate::table::Row;
use crate::time::Micros;

// Tiny in the simulation, so that sharing and eviction are the rule there.
const WORKERS: usize = if cfg!(test) { 4 } else { 1024 };
const DATABASES: usize = if cfg!(test) { 2 } else { 1024 };

pub const FILE_NAME: &str = "distid.mark";

pub trait Host: Clock + MarkFile + Lock<State> {
    fn atomics(&self) -> &'static Atomics;
    fn link(&self) -> &impl Link;
    fn note(&self, event: Event);
}

/// The server's own file, which outlives crashes and belongs to no database.
pub trait MarkFile {
    /// Runs `work` while no other session may touch the file.
    fn with_file<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R>;
    fn read_file(&self) -> io::Result<Vec<u8>>;
    /// Replaces the file atomically and durably.
    fn replace_file(&self, contents: &[u8]) -> io::Result<()>;
    /// Writes in place. Unless `sync` makes it durable, a power cut may lose or tear the write.
    fn overwrite_file(&self, offset: usize, contents: &[u8], sync: bool) -> io::Result<()>;
    /// Begins to sync the file, and returns at once. `done` runs if and when that succeeds.
    fn sync_file_later(&self, done: impl FnOnce() + Send + 'static);
    /// Changes whenever the operating system starts; `None` if it is not known.
    fn boot_id(&self) -> Option<u128>;
}

/// Something for the statistics or the log.
pub enum Event {
    /// A call slept, once or more.
    Waited,
    ClockRefused,
    /// The layout runs out at this moment, which is within a year. Sent once per start.
    LastYear(Micros),
}

/// The state that needs no lock.
pub struct Atomics {
    /// Rises whenever the ranges that sessions have cached may no longer hold.
    shared_version: Padded,
    /// Random for each run of the server. It decides where in a tick the sequence numbers start.
    pub(super) seed: u64,
    /// Rises before the last positions are lowered.
    pub(super) resets: AtomicU64,
    /// How many early syncs of the file have begun, and the number of the latest that succeeded.
    pub(super) syncs_begun: AtomicU64,
    pub(super) sync_done: AtomicU64,
    /// The position of each worker ID's last snowflake: its tick and counter in one number.
    /// Worker IDs beyond the array's length share an element.
    pub(super) last_positions: [Padded; WORKERS],
}

impl Default for Atomics {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Atomics {
    pub fn new(seed: u64) -> Self {
        Self {
            shared_version: Padded::default(),
            seed,
            resets: AtomicU64::default(),
            syncs_begun: AtomicU64::default(),
            sync_done: AtomicU64::default(),
            last_positions: std::array::from_fn(|_| Padded::default()),
        }
    }

    pub(super) fn last_position(&self, worker: u32) -> &AtomicU64 {
        &self.last_positions[worker as usize % WORKERS].0
    }

    /// No ID of `worker` has a later tick.
    pub fn last_tick(&self, worker: u32, layout: &Layout) -> Tick {
        self.last_position(worker).load(SeqCst) >> layout.sequence_bits()
    }

    #[inline]
    pub(super) fn shared_version(&self) -> u64 {
        self.shared_version.0.load(SeqCst)
    }

    /// Ends every session's cached ranges.
    pub fn invalidate(&self) {
        self.shared_version.0.fetch_add(1, SeqCst);
    }
}

pub struct State {
    /// The layout of this run of the server, from its first use on.
    pub layout: Option<Layout>,
    pub(super) databases: [Row<Reservation>; DATABASES],
    /// `None` until the file has been read.
    pub(super) file: Option<FileState>,
    pub(super) warned_of_end: bool,
}

impl Default for State {
    fn default() -> Self {
        Self {
            layout: None,
            databases: std::array::from_fn(|_| Row::default()),
            file: None,
            warned_of_end: false,
        }
    }
}

/// The ticks that a database may use: from `floor` up to, and without, `limit`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reservation {
    pub last_write: LastWrite,
    pub floor: Tick,
    pub limit: Tick,
    /// A limit that is in the mark, but that the synchronous standbys may not have yet.
    pub unconfirmed: Tick,
    /// The highest ID that was reserved, or found in the mark, in this run. The mark must not fall
    /// below it.
    pub highest: i64,
    /// How long the last two extensions took.
    pub latencies: [Micros; 2],
    pub extended_lately: bool,
}

/// The limits in the file. Each is the first tick that it does not cover.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FileState {
    /// Earlier runs of the server issued nothing from this tick on.
    pub floor: Tick,
    /// Whether that floor is a synced limit, which may lie seconds ahead of a healthy clock.
    pub floor_is_synced: bool,
    pub exact: Tick,
    pub synced: Tick,
    /// The slot that may be overwritten; `None` until this run has written the whole file.
    pub spare_slot: Option<usize>,
    /// The number of an early sync, and the synced limit that the spare slot has for it.
    pub early_sync: Option<(u64, Tick)>,
}
