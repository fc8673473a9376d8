//! What a migration refuses: the plan names it, nothing changes, and the remedy clears it.

use support::*;

use crate::shop::*;

/// Asserts that the plan and the error both name `parts`, and that the plan offers no statement.
#[track_caller]
fn assert_blocked(session: &mut Client, sqlstate: &str, parts: &[&str]) {
    assert_contains(migration_notes(session, "Blocked"), parts);
    let statements = format!("SELECT count(statement) FROM {MIGRATION}");
    assert_eq!(session.one::<i64>(&statements), 0);
    assert_contains(session.error(MIGRATE, sqlstate), parts);
}

/// As [`assert_blocked`] on a new shop, whose migration works once `remedy` has run.
#[track_caller]
fn assert_blocked_until(schema: &str, sqlstate: &str, parts: &[&str], remedy: &str) {
    let (_server, mut owner) = shop(schema);
    assert_blocked(&mut owner, sqlstate, parts);
    owner.run(&format!("{remedy}; {MIGRATE}"));
    assert_takes_snowflake(&mut owner, INSERT);
}

#[test]
fn every_dependant_that_cannot_be_made_again_is_named_at_once() {
    assert_blocked_until(
        &format!(
            "{BARE_ORDERS} CREATE VIEW open_orders AS TABLE orders;
             CREATE TABLE snapshots (what open_orders);
             CREATE TEMP VIEW mine AS TABLE orders;"
        ),
        "2BP01",
        &[
            "cannot make column what of table public.snapshots again",
            "view mine",
        ],
        "DROP TABLE snapshots; DROP VIEW mine",
    );
}

#[test]
fn a_view_of_another_owner_blocks_until_it_can_be_made_as_that_owner() {
    let (server, mut owner) = shop(&format!("{BARE_ORDERS} CREATE VIEW recent AS TABLE orders"));
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("ALTER VIEW recent OWNER TO app");
    let parts = ["member of app", "GRANT CREATE ON SCHEMA public TO app"];
    assert_blocked(&mut owner, "42501", &parts);
    superuser.run("GRANT app TO owner; GRANT CREATE ON SCHEMA public TO app");
    owner.run(MIGRATE);
    let view_owner = "SELECT viewowner FROM pg_views WHERE viewname = 'recent'";
    assert_eq!(owner.text(view_owner), "app");
}

#[test]
fn a_stored_row_type_blocks() {
    assert_blocked_until(
        &format!(
            "{BARE_ORDERS} CREATE TYPE change AS (old orders[]); CREATE TABLE history (what change)"
        ),
        "2BP01",
        &["column what of table public.history stores its row type"],
        "ALTER TABLE history ALTER what TYPE jsonb USING to_jsonb(what)",
    );
}

#[test]
fn references_that_cannot_hold_a_snowflake_block() {
    let (server, mut owner) = shop("CREATE DOMAIN small_key AS int; CREATE TYPE item AS (o int)");
    server.connect_to(DATABASE).run(
        "CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere;
         GRANT USAGE ON FOREIGN SERVER far TO owner",
    );
    let reference = "FOREIGN KEY (o) REFERENCES orders";
    for (table, sqlstate, problem) in [
        (
            format!("TABLE items (o int CHECK (o < 1000000), {reference})"),
            "23514",
            "constraint items_o_check on table public.items",
        ),
        (
            format!("TABLE items (o small_key, {reference})"),
            "42804",
            "domain public.small_key",
        ),
        (
            format!("TABLE items (t text, o int GENERATED ALWAYS AS (t::int) STORED, {reference})"),
            "42P16",
            "public.items.o is generated",
        ),
        (
            format!("TABLE items OF item ({reference})"),
            "42809",
            "ALTER TABLE public.items NOT OF",
        ),
        (
            "FOREIGN TABLE items () INHERITS (orders) SERVER far".into(),
            "42809",
            "public.items is stored on another server",
        ),
    ] {
        owner.run(&format!("BEGIN; {BARE_ORDERS} CREATE {table}"));
        assert_blocked(&mut owner, sqlstate, &[problem]);
        owner.run("ROLLBACK");
    }
}

#[test]
fn keys_that_cannot_take_snowflakes_block() {
    let (_server, mut owner) = shop(
        "CREATE TABLE documents (id serial PRIMARY KEY);
         CREATE TABLE sales (id bigserial) PARTITION BY HASH (id);
         CREATE DOMAIN short_key AS bigint CHECK (VALUE < 1000000);
         CREATE FUNCTION bucket(int) RETURNS int IMMUTABLE RETURN $1 % 8;",
    );
    for (table, sqlstate, problem) in [
        ("(id uuid)", "42804", "of type uuid, not an integer"),
        ("(id numeric)", "42804", "of type numeric"),
        ("(id int[])", "42804", "of type integer[]"),
        (
            "PARTITION OF sales FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
            "42809",
            "Name public.sales,",
        ),
        ("() INHERITS (documents)", "42809", "Name public.documents,"),
        (
            "(id int REFERENCES documents)",
            "42809",
            "Name public.documents.id,",
        ),
        (
            "(n int, id bigint GENERATED ALWAYS AS (n) STORED)",
            "42809",
            "DROP EXPRESSION",
        ),
        (
            "(id serial CONSTRAINT few CHECK (id < 1000000))",
            "23514",
            "constraint few on table public.orders: it is false",
        ),
        ("(id bigserial CHECK (id % 2 = 0))", "23514", "id_check"),
        ("(id short_key)", "23514", "domain public.short_key"),
        (
            "(id serial); CREATE INDEX spread ON orders (bucket(id))",
            "23514",
            "index public.spread: function public.bucket(bigint) does not exist",
        ),
        (
            "(id bigserial); CREATE INDEX short ON orders ((id::int))",
            "23514",
            "index public.short: integer out of range",
        ),
    ] {
        owner.run(&format!("BEGIN; CREATE TABLE orders {table}"));
        assert_blocked(&mut owner, sqlstate, &[problem]);
        owner.run("ROLLBACK");
    }
}

