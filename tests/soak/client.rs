//! A client that draws one kind of ID from one database, and reconnects for as long as it takes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;
use support::postgres::{self, NoTls};

use crate::findings::findings;
use crate::task::Task;

pub const APPLICATION: &str = "soak";

/// What becomes of the transaction that draws.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Commit,
    RollBack,
    StayOpen,
}

pub struct Session {
    task: Task,
    connection: Option<postgres::Client>,
    /// A database's mark keeps the order across crashes and failovers, so this outlasts connections.
    last: Option<i64>,
    received: Arc<AtomicU64>,
}

impl Session {
    pub fn new(task: Task) -> Self {
        Self {
            task,
            connection: None,
            last: None,
            received: Arc::default(),
        }
    }

    /// Draws `count` IDs in one statement, adds the outcome to the findings, and says if all went well.
    pub fn draw(&mut self, count: u64, ending: Ending) -> bool {
        if !findings().admit(self.task.kind, count) {
            return false;
        }
        let Err(error) = self.try_draw(count, ending) else {
            return true;
        };
        findings().note_error(&self.task, &error);
        self.connection
            .take_if(|connection| connection.batch_execute("ROLLBACK").is_err());
        false
    }

    fn try_draw(&mut self, count: u64, ending: Ending) -> Result<(), postgres::Error> {
        let task = &self.task;
        let connection = match &mut self.connection {
            Some(connection) => connection,
            None => {
                let mut config = task.address.lock().clone();
                config.dbname(task.database).application_name(APPLICATION);
                self.connection.insert(config.connect(NoTls)?)
            }
        };
        if ending != Ending::Commit {
            connection.batch_execute("BEGIN")?;
        }
        // In FROM, generate_series would first store all its rows.
        let (call, rows) = (task.kind.call(), format!("generate_series(1, {count})"));
        let sql = format!("SELECT ARRAY(SELECT {call} FROM (SELECT {rows}) AS rows)");
        let ids: Vec<i64> = connection.query_one(&sql, &[])?.get(0);
        let falls = ids.iter().filter(|&&id| {
            let last = self.last.replace(id);
            last.is_some_and(|last| id <= last && task.kind.must_ascend(last, id))
        });
        let out_of_order = falls.count() as u64;
        findings().receive(task, &ids, out_of_order);
        self.received.fetch_add(ids.len() as u64, Relaxed);
        if ending == Ending::RollBack {
            connection.batch_execute("ROLLBACK")?;
        }
        Ok(())
    }
}

/// A thread that draws in a [`Session`], at random.
pub struct Client {
    pub task: Task,
    received: Arc<AtomicU64>,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Client {
    pub fn spawn(task: Task, largest_batch: u64, mut random: Rng) -> Self {
        let (mut session, stop) = (Session::new(task.clone()), Arc::<AtomicBool>::default());
        let (received, stopped) = (session.received.clone(), stop.clone());
        let thread = thread::spawn(move || {
            while !stopped.load(Relaxed) {
                let count = 1 << random.u32(0..=largest_batch.ilog2());
                session.draw(count, [Ending::Commit, Ending::RollBack][random.usize(..2)]);
                thread::sleep(Duration::from_millis(random.u64(0..200)));
            }
        });
        Self {
            task,
            received,
            stop,
            thread,
        }
    }

    pub fn received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    pub fn stop_all(clients: Vec<Self>) {
        for client in &clients {
            client.stop.store(true, Relaxed);
        }
        for client in clients {
            client.thread.join().expect("a client's thread");
        }
    }
}
