//! No partition that takes new keys is detached.

use support::*;

use crate::Site;
use crate::partitions::{EVENTS, names};

in_both_editions!(
    a_job_with_retain_fails_on_a_key_that_counts_up,
    keys_of_unknown_origin_keep_their_latest_partition,
);

fn job(table: &str) -> String {
    format!("CALL snowflake_partitions('{table}', '1 day', 0, '7 days')")
}

fn a_job_with_retain_fails_on_a_key_that_counts_up(edition: Edition) {
    let site = Site::new(edition, edition.builder().fake_clock());
    site.set_time("2027-01-15 12:00");
    let mut session = site.connect();
    session.run(&format!(
        "{EVENTS}; {}; INSERT INTO events DEFAULT VALUES;
         CREATE TABLE notes (event bigint REFERENCES events) PARTITION BY RANGE (event); {};
         SELECT segment_create('t');
         CREATE TABLE tagged (id bigint DEFAULT segment_next('t')) PARTITION BY RANGE (id);
         CREATE TABLE numbered (id bigint GENERATED ALWAYS AS IDENTITY) PARTITION BY RANGE (id)",
        job("events"),
        job("notes")
    ));
    session.run("SELECT snowflake_revert('events', 'id')");
    site.set_time("2027-01-24");
    session.run("INSERT INTO events DEFAULT VALUES");
    for (table, column) in [
        ("events", "events.id"),
        ("notes", "events.id"),
        ("tagged", "tagged.id"),
        ("numbered", "numbered.id"),
    ] {
        let error = session.error(&job(table), "55000");
        assert_contains(error, &["is not a snowflake", column]);
    }
    assert_eq!(session.text("SELECT count(*) FROM events"), "2");

    let (mut session, notices) = site.connect_with_notices();
    session.run("CALL snowflake_partitions('events', '1 day', 0)");
    assert_eq!(notices.take()[0].code().code(), "55000");
    assert_eq!(names(&mut session).len(), 2);
}

fn keys_of_unknown_origin_keep_their_latest_partition(edition: Edition) {
    let site = Site::new(edition, edition.builder().fake_clock());
    site.set_time("2027-01-14 12:00");
    let (mut session, notices) = site.connect_with_notices();
    session.run(
        "CREATE TABLE events (id bigint) PARTITION BY RANGE (id);
         CALL snowflake_partitions('events', '1 day', 2);
         INSERT INTO events VALUES (snowflake_at('2027-01-14')), (snowflake_at('2027-01-15'))",
    );
    site.set_time("2027-02-01 12:00");
    session.run(&job("events"));
    assert_eq!(
        names(&mut session),
        ["events_2027_01_15", "events_2027_02_01"]
    );
    assert_contains(format!("{:?}", notices.take()), &["still take new keys"]);

    session.run("INSERT INTO events VALUES (snowflake_next())");
    session.run(&job("events"));
    assert_eq!(names(&mut session), ["events_2027_02_01"]);
}
