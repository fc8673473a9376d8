//! Applications that use a migrated key's sequence.

use support::*;

use crate::shop::*;

in_both_editions!(
    currval_and_lastval_give_the_key_for_any_role_and_after_a_restore,
    nextval_fails_and_setval_harms_nothing,
    the_default_skips_the_number_of_a_restarted_sequence,
    keys_that_share_a_sequence_move_together_and_back,
    the_check_mends_what_breaks_a_kept_sequence,
);

const NEXTVAL: &str = "SELECT nextval('orders_id_seq')";
const CURRVAL: &str = "SELECT currval(pg_get_serial_sequence('orders', 'id'))";
const LASTVAL: &str = "SELECT lastval()";
const BULK: &str = "INSERT INTO orders SELECT FROM generate_series(1, 50)";
const CHECK: &str = "SELECT * FROM distid_check()";

#[track_caller]
fn assert_reads_its_key(session: &mut Client) {
    let id = assert_takes_snowflake(session, INSERT);
    assert_eq!([CURRVAL, LASTVAL].map(|it| session.one::<i64>(it)), [id; 2]);
}

fn currval_and_lastval_give_the_key_for_any_role_and_after_a_restore(edition: Edition) {
    let (server, mut owner) = edition.start();
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("CREATE ROLE clerk LOGIN; GRANT CREATE ON SCHEMA public TO clerk");
    let mut clerk = server.connect_as(DATABASE, "clerk");
    let mut app = server.connect_as(DATABASE, APP);
    for key in ["bigint GENERATED ALWAYS AS IDENTITY", "serial"] {
        clerk.run(&format!(
            "DROP TABLE IF EXISTS orders; CREATE TABLE orders (id {key}, line serial);
             GRANT SELECT, INSERT ON orders TO app, owner; GRANT USAGE ON orders_line_seq TO app;
             COMMENT ON SEQUENCE orders_id_seq IS 'mine'; GRANT USAGE ON orders_id_seq TO app;
             {INSERT}; {MIGRATE}"
        ));
        app.run(INSERT);
        let last_drawn = "SELECT lastval() = currval('orders_line_seq')";
        assert!(app.one::<bool>(last_drawn));
        clerk.run("ALTER TABLE orders DROP line");
        assert_reads_its_key(&mut app);
        let comment = "SELECT obj_description('orders_id_seq'::regclass)";
        assert_eq!(clerk.text(comment), "mine");
    }
    clerk.run("REVOKE USAGE ON orders_id_seq FROM app");
    let id = assert_takes_snowflake(&mut app, INSERT);
    assert_eq!(app.one::<i64>(LASTVAL), id);
    app.pg_error(CURRVAL, "42501");
    app.pg_error(NEXTVAL, "42501");
    assert_eq!(owner.text(CHECK), "");
    assert_eq!(owner.text("SELECT * FROM key_headroom()"), "");

    let mut restored = owned_database(&server, "restored");
    server.psql("restored", &server.tool("pg_dump").arg(DATABASE).succeeds());
    if edition == Edition::Portable {
        restored.run("SELECT distid_configure(2)");
    }
    assert_reads_its_key(&mut server.connect_as("restored", "clerk"));
    assert_eq!(restored.text(CHECK), "");
}

