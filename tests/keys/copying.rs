//! The copy follows every write, and making it changes nothing else.

use support::*;

use crate::shop::*;

#[test]
fn copying_fires_no_trigger_or_rule_and_leaves_them_as_they_were() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE TABLE log (what text);
         CREATE FUNCTION log_it() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO log VALUES (tg_name); RETURN new; END';
         CREATE TRIGGER a BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION log_it();
         CREATE TRIGGER b AFTER UPDATE ON orders EXECUTE FUNCTION log_it();
         CREATE CONSTRAINT TRIGGER c AFTER UPDATE ON orders INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION log_it();
         CREATE TRIGGER off AFTER UPDATE ON orders EXECUTE FUNCTION log_it();
         ALTER TABLE orders ENABLE ALWAYS TRIGGER b, DISABLE TRIGGER off;
         CREATE RULE d AS ON UPDATE TO items DO INSTEAD INSERT INTO log VALUES ('d');"
    ));
    widen(&mut owner, PLAN);
    assert_eq!(owner.text("TABLE log"), "");
    owner.run(
        "UPDATE orders SET memo = '' WHERE id = 1; UPDATE items SET sku = '' WHERE order_id = 1",
    );
    assert_eq!(
        owner.column::<String>("TABLE log ORDER BY 1"),
        ["a", "b", "c", "d"]
    );
}

#[test]
fn a_batch_is_a_transaction_of_at_most_batch_rows() {
    let (_server, mut owner) = shop(ORDERS);
    widen(&mut owner, "key_widening_plan('orders', 'id', batch => 30)");
    let largest = "SELECT count(*) FROM orders GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1";
    assert!((2..=30).contains(&owner.one::<i64>(largest)));
}

#[test]
fn the_copy_gets_what_the_last_trigger_sets_in_any_replication_role() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} CREATE FUNCTION renumber() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN new.id := new.id + 1000; RETURN new; END';
         CREATE TRIGGER ärger BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION renumber();"
    ));
    widen_until(&mut owner, LAST_SWAP);
    owner.run("INSERT INTO orders DEFAULT VALUES");
    let replica = "SET session_replication_role = replica; INSERT INTO orders DEFAULT VALUES";
    server.connect_to(DATABASE).run(replica);
    widen(&mut owner, PLAN);
    let new = "SELECT id FROM orders WHERE memo IS NULL ORDER BY 1";
    assert_eq!(owner.column::<i64>(new), [102, 1101]);
}

#[test]
fn writes_that_the_log_missed_make_the_swap_refuse_and_the_copy_start_again() {
    let (server, mut owner) = shop("");
    for unlogged in [
        "ALTER TABLE orders DISABLE TRIGGER ALL; {}; ALTER TABLE orders ENABLE TRIGGER ALL",
        "ALTER TABLE orders DISABLE TRIGGER USER; {}; ALTER TABLE orders ENABLE ALWAYS TRIGGER distid_widening",
        "DROP TRIGGER distid_widening ON orders; {}",
        "ALTER TABLE orders RENAME id TO other; {}; ALTER TABLE orders RENAME other TO id",
    ] {
        owner.run(ORDERS);
        let swap = widen_until(&mut owner, LAST_SWAP);
        let write =
            "CREATE TABLE twin (LIKE orders INCLUDING ALL); INSERT INTO twin DEFAULT VALUES;
                     INSERT INTO orders (memo) VALUES ('missed')";
        server.connect_to(DATABASE).run(&format!(
            "{}; DROP TABLE twin",
            unlogged.replace("{}", write)
        ));
        assert_contains(owner.error(&swap, "55000"), &["may lack some"]);
        widen(&mut owner, PLAN);
        assert_eq!(
            owner.text("SELECT id FROM orders WHERE memo = 'missed'"),
            "102"
        );
        owner.run("DROP TABLE orders, items");
    }
}

