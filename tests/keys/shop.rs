//! A plain owner's database, and short ways to change `orders.id` in it.

use support::*;

pub const PLAN: &str = "key_widening_plan('orders', 'id')";
pub const CANCEL: &str = "SELECT key_widening_cancel('orders', 'id')";
pub const MIGRATE: &str = "SELECT snowflake_migrate('orders', 'id')";
pub const MIGRATE_AND_DROP: &str =
    "SELECT snowflake_migrate('orders', 'id', keep_sequence => false)";
pub const MIGRATION: &str = "snowflake_migration_plan('orders', 'id')";
pub const FINDINGS: &str =
    "SELECT note FROM snowflake_migration_plan('orders', 'id') WHERE note ~ '^(Blocked|Warning)'";
pub const REVERT: &str = "SELECT snowflake_revert('orders', 'id')";
pub const INSERT: &str = "INSERT INTO orders DEFAULT VALUES RETURNING id::bigint";
pub const BARE_ORDERS: &str = "CREATE TABLE orders (id serial PRIMARY KEY);";
/// Makes `orders` too large to be altered in place.
pub const BALLAST: &str = "
    ALTER TABLE orders ADD ballast text, ALTER ballast SET STORAGE EXTERNAL;
    UPDATE orders SET ballast = repeat('x', 3000000) WHERE id = 1;";
pub const ORDERS: &str = "
    CREATE TABLE orders (id serial PRIMARY KEY, memo text);
    CREATE TABLE items (order_id int NOT NULL REFERENCES orders ON DELETE CASCADE, sku text);
    INSERT INTO orders (memo) SELECT n FROM generate_series(1, 100) n;
    INSERT INTO items SELECT id, memo FROM orders;";

pub fn shop(schema: &str) -> (Server, Client) {
    shop_on(Server::builder(), schema)
}

pub fn shop_on(builder: Builder, schema: &str) -> (Server, Client) {
    let (server, mut owner) = Edition::Extension.start_with(builder.no_extension());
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

/// Runs the plan to its end.
#[track_caller]
pub fn widen(session: &mut Client, plan: &str) {
    for statement in statements(session, plan) {
        session.run(&statement);
    }
    assert_eq!(statements(session, plan), [""; 0]);
}

/// Is in the statement that swaps `orders`.
pub const LAST_SWAP: &str = "swap('{public.orders.";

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

/// The notes of the migration's plan that start with `prefix`, one a line.
pub fn migration_notes(session: &mut Client, prefix: &str) -> String {
    session.text(&format!(
        "SELECT note FROM {MIGRATION} WHERE starts_with(note, '{prefix}') ORDER BY step"
    ))
}

/// Runs an INSERT that returns its key, and asserts that this server has just made that key.
#[track_caller]
pub fn assert_takes_snowflake(session: &mut Client, insert: &str) -> i64 {
    let id: i64 = session.one(insert);
    assert_eq!(Some(id), session.one("SELECT snowflake_last()"));
    id
}

/// The table columns that are still smallint or integer, as `table.column`.
pub fn narrow_columns(session: &mut Client) -> Vec<String> {
    session.column(
        "SELECT table_name || '.' || column_name FROM information_schema.columns
         WHERE table_schema !~ '^(pg_|information_schema|distid_)'
           AND data_type IN ('smallint', 'integer')
           AND table_name IN (SELECT tablename FROM pg_tables)
         ORDER BY 1",
    )
}

/// A schema dump's entries, without distid's own.
pub fn dump(server: &Server) -> Vec<String> {
    dump_with(server, &["--schema-only"])
}

/// The same with rows, which are sorted.
pub fn full_dump(server: &Server) -> Vec<String> {
    dump_with(server, &[])
}

fn dump_with(server: &Server, options: &[&str]) -> Vec<String> {
    let mut pg_dump = server.tool("pg_dump");
    pg_dump.args(options);
    pg_dump.args(["--exclude-schema=distid_*", DATABASE]);
    let entry = |entry: &str| {
        let is_content = |line: &&str| {
            !["", "--"].contains(line) && !line.contains("restrict ") && !line.starts_with("-- ")
        };
        let mut lines: Vec<_> = entry.lines().filter(is_content).collect();
        if entry.contains("Type: TABLE DATA") {
            lines.sort();
        }
        lines.join("\n")
    };
    let mut entries: Vec<_> = pg_dump.succeeds().split(" Name: ").map(entry).collect();
    entries.retain(|entry| !entry.contains("Schema: distid_"));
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