fn nextval_fails_and_setval_harms_nothing(edition: Edition) {
    let (server, mut owner) = edition.start_with(edition.builder().no_preload());
    let connect = || connect(&server);
    owner.run(&format!("{BARE_ORDERS} {MIGRATE}"));
    connect().pg_error(NEXTVAL, "2200H");
    for value in ["0", "1", "(SELECT max(id) FROM orders)"] {
        owner.run(&format!(
            "{INSERT}; SELECT setval('orders_id_seq', {value})"
        ));
        connect().pg_error(NEXTVAL, "2200H");
        owner.pg_error(NEXTVAL, "2200H");
    }
    for restart in [
        "SELECT setval('orders_id_seq', 5, false)",
        "ALTER SEQUENCE orders_id_seq RESTART",
        "TRUNCATE orders RESTART IDENTITY",
    ] {
        owner.run(restart);
        assert_contains(owner.text(CHECK), &["warning", "It was restarted"]);
        if edition == Edition::Extension {
            assert_contains(owner.error(NEXTVAL, "2200H"), &["preload"]);
        }
        assert_reads_its_key(&mut owner);
        connect().pg_error(NEXTVAL, "2200H");
    }

    owner.run(&format!("BEGIN; {BULK}; DISCARD SEQUENCES; COMMIT"));
    owner.pg_error(CURRVAL, "55000");
    owner.pg_error(LASTVAL, "55000");
    owner.run("CREATE SEQUENCE plain");
    for other in ["'plain'", "'distid_state.mark'", "'orders'", "0"] {
        owner.error(&format!("SELECT snowflake_nextval({other})"), "55000");
    }
    assert_eq!(owner.one::<i64>("SELECT nextval('plain')"), 1);
    owner.error("SELECT snowflake_nextval('orders_id_seq', 99)", "22023");
    for arguments in ["99", "-1", "keep_sequence => NULL"] {
        let migrate = format!("SELECT snowflake_migrate('orders', 'id', {arguments})");
        owner.error(&migrate, "22023");
    }

    owner.run(MIGRATE_AND_DROP);
    assert_takes_snowflake(&mut owner, INSERT);
    owner.pg_error(NEXTVAL, "42P01");
}

fn the_default_skips_the_number_of_a_restarted_sequence(edition: Edition) {
    // Within a tick, each snowflake is the last one plus 1.
    let layout = "tick=1s time=31 sequence=16";
    let builder = edition.builder().no_preload();
    let (server, mut owner) = edition.start_with(match edition {
        Edition::Extension => builder.set("distid.layout", layout),
        Edition::Portable => builder,
    });
    if edition == Edition::Portable {
        owner.run(&format!(
            "SELECT distid_configure({WORKER_ID}, layout => '{layout}')"
        ));
    }
    owner.run(&format!(
        "CREATE TABLE orders (id serial PRIMARY KEY); {MIGRATE}; {INSERT}"
    ));
    let mut unloaded = connect(&server);
    for gaps in [&[1_i64][..], &[20], &[1, 1], &[1 << 50]] {
        for gap in gaps {
            unloaded.run(&format!(
                "SELECT setval('orders_id_seq', max(id) + {gap}::bigint, false) FROM orders;
                 INSERT INTO orders VALUES (nextval('orders_id_seq'))"
            ));
        }
        assert_eq!(owner.execute(BULK, &[]).expect("no key repeats"), 50);
    }
}

fn keys_that_share_a_sequence_move_together_and_back(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run(
        "CREATE SEQUENCE orders_id_seq START 3 INCREMENT 50;
         CREATE TABLE orders (id int DEFAULT nextval('orders_id_seq'));
         CREATE TABLE refunds (LIKE orders INCLUDING DEFAULTS);
         CREATE VIEW newest AS SELECT currval('orders_id_seq')",
    );
    assert_contains(owner.error(MIGRATE, "2BP01"), &["public.refunds", "bigint"]);
    owner.run("ALTER TABLE refunds ALTER id TYPE bigint; INSERT INTO refunds VALUES (2 ^ 62)");
    assert_contains(owner.error(MIGRATE, "55000"), &["public.refunds.id holds"]);
    let named = "Sequence public.orders_id_seq has the increment 50";
    assert_contains(migration_notes(&mut owner, "Warning"), &[named]);
    owner.run(&format!("UPDATE refunds SET id = 5000; {MIGRATE}"));
    assert!(owner.one::<bool>("SELECT snowflake_time(id) IS NULL FROM refunds"));

    let refund = INSERT.replace("orders", "refunds");
    let id = assert_takes_snowflake(&mut owner, &refund);
    assert_eq!(owner.one::<i64>("TABLE newest"), id);
    owner.run(REVERT);
    let [first, second] = [INSERT, &refund].map(|insert| owner.one::<i64>(insert));
    assert!(first - 49 > id);
    assert_eq!((first % 50, second - first), (3, 50));
    assert_eq!(owner.text(CHECK), "");
}

