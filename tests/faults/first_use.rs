//! A server that does not preload distid makes its shared memory when a call first needs it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use support::{
    Builder, Client, Server, Signal, Sql, Stop, assert_ascending, assert_contains,
    assert_no_repeat, eventually, signal,
};

use crate::{BEHIND, Kind, behind, for_both_kinds, on_time};

for_both_kinds!(
    promoted_standby_makes_its_shared_memory_above_the_primarys_ids,
    shared_memory_outlives_the_session_and_transaction_that_made_it,
);

const DRAW: &str = "SELECT snowflake_next(), segment_next('order'), node
                    FROM uuid_decode(uuid_v6()), generate_series(1, 200)";

fn not_preloaded() -> Builder {
    Server::builder().no_preload()
}

fn with_order(builder: Builder) -> Server {
    let server = builder.no_preload().start();
    server.connect().run("SELECT segment_create('order')");
    server.restart();
    server
}

#[test]
fn running_server_that_never_heard_of_distid_needs_three_statements() {
    let builder = not_preloaded().unset("distid.worker_id").no_extension();
    let server = builder.unset("dynamic_shared_memory_type").start();
    let (mut admin, mut earlier) = (server.connect(), server.connect());
    admin.run("CREATE EXTENSION distid");
    let error = admin.error("SELECT snowflake_next()", "55000");
    assert_contains(
        error,
        &["ALTER SYSTEM SET distid.worker_id", "pg_reload_conf()"],
    );
    admin.run("ALTER SYSTEM SET distid.worker_id = 7");
    server.reload();
    admin.run("CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next())");

    let insert = "INSERT INTO orders DEFAULT VALUES RETURNING snowflake_worker(id)";
    for session in [&mut admin, &mut earlier, &mut server.connect()] {
        assert_eq!(session.one::<i32>(insert), 7);
    }
    admin.run("SELECT segment_create('order'); SELECT segment_next('order'), uuid_v7()");
    let status = "SELECT worker_id, ids, next_id, kind, (SELECT count(*) FROM worker_leases)
                  FROM snowflake_status, segment_status, coordinator_status";
    assert_eq!(earlier.text(status), "7|3|2||0");
    server.stop(Stop::Fast);
}

#[test]
fn no_background_worker_runs_without_a_coordinator() {
    for builder in [not_preloaded(), Server::builder().preload()] {
        let server = builder.start();
        let mut session = server.connect();
        session.run(&format!("SELECT segment_create('order'); {DRAW}"));
        session.run("TABLE coordinator_status; SELECT pg_sleep(0.3)");
        assert_eq!(server.background_worker(), None);
    }
}

/// What the sessions of one or more runs of a server have received.
#[derive(Default)]
struct Received {
    snowflakes: Vec<i64>,
    numbers: Vec<i64>,
}

impl Received {
    /// Twelve sessions make their first call at once, while `meanwhile` gets the first one's process
    /// ID. Returns how many were served.
    fn race(&mut self, server: &Server, meanwhile: impl FnOnce(i32)) -> usize {
        let mut sessions: Vec<_> = (0..12).map(|_| server.connect()).collect();
        let (first, start) = (sessions[0].pid(), Barrier::new(sessions.len() + 1));
        let draw = |mut session: Client| {
            start.wait();
            session.query(&DRAW.replace("node", "node::text"), &[])
        };
        let served: Vec<_> = thread::scope(|scope| {
            let spawn = |session| scope.spawn(|| draw(session));
            let threads: Vec<_> = sessions.into_iter().map(spawn).collect();
            start.wait();
            meanwhile(first);
            let results = threads.into_iter().map(|thread| thread.join().unwrap());
            results.filter_map(Result::ok).collect()
        });
        let rows = served.concat();
        self.snowflakes
            .extend(rows.iter().map(|row| row.get::<_, i64>(0)));
        self.numbers
            .extend(rows.iter().map(|row| row.get::<_, i64>(1)));
        let nodes: Vec<String> = rows.iter().map(|row| row.get(2)).collect();
        assert!(nodes.iter().all(|node| *node == nodes[0]), "two UUID nodes");
        served.len()
    }

    fn assert_no_repeat(self) {
        assert_no_repeat(self.snowflakes);
        assert_no_repeat(self.numbers);
    }
}

#[test]
fn backends_that_race_to_make_shared_memory_end_up_with_the_same() {
    let (server, mut received) = (with_order(Server::builder()), Received::default());
    for _ in 0..3 {
        assert_eq!(received.race(&server, |_| ()), 12);
        assert_eq!(
            server.connect().text("SELECT ids FROM snowflake_status"),
            "2400"
        );
        let this_run = &received.numbers[received.numbers.len() - 2400..];
        let (lowest, highest) = (this_run.iter().min(), this_run.iter().max());
        assert_eq!(highest.unwrap() - lowest.unwrap(), 2399, "ranges were lost");
        server.restart();
    }
    received.assert_no_repeat();
}

