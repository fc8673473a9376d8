//! Each finding of `distid_check` that both editions have: it fires, and its remedy clears it.

use support::*;

use crate::shop::*;

in_both_editions!(
    the_remedy_for_a_full_key_from_start_to_end,
    more_tags_than_a_dump_can_lock,
    a_layout_in_its_last_year_and_past_it,
    it_draws_nothing_keeps_no_lock_and_waits_for_no_ddl,
    a_standby_is_healthy,
    keys_that_are_filling_or_full,
    tags_and_the_columns_that_they_feed,
    missing_partitions
);

const PARTITIONED: &str = "
    CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next()) PARTITION BY RANGE (id);";
const PRESENT: &str = "
    CREATE TABLE present PARTITION OF orders
        FOR VALUES FROM (snowflake_at(now() - '1 day'::interval)) TO (snowflake_at(date_trunc('day', now()) + '2 days'));";
const NEXT: &str = "
    CREATE TABLE next PARTITION OF orders
        FOR VALUES FROM (snowflake_at(date_trunc('day', now()) + '2 days')) TO (MAXVALUE);";
const BY_SERIAL: &str = "
    CREATE TABLE orders (id serial PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF orders FOR VALUES FROM (1) TO (5000);";

struct Case<'a> {
    schema: &'a str,
    /// The start of each finding, as `severity|subject|problem`.
    findings: &'a [&'a str],
    /// How an insert into `orders` fails meanwhile.
    sqlstate: Option<&'a str>,
    remedy: &'a str,
}

fn run(edition: Edition, cases: &[Case]) {
    let (server, mut owner) = shop_of(edition, edition.builder());
    let mut monitor = monitor(&server);
    for case in cases {
        owner.run(case.schema);
        assert_findings(&mut monitor, case.findings);
        match case.sqlstate {
            Some(sqlstate) => _ = owner.pg_error(INSERT, sqlstate),
            None => owner.run(&format!("BEGIN; {INSERT}; ROLLBACK")),
        }
        owner.run(case.remedy);
        assert_findings(&mut owner, &[]);
        owner.run(INSERT);
        owner
            .run("DROP TABLE IF EXISTS items, orders; SELECT segment_drop('t', if_exists => true)");
    }
}

fn keys_that_are_filling_or_full(edition: Edition) {
    run(edition, &[
        Case {
            schema: "CREATE TABLE orders (id serial); SELECT setval('orders_id_seq', 1610612736)",
            findings: &["warning|public.orders.id|The key is 75% full"],
            sqlstate: None,
            remedy: "SELECT setval('orders_id_seq', 1610612735)",
        },
        Case {
            schema: "CREATE TABLE orders (id serial); SELECT setval('orders_id_seq', 2147483647);
                     ALTER TABLE orders ALTER id TYPE bigint",
            findings: &["error|public.orders.id|The key is full: sequence public.orders_id_seq"],
            sqlstate: Some("2200H"),
            remedy: "ALTER SEQUENCE orders_id_seq AS bigint NO MINVALUE NO MAXVALUE",
        },
        Case {
            schema: "CREATE TABLE orders (id bigserial PRIMARY KEY); SELECT setval('orders_id_seq', 40000);
                     CREATE TABLE items (o smallint REFERENCES orders)",
            findings: &["error|public.orders.id|The key is full: column public.items.o"],
            sqlstate: None,
            remedy: "ALTER TABLE items ALTER o TYPE bigint",
        },
        Case {
            schema: "CREATE TABLE orders (id int DEFAULT snowflake_next())",
            findings: &["error|public.orders.id|Snowflakes have reached"],
            sqlstate: Some("22003"),
            remedy: "ALTER TABLE orders ALTER id TYPE bigint",
        },
        Case {
            schema: "CREATE TABLE orders (id numeric(3)); CREATE SEQUENCE s START 1000 OWNED BY orders.id;
                     ALTER TABLE orders ALTER id SET DEFAULT nextval('s')",
            findings: &["error|public.orders.id|The key is full: column public.orders.id (numeric(3,0)) ends at 999"],
            sqlstate: Some("22003"),
            remedy: "ALTER TABLE orders ALTER id TYPE bigint",
        },
        Case {
            schema: "CREATE SEQUENCE hidden START 2147483648;
                     CREATE FUNCTION next_key() RETURNS bigint LANGUAGE plpgsql AS $$BEGIN RETURN nextval('hidden'); END$$;
                     CREATE TABLE orders (id int DEFAULT next_key())",
            findings: &["error|public.orders.id|The key is full"],
            sqlstate: Some("22003"),
            remedy: "ALTER TABLE orders ALTER id TYPE bigint",
        },
        Case {
            schema: "CREATE TABLE orders (id bigserial CONSTRAINT low CHECK (id BETWEEN 1 AND 5000000000),
                         CHECK (id < 9 OR id > 8), CHECK (id % 10 < 5));
                     SELECT setval('orders_id_seq', 5000000000)",
            findings: &["error|public.orders.id|The key is full: constraint low ends at 5000000000"],
            sqlstate: Some("23514"),
            remedy: "ALTER TABLE orders DROP CONSTRAINT low",
        },
        Case {
            schema: "CREATE TABLE orders (id int DEFAULT nextval('gone'::text))",
            findings: &["error|public.orders.id|Its default names a sequence that does not exist"],
            sqlstate: Some("42P01"),
            remedy: "CREATE SEQUENCE gone",
        },
    ]);
}

