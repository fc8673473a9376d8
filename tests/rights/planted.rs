//! What a database's owner has put in place never runs with a superuser's rights.

use support::{Client, DATABASE, Edition, Sql, assert_contains, in_both_editions};

use crate::{NEXT, RIGHTS, new_database, server, shop};

const SCHEMAS: [&str; 4] = [
    "distid_state",
    "distid_tags",
    "distid_global_tags",
    "distid_coordinator",
];

/// Functions, operators, relations and types that fit a name in our SQL as well as PostgreSQL's own
/// do, or better. Each fails when it is used.
pub fn plant_lookalikes(owner: &mut Client, schema: &str) {
    let body = "LANGUAGE plpgsql AS $$ BEGIN RAISE 'the owner''s function ran'; END $$";
    for function in [
        "to_timestamp(bigint) RETURNS timestamptz",
        "unnest(regclass[]) RETURNS SETOF regclass",
        "format(text, name) RETURNS text",
        "format(text, regclass) RETURNS text",
        "format(text, text, text) RETURNS text",
        "format(text, regclass, text) RETURNS text",
        "format(text, regclass, regrole) RETURNS text",
        "pg_extension_config_dump(text, text) RETURNS void",
        "pg_sequence_parameters(regclass) RETURNS record",
        "quote_ident(name) RETURNS text",
        "plus(numeric, int) RETURNS numeric",
        "equal(oid, regclass) RETURNS boolean",
        "equal(oid, regnamespace) RETURNS boolean",
    ] {
        owner.run(&format!("CREATE FUNCTION {schema}.{function} {body}"));
    }
    owner.run(&format!(
        "CREATE OPERATOR {schema}.+ (FUNCTION = {schema}.plus, LEFTARG = numeric, RIGHTARG = int);
         CREATE OPERATOR {schema}.= (FUNCTION = {schema}.equal, LEFTARG = oid, RIGHTARG = regclass);
         CREATE OPERATOR {schema}.= (FUNCTION = {schema}.equal, LEFTARG = oid, RIGHTARG = regnamespace);
         CREATE TABLE {schema}.pg_class (); CREATE TABLE {schema}.pg_roles ();
         CREATE TABLE {schema}.pg_depend (); CREATE TABLE {schema}.pg_init_privs ();
         CREATE DOMAIN {schema}.regclass AS pg_catalog.int4 CHECK (false)"
    ));
}

/// Calls each function that runs with a superuser's rights for the database's owner.
pub fn manage_a_tag(owner: &mut Client, schema: &str) {
    for call in [
        "segment_create('own', max_id => 9, global => true)",
        "segment_alter('own', step => 2, description => 'mine')",
        "segment_revoke('own', 'public')",
        "segment_grant('own', 'app')",
        "segment_revoke('own', 'app')",
        "segment_drop('own')",
    ] {
        owner.run(&format!("SELECT {schema}.{call}"));
    }
}

/// No object of the extension was bound to a function, operator, type or relation of keeper's.
#[track_caller]
pub fn assert_binds_nothing_of_keepers(admin: &mut Client) {
    let bound = admin.text(
        "SET search_path = pg_catalog;
         SELECT pg_describe_object(d.classid, d.objid, 0), pg_describe_object(d.refclassid, d.refobjid, 0)
         FROM pg_depend d JOIN pg_shdepend o ON (o.classid, o.objid) = (d.refclassid, d.refobjid)
         WHERE o.deptype = 'o' AND o.refobjid = 'keeper'::regrole
             AND o.dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
             AND d.refclassid NOT IN ('pg_extension'::regclass, 'pg_namespace'::regclass)
             AND (d.classid = 'pg_rewrite'::regclass OR (d.classid, d.objid) IN (SELECT * FROM distid_state.members()));
         RESET search_path",
    );
    assert_eq!(bound, "");
}

#[test]
fn lookalikes_in_the_target_temporary_and_tag_schemas_are_never_used() {
    let server = server();
    let mut keeper = server.connect_as("shop", "keeper");
    plant_lookalikes(&mut keeper, "public");
    plant_lookalikes(&mut keeper, "pg_temp");
    keeper.run("SET search_path = pg_temp, public, distid_tags, pg_catalog");
    keeper.run("CREATE EXTENSION distid SCHEMA public");
    plant_lookalikes(&mut keeper, "distid_tags");
    manage_a_tag(&mut keeper, "public");

    let mut admin = server.connect_to("shop");
    assert_binds_nothing_of_keepers(&mut admin);
    admin.run("SELECT segment_create('order', max_id => 4), segment_next('order')");
    assert_eq!(admin.text("SELECT share_used FROM segment_status"), "0.25");
}

