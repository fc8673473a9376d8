//! On each service: installing, a new start, a branch, a dump into another service, and updating.

use support::*;

use crate::page::Page;
use crate::{ADMIN, findings, for_second_release, restore, service};

const SHOP: &str = "
    CREATE EXTENSION IF NOT EXISTS pgcrypto;
    SELECT distid.distid_configure(1, 'js53'), distid.public_id_create('ord'),
           distid.segment_create('ticket', start => 1000, stride => 2),
           distid.segment_create('closed'), distid.segment_revoke('closed', 'public');
    CREATE TABLE orders (
        id bigint PRIMARY KEY DEFAULT distid.snowflake_next(),
        ticket bigint UNIQUE DEFAULT distid.segment_next('ticket'))";
const SELL: &str = "INSERT INTO orders SELECT FROM generate_series(1, 100) RETURNING id, ticket";
const STORED: &str = "SELECT distid.public_id('ord', id), * FROM orders ORDER BY id LIMIT 100";

/// Inserts as an application, and returns the new IDs and tickets.
#[track_caller]
fn sell(server: &Server) -> Vec<i64> {
    let mut admin = server.connect_as(DATABASE, ADMIN);
    admin.run("GRANT ALL ON orders TO app");
    assert_eq!(findings(&mut admin, "distid"), "");
    let mut app = server.connect_as(DATABASE, APP);
    app.error("SELECT distid.segment_next('closed')", "42501");
    app.pg_error("SELECT distid.segment_drop('ticket')", "42501");
    let sold = app.text(SELL);
    let numbers = sold.split(['|', '\n']).map(|it| it.parse().unwrap());
    numbers.inspect(|&it: &i64| assert!(it < 1 << 53)).collect()
}

fn stored(server: &Server) -> String {
    server.connect_as(DATABASE, APP).text(STORED)
}

fn installs_branches_and_moves(from: &str, to: &str) {
    let builder = || Edition::Portable.builder();
    let (source, mut admin) = service(from, builder());
    admin.run(&portable_sql_in("distid"));
    admin.run(SHOP);
    let mut numbers = sell(&source);
    let rows = stored(&source);

    // Like each start on Neon, a start after this stop resets what is unlogged.
    source.stop(Stop::Immediate);
    let branch = builder().files_of(&source, &["cp", "-a"]);
    source.start();
    branch.start();
    branch.connect_as(DATABASE, ADMIN).run(
        "SELECT distid.distid_configure(2), distid.segment_alter('ticket', start => 1001, stride => 2)",
    );
    numbers.extend([sell(&source), sell(&branch)].concat());
    assert_eq!([stored(&source), stored(&branch)], [&*rows; 2]);

    let (target, mut admin) = service(to, builder());
    restore(&source, &target, &["--no-acl"]);
    admin.run(portable_sql());
    admin.error(SELL, "55000");
    admin.run("SELECT distid.snowflake_accept_copy()");
    numbers.extend(sell(&target));
    assert_eq!(stored(&target), rows);
    assert_no_repeat(numbers);
}

fn updates(name: &str) {
    let (server, mut admin) = service(name, for_second_release());
    admin.run("CREATE SCHEMA distid; GRANT USAGE ON SCHEMA distid TO PUBLIC");
    admin.run(&second_portable_sql("distid"));
    admin.run(&format!("{SHOP}; {SELL}"));
    let before = admin.text("TABLE orders ORDER BY id");
    admin.run(portable_sql());
    sell(&server);
    assert_eq!(admin.text("TABLE orders ORDER BY id LIMIT 100"), before);
    assert_eq!(stored(&server).lines().count(), 100);
}

macro_rules! journeys {
    ($($from:ident => $to:ident),+) => {$(
        mod $from {
            #[test]
            fn installs_branches_and_moves() {
                super::installs_branches_and_moves(stringify!($from), stringify!($to));
            }

            #[test]
            fn updates() {
                super::updates(stringify!($from));
            }
        }
    )+};
}
journeys!(supabase => neon, neon => rds, rds => cloud_sql, cloud_sql => azure, azure => supabase);

#[test]
fn first_steps_of_the_page_give_a_safe_insert() {
    let (server, mut admin) = service("supabase", Edition::Portable.builder());
    let page = Page::read(&repository().join("docs/managed.md"));
    admin.run(&portable_sql_in("distid"));
    let id: i64 = admin.text(&page.examples[0].sql).trim().parse().unwrap();
    assert!(id < 1 << 53);
    let insert = "SET ROLE anon; INSERT INTO orders DEFAULT VALUES";
    server.connect_as(DATABASE, "authenticator").run(insert);
}

#[test]
fn migration_runs_again_after_a_reset_that_drops_public() {
    let (_server, mut owner) = Edition::Portable.start();
    let key = r"'\x000102030405060708090a0b0c0d0e0f'";
    let migration = format!(
        "{}; CREATE SCHEMA IF NOT EXISTS counters; CREATE EXTENSION IF NOT EXISTS pgcrypto;
         SELECT distid_configure(1), segment_create('ticket', if_not_exists => true),
                public_id_create('ord', if_not_exists => true), public_id_create('cus', {key}, true),
                counter_create('counters.invoice', if_not_exists => true)",
        portable_sql()
    );
    let draw = "SELECT segment_next('ticket'), counter_next('counters.invoice')";
    owner.run(&migration);
    assert_eq!(owner.text(draw), "1|1");
    let shown = owner.text("SELECT public_id('ord', 1)");
    owner.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    owner.run(&migration);
    assert_eq!(owner.text(draw), "2|2");
    assert_eq!(owner.text("SELECT public_id('ord', 1)"), shown);
    assert_eq!(findings(&mut owner, "public"), "");

    let other_key = key.replace("00", "ff");
    let create = format!("SELECT public_id_create('ord', {other_key}, true)");
    assert_contains(owner.error(&create, "42710"), &["another key"]);
    owner.pg_error("SELECT counter_create('counters.invoice')", "42P07");
    owner.run("CREATE TABLE plain ()");
    owner.error(
        "SELECT counter_create('plain', if_not_exists => true)",
        "42809",
    );
}

#[test]
fn standby_with_no_prefix_says_so() {
    let (primary, _owner) = Edition::Portable.start();
    let standby = Edition::Portable.builder().standby_of(&primary, "standby");
    let mut app = standby.connect_as(DATABASE, APP);
    app.error("SELECT public_id('ord', 1)", "42704");
    app.error("SELECT public_id_decode('ord', 'ord_1', true)", "42704");
}
