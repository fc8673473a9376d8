//! No repeat under a jittering clock, a crash or a failover.

use std::thread;
use std::time::Duration;

use support::{
    Client, DATABASE, Edition, Load, OWNER, Server, Sql, Stop, assert_ascending, assert_no_repeat,
};

use crate::{NEXT, app, next, with_fake_clock};

const INSERT: &str = "INSERT INTO orders SELECT FROM generate_series(1, 50) RETURNING id";

fn create_orders(owner: &mut Client) {
    owner.run(
        "SELECT segment_create('order');
         CREATE TABLE orders (
             id bigint PRIMARY KEY DEFAULT snowflake_next(),
             number bigint UNIQUE DEFAULT segment_next('order'));
         GRANT ALL ON orders TO app",
    );
}

/// Asserts that the server refuses while its clock is far behind, and with the clock half a second
/// before the newest row, continues above all rows.
fn assert_continues_above_its_rows(server: &Server) {
    let mut app = app(server);
    let highest = "SELECT max(id), max(number) FROM orders";
    let highest = app.query_one(highest, &[]).unwrap();
    app.error(NEXT, "58000");

    server.set_clock(0.0);
    let age = "SELECT date_part('epoch', clock_timestamp() - snowflake_time(max(id))) FROM orders";
    server.set_clock(-0.5 - app.one::<f64>(age));
    assert!(next(&mut app) > highest.get(0));
    assert!(app.one::<i64>("SELECT segment_next('order')") > highest.get(1));
    app.run(INSERT);
}

#[test]
fn sixteen_clients_under_a_jittering_clock_never_repeat() {
    let (server, mut owner) = with_fake_clock();
    // Few IDs in a tick, so that ticks both fill up and run out.
    owner.run("SELECT distid_configure(7, 'sequence=5', '8')");
    let batch = "SELECT CASE WHEN n % 10 = 0 THEN snowflake_next(8) - 32 ELSE snowflake_next() END
                 FROM generate_series(1, 200) n";
    let load = Load::start((0..16).map(|_| app(&server)), batch, &[]);
    let mut random = fastrand::Rng::with_seed(14);
    while load.ids().len() < 60_000 {
        for _ in 0..50 {
            server.set_clock(random.f64() * 0.2 - 0.1);
            thread::sleep(Duration::from_millis(2));
        }
        load.await_ids();
    }
    let ids = load.finish();
    ids.iter().for_each(|ids| assert_ascending(ids));
    assert_no_repeat(ids.concat());
}

#[test]
fn kill_9_with_the_clock_set_back_repeats_no_id_of_a_row() {
    let (server, mut owner) = with_fake_clock();
    create_orders(&mut owner);
    for _ in 0..2 {
        let sessions = (0..4).map(|_| app(&server));
        let load = Load::start(sessions, INSERT, &[Load::DISCONNECTED]);
        load.await_ids();
        server.crash();
        load.finish();
        server.set_clock(-60.0);
        server.start();
        assert_continues_above_its_rows(&server);
    }
}

#[test]
fn promoted_standby_that_lagged_repeats_no_id_of_a_row() {
    let (primary, mut owner) = Edition::Portable.start();
    create_orders(&mut owner);
    let load = Load::start((0..2).map(|_| app(&primary)), INSERT, &[Load::DISCONNECTED]);
    let standby = Server::builder().clock(-60.0);
    let standby = standby.standby_of(&primary, "standby");
    load.await_ids();
    standby.catch_up_with(&primary);

    let mut reader = standby.connect_as(DATABASE, OWNER);
    reader.pg_error(NEXT, "25006");
    let read =
        "SELECT snowflake_worker(max(id)), snowflake_last(), (SELECT layout FROM snowflake_status),
                       (SELECT tag FROM segment_status) FROM orders";
    assert_eq!(reader.text(read), "7||default|order");

    standby.stop(Stop::Immediate);
    load.await_ids();
    primary.crash();
    let issued = load.finish().concat().len();
    standby.start();
    standby.promote();
    let kept: i64 = app(&standby).one("SELECT count(*) FROM orders");
    assert!(kept < issued as i64, "the standby did not lag");
    assert_continues_above_its_rows(&standby);
}
