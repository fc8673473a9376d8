//! A connection to the coordinator, kept on a thread of its own.
//!
//! Name lookup and libpq's walk through a list of hosts block, and no signal ends them. So the
//! worker hands each call to the thread, and can walk away from it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use distid_logic::coordinator::{Call, Coordinator, Failure, Reply};

use crate::pg::process;

/// The longest that a connection, or the answer to a call, may take.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub const CALL_TIMEOUT: Duration = Duration::from_secs(4);
/// A thread that has not answered by now is stuck beyond its own timeouts, and is replaced.
const GIVE_UP: Duration = Duration::from_secs(60);
const LOOK_UP_EVERY: Duration = Duration::from_millis(20);
const QUIET: Duration = Duration::from_millis(200);

pub type Outcome<T = Reply> = Result<T, Failure>;

pub trait Connection: Coordinator {
    /// Whether to hang up between calls.
    fn is_brief(&self) -> bool {
        false
    }
}

type Connect = dyn Fn() -> Outcome<Box<dyn Connection>> + Send + Sync;
type Job = (Call, Sender<Outcome>);

pub struct IoThread {
    connect: Arc<Connect>,
    jobs: Option<Sender<Job>>,
    /// The last failure that was logged, so that an outage takes one line.
    logged: Option<String>,
}

impl IoThread {
    pub fn new(connect: impl Fn() -> Outcome<Box<dyn Connection>> + Send + Sync + 'static) -> Self {
        Self {
            connect: Arc::new(connect),
            jobs: None,
            logged: None,
        }
    }

    fn send(&mut self, call: Call) -> Outcome<Receiver<Outcome>> {
        let jobs = match self.jobs.take() {
            Some(jobs) => jobs,
            None => {
                let ((jobs, inbox), connect) = (mpsc::channel(), self.connect.clone());
                process::spawn_thread(move || serve(&*connect, &inbox)).map_err(|cause| {
                    Failure::Unreachable(format!("could not start a thread: {cause}"))
                })?;
                jobs
            }
        };
        let (answer, answers) = mpsc::channel();
        self.jobs = jobs.send((call, answer)).is_ok().then_some(jobs);
        Ok(answers)
    }

    fn exchange(&mut self, call: Call) -> Outcome {
        let (answers, began) = (self.send(call)?, Instant::now());
        while !process::shutdown_is_pending() {
            match answers.recv_timeout(LOOK_UP_EVERY) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if began.elapsed() < GIVE_UP => {
                    process::exit_if_orphaned()
                }
                Err(_) => {
                    self.jobs = None;
                    return Err(Failure::Unreachable("the connection is stuck".to_owned()));
                }
            }
        }
        Err(Failure::Unreachable(
            "the server is shutting down".to_owned(),
        ))
    }

    /// One more call while the server shuts down, whose outcome does not matter.
    pub fn last_call(&mut self, call: Call, patience: Duration) {
        if let Ok(answers) = self.send(call) {
            drop(answers.recv_timeout(patience));
        }
    }
}

impl Coordinator for IoThread {
    fn call(&mut self, call: Call) -> Outcome {
        let outcome = self.exchange(call);
        let failure = match &outcome {
            Err(Failure::Unreachable(cause)) => Some(cause.clone()),
            _ => None,
        };
        match (
            &failure,
            failure != self.logged && !process::shutdown_is_pending(),
        ) {
            (Some(cause), true) => pgrx::log!("distid cannot reach the coordinator: {cause}"),
            (None, true) => pgrx::log!("distid has reached the coordinator again"),
            (_, false) => {}
        }
        self.logged = failure;
        outcome
    }
}

fn serve(connect: &Connect, inbox: &Receiver<Job>) {
    let mut kept: Option<Box<dyn Connection>> = None;
    loop {
        let job = match &kept {
            Some(connection) if connection.is_brief() => inbox.recv_timeout(QUIET).ok(),
            _ => inbox.recv().ok(),
        };
        let Some((call, answer)) = job else {
            if kept.take().is_none() {
                return;
            }
            continue;
        };
        let outcome = kept
            .take()
            .map_or_else(connect, Ok)
            .and_then(|mut connection| {
                let outcome = connection.call(call);
                kept = (!matches!(outcome, Err(Failure::Unreachable(_)))).then_some(connection);
                outcome
            });
        drop(answer.send(outcome));
    }
}
