//! What was closed stays closed, however a database is dumped and restored.

use support::{
    APP, Client, DATABASE, Edition, OWNER, Run, Server, Sql, assert_contains, in_both_editions,
    owned_database, portable_sql,
};

in_both_editions!(
    closed_tags_stay_closed_and_open_ones_open_under_each_option,
    dump_restores_where_its_owner_is_missing,
    record_of_a_closed_tag_ends_with_the_closing,
    tag_closed_by_hand_outlives_a_dump_and_is_reported,
    rights_from_the_restorers_default_privileges_are_reported_with_their_remedy,
);

const TAGS: &str = r#"
    SELECT segment_create('open'), segment_create('closed'), segment_create('订 "x"; --');
    SELECT segment_revoke(tag, 'public') FROM segment_status WHERE tag <> 'open'"#;
const FINDINGS: &str = "
    SELECT severity, problem FROM distid_state.exposure_findings()
    UNION ALL SELECT severity, problem FROM distid_state.server_problems() WHERE subject = 'rights'";

fn dump(server: &Server, database: &str) {
    let mut command = server.tool("pg_dump");
    command.args(["--format=custom", "--file=dump", database]);
    command.succeeds();
}

fn restore(server: &Server, role: &str, database: &str, options: &[&str]) {
    let mut command = server.tool("pg_restore");
    command.args(["--username", role, "--dbname", database, "--exit-on-error"]);
    command.args(options).arg("dump").succeeds();
}

