//! Both migrations beside an application: no deadlock, no queue, and no lost write.

use support::*;

use crate::shop::*;

const VIEWS: &str = "CREATE VIEW inner_view AS SELECT id, memo FROM orders;
                     CREATE VIEW outer_view AS SELECT id, sku FROM inner_view JOIN items ON id = order_id;";

/// Sessions that take the tables in either order, and fail the test at any error.
fn traffic(server: &Server) -> [Load; 3] {
    [
        "INSERT INTO items (order_id, sku) SELECT 1, pg_sleep(0.002) RETURNING 1::bigint",
        "SELECT place_order()",
        "SELECT count(*) FROM outer_view WHERE id = 2",
    ]
    .map(|sql| Load::start([(); 2].map(|()| connect(server)), sql, &[]))
}

#[test]
fn no_statement_of_a_busy_application_fails_and_no_write_is_lost() {
    for is_online in [true, false] {
        let (server, mut owner) = shop(&format!(
            "{ORDERS} {VIEWS} CREATE FUNCTION place_order() RETURNS bigint LANGUAGE plpgsql AS $$
             DECLARE made bigint; BEGIN
                 INSERT INTO orders (memo) VALUES ('new') RETURNING id INTO made;
                 PERFORM pg_sleep(0.002);
                 INSERT INTO items (order_id, sku) VALUES (made, 'new'); RETURN made;
             END $$"
        ));
        let loads = traffic(&server);
        loads.iter().for_each(Load::await_ids);
        if is_online {
            widen(&mut owner, PLAN);
        }
        owner.run(MIGRATE);
        loads.iter().for_each(Load::await_ids);
        let [_, placed, _] = loads.map(Load::finish);
        let mut placed = placed.concat();
        placed.sort();
        let stored = "SELECT id FROM outer_view WHERE sku = 'new' ORDER BY 1";
        assert_eq!(owner.column::<i64>(stored), placed);
    }
}

#[test]
fn writers_that_never_rest_and_take_the_tables_in_both_orders_let_a_migration_in() {
    for is_online in [true, false] {
        let (server, mut owner) = shop(&format!("{ORDERS} CREATE TABLE done ()"));
        let writers = [
            "INSERT INTO orders DEFAULT VALUES; PERFORM pg_sleep(0.01);
             INSERT INTO items (order_id) VALUES (1)",
            "INSERT INTO items (order_id, sku) SELECT 2, pg_sleep(0.01)",
        ];
        let start = |write| {
            let until_done = format!(
                "DO $$ BEGIN WHILE NOT EXISTS (TABLE done) LOOP {write}; COMMIT; END LOOP; END $$"
            );
            Pending::start(connect(&server), &until_done)
        };
        let writers: Vec<_> = writers.repeat(24).into_iter().map(start).collect();
        owner.run("SET lock_timeout = '1min'");
        if is_online {
            widen(&mut owner, PLAN);
        }
        owner.run(MIGRATE);
        owner.run("SELECT snowflake_revert('orders', 'id')");
        owner.run("INSERT INTO done DEFAULT VALUES");
        for writer in writers {
            writer.finish().1.expect("a writer");
        }
    }
}

#[test]
fn a_long_reader_delays_a_migration_and_makes_no_queue() {
    for is_online in [true, false] {
        let (server, mut owner) = shop(&format!("{ORDERS} {VIEWS}"));
        let statement = match is_online {
            true => widen_until(&mut owner, LAST_SWAP),
            false => MIGRATE.into(),
        };
        let mut reader = connect(&server);
        reader.run("BEGIN; TABLE outer_view");
        let waiting = Pending::waiting(&server, connect(&server), &statement, "Timeout");
        for _ in 0..50 {
            owner.run(
                "BEGIN; LOCK outer_view IN ROW EXCLUSIVE MODE NOWAIT; COMMIT; SELECT pg_sleep(0.005)",
            );
        }
        assert_eq!(key_type(&mut owner), "integer");
        reader.run("COMMIT");
        waiting.finish().1.expect("the migration");
        assert_eq!(key_type(&mut owner), "bigint");
    }
}

#[test]
fn a_slow_autovacuum_gives_way() {
    let edition = Edition::Extension;
    let settings = edition.builder().set("autovacuum", "on");
    let settings = settings
        .set("autovacuum_naptime", 1)
        .set("deadlock_timeout", "100ms");
    let (server, mut owner) = edition.start_with(settings);
    owner.run(
        "CREATE TABLE orders (id serial, memo char(1000) DEFAULT '') WITH (fillfactor = 10,
             autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
         INSERT INTO orders SELECT FROM generate_series(1, 2000)",
    );
    // A session reports its inserts only when it ends or has been idle for a while.
    drop(owner);
    let mut owner = connect(&server);
    owner.wait_until("SELECT count(*) > 0 FROM pg_locks WHERE relation = 'orders'::regclass");
    owner.run(&format!("SET lock_timeout = '20s'; {MIGRATE}"));
    server.wait_for_log("canceling autovacuum task");
}

#[test]
fn lock_timeout_bounds_the_whole_wait_and_is_left_as_it_was() {
    let (server, mut owner) = shop(ORDERS);
    let mut reader = connect(&server);
    reader.run("BEGIN; TABLE items");
    owner.run("SET lock_timeout = '100ms'");
    let error = owner.error(MIGRATE, "55P03");
    assert_contains(error, &["public.items", &reader.pid().to_string()]);
    reader.run("COMMIT");
    owner.run(&format!("SET lock_timeout = '1min'; BEGIN; {MIGRATE}"));
    assert_eq!(owner.text("SHOW lock_timeout"), "1min");
}

