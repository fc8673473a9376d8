//! A coordinator that stops, freezes, crashes or fails over.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use support::{Pending, Server, Sql, Stop, assert_no_repeat, assert_our_error, eventually};

use crate::fleet::*;

const SNOWFLAKES: &str = "SELECT ARRAY(SELECT snowflake_next() FROM generate_series(1, 500))";
/// However large the ranges grow, `segment_reserve` goes to the coordinator each time.
const NUMBERS: &str = "SELECT ARRAY(SELECT generate_series(first_id, last_id)
                                    FROM segment_reserve('order', 10))
                           || ARRAY(SELECT segment_next('order') FROM generate_series(1, 500))";

#[derive(Default)]
struct Tally {
    served: AtomicUsize,
    refused: AtomicUsize,
    stop: AtomicBool,
}

/// A session that keeps drawing, and takes no error but 53000.
struct Drawer {
    sql: &'static str,
    tally: Arc<Tally>,
    thread: JoinHandle<Vec<i64>>,
}

impl Drawer {
    fn start(server: &Server, sql: &'static str) -> Self {
        let (mut session, tally) = (server.connect(), Arc::<Tally>::default());
        session.run("SET distid.max_wait = '500ms'");
        let its = tally.clone();
        let thread = thread::spawn(move || {
            let mut ids = Vec::new();
            while !its.stop.load(SeqCst) {
                match session.query_one(sql, &[]) {
                    Ok(row) => {
                        ids.extend(row.get::<_, Vec<i64>>(0));
                        its.served.fetch_add(1, SeqCst);
                    }
                    failure => {
                        assert_our_error(failure, "53000");
                        its.refused.fetch_add(1, SeqCst);
                    }
                }
                thread::sleep(Duration::from_millis(10));
            }
            ids
        });
        Self { sql, tally, thread }
    }
}

/// Waits until each session's count has risen by `more`.
fn await_all(drawers: &[Drawer], count: fn(&Tally) -> &AtomicUsize, more: usize) {
    let counts = drawers.iter().map(|drawer| count(&drawer.tally));
    let goals: Vec<_> = counts.map(|count| count.load(SeqCst) + more).collect();
    for (drawer, goal) in drawers.iter().zip(goals) {
        eventually(drawer.sql, || {
            assert!(!drawer.thread.is_finished(), "a session has failed");
            count(&drawer.tally).load(SeqCst) >= goal
        });
    }
}

/// Two servers draw throughout. They must stop in the outage, resume after it, and never repeat.
fn ride_out(address: &str, begin: impl FnOnce(), end: impl FnOnce()) {
    let servers = [(); 2].map(|()| with_order(member_at(address).worker_id("auto")));
    let start = |server| [SNOWFLAKES, NUMBERS].map(|sql| Drawer::start(server, sql));
    let drawers: Vec<_> = servers.iter().flat_map(start).collect();
    await_all(&drawers, |tally| &tally.served, 10);
    begin();
    await_all(&drawers, |tally| &tally.refused, 1);
    for server in &servers {
        await_outage(server);
        assert!(!server.log().contains("stuck"), "a step had no timeout");
    }
    end();
    await_all(&drawers, |tally| &tally.served, 10);

    let (mut snowflakes, mut numbers) = (Vec::new(), Vec::new());
    for drawer in drawers {
        drawer.tally.stop.store(true, SeqCst);
        let ids = drawer.thread.join().unwrap();
        match drawer.sql {
            SNOWFLAKES => snowflakes.extend(ids),
            _ => numbers.extend(ids),
        }
    }
    assert_no_repeat(snowflakes);
    assert_no_repeat(numbers);
    assert_no_repeat(servers.iter().map(worker));
}

#[test]
fn coordinator_stopped_and_restarted_under_load() {
    let it = coordinator();
    ride_out(&address(&it), || it.stop(Stop::Fast), || it.start());
}

#[test]
fn coordinator_killed_under_load() {
    let it = coordinator();
    ride_out(&address(&it), || it.crash(), || it.start());
}

#[test]
fn coordinator_frozen_under_load() {
    let it = coordinator();
    ride_out(&address(&it), || it.freeze(), || it.thaw());
}

#[test]
fn coordinator_failed_over_under_load_is_found_through_a_multi_host_string() {
    let primary = coordinator();
    let standby = Server::builder().standby_of(&primary, "standby");
    primary.require_standby("standby");
    let hosts = format!("{},{}", standby.dir().display(), primary.dir().display());
    let address = format!(
        "{} host={hosts} target_session_attrs=read-write",
        address(&primary)
    );
    ride_out(&address, || primary.crash(), || standby.promote());
}

/// The role asks for commits that a crash may undo, and nothing else flushes them.
fn careless_coordinator() -> Server {
    let coordinator = coordinator_from(Server::builder().set("wal_writer_delay", "10s"));
    let careless = "ALTER ROLE member SET synchronous_commit = off";
    coordinator.connect().run(careless);
    coordinator
}

#[test]
fn lease_and_range_survive_a_crash_whatever_the_roles_synchronous_commit() {
    let coordinator = careless_coordinator();
    let server = with_order(member(&coordinator));
    server.connect().run(ORDER);
    let reserved = order_status(&mut server.connect(), "reserved_to");
    coordinator.crash();
    coordinator.start();
    assert!(order_status(&mut coordinator.connect(), "next_id") > reserved);

    server.set("distid.worker_id", "auto");
    let leased = worker(&server);
    coordinator.crash();
    server.crash();
    coordinator.start();
    let kept = "SELECT worker_id FROM worker_leases WHERE kind = 'lease'";
    assert_eq!(coordinator.connect().column::<i32>(kept), [leased]);
}

#[test]
fn coordinator_gives_nothing_that_its_synchronous_standby_lacks() {
    let coordinator = careless_coordinator();
    let standby = Server::builder().standby_of(&coordinator, "standby");
    coordinator.require_standby("standby");
    standby.stop(Stop::Fast);
    let drawing = with_order(member(&coordinator));
    impatient(&drawing).error(ORDER, "53000");
    coordinator.connect().wait_until(
        "SELECT EXISTS (SELECT FROM pg_stat_activity
                        WHERE usename = 'member' AND wait_event_type = 'Extension')",
    );
    impatient(&drawing).error(ORDER, "53000");

    let leasing = member(&coordinator).worker_id("auto").start();
    let call = Pending::waiting(&leasing, leasing.connect(), SNOWFLAKE, "Extension");
    // A commit whose wait is cancelled reports success, with a warning.
    let cancel = "SELECT bool_or(pg_cancel_backend(pid)) FROM pg_stat_activity
                  WHERE wait_event = 'SyncRep'";
    coordinator.connect().wait_until(cancel);
    await_outage(&leasing);
    assert!(call.comes_to_wait(&leasing, "Extension"));

    standby.start();
    call.id().unwrap();
    drawing.connect().run(ORDER);
}
