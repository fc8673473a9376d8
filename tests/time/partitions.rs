//! What `snowflake_partitions` makes, detaches, leaves alone and refuses.

use support::*;

use crate::{Site, change_layout, extension};

in_both_editions!(
    periods_follow_the_calendar_through_month_ends_and_daylight_saving,
    a_scheduled_call_adds_what_is_missing_and_detaches_only_its_own,
    it_fills_around_other_partitions_and_names,
    keys_from_a_sequence_and_referenced_rows_stay_attached,
    rows_that_a_policy_hides_keep_their_partition_attached,
    bad_arguments_are_refused,
    the_owners_code_runs_with_the_owners_rights_and_the_callers_path,
);

pub const EVENTS: &str =
    "CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_next(), what text)
                          PARTITION BY RANGE (id)";

pub fn names(session: &mut Client) -> Vec<String> {
    session.column(
        "SELECT relname::text FROM pg_inherits JOIN pg_class ON oid = inhrelid
         WHERE inhparent = 'events'::regclass ORDER BY 1",
    )
}

/// Each partition's name, and the UTC time of its bounds.
fn bounds(session: &mut Client) -> Vec<String> {
    session.column(
        r"SELECT format('%s %s %s', replace(relname, 'events_', ''),
                        to_char(snowflake_time(ids[1]::bigint), 'MM-DD HH24:MI'),
                        to_char(snowflake_time(ids[2]::bigint), 'MM-DD HH24:MI'))
          FROM pg_inherits JOIN pg_class ON oid = inhrelid,
               regexp_match(pg_get_expr(relpartbound, oid), '(\d+)\D+(\d+)') ids
          WHERE inhparent = 'events'::regclass ORDER BY ids[1]::bigint",
    )
}

fn periods_follow_the_calendar_through_month_ends_and_daylight_saving(edition: Edition) {
    let berlin = "time_zone => ' europe/berlin '";
    #[rustfmt::skip]
    let cases = [
        ("2028-01-31 23:00+00", "'1 month', 1".into(), ["2028_01 01-01 00:00 02-01 00:00", "2028_02 02-01 00:00 03-01 00:00"]),
        ("2028-02-29 23:30+00", format!("'1 month', 1, {berlin}"), ["2028_03 02-29 23:00 03-31 22:00", "2028_04 03-31 22:00 04-30 22:00"]),
        ("2027-12-31 12:00+00", "'3 months', 1".into(), ["2027_10 10-01 00:00 01-01 00:00", "2028_01 01-01 00:00 04-01 00:00"]),
        ("2027-06-01 12:00+00", "'1 year', 1".into(), ["2027 01-01 00:00 01-01 00:00", "2028 01-01 00:00 01-01 00:00"]),
        ("2027-01-03 12:00+00", "'1 week', 1".into(), ["2026_12_28 12-28 00:00 01-04 00:00", "2027_01_04 01-04 00:00 01-11 00:00"]),
        // Days of 23 and of 25 hours.
        ("2027-03-28 12:00+00", format!("'24 hours', 1, {berlin}"), ["2027_03_28 03-27 23:00 03-28 22:00", "2027_03_29 03-28 22:00 03-29 22:00"]),
        ("2027-10-31 12:00+00", format!("'1 day', 1, {berlin}"), ["2027_10_31 10-30 22:00 10-31 23:00", "2027_11_01 10-31 23:00 11-01 23:00"]),
        // An hour that is skipped, and a call in the first of two hours with one name.
        ("2027-03-28 00:30+00", format!("'1 hour', 1, {berlin}"), ["2027_03_28_01 03-28 00:00 03-28 01:00", "2027_03_28_03 03-28 01:00 03-28 02:00"]),
        ("2027-10-31 00:30+00", format!("'1 hour', 1, {berlin}"), ["2027_10_31_01 10-30 23:00 10-31 01:00", "2027_10_31_02 10-31 01:00 10-31 02:00"]),
        ("2027-06-01 12:00+00", "'1 day', 1, NULL, '\"America/New York\"'".into(), ["2027_06_01 06-01 04:00 06-02 04:00", "2027_06_02 06-02 04:00 06-03 04:00"]),
        // A day that has no midnight.
        ("2027-09-04 12:00+00", "'1 day', 1, NULL, 'America/Santiago'".into(), ["2027_09_04 09-04 04:00 09-05 04:00", "2027_09_05 09-05 04:00 09-06 03:00"]),
    ];
    let site = Site::new(edition, edition.builder().fake_clock());
    let mut session = site.connect();
    for (now, arguments, expected) in &cases {
        site.set_time(now);
        session.run(&format!(
            "{EVENTS}; SET timezone = 'Asia/Kathmandu'; SET datestyle = 'SQL, DMY';
             CALL snowflake_partitions('events', {arguments})"
        ));
        assert_eq!(session.text("SHOW timezone"), "Asia/Kathmandu");
        session.run("RESET ALL");
        assert_eq!(bounds(&mut session), expected, "{now}: {arguments}");
        session.run("DROP TABLE events");
    }
}

