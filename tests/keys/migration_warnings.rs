//! After a migration that gave no warning, inserts work. Each schema here would break that.

use support::*;

use crate::shop::*;

in_both_editions!(
    the_plan_gives_the_highest_old_key_and_its_test_spares_old_rows,
    harmless_schemas_get_no_warning_and_take_inserts
);

/// In a transaction that is rolled back, gives `judge` the plan's findings for `orders` plus `schema`.
fn with_plan(owner: &mut Client, schema: &str, judge: impl FnOnce(&mut Client, String)) {
    let orders = match schema.contains("CREATE TABLE orders (") {
        true => "",
        false => "CREATE TABLE orders (id serial PRIMARY KEY, code varchar(20));",
    };
    owner.run(&format!("BEGIN; {orders} {schema}"));
    let findings = owner.text(FINDINGS);
    judge(owner, findings);
    owner.run("ROLLBACK");
}

#[track_caller]
fn assert_blocked(owner: &mut Client, schema: &str, sqlstate: &str, culprit: &str) {
    with_plan(owner, schema, |owner, findings| {
        assert_names(&findings, "Blocked", culprit, schema);
        assert_contains(owner.error(MIGRATE, sqlstate), &[culprit]);
    });
}

#[track_caller]
fn assert_warned(owner: &mut Client, schema: &str, culprit: &str) {
    with_plan(owner, schema, |_, findings| {
        assert_names(&findings, "Warning", culprit, schema);
        assert!(!findings.contains("Blocked"), "{schema}\n{findings}");
    });
}

#[track_caller]
fn assert_names(findings: &str, kind: &str, culprit: &str, schema: &str) {
    let names = |line: &str| line.starts_with(kind) && line.contains(culprit);
    let found = findings.lines().any(names);
    assert!(found, "{schema}\nno {kind} names {culprit}:\n{findings}");
}

/// A row trigger `t` on `orders`. `body` starts at DECLARE or BEGIN.
fn trigger(when: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION t() RETURNS trigger LANGUAGE plpgsql AS $${body}; RETURN NEW; END$$;
         CREATE TRIGGER t {when} ON orders FOR EACH ROW EXECUTE FUNCTION t();"
    )
}

const TRIGGER: &str = "trigger t on table public.orders";

#[test]
fn a_sequence_that_is_named_in_a_string_is_found() {
    let (_server, mut owner) = shop("");
    let by_name = "nextval('orders_id_seq'::text)";
    for (schema, culprit) in [
        (
            format!("CREATE TABLE refunds (n int DEFAULT {by_name})"),
            "column n of table public.refunds",
        ),
        (
            "CREATE TABLE refunds (n text DEFAULT 'R' || nextval('Public.\"orders_id_seq\"'::varchar))".into(),
            "column n of table public.refunds",
        ),
        (
            "CREATE TABLE refunds (n int DEFAULT nextval(pg_get_serial_sequence('orders', 'id')))".into(),
            "column n of table public.refunds",
        ),
        (
            format!("CREATE DOMAIN numbered AS int DEFAULT {by_name}"),
            "type public.numbered",
        ),
        (
            format!("CREATE VIEW numbers AS SELECT {by_name}"),
            "view public.numbers",
        ),
    ] {
        assert_blocked(&mut owner, &schema, "2BP01", culprit);
    }
    let function =
        |body| format!("CREATE FUNCTION f() RETURNS bigint LANGUAGE plpgsql AS $${body}$$");
    let draws = "DECLARE s text := 'orders_id_seq'; BEGIN RETURN nextval(s); END";
    assert_warned(&mut owner, &function(draws), "Function public.f()");
    for reads in [
        "BEGIN RETURN currval(pg_get_serial_sequence('orders', 'id')); END",
        "BEGIN INSERT INTO orders DEFAULT VALUES; RETURN lastval(); END",
    ] {
        with_plan(&mut owner, &function(reads), |owner, findings| {
            assert_eq!(findings, "");
            let dropping =
                "SELECT note FROM snowflake_migration_plan('orders', 'id', keep_sequence => false)";
            assert_contains(owner.text(dropping), &["Warning: Function public.f()"]);
        });
    }
}

