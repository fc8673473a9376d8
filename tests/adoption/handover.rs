//! `distid_export` and `distid_import`, in each edition and between them.

use support::Edition::{Extension, Portable};
use support::*;

in_both_editions!(
    a_state_goes_to_either_edition,
    marks_only_rise_and_tags_keep_their_own_series,
    a_conflict_changes_nothing,
    a_damaged_foreign_or_oversized_state_changes_nothing,
);

const PAST: &str = r#"
    SELECT segment_create('tick''et "é"', 9007199254740993, 10, 3, 9107199254740993, description => 'a\b');
    SELECT segment_create('closed'), segment_revoke('closed', 'public'), segment_grant('closed', 'app');
    SELECT segment_create('unused'), segment_create('everywhere', global => true);
    SELECT setval('distid_global_tags.everywhere', 5000);
    SELECT public_id_create('order'), segment_next('closed'), snowflake_next()"#;
const TICKET: &str = r#"SELECT segment_next('tick''et "é"')"#;
const EXPORT: &str = "SELECT distid_export()";

fn import(state: &str) -> String {
    format!("SELECT * FROM distid_import($state${state}$state$)")
}

/// An owner's session in a database with a [`PAST`], and in an empty one of the same edition.
fn pair(edition: Edition) -> (Server, Client, Client) {
    let (server, mut old) = edition.start();
    old.run(PAST);
    let new = edition.create_database(&server, "new");
    (server, old, new)
}

fn a_state_goes_to_either_edition(edition: Edition) {
    let (server, mut old) = edition.start_with(Extension.builder());
    old.run(PAST);
    old.run("CREATE EXTENSION pgcrypto");
    let ticket: i64 = old.one(TICKET);
    let ahead = "SELECT snowflake_advance(snowflake_at(clock_timestamp() + '900 ms'))";
    old.run(ahead);
    let id: i64 = old.one("SELECT snowflake_next()");
    let state = old.text(EXPORT);
    assert!(!old.text("SELECT distid_export(false)").contains("order"));
    let mut app = server.connect_as(DATABASE, APP);
    app.pg_error("SELECT distid_export(false)", "42501");
    app.pg_error(&import(&state), "42501");

    for (name, target) in [("to_extension", Extension), ("to_portable", Portable)] {
        let mut new = target.create_database(&server, name);
        assert_eq!(
            new.text(&import(&state)),
            "prefix 'order'|created\ntag 'closed'|created\ntag 'everywhere'|created\n\
             tag 'tick''et \"é\"'|created\ntag 'unused'|created\nsnowflakes|raised"
        );
        assert_eq!(new.text(EXPORT), state);
        let again = format!("SELECT DISTINCT action FROM ({}) done", import(&state));
        assert_eq!(new.text(&again), "kept");

        assert!(new.one::<i64>("SELECT snowflake_next()") > id);
        let next: i64 = new.one(TICKET);
        assert!(next > ticket && (next - ticket) % 3 == 0);
        assert_eq!(new.text("SELECT segment_next('unused')"), "1");
        new.run("CREATE EXTENSION pgcrypto");
        let public = "SELECT public_id('order', 42)";
        assert_eq!(new.text(public), old.text(public));
        let closed = "SELECT segment_next('closed')";
        assert!(server.connect_as(name, APP).one::<i64>(closed) > 1);
        let mut other = server.connect_to(name);
        other.run("SET ROLE pg_monitor");
        other.error(closed, "42501");
    }
}

fn marks_only_rise_and_tags_keep_their_own_series(edition: Edition) {
    let (_server, mut old, mut new) = pair(edition);
    old.run("SELECT segment_create('low', step => 10), segment_create('high')");
    old.run("SELECT segment_next('low') FROM generate_series(1, 5); SELECT segment_next('high')");
    // In the extension, the draw reserves numbers on both sides of the state's mark.
    new.run("SELECT segment_create('low', start => 2, stride => 2), segment_create('high')");
    new.run("SELECT segment_next('low'), segment_advance('high', 50000)");
    new.run("SELECT segment_create('everywhere', global => true)");
    new.run("SELECT setval('distid_global_tags.everywhere', 6000)");

    let done = new.text(&import(&old.text(EXPORT)));
    assert_contains(done, &["tag 'high'|kept", "tag 'everywhere'|kept"]);
    let low: i64 = new.one("SELECT segment_next('low')");
    assert!(low > 5 && low % 2 == 0, "{low}");
    assert_eq!(new.text("SELECT segment_next('high')"), "50001");
    let global = "SELECT last_value FROM distid_global_tags.everywhere";
    assert_eq!(new.text(global), "6000");
}

