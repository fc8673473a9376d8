//! What cannot be done online, and what clients must expect, is named before anything changes.

use support::*;

use crate::shop::*;

const COPY: &str = "CALL distid_state.widening_copy('{public.orders.id}')";

#[test]
fn each_obstacle_is_named_with_its_remedy() {
    let (server, mut owner) = shop(&format!("{ORDERS} {BALLAST} CREATE EXTENSION citext"));
    let mut superuser = server.connect_to(DATABASE);
    for (change, undo, sqlstate, parts) in [
        (
            "CREATE FUNCTION top() RETURNS bigint IMMUTABLE RETURN (SELECT max(id) FROM orders);
             CREATE TABLE other (t text); CREATE INDEX odd ON other ((t || top()::text))",
            "DROP FUNCTION top CASCADE",
            "0A000",
            ["index public.odd again would read all rows", "Drop index"],
        ),
        (
            "CREATE TABLE history (old orders)",
            "DROP TABLE history",
            "2BP01",
            ["stores its row type", "jsonb"],
        ),
        (
            "ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "ALTER TABLE orders NO FORCE ROW LEVEL SECURITY",
            "42501",
            ["Row security hides rows of public.orders", "BYPASSRLS"],
        ),
        (
            "REVOKE CREATE ON SCHEMA public FROM pg_database_owner",
            "GRANT CREATE ON SCHEMA public TO pg_database_owner",
            "42501",
            ["may not create objects in schema public", "GRANT CREATE"],
        ),
        (
            "ALTER TABLE orders ADD email citext;
             CREATE POLICY others ON orders USING (id > 0 AND email IS DISTINCT FROM 'Me')",
            "DROP POLICY others ON orders",
            "2BP01",
            [
                "policy others on table public.orders would compare",
                "write =",
            ],
        ),
        (
            "CREATE TABLE users (email citext);
             CREATE VIEW known AS SELECT id FROM orders JOIN users USING (email)",
            "DROP VIEW known",
            "2BP01",
            ["view public.known would compare", "JOIN USING"],
        ),
        (
            "CREATE INDEX ranges ON orders USING brin (id int4_minmax_multi_ops)",
            "DROP INDEX ranges",
            "42804",
            [
                "public.ranges uses operator class int4_minmax_multi_ops",
                "Drop the index",
            ],
        ),
        (
            "REVOKE SELECT ON orders FROM CURRENT_USER",
            "GRANT SELECT ON orders TO owner",
            "42501",
            ["no SELECT privilege on public.orders", "GRANT SELECT"],
        ),
        (
            "CREATE TABLE jobs (target regclass[]); INSERT INTO jobs VALUES ('{orders}')",
            "DROP TABLE jobs",
            "2BP01",
            [
                "public.jobs.target holds the OID of public.orders",
                "to text",
            ],
        ),
        (
            "CREATE DOMAIN target AS regtype; CREATE VIEW v AS TABLE orders; CREATE TABLE jobs AS SELECT 'v'::target",
            "DROP TABLE jobs",
            "2BP01",
            ["public.jobs.target holds the OID of view public.v", "to text"],
        ),
        (
            "CREATE SEQUENCE numbers OWNED BY v.id",
            "DROP VIEW v",
            "2BP01",
            ["cannot make sequence public.numbers again", "Drop"],
        ),
        (
            "ALTER INDEX orders_pkey DEPENDS ON EXTENSION citext",
            "ALTER INDEX orders_pkey NO DEPENDS ON EXTENSION citext",
            "2BP01",
            ["cannot make index public.orders_pkey again", "Drop"],
        ),
        (
            "CREATE FUNCTION due() RETURNS boolean RETURN true; ALTER TABLE orders ADD CONSTRAINT due CHECK (due());
             CREATE OR REPLACE FUNCTION due() RETURNS boolean RETURN false",
            "ALTER TABLE orders DROP CONSTRAINT due",
            "23514",
            ["no longer pass its check due", "NOT VALID"],
        ),
        (
            "GRANT SELECT ON orders TO app WITH GRANT OPTION; SET ROLE app; GRANT SELECT ON orders TO PUBLIC",
            "REVOKE SELECT ON orders FROM app CASCADE",
            "42501",
            [
                "Role app has granted rights on public.orders",
                "member of app",
            ],
        ),
    ] {
        superuser.run(&format!("SET ROLE owner; {change}; RESET ROLE"));
        assert_contains(notes(&mut owner), &parts);
        assert_eq!(
            owner.one::<i64>(&format!("SELECT count(statement) FROM {PLAN}")),
            0
        );
        assert_contains(owner.error(COPY, sqlstate), &parts);
        owner.run(undo);
    }
    let failed_build = "CREATE UNIQUE INDEX CONCURRENTLY broken ON orders ((id % 2))";
    owner.pg_error(failed_build, "23505");
    assert_contains(
        notes(&mut owner),
        &["Blocked: Index public.broken is invalid"],
    );
    owner.run("DROP INDEX broken");
    widen(&mut owner, PLAN);
}

#[test]
fn a_small_table_that_cannot_be_copied_is_altered() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE TABLE jobs (target regclass); INSERT INTO jobs VALUES ('orders')"
    ));
    let swap = widen_until(&mut owner, LAST_SWAP);
    owner.run("INSERT INTO orders (memo) SELECT n FROM generate_series(1, 200000) n");
    assert_contains(owner.error(&swap, "55000"), &["has grown too large"]);
    owner.run("DELETE FROM orders WHERE id > 100");
    owner.run("VACUUM FULL orders");
    widen(&mut owner, PLAN);
    assert_eq!(owner.text("TABLE jobs"), "orders");
}

