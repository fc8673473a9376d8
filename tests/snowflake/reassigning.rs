//! Within a second of a change of worker ID or shard IDs, every session uses what a new one would.

use std::thread;
use std::time::Duration;

use support::postgres::NoTls;
use support::{Client, Pending, Server, Sql, WORKER_ID, assert_contains};

use crate::NEXT;

const WORKER: &str = "snowflake_worker(snowflake_next())";

/// The promised second.
fn wait_one_second() {
    thread::sleep(Duration::from_secs(1));
}

fn worker(session: &mut Client) -> i32 {
    session.one(&format!("SELECT {WORKER}"))
}

/// A place where settings are kept.
#[derive(Clone, Copy)]
enum Place {
    File,
    System,
    /// What stands between ALTER and SET.
    Catalog(&'static str),
}

const DATABASE: Place = Place::Catalog("DATABASE postgres");
const ROLE: Place = Place::Catalog("ROLE app");
const ROLE_IN_DATABASE: Place = Place::Catalog("ROLE app IN DATABASE postgres");
const ALL_ROLES: Place = Place::Catalog("ROLE ALL");

impl Place {
    /// Gives out the worker ID `id` and the shard ID `100 + id`, or with `None` removes both.
    fn assign(self, server: &Server, id: Option<i32>) {
        for (name, offset) in [("distid.worker_id", 0), ("distid.shard_ids", 100)] {
            let change = match id {
                Some(id) => format!("SET {name} = {}", id + offset),
                None => format!("RESET {name}"),
            };
            match self {
                Self::File => server.set(name, id.unwrap_or(WORKER_ID) + offset),
                Self::System => {
                    let mut admin = server.connect();
                    admin.run("LOAD 'distid'");
                    admin.run(&format!("ALTER SYSTEM {change}"));
                    server.reload();
                }
                // This session runs none of distid's code, unless that is preloaded.
                Self::Catalog(object) => server.connect().run(&format!("ALTER {object} {change}")),
            }
        }
    }
}

/// `shard()` is the first of the shards 120, 121, 107 and 122 that the session may draw from, less 100.
fn start() -> Server {
    let builder = Server::builder().set("distid.shard_ids", 107);
    let server = builder.set("distid.max_lead", "1h").start();
    // IDs that are ahead of the clock keep a session's cached range from running out by itself.
    let ahead = "SELECT snowflake_advance(snowflake_at(now() + interval '30 min'))";
    server.connect().run(ahead);
    server.connect().run(
        "CREATE ROLE app LOGIN;
         CREATE FUNCTION shard() RETURNS int LANGUAGE plpgsql AS $$
         DECLARE
             shard int;
         BEGIN
             FOREACH shard IN ARRAY ARRAY[120, 121, 107, 122] LOOP
                 BEGIN
                     RETURN snowflake_worker(snowflake_next(shard)) - 100;
                 EXCEPTION WHEN invalid_parameter_value THEN
                 END;
             END LOOP;
             RETURN NULL;
         END $$",
    );
    server
}

fn app(server: &Server) -> Client {
    server.connect_as("postgres", "app")
}

/// Statements that last through four rounds, and give `probe` once in each. Round `n` begins when
/// the advisory lock `n` is free, and ends by taking the lock `10 + n`.
fn long_statements(server: &Server, probe: &str) -> [Pending; 2] {
    let sleeps_between_rounds = format!(
        "SELECT ARRAY(
             SELECT seen FROM (
                 SELECT round, {probe} AS seen
                 FROM (SELECT round, pg_advisory_lock_shared(round)
                       FROM generate_series(0, 3) AS round OFFSET 0) AS rounds OFFSET 0) AS probes
             WHERE pg_advisory_lock_shared(10 + round) IS NOT NULL)"
    );
    let mut busy = app(server);
    busy.run(&format!(
        "CREATE PROCEDURE pg_temp.keep_drawing(INOUT seen int[]) LANGUAGE plpgsql AS $$ BEGIN
             FOR round IN 0..3 LOOP
                 WHILE NOT pg_try_advisory_lock_shared(round) LOOP
                     PERFORM {probe}, pg_sleep(0.01);
                     COMMIT;
                 END LOOP;
                 seen := seen || {probe};
                 PERFORM pg_advisory_lock_shared(10 + round);
             END LOOP;
         END $$"
    ));
    [
        Pending::start(app(server), &sleeps_between_rounds),
        Pending::start(busy, "CALL pg_temp.keep_drawing(NULL)"),
    ]
}