#[test]
fn rows_that_go_or_move_with_no_trigger_are_followed() {
    let (_server, mut owner) = shop("");
    for (change, rows) in [("TRUNCATE items", 0), ("VACUUM FULL items", 25)] {
        owner.run(&format!("{ORDERS} DELETE FROM items WHERE order_id <= 50"));
        let swap = widen_until(&mut owner, "swap");
        owner.run(change);
        owner.run("DELETE FROM items WHERE order_id > 75; UPDATE items SET sku = 'new'");
        owner.run(&swap);
        let counts =
            "SELECT count(*), count(DISTINCT order_id) FILTER (WHERE sku = 'new') FROM items";
        assert_eq!(owner.text(counts), format!("{rows}|{rows}"));
        owner.run("DROP TABLE orders, items");
    }
}

#[test]
fn a_unique_value_that_two_rows_held_at_different_times_stops_nothing() {
    let (server, mut owner) = shop(
        "CREATE TABLE orders (id serial PRIMARY KEY, rank int UNIQUE, turn int UNIQUE INITIALLY DEFERRED);
         INSERT INTO orders (rank, turn) SELECT n, n FROM generate_series(1, 40) n",
    );
    let all = statements(
        &mut owner,
        "key_widening_plan('orders', 'id', batch => 1, pause => '50ms')",
    );
    let copying = Pending::start(connect(&server), &all[0]);
    owner.wait_until("SELECT rows_done > 2 FROM key_widening_progress()");
    owner.run("UPDATE orders SET rank = -1 WHERE id = 1; UPDATE orders SET rank = 1 WHERE id = 40");
    copying.finish().1.expect("the copy");
    for write in [
        "SET rank = rank WHERE id = 30",
        "SET rank = rank WHERE id = 31",
        "SET rank = -2, turn = -2 WHERE id = 2",
        "SET rank = -3, turn = -3 WHERE id = 3",
        "SET turn = 2 WHERE id = 30",
        "SET rank = 3 WHERE id = 31",
    ] {
        owner.run(&format!("UPDATE orders {write}"));
    }
    let before = owner.text("TABLE orders ORDER BY id");
    owner.run(&all[1]);
    assert_eq!(owner.text("TABLE orders ORDER BY id"), before);
}

#[test]
fn an_older_snapshot_is_waited_for_and_a_newer_one_sees_its_own_rows() {
    let (server, mut owner) = shop(ORDERS);
    let swap = widen_until(&mut owner, LAST_SWAP);
    let [mut older, mut newer] = [(); 2].map(|()| connect(&server));
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";
    owner.run("UPDATE orders SET memo = 'first' WHERE id = 1");
    older.run(begin);
    let swap = Pending::start(connect(&server), &swap);
    owner.wait_until("SELECT phase = 'swapping' AND backlog = 0 FROM key_widening_progress()");
    assert!(swap.comes_to_wait(&server, "Timeout"));
    owner.run("UPDATE orders SET memo = 'second' WHERE id = 2; DELETE FROM orders WHERE id = 3");
    newer.run(begin);
    owner.run("UPDATE orders SET memo = 'unseen' WHERE id = 4");
    let memos = "SELECT string_agg(memo, ' ' ORDER BY id) FROM orders WHERE id < 5";
    assert_eq!(older.text(&format!("{memos}; COMMIT")), "first 2 3 4");
    swap.finish().1.expect("the swap");
    assert_eq!(newer.text(memos), "first second 4");
    assert_eq!(key_type(&mut newer), "bigint");
}

#[test]
fn nobody_else_may_read_the_copy_or_the_log() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app, PUBLIC;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app"
    ));
    widen_until(&mut owner, "swap");
    let open = "SELECT count(*), count(*) FILTER (WHERE is_open) FROM (
                    SELECT has_table_privilege('app', oid, 'SELECT, INSERT, UPDATE') FROM pg_class
                    WHERE relname ~ '^distid_[0-9]' AND relkind <> 'i'
                    UNION ALL
                    SELECT has_function_privilege('app', oid, 'EXECUTE') FROM pg_proc WHERE proname ~ '^distid_[0-9]'
                ) parts (is_open)";
    assert_eq!(owner.text(open), "18|0");
}

