//! The kinds of primary key that the sections compare.

use support::{Client, Server, Sql};

use crate::setup::Setup;

#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    /// The table that it is the key of.
    pub table: &'static str,
    pub call: &'static str,
    column_type: &'static str,
}

const fn key(table: &'static str, column_type: &'static str, call: &'static str) -> Key {
    Key {
        table,
        call,
        column_type,
    }
}

pub const NEXTVAL: Key = key("by_sequence", "bigint", "nextval('plain')");
/// No different from `NEXTVAL`, so the ratio between the two shows the noise.
pub const CONTROL: Key = key("by_control", "bigint", "nextval('control')");
pub const SNOWFLAKE: Key = key("by_snowflake", "bigint", "snowflake_next()");
pub const SEGMENT: Key = key("by_segment", "bigint", "segment_next('order')");
pub const UUID_V1: Key = key("by_v1", "uuid", "uuid_v1()");
pub const UUID_V4: Key = key("by_v4", "uuid", "uuid_v4()");
pub const UUID_V7: Key = key("by_v7", "uuid", "uuid_v7()");
pub const CORE_V4: Key = key("by_core_v4", "uuid", "gen_random_uuid()");
const CORE_V7: Key = key("by_core_v7", "uuid", "uuidv7()");

/// The baseline, then one key from each of distid's families.
pub const FAMILIES: [Key; 4] = [NEXTVAL, SNOWFLAKE, SEGMENT, UUID_V7];

/// PostgreSQL's own version 7, where the server has it.
pub fn core_v7(session: &mut Client) -> Option<Key> {
    let present: bool = session.one("SELECT to_regprocedure('uuidv7()') IS NOT NULL");
    present.then_some(CORE_V7)
}

/// Creates what the keys draw from, and returns a session.
pub fn prepare(server: &Server) -> Client {
    let mut session = server.connect();
    session.run("CREATE SEQUENCE plain; CREATE SEQUENCE control; SELECT segment_create('order')");
    session
}

/// A coordinator on loopback that has the tag `world`, and its address.
pub fn coordinator(setup: Setup) -> (Server, String) {
    let server = setup.start(Server::builder().tcp());
    server.connect().run("SELECT segment_create('world')");
    let port = server.port();
    let address = format!("host=127.0.0.1 port={port} user=postgres dbname=postgres");
    (server, address)
}

impl Key {
    pub fn create_table(&self, session: &mut Client) {
        session.run(&format!(
            "CREATE TABLE {} (id {} PRIMARY KEY DEFAULT {}, n int NOT NULL)",
            self.table, self.column_type, self.call
        ));
    }

    pub fn select(&self) -> String {
        format!("SELECT {}", self.call)
    }

    pub fn insert_one(&self) -> String {
        format!("INSERT INTO {} (n) VALUES (1)", self.table)
    }
}