/// The sessions connect while `place` says 20. Then it is changed, removed, and set again.
fn assert_all_sessions_follow(place: Place) {
    let server = start();
    place.assign(&server, Some(20));
    let mut admin = server.connect();
    admin.run("SELECT pg_advisory_lock(round) FROM generate_series(0, 4) AS round");

    let probes = [WORKER, "shard()"];
    let statements = probes.map(|probe| long_statements(&server, probe));
    let mut open = probes.map(|_| [app(&server), app(&server)]);
    for [_idle, in_transaction] in &mut open {
        in_transaction.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    }
    let mut unused: Vec<_> = (0..4).map(|_| app(&server)).collect();

    for (round, id) in [Some(20), Some(21), None, Some(22)].into_iter().enumerate() {
        if round > 0 {
            place.assign(&server, id);
            wait_one_second();
        }
        admin.run(&format!("SELECT pg_advisory_unlock({round})"));
        let expected = id.unwrap_or(WORKER_ID);
        for (probe, sessions) in probes.iter().zip(&mut open) {
            let sql = format!("SELECT {probe}");
            let seen = sessions.each_mut().map(|session| session.one::<i32>(&sql));
            assert_eq!(seen, [expected; 2], "{probe}, idle and in a transaction");
        }
        let first_call = unused[round].text(&format!("SELECT {WORKER}, shard()"));
        assert_eq!(first_call, format!("{expected}|{expected}"));
        admin.wait_until(&format!(
            "SELECT count(*) = 4 FROM pg_locks
             WHERE locktype = 'advisory' AND objid = 10 + {round} AND granted"
        ));
    }
    for statement in statements.into_iter().flatten() {
        let seen: Vec<i32> = statement.finish().1.unwrap()[0].get(0);
        assert_eq!(seen, [20, 21, WORKER_ID, 22], "in one statement");
    }
}

#[test]
fn open_sessions_follow_the_configuration_file() {
    assert_all_sessions_follow(Place::File);
}

#[test]
fn open_sessions_follow_alter_system() {
    assert_all_sessions_follow(Place::System);
}

#[test]
fn open_sessions_follow_alter_database() {
    assert_all_sessions_follow(DATABASE);
}

#[test]
fn open_sessions_follow_alter_role() {
    assert_all_sessions_follow(ROLE);
}

#[test]
fn open_sessions_follow_alter_role_in_database() {
    assert_all_sessions_follow(ROLE_IN_DATABASE);
}

#[test]
fn open_sessions_follow_alter_role_all() {
    assert_all_sessions_follow(ALL_ROLES);
}

#[test]
fn places_rank_as_they_do_for_a_new_session() {
    let server = start();
    let places = [ROLE_IN_DATABASE, ROLE, DATABASE, ALL_ROLES];
    let mut session = app(&server);
    assert_eq!(worker(&mut session), WORKER_ID);
    for (id, place) in (30..).zip(places) {
        place.assign(&server, Some(id));
    }
    for (id, place) in (30..).zip(places) {
        session.wait_until(&format!("SELECT {WORKER} = {id}"));
        assert_eq!(worker(&mut app(&server)), id);
        place.assign(&server, None);
    }
    session.wait_until(&format!("SELECT {WORKER} = {WORKER_ID}"));
}

#[test]
fn role_that_logged_in_counts_and_not_the_current_one() {
    let server = start();
    ROLE.assign(&server, Some(20));
    server.connect().run(&format!(
        "CREATE FUNCTION as_superuser() RETURNS int SECURITY DEFINER RETURN {WORKER}"
    ));
    let mut app = app(&server);
    let mut others = ["SET ROLE app", "SET SESSION AUTHORIZATION app"].map(|switch| {
        let mut session = server.connect();
        session.run(switch);
        session
    });
    for _ in 0..2 {
        assert_eq!(app.one::<i32>("SELECT as_superuser()"), 20);
        assert_eq!(others.each_mut().map(worker), [WORKER_ID; 2]);
        wait_one_second();
    }
}

#[test]
fn own_setting_stays_and_resetting_it_brings_back_no_id_that_was_taken_away() {
    let server = start();
    DATABASE.assign(&server, Some(20));
    let mut at_login = server.config("postgres", "postgres");
    let at_login = at_login.options("-c distid.worker_id=41").connect(NoTls);
    let mut at_login = at_login.unwrap();
    let mut sessions = [
        ("SET", "RESET distid.worker_id"),
        ("SET", "SET distid.worker_id TO DEFAULT"),
        ("SET", "RESET ALL"),
        ("SET", "DISCARD ALL"),
        ("BEGIN; SET", "ROLLBACK"),
        ("BEGIN; SET LOCAL", "COMMIT"),
    ]
    .map(|(set, undo)| {
        let mut session = server.connect();
        assert_eq!(worker(&mut session), 20);
        session.run(&format!("{set} distid.worker_id = 40"));
        (session, undo)
    });
    DATABASE.assign(&server, Some(21));
    wait_one_second();
    assert_eq!(worker(&mut at_login), 41);
    for (session, undo) in &mut sessions {
        assert_eq!(worker(session), 40, "before {undo}");
        session.run(undo);
        assert_eq!(worker(session), 21, "after {undo}");
    }
}