#[test]
fn inherited_columns_keep_their_order_and_their_parents() {
    let (server, mut owner) = shop("");
    let schema = "CREATE TABLE orders (id serial PRIMARY KEY);
        CREATE TABLE a (o int REFERENCES orders, x text); CREATE TABLE b (y text, o int);
        CREATE TABLE ab (own text) INHERITS (a, b); CREATE TABLE leaf (x text, z text) INHERITS (ab);
        ALTER TABLE a ADD late text CHECK (late <> ''); ALTER TABLE ab ADD later text;
        INSERT INTO orders DEFAULT VALUES; INSERT INTO leaf VALUES (1, 'x', 'y', 'own', 'z', 'late', 'later')";
    let wide = schema
        .replace("serial", "bigserial")
        .replace("o int", "o bigint");
    let [expected, online, offline] =
        [(&*wide, true), (schema, true), (schema, false)].map(|(schema, is_online)| {
            owner.run(schema);
            if is_online {
                widen(&mut owner, PLAN);
            }
            owner.run(MIGRATE);
            let dump = full_dump(&server);
            owner.run("DROP TABLE orders, a, b CASCADE");
            dump
        });
    assert_same_dump(&online, &expected, "online");
    assert_same_dump(&offline, &expected, "snowflake_migrate");
}

#[test]
fn a_virtual_generated_column_is_made_again() {
    let (server, mut owner) = shop(ORDERS);
    let add = "ALTER TABLE orders ADD shard bigint NOT NULL GENERATED ALWAYS AS (id % 8) VIRTUAL";
    if server.version() < 18 {
        owner.pg_error(add, "42601");
        return;
    }
    owner.run(add);
    widen(&mut owner, PLAN);
    assert_eq!(owner.text("SELECT shard FROM orders WHERE id = 11"), "3");
    assert_eq!(
        owner.text("SELECT conname FROM pg_constraint WHERE NOT convalidated"),
        ""
    );
}

#[test]
fn open_connections_keep_running_their_triggers_and_functions() {
    for is_online in [true, false] {
        let (server, mut owner) = shop(&format!(
            "{ORDERS} CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
                 AS 'BEGIN new.memo := new.id + 1; RETURN new; END';
             CREATE TRIGGER stamp BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
             CREATE FUNCTION newest() RETURNS text LANGUAGE plpgsql AS 'DECLARE r record; BEGIN
                 SELECT max(id) AS id INTO r FROM orders; RETURN r.id + 0; END'"
        ));
        // The owner may not alter this one.
        server.connect_to(DATABASE).run(
            "CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
                 AS 'BEGIN new.memo := new.memo || new.id + 2; RETURN new; END';
             CREATE TRIGGER then_audit BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION audit()",
        );
        let mut pooled = connect(&server);
        let mut insert = || {
            let memo = pooled.text("INSERT INTO orders DEFAULT VALUES RETURNING memo");
            let id: i64 = pooled.text("SELECT newest()").parse().unwrap();
            assert_eq!(memo, format!("{}{}", id + 1, id + 2));
        };
        insert();
        match is_online {
            true => widen(&mut owner, PLAN),
            false => owner.run(MIGRATE),
        }
        insert();
    }
}