#[test]
fn settings_of_the_owners_session_do_not_change_the_rights() {
    let (server, _) = shop();
    let mut admin = server.connect_to("shop");
    let usual = admin.text(RIGHTS);
    let mut keeper = new_database(&server, "odd");
    keeper.run(support::LEGACY_STRINGS);
    keeper.run(
        "SET quote_all_identifiers = on; SET array_nulls = off; SET transform_null_equals = on;
         SET plpgsql.extra_errors = 'too_many_rows';
         SET distid_script.granted_before = 'nonsense'",
    );
    keeper.run("BEGIN ISOLATION LEVEL SERIALIZABLE; CREATE EXTENSION distid");
    manage_a_tag(&mut keeper, "public");
    keeper.run("COMMIT");
    assert_eq!(server.connect_to("odd").text(RIGHTS), usual);
}

#[test]
fn overloads_of_our_own_names_are_left_alone_and_an_exact_copy_is_refused() {
    let (server, mut keeper) = shop();
    let names: Vec<String> = keeper.column(
        "SELECT DISTINCT proname::text FROM pg_proc WHERE pronamespace = 'public'::regnamespace",
    );
    let mut keeper = new_database(&server, "crowded");
    for name in &names {
        keeper.run(&format!(
            "CREATE FUNCTION {name}(point) RETURNS int RETURN 1"
        ));
    }
    for copy in [
        "FUNCTION snowflake_next() RETURNS bigint RETURN 1",
        "VIEW segment_status AS SELECT ''::text AS tag",
    ] {
        let install = format!("CREATE {copy}; CREATE EXTENSION distid");
        assert_contains(keeper.pg_error(&install, "55000"), &["not a member"]);
    }
    keeper.run("CREATE EXTENSION distid");
    let untouched = "SELECT count(*) FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace AND proowner = 'keeper'::regrole
            AND proacl IS NULL AND obj_description(oid, 'pg_proc') IS NULL";
    assert_eq!(keeper.text(untouched), names.len().to_string());
}

#[test]
fn premade_schemas_are_replaced_if_empty_and_refused_otherwise() {
    let server = server();
    let mut keeper = server.connect_as("shop", "keeper");
    for schema in SCHEMAS {
        let refusal = keeper.error(
            &format!(
                "CREATE SCHEMA {schema}; CREATE SEQUENCE {schema}.mark; CREATE EXTENSION distid"
            ),
            "42P06",
        );
        assert_contains(refusal, &[schema, "not empty"]);
        keeper.run(&format!(
            "CREATE SCHEMA {schema}; GRANT ALL ON SCHEMA {schema} TO app"
        ));
    }
    keeper.error("CREATE EXTENSION distid SCHEMA distid_state", "42P06");

    keeper.run("CREATE EXTENSION distid; SELECT segment_create('order')");
    assert_eq!(keeper.text(NEXT), "1");
    let owners = "SELECT DISTINCT nspowner::regrole, has_schema_privilege('app', oid, 'CREATE')
                  FROM pg_namespace WHERE nspname LIKE 'distid%'";
    assert_eq!(keeper.text(owners), "postgres|f");
}

#[test]
fn name_of_the_target_schema_is_never_taken_for_code() {
    let server = server();
    let mut keeper = server.connect_as("shop", "keeper");
    let schema = r#""x; RESET ROLE; %s %I ü""#;
    keeper.run(&format!(
        "CREATE SCHEMA {schema}; CREATE EXTENSION distid SCHEMA {schema};
         CREATE TABLE orders (id serial PRIMARY KEY);
         SELECT {schema}.snowflake_migrate('orders', 'id')"
    ));
    manage_a_tag(&mut keeper, schema);
    let id: i64 = keeper.one("INSERT INTO orders DEFAULT VALUES RETURNING id");
    assert!(id > i32::MAX.into());
    keeper.run("DROP EXTENSION distid CASCADE");

    // These could end a string or a function's body, so PostgreSQL itself refuses them.
    for schema in [r#""a$$b""#, r#""a'b""#, r#""a""b""#] {
        let install = format!("CREATE SCHEMA {schema}; CREATE EXTENSION distid SCHEMA {schema}");
        keeper.pg_error(&install, "22P02");
    }
}

/// The owner of the target schema can rename it, and fill another of its name.
#[test]
fn functions_with_raised_rights_pin_their_path_and_reach_nothing_in_the_target_schema() {
    let server = server();
    let mut admin = server.connect_to("shop");
    admin.run("CREATE SCHEMA the_target; CREATE EXTENSION distid SCHEMA the_target");
    let reached = "
        WITH RECURSIVE ours AS (
            SELECT p.*, pronamespace::regnamespace || '.' || proname || '(' AS call
            FROM pg_proc p JOIN distid_state.members() ON (classid, objid) = (p.tableoid, p.oid)
        ), reached AS (
            SELECT oid, prosrc, prosecdef, proconfig FROM ours WHERE prosecdef
            UNION
            SELECT o.oid, o.prosrc, o.prosecdef, o.proconfig
            FROM reached r JOIN ours o ON strpos(r.prosrc, o.call) > 0
        )
        SELECT oid::regproc::text FROM reached";
    assert_contains(admin.text(reached), &["segment_create", "lock_tag"]);
    let unsafe_ones = format!(
        "{reached} WHERE prosrc LIKE '%the_target%'
             OR prosecdef AND ('search_path=pg_catalog, pg_temp' = ANY (proconfig)) IS NOT TRUE"
    );
    assert_eq!(admin.text(&unsafe_ones), "");
}

