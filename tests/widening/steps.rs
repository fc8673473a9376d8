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
    let kinds = [
        "prepare", "fill", "INDEX", "swap", "REFRESH", "VALIDATE", "adopt", "finish",
    ];
    assert_contains(all.join("\n"), &kinds);
    for (done, statement) in all.iter().enumerate() {
        connect(&server).run(statement);
        owner.run(WRITE);
        assert_eq!(statements(&mut owner, PLAN), all[done + 1..]);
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
fn cancelling_after_any_step_before_the_swap_leaves_no_trace() {
    let (server, mut owner) = shop(&format!("{ORDERS} {MORE}"));
    let (before, all) = (dump(&server), statements(&mut owner, PLAN));
    let swap = all.iter().position(|it| it.contains("swap")).unwrap();
    for done in 0..=swap {
        all[..done]
            .iter()
            .for_each(|statement| owner.run(statement));
        owner.run(&format!("{WRITE}; {CANCEL}; {WRITE}"));
        assert_same_dump(&dump(&server), &before, &format!("after {done} steps"));
    }
    assert_intact(&mut owner);
    for statement in &all[..all.len() - 1] {
        owner.run(statement);
        if statement.contains("fill") {
            assert_contains(owner.error(MIGRATE, "55000"), &["key_widening_cancel"]);
        }
    }
    assert_contains(owner.error(CANCEL, "55000"), &["no longer be cancelled"]);
}

#[test]
fn a_step_that_is_killed_halfway_is_resumed_or_cancelled() {
    let (server, mut owner) = shop(ORDERS);
    let (before, mut other) = (dump(&server), connect(&server));
    let half_filled = "SELECT count(distid_new_id) = 99 FROM orders";
    let invalid = "SELECT EXISTS (SELECT FROM pg_index WHERE NOT indisvalid)";
    for (step, obstacle, wait, halfway) in [
        ("prepare", "TABLE items", "Timeout", "SELECT true"),
        (
            "'public.orders', '00",
            "SELECT FROM orders WHERE id = 50 FOR SHARE",
            "Timeout",
            half_filled,
        ),
        (
            "INDEX",
            "LOCK orders IN ROW EXCLUSIVE MODE",
            "Lock",
            invalid,
        ),
        ("swap", "TABLE items", "Timeout", "SELECT true"),
    ] {
        for cancels in [true, false] {
            let statement = widen_until(&mut owner, step);
            other.run(&format!("BEGIN; {obstacle}"));
            let running = Pending::waiting(&server, connect(&server), &statement, wait);
            owner.wait_until(halfway);
            owner.run(&format!(
                "SELECT pg_terminate_backend({}, 60000)",
                running.pid
            ));
            assert!(running.finish().1.is_err());
            other.run("COMMIT");
            if cancels {
                owner.run(CANCEL);
                assert_same_dump(&dump(&server), &before, step);
            } else {
                assert!(statements(&mut owner, PLAN).contains(&statement));
            }
        }
    }
    widen(&mut owner, PLAN);
    assert!(!owner.one::<bool>(invalid));
    assert_intact(&mut owner);
}

#[test]
fn a_script_that_skips_a_step_never_swaps() {
    let (_server, mut owner) = shop(ORDERS);
    let all = statements(&mut owner, PLAN);
    let swap = all.iter().position(|it| it.contains("swap")).unwrap();
    for skipped in 0..swap {
        for (_, statement) in all.iter().enumerate().filter(|(at, _)| *at != skipped) {
            // As psql goes on after an error.
            let _ = owner.batch_execute(statement);
        }
        assert_eq!(key_type(&mut owner), "integer");
        owner.error(&all[swap], "55000");
        owner.run(CANCEL);
    }
    assert_intact(&mut owner);
}

#[test]
fn what_is_added_or_dropped_before_the_swap_is_taken_in() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} {MORE} CREATE INDEX gone ON items (order_id)"
    ));
    let swap = widen_until(&mut owner, "swap");
    owner.run(
        "CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1); INSERT INTO events VALUES (7, 1);
         CREATE TABLE refunds (order_id int REFERENCES orders); INSERT INTO refunds VALUES (8);
         DROP INDEX gone; CREATE INDEX late ON items (sku, order_id)",
    );
    owner.error(&swap, "55000");
    widen(&mut owner, PLAN);
    let rows = "SELECT order_id FROM events UNION ALL SELECT order_id FROM refunds";
    assert_eq!(owner.column::<i64>(rows), [7, 8]);
    let indexes = "SELECT indexname FROM pg_indexes WHERE tablename = 'items'";
    assert_eq!(owner.text(indexes), "late");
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
fn the_plans_remedies_keep_a_materialized_view_readable() {
    let schema =
        format!("{ORDERS} CREATE MATERIALIZED VIEW totals AS SELECT count(id) FROM orders");
    let (server, mut owner) = shop(&schema);
    let remedies = ["view public.totals", "one transaction", "read a copy"];
    assert_contains(notes(&mut owner), &remedies);

    let swap = widen_until(&mut owner, "swap");
    owner.run(&format!("BEGIN; {swap}"));
    let reader = Pending::waiting(&server, connect(&server), "TABLE totals", "Lock");
    owner.run("REFRESH MATERIALIZED VIEW totals; COMMIT");
    assert_eq!(reader.id().expect("the reader"), 100);
    widen(&mut owner, PLAN);

    owner.run(&format!("DROP TABLE orders, items CASCADE; {schema}"));
    let mut reader = connect(&server);
    let read = reader.prepare("TABLE totals").expect("prepare");
    owner.run(
        "CREATE TABLE totals_copy AS TABLE totals;
         ALTER TABLE totals RENAME TO totals_real; ALTER TABLE totals_copy RENAME TO totals",
    );
    let mut rest = statements(&mut owner, PLAN);
    rest.push("DROP TABLE totals; ALTER TABLE totals_real RENAME TO totals".into());
    for statement in rest {
        owner.run(&statement);
        let row = reader.query_one(&read, &[]).expect(&statement);
        assert_eq!(row.get::<_, i64>(0), 100);
    }
}
