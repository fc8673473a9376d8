//! A plan that is stopped after any step, or in the middle of one, resumes or cancels.

use support::*;

use crate::shop::*;

/// With [`ORDERS`], this takes every kind of step.
const MORE: &str = "
    COMMENT ON COLUMN orders.id IS 'the key';
    CREATE TABLE events (order_id int REFERENCES orders CHECK (order_id > 0), day int)
        PARTITION BY LIST (day);
    CREATE TABLE events_all PARTITION OF events DEFAULT; CREATE INDEX ON events (order_id);
    CREATE MATERIALIZED VIEW totals AS SELECT count(id) FROM orders;";
const WRITE: &str = "
    WITH new AS (INSERT INTO orders DEFAULT VALUES RETURNING id)
    INSERT INTO items (order_id, sku) SELECT id, id FROM new;
    UPDATE items SET order_id = order_id + 1, sku = order_id + 1 WHERE order_id < 9;
    DELETE FROM orders WHERE id = (SELECT min(id) FROM orders)";

#[track_caller]
fn assert_intact(owner: &mut Client) {
    let wrong = "SELECT count(*) FROM items LEFT JOIN orders ON id = order_id
                 WHERE id IS NULL OR sku <> order_id::text";
    assert_eq!(owner.one::<i64>(wrong), 0);
    assert_eq!(owner.one::<i64>("SELECT count(id) FROM orders"), 100);
}

fn after_each_step_the_plan_lists_the_rest(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(&format!("{ORDERS} {MORE}"));
    owner.run("BEGIN READ ONLY");
    let all = statements(&mut owner, PLAN);
    owner.run("COMMIT");
    let step = |statement: &String| statement.split([',', ')']).next().map(str::to_owned);
    for (done, statement) in all.iter().enumerate() {
        connect(&server).run(statement);
        owner.run(WRITE);
        owner.run("TABLE totals");
        let left = statements(&mut owner, PLAN);
        assert!(
            left.iter().map(step).eq(all[done + 1..].iter().map(step)),
            "{left:?}"
        );
    }
    assert_intact(&mut owner);
    assert_contains(notes(&mut owner), &["Nothing to do"]);
    assert_eq!(owner.text("TABLE totals"), "100");
    let comment = "SELECT description FROM pg_description WHERE objoid = 'orders'::regclass";
    assert_eq!(owner.text(comment), "the key");

    owner.run(&format!(
        "SELECT setval('orders_id_seq', 2147483647); {WRITE}"
    ));
    let files = "SELECT pg_relation_filenode('orders'), pg_relation_filenode('items')";
    let before = owner.text(files);
    owner.run(&format!("{MIGRATE}; {WRITE}"));
    assert_eq!(owner.text(files), before);
    assert!(owner.one::<bool>("SELECT max(order_id) = snowflake_last() FROM items"));
}
in_both_editions!(after_each_step_the_plan_lists_the_rest);

#[test]
fn cancelling_removes_what_is_not_swapped_and_says_what_stays() {
    let (server, mut owner) = shop(&format!("{ORDERS} {MORE}"));
    let (mut session, notices) = server.connect_with_notices(DATABASE);
    for wide in [
        "",
        "public.items.order_id",
        "public.events.order_id, public.items.order_id",
    ] {
        session.run(CANCEL);
        assert_contains(format!("{:?}", notices.take()), &["nothing to undo", wide]);
        assert_eq!(session.text("SELECT count(*) FROM distid_check()"), "0");
        let before = dump(&server);
        widen_until(&mut owner, "swap");
        assert_contains(owner.error(MIGRATE, "55000"), &["key_widening_cancel"]);
        session.run(&format!("{WRITE}; {CANCEL}; {WRITE}"));
        assert_contains(format!("{:?}", notices.take()), &["removed the copy", wide]);
        assert_same_dump(&dump(&server), &before, wide);
        let swap = widen_until(&mut owner, "swap");
        owner.run(&swap);
    }
    widen(&mut owner, PLAN);
    session.run(CANCEL);
    assert_contains(
        format!("{:?}", notices.take()),
        &["nothing to undo", "public.orders.id"],
    );
    assert_intact(&mut owner);
}

#[test]
fn a_running_copy_is_cancelled_or_taken_over_from_another_session() {
    let (server, mut owner) = shop(ORDERS);
    let before = dump(&server);
    let slow = "key_widening_plan('orders', 'id', batch => 1, pause => '200ms')";
    for cancels in [true, false] {
        let running = Pending::start(connect(&server), &statements(&mut owner, slow)[0]);
        owner.wait_until("SELECT rows_done > 1 FROM key_widening_progress()");
        if cancels {
            owner.run(CANCEL);
            running.fails("55006");
            assert_same_dump(&dump(&server), &before, "cancelled");
        } else {
            owner.run(WRITE);
            widen(&mut owner, PLAN);
            running.fails("55006");
        }
    }
    assert_intact(&mut owner);
}

