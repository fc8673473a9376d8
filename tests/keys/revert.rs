//! `snowflake_revert`: from snowflakes back to an ordinary sequence.

use support::*;

use crate::shop::*;

in_both_editions!(all_who_could_insert_go_on_above_every_earlier_key);

const SNOWFLAKE_KEY: &str = "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next());";

fn all_who_could_insert_go_on_above_every_earlier_key(edition: Edition) {
    let (server, mut owner) = edition.start();
    let mut superuser = server.connect_to(DATABASE);
    superuser
        .run("CREATE ROLE by_column LOGIN; CREATE ROLE by_view LOGIN; CREATE ROLE reader LOGIN");
    owner.run(&format!(
        "CREATE TABLE orders (id serial PRIMARY KEY, memo text); {INSERT}; {MIGRATE}; {INSERT};
             CREATE VIEW inner_view AS TABLE orders; CREATE VIEW outer_view AS TABLE inner_view;
             GRANT SELECT ON orders, outer_view TO PUBLIC; GRANT INSERT ON orders TO app;
             GRANT INSERT (memo) ON orders TO by_column; GRANT INSERT ON outer_view TO by_view"
    ));
    owner.run("SELECT pg_sleep(0.02)");
    let deleted: i64 = owner.one(INSERT);
    owner.run(&format!(
        "DELETE FROM orders WHERE id = {deleted}; SELECT pg_sleep(0.02)"
    ));
    superuser.run(REVERT);

    let inserters = [
        (OWNER, "orders"),
        (APP, "orders"),
        ("by_column", "orders"),
        ("by_view", "outer_view"),
    ];
    let ids = inserters.map(|(role, table)| {
        let insert = format!("INSERT INTO {table} (memo) VALUES ('') RETURNING id");
        server.connect_as(DATABASE, role).one::<i64>(&insert)
    });
    assert!(ids[0] > deleted);
    assert_eq!(ids, [0, 1, 2, 3].map(|n| ids[0] + n));
    let draw = "SELECT nextval(pg_get_serial_sequence('orders', 'id'))";
    server
        .connect_as(DATABASE, "reader")
        .pg_error(draw, "42501");

    owner.run(REVERT);
    assert_eq!(owner.one::<i64>(draw), ids[3] + 1);
    owner.run(MIGRATE);
    assert!(owner.one::<i64>(INSERT) > ids[3]);
}

#[test]
fn a_reverted_table_outlives_the_extension_and_keeps_small_keys() {
    let (_server, mut owner) = shop(&format!(
        "CREATE TABLE orders (id serial); INSERT INTO orders VALUES (41); {MIGRATE}; {REVERT}"
    ));
    owner.run("DROP EXTENSION distid");
    assert_eq!(owner.one::<i64>(INSERT), 42);
}

#[test]
fn partitions_and_odd_names_share_one_new_sequence() {
    let name = format!("\"{}\"", "订".repeat(21));
    let (_server, mut owner) = shop(&format!(
        "CREATE TABLE {name} (\"it's\" bigint DEFAULT snowflake_next()) PARTITION BY HASH (\"it's\");
         CREATE TABLE part PARTITION OF {name} FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         CREATE SEQUENCE \"{}_seq\"",
        "订".repeat(19)
    ));
    owner.error("SELECT snowflake_revert('part', 'it''s')", "42809");
    owner.run(&format!("SELECT snowflake_revert('{name}', 'it''s')"));
    for (table, id) in [(&*name, 1), ("part", 2)] {
        let insert = format!("INSERT INTO {table} DEFAULT VALUES RETURNING *");
        assert_eq!(owner.one::<i64>(&insert), id);
    }
}

#[test]
fn it_waits_for_an_open_insert_and_makes_no_queue() {
    let (server, owner) = shop(SNOWFLAKE_KEY);
    let mut writer = server.connect_to(DATABASE);
    writer.run("BEGIN; INSERT INTO orders VALUES (9000000000000000000)");
    let revert = Pending::waiting(&server, owner, REVERT, "Timeout");
    server
        .connect_to(DATABASE)
        .run(&format!("SET lock_timeout = '20s'; {INSERT}"));
    writer.run("COMMIT");
    revert.finish().1.expect("the revert");
    assert_eq!(writer.one::<i64>(INSERT), 9000000000000000001);
}

#[test]
fn what_it_cannot_do_is_refused() {
    let (server, mut owner) = shop(&format!(
        "{SNOWFLAKE_KEY} CREATE TABLE others (plain bigint, label text DEFAULT snowflake_next())"
    ));
    for (arguments, sqlstate) in [
        ("NULL, 'id'", "22023"),
        ("'orders', 'I D'", "42703"),
        ("'others', 'plain'", "55000"),
        ("'others', 'label'", "42804"),
    ] {
        owner.error(&format!("SELECT snowflake_revert({arguments})"), sqlstate);
    }
    server.connect_as(DATABASE, APP).error(REVERT, "42501");
    for (before, sqlstate) in [
        ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "25000"),
        ("INSERT INTO orders VALUES (9223372036854775807)", "2200H"),
        (
            "ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "42501",
        ),
    ] {
        owner.run(&format!("BEGIN; {before}"));
        owner.error(REVERT, sqlstate);
        owner.run("ROLLBACK");
    }
}

#[test]
fn a_revert_repeats_no_number_that_the_sequence_gave_for_something_else() {
    let (_server, mut owner) = shop("CREATE TABLE orders (id bigserial PRIMARY KEY)");
    owner.run(&format!(
        "{INSERT}; SELECT setval('orders_id_seq', 40); {MIGRATE}; {REVERT}"
    ));
    assert_eq!(owner.one::<i64>(INSERT), 41);
    owner.run(&format!("SELECT setval('orders_id_seq', 80); {MIGRATE}"));
    owner.run(&format!(
        "{INSERT}; DELETE FROM orders; SELECT setval('orders_id_seq', 3); {REVERT}"
    ));
    assert_eq!(owner.one::<i64>(INSERT), 81);
}

#[test]
fn a_revert_refuses_to_leave_a_caller_of_snowflake_nextval_failing() {
    let (_server, mut owner) = shop(&format!(
        "{BARE_ORDERS} {MIGRATE};
         CREATE TABLE drafts (code text DEFAULT 'D' || snowflake_nextval('orders_id_seq'))"
    ));
    assert_contains(owner.error(REVERT, "2BP01"), &["public.drafts"]);
    owner.run(&format!(
        "DROP TABLE drafts;
         CREATE FUNCTION f() RETURNS bigint LANGUAGE plpgsql
             AS 'BEGIN RETURN snowflake_nextval(''other'') + currval(''orders_id_seq''); END';
         {REVERT}"
    ));
}
