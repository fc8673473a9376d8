//! A client that draws one kind of ID from one database, and reconnects for as long as it takes.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;
use support::postgres::{self, Config, NoTls};

use crate::ledger::Ledger;

pub const APPLICATION: &str = "soak";

/// Where a site's primary is at present.
pub type Address = Arc<Mutex<Config>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    FixedSnowflake,
    SharedSnowflake,
    LeasedSnowflake,
    LocalTag,
    GlobalTag,
}

impl Kind {
    /// The call, and the base 2 logarithm of its largest batch. Under libfaketime a snowflake
    /// costs many times what a tag's number does.
    fn call(self) -> (&'static str, u32) {
        match self {
            Self::LocalTag => ("segment_next('local')", 16),
            Self::GlobalTag => ("segment_next('global')", 16),
            _ => ("snowflake_next()", 12),
        }
    }

    /// Whether one of the faults explains this error.
    fn may_fail_with(self, sqlstate: &str) -> bool {
        match sqlstate {
            NO_CONNECTION | "57P01" | "57P02" | "57P03" => true,
            "58000" => !matches!(self, Self::LocalTag | Self::GlobalTag),
            "53000" => matches!(self, Self::LeasedSnowflake | Self::GlobalTag),
            _ => false,
        }
    }

    /// Order is promised per worker ID, and a lease may move to another.
    fn must_ascend(self, before: i64, after: i64) -> bool {
        const WORKER_BITS: i64 = 1023 << 12;
        self != Self::LeasedSnowflake || (before ^ after) & WORKER_BITS == 0
    }
}

const NO_CONNECTION: &str = "no connection";

#[derive(Clone)]
pub struct Task {
    pub kind: Kind,
    pub site: usize,
    pub database: &'static str,
    pub address: Address,
}

#[derive(Default)]
pub struct Findings {
    pub ledger: Ledger,
    pub out_of_order: u64,
    /// By SQLSTATE.
    pub errors: BTreeMap<String, u64>,
    /// The first error of each SQLSTATE that no fault explains.
    pub surprises: BTreeMap<String, String>,
    last: Option<i64>,
}

#[derive(Default)]
struct Progress {
    received: AtomicU64,
    stop: AtomicBool,
}

pub struct Client {
    pub task: Task,
    progress: Arc<Progress>,
    thread: JoinHandle<Findings>,
}

impl Client {
    pub fn spawn(task: Task, random: Rng) -> Self {
        let progress = Arc::<Progress>::default();
        let (its_task, its_progress) = (task.clone(), progress.clone());
        let thread = thread::spawn(move || work(&its_task, &its_progress, random));
        Self {
            task,
            progress,
            thread,
        }
    }

    pub fn received(&self) -> u64 {
        self.progress.received.load(Relaxed)
    }

    /// Stops the client, and returns how many IDs it received and what it found.
    pub fn finish(self) -> (u64, Findings) {
        self.progress.stop.store(true, Relaxed);
        let findings = self.thread.join().expect("a client's thread");
        (self.progress.received.load(Relaxed), findings)
    }
}

fn work(task: &Task, progress: &Progress, mut random: Rng) -> Findings {
    let (call, largest) = task.kind.call();
    let (mut findings, mut session) = (Findings::default(), None);
    while !progress.stop.load(Relaxed) {
        let count = 1 << random.u32(0..=largest);
        let sql = format!("SELECT ARRAY(SELECT {call} FROM generate_series(1, {count}))");
        let mut receive = |ids: Vec<i64>| {
            findings.receive(task.kind, &ids);
            progress.received.fetch_add(ids.len() as u64, Relaxed);
        };
        if let Err(error) = draw(task, &mut session, &sql, random.bool(), &mut receive) {
            findings.note(task.kind, &error);
            session.take_if(|session| session.batch_execute("").is_err());
        }
        thread::sleep(Duration::from_millis(random.u64(0..200)));
    }
    findings
}

fn draw(
    task: &Task,
    session: &mut Option<postgres::Client>,
    sql: &str,
    roll_back: bool,
    receive: &mut impl FnMut(Vec<i64>),
) -> Result<(), postgres::Error> {
    let session = match session {
        Some(session) => session,
        None => {
            let mut config = task.address.lock().expect("the address").clone();
            config.dbname(task.database).application_name(APPLICATION);
            session.insert(config.connect(NoTls)?)
        }
    };
    if roll_back {
        let mut transaction = session.transaction()?;
        receive(transaction.query_one(sql, &[])?.get(0));
        transaction.rollback()
    } else {
        session.query_one(sql, &[]).map(|row| receive(row.get(0)))
    }
}

impl Findings {
    /// A database's mark keeps the order across crashes and failovers too, so `last` stays.
    fn receive(&mut self, kind: Kind, ids: &[i64]) {
        self.ledger.record(ids);
        for &id in ids {
            let last = self.last.replace(id);
            let fell = last.is_some_and(|last| id <= last && kind.must_ascend(last, id));
            self.out_of_order += u64::from(fell);
        }
    }

    fn note(&mut self, kind: Kind, error: &postgres::Error) {
        let sqlstate = error.code().map_or(NO_CONNECTION, |code| code.code());
        *self.errors.entry(sqlstate.to_owned()).or_default() += 1;
        if let Some(error) = error.as_db_error()
            && !kind.may_fail_with(sqlstate)
        {
            let first = self.surprises.entry(sqlstate.to_owned());
            first.or_insert_with(|| format!("{kind:?}: {sqlstate} {error}"));
        }
    }
}