#[test]
fn a_dump_from_the_middle_is_restored_and_widened() {
    let (server, mut owner) = shop(&format!("{ORDERS} {MORE}"));
    widen_until(&mut owner, LAST_SWAP);
    let script = server.tool("pg_dump").arg(DATABASE).succeeds();
    widen(&mut owner, PLAN);
    let expected = dump(&server);
    drop(owner);
    server.connect().run("DROP DATABASE shop WITH (FORCE)");
    let mut owner = owned_database(&server, DATABASE);
    server.psql(DATABASE, &script);
    owner.run(WRITE);
    widen(&mut owner, PLAN);
    assert_same_dump(&dump(&server), &expected, "restored");
    assert_intact(&mut owner);
}

#[test]
fn a_script_that_skips_a_step_goes_no_further() {
    let (_server, mut owner) = shop(ORDERS);
    let all = statements(&mut owner, PLAN);
    for (next, statement) in all.iter().enumerate() {
        for later in &all[next + 1..] {
            owner.error(later, "55000");
        }
        owner.run(statement);
    }
    // Once more does no harm.
    all.iter().for_each(|statement| owner.run(statement));
    assert_intact(&mut owner);
}

#[test]
fn what_is_added_or_dropped_before_a_swap_is_taken_in() {
    let (server, mut owner) = shop("");
    let schema = format!(
        "{ORDERS} {MORE} CREATE INDEX gone ON events (day);
         CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
         CREATE TABLE events_3 PARTITION OF events FOR VALUES IN (3);
         INSERT INTO events VALUES (1, 1), (2, 2), (3, 3), (4, 4), (4, 4);
         ALTER TABLE events ADD last text DEFAULT 'old'"
    );
    for change in [
        "DELETE FROM events WHERE day = 1; CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
         INSERT INTO events VALUES (7, 1); DROP TABLE events_2; ALTER TABLE events DETACH PARTITION events_3;
         ALTER TABLE events_3 ALTER order_id TYPE bigint; INSERT INTO events_3 VALUES (3, 3)",
        "DROP INDEX gone; DELETE FROM events WHERE day = 4; ALTER TABLE events ADD UNIQUE (day, order_id),
             ADD CHECK (day <> 4), DROP CONSTRAINT events_order_id_check, ALTER day SET DEFAULT 9;
         GRANT SELECT ON events TO app; CREATE VIEW late AS TABLE events; COMMENT ON TABLE events IS 'late'",
        "REINDEX INDEX events_all_day_idx",
        "ALTER TABLE events DROP last; ALTER TABLE events ADD last text DEFAULT 'new'",
        "ALTER TABLE events ADD memo text DEFAULT 'late'; ALTER TABLE events RENAME day TO turn",
    ] {
        let [found, expected] = [true, false].map(|is_midway| {
            owner.run(&schema);
            if is_midway {
                let swap = widen_until(&mut owner, "swap('{public.events.");
                owner.run(change);
                owner.run(&swap);
            } else {
                owner.run(change);
            }
            widen(&mut owner, PLAN);
            let dump = full_dump(&server);
            owner.run("DROP TABLE IF EXISTS orders, items, events, events_3 CASCADE");
            dump
        });
        assert_same_dump(&found, &expected, change);
    }
}

#[test]
fn a_reference_that_comes_late_keeps_the_sequence_narrow_until_it_is_widened() {
    let (_server, mut owner) = shop(ORDERS);
    let finish = widen_until(&mut owner, "finish");
    owner.run("CREATE TABLE refunds (order_id int REFERENCES orders)");
    assert_contains(owner.error(&finish, "55000"), &["public.refunds.order_id"]);
    widen(&mut owner, PLAN);
    assert_eq!(narrow_columns(&mut owner), [""; 0]);
}

#[test]
fn a_change_between_the_last_review_and_the_lock_is_seen() {
    let (server, mut owner) = shop(ORDERS);
    let swap = widen_until(&mut owner, "swap");
    owner.run("BEGIN; LOCK items IN ACCESS SHARE MODE");
    let swap = Pending::start(connect(&server), &swap);
    // It then waits within one transaction, for the lock.
    let sleeper = format!(
        "SELECT virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
         WHERE pid = {} AND locktype = 'virtualxid' AND wait_event = 'PgSleep'",
        swap.pid
    );
    let mut observer = server.connect();
    eventually("the swap sleeps twice in one transaction", || {
        let first = observer.text(&sleeper);
        observer.run("SELECT pg_sleep(0.3)");
        !first.is_empty() && observer.text(&sleeper) == first
    });
    owner.run("GRANT SELECT ON items TO app; CREATE INDEX late ON items (sku); COMMIT");
    swap.finish().1.expect("the swap");
    let kept = "SELECT has_table_privilege('app', 'items', 'SELECT'), to_regclass('late')";
    assert_eq!(owner.text(kept), "t|late");
}

