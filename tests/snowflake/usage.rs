//! Where `snowflake_next()` may be called, and what it says where it may not.

use std::io::Write;

use support::{Server, Sql, WORKER_ID, assert_ascending};

use crate::{NEXT, next};

const ORDERS: &str = "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next(), n int)";

#[test]
fn extension_table_and_first_insert_fit_in_one_transaction() {
    let server = Server::builder().no_extension().start();
    let mut session = server.connect();
    let mut ids = Vec::new();
    for end in ["ROLLBACK", "COMMIT"] {
        session.run(&format!("BEGIN; CREATE EXTENSION distid; {ORDERS}"));
        ids.push(session.one("INSERT INTO orders (n) VALUES (1) RETURNING id"));
        session.run(end);
    }
    ids.push(next(&mut server.connect()));
    assert_ascending(&ids);
    assert_eq!(
        session.one::<i32>("SELECT snowflake_worker(id) FROM orders"),
        WORKER_ID
    );
}

#[test]
fn copy_fills_the_default_in_row_order() {
    let server = Server::new();
    let mut session = server.connect();
    session.run(ORDERS);
    let mut copy = session.copy_in("COPY orders (n) FROM STDIN").unwrap();
    (0..10_000).for_each(|n| writeln!(copy, "{n}").unwrap());
    assert_eq!(copy.finish().unwrap(), 10_000);
    assert_ascending(&session.column::<i64>("SELECT id FROM orders ORDER BY n"));
}

#[test]
fn role_with_only_insert_makes_the_first_id() {
    let server = Server::new();
    let mut owner = server.connect();
    owner.run(&format!(
        "{ORDERS}; CREATE ROLE app LOGIN; GRANT INSERT ON orders TO app"
    ));
    let mut app = server.connect_as("postgres", "app");
    app.run("INSERT INTO orders (n) VALUES (1)");
    assert_eq!(app.text("SELECT current_user"), "app");
    assert_eq!(
        app.text("SELECT snowflake_last()"),
        owner.text("SELECT id FROM orders")
    );
}

#[test]
fn lastval_is_untouched() {
    let server = Server::new();
    let mut session = server.connect();
    next(&mut session);
    session.pg_error("SELECT lastval()", "55000");

    let mut session = server.create_database("other");
    session.run("CREATE SEQUENCE counter START 42; SELECT nextval('counter')");
    next(&mut session);
    assert_eq!(session.text("SELECT lastval()"), "42");
}

#[test]
fn snowflake_last_belongs_to_the_session_and_outlives_rollback() {
    let server = Server::new();
    let last = "SELECT snowflake_last()";
    let mut session = server.connect();
    session.run("BEGIN");
    let mine = next(&mut session);
    session.run("ROLLBACK");
    // Later backends take over the slots of those that have gone.
    for _ in 0..5 {
        let mut other = server.connect();
        assert_eq!(other.one::<Option<i64>>(last), None);
        assert!(next(&mut other) > mine);
    }
    assert_eq!(session.one::<i64>(last), mine);
}

#[test]
fn snowflake_last_is_forgotten_when_currval_is() {
    let server = Server::new();
    let mut session = server.connect();
    let last = "SELECT snowflake_last()";
    for discard in ["DISCARD ALL", "DISCARD SEQUENCES"] {
        let id = next(&mut session);
        session.run("DISCARD PLANS; DISCARD TEMP; RESET ALL");
        assert_eq!(session.one::<Option<i64>>(last), Some(id));
        session.run(discard);
        assert_eq!(session.one::<Option<i64>>(last), None, "{discard}");
    }
    assert_eq!(session.text("SELECT ids FROM snowflake_status"), "2");
}

#[test]
fn read_only_transaction_is_refused_with_or_without_a_reserve() {
    let server = Server::new();
    let mut session = server.connect();
    for _ in 0..2 {
        session.run("BEGIN READ ONLY");
        session.error(NEXT, "25006");
        session.run("ROLLBACK");
        next(&mut session);
    }
    session.run("BEGIN; SELECT snowflake_next(); SET TRANSACTION READ ONLY");
    session.error(NEXT, "25006");
}

#[test]
fn transaction_that_altered_the_mark_gets_no_id_that_a_rollback_would_forget() {
    let server = Server::new();
    let mut session = server.connect();
    session.run("BEGIN; ALTER SEQUENCE distid_state.mark CACHE 1");
    session.error(NEXT, "55000");
    session.run("ROLLBACK");
    next(&mut session);
}

#[test]
fn standby_decodes_but_does_not_generate() {
    let primary = Server::builder().set("distid.layout", "twitter").start();
    let id = next(&mut primary.connect());
    let standby = Server::builder().standby_of(&primary, "standby");
    let mut reader = standby.connect();
    let decode = format!("SELECT * FROM snowflake_decode({id})");
    assert_eq!(reader.text(&decode), primary.connect().text(&decode));
    assert_eq!(reader.text("SELECT worker_id FROM snowflake_status"), "7");
    reader.error(NEXT, "25006");
    reader.error("SELECT snowflake_advance(1)", "25006");
}

#[test]
fn readers_use_the_stored_layout_whatever_the_servers() {
    let server = Server::builder().set("distid.layout", "discord").start();
    next(&mut server.connect());
    server.unset("distid.layout");
    server.restart();
    assert_eq!(
        server
            .connect()
            .text("SELECT * FROM snowflake_decode(175928847299117063)"),
        "2016-04-30 11:18:25.796+00|32|7|1|0"
    );
}

#[test]
fn pg_settings_lists_all_our_settings() {
    let server = Server::builder()
        .preload()
        .unset("distid.worker_id")
        .start();
    let mut session = server.connect();
    session.run("SELECT * FROM pg_settings; SHOW ALL");
    let listed = session.text(
        "SELECT name, context, current_setting(name) FROM pg_settings
         WHERE name LIKE 'distid.%' AND short_desc <> '' ORDER BY name",
    );
    let expected = [
        "distid.allow_global_tags|superuser|off",
        "distid.auto_pool|sighup|",
        "distid.check_copies|sighup|on",
        "distid.coordinator|sighup|",
        "distid.enable_time_bounds|user|on",
        "distid.layout|postmaster|default",
        "distid.lease_time|sighup|10min",
        "distid.max_lead|sighup|1s",
        "distid.max_live_tags|postmaster|16384",
        "distid.max_wait|superuser|5s",
        "distid.shard_ids|superuser|",
        "distid.uuid_node|postmaster|random",
        "distid.wait_for_standby|sighup|on",
        "distid.worker_id|superuser|",
    ];
    assert_eq!(listed.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn thousand_ids_survive_a_json_parser_that_reads_doubles() {
    let distinct = |server: &Server, id: &str| -> i64 {
        server.connect().one(&format!(
            "SELECT count(DISTINCT CASE json_typeof(id) WHEN 'number' THEN id::text::float8::text
                                                        ELSE id::text END)
             FROM json_array_elements((SELECT json_agg({id}) FROM generate_series(1, 1000))) id"
        ))
    };
    let wide = Server::new();
    assert!(distinct(&wide, "snowflake_next()") < 1000);
    assert_eq!(distinct(&wide, "snowflake_next()::text"), 1000);
    assert_eq!(distinct(&wide, "snowflake_to_text(snowflake_next())"), 1000);
    let js53 = Server::builder().set("distid.layout", "js53").start();
    assert_eq!(distinct(&js53, "snowflake_next()"), 1000);
}