#[test]
fn change_counts_only_once_it_is_committed_or_reloaded() {
    let server = start();
    let (mut session, mut admin) = (app(&server), server.connect());
    assert_eq!(worker(&mut session), WORKER_ID);
    admin.run("LOAD 'distid'");
    admin.run("ALTER SYSTEM SET distid.worker_id = 20");
    admin.run("BEGIN; ALTER DATABASE postgres SET distid.worker_id = 21");
    wait_one_second();
    assert_eq!(worker(&mut session), WORKER_ID);
    assert_eq!(worker(&mut app(&server)), WORKER_ID);
}

#[test]
fn call_that_waits_while_its_id_is_taken_away_does_not_issue_under_it() {
    let builder = Server::builder().set("distid.max_wait", "20min");
    let server = builder.fake_clock().start();
    DATABASE.assign(&server, Some(20));
    server
        .connect()
        .run("SELECT snowflake_next(), snowflake_next(120)");
    server.set_clock(-600.0);
    let [own, shard] = [WORKER, "snowflake_next(120)"].map(|call| {
        let sql = format!("SELECT {call}::bigint");
        Pending::waiting(&server, server.connect(), &sql, "Extension")
    });
    DATABASE.assign(&server, Some(21));
    wait_one_second();
    server.set_clock(0.0);
    assert_eq!(own.id().unwrap(), 21);
    shard.fails("22023");
}

#[test]
fn reset_all_takes_the_ids_away_too() {
    let server = Server::builder().unset("distid.worker_id").start();
    DATABASE.assign(&server, Some(20));
    let mut session = server.connect();
    session.run("SELECT snowflake_next(), snowflake_next(120)");
    server.connect().run("ALTER DATABASE postgres RESET ALL");
    wait_one_second();
    session.error(NEXT, "55000");
    session
        .batch_execute("SELECT snowflake_next(120)")
        .unwrap_err();
}

#[test]
fn bad_value_reloaded_inside_a_transaction_fails_every_session_alike() {
    let server = start();
    let shard = "SELECT snowflake_next(107)";
    for (name, bad, good, call) in [
        ("distid.worker_id", "8x", "8", NEXT),
        ("distid.worker_id", "1024", "9", NEXT),
        ("distid.shard_ids", "107-", "107", shard),
    ] {
        let (mut idle, mut in_transaction) = (app(&server), app(&server));
        idle.run(call);
        in_transaction.run(&format!("BEGIN; {call}"));
        server.set(name, bad);
        wait_one_second();
        assert_contains(in_transaction.error(call, "22023"), &[bad]);
        in_transaction.run("ROLLBACK");
        let mut sessions = [idle, in_transaction, app(&server)];
        for session in &mut sessions {
            assert_contains(session.error(call, "22023"), &[bad]);
        }
        server.set(name, good);
        sessions.iter_mut().for_each(|session| session.run(call));
    }
}

/// Adds a line that makes any reload fail, and does not reload.
fn break_the_configuration(server: &Server) {
    let path = server.data_dir().join("postgresql.conf");
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::write(path, text + "work_mem = 'unclosed\n").unwrap();
}

#[test]
fn idle_session_that_finds_the_files_broken_does_not_keep_the_old_id() {
    let server = start();
    let [mut loaded, mut unloaded] = [server.connect(), server.connect()];
    assert_eq!(worker(&mut loaded), WORKER_ID);
    server.set("distid.worker_id", 8);
    assert_eq!(worker(&mut server.connect()), 8);
    break_the_configuration(&server);
    wait_one_second();
    for session in [&mut loaded, &mut unloaded] {
        assert_contains(
            session.error(NEXT, "55000"),
            &["missed", "pg_file_settings"],
        );
    }
    server.unset("work_mem");
    assert_eq!([worker(&mut loaded), worker(&mut unloaded)], [8, 8]);
}

#[test]
fn idle_session_learns_of_a_reload_that_no_other_session_has_seen() {
    for mended in [false, true] {
        let server = start();
        let [mut loaded, mut unloaded] = [server.connect(), server.connect()];
        wait_one_second();
        assert_eq!(worker(&mut loaded), WORKER_ID);
        server.set("distid.worker_id", 8);
        let path = server.data_dir().join("postgresql.conf");
        let sound = std::fs::read(&path).unwrap();
        break_the_configuration(&server);
        wait_one_second();
        let mut sessions = [&mut loaded, &mut unloaded];
        // The other one would tell this one.
        let session = &mut sessions[usize::from(mended)];
        if mended {
            session.run("SELECT");
            std::fs::write(path, sound).unwrap();
            assert_eq!(worker(session), 8);
        } else {
            assert_contains(session.error(NEXT, "55000"), &["has missed"]);
        }
    }
}

