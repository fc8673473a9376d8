//! An HTTP API that serves a schema to anyone, as Supabase's does.

use support::*;

use crate::{ADMIN, findings, paste, restore, service};

const SHOP: &str = "
    CREATE EXTENSION IF NOT EXISTS pgcrypto;
    SELECT segment_create('ticket'), public_id_create('ord');
    CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next(), ticket bigint DEFAULT segment_next('ticket'));
    CREATE VIEW shown AS SELECT public_id('ord', id) FROM orders;
    INSERT INTO orders DEFAULT VALUES";
const SELL: &str = "INSERT INTO orders DEFAULT VALUES RETURNING ticket";
const SERVED: &str = "
    SELECT count(*) FROM distid_state.members(), pg_identify_object(classid, objid, 0) WHERE schema = 'public'";

/// What the API's session does for a caller who has not logged in.
fn anonymous(server: &Server) -> Client {
    let mut session = server.connect_as(DATABASE, "authenticator");
    session.run("SET ROLE anon");
    session
}

fn install_in(edition: Edition, schema: &str) -> String {
    match edition {
        Edition::Extension => {
            format!("CREATE SCHEMA IF NOT EXISTS {schema}; CREATE EXTENSION distid SCHEMA {schema}")
        }
        Edition::Portable => portable_sql_in(schema),
    }
}

/// Supabase, with the dump of a database that had distid in `public`.
fn restored(edition: Edition) -> (Server, Client) {
    let (source, mut admin) = service("rds", edition.builder());
    edition.install(&mut admin);
    admin.run(SHOP);
    let (target, mut admin) = service("supabase", edition.builder());
    restore(&source, &target, &[]);
    if edition == Edition::Portable {
        admin.run("SELECT snowflake_accept_copy()");
    }
    (target, admin)
}

fn is_not_installed_where_the_api_reaches(edition: Edition) {
    let (server, mut admin) = service("supabase", edition.builder());
    let (plain, way) = match edition {
        Edition::Extension => ("CREATE EXTENSION distid", "SCHEMA distid"),
        Edition::Portable => (portable_sql(), ":= 'distid'"),
    };
    assert_contains(admin.error(plain, "55000"), &["HTTP API", way]);

    let mut superuser = server.connect_to(DATABASE);
    let serve = "ALTER ROLE authenticator SET pgrst.db_schemas = 'public, ids'";
    superuser.run(serve);
    admin.error(&install_in(edition, "ids"), "55000");
    admin.run(&format!(
        "BEGIN; {}; ROLLBACK",
        install_in(edition, "distid")
    ));
    superuser.run("ALTER ROLE authenticator IN DATABASE shop SET pgrst.db_schemas = api");
    admin.run(&format!("BEGIN; {plain}; ROLLBACK"));
    superuser.run("ALTER ROLE authenticator IN DATABASE shop RESET ALL");
    superuser.run("REVOKE CONNECT ON DATABASE shop FROM PUBLIC");
    edition.install(&mut admin);
    admin.run("SELECT snowflake_next()");
}

fn layout_must_be_chosen_before_the_first_id(edition: Edition) {
    for layout in ["js53", "default"] {
        let (server, mut admin) = service("supabase", edition.builder());
        admin.run(&install_in(edition, "distid"));
        admin.run("CREATE TABLE orders (id bigint DEFAULT distid.snowflake_next())");
        let insert = "INSERT INTO orders DEFAULT VALUES RETURNING id";
        let refusal = match edition {
            Edition::Extension => anonymous(&server).error(insert, "55000"),
            Edition::Portable => admin.error("SELECT distid.distid_configure(7)", "55000"),
        };
        assert_contains(refusal, &["must be chosen", "'js53', with"]);
        match edition {
            Edition::Extension => {
                assert_contains(findings(&mut admin, "distid"), &["must be chosen"]);
                server.set("distid.layout", layout);
                server.restart();
            }
            Edition::Portable => admin.run(&format!(
                "SELECT distid.distid_configure(7, '{layout}'); SELECT distid.distid_configure(8)"
            )),
        }
        let id: i64 = anonymous(&server).one(insert);
        assert_eq!(id < 1 << 53, layout == "js53");
        let mut admin = server.connect_as(DATABASE, ADMIN);
        assert_eq!(findings(&mut admin, "distid"), "");
    }
}

