//! Servers made of plain data: a clock, a write-ahead log, a file and shared memory each.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use shuttle::rand::{Rng, thread_rng};
use shuttle::sync::RwLock;

use crate::coordinator::{CoordinatorState, Link, client};
use crate::error::{Code, Result};
use crate::host::{Clock, Lock, Padded, Wait};
use crate::layout::{Layout, Tick};
use crate::mark::{Mark, MarkValue};
use crate::segment::{self, Options, Tag, TagRow};
use crate::series::Series;
use crate::snowflake::{self, Atomics, Database, Event, MarkFile, State};
use crate::table::Key;
use crate::time::{DAY, MILLISECOND, Micros, SECOND};

pub fn below(bound: i64) -> i64 {
    thread_rng().gen_range(0..bound)
}

pub fn one_in(odds: i64) -> bool {
    below(odds) == 0
}

/// What outlives a crash, or might.
#[derive(Default)]
struct Disk {
    log: Vec<(Key, i64)>,
    /// How much of the log is flushed, and how much the synchronous standby has.
    flushed: usize,
    confirmed: usize,
    /// The mark file as the operating system has it, and as it was last synced. Empty for none.
    file: Vec<u8>,
    synced_file: Vec<u8>,
    boots: u32,
    skew: Micros,
    starts: u32,
    failovers: u32,
}

/// Shuttle runs one session at a time, and none is switched out while it holds these locks.
pub struct Machine {
    time: Arc<Mutex<Micros>>,
    disk: Mutex<Disk>,
    memory: Mutex<Option<Arc<Memory>>>,
    tags: usize,
    has_standby: bool,
    /// One step in this many meets a fault.
    fault_odds: Option<i64>,
}

type ObjectLock = Arc<shuttle::sync::Mutex<()>>;

struct Memory {
    start: u32,
    atomics: &'static Atomics,
    snowflakes: RwLock<State>,
    cursors: &'static [Padded; 2],
    tags: RwLock<Vec<TagRow>>,
    coordinator: RwLock<CoordinatorState>,
    locks: Mutex<HashMap<(u32, u32), ObjectLock>>,
    /// What is to run after each early sync that has yet to end.
    syncs: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Crash {
    Process,
    PowerCut,
    Failover,
}

impl Machine {
    pub fn new(time: &Arc<Mutex<Micros>>, tags: usize, fault_odds: Option<i64>) -> Arc<Self> {
        let (disk, memory) = Default::default();
        Arc::new(Self {
            time: time.clone(),
            disk,
            memory,
            tags,
            has_standby: one_in(2),
            fault_odds,
        })
    }

    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.disk.lock()
    }

    pub fn connect(self: &Arc<Self>) -> Server {
        let start = self.disk().starts;
        let mut slot = self.memory.lock();
        let memory = slot
            .take()
            .filter(|memory| memory.start == start)
            .unwrap_or_else(|| {
                Arc::new(Memory {
                    start,
                    atomics: Box::leak(Box::default()),
                    snowflakes: RwLock::default(),
                    cursors: Box::leak(Box::default()),
                    tags: RwLock::new((0..self.tags).map(|_| TagRow::default()).collect()),
                    coordinator: RwLock::new(CoordinatorState::new(
                        (below(i64::MAX) as u128) << 32,
                    )),
                    locks: Mutex::default(),
                    syncs: Mutex::default(),
                })
            });
        *slot = Some(memory.clone());
        Server {
            machine: self.clone(),
            memory,
        }
    }

    /// Loses shared memory, and any part of the log that was not safe.
    fn crash(&self, crash: Crash) {
        let fail_over = crash == Crash::Failover && self.has_standby;
        let mut disk = self.disk();
        let safe = if fail_over {
            disk.confirmed
        } else {
            disk.flushed
        };
        let kept = safe + below((disk.log.len() - safe) as i64 + 1) as usize;
        disk.log.truncate(kept);
        disk.flushed = kept;
        disk.starts += 1;
        disk.skew -= below(3 * SECOND);
        if fail_over {
            (disk.file, disk.synced_file) = Default::default();
            disk.failovers += 1;
        } else if crash != Crash::Process {
            // Each sector that was not synced is kept, lost or torn.
            let Disk {
                file, synced_file, ..
            } = &mut *disk;
            for (new, old) in file.chunks_mut(512).zip(synced_file.chunks(512)) {
                let kept = [0, 512, below(100)][below(3) as usize] as usize;
                new[kept..].copy_from_slice(&old[kept..]);
            }
            synced_file.clone_from(file);
            disk.boots += 1;
        }
    }
}

/// A session's view of one run of a machine.
pub struct Server {
    machine: Arc<Machine>,
    memory: Arc<Memory>,
}

fn interrupted<T>() -> Result<T> {
    Err(Code::Unavailable.error("crashed or cancelled", "", ""))
}