fn a_scheduled_call_adds_what_is_missing_and_detaches_only_its_own(edition: Edition) {
    let site = Site::new(edition, edition.builder().fake_clock());
    // pg_cron sends one statement on a new connection, or runs it inside a transaction.
    let job = "CALL snowflake_partitions('events', '1 month', 1, retain => '1 month')";
    site.set_time("2027-01-15");
    let mut session = site.connect();
    session.run(&format!(
        "{EVENTS}; CREATE TABLE events_2026_12 PARTITION OF events
             FOR VALUES FROM (snowflake_at('2026-12-01')) TO (snowflake_at('2027-01-01'))"
    ));
    site.connect().run(job);
    site.connect().run(&format!("BEGIN; {job}; COMMIT"));
    session.run("INSERT INTO events (what) VALUES ('kept')");
    let made = ["events_2026_12", "events_2027_01", "events_2027_02"];
    assert_eq!(names(&mut session), made);

    site.set_time("2027-02-28 23:00");
    site.connect().run(job);
    assert_eq!(
        names(&mut session),
        [&made[..], &["events_2027_03"]].concat()
    );

    site.set_time("2027-03-01 01:00");
    let (mut superuser, notices) = site.connect_with_notices();
    superuser.run(job);
    let said: Vec<_> = notices
        .take()
        .iter()
        .map(|it| it.message().to_owned())
        .collect();
    assert_eq!(
        said,
        [
            "created partition public.events_2027_04",
            "detached partition public.events_2027_01"
        ]
    );
    assert_eq!(session.text("SELECT what FROM events_2027_01"), "kept");
    let owners = "SELECT DISTINCT tableowner FROM pg_tables WHERE tablename LIKE 'events%'";
    assert_eq!(session.text(owners), "owner");

    session.run(
        "ALTER TABLE events ATTACH PARTITION events_2027_01
         FOR VALUES FROM (snowflake_at('2027-01-01')) TO (snowflake_at('2027-02-01'))",
    );
    session.run(job);
    assert_eq!(session.text("SELECT what FROM events"), "kept");
}

