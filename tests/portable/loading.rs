//! Making the file, and running it for the first time and again.

use std::fs;
use std::process::Command;

use support::{
    APP, DATABASE, Edition, Load, OWNER, Run, Server, Sql, assert_ascending, assert_contains,
    assert_no_repeat, owned_database, portable_sql, portable_sql_in, repository,
};

use crate::{NEXT, app, next};

fn psql(server: &Server) -> Command {
    let mut psql = server.tool("psql");
    psql.args(["-Xq", "--set=ON_ERROR_STOP=1", "-U", OWNER, DATABASE]);
    psql
}

#[test]
fn make_writes_a_file_for_any_schema_that_psql_loads_without_a_word() {
    let server = Edition::Portable.builder().start();
    let mut owner = owned_database(&server, DATABASE);
    let make = |schema: &str| {
        let mut make = Command::new("make");
        make.arg("--directory").arg(repository());
        make.args(["portable", "PG_CONFIG=/none", "CARGO=/none"]);
        make.arg(format!("SCHEMA={schema}"));
        make.arg(format!("DIST={}", server.dir().display()));
        make
    };
    assert_contains(make("Odd name").fails(), &["Odd name", "hint:"]);
    make("ids").succeeds();
    let file = fs::read_to_string(server.dir().join("distid-portable.sql")).unwrap();
    assert!(file.is_ascii(), "it must load in any encoding");

    let load = psql(&server).args(["-f", "-"]).input(&file).output();
    let load = load.unwrap();
    assert_eq!(String::from_utf8_lossy(&load.stderr), "");
    assert!(load.status.success());
    owner.run("SET search_path = ''; SELECT ids.distid_configure(3), ids.segment_create('order')");
    let drawn = "SELECT ids.snowflake_worker(ids.snowflake_next()), ids.segment_next('order')";
    assert_eq!(owner.text(drawn), "3|1");

    // A file that names no schema leaves the functions where they are.
    owner.run(portable_sql());
    assert_eq!(app(&server).text(drawn), "3|2");
    for unfit in ["Odd name", "distid_state", "pg_ids"] {
        owner.error(&portable_sql_in(unfit), "22023");
    }
    owner.run(&portable_sql_in("order"));
    assert_eq!(owner.text(&drawn.replace("ids.", "\"order\".")), "3|3");
}

#[test]
fn file_that_fails_late_changes_nothing_and_says_why_in_a_few_lines() {
    let server = Edition::Portable.builder().start();
    let mut owner = owned_database(&server, DATABASE);
    owner.run("CREATE SCHEMA distid_state; CREATE VIEW distid_state.first_key AS SELECT");
    let refusal = psql(&server).input(portable_sql()).fails();
    assert_contains(&refusal, &["first_key", "has changed nothing"]);
    assert!(refusal.lines().count() < 10, "{refusal}");
    assert!(owner.one::<bool>("SELECT to_regnamespace('distid_tags') IS NULL"));
}

#[test]
fn migration_goes_on_with_its_own_settings_and_may_draw_at_once() {
    let server = Edition::Portable.builder().start();
    let mut owner = owned_database(&server, DATABASE);
    let settings = "SHOW search_path; SHOW check_function_bodies; SHOW client_min_messages";
    owner.run("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC");
    let before = owner.text(settings);
    owner.run("BEGIN");
    owner.run(portable_sql());
    assert_eq!(owner.text(settings), before);
    owner.run(
        "SELECT distid_configure(7), segment_create('order');
         CREATE TABLE orders (id bigint DEFAULT snowflake_next(), n bigint DEFAULT segment_next('order'));
         INSERT INTO orders DEFAULT VALUES;
         GRANT ALL ON orders TO PUBLIC;
         COMMIT",
    );
    let insert = "INSERT INTO orders DEFAULT VALUES RETURNING snowflake_worker(id), n";
    assert_eq!(app(&server).text(insert), "7|2");
}

#[test]
fn running_it_again_under_traffic_keeps_state_settings_and_grants() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run(
        "SELECT distid_configure(9, 'js53', '3-4'), segment_create('order'), segment_next('order');
         GRANT EXECUTE ON FUNCTION segment_create TO app",
    );
    let load = Load::start([app(&server), app(&server)], NEXT, &[]);
    load.await_ids();
    owner.run(portable_sql());
    load.await_ids();
    assert_no_repeat(load.finish().concat());

    let mut app = app(&server);
    let state = "SELECT snowflake_worker(snowflake_next()), snowflake_worker(snowflake_next(4)),
                        segment_next('order'), segment_create('more'), layout FROM snowflake_layout()";
    assert_eq!(app.text(state), "9|4|2||js53");
}

#[test]
fn function_or_view_of_the_users_own_is_never_replaced() {
    let server = Edition::Portable.builder().start();
    let mut owner = owned_database(&server, DATABASE);
    owner.run(
        "CREATE FUNCTION uuid_v7() RETURNS uuid RETURN gen_random_uuid();
         CREATE VIEW segment_status AS SELECT 1 AS tag;
         CREATE FUNCTION snowflake_next(shard text) RETURNS text RETURN 'mine'",
    );
    let refusal = owner.error(portable_sql(), "42723");
    assert_contains(refusal, &["uuid_v7()", "segment_status"]);

    owner.run("DROP FUNCTION uuid_v7; DROP VIEW segment_status");
    Edition::Portable.install(&mut owner);
    assert_ascending(&[next(&mut owner), next(&mut owner)]);
    assert_eq!(owner.text("SELECT snowflake_next('a'::text)"), "mine");
}

#[test]
fn file_refuses_to_run_over_the_extension_or_another_roles_copy() {
    let (server, mut owner) = Edition::Extension.start();
    owner.error(portable_sql(), "42710");
    Edition::Portable.create_database(&server, "plain");
    let refusal = (server.connect_as("plain", APP)).error(portable_sql(), "42501");
    assert_contains(refusal, &["as owner"]);
}
