//! What queries return after a change, and what the next key is.

use support::*;

use crate::shop::*;

/// Runs `check` after each way to change `schema`.
fn after_both_ways(edition: Edition, schema: &str, check: fn(&mut Client)) {
    let (_server, mut owner) = edition.start();
    for is_online in [true, false] {
        owner.run(&format!(
            "CREATE SCHEMA s; SET search_path = s, public; {schema}"
        ));
        match is_online {
            true => widen(&mut owner, PLAN),
            false => owner.run(MIGRATE),
        }
        assert_eq!(key_type(&mut owner), "bigint");
        check(&mut owner);
        owner.run("DROP SCHEMA s CASCADE");
    }
}

fn what_goes_by_position_keeps_its_meaning(edition: Edition) {
    let schema = "
        CREATE TABLE orders (id serial PRIMARY KEY, customer int, cents int);
        CREATE TABLE items (order_id int REFERENCES orders, twice bigint GENERATED ALWAYS AS (order_id * 2) STORED, n int);
        INSERT INTO orders VALUES (1, 2, 500);
        CREATE FUNCTION open_orders() RETURNS SETOF orders LANGUAGE sql AS 'SELECT id, customer, cents FROM orders';
        CREATE FUNCTION bound() RETURNS SETOF orders BEGIN ATOMIC SELECT * FROM orders; END;
        CREATE VIEW shown AS SELECT id, customer, cents FROM open_orders();
        CREATE VIEW renamed AS SELECT * FROM orders o (a, b, c)";
    after_both_ways(edition, schema, |owner| {
        for source in ["shown", "renamed", "open_orders()", "bound()"] {
            assert_eq!(owner.text(&format!("SELECT * FROM {source}")), "1|2|500");
        }
        assert_eq!(
            owner.text("INSERT INTO items VALUES (1, DEFAULT, 3) RETURNING *"),
            "1|2|3"
        );
    });
}

fn a_recursive_view_over_two_tables_is_made_again(edition: Edition) {
    let schema = "
        CREATE TABLE orders (id serial PRIMARY KEY); INSERT INTO orders VALUES (1), (2);
        CREATE TABLE links (up int REFERENCES orders, down int REFERENCES orders); INSERT INTO links VALUES (1, 2);
        CREATE RECURSIVE VIEW below (id) AS
            SELECT min(id) FROM orders UNION SELECT down FROM below JOIN links ON up = id";
    after_both_ways(edition, schema, |owner| {
        assert_eq!(owner.text("TABLE below"), "1\n2")
    });
}
in_both_editions!(
    what_goes_by_position_keeps_its_meaning,
    a_recursive_view_over_two_tables_is_made_again
);

const REPLACED: &str = "
    CREATE FUNCTION tax(int) RETURNS int IMMUTABLE RETURN $1;
    CREATE TABLE orders (id serial PRIMARY KEY, cents int, due int GENERATED ALWAYS AS (tax(cents)) STORED);
    INSERT INTO orders (cents) SELECT (n > 10000)::int FROM generate_series(1, 10001) n;
    CREATE OR REPLACE FUNCTION tax(int) RETURNS int IMMUTABLE RETURN 2 * $1;";

#[test]
fn stored_generated_values_are_kept_or_the_copy_is_refused() {
    after_both_ways(
        Edition::Extension,
        &REPLACED.replace("10000", "0"),
        |owner| {
            assert_eq!(owner.text("SELECT max(due) FROM orders"), "1");
        },
    );
    // The plan's sample misses this row.
    let (_server, mut owner) = shop(REPLACED);
    let copy = widen_until(&mut owner, "copy");
    assert_contains(
        owner.error(&copy, "55000"),
        &["generated columns (due)", "DROP EXPRESSION"],
    );
    owner.run("ALTER TABLE orders ALTER due DROP EXPRESSION");
    widen(&mut owner, PLAN);
    assert_eq!(owner.text("SELECT max(due) FROM orders"), "1");
}

#[test]
fn a_value_whose_type_would_change_blocks() {
    let (_server, mut owner) = shop(ORDERS);
    for (object, label, is_plain) in [
        (
            "VIEW v AS SELECT sum(id) / count(*) FROM orders",
            "view public.v",
            true,
        ),
        (
            "VIEW v AS SELECT (sum(id + 0) / sum(id + 1))::text FROM orders",
            "view public.v",
            false,
        ),
        (
            "MATERIALIZED VIEW v AS SELECT sum(order_id) OVER () FROM items",
            "view public.v",
            false,
        ),
        (
            "FUNCTION v() RETURNS text RETURN (SELECT sum(-id) / 2 FROM orders)",
            "function public.v()",
            false,
        ),
        (
            "POLICY v ON items USING ((SELECT sum(-id) / 2 FROM orders) = 1)",
            "policy v",
            false,
        ),
    ] {
        owner.run(&format!("CREATE {object}"));
        let parts = [label, "would get another type"];
        if is_plain {
            assert_contains(notes(&mut owner), &parts);
        } else {
            let first = widen_until(&mut owner, "CALL");
            assert_contains(owner.error(&first, "2BP01"), &parts);
        }
        assert_contains(owner.error(MIGRATE, "2BP01"), &parts);
        assert_eq!(narrow_columns(&mut owner), ["items.order_id", "orders.id"]);
        let name = object
            .split([' ', '('])
            .take_while(|word| *word != "v")
            .collect::<Vec<_>>()
            .join(" ");
        owner.run(&format!(
            "DROP {name} v{}",
            if name == "POLICY" { " ON items" } else { "" }
        ));
    }
    owner.run("CREATE VIEW v AS SELECT sum(id::bigint)::bigint / count(*), avg(id) FROM orders");
    let before = owner.text("TABLE v");
    widen(&mut owner, PLAN);
    assert_eq!(owner.text("TABLE v"), before);
}