#[test]
fn a_bigint_key_gets_its_narrow_sequence_and_references_widened() {
    let (_server, mut owner) = shop(&format!("{ORDERS} ALTER TABLE orders ALTER id TYPE bigint"));
    widen(&mut owner, PLAN);
    owner.run("ALTER SEQUENCE orders_id_seq AS int");
    assert_eq!(statements(&mut owner, PLAN).len(), 1);
    widen(&mut owner, PLAN);
    owner.run(&format!(
        "SELECT setval('orders_id_seq', 2147483647); {WRITE}"
    ));
    assert_intact(&mut owner);
}

#[test]
fn materialized_views_can_be_read_and_refreshed_all_along() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} CREATE MATERIALIZED VIEW totals AS
             SELECT count(*), max(id) FROM orders JOIN items ON id = order_id;
         CREATE UNIQUE INDEX ON totals (count); CREATE VIEW shown AS TABLE totals;
         CREATE MATERIALIZED VIEW outer_totals AS TABLE shown; GRANT SELECT ON totals, shown, outer_totals TO app"
    ));
    let read =
        "SELECT min(count) FROM (TABLE totals UNION TABLE shown UNION TABLE outer_totals) totals";
    let readers = Load::start([server.connect_as(DATABASE, APP)], read, &[]);
    for statement in statements(&mut owner, PLAN) {
        owner.run(&statement);
        owner.run("REFRESH MATERIALIZED VIEW CONCURRENTLY totals");
        readers.await_ids();
    }
    assert!(readers.finish().concat().iter().all(|&count| count == 100));
    assert_eq!(
        owner.text("SELECT pg_typeof(max) FROM outer_totals"),
        "bigint"
    );
    owner.pg_error("DROP TABLE items", "2BP01");
}

#[test]
fn an_index_that_is_rebuilt_meanwhile_is_rebuilt_on_the_copy() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE FUNCTION tidy(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
         CREATE INDEX ON orders (tidy(memo))"
    ));
    let swap = widen_until(&mut owner, LAST_SWAP);
    owner.run(
        "CREATE OR REPLACE FUNCTION tidy(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 || 0; END';
         REINDEX TABLE orders; UPDATE orders SET memo = memo WHERE id = 9",
    );
    owner.run(&swap);
    let lookup = "SET enable_seqscan = off; SELECT id FROM orders WHERE tidy(memo) = '70'";
    assert_eq!(owner.text(lookup), "7");
}

#[test]
fn a_foreign_key_that_cannot_be_validated_does_not_stop_a_cancel() {
    let (server, mut owner) = shop(ORDERS);
    let orphan = "SET session_replication_role = replica; INSERT INTO items VALUES (0)";
    server.connect_to(DATABASE).run(orphan);
    widen_until(&mut owner, LAST_SWAP);
    owner.run(CANCEL);
    assert_eq!(
        owner.text("SELECT count(*) FROM key_widening_progress()"),
        "0"
    );
}

#[test]
fn a_parked_view_follows_a_rename_and_keeps_its_types() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE MATERIALIZED VIEW skus AS SELECT max(sku), max(order_id) AS last FROM items"
    ));
    let swap = widen_until(&mut owner, LAST_SWAP);
    owner.run(
        "ALTER TABLE items RENAME sku TO old; ALTER TABLE items ADD sku text;
         CREATE MATERIALIZED VIEW mean AS SELECT sum(id + 0) / count(*) FROM orders",
    );
    assert_contains(owner.error(&swap, "2BP01"), &["would get another type"]);
    owner.run(&format!("{CANCEL}; DROP MATERIALIZED VIEW mean"));
    widen(&mut owner, PLAN);
    assert_eq!(owner.text("TABLE skus"), "99|100");
}

#[test]
fn a_swap_in_place_gives_up_if_its_table_keeps_changing() {
    // A column of this name rules out a copy.
    let (server, mut owner) =
        shop("CREATE TABLE orders (id serial, distid_ctid int); CREATE VIEW ids AS TABLE orders");
    // A view is locked by an ALTER, so this changes the table between each look and its lock.
    server.connect_to(DATABASE).run(
        "CREATE SEQUENCE tries; GRANT ALL ON tries TO PUBLIC;
         CREATE FUNCTION meddle() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             ASSERT nextval('public.tries') < 200;
             COMMENT ON TABLE public.orders IS 'changed';
         END $$;
         CREATE EVENT TRIGGER meddle ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION meddle()",
    );
    let swap = widen_until(&mut owner, LAST_SWAP);
    assert_contains(&swap, &["in_place"]);
    assert_contains(owner.error(&swap, "55000"), &["30 tries", "public.orders"]);
    assert_eq!(key_type(&mut owner), "integer");
    server.connect_to(DATABASE).run("DROP EVENT TRIGGER meddle");
    owner.run(&swap);
    assert_eq!(key_type(&mut owner), "bigint");
}
