//! What is made again behaves as it did before.

use support::*;

use crate::shop::*;

#[test]
fn foreign_keys_act_in_their_old_order() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE TABLE links (z int REFERENCES orders ON DELETE CASCADE, a int REFERENCES orders);
         INSERT INTO links VALUES (1, 1)"
    ));
    widen(&mut owner, PLAN);
    owner.run("DELETE FROM orders WHERE id = 1");
    assert_eq!(owner.one::<i64>("SELECT count(*) FROM links"), 0);
}

#[test]
fn an_index_keeps_its_operators() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE EXTENSION citext; ALTER TABLE orders ADD email citext;
         CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = int4pl);
         CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = bigint, FUNCTION = int48pl);
         CREATE INDEX odd ON orders ((1 ### id)) WHERE email = 'Me'"
    ));
    let definition = "SELECT pg_get_indexdef('odd'::regclass)";
    let before = owner.text(definition);
    widen(&mut owner, PLAN);
    assert_eq!(owner.text(definition), before);
}

/// Each changes how a constant of [`CONDITION`], or a name, is printed or read. This `DateStyle`
/// abbreviates India's zone, which then reads back as Israel's.
const ODD_SETTINGS: &str = "
    SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Kolkata'; SET intervalstyle = sql_standard;
    SET extra_float_digits = -10; SET xmloption = document;
    SET quote_all_identifiers = on; SET bytea_output = escape";
const CONDITION: &str = r"(
    made > '2020-01-02 00:00+00' OR age > '-1 day -2 hours' OR weight > '0.12345678901234566'
    OR memo = 'a\b''c' OR memo = ANY ('{a,NULL}') OR memo::bytea = '\x00ff' OR id IS NOT NULL)";

#[test]
fn definitions_keep_their_constants_whatever_the_sessions_settings() {
    let (server, mut owner) = shop("");
    let schema = format!(
        "{ORDERS} ALTER TABLE orders ADD made timestamptz, ADD age interval, ADD weight float8;
         ALTER TABLE orders ADD CHECK {CONDITION};
         CREATE INDEX ON orders (id) WHERE {CONDITION};
         CREATE STATISTICS odd ON {CONDITION} FROM orders;
         CREATE POLICY odd ON orders USING {CONDITION};
         CREATE VIEW odd AS SELECT {CONDITION} AS holds, 'text'::xml FROM orders;
         GRANT SELECT ON odd TO app;
         ALTER TABLE items ALTER order_id SET DEFAULT extract(day FROM interval '-1 day -2 hours');
         CREATE TABLE events (order_id int REFERENCES orders, day int) PARTITION BY LIST (day);
         CREATE TABLE events_all PARTITION OF events DEFAULT"
    );
    let mut outcome = |schema: &str, change: &dyn Fn(&mut Client)| {
        owner.run(schema);
        let mut session = connect(&server);
        session.run(LEGACY_STRINGS);
        session.run(ODD_SETTINGS);
        change(&mut session);
        owner.run(MIGRATE);
        let dump = dump(&server);
        owner.run("DROP TABLE orders, items, events CASCADE");
        dump
    };
    let wide = schema.replace("serial", "bigserial");
    let expected = outcome(&wide.replace("order_id int", "order_id bigint"), &|_| ());

    let online = outcome(&schema, &|session| {
        session.run("SET array_nulls = off");
        widen_until(session, LAST_SWAP);
        widen(&mut connect(&server), PLAN);
    });
    assert_same_dump(&online, &expected, "online, in two sessions");
    let online = outcome(&schema, &|session| {
        session.run("SET array_nulls = off");
        let saved = statements(&mut connect(&server), PLAN);
        saved.iter().for_each(|statement| session.run(statement));
    });
    assert_same_dump(&online, &expected, "online");
    let offline = outcome(&schema, &|session| {
        session.run(&format!("SET array_nulls = off; {MIGRATE}"));
        assert_eq!(session.text("SHOW datestyle"), "SQL, DMY");
    });
    assert_same_dump(&offline, &expected, "snowflake_migrate");
    let misread = outcome(&schema, &|session| {
        session.run(&format!("RESET ALL; SET array_nulls = off; {MIGRATE}"));
    });
    assert_same_dump(&misread, &expected, "only array_nulls");
    let by_hand = outcome(&schema, &|session| {
        let plan = "snowflake_migration_plan('orders', 'id')";
        session.run(&statements(&mut connect(&server), plan).join(";"));
    });
    assert_same_dump(&by_hand, &expected, "another session's plan");
}