impl Server {
    pub fn is_up(&self) -> bool {
        self.machine.disk().starts == self.memory.start
    }

    pub fn failovers(&self) -> u32 {
        self.machine.disk().failovers
    }

    pub fn pass_time(&self, span: Micros) {
        *self.machine.time.lock() += span;
        shuttle::thread::yield_now();
    }

    /// A point at which others run, time passes, and the machine may fail.
    pub fn step(&self) -> Result<()> {
        *self.machine.time.lock() += below(5 * MILLISECOND);
        shuttle::thread::sleep(std::time::Duration::ZERO);
        if self.is_up() && self.machine.fault_odds.is_some_and(one_in) {
            match below(6) {
                0 => self.machine.crash(Crash::Process),
                1 => self.machine.crash(Crash::PowerCut),
                2 => self.machine.crash(Crash::Failover),
                3 => self.machine.disk().skew -= below(3 * SECOND),
                _ => self.machine.disk().skew += below(4 * SECOND),
            }
        }
        self.end_a_sync();
        if self.is_up() { Ok(()) } else { interrupted() }
    }

    /// Early syncs end late, in any order, and some fail.
    fn end_a_sync(&self) {
        let mut syncs = self.memory.syncs.lock();
        if syncs.is_empty() || !self.is_up() || !one_in(6) {
            return;
        }
        let which = below(syncs.len() as i64) as usize;
        let done = syncs.swap_remove(which);
        drop(syncs);
        if !one_in(4) {
            self.sync_file();
            done();
        }
    }

    fn sync_file(&self) {
        let mut disk = self.machine.disk();
        disk.synced_file = disk.file.clone();
    }

    /// The first tick that the file would not cover after the worst power cut, which tears every
    /// sector that was written since the last sync.
    pub fn floor_after_power_cut(&self, layout: &Layout) -> Tick {
        let disk = self.machine.disk();
        let sectors = disk.file.chunks(512).zip(disk.synced_file.chunks(512));
        let whole = sectors.filter(|(new, old)| new == old).map(|(new, _)| new);
        let left = whole.collect::<Vec<_>>().concat();
        snowflake::floor_of_file(&left, None, layout).map_or(0, |(floor, _)| floor)
    }

    /// A step that a cancel may end too.
    fn wait(&self) -> Result<()> {
        self.step()?;
        if self.machine.fault_odds.is_some() && one_in(40) {
            interrupted()
        } else {
            Ok(())
        }
    }

    fn lock(&self, key: Key) -> ObjectLock {
        self.memory
            .locks
            .lock()
            .entry((key.database, key.sequence))
            .or_default()
            .clone()
    }
}

macro_rules! lock {
    ($state:ty, $field:ident) => {
        impl Lock<$state> for Server {
            fn read<R>(&self, look: impl FnOnce(&$state) -> R) -> R {
                look(&self.memory.$field.read().unwrap())
            }

            fn write<R>(&self, change: impl FnOnce(&mut $state) -> R) -> R {
                change(&mut self.memory.$field.write().unwrap())
            }
        }
    };
}
lock!(State, snowflakes);
lock!([TagRow], tags);
lock!(CoordinatorState, coordinator);

impl Link for Server {
    fn wake(&self) {}
}

impl snowflake::Host for Server {
    fn atomics(&self) -> &'static Atomics {
        self.memory.atomics
    }

    fn link(&self) -> &impl Link {
        self
    }

    fn note(&self, _: Event) {}
}

impl segment::Host for Server {
    fn cursor(&self, row: usize) -> &'static Padded {
        &self.memory.cursors[row]
    }

    fn link(&self) -> &impl Link {
        self
    }
}

impl client::Host for Server {
    fn last_tick(&self, worker: u32, layout: &Layout) -> Tick {
        self.memory.atomics.last_tick(worker, layout)
    }

    fn invalidate(&self) {
        self.memory.atomics.invalidate();
    }
}

impl Clock for Server {
    fn now(&self) -> Micros {
        DAY + self.steady() + self.machine.disk().skew
    }

    fn steady(&self) -> Micros {
        *self.machine.time.lock()
    }

    fn sleep(&self, span: Micros, _: Wait) -> Result<()> {
        self.pass_time(span.max(20 * MILLISECOND));
        self.wait()
    }
}