#[test]
fn a_trigger_that_sets_the_key_blocks() {
    let (_server, mut owner) = shop("CREATE SEQUENCE staff_counter");
    for body in [
        "BEGIN NEW.id := nextval('staff_counter')",
        "BEGIN IF NEW.id IS NULL THEN new.\"id\" = nextval('staff_counter'); END IF",
        "BEGIN -- the next one\n SELECT max(id) + 1 INTO NEW.id FROM orders",
        "BEGIN SELECT 'x', 1 INTO STRICT NEW.code, NEW.id",
    ] {
        let schema = trigger("BEFORE INSERT", body);
        assert_blocked(&mut owner, &schema, "2BP01", TRIGGER);
    }
    let whole_row = "BEGIN NEW := ROW(nextval('staff_counter'), NEW.code)";
    assert_warned(&mut owner, &trigger("BEFORE INSERT", whole_row), TRIGGER);

    let added_later = trigger("BEFORE INSERT", "BEGIN NEW.id := 1");
    assert_warned(&mut owner, &format!("{MIGRATE}; {added_later}"), TRIGGER);
}

#[test]
fn a_trigger_that_puts_the_key_in_a_narrow_place_is_warned_of() {
    let (_server, mut owner) = shop(
        "CREATE TABLE audit (n serial, about int); CREATE TABLE past (id int, code text);
         CREATE TABLE labels (label varchar(10));
         CREATE FUNCTION note(int) RETURNS void LANGUAGE sql AS '';
         CREATE FUNCTION relay(bigint) RETURNS void LANGUAGE sql
             AS 'INSERT INTO audit (about) VALUES ($1)'",
    );
    for (body, place) in [
        ("BEGIN INSERT INTO past SELECT NEW.*", "public.past.id"),
        (
            "BEGIN INSERT INTO audit (about) VALUES (NEW.id)",
            "public.audit.about",
        ),
        (
            "BEGIN UPDATE audit SET about = NEW.id",
            "public.audit.about",
        ),
        (
            "BEGIN INSERT INTO labels VALUES (NEW.id)",
            "public.labels.label",
        ),
        (
            "BEGIN INSERT INTO audit AS a (about) VALUES (NEW.id)",
            "public.audit.about",
        ),
        ("BEGIN NEW.code := 'ORDER-' || NEW.id", "public.orders.code"),
        ("BEGIN PERFORM NEW.id * 1000", "a product"),
        ("BEGIN ASSERT NEW.id < 1000000", "a comparison"),
        (
            "DECLARE n integer; BEGIN n := NEW.id",
            "the int variable n (n := NEW.id)",
        ),
        (
            "BEGIN NEW.code := lpad(NEW.id::text, 8, '0')",
            "fixed length",
        ),
        (
            "BEGIN PERFORM pg_advisory_xact_lock(1, NEW.id)",
            "advisory lock",
        ),
        ("BEGIN EXECUTE 'SELECT $1' USING NEW", "builds as text"),
    ] {
        with_plan(
            &mut owner,
            &trigger("BEFORE INSERT", body),
            |_, findings| {
                assert_names(&findings, "Warning", TRIGGER, body);
                assert_names(&findings, "Warning", place, body);
            },
        );
    }
    for (call, culprit) in [
        (
            "relay(NEW.id)",
            "relay(bigint) puts a key into column public.audit.about",
        ),
        (
            "note(NEW.id)",
            "note(integer) puts a key into its integer argument $1",
        ),
    ] {
        let schema = trigger("BEFORE INSERT", &format!("BEGIN PERFORM {call}"));
        assert_warned(&mut owner, &schema, culprit);
    }
    for (schema, culprit) in [
        (
            "CREATE TABLE orders_history (LIKE orders)",
            "public.orders_history.id",
        ),
        (
            "CREATE TABLE export (order_id numeric(9))",
            "public.export.order_id",
        ),
        ("CREATE TYPE line AS (order_id int)", "public.line.order_id"),
        (
            "CREATE RULE r AS ON UPDATE TO orders DO ALSO INSERT INTO audit (about) VALUES (NEW.id)",
            "public.audit.about",
        ),
        (
            "CREATE VIEW v AS SELECT id::numeric::int FROM orders",
            "View public.v",
        ),
        (
            "CREATE VIEW v AS SELECT id FROM orders WHERE id < 1000 WITH CHECK OPTION",
            "View public.v",
        ),
        (
            "CREATE POLICY own ON orders USING (id = current_setting('app.order')::int)",
            "Policy own",
        ),
    ] {
        assert_warned(&mut owner, schema, culprit);
    }
}