fn tags_and_the_columns_that_they_feed(edition: Edition) {
    run(edition, &[
        Case {
            schema: "SELECT segment_create('t'); CREATE TABLE orders (id int DEFAULT segment_next('t'))",
            findings: &["warning|public.orders.id|Tag 't' can outgrow column public.orders.id"],
            sqlstate: None,
            remedy: "SELECT segment_alter('t', max_id => 2147483647)",
        },
        Case {
            schema: "SELECT segment_create('t'), segment_advance('t', 2147483647);
                     CREATE TABLE orders (id int DEFAULT segment_next('t'))",
            findings: &["error|public.orders.id|The key is full"],
            sqlstate: Some("22003"),
            remedy: "ALTER TABLE orders ALTER id TYPE bigint",
        },
        Case {
            schema: "SELECT segment_create('t', max_id => 1000, step => 1), segment_advance('t', 800);
                     CREATE TABLE orders (id text DEFAULT segment_next('t'))",
            findings: &["warning|tag 't'|The tag is 80% full"],
            sqlstate: None,
            remedy: "SELECT segment_alter('t', max_id => 1000000)",
        },
        Case {
            schema: "SELECT segment_create('t', max_id => 1), segment_next('t');
                     CREATE TABLE orders (id text DEFAULT segment_next('t'))",
            findings: &["error|tag 't'|The tag has run out"],
            sqlstate: Some("2200H"),
            remedy: "SELECT segment_alter('t', max_id => 1000000)",
        },
        Case {
            schema: "CREATE TABLE orders (id text DEFAULT '0' || segment_next('t'))",
            findings: &["error|public.orders.id|It draws from tag 't', which does not exist"],
            sqlstate: Some("42704"),
            remedy: "SELECT segment_create('t')",
        },
        Case {
            schema: "SELECT segment_create('t'), segment_revoke('t', 'public');
                     CREATE TABLE orders (id bigint DEFAULT segment_next('t')); GRANT INSERT ON orders TO app",
            findings: &["warning|public.orders.id|Role app may insert, but may not draw"],
            sqlstate: None,
            remedy: "SELECT segment_grant('t', 'app')",
        },
    ]);
}

