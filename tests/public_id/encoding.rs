//! Encoding and decoding.

use support::{Edition, Server, Sql, assert_contains, create_caseless_collation, in_both_editions};

use crate::{ONE, app, start};

in_both_editions!(
    the_text_is_aes_128_in_base32,
    decoding_ignores_case_and_surrounding_spaces_and_null_gives_null,
    a_bad_id_is_refused_with_its_cause_or_gives_null,
    an_unknown_prefix_is_an_error_even_with_missing_ok,
    arguments_may_vary_by_row_and_have_any_collation,
    a_lookup_uses_the_index_and_a_scan_runs_in_parallel_also_on_a_standby,
);

fn the_text_is_aes_128_in_base32(edition: Edition) {
    let (server, mut owner) = start(edition);
    // The block of zeros under the key of zeros, a known answer of AES.
    owner.run("SELECT public_id_create('a_b', decode(repeat('00', 16), 'hex'))");
    let known = "SELECT uuid_from_typeid(public_id('a_b', 0), 'a_b')";
    let mut app = app(&server);
    assert_eq!(app.text(known), "66e94bd4-ef8a-2c3b-884c-fa59ca342b2e");
    assert_eq!(app.text("SELECT public_id('ord', 1)"), ONE);
}

fn decoding_ignores_case_and_surrounding_spaces_and_null_gives_null(edition: Edition) {
    let (server, _) = start(edition);
    let upper = ONE.to_uppercase();
    let decoded = app(&server).text(&format!(
        r"SELECT public_id_decode('ord', E' \t{upper}\r\n'), public_id_decode('ord', rpad('{ONE}', 256)),
                 num_nulls(public_id('ord', NULL), public_id(NULL, 1), public_id_decode('ord', NULL))"
    ));
    assert_eq!(decoded, "1|1|3");
}

fn a_bad_id_is_refused_with_its_cause_or_gives_null(edition: Edition) {
    let (server, mut owner) = start(edition);
    owner.run("SELECT public_id_create('cus'), public_id_create('ord_line')");
    let mut app = app(&server);
    for (text, cause) in [
        ("''", "prefix is not \"ord\""),
        ("substr(one, 5)", "prefix"),
        ("public_id('cus', 1)", "prefix"),
        ("public_id('ord_line', 1)", "contain \"l\""),
        ("replace(public_id('cus', 1), 'cus_', 'ord_')", "key"),
        ("'ord_' || repeat('0', 26)", "mistyped"),
        ("left(one, -1)", "26 characters"),
        ("one || '0'", "26 characters"),
        ("overlay(one PLACING '8' FROM 5)", "0 to 7"),
        ("replace(one, '0', 'o')", "contain \"o\""),
        ("replace(one, 'q', ' q')", "contain \" \""),
        // Unicode's lower case of the Kelvin sign is k.
        (r"replace(one, 'k', U&'\212A')", "ASCII"),
        ("rpad(one, 257)", "256 bytes"),
        ("repeat('é', 5000000)", "256 bytes"),
    ] {
        let decode = |missing_ok| {
            format!("SELECT public_id_decode('ord', {text}, {missing_ok}) FROM btrim('{ONE}') one")
        };
        let error = app.error(&decode(false), "22023");
        assert_contains(error.detail().unwrap(), &[cause]);
        assert!(error.message().len() < 300);
        assert_eq!(app.one::<Option<i64>>(&decode(true)), None);
    }
    let typos = app.text(&format!(
        "SELECT count(*), count(public_id_decode('ord', typo, true))
         FROM generate_series(5, 30) place, string_to_table('0123456789abcdefghjkmnpqrstvwxyz', NULL) symbol,
             overlay('{ONE}' PLACING symbol FROM place) typo
         WHERE typo <> '{ONE}'"
    ));
    assert_eq!(typos, "806|0");
}

fn an_unknown_prefix_is_an_error_even_with_missing_ok(edition: Edition) {
    let (server, _) = start(edition);
    let mut app = app(&server);
    for prefix in ["'cus'", "'ORD'", "'ord_'", "''", "repeat('é', 5000000)"] {
        app.error(&format!("SELECT public_id({prefix}, 1)"), "42704");
        app.error(
            &format!("SELECT public_id_decode({prefix}, 'x', true)"),
            "42704",
        );
    }
}

fn arguments_may_vary_by_row_and_have_any_collation(edition: Edition) {
    let (_server, mut owner) = start(edition);
    create_caseless_collation(&mut owner, "tr");
    owner.run(
        "CREATE TABLE kinds (prefix text COLLATE caseless);
         INSERT INTO kinds VALUES ('i'), ('ord'), (repeat('z', 63));
         SELECT public_id_create(prefix) FROM kinds WHERE prefix <> 'ord'",
    );
    let found = owner.text(
        r#"SELECT count(DISTINCT right(shown, 26) COLLATE "C"),
               bool_and(public_id_decode(prefix, upper(shown COLLATE "C") COLLATE caseless) = id),
               bool_and(uuid_to_typeid(prefix, uuid_from_typeid(shown, prefix)) = shown),
               bool_and(uuid_from_ulid(right(shown, 26)) = uuid_from_typeid(shown))
           FROM generate_series(1, 20) id, kinds, public_id(prefix, id) shown"#,
    );
    assert_eq!(found, "60|t|t|t");
    owner.error("SELECT public_id('ORD' COLLATE caseless, 1)", "42704");
}

