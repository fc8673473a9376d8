//! The findings that depend on the server, and the queries of `docs/monitoring.md`, read from that page.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use support::*;

use crate::shop::*;

in_both_editions!(
    a_clock_that_went_back,
    a_default_with_a_worker_id_that_is_not_ours
);

/// A phrase of each alert on the page.
const ALERTS: [&str; 7] = [
    "distid_check()",
    "share_used >",
    "lead >",
    "clock_refusals >",
    "lease_until <",
    "WHERE refused",
    "wait_event_type =",
];

fn documented_alerts() -> Vec<String> {
    let page = fs::read_to_string(repository().join("docs/monitoring.md")).expect("read the page");
    let blocks = page
        .split("```")
        .filter_map(|block| block.strip_prefix("sql\n"));
    blocks
        .filter(|sql| sql.starts_with("SELECT"))
        .map(Into::into)
        .collect()
}

/// Whether the page's alert with this phrase gives `pg_monitor` a row.
fn fires(server: &Server, phrase: &str) -> bool {
    assert!(ALERTS.contains(&phrase));
    let alert = documented_alerts()
        .into_iter()
        .find(|sql| sql.contains(phrase));
    let rows = monitor(server).text(&alert.expect("the alert"));
    !rows.is_empty()
}

/// Waits for a finding of this severity that mentions `part`.
#[track_caller]
fn await_finding(server: &Server, severity: &str, part: &str) {
    let mut session = monitor(server);
    let names = |line: &str| line.starts_with(severity) && line.contains(part);
    eventually(&format!("a finding of {severity}: {part}"), || {
        session
            .text("SELECT * FROM distid_check()")
            .lines()
            .any(names)
    });
}

fn extension_on(builder: Builder) -> (Server, Client) {
    shop_of(Edition::Extension, builder.no_extension())
}

fn member_of(coordinator: &Server) -> Builder {
    Server::builder()
        .set("distid.coordinator", coordinator.conninfo(DATABASE))
        .set("distid.lease_time", "1s")
        .set("distid.max_wait", "60s")
}

#[test]
fn every_alert_is_known_here_and_silent_on_a_healthy_server() {
    assert_eq!(documented_alerts().len(), ALERTS.len());
    let (server, mut owner) =
        shop("CREATE TABLE orders (id serial, s bigint DEFAULT snowflake_next())");
    owner.run(INSERT);
    for phrase in ALERTS {
        assert!(!fires(&server, phrase), "{phrase}");
    }
    owner.run("SELECT setval('orders_id_seq', 1200000000)");
    assert!(fires(&server, "share_used >"));
}

fn a_clock_that_went_back(edition: Edition) {
    let (server, mut owner) = shop_of(edition, edition.builder().fake_clock());
    owner.run("SELECT snowflake_next()");
    server.set_clock(-3600.0);
    assert_findings(&mut monitor(&server), &["error|snowflakes|"]);
    assert!(fires(&server, "distid_check()") && fires(&server, "lead >"));
    owner.error("SELECT snowflake_next()", "58000");
    assert_eq!(
        fires(&server, "clock_refusals >"),
        edition == Edition::Extension
    );
}

#[test]
fn a_session_that_waits_for_the_clock() {
    let builder = Server::builder()
        .fake_clock()
        .set("distid.max_wait", "5min");
    let (server, mut owner) = extension_on(builder);
    owner.run("SELECT snowflake_next()");
    server.set_clock(-120.0);
    let call = Pending::waiting(&server, owner, "SELECT snowflake_next()", "Extension");
    eventually("the alert fires", || fires(&server, "wait_event_type ="));
    server.set_clock(1.0);
    call.id().expect("an ID");
}

#[test]
fn a_missing_worker_id_is_an_error_and_blocks_a_migration() {
    let (server, mut owner) = extension_on(Server::builder());
    owner.run("CREATE TABLE orders (id serial)");
    for (value, cause) in [("", "worker"), ("env:NO_SUCH_VARIABLE", "NO_SUCH_VARIABLE")] {
        server.set("distid.worker_id", value);
        await_finding(&server, "error", cause);
        let mut owner = server.connect_as(DATABASE, OWNER);
        assert_contains(owner.text(FINDINGS), &["Blocked", cause]);
        owner.error("SELECT snowflake_next()", "55000");
    }
}

#[test]
fn the_remedies_for_settings_can_be_pasted_into_psql() {
    let (server, mut owner) = extension_on(Server::builder().unset("distid.worker_id"));
    let remedy = |owner: &mut Client| owner.text("SELECT remedy FROM distid_check()");
    let healthy = "SELECT NOT EXISTS (SELECT FROM distid_check())";
    server.psql(DATABASE, &statements(&remedy(&mut owner)));
    owner.wait_until(healthy);
    owner.run("SELECT snowflake_next()");

    server.set("distid.layout", "twitter");
    await_finding(&server, "warning", "distid.layout");
    server.psql(DATABASE, &statements(&remedy(&mut owner)));
    owner.wait_until(healthy);

    server.psql(DATABASE, "LOAD 'distid'; ALTER SYSTEM RESET distid.layout;");
    server.restart();
    let remedy = remedy(&mut server.connect_as(DATABASE, OWNER));
    let (sql, _) = remedy.split_once(" and restart").expect("a statement");
    server.psql(DATABASE, sql.trim_start_matches("Run "));
    server.restart();
    assert_findings(&mut monitor(&server), &[]);
}

