//! A counter is an ordinary table.

use support::{Edition, Pending, Run, Sql, in_both_editions};

use crate::connect;

in_both_editions!(
    row_security_keeps_tenants_apart,
    it_continues_from_rows_entered_by_hand,
    a_default_and_its_settings_survive_a_rename_and_the_owners_dump,
    an_open_session_follows_the_table_and_not_its_name,
    triggers_may_draw_run_ddl_fail_or_skip_the_row,
    nothing_in_the_callers_search_path_stands_in_for_a_built_in,
);

fn row_security_keeps_tenants_apart(edition: Edition) {
    let (server, mut owner) = edition.start();
    server
        .connect()
        .run("CREATE ROLE acme LOGIN; CREATE ROLE zenith LOGIN");
    // The policy's function needs the caller's search_path.
    owner.run(
        "SELECT counter_create('c', '{scope}-{0}'); SELECT counter_next('c', 'zenith');
         CREATE VIEW me AS SELECT current_user::text AS tenant;
         CREATE FUNCTION tenant() RETURNS text LANGUAGE plpgsql
         AS 'BEGIN RETURN (SELECT tenant FROM me); END';
         ALTER TABLE c ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON c USING (scope = tenant())",
    );
    let mut session = server.connect_to("shop");
    session.run("SELECT counter_next('c', 'zenith'); SET ROLE acme");
    session.pg_error("SELECT counter_next('c', 'acme')", "42501");
    owner.run("GRANT SELECT, INSERT, UPDATE ON c, me TO acme, zenith");

    assert_eq!(
        session.text("SELECT counter_next_text('c', 'acme')"),
        "acme-1"
    );
    for scope in ["zenith", "new"] {
        session.pg_error(&format!("SELECT counter_next('c', '{scope}')"), "42501");
    }
    assert_eq!(session.text("SELECT scope, last FROM c"), "acme|1");
    session.run("SET ROLE zenith");
    assert_eq!(session.text("SELECT counter_next('c', 'zenith')"), "3");
    owner.run("REVOKE UPDATE ON c FROM zenith");
    session.pg_error("SELECT counter_next('c', 'zenith')", "42501");
}

fn it_continues_from_rows_entered_by_hand(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run(
        "SELECT counter_create('c', reset => 'year'), counter_create('plain');
         BEGIN;
         INSERT INTO plain (scope, last) VALUES ('a', 7);
         INSERT INTO c (scope, last) VALUES ('a', 41);
         INSERT INTO c (scope, period, last) VALUES ('a', '2020-01-01', 99)",
    );
    let drawn = owner.text(
        "SELECT counter_next('plain', 'a'), counter_next('c', 'a'), counter_next('c', 'a', '2020-05-05')",
    );
    assert_eq!(drawn, "8|42|100");
    owner.run("COMMIT");
    for table in ["c", "plain"] {
        let ignored = format!("INSERT INTO {table} VALUES ('a', '2021-03-01', 5)");
        owner.pg_error(&ignored, "23514");
    }
}

fn a_default_and_its_settings_survive_a_rename_and_the_owners_dump(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(
        r"SELECT counter_create('c', 'it''s\{YYYY}-{000}', 'year', 'Asia/Tokyo', 5);
          CREATE TABLE invoices (
              number text DEFAULT counter_next_text('c', '', '2025-12-31 15:00+00'));
          INSERT INTO invoices DEFAULT VALUES;
          CREATE SCHEMA billing; ALTER TABLE c SET SCHEMA billing; ALTER TABLE billing.c RENAME TO d;
          INSERT INTO invoices DEFAULT VALUES",
    );
    let mut dump = server.tool("pg_dump");
    let dump = dump.args(["-Uowner", "--no-comments", "shop"]).succeeds();
    server.connect().run("CREATE DATABASE copy OWNER owner");
    server.psql("dbname=copy user=owner", &dump);

    let mut copy = server.connect_as("copy", "owner");
    copy.run("INSERT INTO invoices DEFAULT VALUES");
    let numbers: Vec<String> = copy.column("TABLE invoices");
    assert_eq!(
        numbers,
        [r"it's\2026-005", r"it's\2026-006", r"it's\2026-007"]
    );
    copy.run("TRUNCATE billing.d");
    let restarted = "INSERT INTO invoices DEFAULT VALUES RETURNING number";
    assert_eq!(copy.text(restarted), r"it's\2026-005");

    copy.run("DROP TABLE invoices");
    if edition == Edition::Extension {
        copy.run("DROP EXTENSION distid; INSERT INTO billing.d (scope, last) VALUES ('b', 1)");
    }
    copy.run("DROP TABLE billing.d");
}

