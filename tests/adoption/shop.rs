//! A database whose tables belong to an ordinary role, and short ways to migrate `orders.id` in it.

use support::*;

pub const MIGRATE: &str = "SELECT snowflake_migrate('orders', 'id')";
pub const PLAN: &str = "snowflake_migration_plan('orders', 'id')";
pub const INSERT: &str = "INSERT INTO orders DEFAULT VALUES RETURNING id::bigint";
pub const ORDERS: &str = "CREATE TABLE orders (id serial PRIMARY KEY);";

/// A server and a session of `shop`, which is no superuser and has run `schema`.
/// The role `app` exists too, with no rights.
pub fn shop(schema: &str) -> (Server, Client) {
    shop_on(Server::builder(), schema)
}

pub fn shop_on(builder: Builder, schema: &str) -> (Server, Client) {
    let server = builder.start();
    server.connect().run(
        "CREATE ROLE shop LOGIN; CREATE ROLE app LOGIN;
         GRANT CREATE ON SCHEMA public TO shop; GRANT CREATE ON DATABASE postgres TO shop",
    );
    let mut owner = server.connect_as("postgres", "shop");
    owner.run(schema);
    (server, owner)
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

/// The notes of the plan that start with `prefix`, one a line.
pub fn notes(session: &mut Client, prefix: &str) -> String {
    session.text(&format!(
        "SELECT note FROM {PLAN} WHERE starts_with(note, '{prefix}') ORDER BY step"
    ))
}