#[test]
fn a_changed_layout() {
    let (server, mut owner) = extension_on(Server::builder());
    owner.run("SELECT snowflake_next()");
    server.set("distid.layout", "twitter");
    await_finding(&server, "warning", "distid.layout");
    server.restart();
    await_finding(&server, "error", "twitter");
    let mut owner = server.connect_as(DATABASE, OWNER);
    owner.run("SELECT snowflake_accept_layout()");
    assert_findings(&mut owner, &[]);

    let (server, mut owner) = shop_of(Edition::Portable, Edition::Portable.builder());
    owner.run("CREATE TABLE orders (id serial); SELECT snowflake_next()");
    owner.run("SELECT distid_configure(7, 'twitter')");
    await_finding(&server, "error", "twitter");
    assert_contains(owner.text(FINDINGS), &["Blocked", "twitter"]);
}

fn a_default_with_a_worker_id_that_is_not_ours(edition: Edition) {
    let (server, mut owner) = shop_of(edition, edition.builder());
    owner.run("CREATE TABLE orders (id bigint DEFAULT snowflake_next(101), own bigint DEFAULT snowflake_next(7))");
    assert_findings(&mut owner, &["error|public.orders.id|"]);
    // This is also how the old server looks in the middle of a shard's move.
    let remedy = owner.text("SELECT remedy FROM distid_check()");
    assert!(remedy.starts_with("Write to the"), "{remedy}");
    assert_eq!(owner.error(INSERT, "22023").hint(), Some(&*remedy));
    match edition == Edition::Extension {
        true => server.set("distid.shard_ids", "100-163"),
        false => owner.run("SELECT distid_configure(7, shard_ids => '100-163')"),
    }
    assert_findings(&mut monitor(&server), &[]);
    server.connect_as(DATABASE, OWNER).run(INSERT);
}

#[test]
fn a_mark_file_that_cannot_be_written() {
    let (server, mut owner) = shop("");
    let [file, draft] = ["distid.mark", "distid.mark.new"].map(|it| server.data_dir().join(it));
    let unwritable = ["error|snowflakes|Could not write file \"distid.mark\""];
    assert_findings(&mut owner, &[]);
    assert!(!file.exists() && !draft.exists());

    // As on a full disk, no new file can be written.
    fs::create_dir(&draft).unwrap();
    assert_findings(&mut monitor(&server), &unwritable);
    owner.error("SELECT snowflake_next()", "58030");
    fs::remove_dir(&draft).unwrap();
    assert_findings(&mut owner, &[]);
    owner.run("SELECT snowflake_next()");

    // From now on it is written in place, for as long as that works.
    fs::create_dir(&draft).unwrap();
    assert_findings(&mut owner, &[]);
    fs::set_permissions(file, Permissions::from_mode(0o400)).unwrap();
    assert_findings(&mut owner, &unwritable);
}

#[test]
fn more_tags_than_stay_live() {
    let (server, mut owner) = extension_on(Server::builder().set("distid.max_live_tags", 16));
    owner.run("SELECT segment_create('t' || n) FROM generate_series(1, 64) n");
    for _ in 0..3 {
        owner.run("SELECT segment_next('t' || n) FROM generate_series(1, 64) n");
    }
    await_finding(&server, "warning", "max_live_tags");
}

#[test]
fn a_global_tag_with_no_coordinator() {
    let (server, _owner) = shop("SELECT segment_create('order', global => true)");
    await_finding(&server, "error", "coordinator");
}

#[test]
fn a_bad_uuid_node() {
    let (server, mut owner) = extension_on(Server::builder().set("distid.uuid_node", "nonsense"));
    assert_findings(&mut monitor(&server), &["error|distid.uuid_node|"]);
    assert!(owner.batch_execute("SELECT uuid_v1()").is_err());
}

#[test]
fn a_password_that_any_role_could_read() {
    let (coordinator, _) = shop("");
    let address = format!("{} password=sesame", coordinator.conninfo(DATABASE));
    let (server, mut owner) = extension_on(
        Server::builder()
            .no_preload()
            .set("distid.coordinator", address),
    );
    await_finding(&server, "warning", "holds a password");
    assert!(
        !owner
            .text("SELECT * FROM distid_check()")
            .contains("sesame")
    );
}

#[test]
fn an_unreachable_coordinator_and_the_lease_that_ends() {
    let (coordinator, _) = shop("");
    let member = member_of(&coordinator)
        .worker_id("auto")
        .set("distid.lease_time", "100s");
    let (server, mut owner) = extension_on(member);
    owner.run("SELECT snowflake_next()");
    assert_findings(&mut owner, &[]);
    coordinator.stop(Stop::Fast);
    await_finding(&server, "warning", "coordinator");
    assert!(fires(&server, "lease_until <"));
}

#[test]
fn two_servers_with_one_worker_id() {
    let (coordinator, _) = shop("");
    let start = || {
        let (server, mut owner) = extension_on(member_of(&coordinator));
        _ = owner.batch_execute("SELECT snowflake_next()");
        server
    };
    let _first = start();
    monitor(&coordinator).wait_until("SELECT EXISTS (TABLE worker_leases)");
    let second = start();
    eventually("the alert fires", || fires(&coordinator, "WHERE refused"));
    await_finding(&second, "error", "ID 7 is in use");
}
