//! A refresh also sets the sequences that say how a database's IDs were made.

use support::*;

use crate::sequences::{copy_of_schema, restored};
use crate::{IN_STEP, builder, refresh, subscribe};

const SNOWFLAKE: &str = "SELECT snowflake_next()";
const ERRORS: &str = "SELECT problem FROM distid_check() WHERE severity = 'error'";
const ACCEPT: &str = "SELECT snowflake_accept_layout()";
const OLD_KEYS: &str = "SELECT snowflake_time(100) IS NULL, snowflake_time(101) IS NULL";

in_both_editions!(
    a_subscriber_reads_no_id_by_its_publishers_layout,
    a_publisher_without_ids_erases_nothing,
    a_cut_over_brings_earlier_layouts_old_keys_and_kept_sequences,
);

fn start(edition: Edition, layout: &str) -> Server {
    let (server, _) = edition.start_with(builder(edition));
    propose(edition, &server, layout);
    let publish = "CREATE PUBLICATION feed FOR ALL TABLES, ALL SEQUENCES";
    admin(&server).run(publish);
    server
}

fn admin(server: &Server) -> Client {
    server.connect_to(DATABASE)
}

fn propose(edition: Edition, server: &Server, layout: &str) {
    match edition {
        Edition::Extension => {
            server.set("distid.layout", layout);
            server.restart();
        }
        Edition::Portable => admin(server).run(&format!("SELECT distid_configure(7, '{layout}')")),
    }
}

/// Draws under `js53`, moves on to `default`, and gives the query for the first ID's time.
fn with_history(edition: Edition) -> (Server, String) {
    let server = start(edition, "js53");
    let id: i64 = admin(&server).one(SNOWFLAKE);
    propose(edition, &server, "default");
    admin(&server).run(ACCEPT);
    (server, format!("SELECT snowflake_time({id})"))
}

fn unsubscribe_and_crash(server: &Server) {
    admin(server).run("DROP SUBSCRIPTION feed");
    admin(server).run("CHECKPOINT");
    server.crash();
    server.start();
}

fn a_subscriber_reads_no_id_by_its_publishers_layout(edition: Edition) {
    let (publisher, _) = with_history(edition);
    admin(&publisher).run(SNOWFLAKE);
    let subscriber = start(edition, "js53");
    let id: i64 = admin(&subscriber).one(SNOWFLAKE);
    let time = format!("SELECT snowflake_time({id})");
    let before = admin(&subscriber).text(&time);
    subscribe(&mut admin(&subscriber), &publisher);
    unsubscribe_and_crash(&subscriber);

    let mut session = admin(&subscriber);
    assert_ne!(session.text(ERRORS), "");
    match edition {
        Edition::Extension => {
            assert_eq!(session.text(&time), before);
            assert_contains(
                session.error(SNOWFLAKE, "2200H"),
                &["snowflake_reset_clock"],
            );
            session.run("SELECT snowflake_reset_clock()");
        }
        Edition::Portable => {
            for query in [&time, SNOWFLAKE, "SELECT distid_export()"] {
                assert_contains(session.error(query, "55000"), &["overwritten", "js53"]);
            }
            session.run(ACCEPT);
        }
    }
    assert_eq!(session.text(&time), before);
    let next: i64 = session.one(SNOWFLAKE);
    assert!(id < next && next < 1 << 53, "{next} came after {id}");
    assert_eq!(session.text(ERRORS), "");
}