#[test]
fn what_would_fail_in_a_swap_stops_the_first_step() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} CREATE FUNCTION bucket(int) RETURNS int IMMUTABLE RETURN $1 % 8"
    ));
    for (change, object, undo) in [
        (
            "CREATE VIEW b AS SELECT bucket(id) FROM orders",
            "view public.b",
            "DROP VIEW b",
        ),
        (
            "CREATE INDEX b ON orders (bucket(id))",
            "index public.b",
            "DROP INDEX b",
        ),
        (
            "ALTER TABLE orders ADD CONSTRAINT b CHECK (bucket(id) < 9)",
            "constraint b",
            "ALTER TABLE orders DROP CONSTRAINT b",
        ),
    ] {
        owner.run(change);
        let (before, all) = (dump(&server), statements(&mut owner, PLAN));
        assert_contains(owner.error(&all[0], "2BP01"), &[object, "PostgreSQL says"]);
        // As psql goes on after an error.
        for statement in &all[1..] {
            owner.error(statement, "55000");
        }
        assert_same_dump(&dump(&server), &before, change);
        owner.run(undo);
    }
}

#[test]
fn the_notes_say_what_clients_must_expect() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} CREATE MATERIALIZED VIEW totals AS SELECT count(id) FROM orders;
         CREATE TABLE audit (order_id int); CREATE INDEX short ON items ((order_id::smallint));
         ALTER TABLE items ADD CONSTRAINT once UNIQUE (order_id) DEFERRABLE,
             ADD CONSTRAINT named CHECK (sku <> '') NOT VALID;
         ALTER TABLE orders ALTER id SET DEFAULT nextval('orders_id_seq')::int"
    ));
    assert_contains(
        notes(&mut owner),
        &[
            "cached plan must not change result type",
            "GRANT pg_read_all_stats TO owner",
            "Remove its cast",
            "A cast of order_id to smallint stays in index public.short",
            "public.audit.order_id",
        ],
    );
    let mut client = connect(&server);
    client.run("PREPARE one AS SELECT id FROM orders; PREPARE two AS SELECT memo FROM orders WHERE id = $1");
    widen(&mut owner, PLAN);
    client.pg_error("EXECUTE one", "0A000");
    assert_eq!(client.text("EXECUTE two(2)"), "2");
}

#[test]
fn bad_arguments_get_clear_errors() {
    let (_server, mut owner) = shop(ORDERS);
    for function in ["key_widening_plan", "key_widening_cancel"] {
        for (arguments, sqlstate) in [
            ("NULL, 'id'", "22023"),
            ("0, 'id'", "42P01"),
            ("'orders_id_seq', 'last_value'", "42809"),
            ("'orders', 'I D'", "42703"),
        ] {
            owner.error(&format!("SELECT {function}({arguments})"), sqlstate);
        }
    }
    for limit in [
        "max_lock => NULL",
        "max_lock => '0'",
        "max_lock => '1 year'",
        "max_lock => '500'",
        "pause => '100'",
        "pause => '-1s'",
        "max_lag_mb => 0",
        "batch => 0",
        "batch => NULL",
    ] {
        owner.error(
            &format!("SELECT key_widening_plan('orders', 'id', {limit})"),
            "22023",
        );
    }
    let text = owner.text("SELECT note FROM key_widening_plan('orders', 'memo')");
    assert_contains(text, &["Blocked", "not an integer"]);
    owner.run("SET default_transaction_isolation = 'repeatable read'");
    assert_contains(
        owner.error(COPY, "25000"),
        &["default_transaction_isolation"],
    );
}

#[test]
fn a_column_is_found_as_people_type_it() {
    let (_server, mut owner) = shop(r#"CREATE TABLE orders (id serial, "Twin" int, "TWIN" int)"#);
    let expected = statements(&mut owner, PLAN);
    for typed in ["ID", " id ", "\"id\""] {
        let plan = format!("key_widening_plan('orders', '{typed}')");
        assert_eq!(statements(&mut owner, &plan), expected);
    }
    let twin = statements(&mut owner, "key_widening_plan('orders', 'TWIN')");
    assert_contains(&twin[0], &["TWIN"]);
    owner.error("SELECT key_widening_plan('orders', 'twin')", "42703");
    owner.run("SELECT snowflake_migrate('orders', 'ID'); SELECT snowflake_revert('orders', 'Id')");
    assert_eq!(owner.one::<i64>(INSERT), 1);
}

#[test]
fn another_keys_copy_is_neither_replaced_nor_cancelled() {
    let (_server, mut owner) = shop(&format!("{ORDERS} ALTER TABLE items ADD id serial"));
    let other = statements(&mut owner, "key_widening_plan('items', 'id')");
    let swap = widen_until(&mut owner, "swap");
    let notes = owner.text("SELECT note FROM key_widening_plan('items', 'id')");
    assert_contains(notes, &["Blocked", "order_id is widened, for another key"]);
    owner.error(&other[0], "55006");
    owner.run("SELECT key_widening_cancel('items', 'id')");
    owner.run(&swap);
}
