//! An operator can see a widening, and slow it down.

use support::*;

use crate::shop::*;

fn progress_is_shown_to_the_owner_and_to_monitoring(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(&format!("{ORDERS} ANALYZE"));
    server
        .connect()
        .run("CREATE ROLE monitor LOGIN IN ROLE pg_monitor");
    let mut monitor = server.connect_as(DATABASE, "monitor");
    let first = notes(&mut owner);
    assert_contains(
        first.lines().next().unwrap(),
        &["Estimate:", "of free disk", "of WAL"],
    );

    let slow = "key_widening_plan('orders', 'id', batch => 1, pause => '1s')";
    let running = Pending::start(connect(&server), &statements(&mut owner, slow)[0]);
    monitor.wait_until(
        "SELECT tbl = 'items'::regclass AND phase = 'copying rows' AND rows_done > 0 AND rows_total = 100
                AND started_at <= now() AND remaining > '0' FROM key_widening_progress()",
    );
    let progress = "SELECT tbl, phase, rows_done, rows_total, backlog FROM key_widening_progress()";
    assert_eq!(server.connect_as(DATABASE, APP).text(progress), "");
    owner.run(&format!("SELECT pg_cancel_backend({})", running.pid));
    running.fails("57014");
    monitor
        .wait_until("SELECT phase = 'stopped' AND remaining IS NULL FROM key_widening_progress()");
    let too_early = &statements(&mut owner, PLAN)[1];
    assert_contains(owner.error(too_early, "55000"), &["is not finished"]);

    let swap = widen_until(&mut owner, "swap");
    owner.run("DELETE FROM items WHERE order_id <= 7");
    for session in [&mut owner, &mut monitor] {
        assert_eq!(session.text(progress), "items|ready to swap|100|100|7");
    }
    // A look from an open transaction holds nothing up.
    monitor.run(&format!("BEGIN; {progress}"));
    owner.run(&swap);
    assert_eq!(monitor.text(progress), "");
}
in_both_editions!(progress_is_shown_to_the_owner_and_to_monitoring);

#[test]
fn the_copy_waits_for_a_standby_that_has_stopped_replaying() {
    let (server, mut owner) = shop(BARE_ORDERS);
    let standby = Server::builder().standby_of(&server, "slow");
    server.connect().run("GRANT pg_read_all_stats TO owner");
    owner.run("INSERT INTO orders SELECT generate_series(1, 100000)");
    standby.catch_up_with(&server);
    standby.connect().run("SELECT pg_wal_replay_pause()");
    assert!(!notes(&mut owner).contains("may not see the lag"));

    let (session, notices) = server.connect_with_notices(DATABASE);
    let copy = &statements(
        &mut owner,
        "key_widening_plan('orders', 'id', max_lag_mb => 1)",
    )[0];
    let running = Pending::start(session, copy);
    owner.wait_until(
        "SELECT phase = 'waiting for replicas' AND rows_done < 100000 FROM key_widening_progress()",
    );
    standby.connect().run("SELECT pg_wal_replay_resume()");
    running.finish().1.expect("the copy");
    assert_contains(
        format!("{:?}", notices.take()),
        &["waiting for standby \\\"slow\\\""],
    );
}

#[test]
fn a_replay_that_cannot_catch_up_says_so() {
    // In the copy, the check lasts until the writer has changed all rows again.
    let (server, mut owner) = shop(
        "CREATE SEQUENCE rounds;
         CREATE FUNCTION slow(id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
         DECLARE until bigint := (SELECT last_value + 3 FROM public.rounds);
         BEGIN
             WHILE id = 1 AND current_setting('application_name') = 'copier'
                   AND (SELECT last_value < until FROM public.rounds) LOOP
                 PERFORM pg_sleep(0.005);
             END LOOP;
             RETURN true;
         END $$;
         CREATE TABLE orders (id serial PRIMARY KEY CHECK (slow(id)), n int);
         INSERT INTO orders (n) SELECT generate_series(1, 150); CREATE TABLE done ()",
    );
    let all = statements(
        &mut owner,
        "key_widening_plan('orders', 'id', max_lock => '100ms')",
    );
    owner.run(&all[0]);
    let writer = Pending::start(
        connect(&server),
        "DO $$ BEGIN WHILE NOT EXISTS (TABLE done) LOOP
             UPDATE orders SET n = n + 1;
             COMMIT; PERFORM nextval('rounds'), pg_sleep(0.02); COMMIT;
         END LOOP; END $$",
    );
    owner.wait_until("SELECT backlog > 0 FROM key_widening_progress()");
    owner.run("SET application_name = copier");
    assert_contains(owner.error(&all[1], "55000"), &["cannot catch up"]);
    owner.run("RESET application_name; INSERT INTO done DEFAULT VALUES");
    writer.finish().1.expect("the writer");
    owner.run(&all[1]);
}
