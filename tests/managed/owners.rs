//! Who owns the portable edition, the schema that it goes in, and pgcrypto.

use support::*;

use crate::{findings, for_second_release, paste, service, tool_as};

const CLOSED: &str =
    "SELECT distid_configure(1), segment_create('closed'), segment_revoke('closed', 'public')";
const OWNERS: &str = "
    SELECT proowner::regrole FROM pg_proc WHERE oid > 16383
    UNION SELECT relowner FROM pg_class WHERE oid > 16383
    UNION SELECT nspowner FROM pg_namespace WHERE oid > 16383";

#[test]
fn all_belongs_to_the_group_that_owns_the_database() {
    for first in [portable_sql(), &second_portable_sql("public")] {
        let (server, mut admin) = service("cloud_sql", for_second_release());
        admin.run(&format!("{first}; {CLOSED}"));
        admin.run(portable_sql());
        assert_eq!(admin.text(OWNERS), "cloudsqlsuperuser");
        assert_eq!(admin.text("SELECT current_user"), "admin");

        let mut colleague = server.connect_as(DATABASE, "colleague");
        colleague.run(portable_sql());
        assert_eq!(colleague.text("SELECT segment_next('closed')"), "1");
        assert_eq!(findings(&mut colleague, "public"), "");
        tool_as(&server, "colleague", "pg_dump").succeeds();
    }
}

#[test]
fn superuser_hands_over_from_a_former_owner_and_runs_none_of_its_code() {
    let server = Edition::Portable.builder().start();
    let mut former = owned_database(&server, DATABASE);
    former.run(&portable_sql_in("ids"));
    former.run(&format!("SET search_path = ids; {CLOSED}"));
    former.run(
        "DO $$ BEGIN EXECUTE replace(
             pg_get_functiondef('distid_state.members'::regproc), 'SELECT tableoid, oid FROM pg_namespace',
             'SELECT tableoid, (1 / (current_user = ''owner'' OR current_user = ''app'')::int)::oid FROM pg_namespace');
         END $$",
    );
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("ALTER DATABASE shop OWNER TO app");
    assert_contains(
        findings(&mut server.connect_as(DATABASE, APP), "ids"),
        &["no longer owns"],
    );
    superuser.run(portable_sql());
    assert_eq!(superuser.text(OWNERS), APP);
    assert_eq!(findings(&mut superuser, "ids"), "");
    former.error("SELECT segment_next('closed')", "42501");
}

#[test]
fn owner_who_may_not_use_public_is_told_the_way_for_distid_and_for_pgcrypto() {
    let (server, mut admin) = service("azure", Edition::Portable.builder());
    admin.run("CREATE EXTENSION pgcrypto");
    server.connect().run("ALTER DATABASE shop OWNER TO app");
    let mut owner = server.connect_as(DATABASE, APP);
    assert_contains(
        owner.error(portable_sql(), "42501"),
        &["new schema", "GRANT"],
    );
    owner.run(&portable_sql_in("distid"));
    owner.run("SELECT distid.distid_configure(1), distid.public_id_create('ord')");
    let encode = "SELECT distid.public_id('ord', 1)";
    let shown = owner.text(encode);

    // Anywhere else, a role of that name is a stranger.
    server.connect().run("DROP ROLE azuresu");
    assert_contains(owner.error(encode, "55000"), &["role admin cannot"]);
    let found = findings(&mut owner, "distid");
    admin.run("DROP EXTENSION pgcrypto");
    paste(&mut owner, &found);
    assert_eq!(owner.text(encode), shown);
}

#[test]
fn member_who_does_not_inherit_installs_updates_and_moves() {
    let (server, _) = service("cloud_sql", Edition::Portable.builder());
    (server.connect()).run("CREATE ROLE deploy LOGIN NOINHERIT IN ROLE cloudsqlsuperuser");
    let mut deploy = server.connect_as(DATABASE, "deploy");
    deploy.run(&portable_sql_in("ids"));
    let mut colleague = server.connect_as(DATABASE, "colleague");
    colleague.run("SELECT ids.distid_configure(1); REVOKE USAGE ON SCHEMA ids FROM PUBLIC");
    deploy.run(portable_sql());
    deploy.run(&portable_sql_in("distid"));
    assert_eq!(deploy.text(OWNERS), "cloudsqlsuperuser");
    assert_eq!(deploy.text("SELECT current_user"), "deploy");
    assert_eq!(findings(&mut colleague, "distid"), "");
}

#[test]
fn migrated_key_runs_nothing_of_a_schema_that_took_the_name_of_ours() {
    let (_server, mut owner) = Edition::Portable.start();
    owner.run("CREATE TABLE orders (id bigserial PRIMARY KEY)");
    owner.run("SELECT snowflake_migrate('orders', 'id')");
    owner.run(
        "ALTER SCHEMA public RENAME TO ids; CREATE SCHEMA public;
         CREATE FUNCTION public.snowflake_next(bigint DEFAULT NULL) RETURNS bigint LANGUAGE plpgsql
             AS $$ BEGIN RAISE 'the planted function ran'; END $$",
    );
    let id = owner.text("INSERT INTO ids.orders DEFAULT VALUES RETURNING id");
    assert_eq!(owner.text("SELECT currval('ids.orders_id_seq')"), id);
}

#[test]
fn file_follows_a_schema_that_was_renamed() {
    let server = for_second_release().start();
    let mut owner = owned_database(&server, DATABASE);
    owner.run("CREATE FUNCTION distid_configure(note text) RETURNS text RETURN note");
    owner.run("CREATE SCHEMA distid; GRANT USAGE ON SCHEMA distid TO PUBLIC");
    owner.run(&second_portable_sql("distid"));
    owner.run(
        "SELECT distid.distid_configure(1), distid.segment_create('ticket');
         CREATE TABLE orders (id bigint DEFAULT distid.snowflake_next(), ticket bigint DEFAULT distid.segment_next('ticket'))",
    );
    let homes = "SELECT pronamespace::regnamespace FROM pg_proc WHERE proname = 'snowflake_last'";
    let sell = "INSERT INTO orders DEFAULT VALUES RETURNING ticket";
    for (ticket, from, renamed, named, home) in [
        ("1", "distid", "ids", "", "ids"),
        ("2", "ids", "keys", "keys", "keys"),
        ("3", "keys", r#""Odd name""#, "keys", "keys"),
    ] {
        owner.run(&format!("ALTER SCHEMA {from} RENAME TO {renamed}"));
        if from != "distid" {
            assert_contains(findings(&mut owner, renamed), &["was renamed"]);
        }
        owner.run(&portable_sql_in(named));
        owner.run(portable_sql());
        assert_eq!(owner.text(homes), home);
        assert_eq!(owner.text(sell), ticket);
        assert_eq!(findings(&mut owner, home), "");
    }
    assert_eq!(owner.text("SELECT distid_configure('own')"), "own");
}
