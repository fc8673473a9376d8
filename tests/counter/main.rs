//! Counters, in both editions, as a database's owner who is no superuser.

mod arguments;
mod concurrency;
mod formats;
mod table;

use support::{Client, DATABASE, OWNER, Server};

fn connect(server: &Server) -> Client {
    server.connect_as(DATABASE, OWNER)
}