fn missing_partitions(edition: Edition) {
    run(edition, &[
        Case {
            schema: PARTITIONED,
            findings: &["error|public.orders|No partition takes the present snowflakes"],
            sqlstate: Some("23514"),
            remedy: "CALL snowflake_partitions('orders', '1 month')",
        },
        Case {
            schema: &format!("{PARTITIONED} {PRESENT}"),
            findings: &["warning|public.orders|No partition is ready"],
            sqlstate: None,
            remedy: NEXT,
        },
        Case {
            schema: &format!("{PARTITIONED} {NEXT} CREATE TABLE rest PARTITION OF orders DEFAULT"),
            findings: &["warning|public.orders|The present snowflakes go to the default partition"],
            sqlstate: None,
            remedy: PRESENT,
        },
        Case {
            schema: "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next());
                     CREATE TABLE items (o bigint REFERENCES orders, region text) PARTITION BY LIST (region);
                     CREATE TABLE eu PARTITION OF items FOR VALUES IN ('eu') PARTITION BY RANGE (o)",
            findings: &["error|public.eu|No partition takes the present snowflakes"],
            sqlstate: None,
            remedy: "CREATE TABLE rest PARTITION OF eu FOR VALUES FROM (0) TO (MAXVALUE)",
        },
        Case {
            schema: &format!("{BY_SERIAL} SELECT setval('orders_id_seq', 4999)"),
            findings: &["error|public.orders|No partition takes 5000 in id, which comes next"],
            sqlstate: Some("23514"),
            remedy: "CREATE TABLE rest PARTITION OF orders DEFAULT",
        },
        Case {
            schema: &format!("{BY_SERIAL} SELECT setval('orders_id_seq', 4500)"),
            findings: &["warning|public.orders|No partition takes 5501 in id, which comes soon"],
            sqlstate: None,
            remedy: "CREATE TABLE rest PARTITION OF orders DEFAULT",
        },
    ]);
}

fn the_remedy_for_a_full_key_from_start_to_end(edition: Edition) {
    let (_server, mut owner) = shop_of(edition, edition.builder());
    owner.run(
        "CREATE TABLE orders (id serial PRIMARY KEY); SELECT setval('orders_id_seq', 2147483647)",
    );
    let remedy = owner.text("SELECT remedy FROM distid_check()");
    let plan = owner.query(&statements(&remedy), &[]).expect("the plan");
    let statements: Vec<String> = plan.iter().filter_map(|row| row.get("statement")).collect();
    owner.run(&statements[0]);
    assert_contains(
        owner.text(CHECK),
        &["warning|public.orders|An online widening"],
    );
    statements[1..].iter().for_each(|it| owner.run(it));
    assert_findings(&mut owner, &[]);
    assert_eq!(owner.one::<i64>(INSERT), 2147483648);
}

fn more_tags_than_a_dump_can_lock(edition: Edition) {
    let (_server, mut owner) = shop_with_few_locks(edition);
    owner.run("SELECT segment_create('t' || n) FROM generate_series(1, 100) n");
    assert_findings(&mut owner, &[]);
    owner.run("SELECT segment_create('one more')");
    assert_findings(&mut owner, &["warning|tags|There are 101 tags"]);
    let findings = owner.text("SELECT * FROM distid_check()");
    assert_contains(findings, &["pg_dump before PostgreSQL 18"]);
}

fn a_layout_in_its_last_year_and_past_it(edition: Edition) {
    let (server, mut owner) = shop_of(edition, edition.builder().fake_clock());
    let left: f64 =
        owner.one("SELECT date_part('epoch', runs_out_at - now()) FROM snowflake_layout()");
    for (days_left, findings) in [
        (370.0, &[][..]),
        (
            360.0,
            &["warning|snowflakes|Layout \"default\" runs out at 2094"],
        ),
        (-1.0, &["error|snowflakes|"]),
    ] {
        server.set_clock(left - days_left * 86400.0);
        assert_findings(&mut owner, findings);
    }
    owner.error("SELECT snowflake_next()", "2200H");
}

#[test]
fn a_sequence_that_the_portable_editions_owner_cannot_read() {
    let (server, mut owner) = shop_of(Edition::Portable, Edition::Portable.builder());
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("CREATE TABLE orders (id serial)");
    assert_findings(
        &mut owner,
        &["warning|public.orders.id|The key cannot be watched"],
    );
    superuser.run(&statements(
        &owner.text("SELECT remedy FROM distid_check()"),
    ));
    assert_findings(&mut owner, &[]);
}