#[test]
fn backend_terminated_or_killed_in_that_race_harms_no_later_call() {
    let (server, mut received) = (with_order(Server::builder()), Received::default());
    for delay in [0, 3, 15].map(Duration::from_millis) {
        let served = received.race(&server, |pid| {
            thread::sleep(delay);
            signal(pid, Signal::SIGTERM);
        });
        assert!(served >= 11, "only {served} were served");
        server.restart();
        let mut bystander = server.connect();
        let pid = bystander.pid();
        received.race(&server, |_| {
            thread::sleep(delay);
            server.crash_backend(pid);
        });
    }
    assert_eq!(received.race(&server, |_| ()), 12);
    received.assert_no_repeat();
}

#[test]
fn failure_to_make_shared_memory_leaves_it_to_a_later_call() {
    let server = with_order(Server::builder());
    let mut sessions = [server.connect(), server.connect()];
    // The tests' servers keep their dynamic shared memory in files.
    let segments = server.data_dir().join("pg_dynshmem");
    let calls = ["snowflake_next()", "segment_next('order')", "uuid_v7()"];
    fs::set_permissions(&segments, Permissions::from_mode(0o500)).unwrap();
    let errors = calls.map(|call| sessions[0].batch_execute(&format!("SELECT {call}")));
    fs::set_permissions(&segments, Permissions::from_mode(0o700)).unwrap();
    for error in errors {
        assert_contains(format!("{error:?}"), &["shared memory segment"]);
    }
    let numbers = sessions.each_mut().map(|session| session.query(DRAW, &[]));
    assert_eq!(
        numbers.map(|rows| rows.unwrap()[0].get::<_, i64>(1)),
        [1, 201]
    );
}

fn shared_memory_outlives_the_session_and_transaction_that_made_it(kind: Kind) {
    let server = kind.start(not_preloaded());
    server
        .connect()
        .run("SELECT segment_alter('order', step => 1000)");
    server.restart();
    let mut first = server.connect();
    first.run("BEGIN; SAVEPOINT attempt");
    let before = kind.next(&mut first);
    first.pg_error("SELECT 1 / 0", "22012");
    first.run("ROLLBACK");
    assert_ascending(&[before, kind.next(&mut first)]);
    drop(first);

    let mut second = server.connect();
    second.wait_until(
        "SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'client backend'",
    );
    let drawn = "SELECT ids + next_id - 1 FROM snowflake_status, segment_status";
    assert_eq!(second.text(drawn), "2");
}

#[test]
fn shared_memory_is_made_anew_after_a_backend_crashes() {
    let server = with_order(on_time());
    let mut received = Received::default();
    for offset in [BEHIND, 2.0 * BEHIND] {
        let lowest = received.snowflakes.len();
        assert_eq!(received.race(&server, |_| ()), 12);
        let (earlier, later) = received.snowflakes.split_at(lowest);
        assert!(earlier.iter().max() < later.iter().min());
        server.set_clock(offset);
        let mut victim = server.connect();
        server.crash_backend(victim.pid());
        assert_eq!(
            server.connect().text("SELECT ids FROM snowflake_status"),
            "0"
        );
    }
    received.assert_no_repeat();
}

fn promoted_standby_makes_its_shared_memory_above_the_primarys_ids(kind: Kind) {
    let primary = kind.start(on_time().no_preload());
    let standbys = ["read", "unread"].map(|name| behind().standby_of(&primary, name));
    let mut sessions = standbys.each_ref().map(Server::connect);
    // Here shared memory is made before the marks move, and on the other only after promotion.
    sessions[0].run("SELECT uuid_v7(), * FROM snowflake_status, segment_status");
    sessions[0].error(&kind.select(), "25006");
    primary.connect().run(crate::INSERT);
    for (standby, session) in standbys.iter().zip(&mut sessions) {
        standby.catch_up_with(&primary);
        standby.promote();
        kind.assert_resumes_above_rows(session);
    }
}

#[test]
fn parallel_workers_may_be_the_first_to_need_shared_memory() {
    let server = not_preloaded().set("distid.layout", "twitter").start();
    server.connect().run(
        "CREATE ROLE app LOGIN;
         CREATE TABLE t WITH (parallel_workers = 2) AS SELECT generate_series(1, 20000)::int8 AS n;
         GRANT SELECT ON t TO app",
    );
    server.restart();
    let mut app = server.connect_as("postgres", "app");
    app.run(
        "SET distid.layout = 'js53'; SET distid.worker_id = 9;
         SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
         SET parallel_leader_participation = off",
    );
    let query = "SELECT uuid_v6()::text, snowflake_time(n)::date::text FROM t";
    let rows = app.query(query, &[]).unwrap();
    let uuids: Vec<String> = rows.iter().map(|row| row.get(0)).collect();
    assert!(uuids.iter().all(|uuid| uuid[19..] == uuids[0][19..]));
    assert_no_repeat(uuids);
    assert!(rows.iter().all(|row| row.get::<_, &str>(1) == "2010-11-04"));

    let plan = app.text(&format!("EXPLAIN (VERBOSE) {query}"));
    let in_workers = plan.split_once("Parallel Seq Scan").expect(&plan).1;
    assert_contains(in_workers, &["uuid_v6", "snowflake_time"]);
}

