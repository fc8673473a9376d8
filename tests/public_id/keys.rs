//! Creating and dropping prefixes, and who can see their keys.

use support::postgres::NoTls;
use support::{APP, Edition, Sql, assert_contains, in_both_editions};

use crate::{KEY, ONE, app, start};

in_both_editions!(
    bad_prefixes_and_keys_are_refused_and_no_message_shows_a_key,
    an_open_session_sees_a_prefix_as_its_snapshot_does,
    a_key_that_was_rolled_back_is_not_used_again,
    no_other_role_reads_or_changes_a_key_whatever_the_default_privileges_are,
    printed_plans_do_not_show_the_key,
    a_cleaner_that_truncates_every_table_destroys_no_key,
);

const ENCODE: &str = "SELECT public_id('ord', 1)";

fn bad_prefixes_and_keys_are_refused_and_no_message_shows_a_key(edition: Edition) {
    let (_server, mut owner) = start(edition);
    for prefix in [
        "NULL",
        "''",
        "'Ord'",
        "'ord_'",
        "'_o'",
        "'o1'",
        "'é'",
        r"E'o\n'",
        "repeat('o', 64)",
    ] {
        owner.error(&format!("SELECT public_id_create({prefix})"), "22023");
    }
    owner.error("SELECT public_id_drop('cus')", "42704");
    owner.error("SELECT public_id_drop(NULL)", "22023");
    owner.run(&format!(
        r"INSERT INTO distid_state.public_id_keys VALUES ('cut', '\x{KEY}00')"
    ));
    for (call, sqlstate) in [
        (format!("public_id_create('cus', '{KEY}')"), "22023"),
        (format!(r"public_id_create('cus', '\x{KEY}00')"), "22023"),
        (format!(r"public_id_create('twin', '\x{KEY}')"), "22023"),
        (format!(r"public_id_create('Cus', '\x{KEY}')"), "22023"),
        (
            format!(r"public_id_create('ord', '\x{}ff')", &KEY[..30]),
            "42710",
        ),
        ("public_id('cut', 1)".into(), "55000"),
    ] {
        let error = format!("{:?}", owner.error(&format!("SELECT {call}"), sqlstate));
        assert!(!error.contains(&KEY[..16]), "{error}");
    }
    assert_eq!(owner.text(ENCODE), ONE);
}