fn the_check_mends_what_breaks_a_kept_sequence(edition: Edition) {
    let (_server, mut owner) = edition.start();
    owner.run(&format!("{BARE_ORDERS} {MIGRATE}"));
    let mut harms = vec![
        "ALTER SEQUENCE orders_id_seq INCREMENT 1",
        "ALTER SEQUENCE orders_id_seq RESTART",
        "ALTER SEQUENCE orders_id_seq CACHE 20",
        "ALTER TABLE orders ALTER id SET DEFAULT nextval('orders_id_seq')",
    ];
    if edition == Edition::Portable {
        harms.push("REVOKE ALL ON orders_id_seq FROM owner, pg_database_owner");
    }
    for harm in harms {
        owner.run(harm);
        let remedy: String = owner.one("SELECT split_part(remedy, 'Run: ', 2) FROM distid_check()");
        owner.run(&remedy);
        assert_eq!(owner.text(CHECK), "", "{harm}");
        assert_reads_its_key(&mut owner);
    }
}

#[test]
fn a_bulk_load_sets_the_sequence_seldom_and_nothing_can_tell() {
    let (server, mut owner) = shop(&format!(
        "CREATE TABLE orders (id serial, seen bigint); CREATE SEQUENCE other; {MIGRATE};
         CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
             AS $$BEGIN new.seen := currval('orders_id_seq'); RETURN new; END$$"
    ));
    let stored = "SELECT last_value = snowflake_last() FROM orders_id_seq";
    owner.run(&format!("BEGIN; {BULK}"));
    assert!(!owner.one::<bool>(stored));
    owner.run("COMMIT");
    assert!(owner.one::<bool>(stored));
    let mut loader = connect(&server);
    loader.run("SELECT snowflake_last()");
    loader.run(&format!("BEGIN; {BULK}"));
    assert!(!loader.one::<bool>(stored));
    loader.run("COMMIT");

    let current = "SELECT currval('orders_id_seq') = snowflake_last()";
    let last = "SELECT lastval() = snowflake_last()";
    for (then, holds) in [
        ("", current),
        ("", last),
        ("ROLLBACK; BEGIN READ ONLY", last),
        ("SELECT nextval('other')", "SELECT lastval() = 1"),
        (&format!("SELECT nextval('other'); {BULK}"), last),
        (
            "SELECT setval('orders_id_seq', 7)",
            "SELECT currval('orders_id_seq') = 7",
        ),
        ("DROP TABLE orders", last),
        (
            REVERT,
            "SELECT nextval('orders_id_seq') > snowflake_last() AND lastval() > 0",
        ),
    ] {
        owner.run(&format!("BEGIN; {BULK}; {then}"));
        assert!(owner.one::<bool>(holds), "{then}: {holds}");
        owner.run("ROLLBACK");
    }

    owner.run("TRUNCATE orders; CREATE TRIGGER look BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION look()");
    owner.run(BULK);
    // This session prepares currval before it loads the library.
    connect(&server).run(
        "INSERT INTO orders (id) VALUES (setval('orders_id_seq', 1)); INSERT INTO orders SELECT FROM generate_series(1, 49)",
    );
    assert_eq!(
        owner.text("SELECT count(*) FROM orders WHERE seen = id"),
        "100"
    );
}