fn an_open_session_follows_the_table_and_not_its_name(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run("SELECT counter_create('a'), counter_create('b', start => 100)");
    let mut session = connect(&server);
    let both = "SELECT counter_next('a'), counter_next('b')";
    assert_eq!(session.text(both), "1|100");
    let swap = "ALTER TABLE a RENAME TO t; ALTER TABLE b RENAME TO a; ALTER TABLE t RENAME TO b";
    owner.run(swap);
    assert_eq!(session.text(both), "101|2");
    owner.run("DROP TABLE b; SELECT counter_create('b', start => 500)");
    assert_eq!(session.text(both), "102|500");

    // PL/pgSQL cannot lock a table by its OID, so there a waiting draw follows the name.
    if edition == Edition::Extension {
        let oid = session.text("SELECT 'a'::regclass::oid");
        owner.run(&format!("BEGIN; {swap}"));
        let draw = Pending::waiting(
            &server,
            session,
            &format!("SELECT counter_next({oid})"),
            "Lock",
        );
        owner.run("COMMIT");
        assert_eq!(draw.id().unwrap(), 103);
    }
}

fn triggers_may_draw_run_ddl_fail_or_skip_the_row(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run(
        "SELECT counter_create('c'), counter_create('draws');
         CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN
             CREATE TEMP TABLE scratch (); DROP TABLE scratch;
             PERFORM counter_next('draws'), 1 / length(NEW.scope);
             RETURN CASE WHEN NEW.scope <> 'skipped' THEN NEW END;
         END $$;
         CREATE TRIGGER audit BEFORE INSERT ON c FOR EACH ROW EXECUTE FUNCTION audit()",
    );
    let thrice = "SELECT counter_next('c', 'a') FROM generate_series(1, 3)";
    assert_eq!(owner.column::<i64>(thrice), [1, 2, 3]);
    owner.pg_error("SELECT counter_next('c', '')", "22012");
    owner.error("SELECT counter_next('c', 'skipped')", "55000");
    assert_eq!(owner.column::<i64>(thrice), [4, 5, 6]);
    assert_eq!(owner.text("SELECT last FROM draws"), "6");
}

fn nothing_in_the_callers_search_path_stands_in_for_a_built_in(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run(
        "CREATE SCHEMA decoy;
         CREATE FUNCTION decoy.sum(bigint, int) RETURNS bigint RETURN 0;
         CREATE FUNCTION decoy.no(int, int) RETURNS boolean RETURN false;
         CREATE FUNCTION decoy.date_trunc(text, timestamp) RETURNS timestamp RETURN timestamp 'epoch';
         CREATE OPERATOR decoy.+ (FUNCTION = decoy.sum, LEFTARG = bigint, RIGHTARG = int);
         CREATE OPERATOR decoy.<= (FUNCTION = decoy.no, LEFTARG = int, RIGHTARG = int);
         CREATE DOMAIN decoy.text AS int; CREATE DOMAIN decoy.date AS int;
         SET search_path = decoy, pg_catalog;
         SELECT public.counter_create('c', '{YY}-{0}', 'year')",
    );
    let twice =
        "SELECT public.counter_next_text('c', 'a', '2030-06-01') FROM generate_series(1, 2)";
    assert_eq!(owner.text(twice), "30-1\n30-2");
    assert_eq!(owner.text("SELECT period FROM decoy.c"), "2030-01-01");
}