#[test]
fn a_holder_that_waits_for_the_migrations_own_transaction_is_a_deadlock() {
    let (server, mut owner) = shop(&format!("{ORDERS} CREATE TABLE other ()"));
    owner.run("BEGIN; LOCK other");
    let mut holder = connect(&server);
    holder.run("BEGIN; TABLE items");
    let holder = Pending::waiting(&server, holder, "TABLE other", "Lock");
    owner.error(MIGRATE, "40P01");
    owner.run("ROLLBACK");
    holder.finish().1.expect("the holder's query");
}

#[test]
fn two_migrations_may_share_a_trigger_function() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} CREATE TABLE users (id serial);
         CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END';
         CREATE TRIGGER stamp BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
         CREATE TRIGGER stamp BEFORE UPDATE ON users FOR EACH ROW EXECUTE FUNCTION stamp()"
    ));
    owner.run("BEGIN; SELECT snowflake_migrate('users', 'id')");
    let second = Pending::waiting(&server, connect(&server), MIGRATE, "Lock");
    owner.run("COMMIT");
    second.finish().1.expect("the second migration");
    assert_eq!(key_type(&mut owner), "bigint");
}

#[test]
fn a_table_of_another_owner_causes_no_deadlock() {
    let (server, mut owner) = shop(ORDERS);
    let mut other = server.connect_to(DATABASE);
    other.run("CREATE TABLE theirs (order_id bigint REFERENCES orders)");
    let write = "INSERT INTO theirs VALUES (1)";

    // Its writer comes after the migration has taken its own locks.
    let plan = statements(&mut owner, "snowflake_migration_plan('orders', 'id')");
    owner.run(&format!("BEGIN; {}", plan[0]));
    let writer = Pending::waiting(&server, server.connect_to(DATABASE), write, "Lock");
    let error = owner.error(&plan[1], "55P03");
    assert_contains(error, &["GRANT UPDATE ON public.theirs TO owner"]);
    owner.run("ROLLBACK");
    writer.finish().1.expect("the writer");

    // Its writer comes first.
    other.run("BEGIN; TABLE theirs");
    let migration = Pending::waiting(&server, owner, MIGRATE, "Timeout");
    other.run(&format!("SELECT pg_sleep(0.5); {write}; COMMIT"));
    let (mut owner, result) = migration.finish();
    result.expect("the migration");
    assert_eq!(key_type(&mut owner), "bigint");
}

/// A change whose first DROP ends just before `writer` would look for a deadlock. Both must succeed.
fn slow_change_beside(server: &Server, statement: &str, writer: &str) {
    let mut other = server.connect_to(DATABASE);
    other.run(
        "CREATE SEQUENCE turns; GRANT ALL ON turns TO owner;
         CREATE FUNCTION dawdle() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             IF nextval('public.turns') = 1 THEN
                 WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.01); END LOOP;
                 PERFORM pg_sleep(1.5);
             END IF;
         END $$;
         CREATE EVENT TRIGGER dawdle ON ddl_command_end WHEN TAG IN ('DROP FUNCTION', 'DROP VIEW') EXECUTE FUNCTION dawdle();
         ALTER ROLE owner SET deadlock_timeout = '2s'; SET deadlock_timeout = '2s'",
    );
    let swap = Pending::start(connect(server), statement);
    other.wait_until("SELECT is_called FROM turns");
    other.run(&format!("{writer}; INSERT INTO orders DEFAULT VALUES"));
    swap.finish().1.expect("the swap");
}

#[test]
fn a_slow_swap_gives_way_to_a_writer_of_another_owners_table() {
    let (server, _owner) = shop(ORDERS);
    server.connect_to(DATABASE).run(
        "CREATE TABLE theirs (id bigint PRIMARY KEY); INSERT INTO theirs SELECT id FROM orders;
         GRANT SELECT, REFERENCES ON theirs TO owner;
         ALTER TABLE items ADD FOREIGN KEY (order_id) REFERENCES theirs",
    );
    let swap = widen_until(&mut connect(&server), "swap");
    slow_change_beside(&server, &swap, "INSERT INTO theirs VALUES (0)");
}

#[test]
fn a_slow_migration_is_in_no_deadlock_with_whoever_locks_another_table_of_a_view() {
    let (server, _owner) = shop(&format!(
        "{ORDERS} CREATE TABLE rates (rate int); CREATE VIEW priced AS SELECT id, rate FROM orders, rates"
    ));
    slow_change_beside(&server, MIGRATE, "TRUNCATE rates");
}

#[test]
fn a_swap_reads_no_rows_to_give_a_partitioned_table_its_foreign_key() {
    for role in [OWNER, "postgres"] {
        let (server, _owner) = shop("");
        let mut session = server.connect_as(DATABASE, role);
        // Only a check of the rows would find the orphan.
        session.run(&format!(
            "{ORDERS} CREATE TABLE events (order_id int REFERENCES orders, day int) PARTITION BY LIST (day);
             CREATE TABLE open PARTITION OF events FOR VALUES IN (1);
             CREATE TABLE secure PARTITION OF events FOR VALUES IN (2);
             ALTER TABLE secure ENABLE ROW LEVEL SECURITY; CREATE POLICY everyone ON secure USING (true)"
        ));
        let orphans =
            "SET session_replication_role = replica; INSERT INTO events VALUES (0, 1), (0, 2)";
        server.connect_to(DATABASE).run(orphans);
        widen_until(&mut session, "finish");
        session.run("CREATE TABLE late PARTITION OF events FOR VALUES IN (3); DELETE FROM events");
        session.pg_error("INSERT INTO events VALUES (0, 3)", "23503");
        widen(&mut session, PLAN);
    }
}
