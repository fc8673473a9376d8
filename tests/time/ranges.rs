//! Old keys have no time, and an older ID decodes by the layout that made it.

use support::*;

use crate::partitions::{EVENTS, names};
use crate::{Site, change_layout};

in_both_editions!(
    a_migration_declares_its_keys_old_for_all_sessions_at_its_commit,
    a_migration_blanks_no_snowflake,
    the_check_finds_undeclared_keys_and_only_an_admin_declares_them,
    a_partition_with_keys_from_a_revert_expires_by_its_last_row,
    each_id_decodes_by_the_layout_that_made_it,
    the_ranges_go_wherever_the_database_goes,
);

const ORDERS: &str = "CREATE TABLE orders (id serial PRIMARY KEY);
                      INSERT INTO orders SELECT FROM generate_series(1, 100)";
const MIGRATE: &str = "SELECT snowflake_migrate('orders', 'id')";
const FIRST: &str = "SELECT snowflake_at('-infinity')";

fn site(edition: Edition) -> Site {
    // The portable edition runs here too, and can then be turned into the extension.
    Site::new(edition, Edition::Extension.builder().fake_clock())
}

fn propose(site: &Site, edition: Edition, layout: &str) {
    match edition {
        Edition::Extension => change_layout(site, layout),
        Edition::Portable => {
            (site.connect()).run(&format!("SELECT distid_configure(7, '{layout}')"))
        }
    }
}

fn a_migration_declares_its_keys_old_for_all_sessions_at_its_commit(edition: Edition) {
    let site = site(edition);
    let mut reader = site.connect();
    reader.run(
        "GRANT CREATE ON SCHEMA public TO app; SET plan_cache_mode = force_generic_plan;
         PREPARE timed (bigint) AS SELECT snowflake_time($1) IS NOT NULL",
    );
    let mut app = site.server.connect_as(DATABASE, APP);
    app.run(&format!("{ORDERS}; DELETE FROM orders WHERE id = 100"));
    app.run(&format!("BEGIN; {MIGRATE}"));
    assert_eq!(app.text(FIRST), "101");
    assert_eq!(reader.text("EXECUTE timed(100)"), "t");
    app.run("ROLLBACK");
    assert_eq!([app.text(FIRST), reader.text(FIRST)], ["0", "0"]);

    app.run(&format!("{MIGRATE}; INSERT INTO orders DEFAULT VALUES"));
    assert_eq!(
        reader.text("EXECUTE timed(100); EXECUTE timed(101)"),
        "f\nt"
    );
    assert_eq!(
        app.text("SELECT snowflake_worker(100), snowflake_decode(100), snowflake_time(-1)"),
        "|(,,,,)|"
    );
    assert_eq!(app.text("SELECT snowflake_worker(4096, 'default')"), "1");
    app.error(
        "SELECT snowflake_make('2025-01-01 00:00+00', 0, 1)",
        "22023",
    );

    site.set_time("2030-01-01");
    app.run("DELETE FROM orders WHERE snowflake_time(id) < now() - interval '1 year'");
    assert_eq!(app.text("SELECT count(*), max(id) FROM orders"), "99|99");
}

fn a_migration_blanks_no_snowflake(edition: Edition) {
    let site = site(edition);
    let mut owner = site.connect();
    owner.run("GRANT CREATE ON SCHEMA public TO app");
    let real: i64 = owner.one("SELECT snowflake_make('2025-01-01 02:00+00', 7, 0)");
    let mut app = site.server.connect_as(DATABASE, APP);
    app.run(&format!(
        "CREATE TABLE orders (id bigserial PRIMARY KEY); INSERT INTO orders VALUES (5000000000), ({real} + 1);
         SELECT setval('orders_id_seq', {real} + 1); {MIGRATE}; SELECT distid_state.raise_old_keys('orders', {real})"
    ));
    assert_eq!(app.text(FIRST), "5000000001");
    let own = "SELECT count(*) FROM id_identify('5000000000') WHERE layout = 'default'";
    assert_eq!(app.text(own), "0");
}