impl MarkFile for Server {
    fn with_file<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let lock = self.lock(Key {
            database: u32::MAX,
            sequence: 0,
        });
        let _held = lock.lock().unwrap();
        work()
    }

    fn read_file(&self) -> io::Result<Vec<u8>> {
        let file = Some(self.machine.disk().file.clone());
        file.filter(|file| !file.is_empty())
            .ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn replace_file(&self, contents: &[u8]) -> io::Result<()> {
        self.step().map_err(|_| io::Error::other("crashed"))?;
        let mut disk = self.machine.disk();
        (disk.file, disk.synced_file) = (contents.to_vec(), contents.to_vec());
        Ok(())
    }

    fn overwrite_file(&self, offset: usize, contents: &[u8], sync: bool) -> io::Result<()> {
        self.step().map_err(|_| io::Error::other("crashed"))?;
        self.machine.disk().file[offset..][..contents.len()].copy_from_slice(contents);
        self.step().map_err(|_| io::Error::other("crashed"))?;
        if sync {
            self.sync_file();
        }
        Ok(())
    }

    fn sync_file_later(&self, done: impl FnOnce() + Send + 'static) {
        self.memory.syncs.lock().push(Box::new(done));
    }

    fn boot_id(&self) -> Option<u128> {
        Some(u128::from(self.machine.disk().boots) + 1)
    }
}

/// A sequence: a database's snowflake mark, or a tag.
pub struct Sequence<'a> {
    pub server: &'a Server,
    pub key: Key,
    pub options: Options,
    pub global: bool,
}

pub fn snowflake_mark(server: &Server, database: u32) -> Sequence<'_> {
    let options = Options {
        series: Series {
            start: 0,
            stride: 1,
            max: i64::MAX,
        },
        step: 1,
    };
    Sequence {
        server,
        key: Key {
            database,
            sequence: 0,
        },
        options,
        global: false,
    }
}

/// Each tag has a series of its own, so that a number from another's window stands out.
pub fn tag(server: &Server, number: u32, global: bool) -> Sequence<'_> {
    let series = Series {
        start: number.into(),
        stride: 7,
        max: i64::MAX,
    };
    let options = Options {
        series,
        step: (number % 3 * 2 + 1).into(),
    };
    Sequence {
        server,
        key: Key {
            database: 0,
            sequence: number,
        },
        options,
        global,
    }
}

impl Sequence<'_> {
    /// The lowest value that a failover could leave; `None` if there is no standby.
    pub fn after_failover(&self) -> Option<i64> {
        let disk = self.server.machine.disk();
        let (confirmed, rest) = disk.log.split_at(disk.confirmed);
        let own = |&(key, value): &(Key, i64)| (key == self.key).then_some(value);
        let safe = confirmed.iter().rev().find_map(own).unwrap_or(-1);
        let lowest = rest.iter().filter_map(own).fold(safe, i64::min);
        self.server.machine.has_standby.then_some(lowest)
    }

    fn last_write(&self) -> MarkValue {
        let disk = self.server.machine.disk();
        match disk.log.iter().rposition(|(key, _)| *key == self.key) {
            Some(at) => MarkValue {
                value: disk.log[at].1,
                used: true,
                stamp: (0, at as u64 + 1),
            },
            None => MarkValue {
                value: self.options.series.start - 1,
                used: false,
                stamp: (0, 0),
            },
        }
    }
}

impl Mark for Sequence<'_> {
    fn key(&self) -> Key {
        self.key
    }

    fn read(&self) -> Result<MarkValue> {
        self.server.step().map(|()| self.last_write())
    }

    fn locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let lock = self.server.lock(self.key);
        let _held = lock.lock().unwrap();
        work()
    }

    fn try_locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        let lock = self.server.lock(self.key);
        lock.try_lock().ok().map(|_held| work()).transpose()
    }

    fn write(&self, value: i64) -> Result<MarkValue> {
        self.server.step()?;
        self.server.machine.disk().log.push((self.key, value));
        self.read()
    }

    fn flush(&self, written: &MarkValue) -> Result<()> {
        self.server.step()?;
        let mut disk = self.server.machine.disk();
        disk.flushed = disk.flushed.max(written.stamp.1 as usize);
        Ok(())
    }

    fn confirm(&self, written: &MarkValue, wait: bool) -> Result<bool> {
        if !self.server.machine.has_standby {
            return Ok(true);
        }
        self.flush(written)?;
        if !wait && one_in(2) {
            return Ok(false);
        }
        self.server.wait()?;
        let mut disk = self.server.machine.disk();
        disk.confirmed = disk.confirmed.max(written.stamp.1 as usize);
        Ok(true)
    }

    fn has_standbys(&self) -> bool {
        self.server.machine.has_standby
    }
}

impl Tag for Sequence<'_> {
    fn mark(&self) -> &impl Mark {
        self
    }

    fn name(&self) -> String {
        self.key.sequence.to_string()
    }

    fn is_global(&self) -> bool {
        self.global
    }

    fn options(&self) -> Result<Options> {
        Ok(self.options)
    }
}

/// Every simulated database keeps its one layout.
impl Database for Sequence<'_> {
    fn mark(&self) -> &impl Mark {
        self
    }

    fn stored_layout(&self) -> Result<Option<Layout>> {
        Ok(None)
    }

    fn retire_layout(&self, _: Layout, _: &Layout, _: i64, _: Micros) -> Result<()> {
        Ok(())
    }

    fn store_layout(&self, _: &Layout) -> Result<()> {
        Ok(())
    }
}
