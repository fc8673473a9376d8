//! Periods, and numbers as text.

use support::{Edition, Sql, create_caseless_collation, in_both_editions};

in_both_editions!(
    periods_begin_in_the_counters_time_zone_whatever_the_sessions_is,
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
        let conforming = ["on", "off"][place % 2];
        owner.run(&format!("SET standard_conforming_strings = {conforming}"));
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