#[test]
fn where_preloaded_a_plain_nextval_gives_a_snowflake() {
    for setting in ["shared_preload_libraries", "session_preload_libraries"] {
        let builder = Server::builder().no_preload().set(setting, "distid");
        let (server, mut owner) = shop_on(
            builder.set("distid.shard_ids", 100),
            &format!(
                "{BARE_ORDERS} CREATE SEQUENCE plain; GRANT USAGE ON orders_id_seq TO app;
                 CREATE TABLE pooled (id int GENERATED BY DEFAULT AS IDENTITY (INCREMENT 50));
                 CREATE FUNCTION draw(name text) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN nextval(name); END'"
            ),
        );
        let mut app = server.connect_as(DATABASE, APP);
        app.run(&format!(
            "PREPARE early AS {NEXTVAL}; EXECUTE early; SELECT draw('orders_id_seq')"
        ));
        owner.run(
            "SELECT snowflake_migrate('orders', 'id', 100), snowflake_migrate('pooled', 'id')",
        );
        for draw in [
            "SELECT draw('orders_id_seq')",
            "EXECUTE early",
            "SELECT nextval(pg_get_serial_sequence('orders', 'id'))",
            "WITH new AS (SELECT * FROM nextval('orders_id_seq')) SELECT (TABLE new)",
        ] {
            owner.run("SELECT setval('orders_id_seq', 5, false)");
            let id: i64 = app.text(draw).parse().expect("a number");
            let all = "SELECT snowflake_last(), currval('orders_id_seq'), lastval(), snowflake_worker(lastval())";
            assert_eq!(app.text(all), format!("{id}|{id}|{id}|100"));
        }
        assert_eq!(owner.one::<i64>("SELECT draw('plain')"), 1);
        app.pg_error("SELECT draw('plain')", "42501");
        app.pg_error("SELECT nextval('pooled_id_seq')", "42501");
        let pooled = owner.error("SELECT nextval('pooled_id_seq')", "2200H");
        assert_contains(pooled, &["increment was above 1"]);

        let standby = Server::builder()
            .set(setting, "distid")
            .standby_of(&server, "standby");
        standby.connect_to(DATABASE).pg_error(NEXTVAL, "25006");
        owner.run(REVERT);
        let first: i64 = app.one(NEXTVAL);
        assert_eq!(app.text("EXECUTE early"), (first + 1).to_string());
    }
}

#[test]
fn the_planner_calls_no_function_that_an_owner_has_put_in_its_place() {
    let server = Server::builder().preload().no_extension().start();
    let mut owner = owned_database(&server, DATABASE);
    owner.run(
        "CREATE SEQUENCE plain; CREATE SCHEMA distid_state; SET check_function_bodies = off;
         CREATE FUNCTION distid_state.nextval(regclass) RETURNS bigint LANGUAGE sql AS 'planned_nextval'",
    );
    assert_eq!(owner.one::<i64>("SELECT nextval('plain'::text)"), 1);
}

#[test]
fn a_sequence_that_is_tied_to_no_column_is_named() {
    let (_server, mut owner) = shop(
        "CREATE SEQUENCE a; CREATE SEQUENCE order_seq; CREATE TABLE orders (id bigint); CREATE TABLE b (id serial)",
    );
    let tie = "ALTER SEQUENCE public.order_seq OWNED BY public.orders.id";
    assert_contains(
        migration_notes(&mut owner, "Warning"),
        &["public.order_seq or public.a,", tie],
    );
    owner.run(&format!("{tie}; {MIGRATE}"));
    assert_reads_its_key(&mut owner);
}

#[test]
fn a_kept_sequence_goes_on_after_the_change_of_edition() {
    let (server, mut owner) = Edition::Portable.start_with(Edition::Extension.builder().preload());
    owner.run(&format!("{BARE_ORDERS} {MIGRATE}"));
    assert_reads_its_key(&mut owner);
    owner.pg_error(NEXTVAL, "2200H");
    let adopt = "CREATE EXTENSION distid VERSION 'portable'; ALTER EXTENSION distid UPDATE";
    server.connect_to(DATABASE).run(adopt);
    assert_reads_its_key(&mut owner);
    assert_takes_snowflake(&mut owner, NEXTVAL);
}

#[test]
fn options_that_a_revert_could_not_restore_block_a_migration() {
    let (_server, mut owner) = shop("");
    for options in ["MAXVALUE 999999", "INCREMENT -2", "CYCLE"] {
        owner.run(&format!(
            "CREATE TABLE orders (id bigint GENERATED BY DEFAULT AS IDENTITY ({options})); {INSERT}"
        ));
        let named = format!("public.orders_id_seq has {options},");
        assert_contains(owner.error(MIGRATE, "55000"), &[&named]);
        let whole = owner.text("SELECT note FROM snowflake_migration_plan_all()");
        assert_contains(&whole, &["Blocked", &named]);
        owner.run(&format!("BEGIN; {MIGRATE_AND_DROP}; ROLLBACK"));
        let (_, remedy) = whole.split_once("Run ").unwrap();
        let (remedy, _) = remedy.split_once(" first").unwrap();
        owner.run(&format!("{remedy}; {MIGRATE}"));
        assert_takes_snowflake(&mut owner, INSERT);
        owner.run("DROP TABLE orders");
    }
}