fn restored_database_is_reported_and_moves_out_of_reach(edition: Edition) {
    let (server, mut admin) = restored(edition);
    let shown = admin.text("TABLE shown");
    admin.run("SELECT counter_create('invoice')");
    let found = findings(&mut admin, "public");
    let expected = [
        "error|schema public|An HTTP API",
        "error|public.orders.id|An HTTP API",
        "error|public.invoice|An HTTP API",
    ];
    assert_contains(&found, &expected);

    let mut superuser = server.connect_to(DATABASE);
    let mut remedies: Vec<_> = found.lines().collect();
    remedies.sort_by_key(|line| line.contains("move_extension"));
    paste(&mut superuser, &remedies.join("\n"));
    match edition {
        Edition::Extension => {
            let back = "SELECT distid_state.move_extension('public')";
            admin.pg_error(back, "42501");
            superuser.error(back, "55000");
            server.set("distid.layout", "default");
            server.restart();
        }
        Edition::Portable => {
            admin.run(&portable_sql_in("distid"));
            admin.error(&portable_sql_in("public"), "55000");
            admin.run("SELECT distid.distid_configure(layout => 'default')");
        }
    }
    let mut admin = server.connect_as(DATABASE, ADMIN);
    assert_eq!(findings(&mut admin, "distid"), "");
    assert_eq!(admin.text(SERVED), "0");
    assert_eq!(anonymous(&server).text("TABLE shown"), shown);
    assert!(anonymous(&server).one::<i64>(SELL) > 1);

    let mut copy = server.create_empty_database("copy", "UTF8");
    server.psql("copy", &server.tool("pg_dump").arg(DATABASE).succeeds());
    assert_eq!(copy.text("TABLE shown LIMIT 1"), shown);
}

fn grant_on_a_whole_schema_is_reported_with_its_remedy(edition: Edition) {
    let (server, mut owner) = edition.start();
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("GRANT EXECUTE ON FUNCTION segment_create TO app");
    assert_eq!(findings(&mut owner, "public"), "");
    for role in [APP, "PUBLIC"] {
        superuser.run(&format!(
            "GRANT ALL ON ALL FUNCTIONS IN SCHEMA public TO {role}"
        ));
        let found = findings(&mut owner, "public");
        assert_contains(&found, &[&format!("error|rights|Role {role} holds")]);
        paste(&mut superuser, &found);
        assert_eq!(findings(&mut owner, "public"), "");
        let mut app = server.connect_as(DATABASE, APP);
        app.pg_error("SELECT segment_create('own')", "42501");
        app.run("SELECT snowflake_next()");
    }
}

fn restore_under_default_privileges_opens_no_admin_function(edition: Edition) {
    let (server, mut admin) = restored(edition);
    let mut anonymous = anonymous(&server);
    for call in [
        "segment_drop('ticket')",
        "segment_create('own')",
        "public_id_drop('ord')",
        "snowflake_advance(1)",
        "distid_export()",
    ] {
        anonymous.pg_error(&format!("SELECT {call}"), "42501");
    }
    if edition == Edition::Portable {
        assert_contains(findings(&mut admin, "public"), &["Role anon holds"]);
        admin.run(portable_sql());
    }
    assert!(!findings(&mut admin, "public").contains("|rights|"));
}

fn only_keys_that_a_crash_would_lose_are_reported(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run("CREATE EXTENSION IF NOT EXISTS pgcrypto");
    owner.run("BEGIN; SELECT public_id_create('ord')");
    assert_eq!(findings(&mut owner, "public"), "");
    owner.run("ROLLBACK");
    assert_eq!(findings(&mut owner, "public"), "");

    owner.run("SELECT public_id_create('ord')");
    let shown = owner.text("SELECT public_id('ord', 1)");
    (server.connect_to(DATABASE)).run("ALTER TABLE distid_state.public_id_keys SET UNLOGGED");
    let found = findings(&mut owner, "public");
    assert_contains(&found, &["error|distid_state.public_id_keys|"]);
    paste(&mut owner, &found);
    assert_eq!(findings(&mut owner, "public"), "");
    assert_eq!(owner.text("SELECT public_id('ord', 1)"), shown);
}

in_both_editions!(
    only_keys_that_a_crash_would_lose_are_reported,
    is_not_installed_where_the_api_reaches,
    layout_must_be_chosen_before_the_first_id,
    restored_database_is_reported_and_moves_out_of_reach,
    grant_on_a_whole_schema_is_reported_with_its_remedy,
    restore_under_default_privileges_opens_no_admin_function,
);
