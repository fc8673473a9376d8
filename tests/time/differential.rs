//! The rewrite changes no result: each query runs with it and without it.

use fastrand::Rng;
use support::*;

use crate::{change_layout, extension};

/// The rows, or the SQLSTATE.
fn outcome(session: &mut Client, query: &str) -> Result<Option<String>, String> {
    let rows =
        format!("SELECT string_agg(found::text, ' ' ORDER BY found::text) FROM ({query}) found");
    match session.query_one(&rows, &[]) {
        Ok(row) => Ok(row.get(0)),
        Err(error) => Err(error.code().expect(query).code().into()),
    }
}

#[track_caller]
fn same_either_way(session: &mut Client, query: &str) -> Result<Option<String>, String> {
    let [plain, rewritten] = ["off", "on"].map(|setting| {
        session.run(&format!("SET distid.enable_time_bounds = {setting}"));
        outcome(session, query)
    });
    assert_eq!(plain, rewritten, "{query}");
    plain
}

/// Makes random conditions on `a.id` whose moments lie on and around the ticks that have rows.
struct Conditions {
    random: Rng,
    layout: &'static str,
    moments: Vec<String>,
}

impl Conditions {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn moment(&mut self, joined: bool) -> String {
        let moment = self.moments[self.random.usize(..self.moments.len())].clone();
        let nudge = self.pick(&[
            "0", "0", "1 us", "-1 us", "500 us", "-1 ms", "5 ms", "0.5 s", "1 s",
        ]);
        let moment = format!("timestamptz '{moment}' + interval '{nudge}'");
        match self.random.usize(..14) {
            0 => self
                .pick(&[
                    "timestamptz 'infinity'",
                    "timestamptz '-infinity'",
                    "NULL::timestamptz",
                    "date 'infinity'",
                    "(SELECT NULL::date)",
                    "date '5874897-12-31'",
                    "timestamp '294276-12-31 23:59:59'",
                    "timestamp '4714-11-24 00:00 BC'",
                    "timestamptz '294276-12-31 00:00+00'",
                    "now()",
                ])
                .into(),
            1 => format!("({moment})::date"),
            2 | 3 => format!("({moment})::timestamp"),
            4 => format!("(SELECT {moment})"),
            5 | 6 if joined => self.pick(&["b.moment", "snowflake_time(b.id)"]).into(),
            7 => self.pick(&["a.moment", "(SELECT a.moment)"]).into(),
            _ => moment,
        }
    }

    fn condition(&mut self, depth: usize, joined: bool) -> String {
        let time = match self.random.bool() {
            true => "snowflake_time(a.id)".into(),
            false => format!("snowflake_time(a.id, '{}')", self.layout),
        };
        let operator = self.pick(&["<", "<=", "=", ">=", ">", "<>"]);
        let (one, other) = (self.moment(joined), self.moment(joined));
        let kind = self.random.usize(..if depth == 0 { 5 } else { 10 });
        let mut inner = || self.condition(depth - 1, joined);
        match kind {
            0 | 1 => format!("{time} {operator} {one}"),
            2 => format!("{one} {operator} {time}"),
            3 => format!("{time} BETWEEN SYMMETRIC {one} AND {other}"),
            4 => format!("{time} BETWEEN {one} AND {other}"),
            5 => format!("({} AND {})", inner(), inner()),
            6 => format!("({} OR {})", inner(), inner()),
            7 => format!("NOT ({})", inner()),
            8 => format!("({} OR a.n % 3 = 0)", inner()),
            _ => format!("({}) IS NOT TRUE", inner()),
        }
    }

    fn query(&mut self) -> String {
        let table = self.pick(&["plain", "plain", "parts", "guarded", "united", "barred"]);
        let (own, joined) = (self.condition(2, false), self.condition(1, true));
        match self.random.usize(..9) {
            0 => format!("SELECT a.n, b.n FROM few b LEFT JOIN {table} a ON {joined}"),
            1 => format!("SELECT a.n, b.n FROM {table} a LEFT JOIN few b ON {joined}"),
            2 => {
                format!("SELECT a.n, b.n FROM {table} a FULL JOIN few b ON a.n = b.n AND {joined}")
            }
            3 => format!(
                "SELECT a.n, b.n FROM few b LEFT JOIN {table} a ON a.n = b.n + 1 WHERE {joined} OR a.n IS NULL"
            ),
            4 => format!(
                "SELECT b.n FROM few b WHERE NOT EXISTS (SELECT FROM {table} a WHERE {joined})"
            ),
            5 => format!("SELECT min(a.id), max(a.id) FROM {table} a WHERE {own}"),
            _ => format!("SELECT a.n FROM {table} a WHERE {own}"),
        }
    }
}