#[test]
fn reload_that_fails_for_the_server_too_stops_no_session() {
    let server = start();
    let mut session = server.connect();
    assert_eq!(worker(&mut session), WORKER_ID);
    break_the_configuration(&server);
    session.run("SELECT pg_reload_conf()");
    wait_one_second();
    assert_eq!(worker(&mut session), WORKER_ID);
    assert_eq!(worker(&mut server.connect()), WORKER_ID);
}

#[test]
fn session_that_cannot_find_out_whether_it_missed_a_reload_fails() {
    let builder = Server::builder().set("max_worker_processes", 0);
    let server = builder.set("distid.max_wait", "10ms").start();
    let mut session = server.connect();
    server.set("distid.worker_id", 8);
    break_the_configuration(&server);
    wait_one_second();
    assert_contains(session.error(NEXT, "55000"), &["may have missed"]);
    server.unset("work_mem");
    assert_eq!(worker(&mut session), 8);
}

/// Two tables stand in for the catalogs of a Citus cluster.
#[test]
fn number_that_citus_would_send_to_every_node_is_refused() {
    let server = start();
    DATABASE.assign(&server, Some(20));
    let mut admin = server.connect();
    admin.run(
        "SET allow_system_table_mods = on;
         CREATE TABLE pg_catalog.pg_dist_local_group AS SELECT 0 AS groupid;
         CREATE TABLE pg_catalog.pg_dist_node AS SELECT 1 AS nodeid",
    );
    assert_eq!(worker(&mut app(&server)), 20);
    admin.run("INSERT INTO pg_dist_node VALUES (2)");
    assert_contains(
        app(&server).error(NEXT, "55000"),
        &["worker_id", "every Citus node"],
    );
    admin.run("ALTER DATABASE postgres RESET distid.worker_id");
    assert_contains(
        app(&server).error(NEXT, "55000"),
        &["shard_ids", "every Citus node"],
    );
    admin.run("ALTER DATABASE postgres RESET distid.shard_ids");
    assert_eq!(worker(&mut app(&server)), WORKER_ID);
}

#[test]
fn running_statement_keeps_the_new_id_when_the_files_break_later() {
    let server = start();
    let mut gate = server.connect();
    gate.run("SELECT pg_advisory_lock(1), pg_advisory_lock(2)");
    let sql = format!(
        "SELECT sum({WORKER}) FROM generate_series(1, 2) n WHERE pg_advisory_lock(n) IS NOT NULL"
    );
    let call = Pending::waiting(&server, server.connect(), &sql, "Lock");
    server.set("distid.worker_id", 9);
    gate.run("SELECT pg_advisory_unlock(1)");
    gate.wait_until("SELECT EXISTS (SELECT FROM pg_locks WHERE objid = 2 AND NOT granted)");
    break_the_configuration(&server);
    wait_one_second();
    gate.run("SELECT pg_advisory_unlock(2)");
    assert_eq!(call.id().unwrap(), 9 + 9);
}

#[test]
fn running_statement_that_cannot_read_the_new_id_does_not_use_the_old() {
    let server = start();
    let mut gate = server.connect();
    gate.run("SELECT pg_advisory_lock(1)");
    let sql = "SELECT snowflake_next() FROM pg_advisory_lock(1)";
    let call = Pending::waiting(&server, server.connect(), sql, "Lock");
    server.set("distid.worker_id", 8);
    assert_eq!(worker(&mut server.connect()), 8);
    break_the_configuration(&server);
    gate.run("SELECT pg_advisory_unlock(1)");
    call.fails("55000");
}

#[test]
fn new_id_that_a_running_statement_read_first_outranks_an_idle_sessions_old_one() {
    let server = start();
    let [mut running, mut idle, mut gate] = [(); 3].map(|()| server.connect());
    server.reload();
    assert_eq!([worker(&mut running), worker(&mut idle)], [WORKER_ID; 2]);
    gate.run("SELECT pg_advisory_lock(1)");
    let sql = format!("SELECT {WORKER}::bigint FROM pg_advisory_lock(1)");
    let call = Pending::waiting(&server, running, &sql, "Lock");
    server.set("distid.worker_id", 8);
    wait_one_second();
    gate.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(call.id().unwrap(), 8);
    break_the_configuration(&server);
    idle.error(NEXT, "55000");
}
