//! Dumps into the portable edition, from itself and from the extension.

use std::fs;

use support::{
    Client, DATABASE, Edition, OWNER, Run, Server, Sql, assert_ascending, owned_database,
    portable_sql,
};

use crate::{NEXT, app, next, with_fake_clock};

/// Something of each kind that depends on distid, or that distid keeps.
pub const SHOP: &str = "
    CREATE EXTENSION pgcrypto;
    SELECT segment_create('order', start => 3, stride => 16, description => 'Orders'),
           segment_create('closed'), segment_revoke('closed', 'public'), public_id_create('ord');
    CREATE TABLE orders (
        id bigint PRIMARY KEY DEFAULT snowflake_next(),
        number bigint UNIQUE DEFAULT segment_next('order'),
        token uuid DEFAULT uuid_v7(),
        code text GENERATED ALWAYS AS (snowflake_to_text(id)) STORED);
    CREATE INDEX ON orders (snowflake_time(id, 'default'));
    CREATE VIEW shown AS SELECT public_id('ord', id), snowflake_time(id), number, token, code FROM orders;
    GRANT ALL ON orders, shown TO app;
    INSERT INTO orders SELECT FROM generate_series(1, 100)";

pub const ROWS: &str = "SELECT * FROM shown ORDER BY number";

/// Asserts that [`SHOP`] has these rows and its rights, and that new keys lie above the old.
pub fn assert_shop_goes_on(app: &mut Client, rows: &str) {
    assert_eq!(app.text(ROWS), rows);
    let insert = "WITH new AS (INSERT INTO orders DEFAULT VALUES RETURNING *)
                  SELECT bool_and(new.id > old.id AND new.number > old.number AND new.number % 16 = 3)
                  FROM new, orders old";
    assert!(app.one::<bool>(insert));
    app.error("SELECT segment_next('closed')", "42501");
}

fn as_owner(server: &Server, program: &str) -> std::process::Command {
    let mut command = server.tool(program);
    command.env("PGUSER", OWNER).env("PGDATABASE", DATABASE);
    command
}

/// A server whose clock is a minute behind, with an empty database, and the dump of `source` beside it.
fn target_for(source: &Server) -> (Server, Client) {
    let target = Edition::Portable.builder().clock(-60.0).start();
    let mut dump = as_owner(source, "pg_dump");
    dump.args(["--format=custom", "--file"]);
    dump.arg(target.dir().join("shop.dump")).succeeds();
    let owner = owned_database(&target, DATABASE);
    (target, owner)
}

#[test]
fn dump_of_the_extension_restores_into_the_portable_edition() {
    let (source, mut old) = Edition::Extension.start();
    old.run(SHOP);
    let unstored = next(&mut old);
    let (target, mut owner) = target_for(&source);

    owner.run(portable_sql());
    owner.run("SELECT distid_configure(7)");
    let mut list = as_owner(&target, "pg_restore");
    let list = list.args(["--list", "shop.dump"]).succeeds();
    let kept = list
        .split_inclusive('\n')
        .filter(|line| !line.contains("EXTENSION - distid") && !line.contains("EXTENSION distid"));
    fs::write(target.dir().join("list"), kept.collect::<String>()).unwrap();
    as_owner(&target, "pg_restore")
        .args(["--use-list=list", "--single-transaction", "shop.dump"])
        .args(["--dbname", DATABASE])
        .succeeds();

    owner.error(NEXT, "58000");
    target.set_clock(0.0);
    assert_shop_goes_on(&mut app(&target), &old.text(ROWS));
    assert_ascending(&[unstored, next(&mut owner)]);
    owner.run("SELECT segment_alter('order', step => 5), segment_next('closed')");
}

#[test]
fn dump_of_the_portable_edition_carries_it_whole() {
    let (source, mut old) = with_fake_clock();
    old.run(SHOP);
    let (target, mut owner) = target_for(&source);
    as_owner(&target, "pg_restore")
        .args(["--single-transaction", "shop.dump", "--dbname", DATABASE])
        .succeeds();
    owner.run("SELECT snowflake_accept_copy()");

    owner.error(NEXT, "58000");
    target.set_clock(0.0);
    owner.run(portable_sql());
    assert_shop_goes_on(&mut app(&target), &old.text(ROWS));
    app(&target).pg_error("SELECT distid_configure(8)", "42501");
}