fn the_key_goes_on_past_the_end_of_int(edition: Edition) {
    let (_server, mut owner) = edition.start();
    let trigger = "CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql
                       AS 'BEGIN new.id := nextval(''orders_id_seq''); RETURN new; END';
                   CREATE TRIGGER number BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION number()";
    for schema in [
        "CREATE TABLE orders (id bigserial); ALTER SEQUENCE orders_id_seq MAXVALUE 2147483647",
        "CREATE TABLE orders (id bigint GENERATED BY DEFAULT AS IDENTITY (MAXVALUE 2147483647))",
        "CREATE SEQUENCE orders_id_seq MAXVALUE 2147483647; CREATE TABLE orders (id int DEFAULT nextval('orders_id_seq'))",
        &format!(
            "CREATE SEQUENCE orders_id_seq AS int; CREATE TABLE orders (id bigint); {trigger}"
        ),
    ] {
        owner.run(&format!(
            "{schema}; SELECT setval('orders_id_seq', 2147483647)"
        ));
        widen(&mut owner, PLAN);
        assert_eq!(owner.one::<i64>(INSERT), 2147483648, "{schema}");
        owner.run("DROP TABLE orders; DROP SEQUENCE IF EXISTS orders_id_seq");
    }
}

fn a_key_that_was_restarted_below_zero_goes_on_above_the_highest(edition: Edition) {
    let (_server, mut owner) = edition.start();
    for generator in ["serial", "int GENERATED BY DEFAULT AS IDENTITY"] {
        owner.run(&format!(
            "CREATE TABLE orders (id {generator} PRIMARY KEY); INSERT INTO orders VALUES (1), (2147483647);
             ALTER SEQUENCE orders_id_seq MINVALUE -2147483648 RESTART -2147483648;
             SELECT setval('orders_id_seq', 0)"
        ));
        assert_eq!(owner.text("SELECT share_used FROM key_headroom()"), "1");
        let finding = owner.text("SELECT severity, remedy FROM distid_check()");
        assert_contains(finding, &["error|", "key_widening_plan"]);
        widen(&mut owner, PLAN);
        assert_eq!(owner.one::<i64>(INSERT), 2147483648);
        owner.run("DROP TABLE orders");
    }
}
in_both_editions!(
    the_key_goes_on_past_the_end_of_int,
    a_key_that_was_restarted_below_zero_goes_on_above_the_highest
);

#[test]
fn a_comment_is_not_code() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             -- It's no longer nextval('orders_id_seq'), nor INSERT INTO items VALUES (1, 2).
             /* new.id := nextval('orders_id_seq'); /* nested */ setval('orders_id_seq', 1) */
             new.memo := '--'; RETURN new;
         END $$;
         CREATE TRIGGER stamp BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp()"
    ));
    widen(&mut owner, PLAN);
    let findings = owner.text(FINDINGS);
    assert!(!findings.contains("stamp()"), "{findings}");
    owner.run(MIGRATE);
}

fn no_function_stores_a_setting_that_a_later_postgresql_lacks(edition: Edition) {
    let (_server, mut owner) = edition.start();
    let stored = "SELECT count(*) FROM pg_proc WHERE proconfig::text ~ 'escape_string_warning|standard_conforming_strings=off'";
    assert_eq!(owner.one::<i64>(stored), 0);
}
in_both_editions!(no_function_stores_a_setting_that_a_later_postgresql_lacks);

#[test]
fn tables_that_a_temporal_foreign_key_joins_are_swapped_together() {
    let (server, mut owner) = shop("CREATE EXTENSION btree_gist");
    let schema = "CREATE TABLE orders (id serial, span daterange, PRIMARY KEY (id, span WITHOUT OVERLAPS));
                  CREATE TABLE items (o int, span daterange, FOREIGN KEY (o, PERIOD span) REFERENCES orders)";
    if server.version() < 18 {
        owner.pg_error(schema, "42601");
        return;
    }
    owner.run(schema);
    widen(&mut owner, PLAN);
    owner.pg_error("INSERT INTO items VALUES (1, '(,)')", "23503");
}