fn an_open_session_sees_a_prefix_as_its_snapshot_does(edition: Edition) {
    let (server, mut owner) = start(edition);
    let renew = "SELECT public_id_drop('ord'), public_id_create('ord')";
    let mut app = app(&server);
    app.run("PREPARE encode AS SELECT public_id('ord', 1); BEGIN");
    assert_eq!(app.text("EXECUTE encode"), ONE);
    owner.run(renew);
    let second = owner.text(ENCODE);
    assert_ne!(second, ONE);
    assert_eq!(app.text("EXECUTE encode"), second);

    app.run("COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    owner.run(renew);
    assert_ne!(owner.text(ENCODE), second, "two random keys differ");
    assert_eq!(app.text("EXECUTE encode"), second);
    app.run("COMMIT");

    // A drop that was already running when the session last looked.
    owner.run("BEGIN; SELECT public_id_drop('ord')");
    app.run("CREATE TEMP TABLE later ()");
    app.run("BEGIN; EXECUTE encode");
    owner.run("COMMIT");
    app.error("EXECUTE encode", "42704");
}

fn a_key_that_was_rolled_back_is_not_used_again(edition: Edition) {
    let (_server, mut owner) = start(edition);
    for (begin, undo) in [
        ("BEGIN", "ROLLBACK"),
        ("BEGIN; SAVEPOINT s", "ROLLBACK TO s"),
    ] {
        owner.run(begin);
        assert_eq!(owner.text(ENCODE), ONE);
        owner.run("SELECT public_id_drop('ord'), public_id_create('ord')");
        assert_ne!(owner.text(ENCODE), ONE);
        owner.run(undo);
        assert_eq!(owner.text(ENCODE), ONE);
    }
}

fn no_other_role_reads_or_changes_a_key_whatever_the_default_privileges_are(edition: Edition) {
    let (server, _) = start(edition);
    server.connect().run("GRANT pg_monitor TO app");
    server.connect_to("template1").run(
        "ALTER DEFAULT PRIVILEGES FOR ROLE postgres, owner GRANT ALL ON TABLES TO app;
         ALTER DEFAULT PRIVILEGES FOR ROLE postgres, owner GRANT ALL ON FUNCTIONS TO app",
    );
    let mut owner = crate::install(&server, edition, "granting");
    assert_eq!(owner.text("SELECT count(*) FROM pg_default_acl"), "4");
    owner.run("SELECT public_id_create('ord')");
    server
        .connect_to("granting")
        .run("ANALYZE distid_state.public_id_keys");

    let mut app = server.connect_as("granting", APP);
    for sql in [
        "SELECT key FROM distid_state.public_id_keys",
        "DELETE FROM distid_state.public_id_keys",
        "INSERT INTO distid_state.public_id_keys VALUES ('cus', '')",
        "SELECT public_id_create('cus')",
        "SELECT public_id_drop('ord')",
        match edition {
            Edition::Extension => "SELECT distid_state.dumped_key('ord')",
            Edition::Portable => "SELECT distid_state.public_id_cipher('encrypt', 'ord', '')",
        },
    ] {
        app.pg_error(sql, "42501");
    }
    let statistics = "SELECT attname FROM pg_stats WHERE tablename = 'public_id_keys'";
    assert_eq!(app.text(statistics), "prefix");
    assert_eq!(
        app.text("SELECT prefix FROM distid_state.public_id_keys"),
        "ord"
    );
}

fn printed_plans_do_not_show_the_key(edition: Edition) {
    let (server, _) = start(edition);
    let (sender, printed) = std::sync::mpsc::channel();
    let mut config = server.config("shop", "app");
    config.notice_callback(move |notice| sender.send(notice.to_string()).unwrap());
    let mut app = config.connect(NoTls).unwrap();
    app.run(
        "SET client_min_messages = log; SET debug_print_plan = on; SET debug_pretty_print = off",
    );
    app.run(&format!("{ENCODE}, public_id_decode('ord', '{ONE}')"));
    let printed = printed.try_iter().collect::<String>().replace('\n', " ");
    // A plan has each constant's bytes in decimal.
    assert_contains(&printed, &["111 114 100"]);
    assert!(!printed.contains("4 5 6 7 8 9 10 11 12"));
}

#[test]
fn the_extensions_owner_can_attach_no_code_to_the_keys() {
    let (_server, mut owner) = Edition::Extension.start();
    owner.run("SELECT public_id_create('ord')");
    owner.run("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'");
    for sql in [
        "CREATE TRIGGER t BEFORE INSERT ON distid_state.public_id_keys EXECUTE FUNCTION f()",
        "CREATE RULE r AS ON INSERT TO distid_state.public_id_keys DO ALSO SELECT 1",
        "CREATE INDEX ON distid_state.public_id_keys (length(key))",
        "CREATE TABLE child () INHERITS (distid_state.public_id_keys)",
        "CREATE TABLE t (prefix text REFERENCES distid_state.public_id_keys ON DELETE CASCADE)",
    ] {
        owner.pg_error(sql, "42501");
    }
}

fn a_cleaner_that_truncates_every_table_destroys_no_key(edition: Edition) {
    let (server, mut owner) = start(edition);
    let truncate = "TRUNCATE distid_state.public_id_keys";
    for session in [&mut owner, &mut server.connect_to("shop")] {
        assert_contains(session.error(truncate, "55000"), &["skip the schema"]);
    }
    assert_eq!(owner.text(ENCODE), ONE);
    owner.run(&format!("SELECT public_id_drop('ord'); {truncate}"));
}
