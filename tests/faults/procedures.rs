//! The manual's steps for one server, beside sessions that stay connected and keep drawing.

use std::thread;
use std::time::{Duration, Instant};

use support::{Load, Run, Server, Sql, assert_ascending, assert_no_repeat};

use crate::Kind::Snowflake;
use crate::{INSERT, Kind, behind, for_both_kinds, on_time};

for_both_kinds!(
    table_restored_under_load_and_then_advanced_past_repeats_no_key,
    old_data_restored_under_load_and_then_advanced_past_repeats_no_id,
    clone_that_gets_its_own_worker_id_and_series_repeats_nothing_of_its_source,
    extension_is_removed_under_load_without_an_error,
);

const YEAR: f64 = 365.0 * 86_400.0;

fn batch(call: &str) -> String {
    format!("SELECT {call} FROM generate_series(1, 100)")
}

fn drawing(server: &Server, kind: Kind) -> Load {
    let load = Load::start(
        [server.connect(), server.connect()],
        &batch(kind.call()),
        &[],
    );
    load.await_ids();
    load
}

fn advance(server: &Server, kind: Kind, past: i64) {
    server.connect().run(&match kind {
        Kind::Snowflake => format!("SELECT snowflake_advance({past})"),
        Kind::Segment => format!("SELECT segment_advance('order', {past})"),
    });
}

#[test]
fn clock_that_ran_a_little_ahead_is_ridden_out_with_max_lead() {
    let server = Server::builder().fake_clock().start();
    let sessions = [server.connect(), server.connect()];
    let load = Load::start(sessions, &batch(Snowflake.call()), &["58000"]);
    server.set_clock(3600.0);
    load.await_ids();
    server.set_clock(0.0);
    load.await_failures();

    let mut admin = server.connect();
    admin.run("SELECT lead FROM snowflake_status");
    admin.run("ALTER SYSTEM SET distid.max_lead = '2h'");
    server.reload();
    load.await_ids();
    server.set_clock(3610.0);
    admin.wait_until("SELECT lead < '1 s' FROM snowflake_status");
    admin.run("ALTER SYSTEM RESET distid.max_lead");
    server.reload();
    load.await_ids();
    let ids = load.finish();
    ids.iter().for_each(|own| assert_ascending(own));
    assert_no_repeat(ids.concat());
}

#[test]
fn clock_that_ran_far_ahead_repeats_no_id_when_that_time_comes() {
    // Ticks of a second, so that the same ones are used again.
    let builder = Server::builder().set("distid.layout", "default tick=1s time=33 sequence=20");
    let server = builder.fake_clock().start();
    server.create_database("shop").run(
        "ALTER DATABASE shop SET distid.worker_id = 20;
         ALTER DATABASE shop SET distid.shard_ids = 100",
    );
    let sessions = [server.connect(), server.connect_to("shop")];
    let loads = [
        Load::start(sessions, &batch(Snowflake.call()), &["58000"]),
        Load::start(
            [server.connect_to("shop")],
            &batch("snowflake_next(100)"),
            &["58000", "22023"],
        ),
    ];
    let mut admin = server.connect();
    let ahead = Instant::now();
    server.set_clock(YEAR);
    loads.iter().for_each(Load::await_ids);
    server.set_clock(0.0);
    loads.iter().for_each(Load::await_failures);

    admin.run("SELECT lead FROM snowflake_status");
    admin.run("ALTER SYSTEM SET distid.worker_id = 8");
    admin.run("ALTER DATABASE shop SET distid.worker_id = 21");
    admin.run("ALTER DATABASE shop SET distid.shard_ids = 101");
    server.reload();
    thread::sleep(Duration::from_secs(1));
    for database in ["postgres", "shop"] {
        server
            .connect_to(database)
            .run("SELECT snowflake_reset_clock()");
    }
    loads[0].await_ids();

    server.set_clock(YEAR - ahead.elapsed().as_secs_f64());
    loads[0].await_ids();
    loads[1].await_failures();
    assert_no_repeat(loads.map(|load| load.finish().concat()).concat());
}

fn table_restored_under_load_and_then_advanced_past_repeats_no_key(kind: Kind) {
    let source = kind.start(on_time());
    source
        .connect()
        .run("SELECT segment_advance('order', 100000000)");
    source.connect().run(INSERT);
    let dump = source
        .tool("pg_dump")
        .args(["--data-only", "--table=orders"])
        .succeeds();
    let copy = kind.start(behind());
    let mut long = copy.connect();
    long.run(&format!("BEGIN; {}", kind.select()));
    let load = drawing(&copy, kind);
    copy.psql("postgres", &dump);
    let highest = copy.connect().one("SELECT max(id) FROM orders");
    advance(&copy, kind, highest);

    kind.assert_resumes_above(&mut long, highest);
    load.await_ids();
    let ids = load.finish();
    assert!(ids.iter().all(|own| own.last() > Some(&highest)));
    assert_no_repeat(ids.concat());
}

/// The restore lowers the mark.
fn old_data_restored_under_load_and_then_advanced_past_repeats_no_id(kind: Kind) {
    let server = kind.start(on_time());
    server.connect().run(INSERT);
    let dump = server.tool("pg_dump").arg("--data-only").succeeds();
    crate::outrun_reserve(&server);
    let load = drawing(&server, kind);
    let mark = format!("SELECT last_value FROM {}", kind.mark());
    let noted = server.connect().one(&mark);
    server.psql("postgres", &format!("TRUNCATE orders; {dump}"));
    advance(&server, kind, noted);
    load.await_ids();
    let ids = load.finish();
    ids.iter().for_each(|own| assert_ascending(own));

    server.crash();
    crate::remove_mark_file(&server);
    server.set_clock(crate::BEHIND);
    server.start();
    kind.assert_resumes_above(
        &mut server.connect(),
        ids.concat().into_iter().max().unwrap(),
    );
    assert_no_repeat(ids.concat());
}

fn clone_that_gets_its_own_worker_id_and_series_repeats_nothing_of_its_source(kind: Kind) {
    let source = kind.start(Server::builder());
    source
        .connect()
        .run("SELECT segment_alter('order', start => 3, stride => 16)");
    let first = drawing(&source, kind);
    let clone = Server::builder().worker_id(8).base_backup_of(&source);
    clone.start();
    clone
        .connect()
        .run("SELECT segment_alter('order', start => 4)");
    let second = drawing(&clone, kind);
    first.await_ids();
    assert_no_repeat([first, second].map(|load| load.finish().concat()).concat());
}

fn extension_is_removed_under_load_without_an_error(kind: Kind) {
    let server = kind.start(Server::builder());
    let sessions = [server.connect(), server.connect()];
    let load = Load::start(
        sessions,
        "INSERT INTO orders DEFAULT VALUES RETURNING id",
        &[],
    );
    load.await_ids();
    let mut admin = server.connect();
    admin.run(
        "BEGIN; LOCK TABLE orders;
         CREATE SEQUENCE orders_id OWNED BY orders.id;
         SELECT setval('orders_id', max(id)) FROM orders;
         ALTER TABLE orders ALTER id SET DEFAULT nextval('orders_id');
         COMMIT",
    );
    admin.run("DROP EXTENSION distid CASCADE");
    load.await_ids();
    load.finish().iter().for_each(|own| assert_ascending(own));
}