/// The first and the last ID of ticks at the layout's start, at a midnight and at its end.
const TABLES: &str = "
    CREATE TABLE plain (id bigint UNIQUE, n serial, moment timestamptz);
    INSERT INTO plain (id, moment)
    SELECT snowflake_make(start + step * tick, high * (workers - 1), high * ((1 << sequence_bits) - 1)),
           start + (step + high) * tick
    FROM snowflake_layout(), generate_series(0, 3) step, generate_series(0, 1) high,
         unnest(ARRAY[epoch, timestamptz '2026-03-29' - 2 * tick, runs_out_at - 4 * tick]) start;
    INSERT INTO plain (id) VALUES (NULL);
    CREATE TABLE few AS SELECT * FROM plain WHERE n % 4 = 1;
    CREATE TABLE parts (LIKE plain) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF parts FOR VALUES FROM (0) TO (snowflake_at('2026-03-29'));
    CREATE TABLE late PARTITION OF parts FOR VALUES FROM (snowflake_at('2026-03-29')) TO (MAXVALUE);
    CREATE TABLE rest PARTITION OF parts DEFAULT;
    INSERT INTO parts TABLE plain;
    CREATE TABLE guarded (LIKE plain INCLUDING INDEXES);
    INSERT INTO guarded TABLE plain UNION ALL VALUES (-5, 0, now());
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY odd ON guarded USING (n % 2 = 1);
    CREATE VIEW united AS TABLE plain UNION ALL TABLE parts UNION ALL SELECT * FROM few WHERE n > 3;
    CREATE VIEW barred WITH (security_barrier) AS SELECT * FROM plain WHERE n > 2;
    ANALYZE plain, few, parts, guarded";

#[test]
fn random_conditions_give_the_same_rows() {
    for (seed, layout) in [
        (1, "default"),
        (
            2,
            "epoch=1965-01-01 tick=1s time=32 worker=3 sequence=4 worker_last=true",
        ),
        (3, "epoch=2020-01-01 tick=10ms time=39 worker=16 sequence=8"),
    ] {
        let site = extension(Server::builder().set("distid.layout", layout));
        let mut session = site.connect();
        session.run(&format!("SET timezone = 'Europe/Berlin'; {TABLES}"));
        compare_random_queries(&mut session, seed, layout);
    }
}

fn compare_random_queries(session: &mut Client, seed: u64, layout: &'static str) {
    let mut conditions = Conditions {
        random: Rng::with_seed(seed),
        layout,
        moments: session
            .column("SELECT DISTINCT moment::text FROM plain WHERE id IS NOT NULL ORDER BY 1"),
    };
    let (mut with_rows, mut rewritten) = (0, 0);
    for round in 0..500 {
        session.run(&format!("SET enable_seqscan = {}", round % 2));
        let query = conditions.query();
        with_rows += usize::from(same_either_way(session, &query).expect(&query).is_some());
        let plan = session.text(&format!("EXPLAIN {query}"));
        rewritten += usize::from(plan.contains("snowflake_bound"));
    }
    assert!(
        with_rows > 250 && rewritten > 150,
        "{with_rows} had rows, {rewritten} were rewritten"
    );
}