fn it_draws_nothing_keeps_no_lock_and_waits_for_no_ddl(edition: Edition) {
    let (server, mut owner) = shop_of(edition, edition.builder());
    owner.run(&format!(
        "{PARTITIONED} {PRESENT} SELECT segment_create('t');
             CREATE TABLE items (n serial PRIMARY KEY, t bigint DEFAULT segment_next('t'));
             CREATE TABLE wheel (n int GENERATED ALWAYS AS IDENTITY (MAXVALUE 2 CYCLE));
             SELECT setval('wheel_n_seq', 2)"
    ));
    let unready = "warning|public.orders|No partition is ready";
    let sequences = "SELECT sequencename, last_value FROM pg_sequences ORDER BY 1";
    let before = owner.text(sequences);
    let mut monitor = monitor(&server);
    monitor.run("SET statement_timeout = '20s'; BEGIN READ ONLY");
    assert_findings(&mut monitor, &[unready]);
    let locks = "SELECT relation::regclass FROM pg_locks JOIN pg_class ON oid = relation
                     WHERE relnamespace::regnamespace::text IN ('public', 'distid_tags')";
    assert_eq!(monitor.text(locks), "");
    monitor.run("COMMIT");
    assert_eq!(owner.text(sequences), before);

    owner.run("BEGIN; DROP TABLE orders, items; SELECT segment_drop('t')");
    assert_findings(&mut monitor, &[unready]);
    assert_eq!(monitor.one::<i64>("SELECT count(*) FROM key_headroom()"), 3);
    owner.run("ROLLBACK");
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("BEGIN; ALTER SEQUENCE distid_state.mark RENAME TO busy");
    assert_contains(monitor.text(CHECK), &[unready]);
    superuser.run("ROLLBACK");

    server.connect_as(DATABASE, APP).pg_error(CHECK, "42501");
}

fn a_standby_is_healthy(edition: Edition) {
    let (primary, mut owner) = shop_of(edition, edition.builder());
    owner.run(&format!(
            "SELECT segment_create('t'); CREATE UNLOGGED TABLE scratch (id serial);
             CREATE TABLE orders (id bigint DEFAULT snowflake_next(), n bigint DEFAULT segment_next('t'));
             {INSERT}"
        ));
    let standby = Server::builder().standby_of(&primary, "standby");
    assert_findings(&mut monitor(&standby), &[]);
}

#[test]
fn a_role_that_may_not_draw_from_a_defaults_counter() {
    let (server, mut owner) = shop(
        "SELECT counter_create('numbers'); CREATE TABLE orders (id bigint DEFAULT counter_next('numbers'));
         GRANT SELECT, INSERT ON orders TO app",
    );
    assert_findings(
        &mut owner,
        &["warning|public.orders.id|Role app may insert, but may not draw from counter"],
    );
    let remedy = owner.text("SELECT split_part(remedy, 'Run: ', 2) FROM distid_check()");
    owner.run(&remedy);
    assert_eq!(server.connect_as(DATABASE, APP).one::<i64>(INSERT), 1);
}

#[test]
fn a_portable_edition_that_a_former_owner_keeps() {
    let (server, _) = Edition::Portable.start();
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("ALTER DATABASE shop OWNER TO app");
    assert_contains(
        superuser.text(CHECK),
        &["error|distid_state|", "role owner"],
    );
    superuser.run("REASSIGN OWNED BY owner TO app");
    assert_findings(&mut server.connect_as(DATABASE, APP), &[]);
}

#[test]
fn a_prefix_that_gives_no_public_id() {
    let (_server, mut owner) = Edition::Portable.start();
    owner.run("CREATE TABLE orders (id text DEFAULT public_id('ord', snowflake_next()))");
    assert_findings(&mut owner, &["error|prefix 'ord'|It gives no public ID"]);
    owner.run("SELECT public_id_create('ord')");
    assert_contains(owner.text(CHECK), &["error|prefix 'ord'|", "pgcrypto"]);
    owner.run("CREATE EXTENSION pgcrypto");
    assert_findings(&mut owner, &[]);
}
