//! An update never makes the application the victim of a deadlock.

use std::thread;

use support::{
    Client, DATABASE, Edition, Pending, Server, Sql, assert_contains, eventually, portable_sql,
};

use crate::updates::{UPDATE, old_shop};

const ADOPT: &str = "CREATE EXTENSION distid VERSION 'portable'; ALTER EXTENSION distid UPDATE";
const VIEWS: [&str; 2] = ["TABLE snowflake_status", "TABLE segment_status"];

/// A transaction runs `first`, and `second` once the update waits for it. The update would never
/// notice a deadlock itself.
fn assert_both_succeed(server: &Server, role: &str, update: &str, [first, second]: [&str; 2]) {
    let mut app = server.connect_to(DATABASE);
    app.run(&format!("BEGIN; {first}"));
    let mut updater = server.connect_to(DATABASE);
    updater.run(&format!(
        "SET deadlock_timeout = '1h'; SET lock_timeout = '1min'; SET ROLE {role}"
    ));
    let waits = format!(
        "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = {} AND NOT granted)",
        updater.pid()
    );
    thread::scope(|scope| {
        scope.spawn(|| updater.run(update));
        server.connect().wait_until(&waits);
        app.run(&format!("{second}; COMMIT"));
    });
}

fn both_orders([a, b]: [&str; 2]) -> [[&str; 2]; 2] {
    [[a, b], [b, a]]
}

#[test]
fn update_lets_a_reader_of_two_views_go_first() {
    for reads in both_orders(VIEWS) {
        let (server, _, _copy) = old_shop("postgres", "0.2.0");
        assert_both_succeed(&server, "postgres", UPDATE, reads);
    }
}

#[test]
fn update_that_hands_tags_over_lets_a_reader_draw() {
    let (server, mut admin, _copy) = old_shop("postgres", "0.1.0");
    admin.run("SELECT segment_create('order')");
    let steps = [VIEWS[0], "SELECT segment_next('order')"];
    assert_both_succeed(&server, "postgres", UPDATE, steps);
}

#[test]
fn portable_file_lets_a_reader_of_two_views_go_first() {
    let (server, _) = Edition::Portable.start();
    for reads in both_orders(VIEWS) {
        assert_both_succeed(&server, "owner", portable_sql(), reads);
    }
}

fn portable_shop() -> (Server, Client) {
    let (server, mut owner) = Edition::Portable.start_with(Edition::Extension.builder());
    owner.run("SELECT segment_create('order')");
    (server, owner)
}

#[test]
fn adoption_lets_readers_and_writers_go_first() {
    for steps in [
        [VIEWS[1], VIEWS[0]],
        ["SELECT segment_next('order')", "SELECT snowflake_next()"],
    ] {
        assert_both_succeed(&portable_shop().0, "postgres", ADOPT, steps);
    }
}

#[test]
fn update_gives_up_at_lock_timeout_and_can_be_cancelled() {
    let (server, mut owner) = portable_shop();
    let mut reader = server.connect_to(DATABASE);
    reader.run(&format!("BEGIN; {}", VIEWS[1]));
    owner.run("SET lock_timeout = '100ms'");
    assert_contains(owner.error(portable_sql(), "55P03"), &["segment_status"]);

    let mut admin = server.connect_to(DATABASE);
    admin.run("CREATE EXTENSION distid VERSION 'portable'; SET lock_timeout = '1min'");
    let update = Pending::waiting(&server, admin, UPDATE, "Lock");
    // PostgreSQL reports a cancel that coincides with a lock timeout as that timeout.
    let past_short_waits = format!(
        "SELECT EXISTS (SELECT FROM pg_locks
                        WHERE pid = {} AND waitstart < clock_timestamp() - interval '500 ms')",
        update.pid
    );
    eventually("the update waits patiently", || {
        reader.one(&past_short_waits)
    });
    reader.run(&format!("SELECT pg_cancel_backend({})", update.pid));
    update.fails("57014");
}