fn a_publisher_without_ids_erases_nothing(edition: Edition) {
    let publisher = start(edition, "default");
    let (subscriber, time) = with_history(edition);
    let mut session = admin(&subscriber);
    session.run("SELECT snowflake_set_old_keys(100)");
    let id: i64 = session.one(SNOWFLAKE);
    let readings = |session: &mut Client| [&time, OLD_KEYS].map(|query| session.text(query));
    let before = readings(&mut session);
    subscribe(&mut session, &publisher);
    session.run("ALTER SUBSCRIPTION feed REFRESH PUBLICATION");
    refresh(&mut session);
    assert_eq!(readings(&mut admin(&subscriber)), before);

    unsubscribe_and_crash(&subscriber);
    propose(edition, &subscriber, "js53");
    admin(&subscriber).error(SNOWFLAKE, "55000");
    admin(&subscriber).error(ACCEPT, "55000");
    propose(edition, &subscriber, "default");
    assert!(admin(&subscriber).one::<i64>(SNOWFLAKE) > id);
    assert_eq!(readings(&mut admin(&subscriber)), before);
}

fn a_cut_over_brings_earlier_layouts_old_keys_and_kept_sequences(edition: Edition) {
    let (old, time) = with_history(edition);
    old.connect_as(DATABASE, OWNER).run(
        "CREATE TABLE orders (id serial PRIMARY KEY); SELECT snowflake_migrate('orders', 'id')",
    );
    let new = copy_of_schema(edition, &old);
    admin(&old).run("SELECT snowflake_set_old_keys(50)");
    let mut session = admin(&new);
    subscribe(&mut session, &old);
    let insert = "INSERT INTO orders DEFAULT VALUES RETURNING id";
    let last: i64 = admin(&old).one(insert);
    admin(&old).run("SELECT snowflake_set_old_keys(100)");
    refresh(&mut session);

    let mut session = admin(&new);
    session.run("SELECT snowflake_accept_copy()");
    for query in [&time, OLD_KEYS] {
        assert_eq!(session.text(query), admin(&old).text(query));
    }
    let id: i64 = session.one(insert);
    assert!(id > last, "{id} came after {last}");
    refresh(&mut session);
    assert_eq!(session.one::<i64>("SELECT currval('orders_id_seq')"), id);
    assert!(session.one::<i64>(insert) > id);
    assert_eq!(session.text(ERRORS), "");
}

#[test]
fn a_portable_subscribers_dump_keeps_its_layout_and_old_keys() {
    let publisher = start(Edition::Portable, "default");
    admin(&publisher).run(SNOWFLAKE);
    let subscriber = start(Edition::Portable, "js53");
    let mut session = admin(&subscriber);
    session.run("SELECT snowflake_set_old_keys(100)");
    let id: i64 = session.one(SNOWFLAKE);
    let time = format!("SELECT snowflake_time({id})");
    let before = [&time, OLD_KEYS].map(|query| session.text(query));
    subscribe(&mut session, &publisher);

    let copy = restored(Edition::Portable, &subscriber, "--no-subscriptions");
    let mut session = admin(&copy);
    assert_contains(session.error(&time, "55000"), &["overwritten", "js53"]);
    session.run("SELECT snowflake_accept_copy()");
    assert_contains(session.error(&time, "55000"), &["overwritten", "js53"]);
    session.run(ACCEPT);
    assert_eq!([&time, OLD_KEYS].map(|query| session.text(query)), before);
    let next: i64 = session.one(SNOWFLAKE);
    assert!(id < next && next < 1 << 53, "{next} came after {id}");
    assert_eq!(session.text(ERRORS), "");
}

#[test]
fn a_portable_subscriber_keeps_its_layouts_and_old_keys_as_it_becomes_the_extension() {
    let publisher = start(Edition::Portable, "default");
    let (subscriber, time) = with_history(Edition::Portable);
    let mut session = admin(&subscriber);
    session.run("SELECT snowflake_set_old_keys(100)");
    let before = [&time, OLD_KEYS].map(|query| session.text(query));
    subscribe(&mut session, &publisher);
    subscriber.set("distid.worker_id", WORKER_ID);
    session.run("CREATE EXTENSION distid VERSION 'portable'; ALTER EXTENSION distid UPDATE");
    session.wait_until(IN_STEP);
    refresh(&mut session);
    assert_eq!([&time, OLD_KEYS].map(|query| session.text(query)), before);
}