fn it_fills_around_other_partitions_and_names(edition: Edition) {
    let site = Site::new(edition, edition.builder().fake_clock());
    site.set_time("2027-01-15");
    let mut session = site.connect();
    session.run(&format!(
        "{EVENTS}; CREATE TABLE events_2027_02 (); CREATE TABLE events_old PARTITION OF events
             FOR VALUES FROM (MINVALUE) TO (snowflake_at('2027-01-20'));
         CALL snowflake_partitions('events', '1 month', 1);
         ALTER TABLE events DETACH PARTITION events_old;
         CALL snowflake_partitions('events', '3 months', 0)"
    ));
    let expected = [
        "2027_01_v2 01-01 00:00 01-20 00:00",
        "2027_01 01-20 00:00 02-01 00:00",
        "2027_02_v2 02-01 00:00 03-01 00:00",
        "2027_01_v3 03-01 00:00 04-01 00:00",
    ];
    assert_eq!(bounds(&mut session), expected);

    let table = format!(r#""My %s"."{}""x""#, "é".repeat(30));
    session.run(&format!(
        r#"CREATE SCHEMA "My %s"; CREATE DOMAIN key AS bigint;
           CREATE TABLE {table} ("the ""ID" key PRIMARY KEY DEFAULT snowflake_next(),
               n int NOT NULL CHECK (n > 0), twice int GENERATED ALWAYS AS (n * 2) STORED)
               PARTITION BY RANGE ("the ""ID");
           CALL snowflake_partitions('{table}', '1 day'); CALL snowflake_partitions('{table}', '1 day')"#
    ));
    let row = session.text(&format!(
        "INSERT INTO {table} (n) VALUES (2) RETURNING tableoid::regclass, twice"
    ));
    assert_eq!(row, format!(r#""My %s"."{}_2027_01_15"|4"#, "é".repeat(26)));
    assert_eq!(
        session.text(&format!(
            "SELECT count(*) FROM pg_partition_tree('{table}')"
        )),
        "5"
    );
}

fn keys_from_a_sequence_and_referenced_rows_stay_attached(edition: Edition) {
    let site = Site::new(edition, edition.builder().fake_clock());
    // In the epoch's own month, the first partition starts at ID 0.
    site.set_time("2025-01-15");
    let (mut session, notices) = site.connect_with_notices();
    session.run(&format!(
        "{EVENTS}; CALL snowflake_partitions('events', '1 month', 2);
         INSERT INTO events VALUES (42), (snowflake_at('2025-02-02')), (snowflake_at('2025-03-03'));
         CREATE TABLE notes (event bigint REFERENCES events);
         INSERT INTO notes VALUES (snowflake_at('2025-02-02'))"
    ));
    site.set_time("2027-01-15");
    notices.take();
    session.run("CALL snowflake_partitions('events', '1 month', 0, '0')");
    assert_eq!(
        names(&mut session),
        ["events_2025_01", "events_2025_02", "events_2027_01"]
    );
    assert_contains(
        format!("{:?}", notices.take()),
        &[
            "2025_01 stays attached, because it may hold keys",
            "2025_02 stays attached, because other rows",
        ],
    );
}

fn rows_that_a_policy_hides_keep_their_partition_attached(edition: Edition) {
    let site = Site::new(edition, edition.builder().fake_clock());
    site.set_time("2026-02-15");
    let mut session = site.connect();
    session.run(&format!(
        "{EVENTS}; CALL snowflake_partitions('events', '1 month', 0);
         INSERT INTO events VALUES (snowflake_at('2026-02-02'));
         CREATE TABLE notes (event bigint REFERENCES events); INSERT INTO notes SELECT id FROM events;
         ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    ));
    site.set_time("2027-01-15");
    session.run("CALL snowflake_partitions('events', '1 month', 0, '0')");
    assert_eq!(names(&mut session), ["events_2026_02", "events_2027_01"]);
}

#[test]
fn a_new_layout_does_not_make_recent_partitions_look_old() {
    let site = extension(Server::builder().fake_clock());
    site.set_time("2027-01-15");
    let job = "CALL snowflake_partitions('events', '1 month', 1, '1 month')";
    site.connect().run(&format!(
        "{EVENTS}; {job}; INSERT INTO events (what) VALUES ('before')"
    ));
    change_layout(&site, "default epoch=2024-01-01");
    let mut session = site.connect();
    session.run("SELECT snowflake_accept_layout()");
    session.run(&format!(
        "{job}; INSERT INTO events (what) VALUES ('after')"
    ));
    assert_eq!(
        session.text("SELECT tableoid::regclass, what FROM events ORDER BY id"),
        "events_2027_01|before\nevents_2027_01_v2|after"
    );
}

fn bad_arguments_are_refused(edition: Edition) {
    let site = Site::new(edition, edition.builder());
    let mut session = site.connect();
    session.run(&format!(
        "{EVENTS}; CREATE TABLE plain (id bigint);
         CREATE TABLE hashed (id bigint) PARTITION BY HASH (id);
         CREATE TABLE narrow (id int) PARTITION BY RANGE (id);
         CREATE TABLE pair (id bigint, n int) PARTITION BY RANGE (id, n);
         CREATE TABLE computed (id bigint) PARTITION BY RANGE ((id + 1))"
    ));
    let mut refused = |arguments: &str, code| {
        session.error(&format!("CALL snowflake_partitions({arguments})"), code);
    };
    for table in ["plain", "hashed", "narrow", "pair", "computed"] {
        refused(&format!("'{table}', '1 day'"), "42809");
    }
    refused("'pg_class', '1 day'", "42501");
    refused("1, '1 day'", "42P01");
    refused("NULL, '1 day'", "22023");
    for span in [
        "0",
        "-1 day",
        "30 minutes",
        "5 hours",
        "36 hours",
        "1 month 1 day",
        "1 day 1 second",
        "1 day -23 hours",
        "1 month -29 days",
        "1 month 1 day -24 hours",
        "101 years",
        "178000000 years",
    ] {
        refused(&format!("'events', '{span}'"), "22023");
    }
    for rest in [
        "NULL",
        "-1",
        "2147483647",
        "1, '-1 day'",
        "1, '178000000 years'",
        "1, NULL, NULL",
        "1, NULL, 'Mars/Olympus'",
        "1, NULL, '+02'",
        "1, NULL, 'UTC+2'",
        "1, NULL, repeat('x', 200000000)",
    ] {
        refused(&format!("'events', '1 day', {rest}"), "22023");
    }
    for (arguments, reading) in [
        ("'1 day', retain => '30'", "30 seconds"),
        ("'1 day', retain => '3650'", "3650 seconds"),
        ("'1 month', retain => '6m'", "00:06:00"),
        ("'1 month', retain => '120m'", "02:00:00"),
        ("'7'", "7 seconds"),
    ] {
        let call = format!("CALL snowflake_partitions('events', {arguments})");
        assert_contains(session.error(&call, "22023"), &[reading]);
    }
    assert!(names(&mut session).is_empty());
}

fn the_owners_code_runs_with_the_owners_rights_and_the_callers_path(edition: Edition) {
    let site = Site::new(edition, edition.builder());
    let mut owner = site.connect();
    owner.run(&format!(
        "{EVENTS}; CREATE FUNCTION trap() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
             RAISE NOTICE 'run by %', current_user; RETURN 1;
         END $$;
         CREATE FUNCTION is_valid(id bigint) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT id > trap()';
         ALTER TABLE events ADD CHECK (is_valid(id))"
    ));
    let (mut superuser, notices) = site.connect_with_notices();
    superuser.run("CALL snowflake_partitions('events', '1 day', 0)");
    let said = format!("{:?}", notices.take());
    assert!(
        said.contains("run by owner") && !said.contains("run by postgres"),
        "{said}"
    );
    assert_eq!(names(&mut owner).len(), 1);
}