#[track_caller]
fn assert_closed(app: &mut Client) {
    app.pg_error("SELECT segment_next('closed')", "42501");
    app.pg_error(r#"SELECT segment_next('订 "x"; --')"#, "42501");
}

/// Runs the remedy of each finding, as it is printed.
fn mend(session: &mut Client) {
    for remedy in session.column::<String>("SELECT remedy FROM distid_state.exposure_findings()") {
        session.run(remedy.split_once("Run: ").unwrap().1);
    }
}

fn closed_tags_stay_closed_and_open_ones_open_under_each_option(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(TAGS);
    dump(&server, DATABASE);
    for (database, role, options) in [
        ("a", OWNER, &["--no-acl"][..]),
        (
            "b",
            "postgres",
            &["--no-acl", "--no-owner", "--no-comments"],
        ),
        ("c", OWNER, &["--no-acl", "--no-owner", "--schema-only"]),
        ("d", "postgres", &["--no-owner", "--jobs=2"]),
    ] {
        let mut owner = owned_database(&server, database);
        restore(&server, role, database, options);
        let mut app = server.connect_as(database, APP);
        assert_closed(&mut app);
        if edition == Edition::Portable {
            server.connect_as(database, role).run(portable_sql());
        }
        assert_closed(&mut app);
        app.run("SELECT segment_next('open')");
        owner.run("SELECT segment_grant(tag, 'pg_database_owner') FROM segment_status");
        assert_closed(&mut app);
        owner.run("SELECT segment_next('closed'), segment_grant('closed', 'app')");
        app.run("SELECT segment_next('closed')");
        assert_eq!(owner.text(FINDINGS), "");
    }
}

fn dump_restores_where_its_owner_is_missing(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(TAGS);
    dump(&server, DATABASE);
    drop(owner);
    let mut admin = server.connect();
    admin.run("ALTER ROLE owner RENAME TO heir");
    admin.run("CREATE DATABASE copy OWNER heir");
    restore(&server, "heir", "copy", &["--no-owner"]);
    let mut app = server.connect_as("copy", APP);
    assert_closed(&mut app);
    server
        .connect_to("copy")
        .run("SELECT snowflake_accept_copy()");
    app.run("SELECT segment_next('open'), snowflake_next()");
    app.pg_error("SELECT segment_create('own')", "42501");
    let mut heir = server.connect_as("copy", "heir");
    heir.run("SELECT segment_next('closed')");
    assert_eq!(heir.text(FINDINGS), "");
}

fn record_of_a_closed_tag_ends_with_the_closing(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(
        "SELECT segment_create(tag), segment_revoke(tag, 'public')
         FROM unnest('{opened, dropped, remade, undone}'::text[]) tag;
         SELECT segment_grant('opened', 'public'), segment_drop('dropped');
         DROP SEQUENCE distid_tags.remade;
         SELECT segment_create('remade')",
    );
    owner.run("BEGIN; SELECT segment_grant('undone', 'public'); ROLLBACK");
    let records = "SELECT proname FROM pg_proc WHERE pronamespace = 'distid_tags'::regnamespace";
    assert_eq!(server.connect_to(DATABASE).text(records), "undone");
}

fn tag_closed_by_hand_outlives_a_dump_and_is_reported(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run("SELECT segment_create('closed'); REVOKE SELECT ON distid_tags.closed FROM PUBLIC");
    dump(&server, DATABASE);
    let mut owner = owned_database(&server, "copy");
    restore(&server, OWNER, "copy", &[]);
    let mut app = server.connect_as("copy", APP);
    app.error("SELECT segment_next('closed')", "42501");
    assert_contains(owner.text(FINDINGS), &["warning", "--no-acl"]);
    mend(&mut owner);
    assert_eq!(owner.text(FINDINGS), "");
}

fn rights_from_the_restorers_default_privileges_are_reported_with_their_remedy(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(&format!(
        "{TAGS}; SELECT public_id_create('ord'), segment_create('granted');
         SELECT segment_revoke('granted', 'public'), segment_grant('granted', 'app')"
    ));
    dump(&server, DATABASE);
    let mut owner = owned_database(&server, "copy");
    owner.run(
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app",
    );
    restore(&server, OWNER, "copy", &[]);
    owner.run("SELECT segment_grant(tag, 'pg_database_owner') FROM segment_status");
    assert_contains(owner.text(FINDINGS), &["error|Role app may change it"]);
    mend(&mut owner);
    assert_eq!(owner.text(FINDINGS), "");
    let mut app = server.connect_as("copy", APP);
    assert_closed(&mut app);
    app.run("SELECT segment_next('granted')");
    app.run("SELECT segment_next('open'), prefix FROM distid_state.public_id_keys");
    app.pg_error("SELECT setval('distid_tags.open', 1)", "42501");
    app.pg_error("SELECT setval('distid_state.mark', 1)", "42501");
    app.pg_error("SELECT key FROM distid_state.public_id_keys", "42501");
}

/// A call of each function that runs with its owner's rights and is not for everyone.
const RESERVED: [&str; 17] = [
    "distid_configure(8)",
    "distid_state.finish_draw('closed')",
    "distid_state.tag_status('distid_tags.closed'::regclass)",
    "public_id_create('cus')",
    "public_id_drop('ord')",
    "segment_advance('open', 5)",
    "segment_alter('open', step => 5)",
    "segment_create('own')",
    "segment_drop('open')",
    "segment_grant('closed', 'app')",
    "segment_reserve('closed', 5)",
    "segment_revoke('open', 'public')",
    "snowflake_accept_copy()",
    "snowflake_accept_layout()",
    "snowflake_advance(1)",
    "snowflake_reset_clock()",
    "snowflake_set_old_keys(1)",
];

#[test]
fn portable_admin_functions_refuse_a_role_that_a_restore_let_in() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run(&format!("{TAGS}; SELECT public_id_create('ord')"));
    // A new function of this kind needs the guard, and a place in the list.
    let admin_functions = owner.column::<String>(
        "SELECT proname::text FROM pg_proc
         WHERE prosecdef AND pronamespace = 'public'::regnamespace
           AND NOT has_function_privilege('public', oid, 'EXECUTE')",
    );
    for name in admin_functions {
        assert_contains(RESERVED.join(" "), &[&format!("{name}(")]);
    }
    dump(&server, DATABASE);

    let by_default = "ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO app";
    for (database, before, options) in [("a", "", &["--no-acl"][..]), ("b", by_default, &[])] {
        let mut owner = owned_database(&server, database);
        owner.run(before);
        restore(&server, OWNER, database, options);
        owner.run("GRANT USAGE ON SCHEMA distid_state, distid_tags, distid_global_tags TO app");
        let mut as_role = server.connect_to(database);
        as_role.run("SET ROLE app");
        let mut app = server.connect_as(database, APP);
        for call in RESERVED {
            app.error(&format!("SELECT {call}"), "42501");
            as_role.error(&format!("SELECT {call}"), "42501");
        }
        owner.run("SELECT snowflake_accept_copy()");
        app.run("SELECT segment_next('open'), snowflake_next()");
        owner.run("SELECT segment_create('more'), segment_next('closed')");
        assert_contains(owner.text(FINDINGS), &["error|The grants"]);

        owner.run(portable_sql());
        assert_eq!(owner.text(FINDINGS), "");
        owner.run("GRANT EXECUTE ON FUNCTION segment_create TO app");
        app.run("SELECT segment_create('own')");
        app.pg_error("SELECT segment_drop('own')", "42501");
    }
}

/// The owners of all that the portable edition has.
const OWNERS: &str = "
    SELECT proowner::regrole FROM pg_proc WHERE oid > 16383
    UNION SELECT relowner FROM pg_class WHERE oid > 16383
    UNION SELECT typowner FROM pg_type WHERE oid > 16383
    UNION SELECT nspowner FROM pg_namespace WHERE oid > 16383";

#[test]
fn superuser_installs_the_portable_edition_as_the_databases_owner() {
    let server = Edition::Portable.builder().start();
    let mut owner = owned_database(&server, DATABASE);
    let mut admin = server.connect_to(DATABASE);
    admin.run("BEGIN");
    Edition::Portable.install(&mut admin);
    assert_eq!(admin.text("SELECT current_user; COMMIT"), "postgres");
    admin.run(TAGS);
    assert_eq!(admin.text(OWNERS), OWNER);
    owner.run(portable_sql());

    // A restore cannot be refused, so the file takes back what that gave to the superuser.
    dump(&server, DATABASE);
    owned_database(&server, "copy");
    restore(&server, "postgres", "copy", &["--no-owner"]);
    let mut admin = server.connect_to("copy");
    assert_contains(admin.text(FINDINGS), &["error|", "superuser postgres"]);
    admin.run(portable_sql());
    assert_eq!(admin.text(OWNERS), OWNER);
    assert_eq!(admin.text(FINDINGS), "");
}