#[test]
fn relations_that_are_no_sequences_are_not_taken_for_tags() {
    let (server, mut keeper) = shop();
    keeper.run(
        "CREATE FUNCTION trap() RETURNS bigint
         LANGUAGE plpgsql AS $$ BEGIN RAISE 'the owner''s function ran'; END $$;
         CREATE VIEW distid_tags.view AS SELECT trap() AS last_value, true AS is_called;
         CREATE TABLE distid_global_tags.table (last_value bigint, is_called boolean)",
    );
    for tag in ["view", "table"] {
        for call in [
            "segment_alter('{}', step => 5)",
            "segment_grant('{}', 'app')",
            "segment_revoke('{}', 'app')",
            "segment_drop('{}')",
            "segment_next('{}')",
        ] {
            keeper.error(&format!("SELECT {}", call.replace("{}", tag)), "55000");
        }
        keeper.error(&format!("SELECT segment_create('{tag}')"), "42710");
    }
    let mut admin = server.connect_to("shop");
    assert_eq!(admin.text("SELECT tag FROM segment_status"), "order");
}

/// Only a call with exact types is safe in a schema where others can create functions.
#[test]
fn superusers_calls_reach_no_overload_of_our_own_functions() {
    let (server, mut keeper) = shop();
    keeper.run(
        "CREATE SEQUENCE overload_calls;
         DO $$ DECLARE overload text; BEGIN
             FOR overload IN
                 SELECT DISTINCT format('%I(%s)', proname,
                     array_to_string(types[:n - 2] || other || types[n:], ', '))
                 FROM pg_proc, CAST(proargtypes AS regtype[]) types,
                     unnest(types) WITH ORDINALITY AS argument (type, n),
                     unnest('{int,bigint,numeric,text,name,oid,date,timestamp}'::regtype[]) other
                 WHERE pronamespace = 'public'::regnamespace AND other <> type
             LOOP
                 CONTINUE WHEN to_regprocedure(overload) IS NOT NULL;
                 EXECUTE format('CREATE FUNCTION %s RETURNS bigint RETURN nextval(''overload_calls'')', overload);
             END LOOP;
         END $$;
         CREATE TABLE orders (id serial PRIMARY KEY);
         CREATE TABLE items (order_id int REFERENCES orders);
         CREATE TABLE events (id bigint DEFAULT snowflake_next()) PARTITION BY RANGE (id);
         INSERT INTO orders DEFAULT VALUES",
    );
    let mut admin = server.connect_to("shop");
    let key = "'orders'::regclass, 'id'::name";
    for call in [
        &format!("SELECT key_widening_plan({key})"),
        &format!("SELECT snowflake_migration_plan({key})"),
        &format!("SELECT snowflake_migrate({key})"),
        "INSERT INTO orders DEFAULT VALUES",
        "SELECT key_headroom()",
        "SELECT distid_check()",
        &format!("SELECT snowflake_revert({key})"),
        "CALL snowflake_partitions('events'::regclass, interval '1 day', retain => interval '1 day')",
        "SELECT distid_check()",
        "SELECT counter_create('invoice'::text, 'I-{000}'::text)",
        "SELECT counter_next_text('invoice'::regclass)",
    ] {
        admin.run(call);
        let was_called = "SELECT is_called FROM overload_calls";
        assert_eq!(admin.text(was_called), "f", "{call}");
    }
    admin.run("SELECT snowflake_time(0)");
    assert_eq!(admin.text("SELECT is_called FROM overload_calls"), "t");
}

/// PL/pgSQL's validator compiles a function under its caller's path, and the session keeps the result.
fn variables_take_no_type_or_collation_from_the_callers_path(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run("CREATE FUNCTION careless() RETURNS void LANGUAGE plpgsql AS 'DECLARE word text; BEGIN END'");
    let mut admin = server.connect_to(DATABASE);
    let functions =
        "FROM pg_proc WHERE prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')";
    let compiles: Vec<String> = admin.column(&format!(
        "SELECT format('SELECT plpgsql_validator(%s) AS %I', oid, proname) {functions}"
    ));
    let collated =
        format!(r#"SELECT proname {functions} AND prosrc ~ 'pg_catalog\.[][\w]+ COLLATE "'"#);
    assert_eq!(admin.text(&collated), "");

    // A shell type fails wherever it is used.
    let shells: Vec<String> = admin.column(
        "SELECT format('CREATE TYPE pg_temp.%I', typname) FROM pg_type
         WHERE typnamespace = 'pg_catalog'::regnamespace AND typcategory <> 'A'",
    );
    admin.run(&shells.join(";"));
    let misled: Vec<_> = (compiles.iter())
        .filter(|compile| admin.batch_execute(compile).is_err())
        .filter_map(|compile| compile.rsplit(' ').next())
        .collect();
    assert_eq!(misled, ["careless"]);
}
in_both_editions!(variables_take_no_type_or_collation_from_the_callers_path);