fn the_check_finds_undeclared_keys_and_only_an_admin_declares_them(edition: Edition) {
    let site = site(edition);
    let mut owner = site.connect();
    owner.run(&format!(
        "{ORDERS}; ALTER TABLE orders ALTER id TYPE bigint, ALTER id SET DEFAULT snowflake_next();
         DROP SEQUENCE orders_id_seq; INSERT INTO orders DEFAULT VALUES"
    ));
    let check = "SELECT remedy FROM distid_check()";
    let remedy = owner.text(check);
    let call = remedy.split_once("Run: ").unwrap().1;
    assert_eq!(call, "SELECT public.snowflake_set_old_keys(100);");
    let mut app = site.server.connect_as(DATABASE, APP);
    app.pg_error(call, "42501");
    app.error("SELECT distid_state.raise_old_keys('orders', 5)", "42501");
    owner.run(call);
    assert_eq!([owner.text(check), app.text(FIRST)], ["", "101"]);

    for bad in ["NULL", "-1", "snowflake_at(now() + '1 min')"] {
        owner.error(&format!("SELECT snowflake_set_old_keys({bad})"), "22023");
    }
    owner.run("SELECT snowflake_set_old_keys(0)");
    assert_eq!(app.text(FIRST), "0");
}

fn a_partition_with_keys_from_a_revert_expires_by_its_last_row(edition: Edition) {
    let site = site(edition);
    let job = "CALL snowflake_partitions('events', '1 day', 0, '7 days')";
    let insert = "INSERT INTO events DEFAULT VALUES";
    site.set_time("2027-01-15 12:00");
    let mut owner = site.connect();
    owner.run(&format!("{EVENTS}; {job}; {insert}"));
    owner.run("SELECT snowflake_revert('events', 'id')");
    site.set_time("2027-02-01 12:00");
    owner.run(&format!(
        "{insert}; CALL snowflake_partitions('events', '1 day', 0); SELECT snowflake_migrate('events', 'id')"
    ));
    owner.run(&format!("{insert}; {job}"));
    assert_eq!(
        names(&mut owner),
        ["events_2027_01_15", "events_2027_02_01"]
    );
    assert_eq!(
        owner.text("SELECT count(snowflake_time(id)) FROM events"),
        "3"
    );
    site.set_time("2027-02-08 18:00");
    owner.run(job);
    assert_eq!(
        names(&mut owner),
        ["events_2027_02_01", "events_2027_02_08"]
    );
}

fn each_id_decodes_by_the_layout_that_made_it(edition: Edition) {
    let site = site(edition);
    site.connect()
        .run("CREATE TABLE made (id bigint PRIMARY KEY, fields text, at timestamptz, layout text)");
    let layouts = [
        "default",
        "default epoch=2024-01-01",
        "epoch=2024-01-01 time=39 worker=12 sequence=12 worker_last=true",
        "epoch=2023-01-01 tick=10ms time=35 worker=16 sequence=12",
        "epoch=2021-01-01 tick=10ms time=35 worker=16 sequence=12",
    ];
    for (month, layout) in (1..).zip(layouts) {
        site.set_time(&format!("2027-0{month}-10"));
        propose(&site, edition, layout);
        let mut reader = site.connect();
        reader.run(
            "PREPARE wrong AS SELECT count(*) FROM made LEFT JOIN snowflake_decode(id) d ON true
             WHERE (d::text, snowflake_time(id), snowflake_worker(id)) IS DISTINCT FROM (fields, at, 7);
             EXECUTE wrong",
        );
        let mut owner = site.connect();
        owner.run("BEGIN; SELECT snowflake_accept_layout(); ROLLBACK");
        owner.run(&format!(
            "INSERT INTO made SELECT id, snowflake_decode(id, '{layout}'), snowflake_time(id, '{layout}'), layout
             FROM snowflake_next() id, snowflake_layout()"
        ));
        assert_eq!(reader.text("EXECUTE wrong"), "0", "{layout}");
    }
    let mut owner = site.connect();
    let holds = "SELECT count(*) FROM made, snowflake_decode(id) d
        WHERE (created_at, worker_id) = (at, 7) AND snowflake_make(at, 7, sequence) = id
          AND id >= snowflake_at(at) AND id < snowflake_at(at + '10 ms')
          AND (SELECT count(*) FROM made m WHERE m.id >= snowflake_at(made.at - interval '1 h')) = 6 - extract(month FROM at)
          AND (SELECT layout FROM id_identify(id::text) LIMIT 1) = layout";
    assert_eq!(owner.text(holds), "5");

    // Another server may change its layout a little later, or earlier.
    let others = "SELECT snowflake_time(snowflake_at(at + '1 h', 'default')) - at,
            snowflake_time(snowflake_at(at - interval '1 h', layout)) - at,
            snowflake_time(snowflake_at(at + '2 days', 'default')) FROM made ORDER BY id OFFSET 1 LIMIT 1";
    assert_eq!(owner.text(others), "01:00:00|-01:00:00|");

    owner.run(
        "SELECT setval(format('%I.%I', schemaname, sequencename), coalesce(last_value, 0) + 1000) FROM pg_sequences",
    );
    assert_eq!(site.connect().text(holds), "5");
    owner.run(
        "SELECT setval(name, pg_sequence_last_value(name) - 1000)
         FROM unnest('{distid_state.layout_epoch, distid_state.layout_bits}'::regclass[]) name",
    );

    site.set_time("2027-06-10");
    propose(
        &site,
        edition,
        "epoch=2020-01-01 tick=10ms time=35 worker=16 sequence=12",
    );
    let mut owner = site.connect();
    assert_contains(
        owner.error("SELECT snowflake_accept_layout()", "55000"),
        &["too many"],
    );
    assert_eq!(owner.text(holds), "5");
}

