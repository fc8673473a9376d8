//! Which plans a comparison of `snowflake_time(key)` gets.

use serde_json::Value;
use support::*;

use crate::{Site, extension};

/// `events` has a row a minute for the last 10,000 minutes. `parts` has them in 8 partitions.
fn site() -> Site {
    let site = extension(
        Server::builder()
            .no_preload()
            .fake_clock()
            .set("distid.layout", "default epoch=2020-01-01"),
    );
    site.set_time("2027-01-15 12:00");
    site.connect().run(
        "CREATE TABLE events (id bigint PRIMARY KEY, n int);
         INSERT INTO events SELECT snowflake_make(now() - n * interval '1 minute', 1, 0), n
         FROM generate_series(10000, 1, -1) n;
         CREATE TABLE parts (LIKE events INCLUDING ALL) PARTITION BY RANGE (id);
         DO $$ BEGIN FOR day IN 0..7 LOOP
             EXECUTE format('CREATE TABLE part_%s PARTITION OF parts FOR VALUES FROM (%s) TO (%s)', day,
                            snowflake_at(current_date - day), snowflake_at(current_date - day + 1));
         END LOOP; END $$;
         INSERT INTO parts TABLE events; ANALYZE events, parts",
    );
    site
}

const LAYOUT: &str = "'default epoch=2020-01-01'";
const RECENT: &str = "snowflake_time(id) > now() - interval '1 hour'";

#[track_caller]
fn assert_indexed(session: &mut Client, query: &str) {
    let plan = session.text(&format!("EXPLAIN {query}"));
    let indexed = plan.contains("Index Cond: (id") || plan.contains("Index Cond: ((id");
    assert!(
        indexed && !plan.contains("Seq Scan on events"),
        "{query}\n{plan}"
    );
}

#[test]
fn the_natural_forms_use_the_index_from_a_sessions_first_query() {
    let site = site();
    let mut session = site.connect();
    session.run(
        "CREATE VIEW timed AS SELECT snowflake_time(id) AS created_at, * FROM events;
         CREATE VIEW doubled AS
             SELECT snowflake_time(id) AS created_at FROM (TABLE events UNION ALL TABLE events) twice;
         CREATE VIEW counted AS SELECT id, count(*) FROM events GROUP BY id;
         CREATE TABLE windows AS SELECT now() - interval '1 hour' AS since; ANALYZE windows;
         CREATE DOMAIN key AS bigint; CREATE TABLE keyed (id key PRIMARY KEY, n int);
         INSERT INTO keyed TABLE events; ANALYZE keyed",
    );
    let conditions = [
        RECENT.into(),
        format!("snowflake_time(id, {LAYOUT}) > now() - interval '1 hour'"),
        "now() - interval '1 hour' <= snowflake_time(id)".into(),
        "snowflake_time(id) < '2021-01-01'".into(),
        "snowflake_time(id) = now()".into(),
        "snowflake_time(id) > current_date + 1".into(),
        "snowflake_time(id) >= localtimestamp - interval '1 hour'".into(),
        "snowflake_time(id) BETWEEN now() - interval '2 hours' AND now() - interval '1 hour'"
            .into(),
        "snowflake_time(id) NOT BETWEEN '2021-01-01' AND now()".into(),
        format!("{RECENT} OR id = 5"),
    ];
    let selects =
        conditions.map(|condition: String| format!("SELECT * FROM events WHERE {condition}"));
    let others = [
        "SELECT * FROM timed WHERE created_at > now()".into(),
        "SELECT * FROM doubled WHERE created_at > now()".into(),
        "SELECT * FROM doubled WHERE created_at = now()".into(),
        format!("SELECT * FROM counted WHERE {RECENT}"),
        format!("SELECT * FROM keyed WHERE {RECENT}"),
        format!("SELECT * FROM windows LEFT JOIN events ON {RECENT}"),
        "SELECT * FROM windows JOIN events ON snowflake_time(id) BETWEEN since AND since + '1 min'"
            .into(),
        "SELECT * FROM events WHERE snowflake_time(id) BETWEEN (TABLE windows) AND now()".into(),
        format!("UPDATE events SET n = 0 WHERE {RECENT}"),
        format!("DELETE FROM events WHERE {RECENT}"),
    ];
    for query in selects.iter().chain(&others) {
        assert_indexed(&mut site.connect(), query);
    }

    // The setting counts although the library is not loaded yet.
    let mut session = site.connect();
    session.run("SET distid.enable_time_bounds = off");
    assert_contains(
        session.text(&format!("EXPLAIN {}", selects[0])),
        &["Seq Scan"],
    );
}

