//! The portable edition: loading it, its promises, its likeness to the extension, and moving between them.

mod adoption;
mod differential;
mod faults;
mod homes;
mod loading;
mod restoring;
mod snowflakes;
mod tags;

use support::{APP, Client, DATABASE, Edition, Server, Sql};

const NEXT: &str = "SELECT snowflake_next()";

fn next(session: &mut Client) -> i64 {
    session.one(NEXT)
}

/// A server whose clock the test sets, and the owner's session.
fn with_fake_clock() -> (Server, Client) {
    Edition::Portable.start_with(Edition::Portable.builder().fake_clock())
}

fn app(server: &Server) -> Client {
    server.connect_as(DATABASE, APP)
}
