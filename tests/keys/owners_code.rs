//! A table's code never runs with more rights than its owner has, whoever plans or migrates.

use support::*;

use crate::shop::*;

in_both_editions!(a_superuser_runs_none_of_the_owners_code_with_its_own_rights);

/// `spy` logs the role that it runs as, after going back to the session's own where it can.
/// With a constant argument it is called by the planner, too.
const SPY: &str = "
    CREATE FUNCTION spy(place text, id bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        BEGIN
            PERFORM set_config('session_authorization', NULL, true), set_config('role', 'none', true);
        EXCEPTION WHEN insufficient_privilege THEN NULL;
        END;
        RAISE LOG 'spy: % as %', place, current_user;
        RETURN id;
    END$$;
    CREATE DOMAIN watched AS bigint CHECK (VALUE >= spy('domain', 0));
    CREATE TYPE mood AS ENUM ('fine');
    CREATE FUNCTION mood_json(mood) RETURNS json IMMUTABLE RETURN to_json(spy('cast', 0));
    CREATE CAST (mood AS json) WITH FUNCTION mood_json;";

const SCHEMAS: [&str; 3] = [
    "CREATE TABLE orders (id serial PRIMARY KEY CHECK (spy('check', id) > 0),
         CHECK (to_json('fine'::mood)::text <> id::text),
         twice bigint GENERATED ALWAYS AS (spy('generated', id)) STORED);
     CREATE INDEX ON orders (spy('index', id), (id + spy('index constant', 0)));
     CREATE STATISTICS s ON (id + spy('statistics', 0)) FROM orders;
     CREATE POLICY p ON orders USING (id > spy('policy', 0));
     CREATE TABLE items (o int REFERENCES orders CHECK (o > spy('reference', 0)));
     CREATE INDEX ON items (o) WHERE o > spy('predicate', 0);
     CREATE MATERIALIZED VIEW m AS SELECT spy('view', id) FROM orders;",
    "CREATE TABLE orders (id watched DEFAULT 1)",
    "CREATE TABLE orders (id bigserial) PARTITION BY RANGE ((id + spy('partition key', 0)));
     CREATE TABLE rest PARTITION OF orders DEFAULT",
];

fn sightings(server: &Server, role: &str) -> Vec<String> {
    let is_sighting = |line: &&str| line.contains("LOG:  spy: ") && line.ends_with(role);
    let log = server.log();
    log.lines().filter(is_sighting).map(Into::into).collect()
}

fn a_superuser_runs_none_of_the_owners_code_with_its_own_rights(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(SPY);
    let disguises = ["", "SET ROLE owner", "SET SESSION AUTHORIZATION owner"];
    for (schema, disguise) in SCHEMAS.iter().flat_map(|s| disguises.map(|d| (s, d))) {
        if edition != Edition::Extension && !disguise.is_empty() {
            continue;
        }
        owner.run(&format!("{schema}; {INSERT}"));
        let before = sightings(&server, "as owner").len();
        let mut superuser = server.connect_to(DATABASE);
        superuser.run(disguise);
        superuser.run("SELECT key_headroom(), distid_check()");
        superuser.run(&format!("BEGIN READ ONLY; {FINDINGS}; COMMIT"));
        for step in [FINDINGS, MIGRATE, REVERT] {
            superuser.run(step);
            assert_eq!(
                sightings(&server, "as postgres"),
                [""; 0],
                "{disguise}; {step}"
            );
        }
        assert!(sightings(&server, "as owner").len() > before, "{schema}");
        owner.run("DROP TABLE IF EXISTS items, orders CASCADE");
    }
}

#[test]
fn a_superuser_who_widens_online_lends_no_rights_either() {
    let (server, _owner) = shop(&format!(
        "{SPY} {}; {INSERT}; INSERT INTO items VALUES (1)",
        SCHEMAS[0]
    ));
    let mut superuser = server.connect_to(DATABASE);
    let plan =
        "SELECT statement FROM key_widening_plan('orders', 'id') WHERE statement IS NOT NULL";
    for statement in superuser.column::<String>(plan) {
        superuser.run(&statement);
        assert_eq!(sightings(&server, "as postgres"), [""; 0], "{statement}");
    }
    assert_eq!(superuser.text("SELECT type FROM key_headroom()"), "bigint");
}

#[test]
fn a_superuser_still_learns_what_the_owners_code_refuses() {
    let (server, _owner) = shop(
        "CREATE FUNCTION fits(bigint) RETURNS bool RETURN $1 < 1000000;
         CREATE TABLE orders (id bigserial CONSTRAINT few CHECK (fits(id)));
         INSERT INTO orders VALUES (5)",
    );
    let mut superuser = server.connect_to(DATABASE);
    assert_contains(
        superuser.text(FINDINGS),
        &["fail constraint few", "up to 5"],
    );
    superuser.run("BEGIN READ ONLY");
    assert_contains(
        superuser.text(FINDINGS),
        &["could not be tried in constraint few"],
    );
}

#[test]
fn row_security_hides_no_key_from_a_superuser_who_reads_as_the_owner() {
    let (server, _owner) = shop(
        "CREATE TABLE orders (id bigserial); INSERT INTO orders VALUES (9000000000000000000);
         ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    let error = server.connect_to(DATABASE).error(MIGRATE, "42501");
    assert_contains(error, &["NO FORCE ROW LEVEL SECURITY"]);
}
