//! A logical subscriber keeps up, if it does what the plan's note says.

use support::*;

use crate::shop::*;

#[test]
fn a_subscriber_that_follows_the_note_keeps_up() {
    let edition = Edition::Extension;
    let (server, mut owner) = edition.start_with(edition.builder().set("wal_level", "logical"));
    let mut replica = edition.create_database(&server, "replica");
    let tables = "CREATE TABLE orders (id serial PRIMARY KEY, memo text);
                  CREATE TABLE items (order_id int PRIMARY KEY REFERENCES orders, sku text)";
    replica.run(tables);
    owner.run(&format!(
        "{tables}; CREATE PUBLICATION feed FOR TABLE orders, items (order_id, sku)"
    ));
    let slot = "SELECT pg_create_logical_replication_slot('feed', 'pgoutput')";
    server.connect_to(DATABASE).run(slot);
    server.connect_to("replica").run(&format!(
        "CREATE SUBSCRIPTION feed CONNECTION '{}' PUBLICATION feed
             WITH (create_slot = false, copy_data = false)",
        server.conninfo(DATABASE).replace('\'', "''")
    ));
    let rows = "SELECT id, memo, sku FROM orders LEFT JOIN items ON id = order_id ORDER BY 1";
    let write_and_compare = |owner: &mut Client, replica: &mut Client| {
        owner.run(
            "WITH new AS (INSERT INTO orders (memo) VALUES ('a'), ('b') RETURNING id)
             INSERT INTO items (order_id) SELECT id FROM new;
             UPDATE orders SET memo = memo || '+'; UPDATE items SET sku = concat(sku, '+');
             DELETE FROM items WHERE order_id = (SELECT min(order_id) FROM items)",
        );
        let expected = owner.text(rows);
        eventually("the subscriber has the rows", || {
            replica.text(rows) == expected
        });
    };
    write_and_compare(&mut owner, &mut replica);

    let notes = notes(&mut owner);
    let add = "ALTER TABLE public.orders ADD COLUMN distid_new_id bigint";
    assert_contains(
        &notes,
        &[
            "subscriber of publication feed",
            "widen public.items.order_id",
            add,
        ],
    );
    assert!(!notes.contains("ADD COLUMN distid_new_order_id"), "{notes}");
    for statement in statements(&mut replica, PLAN) {
        replica.run(&statement);
        write_and_compare(&mut owner, &mut replica);
    }
    replica.run(add);
    for statement in statements(&mut owner, PLAN) {
        owner.run(&statement);
        write_and_compare(&mut owner, &mut replica);
    }
    replica.run("ALTER TABLE orders DROP distid_new_id");
    owner.run(MIGRATE);
    write_and_compare(&mut owner, &mut replica);
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}
