//! A statement that runs while the test goes on.

use std::thread::{self, JoinHandle};

use postgres::{Client, Error, Row};

use crate::{Server, Sql, eventually};

pub struct Pending {
    /// The backend that runs it.
    pub pid: i32,
    thread: JoinHandle<(Client, Result<Vec<Row>, Error>)>,
}

impl Pending {
    pub fn start(mut session: Client, sql: &str) -> Self {
        let (pid, sql) = (session.pid(), sql.to_owned());
        let thread = thread::spawn(move || {
            let result = session.query(&sql, &[]);
            (session, result)
        });
        Self { pid, thread }
    }

    /// Returns once the statement sleeps on a wait event of this type. It must not end first.
    #[track_caller]
    pub fn waiting(server: &Server, session: Client, sql: &str, wait_event_type: &str) -> Self {
        let pending = Self::start(session, sql);
        if !pending.comes_to_wait(server, wait_event_type) {
            panic!("{sql}\ndid not wait: {:?}", pending.finish().1);
        }
        pending
    }

    /// True once the statement sleeps on a wait event of this type, and false if it ends instead.
    #[track_caller]
    pub fn comes_to_wait(&self, server: &Server, wait_event_type: &str) -> bool {
        let waits = format!(
            "SELECT EXISTS (SELECT FROM pg_stat_activity
                            WHERE pid = {} AND wait_event_type = '{wait_event_type}')",
            self.pid
        );
        let mut observer = server.connect();
        eventually("the statement waits or ends", || {
            self.thread.is_finished() || observer.one(&waits)
        });
        !self.thread.is_finished()
    }

    /// Cancels it until it ends, since PostgreSQL takes a cancel that coincides with a lock timeout
    /// for that timeout. Gives the session back.
    #[track_caller]
    pub fn cancel(self, server: &Server) -> Client {
        let mut admin = server.connect();
        eventually("the statement gives in to a cancel", || {
            admin.run(&format!("SELECT pg_cancel_backend({})", self.pid));
            self.thread.is_finished()
        });
        self.fails("57014")
    }

    /// Waits for the end, and gives the session back.
    #[track_caller]
    pub fn finish(self) -> (Client, Result<Vec<Row>, Error>) {
        eventually("the statement ends", || self.thread.is_finished());
        self.thread.join().expect("the statement's thread")
    }

    /// Waits for the end, and gives the bigint that the statement selected.
    #[track_caller]
    pub fn id(self) -> Result<i64, Error> {
        self.finish().1.map(|rows| rows[0].get(0))
    }

    /// Expects the statement to end with this SQLSTATE, and gives the session back.
    #[track_caller]
    pub fn fails(self, sqlstate: &str) -> Client {
        let (session, result) = self.finish();
        let code = result.as_ref().err().and_then(Error::code);
        assert_eq!(code.map(|code| code.code()), Some(sqlstate), "{result:?}");
        session
    }
}
