//! The promises under failovers, restores, crashes and broken files.
//!
//! Most tests run once for snowflakes and once for segments. Each is arranged so that only the
//! mechanism under test stands between it and a repeated ID.

mod allocations;
mod copies;
mod crashes;
mod file;
mod first_use;
mod homes;
mod interruptions;
mod memory;
mod neighbours;
mod placeholders;
mod procedures;
mod quiet;
mod removal;
mod standbys;
mod transactions;
mod unloaded;

use std::fs;
use std::path::PathBuf;

use support::{Builder, Client, Server, Sql};

/// Makes two tests of each function that takes a [`Kind`].
macro_rules! for_both_kinds {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn snowflake() {
                super::$test(crate::Kind::Snowflake);
            }

            #[test]
            fn segment() {
                super::$test(crate::Kind::Segment);
            }
        }
    )+};
}
use for_both_kinds;

#[derive(Clone, Copy)]
enum Kind {
    Snowflake,
    Segment,
}

impl Kind {
    fn call(self) -> &'static str {
        match self {
            Self::Snowflake => "snowflake_next()",
            Self::Segment => "segment_next('order')",
        }
    }

    /// The sequence that holds the mark.
    fn mark(self) -> &'static str {
        match self {
            Self::Snowflake => "distid_state.mark",
            Self::Segment => "distid_tags.order",
        }
    }

    fn select(self) -> String {
        format!("SELECT {}", self.call())
    }

    fn next(self, session: &mut Client) -> i64 {
        session.one(&self.select())
    }

    /// Selects the last of more IDs than the tag's first ranges hold.
    fn burst(self) -> String {
        format!("SELECT max({}) FROM generate_series(1, 5000)", self.call())
    }

    /// Creates the tag, and a table `orders` whose key is of this kind. Draws nothing.
    fn schema(self) -> String {
        format!(
            "SELECT segment_create('order', step => 10);
             CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT {}, line int)",
            self.call()
        )
    }

    /// A running server that has the [`Self::schema`].
    fn start(self, builder: Builder) -> Server {
        let server = builder.start();
        server.connect().run(&self.schema());
        server
    }

    /// Asserts that `orders` has rows, and that the next ID is above them all.
    #[track_caller]
    fn assert_resumes_above_rows(self, session: &mut Client) {
        let highest = session.one("SELECT max(id) FROM orders");
        self.assert_resumes_above(session, highest);
        session.run(INSERT);
    }

    #[track_caller]
    fn assert_resumes_above(self, session: &mut Client, past: i64) {
        let next = self.next(session);
        assert!(next > past, "{next} is not above {past}");
    }
}

const INSERT: &str = "INSERT INTO orders (line) SELECT generate_series(1, 500)";

/// The offset of a clock that is behind all that a test issues.
const BEHIND: f64 = -600.0;

/// A server that issues snowflakes however far back its clock is set. So an ID that it has
/// forgotten shows as a lower one, and not as a refusal.
fn on_time() -> Builder {
    Server::builder().fake_clock().set("distid.max_lead", "1h")
}

fn behind() -> Builder {
    on_time().clock(BEHIND)
}

/// Sets the clock past the snowflakes' reserve. A [`Kind::burst`] then needs a new reservation.
fn outrun_reserve(server: &Server) {
    server.set_clock(300.0);
}

fn mark_file(server: &Server) -> PathBuf {
    server.data_dir().join("distid.mark")
}

/// Leaves the database's mark as the only record of the IDs.
fn remove_mark_file(server: &Server) {
    if mark_file(server).exists() {
        fs::remove_file(mark_file(server)).unwrap();
    }
}