#[test]
fn range_partitions_with_no_room_for_snowflakes_block() {
    for bounds in [
        "FOR VALUES FROM (snowflake_at(now())) TO (MAXVALUE)",
        "DEFAULT",
    ] {
        assert_blocked_until(
            "CREATE TABLE orders (id bigserial) PARTITION BY RANGE (id);
             CREATE TABLE first_million PARTITION OF orders FOR VALUES FROM (MINVALUE) TO (1000000)",
            "23514",
            &["No partition of public.orders takes snowflake IDs"],
            &format!("CREATE TABLE rest PARTITION OF orders {bounds}"),
        );
    }
}

#[test]
fn a_sequence_that_others_use_blocks() {
    assert_blocked_until(
        &format!(
            "{BARE_ORDERS} CREATE TABLE refunds (id int DEFAULT nextval('orders_id_seq'));
             CREATE VIEW progress AS SELECT nextval('orders_id_seq');
             CREATE FUNCTION number_it() RETURNS trigger LANGUAGE plpgsql
                 AS $$BEGIN new.id := NEXTVAL('public.orders_id_seq'); RETURN new; END$$;
             CREATE TRIGGER number_it BEFORE INSERT ON orders
                 FOR EACH ROW EXECUTE FUNCTION number_it();"
        ),
        "2BP01",
        &[
            "Sequence public.orders_id_seq must be retired",
            "column id of table public.refunds",
            "view public.progress",
            "trigger function public.number_it()",
        ],
        "ALTER TABLE refunds ALTER id DROP DEFAULT; DROP VIEW progress;
         DROP TRIGGER number_it ON orders",
    );
}

#[test]
fn keys_above_the_next_ids_block() {
    assert_blocked_until(
        "CREATE TABLE orders (id bigint); INSERT INTO orders VALUES (9000000000000000000)",
        "55000",
        &[
            "public.orders.id holds 9000000000000000000",
            "distid.layout",
        ],
        "DELETE FROM orders",
    );
}

#[test]
fn row_security_that_could_hide_the_highest_key_blocks() {
    let (_server, mut owner) = shop(
        "CREATE TABLE orders (id bigint); INSERT INTO orders VALUES (9000000000000000000);
         ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    assert_blocked(&mut owner, "42501", &["NO FORCE ROW LEVEL SECURITY"]);
    owner.run("ALTER TABLE orders NO FORCE ROW LEVEL SECURITY");
    assert_blocked(&mut owner, "55000", &["9000000000000000000"]);
}

#[test]
fn tables_of_another_owner_block() {
    let (server, mut owner) = shop(BARE_ORDERS);
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("CREATE TABLE audit (o int REFERENCES orders); ALTER TABLE audit OWNER TO app");
    assert_blocked(&mut owner, "42501", &["public.audit", "role app"]);
    let mut app = server.connect_as(DATABASE, APP);
    assert_blocked(&mut app, "42501", &["public.orders", "role owner"]);
    superuser.run("GRANT app TO owner");
    assert_blocked(&mut owner, "42501", &["GRANT REFERENCES"]);
    owner.run(&format!("GRANT REFERENCES ON orders TO app; {MIGRATE}"));
    assert_takes_snowflake(&mut owner, INSERT);
}

#[test]
fn a_server_that_cannot_make_ids_blocks() {
    let builder = Server::builder;
    for (builder, sqlstate, remedy) in [
        (
            builder().unset("distid.worker_id"),
            "55000",
            "distid.worker_id",
        ),
        (
            builder().set("distid.layout", "default time=20"),
            "2200H",
            "distid.layout",
        ),
    ] {
        let (_server, mut owner) = shop_on(builder, BARE_ORDERS);
        assert_blocked(&mut owner, sqlstate, &["every insert would fail", remedy]);
    }
}

#[test]
fn a_worker_id_that_only_a_draw_finds_wrong_stops_the_migration() {
    let (_server, mut owner) = shop_on(
        Server::builder().worker_id("env:NO_SUCH_VARIABLE"),
        BARE_ORDERS,
    );
    assert_contains(owner.error(MIGRATE, "55000"), &["NO_SUCH_VARIABLE"]);
    assert_eq!(owner.one::<i64>(INSERT), 1);
}
