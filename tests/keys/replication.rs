//! Logical publishers and subscribers keep up, and a standby shows only rows that its table held.

use support::*;

use crate::shop::*;

const TABLES: &str = "
    CREATE TABLE orders (id serial PRIMARY KEY, memo text);
    CREATE TABLE items (order_id int REFERENCES orders, sku text);
    ALTER TABLE items REPLICA IDENTITY FULL";

fn write_and_compare(owner: &mut Client, replica: &mut Client) {
    owner.run(
        "WITH new AS (INSERT INTO orders (memo) VALUES ('a'), ('b') RETURNING id)
         INSERT INTO items (order_id) SELECT id FROM new;
         UPDATE orders SET memo = memo || '+'; UPDATE items SET sku = concat(sku, '+');
         DELETE FROM items WHERE order_id = (SELECT min(order_id) FROM items)",
    );
    let rows = "SELECT id, memo, sku FROM orders LEFT JOIN items ON id = order_id ORDER BY 1";
    let expected = owner.text(rows);
    eventually("the subscriber has the rows", || {
        replica.text(rows) == expected
    });
}

fn publisher_and_subscriber_keep_up(edition: Edition, published: &str) {
    let (server, mut owner) = edition.start_with(edition.builder().set("wal_level", "logical"));
    let mut replica = edition.create_database(&server, "replica");
    replica.run(TABLES);
    owner.run(TABLES);
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(&format!("CREATE PUBLICATION feed FOR {published}"));
    superuser.run("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')");
    let mut subscriber = server.connect_to("replica");
    subscriber.run(&format!(
        "CREATE SUBSCRIPTION feed CONNECTION '{}' PUBLICATION feed WITH (create_slot = false, copy_data = false)",
        server.conninfo(DATABASE).replace('\'', "''")
    ));
    write_and_compare(&mut owner, &mut replica);

    // Only the extension lets a plain owner move a subscription, or another role's publication.
    let is_plain = edition == Edition::Extension;
    let mut session = server.connect_as("replica", if is_plain { OWNER } else { "postgres" });
    for statement in statements(&mut session, PLAN) {
        session.run(&statement);
        write_and_compare(&mut owner, &mut replica);
    }
    if !is_plain && published.starts_with("TABLE ") {
        superuser.run("ALTER PUBLICATION feed OWNER TO owner");
    }
    let notes = notes(&mut owner);
    assert_contains(&notes, &["Publication feed has public.items.order_id"]);
    assert!(!notes.contains("ALTER TABLE rewrites"), "{notes}");
    let stand_ins = notes
        .lines()
        .filter_map(|note| note.split_once("afterwards: "));
    for (_, statements) in stand_ins {
        assert!(!is_plain, "{notes}");
        replica.run(statements.trim_end_matches('.'));
    }
    for statement in statements(&mut owner, PLAN) {
        owner.run(&statement);
        write_and_compare(&mut owner, &mut replica);
    }
    owner.run(MIGRATE);
    write_and_compare(&mut owner, &mut replica);
    assert!(!server.log().contains("ERROR"), "{}", server.log());
    // A new apply process reads its tables from the catalog.
    server.restart();
    write_and_compare(&mut connect(&server), &mut server.connect_to("replica"));
}

fn a_publication_of_named_tables(edition: Edition) {
    publisher_and_subscriber_keep_up(edition, "TABLE orders (id, memo) WHERE (id > 0), items");
}

fn a_publication_of_a_schema(edition: Edition) {
    publisher_and_subscriber_keep_up(edition, "TABLES IN SCHEMA public");
}
in_both_editions!(a_publication_of_named_tables, a_publication_of_a_schema);

#[test]
fn an_old_snapshot_on_a_standby_sees_no_row_that_the_table_did_not_hold() {
    let (server, mut owner) = shop(ORDERS);
    let standby = Server::builder()
        .set("hot_standby_feedback", "on")
        .set("wal_receiver_status_interval", 1)
        .standby_of(&server, "standby");
    standby.catch_up_with(&server);
    let mut reader = standby.connect_as(DATABASE, OWNER);
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    server
        .connect()
        .wait_until("SELECT backend_xmin IS NOT NULL FROM pg_stat_replication");
    widen(&mut owner, PLAN);
    owner.run("CREATE TABLE flushed ()");
    standby.catch_up_with(&server);
    // As after ALTER TABLE.
    assert_eq!(reader.text("TABLE items"), "");
}