#[test]
fn an_identitys_sequence_stays_logged_or_unlogged() {
    let (_server, mut owner) = shop("");
    for (table, sequence, expected) in [("", "UNLOGGED", "u"), ("UNLOGGED", "LOGGED", "p")] {
        owner.run(&format!(
            "CREATE {table} TABLE orders (id int GENERATED ALWAYS AS IDENTITY);
             ALTER SEQUENCE orders_id_seq SET {sequence}; INSERT INTO orders DEFAULT VALUES"
        ));
        widen(&mut owner, PLAN);
        let persistence = "SELECT relpersistence FROM pg_class WHERE relname = 'orders_id_seq'";
        assert_eq!(owner.text(persistence), expected);
        let insert = "INSERT INTO orders DEFAULT VALUES RETURNING id; DROP TABLE orders";
        assert_eq!(owner.text(insert), "2");
    }
}

#[test]
fn indexes_stay_in_their_tablespaces_whatever_the_sessions_default() {
    let (server, mut owner) = shop(ORDERS);
    let mut superuser = server.connect();
    superuser.run("SET allow_in_place_tablespaces = on");
    superuser.run("CREATE TABLESPACE other OWNER owner LOCATION ''");
    owner.run(
        "CREATE INDEX here ON orders (id) WHERE id > 0;
         CREATE INDEX there ON orders (id) TABLESPACE other WHERE id > 0;
         SET default_tablespace = other",
    );
    widen(&mut owner, PLAN);
    owner.run(MIGRATE);
    owner.run("SELECT snowflake_revert('orders', 'id')");
    let elsewhere =
        "SELECT relname::text FROM pg_class WHERE reltablespace <> 0 AND NOT relisshared";
    assert_eq!(owner.column::<String>(elsewhere), ["there"]);
}

#[test]
fn expressions_that_print_a_value_keep_the_applications_settings() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} SET datestyle = German; SET extra_float_digits = 0;
         CREATE FUNCTION day_text(date) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT $1::text';
         CREATE TABLE days (order_id int REFERENCES orders, day date, weight float8);
         ALTER TABLE items ADD weight float8 DEFAULT 0.1::float8 + 0.2::float8,
             ADD label text GENERATED ALWAYS AS (order_id::text || weight::text) STORED;
         CREATE UNIQUE INDEX ON days (day_text(day)) WHERE day > '2020-01-01';
         CREATE UNIQUE INDEX ON days ((weight::text));
         INSERT INTO days VALUES (1, '2020-01-31', 0.1::float8 + 0.2::float8)"
    ));
    owner.run(MIGRATE);
    owner.pg_error("INSERT INTO days (day) VALUES ('2020-01-31')", "23505");
    owner.pg_error("INSERT INTO days (weight) VALUES (0.3)", "23505");
    let label = "SELECT label FROM items WHERE order_id = 1";
    assert_eq!(connect(&server).text(label), "10.3");
}

#[test]
fn functions_keep_the_applications_way_to_read_a_text() {
    let legacy = &format!("{LEGACY_STRINGS}; SET array_nulls = off");
    let (server, mut owner) = shop(&format!("{ORDERS} {legacy}"));
    let tab = if server.version() < 19 {
        r"'\t'"
    } else {
        r"E'\t'"
    };
    owner.run(&format!(
        r"CREATE FUNCTION clean(text) RETURNS text IMMUTABLE LANGUAGE plpgsql
              AS $$ BEGIN RETURN replace(($1::text[])[1], {tab}, ' '); END $$"
    ));
    owner.run(
        r"ALTER TABLE items ADD list text,
              ADD label text GENERATED ALWAYS AS (order_id::text || clean(list)) STORED;
          CREATE TABLE lists (order_id int REFERENCES orders, list text);
          CREATE UNIQUE INDEX ON lists (clean(list));
          UPDATE items SET list = CASE order_id WHEN 1 THEN '{NULL}' WHEN 2 THEN E'{a\tb}' END;
          INSERT INTO lists SELECT order_id, list FROM items",
    );
    let mut session = connect(&server);
    session.run(legacy);
    session.run(MIGRATE);
    let labels = "SELECT label FROM items WHERE order_id < 3 ORDER BY 1";
    assert_eq!(session.text(labels), "1NULL\n2a b");
    for list in ["{a b}", r#"{"NULL"}"#] {
        owner.pg_error(&format!("INSERT INTO lists VALUES (1, '{list}')"), "23505");
    }
}

#[test]
fn functions_keep_the_applications_way_to_read_xml() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} SET xmloption = document;
         CREATE FUNCTION is_xml(text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
             AS 'BEGIN RETURN xml_is_well_formed($1); END';
         ALTER TABLE items ADD is_xml boolean GENERATED ALWAYS AS (is_xml(order_id::text)) STORED;
         CREATE TYPE pair AS (n int, body xml); SET xmloption = content;
         CREATE VIEW pairs AS SELECT id, '(1,abc)'::pair FROM orders; SET xmloption = document"
    ));
    owner.run(MIGRATE);
    assert_eq!(owner.text("SELECT bool_or(is_xml) FROM items"), "f");
}
