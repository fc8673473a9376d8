//! The background worker and its connection: rights, TLS, and what must not wait for it.

use std::fs;
use std::time::Instant;

use support::{DEADLINE, Run, Server, Sql, Stop, assert_contains, draw, unprivileged};

use crate::fleet::*;

const CONNECTIONS: &str = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'distid'";

#[test]
fn one_connection_serves_all_sessions_from_when_the_coordinator_is_set() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator).unset("distid.coordinator"));
    server.connect().run(SNOWFLAKE);
    let status = "TABLE coordinator_status";
    assert_eq!(server.connect().text(status), "|f|||||");

    server.set("distid.coordinator", address(&coordinator));
    let sessions = (0..4).map(|_| server.connect());
    draw::<i64>(sessions, "segment_next('order')", 5000);
    let mut watcher = coordinator.connect();
    assert_eq!(watcher.text(CONNECTIONS), "1");

    server.unset("distid.coordinator");
    watcher.wait_until(&format!("SELECT ({CONNECTIONS}) = 0"));
    assert_eq!(server.connect().text(status), "|f|||||");
}

#[test]
fn role_needs_the_documented_grant_and_gains_nothing_else_by_it() {
    let coordinator = Server::new();
    let mut admin = coordinator.connect();
    admin.run("CREATE ROLE member LOGIN; SELECT segment_create('order')");
    let server = with_order(member(&coordinator).worker_id("auto"));
    for call in [SNOWFLAKE, ORDER] {
        let error = unavailable(&server, call, "permission denied");
        assert_contains(error, &["EXECUTE", "distid_coordinator"]);
    }

    admin.run(GRANT);
    server.connect().run(
        "SELECT snowflake_next(), segment_next('order'), segment_advance('order', 5000),
                segment_reserve('order', 5)",
    );
    let mut role = coordinator.connect_as("postgres", "member");
    for forbidden in [
        "DELETE FROM distid_state.leases",
        "DELETE FROM distid_state.claims",
        "SELECT setval('distid_tags.order', 1)",
        "SELECT segment_drop('order')",
        "TABLE worker_leases",
    ] {
        role.pg_error(forbidden, "42501");
    }
    admin.run("GRANT pg_monitor TO member");
    assert_eq!(role.text("SELECT worker_id FROM worker_leases"), "512");
}

#[test]
fn coordinator_without_our_version_of_the_calls_is_named_as_such() {
    let coordinator = coordinator();
    let rename = |from, to| {
        let sql = format!("ALTER FUNCTION distid_coordinator.take_{from} RENAME TO take_{to}");
        coordinator.connect().run(&sql);
    };
    rename("v1", "v2");
    let server = with_order(member(&coordinator));
    unavailable(&server, ORDER, "version 1 of the calls");
    rename("v2", "v1");
    server.connect().run(ORDER);
}

#[test]
fn passfile_and_verified_tls_reach_the_coordinator() {
    let coordinator = coordinator_from(Server::builder().tcp());
    let data = coordinator.data_dir();
    unprivileged("openssl", &data)
        .args([
            "req",
            "-x509",
            "-nodes",
            "-days",
            "2",
            "-subj",
            "/CN=127.0.0.1",
        ])
        .args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"])
        .args(["-keyout", "server.key", "-out", "server.crt"])
        .succeeds();
    coordinator
        .connect()
        .run("ALTER ROLE member PASSWORD 'sesame'");
    let rules = "local all all trust\nhostssl all member 127.0.0.1/32 scram-sha-256\n";
    fs::write(data.join("pg_hba.conf"), rules).unwrap();
    coordinator.set("ssl", "on");

    let (port, dir) = (coordinator.port(), coordinator.dir().display());
    let address = format!(
        "host=127.0.0.1 port={port} dbname=postgres user=member passfile={dir}/passfile \
         sslmode=verify-full sslrootcert={dir}/data/server.crt"
    );
    let server = with_order(member_at(&address).worker_id("auto"));
    unavailable(&server, ORDER, "no password supplied");
    unprivileged("sh", coordinator.dir())
        .args(["-c", "umask 077 && cat > passfile"])
        .input("127.0.0.1:*:postgres:member:sesame\n")
        .succeeds();
    server
        .connect()
        .run("SELECT snowflake_next(), segment_next('order')");
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                     WHERE usename = 'member'";
    assert_eq!(coordinator.connect().text(encrypted), "t");

    server.stop(Stop::Fast);
    assert!(!server.log().contains("terminated by signal"));
}

