//! Sessions that stay connected and keep drawing IDs while a test does something to their server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use postgres::Client;

use crate::eventually;

const PAUSE: Duration = Duration::from_millis(10);

/// What one session has received.
#[derive(Default)]
struct Tally {
    ids: Vec<i64>,
    failures: usize,
}

#[derive(Default)]
struct Progress {
    tally: Mutex<Tally>,
    stop: AtomicBool,
}

impl Progress {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock()
    }
}

pub struct Load {
    sessions: Vec<(Arc<Progress>, JoinHandle<()>)>,
}

impl Load {
    /// Stands for a lost connection in a list of SQLSTATEs. That session then draws no more.
    pub const DISCONNECTED: &str = "disconnected";

    /// Repeats `sql`, whose rows are IDs, in each session. Only these SQLSTATEs may come up.
    pub fn start(
        sessions: impl IntoIterator<Item = Client>,
        sql: &str,
        allowed: &'static [&'static str],
    ) -> Self {
        let start = |session| {
            let (progress, sql) = (Arc::<Progress>::default(), sql.to_owned());
            let shared = progress.clone();
            let thread = thread::spawn(move || repeat(session, &sql, allowed, &shared));
            (progress, thread)
        };
        let sessions = sessions.into_iter().map(start).collect();
        Self { sessions }
    }

    /// Waits until each session has received IDs from a statement that began after this call.
    #[track_caller]
    pub fn await_ids(&self) {
        for _ in 0..2 {
            self.await_more("each session draws", |tally| tally.ids.len());
        }
    }

    /// Waits until each session has had a further error.
    #[track_caller]
    pub fn await_failures(&self) {
        self.await_more("each session fails", |tally| tally.failures);
    }

    #[track_caller]
    fn await_more(&self, what: &str, count: fn(&Tally) -> usize) {
        let counts = self.sessions.iter().map(|(it, _)| count(&it.tally()));
        for (before, (progress, thread)) in counts.collect::<Vec<_>>().iter().zip(&self.sessions) {
            eventually(what, || {
                let ended = thread.is_finished();
                let more = count(&progress.tally()) > *before;
                assert!(more || !ended, "a session has ended before {what}");
                more
            });
        }
    }

    /// All IDs so far, one session's after another's.
    pub fn ids(&self) -> Vec<i64> {
        let ids = self.sessions.iter().map(|(it, _)| it.tally().ids.clone());
        ids.flatten().collect()
    }

    /// Stops the sessions, and returns each one's IDs in the order received.
    #[track_caller]
    pub fn finish(mut self) -> Vec<Vec<i64>> {
        self.stop();
        let mut ids = Vec::new();
        for (progress, thread) in self.sessions.drain(..) {
            thread.join().expect("a session of the load");
            ids.push(std::mem::take(&mut progress.tally().ids));
        }
        ids
    }

    fn stop(&self) {
        for (progress, _) in &self.sessions {
            progress.stop.store(true, SeqCst);
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop();
    }
}

fn repeat(mut session: Client, sql: &str, allowed: &[&str], progress: &Progress) {
    while !progress.stop.load(SeqCst) {
        match session.query(sql, &[]) {
            Ok(rows) => (progress.tally().ids).extend(rows.iter().map(|row| row.get::<_, i64>(0))),
            Err(error) => {
                let code = match error.as_db_error() {
                    Some(error) if error.severity() == "ERROR" => error.code().code(),
                    _ => Load::DISCONNECTED,
                };
                assert!(allowed.contains(&code), "{sql}\n{code} {error:?}");
                progress.tally().failures += 1;
                if code == Load::DISCONNECTED {
                    return;
                }
            }
        }
        thread::sleep(PAUSE);
    }
}
