//! Servers made of plain data: a clock, a write-ahead log, a file and shared memory each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use shuttle::rand::{Rng, thread_rng};

use crate::error::{Code, Result};
use crate::host::{DataFile, Event, Host, Wait};
use crate::layout::Layout;
use crate::mark::{Mark, Reading};
use crate::segment::{Options, Tag};
use crate::shared::{Arena, Atomics, Capacity, State};
use crate::snowflake::Database;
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
    file: Option<Vec<u8>>,
    skew: Micros,
    starts: u32,
    failovers: u32,
}

/// Shuttle runs one session at a time, and none is switched out while it holds these locks.
pub struct Machine {
    time: Arc<Mutex<Micros>>,
    disk: Mutex<Disk>,
    memory: Mutex<Option<Arc<Memory>>>,
    capacity: Capacity,
    /// One step in this many meets a fault.
    fault_odds: Option<i64>,
}

type Turn = Arc<shuttle::sync::Mutex<()>>;

struct Memory {
    start: u32,
    atomics: Atomics,
    state: shuttle::sync::RwLock<State>,
    turns: Mutex<HashMap<(u32, u32), Turn>>,
}

struct Heap;

impl Arena for Heap {
    fn slice<T: Default>(&mut self, length: usize) -> &'static mut [T] {
        Box::leak((0..length).map(|_| T::default()).collect())
    }
}

impl Machine {
    pub fn new(
        time: &Arc<Mutex<Micros>>,
        capacity: Capacity,
        fault_odds: Option<i64>,
    ) -> Arc<Self> {
        let (disk, memory) = Default::default();
        Arc::new(Self {
            time: time.clone(),
            disk,
            memory,
            capacity,
            fault_odds,
        })
    }

    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.disk.lock().unwrap()
    }

    pub fn connect(self: &Arc<Self>) -> Server {
        let start = self.disk().starts;
        let mut slot = self.memory.lock().unwrap();
        let memory = slot
            .take()
            .filter(|memory| memory.start == start)
            .unwrap_or_else(|| {
                let (atomics, state) = self
                    .capacity
                    .build(&mut Heap, (below(i64::MAX) as u128) << 32);
                Arc::new(Memory {
                    start,
                    atomics,
                    state: shuttle::sync::RwLock::new(state),
                    turns: Mutex::default(),
                })
            });
        *slot = Some(memory.clone());
        Server {
            machine: self.clone(),
            memory,
        }
    }

    /// Loses shared memory, and any part of the log that was not safe.
    pub fn crash(&self, fail_over: bool) {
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
            disk.file = None;
            disk.failovers += 1;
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
        *self.machine.time.lock().unwrap() += span;
        shuttle::thread::yield_now();
    }

    /// A point at which others run, time passes, and the machine may fail.
    pub fn step(&self) -> Result<()> {
        *self.machine.time.lock().unwrap() += below(5 * MILLISECOND);
        shuttle::thread::sleep(std::time::Duration::ZERO);
        if self.is_up() && self.machine.fault_odds.is_some_and(one_in) {
            match below(6) {
                0 | 1 => self.machine.crash(false),
                2 => self.machine.crash(true),
                3 => self.machine.disk().skew -= below(3 * SECOND),
                _ => self.machine.disk().skew += below(4 * SECOND),
            }
        }
        if self.is_up() { Ok(()) } else { interrupted() }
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

    fn turn(&self, key: Key) -> Turn {
        self.memory
            .turns
            .lock()
            .unwrap()
            .entry((key.database, key.sequence))
            .or_default()
            .clone()
    }
}

impl Host for Server {
    fn atomics(&self) -> &Atomics {
        &self.memory.atomics
    }

    fn read<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        look(&self.memory.state.read().unwrap())
    }

    fn write<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        change(&mut self.memory.state.write().unwrap())
    }

    fn now(&self) -> Micros {
        DAY + self.steady() + self.machine.disk().skew
    }

    fn steady(&self) -> Micros {
        *self.machine.time.lock().unwrap()
    }

    fn sleep(&self, span: Micros, _: Wait) -> Result<()> {
        self.pass_time(span.max(20 * MILLISECOND));
        self.wait()
    }

    fn note(&self, _: Event) {}

    fn wake_courier(&self) {}
}

impl DataFile for Server {
    fn with_file<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let turn = self.turn(Key {
            database: u32::MAX,
            sequence: 0,
        });
        let _held = turn.lock().unwrap();
        work()
    }

    fn read_file(&self) -> std::io::Result<Option<Vec<u8>>> {
        Ok(self.machine.disk().file.clone())
    }

    fn replace_file(&self, contents: &[u8]) -> std::io::Result<()> {
        self.step().map_err(|_| std::io::Error::other("crashed"))?;
        self.machine.disk().file = Some(contents.to_vec());
        Ok(())
    }
}

/// A sequence: a database's snowflake mark, or a tag.
pub struct Sequence<'a> {
    pub server: &'a Server,
    pub key: Key,
    pub options: Options,
    pub global: bool,
}

impl Sequence<'_> {
    fn last_write(&self) -> Reading {
        let disk = self.server.machine.disk();
        match disk.log.iter().rposition(|(key, _)| *key == self.key) {
            Some(at) => Reading {
                value: disk.log[at].1,
                used: true,
                stamp: (0, at as u64 + 1),
            },
            None => Reading {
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

    fn read(&self) -> Result<Reading> {
        self.server.step().map(|()| self.last_write())
    }

    fn locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let turn = self.server.turn(self.key);
        let _held = turn.lock().unwrap();
        work()
    }

    fn try_locked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        let turn = self.server.turn(self.key);
        turn.try_lock().ok().map(|_held| work()).transpose()
    }

    fn write(&self, value: i64) -> Result<Reading> {
        self.server.step()?;
        self.server.machine.disk().log.push((self.key, value));
        self.read()
    }

    fn secure(&self, written: &Reading) -> Result<()> {
        let position = written.stamp.1 as usize;
        let raise = |mark: &mut usize| *mark = position.max(*mark);
        self.server.step()?;
        raise(&mut self.server.machine.disk().flushed);
        self.server.wait()?;
        raise(&mut self.server.machine.disk().confirmed);
        Ok(())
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

    fn store_layout(&self, _: &Layout) -> Result<()> {
        Ok(())
    }
}
