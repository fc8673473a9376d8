//! A plain owner's database, and short ways to widen `orders.id` in it.

use support::*;

pub const PLAN: &str = "key_widening_plan('orders', 'id')";
pub const CANCEL: &str = "SELECT key_widening_cancel('orders', 'id')";
pub const MIGRATE: &str = "SELECT snowflake_migrate('orders', 'id')";
pub const ORDERS: &str = "
    CREATE TABLE orders (id serial PRIMARY KEY, memo text);
    CREATE TABLE items (order_id int NOT NULL REFERENCES orders ON DELETE CASCADE, sku text);
    INSERT INTO orders (memo) SELECT n FROM generate_series(1, 100) n;
    INSERT INTO items SELECT id, memo FROM orders;";

pub fn shop(schema: &str) -> (Server, Client) {
    let (server, mut owner) = Edition::Extension.start();
    owner.run(schema);
    (server, owner)
}

pub fn connect(server: &Server) -> Client {
    server.connect_as(DATABASE, OWNER)
}

/// The statements that are left. The plan must not be blocked.
#[track_caller]
pub fn statements(session: &mut Client, plan: &str) -> Vec<String> {
    let rows = session.query(&format!("SELECT * FROM {plan} ORDER BY step"), &[]);
    let statement = |row: &postgres::Row| {
        let note: &str = row.get("note");
        assert!(!note.starts_with("Blocked"), "{note}");
        row.get::<_, Option<String>>("statement")
    };
    rows.expect(plan).iter().filter_map(statement).collect()
}

/// Runs the plan to its end. The steps that stop the application must read no rows.
#[track_caller]
pub fn widen(session: &mut Client, plan: &str) {
    let rows_read = "SELECT sum(seq_tup_read) FROM pg_stat_xact_user_tables
                     WHERE schemaname !~ '^(pg_temp|distid)_'";
    for statement in statements(session, plan) {
        if statement.contains("widening_swap") || statement.contains("widening_adopt") {
            let before = session.text(&format!("BEGIN; {rows_read}"));
            session.run(&statement);
            let after = session.text(&format!("{rows_read}; COMMIT"));
            assert_eq!(after, before, "{statement} read rows under its locks");
        } else {
            session.run(&statement);
        }
    }
    assert_eq!(statements(session, plan), [""; 0]);
}

/// Runs the plan up to the first statement that contains `part`, and returns that one.
#[track_caller]
pub fn widen_until(session: &mut Client, part: &str) -> String {
    for statement in statements(session, PLAN) {
        if statement.contains(part) {
            return statement;
        }
        session.run(&statement);
    }
    panic!("no statement contains {part}");
}

pub fn notes(session: &mut Client) -> String {
    session.text(&format!("SELECT note FROM {PLAN} ORDER BY step"))
}

pub fn key_type(session: &mut Client) -> String {
    session.text("SELECT pg_typeof((NULL::orders).id)")
}

/// A schema dump's entries, without distid's own and without the order of columns.
pub fn dump(server: &Server) -> Vec<String> {
    let mut pg_dump = server.tool("pg_dump");
    pg_dump.args(["--schema-only", "--exclude-schema=distid_*", DATABASE]);
    let line = |line: &str| {
        if line.starts_with("CREATE STATISTICS") || line.starts_with("ALTER PUBLICATION") {
            let mut words: Vec<_> = line.split([' ', ',', '(', ')']).collect();
            words.sort();
            return words.join(" ");
        }
        line.trim_end_matches(',').to_owned()
    };
    let entry = |entry: &str| {
        let lines = entry.lines().filter(|line| !line.starts_with('\\'));
        let mut lines: Vec<_> = lines.map(line).filter(|line| line.len() > 2).collect();
        if entry.contains("CREATE TABLE") || entry.contains("PUBLICATION") {
            lines.sort();
        }
        lines.join("\n")
    };
    let mut entries: Vec<_> = pg_dump.succeeds().split("-- Name: ").map(entry).collect();
    entries.sort();
    entries
}

#[track_caller]
pub fn assert_same_dump(found: &[String], expected: &[String], context: &str) {
    let only = |these: &[String], those: &[String]| {
        let only = these.iter().filter(|entry| !those.contains(entry));
        only.cloned().collect::<Vec<_>>().join("\n\n")
    };
    let (extra, missing) = (only(found, expected), only(expected, found));
    assert!(
        found == expected,
        "{context}\n\nfound:\n{extra}\n\nexpected:\n{missing}"
    );
}
