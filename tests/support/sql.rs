//! Short ways to run SQL and to expect its errors.

use std::fmt::Debug;
use std::sync::Arc;

use parking_lot::Mutex;
use postgres::error::DbError;
use postgres::types::FromSqlOwned;
use postgres::{Client, SimpleQueryMessage};

use crate::eventually;

/// An SQL expression for the kilobytes of memory that the backend shares with no other process.
pub const PRIVATE_KB: &str =
    r"substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::bigint";

/// Turns `standard_conforming_strings` off where that is possible: before PostgreSQL 19.
pub const LEGACY_STRINGS: &str = "SELECT set_config('standard_conforming_strings', 'off', false)
                                  WHERE current_setting('server_version_num')::int < 190000";

pub trait Sql {
    /// Runs one or more statements.
    fn run(&mut self, sql: &str);

    /// The first column of the only row.
    fn one<T: FromSqlOwned>(&mut self, sql: &str) -> T;

    /// The first column of every row.
    fn column<T: FromSqlOwned>(&mut self, sql: &str) -> Vec<T>;

    /// The rows as `psql -At` prints them: `|` between columns, and nothing for NULL.
    fn text(&mut self, sql: &str) -> String;

    /// Expects an error of distid's: this SQLSTATE, with a detail and a hint.
    fn error(&mut self, sql: &str, sqlstate: &str) -> DbError;

    /// Expects an error that PostgreSQL itself raises, which may lack detail and hint.
    fn pg_error(&mut self, sql: &str, sqlstate: &str) -> DbError;

    /// Repeats a query until it returns true.
    fn wait_until(&mut self, sql: &str);

    /// The process ID of this session's backend.
    fn pid(&mut self) -> i32 {
        self.one("SELECT pg_backend_pid()")
    }
}

impl Sql for Client {
    #[track_caller]
    fn run(&mut self, sql: &str) {
        expect_success(self.batch_execute(sql), sql);
    }

    #[track_caller]
    fn one<T: FromSqlOwned>(&mut self, sql: &str) -> T {
        expect_success(self.query_one(sql, &[]), sql).get(0)
    }

    #[track_caller]
    fn column<T: FromSqlOwned>(&mut self, sql: &str) -> Vec<T> {
        let rows = expect_success(self.query(sql, &[]), sql);
        rows.iter().map(|row| row.get(0)).collect()
    }

    #[track_caller]
    fn text(&mut self, sql: &str) -> String {
        let mut lines = Vec::new();
        for message in expect_success(self.simple_query(sql), sql) {
            if let SimpleQueryMessage::Row(row) = message {
                let cells: Vec<_> = (0..row.len()).map(|i| row.get(i).unwrap_or("")).collect();
                lines.push(cells.join("|"));
            }
        }
        lines.join("\n")
    }

    #[track_caller]
    fn error(&mut self, sql: &str, sqlstate: &str) -> DbError {
        let error = self.pg_error(sql, sqlstate);
        assert_explained(&error);
        error
    }

    #[track_caller]
    fn pg_error(&mut self, sql: &str, sqlstate: &str) -> DbError {
        expect_failure(self.batch_execute(sql), sqlstate, sql)
    }

    #[track_caller]
    fn wait_until(&mut self, sql: &str) {
        eventually(sql, || self.column::<Option<bool>>(sql) == [Some(true)]);
    }
}

/// Creates the collation `caseless`, which ignores case. Only a server with ICU can have one, so on
/// any other it is merely a collation that is not the default.
pub fn create_caseless_collation(session: &mut Client, language: &str) {
    let has_icu = "SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu')";
    let definition = if session.one(has_icu) {
        format!("(provider = icu, locale = '{language}-u-ks-level2', deterministic = false)")
    } else {
        eprintln!("This server has no ICU: the collation does not ignore case.");
        r#"FROM "POSIX""#.into()
    };
    session.run(&format!("CREATE COLLATION caseless {definition}"));
}

/// As [`Sql::error`], for a result that the test already has.
#[track_caller]
pub fn assert_our_error<T: Debug>(result: Result<T, postgres::Error>, sqlstate: &str) -> DbError {
    let error = expect_failure(result, sqlstate, "the call");
    assert_explained(&error);
    error
}

/// Asserts that a text, or an error with its detail and hint, mentions each of `parts`.
#[track_caller]
pub fn assert_contains(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[track_caller]
fn expect_success<T>(result: Result<T, postgres::Error>, sql: &str) -> T {
    match result {
        Ok(value) => value,
        Err(error) => match error.as_db_error() {
            Some(error) => panic!("{sql}\n{} {error}", error.code().code()),
            None => panic!("{sql}\n{error:?}"),
        },
    }
}

#[track_caller]
fn expect_failure<T: Debug>(result: Result<T, postgres::Error>, code: &str, sql: &str) -> DbError {
    match result.as_ref().err().and_then(postgres::Error::as_db_error) {
        Some(error) if error.code().code() == code => error.clone(),
        Some(error) => panic!(
            "{sql}\nexpected {code}, got {} {error}",
            error.code().code()
        ),
        None => panic!("{sql}\nexpected {code}, got {result:?}"),
    }
}

#[track_caller]
fn assert_explained(error: &DbError) {
    let explained = error.detail().is_some() && error.hint().is_some();
    assert!(explained, "the error lacks a detail or a hint:\n{error}");
}

/// The notices and warnings that a session has received.
#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<Vec<DbError>>>);

impl Notices {
    pub(crate) fn push(&self, notice: DbError) {
        self.0.lock().push(notice);
    }

    /// Those that came since the last call.
    pub fn take(&self) -> Vec<DbError> {
        std::mem::take(&mut self.0.lock())
    }
}