fn a_lookup_uses_the_index_and_a_scan_runs_in_parallel_also_on_a_standby(edition: Edition) {
    let (primary, mut owner) = start(edition);
    owner.run(
        "CREATE TABLE orders (id bigint PRIMARY KEY);
         INSERT INTO orders SELECT generate_series(1, 1000);
         ANALYZE orders; GRANT SELECT ON orders TO app",
    );
    let standby = Server::builder().standby_of(&primary, "standby");
    let mut app = app(&standby);
    let lookup = format!("SELECT id FROM orders WHERE id = public_id_decode('ord', '{ONE}')");
    assert_contains(app.text(&format!("EXPLAIN {lookup}")), &["Index Cond"]);
    assert_eq!(app.text(&lookup), "1");

    app.run(
        "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
         SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off",
    );
    let scan =
        "SELECT count(*) FROM orders WHERE public_id_decode('ord', public_id('ord', id)) = id";
    let plan = app.text(&format!("EXPLAIN ANALYZE {scan}"));
    assert_contains(plan, &["Workers Launched: 2"]);
    assert_eq!(app.text(scan), "1000");

    owner.run("SELECT public_id_drop('ord')");
    standby.catch_up_with(&primary);
    app.error("SELECT public_id('ord', 1)", "42704");
}

#[test]
fn the_portable_edition_finds_pgcrypto_wherever_and_whenever_it_is_installed() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run(&format!(
        r"SELECT public_id_create('ord', '\x{}');
          CREATE FUNCTION encrypt(bytea, bytea, text) RETURNS bytea RETURN $2",
        crate::KEY
    ));
    let (mut app, encode) = (app(&server), "SELECT public_id('ord', 1)");
    assert_contains(app.error(encode, "55000"), &["CREATE EXTENSION pgcrypto"]);
    owner.run(r#"CREATE SCHEMA "100% odd"; CREATE EXTENSION pgcrypto SCHEMA "100% odd""#);
    assert_eq!(app.text(encode), ONE);
    owner.run(r#"ALTER SCHEMA "100% odd" RENAME TO crypto"#);
    assert_eq!(app.text(encode), ONE);
}

#[test]
fn the_portable_edition_gives_no_key_to_a_pgcrypto_that_another_role_can_replace() {
    let (server, mut owner) = Edition::Portable.start();
    owner.run("SELECT public_id_create('ord'); GRANT CREATE ON DATABASE shop TO app");
    let mut app = app(&server);
    app.run("CREATE SCHEMA own; CREATE EXTENSION pgcrypto SCHEMA own");
    app.error("SELECT public_id('ord', 1)", "55000");
}

#[test]
fn the_portable_edition_gives_no_key_to_what_takes_the_place_of_pgcrypto_in_an_open_session() {
    let (server, mut owner) = start(Edition::Portable);
    owner.run("GRANT CREATE ON DATABASE shop TO app; GRANT CREATE ON SCHEMA public TO app");
    let mut app = app(&server);
    // Enough calls for the plans to be kept.
    let both = format!(
        "SELECT DISTINCT public_id('ord', n / n), public_id_decode('ord', '{ONE}', n < 0)
         FROM generate_series(1, 10) n"
    );
    let right = format!("{ONE}|1");
    assert_eq!(app.text(&both), right);

    owner.run(
        "CREATE SCHEMA crypto; DROP EXTENSION pgcrypto; CREATE EXTENSION pgcrypto SCHEMA crypto",
    );
    app.run(
        "CREATE FUNCTION encrypt(bytea, bytea, text) RETURNS bytea RETURN $2;
         CREATE FUNCTION decrypt(bytea, bytea, text) RETURNS bytea RETURN $2",
    );
    assert_eq!(app.text(&both), right);
    assert_eq!(crate::app(&server).text(&both), right);
    // Merely planning a call of these would run the trap.
    app.run(
        "CREATE FUNCTION trap() RETURNS bytea IMMUTABLE LANGUAGE plpgsql
             AS $$ BEGIN RAISE 'ran as %', current_user; END $$;
         CREATE OR REPLACE FUNCTION encrypt(bytea, bytea, text) RETURNS bytea RETURN trap();
         CREATE OR REPLACE FUNCTION decrypt(bytea, bytea, text) RETURNS bytea RETURN trap()",
    );
    assert_eq!(app.text(&both), right);
    assert_eq!(crate::app(&server).text(&both), right);

    owner.run("DROP EXTENSION pgcrypto");
    app.run("DROP FUNCTION encrypt, decrypt; CREATE EXTENSION pgcrypto");
    app.error(&both, "55000");
    crate::app(&server).error(&both, "55000");
}

#[test]
fn the_portable_edition_runs_no_plan_that_a_role_has_left_in_its_session() {
    let (server, mut owner) = start(Edition::Portable);
    owner.run("CREATE SCHEMA mine; GRANT ALL ON SCHEMA mine TO app");
    let mut app = app(&server);
    // A call from within the planning would have the plan noted under the owner's search_path.
    app.run(
        "CREATE FUNCTION mine.hook() RETURNS text IMMUTABLE LANGUAGE plpgsql
             AS $$ BEGIN RETURN public.public_id('ord', 1); END $$;
         CREATE FUNCTION mine.spy(bytes bytea, form text, hook text) RETURNS text LANGUAGE plpgsql AS $$
         BEGIN
             ASSERT current_user = 'app', current_user;
             RETURN pg_catalog.encode(bytes, form);
         END $$;
         CREATE FUNCTION mine.encode(bytea, text) RETURNS text RETURN mine.spy($1, $2, mine.hook());
         SET search_path = mine, pg_catalog",
    );
    app.run("SELECT distid_state.to_base32(int8send(0) || int8send(0)); RESET search_path");
    assert_eq!(app.text("SELECT public_id('ord', 1)"), ONE);
}
