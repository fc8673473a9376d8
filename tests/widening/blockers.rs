//! What cannot be done online, and what clients must expect, is named before anything changes.

use support::*;

use crate::shop::*;

const PREPARE: &str = "SELECT distid_state.widening_prepare('orders', 'id', '1s')";

#[test]
fn each_obstacle_is_named_with_its_remedy() {
    let (_server, mut owner) = shop(ORDERS);
    for (change, sqlstate, parts) in [
        (
            "CREATE TABLE parts (o int REFERENCES orders) PARTITION BY HASH (o)",
            "42P16",
            ["public.parts.o must be widened, but it is in the partition key", "new partitioned table"],
        ),
        (
            "ALTER TABLE orders ADD shard bigint GENERATED ALWAYS AS (id % 8) STORED",
            "0A000",
            ["public.orders.shard", "DROP EXPRESSION"],
        ),
        (
            "ALTER TABLE items ADD CONSTRAINT once EXCLUDE (order_id WITH =)",
            "0A000",
            ["exclusion constraint public.once", "snowflake_migrate"],
        ),
        (
            "CREATE FUNCTION top() RETURNS bigint IMMUTABLE RETURN (SELECT max(id) FROM orders);
             CREATE INDEX odd ON items ((sku || top()::text))",
            "0A000",
            ["Index public.odd calls function public.top()", "Drop the index"],
        ),
        (
            "CREATE TABLE history (old orders)",
            "2BP01",
            ["stores its row type", "jsonb"],
        ),
        (
            "ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "42501",
            ["Row security hides rows of public.orders", "BYPASSRLS"],
        ),
        (
            "REVOKE CREATE ON SCHEMA public FROM pg_database_owner",
            "42501",
            ["may not create objects in schema public", "GRANT CREATE"],
        ),
        (
            "CREATE EXTENSION citext; ALTER TABLE orders ADD email citext;
             CREATE POLICY others ON orders USING (id > 0 AND email IS DISTINCT FROM 'Me')",
            "2BP01",
            ["policy others on table public.orders would compare", "write ="],
        ),
        (
            "CREATE EXTENSION citext; ALTER TABLE orders ADD email citext; CREATE TABLE users (email citext);
             CREATE VIEW known AS SELECT id FROM orders JOIN users USING (email)",
            "2BP01",
            ["view public.known would compare", "JOIN USING"],
        ),
        (
            "CREATE INDEX ranges ON items USING brin (order_id int4_minmax_multi_ops)",
            "42804",
            ["public.ranges uses operator class int4_minmax_multi_ops", "Drop the index"],
        ),
        (
            "REVOKE UPDATE ON items FROM CURRENT_USER",
            "42501",
            ["no UPDATE privilege on public.items", "GRANT UPDATE"],
        ),
        (
            "ALTER TABLE orders ADD distid_new_id text",
            "42701",
            ["has a column distid_new_id", "Rename"],
        ),
        (
            "CREATE TABLE products (id serial PRIMARY KEY); ALTER TABLE items ADD p int REFERENCES products;
             SELECT distid_state.widening_prepare('products', 'id', '1s')",
            "55006",
            ["distid_new_p, of another widening", "Finish or cancel"],
        ),
        (
            "CREATE PUBLICATION feed FOR TABLE items",
            "55000",
            ["public.items is in publication feed", "primary key"],
        ),
        (
            "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql
                 AS 'BEGIN INSERT INTO history SELECT now(), NEW.*; RETURN new; END';
             CREATE TRIGGER keep AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION keep()",
            "42601",
            ["public.keep() inserts a whole row of public.orders", "name the columns"],
        ),
        (
            "CREATE PROCEDURE add() LANGUAGE sql AS 'INSERT INTO public.Items VALUES (1, 2)'",
            "42601",
            ["public.add() inserts into public.items", "name the columns"],
        ),
        (
            "CREATE FUNCTION one() RETURNS orders BEGIN ATOMIC SELECT * FROM orders; END",
            "42601",
            ["public.one() returns rows of public.orders", "drop it"],
        ),
    ] {
        owner.run(&format!("BEGIN; {change}"));
        assert_contains(notes(&mut owner), &parts);
        assert_eq!(owner.one::<i64>(&format!("SELECT count(statement) FROM {PLAN}")), 0);
        assert_contains(owner.error(PREPARE, sqlstate), &parts);
        owner.run("ROLLBACK");
    }
    let failed_build = "CREATE UNIQUE INDEX CONCURRENTLY broken ON items ((order_id % 2))";
    owner.pg_error(failed_build, "23505");
    assert_contains(
        notes(&mut owner),
        &["Blocked: Index public.broken is invalid"],
    );
}

#[test]
fn what_would_fail_in_the_swap_stops_the_first_step() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE FUNCTION bucket(int) RETURNS int IMMUTABLE RETURN $1 % 8"
    ));
    for (change, object) in [
        (
            "CREATE VIEW b AS SELECT bucket(id) FROM orders",
            "view public.b",
        ),
        (
            "CREATE VIEW b AS SELECT k FROM orders o (k, m)",
            "view public.b",
        ),
        (
            "CREATE INDEX b ON items (bucket(order_id))",
            "index public.b",
        ),
        (
            "ALTER TABLE orders ADD CONSTRAINT b CHECK (bucket(id) < 9)",
            "constraint b",
        ),
    ] {
        owner.run(&format!("BEGIN; {change}"));
        assert_contains(owner.error(PREPARE, "2BP01"), &[object, "PostgreSQL says"]);
        owner.run("ROLLBACK");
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
            "becomes the last of its table (public.items, public.orders)",
            "public.totals cannot be read",
            "Deferrable key public.once",
            "Check named of public.items is NOT VALID",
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
            ("'orders', 'ID'", "42703"),
        ] {
            owner.error(&format!("SELECT {function}({arguments})"), sqlstate);
        }
    }
    for limit in [
        "max_lock => NULL",
        "max_lock => '0'",
        "max_lock => '1 year'",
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
        owner.error(PREPARE, "25000"),
        &["default_transaction_isolation"],
    );
}
