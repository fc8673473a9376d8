//! A session carries its reserve from one transaction into the next only if nothing has changed.

use support::{Client, Pending, Server, Sql, assert_contains};

use crate::Kind::{Segment, Snowflake};
use crate::{Kind, for_both_kinds, on_time};

for_both_kinds!(
    next_transaction_sees_a_mark_that_was_moved,
    every_transaction_that_draws_locks_the_mark,
    draw_that_waited_for_a_rename_sees_it,
    draw_stopped_in_that_wait_harms_no_later_call,
    reserve_is_not_carried_into_a_parallel_plan,
    next_transaction_sees_a_renamed_schema,
    next_statement_sees_a_renamed_schema_though_it_takes_no_new_lock,
);

fn not_found(kind: Kind) -> &'static str {
    match kind {
        Snowflake => "55000",
        Segment => "42704",
    }
}

/// A session whose next transaction could carry on with what its last one had.
fn settled(kind: Kind) -> (Server, Client) {
    let server = kind.start(on_time());
    let mut session = server.connect();
    session.run("SELECT segment_alter('order', step => 1000)");
    for _ in 0..3 {
        kind.next(&mut session);
    }
    (server, session)
}

fn next_transaction_sees_a_mark_that_was_moved(kind: Kind) {
    let (server, mut session) = settled(kind);
    let moved = server.connect().one(&format!(
        "SELECT setval('{0}', last_value) FROM {0}",
        kind.mark()
    ));
    kind.assert_resumes_above(&mut session, moved);
}

fn every_transaction_that_draws_locks_the_mark(kind: Kind) {
    let (_server, mut session) = settled(kind);
    session.run(&format!(
        "BEGIN; SAVEPOINT draw; {}; ROLLBACK TO draw",
        kind.select()
    ));
    assert!(session.one::<bool>(&format!(
        "SELECT count(*) = 1 FROM pg_locks
         WHERE relation = '{}'::regclass AND mode = 'AccessShareLock'",
        kind.mark()
    )));
}

fn draw_that_waited_for_a_rename_sees_it(kind: Kind) {
    let (server, session) = settled(kind);
    let mut admin = server.connect();
    admin.run(&format!(
        "BEGIN; ALTER SEQUENCE {} RENAME TO elsewhere",
        kind.mark()
    ));
    let draw = Pending::waiting(&server, session, &kind.select(), "Lock");
    admin.run("COMMIT");
    draw.fails(not_found(kind));
}

fn draw_stopped_in_that_wait_harms_no_later_call(kind: Kind) {
    let (server, mut session) = settled(kind);
    let mut admin = server.connect();
    let stop = |admin: &mut Client, session: Client, function: &str| {
        admin.run(&format!(
            "BEGIN; ALTER SEQUENCE {} RENAME TO elsewhere",
            kind.mark()
        ));
        let draw = Pending::waiting(&server, session, &kind.select(), "Lock");
        admin.run(&format!("SELECT {function}({})", draw.pid));
        let (session, result) = draw.finish();
        assert!(result.is_err(), "the stopped call gave an ID");
        admin.run("ROLLBACK");
        session
    };

    let mut last = kind.next(&mut session);
    for (before, after) in [("", ""), ("BEGIN; SAVEPOINT draw", "ROLLBACK TO draw")] {
        session.run(before);
        session = stop(&mut admin, session, "pg_cancel_backend");
        session.run(after);
        kind.assert_resumes_above(&mut session, last);
        last = kind.next(&mut session);
    }
    session.run("COMMIT");
    stop(&mut admin, session, "pg_terminate_backend");
    kind.assert_resumes_above(&mut admin, last);
    assert!(!server.log().contains("WARNING"), "{}", server.log());
}

fn reserve_is_not_carried_into_a_parallel_plan(kind: Kind) {
    let (server, mut session) = settled(kind);
    let force = match server.version() {
        15 => "force_parallel_mode",
        _ => "debug_parallel_query",
    };
    // With no workers, the session itself runs the plan.
    session.run(&format!(
        "CREATE FUNCTION mislabelled() RETURNS bigint PARALLEL SAFE LANGUAGE plpgsql
         AS $$ BEGIN RETURN {}; END $$;
         SET max_parallel_workers = 0; SET {force} = on",
        kind.call()
    ));
    kind.next(&mut session);
    session.error("SELECT mislabelled()", "25000");
}

fn next_transaction_sees_a_renamed_schema(kind: Kind) {
    let (server, mut session) = settled(kind);
    let (schema, _) = kind.mark().split_once('.').unwrap();
    let rename = format!("ALTER SCHEMA {schema} RENAME TO elsewhere");
    server.connect().run(&rename);
    session.error(&kind.select(), not_found(kind));
}

/// Taking a lock is what usually makes a backend notice DDL.
fn next_statement_sees_a_renamed_schema_though_it_takes_no_new_lock(kind: Kind) {
    let (server, mut session) = settled(kind);
    let mut admin = server.connect();
    let (schema, _) = kind.mark().split_once('.').unwrap();
    session.run("BEGIN");
    for _ in 0..2 {
        kind.next(&mut session);
    }
    admin.run(&format!("ALTER SCHEMA {schema} RENAME TO elsewhere"));
    session.error(&kind.select(), not_found(kind));
}

#[test]
fn first_draw_of_a_transaction_that_has_locked_the_mark_sees_a_renamed_schema() {
    let server = Server::new();
    let (mut session, mut admin) = (server.connect(), server.connect());
    // With the function looked up beforehand, the draw opens no catalog, which would take a lock.
    session.run("BEGIN; SELECT snowflake_advance(0); SELECT snowflake_next() WHERE random() > 1");
    admin.run("ALTER SCHEMA distid_state RENAME TO elsewhere");
    assert_contains(
        session.error(&Snowflake.select(), "55000"),
        &["distid_state.mark"],
    );
}

#[test]
fn id_in_a_procedure_does_not_predate_its_transaction() {
    let (_server, mut session) = settled(Snowflake);
    session.run(
        "DO $$ BEGIN FOR n IN 1..20000 LOOP
             ASSERT snowflake_time(snowflake_next()) >= date_trunc('milliseconds', now());
             COMMIT;
         END LOOP; END $$",
    );
}