fn a_conflict_changes_nothing(edition: Edition) {
    let (server, mut old, mut new) = pair(edition);
    old.run("SELECT segment_advance('closed', 500)");
    let state = old.text(EXPORT);
    let key = old.text("SELECT encode(key, 'hex') FROM distid_state.public_id_keys");
    let changed = |change: &str| {
        format!("SELECT distid_import(distid_state.with_checksum($${state}$$::jsonb || {change}))")
    };

    let empty = new.text(EXPORT);
    let layout = new.error(&changed(r#"'{"layout": "twitter"}'"#), "55000");
    assert_contains(layout, &["layout \"twitter\""]);
    let ahead = changed("jsonb_build_object('mark', snowflake_at(now() + '1 day')::text)");
    assert_contains(new.error(&ahead, "22023"), &["ahead of the clock"]);
    let many = "jsonb_build_object('tags', ARRAY(
        SELECT jsonb_build_object('tag', n::text) FROM generate_series(1, 20000) n))";
    assert_contains(new.error(&changed(many), "54000"), &["20000 tags"]);
    assert_eq!(new.text(EXPORT), empty);

    new.run(&format!(
        "SELECT public_id_create('order'), segment_create('everywhere'),
                segment_create('closed', max_id => 100), public_id_create('twin', '\\x{key}')"
    ));
    let before = new.text(EXPORT);
    let error = new.error(&import(&state), "55000").to_string();
    assert!(!error.contains(&key));
    let causes = [
        "'order' has another key",
        "'everywhere' is global in the state",
        "its max_id here is 100",
    ];
    assert_contains(error, &causes);
    assert_eq!(new.text(EXPORT), before);

    new.run("SELECT public_id_drop('order'), segment_drop('everywhere'), segment_drop('closed')");
    server.connect().run("ALTER ROLE app RENAME TO other");
    let causes = ["the key that 'twin' has", "CREATE ROLE app;"];
    assert_contains(new.error(&import(&state), "55000"), &causes);
}

fn a_damaged_foreign_or_oversized_state_changes_nothing(edition: Edition) {
    let (_server, mut old, mut new) = pair(edition);
    let state = format!("$${}$$::jsonb", old.text(EXPORT));
    let empty = new.text(EXPORT);
    for (value, code, cause) in [
        ("NULL", "22023", "NULL"),
        ("'[]'", "22023", "JSON array"),
        ("'{\"name\": \"x\"}'", "22023", "no format version"),
        ("to_jsonb(@::text)", "22023", "JSON string"),
        ("'{\"distid\": 1}'", "22023", "damaged"),
        ("@ - 'checksum'", "22023", "damaged"),
        ("@ #- '{tags,0}'", "22023", "damaged"),
        ("jsonb_set(@, '{tags,0,mark}', '\"0\"')", "22023", "damaged"),
        (
            "jsonb_set(@, '{tags}', ('[' || repeat('1e99999,', 20000) || '1]')::jsonb)",
            "22023",
            "damaged",
        ),
        ("jsonb_set(@, '{distid}', '2')", "0A000", "version is 2"),
        (
            "jsonb_set(@, '{layout}', to_jsonb(repeat('x', 17000000)))",
            "54000",
            "16 MB",
        ),
    ] {
        let call = format!("SELECT distid_import({})", value.replace('@', &state));
        assert_contains(new.error(&call, code), &[cause]);
    }
    assert_eq!(new.text(EXPORT), empty);
    new.error("SELECT distid_export(NULL)", "22023");
    new.run("SET default_transaction_isolation = 'repeatable read'");
    new.error(EXPORT, "25000");
}

#[test]
fn a_state_goes_between_encodings() {
    let server = Server::new();
    let mut old = server.create_encoded_database("latin", "LATIN1");
    old.run("SELECT segment_create('é'), segment_create('zz'), segment_create('a')");
    let done = server.connect().text(&import(&old.text(EXPORT)));
    assert_contains(done, &["tag 'é'|created"]);
}

#[test]
fn a_standby_exports_the_state_of_a_database_with_no_prefix() {
    let primary = Server::new();
    let standby = Server::builder().standby_of(&primary, "standby");
    let keys = "SELECT distid_export() -> 'keys'";
    assert_eq!(standby.connect().text(keys), "[]");
}
