//! Who may manage tags, and who may write marks.

use support::{Client, Server, Sql};

use crate::{NEXT, create, next, with_tag};

const ADMIN_CALLS: [&str; 5] = [
    "SELECT segment_create('own')",
    "SELECT segment_advance('own', 10)",
    "SELECT segment_reserve('own', 10)",
    "SELECT segment_alter('own', stride => 2, description => 'mine')",
    "SELECT segment_drop('own')",
];

fn granted_role(server: &Server) -> Client {
    server.connect().run(
        "CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA public TO app;
         GRANT EXECUTE ON FUNCTION segment_create, segment_alter, segment_drop, segment_advance,
             segment_reserve TO app",
    );
    server.connect_as("postgres", "app")
}

/// The tag and the marks can be read, and in no way written.
fn assert_cannot_write_marks(app: &mut Client) {
    for mark in [
        "distid_tags.order",
        "distid_state.mark",
        "distid_state.layout_epoch",
        "distid_state.layout_bits",
    ] {
        app.run(&format!("SELECT last_value FROM {mark}"));
        for write in [
            format!("SELECT setval('{mark}', 1)"),
            format!("SELECT nextval('{mark}')"),
            format!("ALTER SEQUENCE {mark} RESTART"),
            format!("DROP SEQUENCE {mark}"),
        ] {
            app.pg_error(&write, "42501");
        }
    }
}

#[test]
fn drawing_needs_no_grant_and_managing_does() {
    let (server, mut admin) = with_tag("");
    admin.run("CREATE ROLE app LOGIN");
    let mut app = server.connect_as("postgres", "app");
    assert_eq!(app.text(&format!("{NEXT}, current_user")), "1|app");
    for call in ADMIN_CALLS.into_iter().chain(["TABLE segment_status"]) {
        app.pg_error(call, "42501");
    }
    assert_cannot_write_marks(&mut app);
    admin.run("GRANT pg_monitor TO app");
    assert_eq!(app.text("SELECT next_id FROM segment_status"), "2");
}

#[test]
fn granted_role_manages_tags_but_owns_none() {
    let server = Server::new();
    let mut app = granted_role(&server);
    ADMIN_CALLS.iter().for_each(|call| app.run(call));
    create(&mut app, "");
    assert_eq!(next(&mut app), 1);
    assert_cannot_write_marks(&mut app);
    app.pg_error("CREATE SEQUENCE distid_tags.own", "42501");
}

#[test]
fn admin_functions_reach_no_other_sequence() {
    let server = Server::new();
    let mut admin = server.connect();
    admin.run("CREATE SEQUENCE payroll START 7");
    let oid = admin.text("SELECT 'payroll'::regclass::oid");
    let mut app = granted_role(&server);
    app.run("SET search_path = public, distid_state");
    for name in [
        "payroll",
        "public.payroll",
        &oid,
        "mark",
        "distid_state.mark",
    ] {
        for call in &ADMIN_CALLS[1..] {
            app.error(&call.replace("own", name), "42704");
        }
        for call in ADMIN_CALLS {
            app.run(&call.replace("own", name));
        }
    }
    let untouched = "SELECT last_value, is_called FROM payroll
                     UNION ALL SELECT last_value, is_called FROM distid_state.mark";
    assert_eq!(admin.text(untouched), "7|f\n0|f");
}

#[test]
fn admin_functions_ignore_the_callers_search_path() {
    let server = Server::new();
    let mut app = granted_role(&server);
    app.run(
        "CREATE FUNCTION format(text, text, text) RETURNS text
         LANGUAGE plpgsql AS $$ BEGIN RAISE 'the caller''s function ran'; END $$;
         CREATE TEMP TABLE pg_sequence (); CREATE TEMP TABLE pg_class ();
         CREATE TEMP SEQUENCE own START 500;
         SET search_path = pg_temp, public, pg_catalog",
    );
    ADMIN_CALLS[..4].iter().for_each(|call| app.run(call));
    assert_eq!(app.text("SELECT segment_next('own')"), "21");
    app.run(ADMIN_CALLS[4]);
    assert_eq!(app.text("SELECT nextval('own')"), "500");
}

/// A role that the creator's default privileges give all rights on these kinds of object.
fn favoured_role(kinds: &[&str]) -> (Server, Client) {
    let server = Server::builder().no_extension().start();
    let mut admin = server.connect();
    admin.run("CREATE ROLE app LOGIN");
    for kind in kinds {
        admin.run(&format!(
            "ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO PUBLIC;
             ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO app WITH GRANT OPTION"
        ));
    }
    admin.run("CREATE EXTENSION distid");
    create(&mut admin, "");
    let app = server.connect_as("postgres", "app");
    (server, app)
}

#[test]
fn default_privileges_on_sequences_give_nobody_a_write() {
    let (_server, mut app) = favoured_role(&["SEQUENCES", "TABLES"]);
    assert_cannot_write_marks(&mut app);
    assert_eq!(next(&mut app), 1);
}

#[test]
fn default_privileges_on_schemas_let_nobody_make_a_tag_of_their_own() {
    let (_server, mut app) = favoured_role(&["SCHEMAS"]);
    for schema in ["distid_tags", "distid_global_tags", "distid_state"] {
        app.pg_error(&format!("CREATE SEQUENCE {schema}.own"), "42501");
    }
}

#[test]
fn default_privileges_on_functions_make_nobody_an_admin() {
    let (_server, mut app) = favoured_role(&["FUNCTIONS"]);
    for call in ADMIN_CALLS {
        app.pg_error(&call.replace("own", "order"), "42501");
    }
    assert_eq!(next(&mut app), 1);
}