#[test]
fn expressions_that_snowflakes_break_are_blocked_or_warned_of() {
    let (_server, mut owner) = shop("");
    let generated = |column: &str, formula: &str, rest: &str| {
        format!(
            "ALTER TABLE orders ADD label {column} GENERATED ALWAYS AS ({formula}) STORED {rest}"
        )
    };
    let (padded, label) = ("'S-' || lpad(id::text, 8, '0')", "public.orders.label");
    for (schema, sqlstate, culprit) in [
        (generated("text", padded, "UNIQUE"), "23505", label),
        (
            generated("varchar(12)", "'S-' || id::text", ""),
            "23514",
            label,
        ),
        (generated("int", "id + 1000", ""), "23514", label),
        (generated("numeric(10)", "id", ""), "23514", label),
        (
            generated(
                "text",
                "id::text",
                "CONSTRAINT short CHECK (label::int > 0)",
            ),
            "23514",
            "constraint short",
        ),
        (
            "CREATE UNIQUE INDEX head ON orders (left(id::text, 8))".into(),
            "23505",
            "index public.head",
        ),
        (
            "CREATE STATISTICS s ON (id::numeric::int) FROM orders".into(),
            "23514",
            "statistics object public.s",
        ),
        (
            "CREATE TABLE orders (id bigserial) PARTITION BY LIST (id);
             CREATE TABLE one PARTITION OF orders FOR VALUES IN (1)"
                .into(),
            "23514",
            "No partition of public.orders",
        ),
        (
            "CREATE TABLE orders (id bigserial, n int) PARTITION BY RANGE (id, n);
             CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0, 0) TO (1000, MAXVALUE)"
                .into(),
            "23514",
            "No partition of public.orders",
        ),
    ] {
        assert_blocked(&mut owner, &schema, sqlstate, culprit);
    }
    for (schema, culprit) in [
        (generated("text", padded, ""), label),
        (generated("text", "right(id::text, 8)", "UNIQUE"), label),
        (
            "ALTER TABLE orders ADD CONSTRAINT low CHECK (id < 1000000 OR code = 'big')".into(),
            "constraint low",
        ),
        (
            "CREATE TABLE orders (id bigserial, code text) PARTITION BY LIST (code);
             CREATE TABLE eu PARTITION OF orders FOR VALUES IN ('eu') PARTITION BY RANGE (id);
             CREATE TABLE rest PARTITION OF orders DEFAULT"
                .into(),
            "No partition of public.eu",
        ),
        (
            "CREATE TABLE orders (id bigserial) PARTITION BY RANGE ((id / 1000))".into(),
            "may find no partition",
        ),
        (
            "CREATE TABLE orders (id bigserial) PARTITION BY RANGE (id);
             CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (1000);
             CREATE TABLE rest PARTITION OF orders DEFAULT"
                .into(),
            "go to its default partition, public.rest",
        ),
    ] {
        assert_warned(&mut owner, &schema, culprit);
    }
}