fn the_ranges_go_wherever_the_database_goes(edition: Edition) {
    let site = site(edition);
    let insert = "INSERT INTO orders DEFAULT VALUES";
    site.connect()
        .run(&format!("{ORDERS}; {MIGRATE}; {insert}"));
    propose(&site, edition, "twitter");
    let mut owner = site.connect();
    owner.run("SELECT snowflake_accept_layout()");
    owner.run(insert);
    let ids = owner.text("SELECT array_agg(id) FROM orders WHERE id >= 100");
    let read = format!(
        "SELECT snowflake_time(id) > '2026-01-01', snowflake_decode(id) FROM unnest('{ids}'::bigint[]) id"
    );
    let expected = owner.text(&read);
    assert!(
        expected.starts_with("|(,,,,)\nt|") && !expected.contains("f|"),
        "{expected}"
    );
    let server = &site.server;

    let dump = server
        .tool("pg_dump")
        .args(["--dbname", DATABASE])
        .succeeds();
    drop(owned_database(server, "restored"));
    server.psql("restored", &dump);
    assert_eq!(server.connect_as("restored", APP).text(&read), expected);

    let standby = Edition::Extension.builder().standby_of(server, "standby");
    standby.catch_up_with(server);
    assert_eq!(standby.connect_as(DATABASE, APP).text(&read), expected);

    change_layout(&site, "twitter");
    let mut owner = site.connect();
    let import = format!(
        "SELECT * FROM distid_import('{}')",
        owner.text("SELECT distid_export()")
    );
    for (name, target) in [
        ("to_extension", Edition::Extension),
        ("to_portable", Edition::Portable),
    ] {
        let mut new = target.create_database(server, name);
        if target == Edition::Portable {
            new.run("SELECT distid_configure(8, 'twitter')");
        } else {
            // Its own IDs could be older than the change of layout.
            new.run("SELECT snowflake_next()");
            let refusal = new.error(&import, "55000");
            new.run(refusal.hint().unwrap().split_once("run: ").unwrap().1);
        }
        new.run(&format!("{import}; {import}"));
        assert_eq!(new.text(&read), expected);
    }

    if edition == Edition::Portable {
        owner.run(portable_sql());
        assert_eq!(owner.text(&read), expected);
        (server.connect_to(DATABASE))
            .run("CREATE EXTENSION distid VERSION 'portable'; ALTER EXTENSION distid UPDATE");
        assert_eq!(owner.text(&read), expected);
    }
}