#[test]
fn random_conditions_give_the_same_rows_with_old_keys_and_then_with_two_layouts() {
    let site = extension(Server::builder().fake_clock());
    site.set_time("2026-03-29 12:00");
    let mut session = site.connect();
    session.run(&format!(
        "{TABLES}; SELECT snowflake_next(), snowflake_set_old_keys(5000000);
         INSERT INTO plain (id, moment) SELECT id, '2025-01-01' FROM generate_series(4999999, 5000001) id"
    ));
    compare_random_queries(&mut session, 4, "default");
    let older = "EXPLAIN SELECT FROM plain WHERE snowflake_time(id) < now()";
    assert_contains(session.text(older), &["id >= ", "id <= "]);

    // Both layouts have IDs for the times around the change, and between them lie IDs of neither.
    change_layout(&site, "default epoch=2024-01-01");
    let mut session = site.connect();
    session.run(
        "SELECT snowflake_accept_layout();
         INSERT INTO plain (id, moment)
         SELECT snowflake_at(moment, layout), moment
         FROM unnest('{default, default epoch=2024-01-01}'::text[]) layout,
              generate_series(timestamptz '2026-03-28 06:10', '2026-03-31', '9 h') moment;
         TRUNCATE parts; INSERT INTO parts TABLE plain; INSERT INTO guarded SELECT * FROM plain WHERE n > 25 AND n % 2 = 1",
    );
    compare_random_queries(&mut session, 5, "default");
}

#[test]
fn no_error_is_new_and_a_key_that_does_not_fit_is_never_a_match() {
    let site = extension(Server::builder());
    let mut session = site.connect();
    session.run(
        "CREATE TABLE empty (id bigint PRIMARY KEY); CREATE SEQUENCE calls;
         CREATE TABLE mixed (id bigint PRIMARY KEY, kind text);
         INSERT INTO mixed VALUES (-1, 'unknown'), (1, 'a'), (1::bigint << 60, 'a');
         SET enable_indexscan = off; SET enable_bitmapscan = off",
    );
    for (query, expected) in [
        ("mixed WHERE snowflake_time(id) < now()", Err("22023")),
        (
            "mixed WHERE id > 0 AND snowflake_time(id, 'js53') > now()",
            Err("22023"),
        ),
        (
            "mixed WHERE id > 0 AND snowflake_time(id, 'nonsense') > now()",
            Err("22023"),
        ),
        (
            "mixed WHERE id > 0 AND snowflake_time(id, 'nonsense') < now()",
            Err("22023"),
        ),
        (
            "empty WHERE snowflake_time(id, 'nonsense') > now()",
            Ok(None),
        ),
        (
            "mixed WHERE snowflake_time(id) < date '2025-01-02' AND id > 0",
            Ok(Some("(1)")),
        ),
        (
            "mixed WHERE lower(kind) < 'b' AND snowflake_time(id) < '2025-01-02'",
            Ok(Some("(1)")),
        ),
    ] {
        let found = same_either_way(&mut session, &format!("SELECT id FROM {query}"));
        assert_eq!(
            found.as_ref().map(Option::as_deref).map_err(String::as_str),
            expected,
            "{query}"
        );
    }

    // A volatile moment is still evaluated once for each row.
    session.run(
        "SELECT FROM mixed WHERE id > 0 AND snowflake_time(id) = to_timestamp(nextval('calls'))",
    );
    assert_eq!(session.text("SELECT currval('calls')"), "2");

    session.run("RESET ALL; SET enable_seqscan = off");
    session.error(
        "DELETE FROM mixed WHERE snowflake_time(id) < '2025-01-02'",
        "22023",
    );
}

#[test]
fn a_cached_plan_follows_the_ranges_and_the_time_zone() {
    let site = extension(Server::builder());
    site.connect().run(
        "CREATE TABLE t (id bigint PRIMARY KEY); SELECT snowflake_next();
         INSERT INTO t VALUES (snowflake_at('2025-06-01 01:00+00')), (snowflake_at('2026-06-01 01:00+00'))",
    );
    change_layout(&site, "default epoch=2024-01-01");
    let mut session = site.connect();
    session.run(
        "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
         PREPARE fixed AS SELECT count(*) FROM t WHERE snowflake_time(id) >= timestamptz '2025-06-01 00:00+00';
         PREPARE local AS SELECT count(*) FROM t WHERE snowflake_time(id, 'default') >= date '2025-06-01'",
    );
    assert_contains(session.text("EXPLAIN EXECUTE fixed"), &["Index Cond"]);
    assert_eq!(session.text("EXECUTE fixed; EXECUTE local"), "2\n2");
    site.connect().run(
        "SELECT snowflake_accept_layout(), snowflake_set_old_keys(snowflake_at('2026-01-01'))",
    );
    session.run("SET timezone = 'America/New_York'");
    assert_eq!(session.text("EXECUTE fixed; EXECUTE local"), "1\n1");
}