const LAYOUT_AND_NODE: &str = "SELECT snowflake_next() < 1::bigint << 53, node
                               FROM uuid_decode(uuid_v1())";

fn configure(server: &Server, layout: &str, node: &str, live_tags: u32) {
    server.set("distid.layout", layout);
    server.set("distid.uuid_node", node);
    server.set("distid.max_live_tags", live_tags);
}

/// Whether two tags that are used in turn push each other out of shared memory.
fn evicts(session: &mut Client) -> bool {
    let in_turn = "SELECT segment_next('order'), segment_next('other') FROM generate_series(1, 2)";
    let numbers = session.column::<i64>(in_turn);
    numbers[1] > numbers[0] + 1
}

#[test]
fn restart_only_settings_count_as_of_the_first_use_and_until_the_restart() {
    let server = with_order(Server::builder());
    let mut early = server.connect();
    early.run("SELECT snowflake_time(1), uuid_v4(), uuid_decode(uuid_v4()); TABLE pg_settings");
    configure(&server, "js53", "08:00:2b:01:02:03", 1);
    early.run("SELECT segment_create('other')");
    assert_eq!(early.text(LAYOUT_AND_NODE), "t|08:00:2b:01:02:03");
    assert!(evicts(&mut early));
    let problems = "SELECT subject, problem, remedy FROM distid_state.server_problems()";
    assert!(!early.text(problems).contains("distid.layout"));

    configure(&server, "default", "08:00:2b:04:05:06", 100);
    for mut session in [early, server.connect(), server.create_database("new")] {
        assert_eq!(session.text(LAYOUT_AND_NODE), "t|08:00:2b:01:02:03");
        let names = ["distid.layout", "distid.uuid_node", "distid.max_live_tags"];
        assert_contains(session.text(problems), &names);
    }
    assert!(evicts(&mut server.connect()));

    server.restart();
    let mut session = server.connect();
    session.run("SELECT snowflake_accept_layout()");
    assert_eq!(session.text(LAYOUT_AND_NODE), "f|08:00:2b:04:05:06");
    assert!(!evicts(&mut session));
}

#[test]
fn restart_only_settings_can_be_given_by_alter_system_on_a_running_server() {
    let server = not_preloaded().no_extension().start();
    let mut admin = server.connect();
    admin.run("CREATE EXTENSION distid");
    admin.run("ALTER SYSTEM SET distid.layout = 'js53'");
    admin.run("ALTER SYSTEM SET distid.uuid_node = '08:00:2b:01:02:03'");
    server.reload();
    assert_eq!(admin.text(LAYOUT_AND_NODE), "t|08:00:2b:01:02:03");
}

#[test]
fn command_line_outranks_the_file_and_no_database_outranks_either() {
    let server = not_preloaded()
        .set("distid.layout", "twitter")
        .option("distid.layout", "js53")
        .option("distid.uuid_node", "08:00:2b:01:02:03")
        .option("distid.worker_id", 9)
        .start();
    server
        .connect()
        .run("ALTER DATABASE postgres SET distid.layout = 'discord'");
    let mut session = server.connect();
    assert_eq!(session.text(LAYOUT_AND_NODE), "t|08:00:2b:01:02:03");
    server.set("distid.worker_id", 10);
    session.run("SELECT pg_sleep(0.6)");
    assert_eq!(
        session.text("SELECT snowflake_worker(snowflake_next())"),
        "9"
    );
}

#[test]
fn bad_layout_can_be_corrected_without_a_restart() {
    let server = not_preloaded().set("distid.layout", "js35").start();
    let mut session = server.connect();
    session.error("SELECT snowflake_next()", "22023");
    server.set("distid.layout", "js53");
    eventually("the new layout counts", || {
        session.batch_execute("SELECT snowflake_next()").is_ok()
    });
    assert!(Kind::Snowflake.next(&mut session) < 1 << 53);
}

#[test]
fn first_use_needs_none_of_the_memory_that_an_overflowing_lock_table_takes() {
    let server = with_order(Server::builder());
    let mut session = server.connect();
    let ours = "SELECT name, size FROM pg_shmem_allocations WHERE name LIKE 'distid%'";
    session.run("LOAD 'distid'");
    let before = session.text(ours);
    let overflow = "SELECT count(pg_advisory_xact_lock(n)) FROM generate_series(1, 1000000) n";
    session.pg_error(overflow, "53200");
    session.run("SELECT snowflake_next(), segment_next('order'), uuid_v7()");
    assert_eq!(session.text(ours), before);
}