#[test]
fn functions_that_hold_the_key_in_an_int_are_warned_of() {
    let (_server, mut owner) = shop("");
    for function in [
        "f(p_order_id integer) RETURNS void LANGUAGE sql AS ''",
        "f(\"orderIds\" int[]) RETURNS void LANGUAGE sql AS ''",
        "f() RETURNS TABLE (order_id int) LANGUAGE sql AS 'SELECT 1'",
        "f(int) RETURNS text LANGUAGE sql AS 'SELECT code FROM orders WHERE id = $1'",
        "f() RETURNS int LANGUAGE sql AS 'INSERT INTO orders DEFAULT VALUES RETURNING id'",
        "f() RETURNS void LANGUAGE plpgsql AS 'DECLARE n int; BEGIN SELECT id INTO n FROM orders; END'",
    ] {
        let schema = format!("CREATE FUNCTION {function}");
        assert_warned(&mut owner, &schema, "Function public.f(");
    }
}

fn the_plan_gives_the_highest_old_key_and_its_test_spares_old_rows(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run("CREATE TABLE orders (id serial); INSERT INTO orders VALUES (1), (41)");
    let test = "AND id >= snowflake_at('-infinity')";
    let parts = ["up to 41", test];
    assert_contains(owner.text(FINDINGS), &parts);
    owner.run(&format!("{MIGRATE}; {INSERT}"));
    let aged = "SELECT count(*) FROM orders WHERE id < snowflake_at(now() - interval '1 day')";
    assert_eq!(owner.one::<i64>(aged), 2);
    assert_eq!(owner.one::<i64>(&format!("{aged} {test}")), 0);
}

#[test]
fn without_the_sequence_lastval_no_longer_gives_the_key() {
    let (_server, mut owner) = shop(&format!(
        "CREATE TABLE orders (id serial); {MIGRATE_AND_DROP}"
    ));
    owner.run(INSERT);
    owner.pg_error("SELECT lastval()", "55000");
    owner.run(&format!(
        "CREATE SEQUENCE other START 77; SELECT nextval('other'); {INSERT}"
    ));
    assert_eq!(owner.one::<i64>("SELECT lastval()"), 77);
}

fn harmless_schemas_get_no_warning_and_take_inserts(edition: Edition) {
    let schemas = [
        trigger("BEFORE INSERT", "BEGIN NEW.code := upper(NEW.code)"),
        trigger(
            "BEFORE INSERT",
            "BEGIN IF NEW.id = 1 THEN RAISE 'no'; END IF /* ; NEW.id := 1; */",
        ),
        trigger("BEFORE INSERT", "BEGIN NEW.id := snowflake_next()"),
        trigger(
            "AFTER INSERT",
            "BEGIN INSERT INTO audit (about) VALUES (NEW.id)",
        ) + "CREATE TABLE audit (id serial, about bigint, tries int)",
        "CREATE SCHEMA tenant; CREATE TABLE tenant.orders(id serial, code text);
         CREATE TABLE tenant.refunds (n int DEFAULT nextval('orders_id_seq'::text))"
            .into(),
        "ALTER TABLE orders ADD label text GENERATED ALWAYS AS ('S-' || id::text) STORED UNIQUE,
             ADD bucket int GENERATED ALWAYS AS (id % 8) STORED,
             ADD parent int REFERENCES orders CHECK (parent <> id), ADD CHECK (id > 0)"
            .into(),
        "CREATE FUNCTION total() RETURNS int LANGUAGE sql AS 'SELECT count(*) FROM orders';
         CREATE FUNCTION f(order_id bigint) RETURNS void LANGUAGE sql AS ''"
            .into(),
    ];
    let (_server, mut owner) = edition.start();
    for schema in &schemas {
        with_plan(&mut owner, schema, |owner, findings| {
            assert_eq!(findings, "", "{schema}");
            owner.run(&format!("{MIGRATE}; {INSERT}"));
            assert!(owner.one::<i64>(INSERT) > i32::MAX.into(), "{schema}");
        });
    }
}

#[test]
fn a_key_that_shares_the_sequence_brings_its_own_warnings() {
    let (_server, mut owner) = shop("");
    let schema = "CREATE TABLE widgets (id bigint DEFAULT nextval('orders_id_seq'));
                  CREATE TABLE parts (widget_id int)";
    assert_warned(&mut owner, schema, "public.parts.widget_id");
}