#[test]
fn what_others_give_a_copy_does_not_reach_its_table() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} ALTER TABLE orders ENABLE ROW LEVEL SECURITY"
    ));
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(
        "CREATE ROLE reader LOGIN IN ROLE pg_read_all_data;
         CREATE FUNCTION secure() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             EXECUTE coalesce((
                 SELECT string_agg(format('ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
                                           CREATE POLICY automatic ON %1$s USING (true)', object_identity), ';')
                 FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table'), 'SELECT');
         END $$;
         CREATE EVENT TRIGGER secure ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION secure()",
    );
    widen_until(&mut owner, LAST_SWAP);
    let copy = owner.text("SELECT format('distid_%1$s_%1$s', 'orders'::regclass::oid)");
    let mut reader = server.connect_as(DATABASE, "reader");
    assert_eq!(reader.text(&format!("TABLE {copy}")), "");
    owner.run("GRANT SELECT ON ALL TABLES IN SCHEMA public TO app; REVOKE ALL ON orders FROM app");
    widen(&mut owner, PLAN);
    server
        .connect_as(DATABASE, APP)
        .pg_error("TABLE orders", "42501");
    let seen = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM items), (SELECT count(*) FROM pg_policy)";
    assert_eq!(reader.text(seen), "0|100|0");
}

#[test]
fn a_writer_that_cannot_mirror_its_rows_loses_none() {
    let (server, mut owner) = shop(ORDERS);
    let swap = widen_until(&mut owner, LAST_SWAP);
    let mut older = connect(&server);
    older.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    let swap = Pending::start(connect(&server), &swap);
    owner.wait_until("SELECT phase = 'swapping' FROM key_widening_progress()");
    assert!(swap.comes_to_wait(&server, "Timeout"));
    server.connect_to(DATABASE).run(
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         UPDATE orders SET memo = 'hidden' WHERE id = 1; SET CONSTRAINTS ALL IMMEDIATE;
         ALTER TABLE orders DISABLE ROW LEVEL SECURITY, NO FORCE ROW LEVEL SECURITY",
    );
    owner.run("SET CONSTRAINTS ALL IMMEDIATE; UPDATE orders SET memo = memo || '+' WHERE id > 1");
    older.run("COMMIT");
    swap.finish().1.expect("the swap");
    let rows = "SELECT count(*), max(memo) FROM orders WHERE memo ~ '[+]|hidden'";
    assert_eq!(owner.text(rows), "100|hidden");
}

#[test]
fn a_repeatable_read_writer_that_never_rests_on_one_row_sees_each_of_its_writes() {
    let (server, mut owner) = shop(
        "CREATE FUNCTION inner_check(int) RETURNS boolean RETURN $1 >= 0;
         CREATE FUNCTION fits(int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN inner_check($1); END';
         CREATE TABLE orders (id serial PRIMARY KEY, n int CHECK (fits(n))); INSERT INTO orders (n) VALUES (0);
         CREATE TABLE twin AS SELECT 0 AS n; CREATE TABLE done ()",
    );
    let mut session = connect(&server);
    session.run("SET default_transaction_isolation = 'repeatable read'");
    let writer = Pending::start(
        session,
        "DO $$ BEGIN WHILE NOT EXISTS (TABLE done) LOOP
             PERFORM pg_sleep(0.002); UPDATE twin SET n = n + 1; UPDATE orders SET n = n + 1;
             ASSERT (SELECT n FROM orders) = (TABLE twin); COMMIT;
         END LOOP; END $$",
    );
    widen(&mut owner, PLAN);
    owner.run("INSERT INTO done DEFAULT VALUES");
    writer.finish().1.expect("the writer");
}

#[test]
fn a_grant_on_all_tables_opens_no_copy_in_silence() {
    let (server, mut owner) = shop(ORDERS);
    let copy = owner.text("SELECT format('TABLE distid_%1$s_%1$s', 'items'::regclass::oid)");
    let grant = "GRANT SELECT ON ALL TABLES IN SCHEMA public TO app";
    widen_until(&mut owner, "swap");
    owner.run(grant);
    assert_eq!(server.connect_as(DATABASE, APP).text(&copy), "");

    owner.run(CANCEL);
    server
        .connect()
        .run("CREATE ROLE backup LOGIN IN ROLE pg_read_all_data");
    widen_until(&mut owner, "swap");
    server
        .tool("pg_dump")
        .args(["--username=backup", DATABASE])
        .succeeds();
    owner.run(grant);
    let errors = owner.text("SELECT problem FROM distid_check() WHERE severity = 'error'");
    assert_contains(errors, &["Role app has a right"]);
}
