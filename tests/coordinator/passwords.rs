//! No part of a password shows in a view, an error or a log line of ours.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use support::{Redis, Run, Server, Sql, assert_contains, unprivileged};

use crate::fleet::*;

/// Each password below is made of these, so that a half that leaks is seen too.
const HALVES: [&str; 2] = ["hunter", "sesame"];

/// Tries each address in turn, and returns the errors that it gives.
fn errors_without_password(server: &Server, addresses: &[String]) -> Vec<String> {
    let mut leaks = Vec::new();
    let try_one = |address| {
        server.unset("distid.coordinator");
        let forgotten = "SELECT last_error IS NULL FROM coordinator_status";
        server.connect().wait_until(forgotten);
        let logged = server.log().len();
        server.set("distid.coordinator", address);
        let error = unavailable(server, ORDER, "The last attempt failed").to_string();
        let view = server.connect().text("TABLE coordinator_status");
        let log = server.log();
        // PostgreSQL itself logs each setting that a reload changes.
        let ours = log[logged..]
            .lines()
            .filter(|line| !line.contains("\" changed to \""));
        let leaky = |text: &&str| HALVES.iter().any(|half| text.contains(half));
        if let Some(text) = ours.chain([&*error, &view]).find(leaky) {
            leaks.push(format!("{address}\n  shows in: {text}"));
        }
        error
    };
    let errors = addresses.iter().map(try_one).collect();
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
    errors
}

/// A coordinator that asks for a password. Whatever host a broken string seems to name, or none,
/// the member's environment sends the attempt there.
fn guarded_fleet() -> (Server, Server) {
    let coordinator = coordinator_from(Server::builder().tcp());
    coordinator
        .connect()
        .run("ALTER ROLE member PASSWORD 'right'");
    let rules = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
    fs::write(coordinator.data_dir().join("pg_hba.conf"), rules).unwrap();
    coordinator.reload();
    let server = Server::builder()
        .preload()
        .env("PGHOSTADDR", "127.0.0.1")
        .env("PGPORT", &coordinator.port().to_string());
    (coordinator, with_order(server))
}

#[test]
fn wrong_postgresql_password_gives_a_clear_error_that_does_not_show_it() {
    let (coordinator, server) = guarded_fleet();
    let place = format!("127.0.0.1:{}/postgres", coordinator.port());
    let addresses = [
        "dbname=postgres user=member password=hunter-sesame".to_owned(),
        format!("postgresql://member:hunter-sesame@{place}"),
        format!("postgres://member@{place}?password=hunter-sesame"),
    ];
    for error in errors_without_password(&server, &addresses) {
        assert_contains(error, &["password authentication failed", "\"member\""]);
    }
    let right = format!("postgresql://member:right@{place}");
    server.set("distid.coordinator", right);
    server.connect().run(ORDER);
}

#[test]
fn malformed_connection_string_does_not_show_its_password() {
    let (coordinator, server) = guarded_fleet();
    let place = format!("127.0.0.1:{}/postgres", coordinator.port());
    let addresses = [
        "user=member password=hunter sesame".to_owned(),
        "user=member password=hunter sesame=1".to_owned(),
        "user=member password='hunter-sesame".to_owned(),
        "user=member password=hunter-sesame sslmode=perhaps".to_owned(),
        format!("postgresql://member:hunter@sesame@{place}"),
        format!("postgresql://member:hunter/sesame@{place}"),
        format!("postgresql://member:/hunter-sesame@{place}"),
        format!("postgresql://member:hunter%sesame@{place}"),
        format!("postgresql://member:hunter-sesame@{place}?colour=red"),
        format!("postgresql://member:hunter-sesame@[{place}"),
        format!("postgresql:/member:hunter-sesame@{place}"),
        format!("POSTGRESQL://member:hunter-sesame@{place}"),
        format!("jdbc:postgresql://{place}?password=hunter-sesame"),
        format!("redis:/:hunter-sesame@{place}"),
    ];
    errors_without_password(&server, &addresses);
}

#[test]
fn password_behind_a_wrong_separator_does_not_show_as_part_of_a_name() {
    let coordinator = coordinator();
    let server = with_order(Server::builder().preload());
    let addresses = [
        "user=member;password=hunter-sesame",
        "user=member,password=hunter-sesame",
        "user= password=hunter-sesame",
        "dbname=postgres;Password=hunter-sesame",
    ]
    .map(|slip| format!("{} {slip}", address(&coordinator)));
    errors_without_password(&server, &addresses);
}