#[test]
fn partitions_are_pruned_when_planning_and_when_running() {
    let site = site();
    let mut session = site.connect();
    let today = session
        .text("SELECT min(snowflake_time(id)) FROM (SELECT snowflake_at(current_date)) t(id)");
    let plan = session.text(&format!(
        "EXPLAIN SELECT * FROM parts WHERE snowflake_time(id, {LAYOUT}) >= '{today}'"
    ));
    assert!(
        plan.contains("part_0") && !plan.contains("Append"),
        "{plan}"
    );

    session.run(
        "SET plan_cache_mode = force_generic_plan;
         PREPARE since(timestamptz) AS SELECT * FROM parts WHERE snowflake_time(id) >= $1",
    );
    for query in [
        format!("SELECT * FROM parts WHERE snowflake_time(id) >= '{today}'"),
        format!("DELETE FROM parts WHERE snowflake_time(id) >= '{today}'::date"),
        format!("EXECUTE since('{today}')"),
    ] {
        assert_contains(
            session.text(&format!("EXPLAIN {query}")),
            &["Subplans Removed: 7"],
        );
    }
    let late = format!(
        "EXPLAIN ANALYZE SELECT * FROM parts WHERE snowflake_time(id) >= (SELECT timestamptz '{today}')"
    );
    assert!(session.text(&late).matches("(never executed)").count() >= 7);
}

#[test]
fn row_estimates_are_those_of_the_key() {
    let site = site();
    let mut session = site.connect();
    for table in ["events", "parts"] {
        for condition in [
            "snowflake_time(id) > now() - interval '2000 minutes'",
            "snowflake_time(id) BETWEEN now() - interval '5000 minutes' AND now() - interval '3000 minutes'",
        ] {
            let plan = session.text(&format!(
                "EXPLAIN (FORMAT JSON) SELECT * FROM {table} WHERE {condition}"
            ));
            let plan: Value = serde_json::from_str(&plan).unwrap();
            let rows = plan[0]["Plan"]["Plan Rows"].as_f64().unwrap();
            assert!((1800.0..2200.0).contains(&rows), "{plan}");
        }
    }
}

#[test]
fn an_index_or_a_partition_key_on_the_time_still_serves() {
    let site = site();
    let mut session = site.connect();
    let time = format!("snowflake_time(id, {LAYOUT})");
    session.run(&format!(
        "CREATE TABLE indexed AS TABLE events; CREATE INDEX by_time ON indexed ({time});
         CREATE TABLE partial AS TABLE events; CREATE INDEX early ON partial (n) WHERE {time} < '2021-01-01';
         CREATE TABLE split (id bigint) PARTITION BY RANGE ({time});
         CREATE TABLE old PARTITION OF split FOR VALUES FROM (MINVALUE) TO ('2021-01-01');
         CREATE TABLE rest PARTITION OF split DEFAULT; ANALYZE indexed, partial"
    ));
    let mut plan = |table| {
        session.text(&format!(
            "EXPLAIN SELECT * FROM {table} WHERE {time} < '2020-06-01'"
        ))
    };
    assert_contains(plan("indexed"), &["by_time"]);
    assert_contains(plan("partial"), &["early"]);
    assert!(!plan("split").contains("Append"));
}

#[test]
fn row_security_keeps_the_index_and_shows_no_hidden_key_in_an_error() {
    let site = site();
    let mut session = site.connect();
    session.run(&format!(
        "INSERT INTO events VALUES (-42, -1);
         CREATE VIEW barred WITH (security_barrier) AS SELECT * FROM events WHERE n + 0 + 0 + 0 + 0 + 0 > 0;
         SELECT 1 FROM events WHERE {RECENT}"
    ));
    let all = "snowflake_time(id) <= now()";
    assert_contains(
        session.error(&format!("SELECT FROM events WHERE {all}"), "22023"),
        &["-42"],
    );
    assert_eq!(
        session.text(&format!("SELECT count(*) FROM barred WHERE {all}")),
        "10000"
    );
    session.run(
        "ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY visible ON events USING (n + 0 + 0 + 0 + 0 + 0 > 0)",
    );
    assert_eq!(
        session.text(&format!("SELECT count(*) FROM events WHERE {all}")),
        "10000"
    );
    assert_indexed(
        &mut session,
        &format!("SELECT * FROM events WHERE {RECENT}"),
    );
}
