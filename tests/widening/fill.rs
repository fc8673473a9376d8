//! The shadows follow every write, and filling them changes nothing else.

use support::*;

use crate::shop::*;

#[test]
fn filling_fires_no_trigger_or_rule_and_leaves_them_as_they_were() {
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
    assert_contains(
        notes(&mut owner),
        &["trigger a", "makes writes wait", "rule d"],
    );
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
fn the_shadow_gets_what_the_last_trigger_sets_in_any_replication_role() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} CREATE FUNCTION renumber() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN new.id := new.id + 1000; RETURN new; END';
         CREATE TRIGGER ärger BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION renumber();"
    ));
    widen_until(&mut owner, "swap");
    owner.run("INSERT INTO orders DEFAULT VALUES");
    let replica = "SET session_replication_role = replica; INSERT INTO orders DEFAULT VALUES";
    server.connect_to(DATABASE).run(replica);
    widen(&mut owner, PLAN);
    let new = "SELECT id FROM orders WHERE memo IS NULL ORDER BY 1";
    assert_eq!(owner.column::<i64>(new), [102, 1101]);
}

#[test]
fn a_write_that_would_leave_a_shadow_behind_fails() {
    let (_server, mut owner) = shop(ORDERS);
    widen_until(&mut owner, "swap");
    owner.run("ALTER TABLE items DISABLE TRIGGER USER");
    owner.pg_error("UPDATE items SET order_id = 2 WHERE order_id = 1", "23514");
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
