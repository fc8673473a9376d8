//! What is refused, and what is taken as people type it.

use support::{Edition, Sql, assert_contains, in_both_editions};

in_both_editions!(
    bad_settings_are_refused_with_their_cause_and_create_nothing,
    names_and_settings_are_taken_as_people_type_them,
    a_bad_draw_is_refused_and_uses_no_number,
);

fn bad_settings_are_refused_with_their_cause_and_create_nothing(edition: Edition) {
    let (_server, mut owner) = edition.start();
    for (arguments, cause) in [
        ("NULL", "name"),
        ("''", "name"),
        ("'a b'", "name"),
        ("'a.b.c'", "name"),
        ("'c (x int); --'", "name"),
        ("repeat('c', 64)", "63 bytes"),
        ("'c', reset => 'week'", "reset"),
        ("'c', reset => NULL", "reset"),
        ("'c', time_zone => 'Mars/Olympus'", "time_zone"),
        ("'c', time_zone => 'UTC+2'", "ambiguous"),
        ("'c', time_zone => 'CET'", "ambiguous"),
        (
            "'c', time_zone => repeat('x', 200000000)",
            "200000000 bytes",
        ),
        ("'c', time_zone => NULL", "time_zone"),
        ("'c', start => -1", "start"),
        ("'c', start => NULL", "start"),
        ("'c', ''", "place of the number"),
        ("'c', '{0}-{00}'", "once"),
        ("'c', '{yyyy}-{0}'", "letter case"),
        ("'c', '{0}}'", "braces"),
        ("'c', '{001}'", "braces"),
        ("'c', repeat('x', 1000000) || '{0}'", "200 bytes"),
        ("'c', '{MM}{DD}-{0}', 'year'", "each year"),
        ("'c', '{MM}-{0}', 'month'", "each year"),
        ("'c', '{YYYY}{DD}-{0}', 'month'", "each month"),
        ("'c', '{YY}{DD}-{0}', 'day'", "each month"),
        ("'c', '{YY}{MM}-{0}', 'day'", "each day"),
    ] {
        let error = owner.error(&format!("SELECT counter_create({arguments})"), "22023");
        assert_contains(error, &[cause]);
    }
    owner.run("SELECT counter_create('c')");
    owner.pg_error("SELECT counter_create('c')", "42P07");
}

fn names_and_settings_are_taken_as_people_type_them(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run(
        r#"CREATE SCHEMA billing; SET search_path = billing, public;
           SELECT counter_create(' Invoice ', NULL, ' Year ', ' pacific/auckland ');
           SELECT counter_create('public."100% ""odd"".name"', start => 0);
           SELECT counter_create('pg_temp.order')"#,
    );
    let drawn = owner.text(
        r#"SELECT counter_next('Invoice', at => '2025-12-31 11:00+00'),
                  counter_next('"100% ""odd"".name"'), counter_next('order')"#,
    );
    assert_eq!(drawn, "1|0|1");
    assert_eq!(
        owner.text("SELECT period FROM billing.invoice"),
        "2026-01-01"
    );
    for (reset, period) in [
        ("yearly", "2026-01-01"),
        ("Annual", "2026-01-01"),
        ("Monthly", "2026-03-01"),
        ("\"months\"", "2026-03-01"),
        ("DAILY\u{a0}", "2026-03-04"),
        ("1 day", "2026-03-04"),
        ("none", "1970-01-01"),
    ] {
        let found = owner.text(&format!(
            "BEGIN; DO $$ BEGIN
                 PERFORM counter_create('c', NULL, '{reset}', 'America/New York');
                 PERFORM counter_next('c', '', '2026-03-05 03:00Z');
             END $$; SELECT period FROM c; ROLLBACK"
        ));
        assert_eq!(found, period, "{reset}");
    }
}

fn a_bad_draw_is_refused_and_uses_no_number(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run(
        "SELECT counter_create('c'), counter_create('full', start => 9223372036854775807);
         CREATE TABLE plain (scope text, last bigint, settings jsonb DEFAULT '{}')",
    );
    for function in ["counter_next", "counter_next_text"] {
        for (arguments, sqlstate) in [
            ("NULL", "22023"),
            ("'c', NULL", "22023"),
            ("'c', repeat('x', 2001)", "22023"),
            ("'c', '', NULL", "22023"),
            ("'c', '', 'infinity'", "22023"),
            ("'c', '', '0001-06-01 BC'", "22023"),
            ("'c', '', '10000-01-01'", "22023"),
            ("'plain'", "42809"),
            ("'c_pkey'", "42809"),
            ("0", "42809"),
            ("4000000000::oid", "42809"),
        ] {
            owner.error(&format!("SELECT {function}({arguments})"), sqlstate);
        }
    }
    assert_eq!(owner.text("SELECT counter_next('c')"), "1");

    let incompressible = "SELECT counter_next('c', left(string_agg(md5(n::text), ''), 2000))
                          FROM generate_series(1, 70) n";
    assert_eq!(owner.text(incompressible), "1");
    assert_eq!(owner.one::<i64>("SELECT counter_next('full')"), i64::MAX);
    owner.pg_error("SELECT counter_next('full')", "22003");
    owner.run("SET default_transaction_read_only = on");
    owner.pg_error("SELECT counter_next('c')", "25006");
}
