//! What release 0.2.0, built from its commit, leaves to this version, in both editions.

use support::*;

use crate::page::Page;
use crate::private_copy::PrivateCopy;
use crate::schema::schema_of;

const SHOP: &str = "
    SELECT segment_create('ticket'), segment_revoke('ticket', 'public'), public_id_create('ord'),
           counter_create('invoice', 'I-{YYYY}-{000}', reset => 'year', time_zone => 'Asia/Tokyo');
    CREATE TABLE sales (
        id bigint PRIMARY KEY DEFAULT snowflake_next(), ticket bigint UNIQUE DEFAULT segment_next('ticket'),
        number text UNIQUE DEFAULT counter_next_text('invoice'));
    CREATE TABLE orders (id serial PRIMARY KEY, customer int); INSERT INTO orders VALUES (1, 2);
    CREATE FUNCTION open_orders() RETURNS SETOF orders LANGUAGE sql AS 'TABLE public.orders';
    CREATE VIEW shown AS SELECT id, customer FROM open_orders();
    CREATE TABLE users (id serial PRIMARY KEY); CREATE VIEW all_users AS TABLE users";
const SELL: &str = "INSERT INTO sales SELECT FROM generate_series(1, 5)";
const STORED: &str = "
    SELECT snowflake_decode(id), public_id('ord', id), ticket, number FROM sales ORDER BY id LIMIT 5";

fn plan(owner: &mut Client, table: &str) -> Vec<String> {
    owner.column(&format!(
        "SELECT statement FROM key_widening_plan('{table}', 'id') WHERE statement IS NOT NULL ORDER BY step"
    ))
}

#[track_caller]
fn assert_whole(server: &Server, database: &str, stored: &str) {
    let mut owner = server.connect_as(database, OWNER);
    assert_eq!(owner.text(STORED), stored);
    owner.run(SELL);
    let gapless = "SELECT right(max(number), 3)::int = count(*) FROM sales";
    assert!(owner.one::<bool>(gapless));
    let mut app = server.connect_as(database, APP);
    app.error("SELECT segment_next('ticket')", "42501");
}

fn second_release_opens_whole_and_updates_once_its_widenings_have_ended(edition: Edition) {
    let copy = PrivateCopy::for_releases();
    if edition == Edition::Extension {
        copy.install_release("0.2.0");
    }
    let server = edition.builder().installation(&copy.bin).start();
    let mut owner = owned_database(&server, DATABASE);
    let update = match edition {
        Edition::Extension => {
            owner.run("CREATE EXTENSION distid");
            "ALTER EXTENSION distid UPDATE"
        }
        Edition::Portable => {
            owner.run(&second_portable_sql("public"));
            owner.run(&format!(
                "SELECT distid_configure({WORKER_ID}); CREATE EXTENSION pgcrypto"
            ));
            portable_sql()
        }
    };
    owner.run(&format!("{SHOP}; {SELL}"));
    let stored = owner.text(STORED);
    let dump = server.tool("pg_dump").arg(DATABASE).succeeds();
    for table in ["orders", "users"] {
        let first = &plan(&mut owner, table)[0];
        owner.run(first);
    }

    server.stop(Stop::Fast);
    copy.install_present_version();
    server.start();
    let mut owner = server.connect_as(DATABASE, OWNER);
    assert_contains(
        owner.error(update, "55000"),
        &["public.orders, public.users"],
    );
    assert_whole(&server, DATABASE, &stored);
    owner.run("SELECT key_widening_cancel('users', 'id')");
    plan(&mut owner, "orders")
        .iter()
        .for_each(|it| owner.run(it));
    owner.run(update);
    assert_whole(&server, DATABASE, &stored);
    plan(&mut owner, "users")
        .iter()
        .for_each(|it| owner.run(it));

    owner.run("SELECT snowflake_migrate('users', 'id'); INSERT INTO users DEFAULT VALUES");
    assert!(owner.one::<bool>("SELECT currval('users_id_seq') = snowflake_last()"));

    let changelog = Page::read(&repository().join("CHANGELOG.md"));
    assert_eq!(
        owner.text(&changelog.examples[0].sql),
        "orders|function open_orders()\norders|rule _RETURN on view shown"
    );

    owned_database(&server, "restored");
    server.psql("restored", &dump);
    if edition == Edition::Portable {
        server.connect_as("restored", OWNER).run(update);
    }
    assert_whole(&server, "restored", &stored);

    let beside = match edition {
        Edition::Extension => {
            let backup = edition.builder().installation(&copy.bin);
            let backup = backup.base_backup_of(&server);
            backup.start();
            backup.connect_to(DATABASE).error(SELL, "55000")
        }
        Edition::Portable => {
            let mut again = owned_database(&server, "again");
            server.psql("again", &server.tool("pg_dump").arg(DATABASE).succeeds());
            again.error(SELL, "55000")
        }
    };
    assert_contains(beside, &["came with a copy"]);

    owner.run("DROP TABLE sales, orders, users, invoice CASCADE; SELECT segment_drop('ticket')");
    owner.run("DROP EXTENSION IF EXISTS pgcrypto");
    let mut fresh = edition.create_database(&server, "fresh");
    fresh.run("SELECT public_id_create('ord')");
    let [updated, fresh] = [DATABASE, "fresh"].map(|database| schema_of(&server, database));
    let differences: Vec<_> = (updated.symmetric_difference(&fresh))
        .filter(|part| !part.contains("configured_home() RETURNS"))
        .collect();
    assert!(differences.is_empty(), "{differences:#?}");
}
in_both_editions!(second_release_opens_whole_and_updates_once_its_widenings_have_ended);
