//! Periods, and numbers as text.

use support::{Edition, Sql, assert_contains, create_caseless_collation, in_both_editions};

in_both_editions!(
    periods_begin_in_the_counters_time_zone_whatever_the_sessions_is,
    a_time_with_no_zone_is_read_in_the_counters,
    texts_that_would_repeat_are_refused,
    a_number_is_padded_and_never_cut,
    scopes_and_formats_stay_text,
    a_scope_may_come_from_a_column_that_ignores_case,
);

fn periods_begin_in_the_counters_time_zone_whatever_the_sessions_is(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'");
    for (reset, expected) in [
        (
            "never",
            "251231-1 260101-2 260102-3 260630-4 260701-5 251231-6",
        ),
        (
            "year",
            "251231-1 260101-1 260102-2 260630-3 260701-4 251231-2",
        ),
        (
            "month",
            "251231-1 260101-1 260102-2 260630-1 260701-1 251231-2",
        ),
        (
            "day",
            "251231-1 260101-1 260102-1 260630-1 260701-1 251231-2",
        ),
    ] {
        owner.run(&format!(
            "SELECT counter_create('{reset}', '{{YY}}{{MM}}{{DD}}-{{0}}', '{reset}', 'America/New_York')"
        ));
        // Midnight is at 05:00 UTC in winter, and at 04:00 in summer.
        let texts: Vec<String> = owner.column(&format!(
            "SELECT counter_next_text('{reset}', at => at) FROM unnest('{{
                 2026-01-01 04:59:59.999999+00, 2026-01-01 05:00+00, 2026-01-02 05:00+00,
                 2026-07-01 03:59+00, 2026-07-01 04:00+00, 2025-12-31 12:00+00
             }}'::timestamptz[]) at"
        ));
        assert_eq!(texts.join(" "), expected);
    }
}

fn a_time_with_no_zone_is_read_in_the_counters(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run("SELECT counter_create('inv', 'INV-{YYYY}-{0000}', 'year', 'America/Chicago')");
    for zone in ["UTC", "Pacific/Honolulu"] {
        for (at, year) in [
            ("date '2026-01-01'", 2026),
            ("timestamp '2026-01-01 00:00'", 2026),
            ("timestamp '2025-12-31 23:59'", 2025),
            ("'2026-01-01'", 2026),
            ("' 2025-12-31T23:59 '", 2025),
            ("'1 Jan 2026'::varchar", 2026),
            ("'2026-01-01 00:00Z'", 2025),
            ("timestamptz '2026-01-01 00:00+00'", 2025),
        ] {
            for arguments in [format!("'', {at}"), format!("at => {at}")] {
                let drawn = owner.text(&format!(
                    "BEGIN; SET timezone = '{zone}';
                     SELECT counter_next_text('inv', {arguments}), counter_next('inv', {arguments});
                     SHOW timezone; ROLLBACK"
                ));
                assert_eq!(drawn, format!("INV-{year}-0001|2\n{zone}"), "{arguments}");
            }
        }
    }
    // A string in second place is a scope, whatever it looks like.
    owner.run(
        "SELECT counter_next('inv', '2020-01-01'), counter_next('inv', '2020-01-01'::varchar)",
    );
    assert_eq!(owner.text("SELECT scope, last FROM inv"), "2020-01-01|2");
    for at in [
        "01/02/2026",
        "soon",
        "2026-02-30",
        "Thu Dec 31 2026 10:00:00 GMT+0100",
        "2027-01-01 00:30 UTC-5",
    ] {
        let error = owner.error(&format!("SELECT counter_next('inv', '', '{at}')"), "22023");
        assert_contains(error, &[at, "ISO 8601"]);
    }

    // This day has no midnight.
    owner.run("SELECT counter_create('day', '{YY}{MM}{DD}-{0}', 'day', 'America/Santiago')");
    let drawn = owner.text("SELECT counter_next_text('day', at => date '2027-09-05')");
    assert_eq!(drawn, "270905-1");
}

fn texts_that_would_repeat_are_refused(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run("SELECT counter_create('bare', reset => 'year'), counter_create('short', '{YY}-{0}', 'year')");
    let error = owner.error("SELECT counter_next_text('bare')", "22023");
    assert_contains(error, &["no format", "each year"]);
    assert_eq!(owner.text("SELECT counter_next('bare')"), "1");

    let draw = |year| format!("SELECT counter_next_text('short', '', date '{year}-01-01')");
    assert_eq!(owner.text(&draw("2026")), "26-1");
    for year in ["0026", "1926", "2126"] {
        assert_contains(owner.error(&draw(year), "22023"), &["{YY}"]);
    }
}

fn a_number_is_padded_and_never_cut(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run("SELECT counter_create('c', '{YYYY}/{00}', start => 9), counter_create('bare')");
    let texts: Vec<String> = owner
        .column("SELECT counter_next_text('c', '', '0999-06-01') FROM generate_series(9, 100)");
    assert_eq!(
        [&texts[0], &texts[1], &texts[91]],
        ["0999/09", "0999/10", "0999/100"]
    );
    assert_eq!(owner.text("SELECT counter_next_text('bare')"), "1");
}

fn scopes_and_formats_stay_text(edition: Edition) {
    let odd = [
        "",
        " ",
        "a",
        "A",
        "'); DROP TABLE c0; --",
        r#"\1 \& \\ " %s %1$I $1 $sql$ $$"#,
        "'::jsonb",
        "YYYY \"TM\" 0\n\t",
        "Zürich 東京",
    ];
    let (_server, mut owner) = edition.start();
    for (place, text) in odd.into_iter().enumerate() {
        let (name, format) = (format!("c{place}"), format!("{text}{{scope}}{{00}}{text}"));
        let create = "SELECT counter_create($1, $2)";
        owner.execute(create, &[&name, &format]).unwrap();
        owner.run(["RESET standard_conforming_strings", support::LEGACY_STRINGS][place % 2]);
        for scope in odd.into_iter().chain(["{YYYY}{00}{scope}"]) {
            let draw = "SELECT counter_next_text($1::text::regclass, $2)";
            let drawn: String = owner.query_one(draw, &[&name, &scope]).unwrap().get(0);
            assert_eq!(drawn, format!("{text}{scope}01{text}"));
        }
    }
}

fn a_scope_may_come_from_a_column_that_ignores_case(edition: Edition) {
    let (_server, mut owner) = edition.start();
    create_caseless_collation(&mut owner, "und");
    let drawn = owner.text(
        "CREATE TABLE tenants (name text COLLATE caseless);
         INSERT INTO tenants VALUES ('acme'), ('Acme');
         DO $$ BEGIN PERFORM counter_create('c', '{scope}-{0}'); END $$;
         SELECT counter_next_text('c', name) FROM tenants",
    );
    assert_eq!(drawn, "acme-1\nAcme-1");
}