#[test]
fn reconnection_backs_off_and_an_outage_takes_one_log_line() {
    let coordinator = coordinator();
    coordinator.connect().run("ALTER ROLE member NOLOGIN");
    let began = Instant::now();
    let server = with_order(member(&coordinator));
    let mut session = server.connect();
    session.run("SET distid.max_wait = '3s'");
    session.error(ORDER, "53000");
    server.wait_for_log("distid cannot reach");
    let attempts = coordinator.log().matches("not permitted to log in").count();
    let most = 6 + began.elapsed().as_secs() as usize;
    assert!((1..=most).contains(&attempts), "{attempts} attempts");
    assert_eq!(server.log().matches("distid cannot reach").count(), 1);

    coordinator.connect().run("ALTER ROLE member LOGIN");
    server.connect().run(ORDER);
    server.wait_for_log("distid has reached the coordinator again");
}

/// A member with a lease, whose worker is in an attempt to connect that will not end.
fn stuck_member(coordinator: &Server) -> Server {
    let server = member(coordinator).worker_id("auto");
    let server = with_order(server.set("distid.lease_time", "10min"));
    server.connect().run(SNOWFLAKE);
    coordinator.freeze();
    let patient = format!("{} connect_timeout=600", address(coordinator));
    server.set("distid.coordinator", patient);
    let mut session = server.connect();
    session.run("SET distid.max_wait = '500ms'");
    session.error(ORDER, "53000");
    server
}

/// The worker would give its attempt up after a minute.
#[track_caller]
fn assert_does_not_wait(action: impl FnOnce()) {
    let began = Instant::now();
    action();
    assert!(began.elapsed() < DEADLINE / 2);
}

#[test]
fn shutdown_does_not_wait_for_a_frozen_coordinator() {
    let coordinator = coordinator();
    for mode in [Stop::Smart, Stop::Fast] {
        let server = stuck_member(&coordinator);
        assert_does_not_wait(|| server.stop(mode));
        assert_contains(server.log(), &["database system is shut down"]);
        coordinator.thaw();
    }
}

#[test]
fn drop_database_succeeds_with_the_background_worker_running() {
    let coordinator = coordinator();
    let server = stuck_member(&coordinator);
    server.create_database("shop").run(SNOWFLAKE);
    let mut session = server.connect_to("template1");
    for database in ["shop", "postgres"] {
        assert_does_not_wait(|| session.run(&format!("DROP DATABASE {database}")));
    }
}

/// A member whose coordinator is its own database `hub`.
fn own_coordinator(lease_time: &str) -> Server {
    let server = Server::builder().worker_id("auto");
    let server = with_order(
        server
            .set("distid.lease_time", lease_time)
            .set("distid.max_wait", "60s"),
    );
    prepare_coordinator(&mut server.create_database("hub"));
    server.set(
        "distid.coordinator",
        format!("{} dbname=hub", address(&server)),
    );
    assert_eq!(worker(&server), 512);
    assert_eq!(server.connect().one::<i64>(ORDER), 1);
    server
}

#[test]
fn coordinator_on_the_same_server_holds_up_no_smart_shutdown() {
    let server = own_coordinator("1s");
    assert_does_not_wait(|| server.stop(Stop::Smart));
    server.start();
    assert!(server.connect().one::<i64>(ORDER) > 1000);
}

#[test]
fn coordinator_on_the_same_server_holds_up_no_drop_database() {
    let server = own_coordinator("10min");
    server.connect().run("DROP DATABASE hub");
    let reserve = "SELECT segment_reserve('order', 1)";
    unavailable(&server, reserve, "\"hub\" does not exist");
}
