//! `snowflake_partitions` beside an application. Both editions run the same SQL here.

use std::thread;

use support::*;

use crate::extension;
use crate::partitions::{EVENTS, names};

const INSERT: &str = "INSERT INTO events DEFAULT VALUES RETURNING id";

#[test]
fn a_long_reader_puts_off_detaching_but_neither_new_partitions_nor_inserts() {
    let site = extension(Server::builder().fake_clock());
    site.set_time("2025-06-15");
    site.connect().run(&format!(
        "{EVENTS}; CALL snowflake_partitions('events', '1 month', 0)"
    ));
    site.set_time("2027-06-15");
    let (mut session, notices) = site.connect_with_notices();
    session.run("CALL snowflake_partitions('events', '1 year', 1)");
    let before = names(&mut session).len();
    let mut reader = site.connect();
    reader.run("BEGIN; TABLE events");

    // Behind a lock request that waited for the reader, these would time out.
    let mut writer = site.connect();
    writer.run("SET lock_timeout = '2s'");
    let load = Load::start([writer], INSERT, &[]);
    let job = "CALL snowflake_partitions('events', '1 year', 2, '1 day')";
    session.run(job);
    load.await_ids();
    assert_eq!(notices.take().last().unwrap().code().code(), "55P03");
    let after = names(&mut session);
    assert!(
        after.len() > before && after[0] == "events_2025_06",
        "{after:?}"
    );

    // Detaching does keep inserts out, for as long as it takes.
    let mut ids = load.finish();
    let load = Load::start([site.connect()], INSERT, &[]);
    load.await_ids();
    reader.run("COMMIT");
    session.run(job);
    assert_eq!(names(&mut session), after[1..]);
    ids.extend(load.finish());
    assert_no_repeat(ids.concat());
}

#[test]
fn it_gives_up_on_a_table_that_stays_locked_and_can_be_cancelled() {
    let site = extension(Server::builder());
    let mut holder = site.connect();
    holder.run(EVENTS);
    holder.run("BEGIN; LOCK events IN SHARE MODE");
    let call = "CALL snowflake_partitions('events', '1 month')";
    let waiting = Pending::waiting(&site.server, site.connect(), call, "Lock");
    let mut session = waiting.cancel(&site.server);
    assert_contains(
        session.error(call, "55P03"),
        &["could not lock public.events"],
    );
    assert!(names(&mut session).is_empty());

    // With nothing to do, it needs no lock.
    holder.run("COMMIT; CALL snowflake_partitions('events', '1 year')");
    holder.run("BEGIN; LOCK events IN SHARE MODE");
    session.run(call);
}

#[test]
fn calls_at_the_same_time_make_each_partition_once() {
    let site = extension(Server::builder());
    site.connect().run(EVENTS);
    thread::scope(|scope| {
        for mut session in [(); 4].map(|()| site.connect()) {
            scope.spawn(move || session.run("CALL snowflake_partitions('events', '100 years', 0)"));
        }
    });
    assert_eq!(names(&mut site.connect()), ["events_2000"]);
}

#[test]
fn a_call_leaves_to_the_next_what_would_fill_the_lock_table() {
    let site = extension(Server::builder().fake_clock());
    // Installing takes more locks than this leaves.
    site.server.set("max_connections", 10);
    site.server.set("max_locks_per_transaction", 10);
    site.server.restart();
    let (mut session, notices) = site.connect_with_notices();
    session.run(EVENTS);
    for (now, arguments, partitions) in [("2027-01-15", "149", 150), ("2028-01-15", "0, '0'", 1)] {
        site.set_time(now);
        let mut calls = 0;
        eventually("a call leaves nothing", || {
            calls += 1;
            session.run(&format!(
                "BEGIN; CALL snowflake_partitions('events', '1 day', {arguments})"
            ));
            let locks: i64 = session.one("SELECT count(*) FROM pg_locks WHERE NOT fastpath");
            assert!(locks < 120, "{locks}");
            session.run("COMMIT; INSERT INTO events DEFAULT VALUES");
            notices.take().iter().all(|it| it.code().code() != "54000")
        });
        assert_eq!(names(&mut session).len(), partitions);
        assert!(calls > 1);
    }
}

#[test]
fn a_call_that_has_the_table_to_itself_does_not_keep_it_long() {
    let site = extension(Server::builder().fake_clock());
    site.set_time("2025-06-15");
    let (mut session, notices) = site.connect_with_notices();
    session.run(&format!(
        "{EVENTS}; CALL snowflake_partitions('events', '1 month', 1)"
    ));
    site.set_time("2027-06-15");
    session.run(
        "CALL snowflake_partitions('events', '1 year', 1);
         CREATE FUNCTION slow() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(3); END';
         CREATE EVENT TRIGGER slow ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION slow()",
    );
    session.run("CALL snowflake_partitions('events', '1 year', 0, '0')");
    assert_eq!(names(&mut session)[0], "events_2025_07");
    assert_eq!(notices.take().last().unwrap().code().code(), "54000");
}