#[test]
fn wrong_or_malformed_redis_url_does_not_show_its_password() {
    let redis = Redis::new(&["--requirepass", "right"]);
    let server = with_order(Server::builder().preload());
    let place = format!("127.0.0.1:{}", redis.port());
    let addresses = [
        format!("redis://:hunter-sesame@{place}"),
        format!("rediss://:hunter-sesame@{place}"),
        format!("valkeys://:hunter-sesame@{place}"),
        format!("valkey://:hunter-sesame@{place}"),
        format!("redis://:hunter-sesame@{place}?passfile=missing"),
        format!("redis://member:hunter-sesame@{place}"),
        format!("redis://:hunter@sesame@{place}"),
        format!("redis://:hunter/sesame@{place}"),
        format!("redis://member:hunter#sesame@{place}"),
        format!("redis://:hunter%ffsesame@{place}"),
        format!("redis://:hunter-sesame@{place}/first"),
        format!("redis://:hunter-sesame@{place}?protocol=resp3"),
        format!(
            "redis+unix://{}/none?pass=hunter-sesame",
            server.dir().display()
        ),
    ];
    let errors = errors_without_password(&server, &addresses);
    assert_contains(&errors[0], &["authentication failed"]);
    assert_contains(&errors[1], &["TLS is not supported"]);
    assert_contains(&errors[2], &["TLS is not supported"]);
}

#[test]
fn redis_password_comes_from_a_file_that_only_the_server_can_read() {
    let redis = Redis::new(&["--requirepass", "hunter @/%sesame"]);
    let server = with_order(Server::builder().set("distid.max_wait", "60s"));
    let passfile = server.dir().join("redis.pass");
    let addresses = [format!("{}/3?passfile={}", redis.url(), passfile.display())];
    let error = || errors_without_password(&server, &addresses).remove(0);
    let write = |password: &str, mode| {
        unprivileged("tee", server.dir())
            .arg(&passfile)
            .input(password)
            .succeeds();
        fs::set_permissions(&passfile, Permissions::from_mode(mode)).unwrap();
    };
    assert_contains(error(), &["redis.pass"]);
    write("hunter @/%sesame\n", 0o644);
    assert_contains(error(), &["redis.pass", "0600"]);
    write("hunter-sesame\n", 0o600);
    assert_contains(error(), &["authentication failed"]);

    // The file is read at each connection, so a new password needs no reload.
    write("hunter @/%sesame\n", 0o600);
    let mut session = server.connect();
    session.run("SELECT segment_advance('order', 41)");
    assert_eq!(session.one::<i64>(ORDER), 42);
    let shown = session.text("TABLE pg_settings; TABLE coordinator_status") + &server.log();
    assert!(!HALVES.iter().any(|half| shown.contains(half)));
}

#[test]
fn preloaded_setting_is_hidden_from_all_but_superusers_and_pg_read_all_settings() {
    let coordinator = coordinator();
    let address = format!("{} password=hunter-sesame", address(&coordinator));
    let server = member_at(&address).preload().start();
    server.connect().run("CREATE ROLE app LOGIN");
    let mut app = server.connect_as("postgres", "app");
    app.pg_error("SHOW distid.coordinator", "42501");
    assert!(!app.text("TABLE pg_settings").contains("hunter"));
    server.connect().run("GRANT pg_read_all_settings TO app");
    assert_eq!(app.text("SHOW distid.coordinator"), address);

    await_calls(&server, 1);
    let there = coordinator
        .connect()
        .text("TABLE worker_leases; TABLE pg_stat_activity");
    assert!(!(there + &coordinator.log() + &server.log()).contains("hunter"));
}

#[test]
fn password_that_any_role_could_read_is_never_used() {
    let (coordinator, redis) = (coordinator(), Redis::new(&["--requirepass", "hunter"]));
    let (plain, socket) = (address(&coordinator), coordinator.dir().display());
    let uri = format!(
        "postgresql:///postgres?user=member&host={socket}&port={}",
        coordinator.port()
    );
    let member = member_at(&format!("{plain} password = hunter")).no_preload();
    let server = with_order(member.worker_id("auto"));
    let refusal = server.connect().error(SNOWFLAKE, "55000");
    assert_contains(refusal, &["Change the password", "passfile"]);
    await_outage(&server);
    for address in [
        format!("{plain} sslpassword=hunter"),
        format!("{uri}&pass%77ord=hunter"),
        format!("redis://:hunter@127.0.0.1:{}", redis.port()),
    ] {
        server.set("distid.coordinator", address);
        let refusal = server.connect().error(ORDER, "55000").to_string();
        assert!(refusal.contains("holds a password") && !refusal.contains("hunter"));
    }
    assert_eq!(coordinator.connect().text("TABLE worker_leases"), "");

    server.set(
        "distid.coordinator",
        format!("{uri}&application_name=a:b@password"),
    );
    server.connect().run(&format!("{SNOWFLAKE}; {ORDER}"));
}
