//! `REPACK` moves rows with no trigger. Beside a widening, no row may be lost or doubled by that.

use support::*;

use crate::builder;
use crate::shop::*;

/// `items` has no key, so its rows are known by their places. `twin` gets the same writes.
const TWINS: &str = "
    ALTER TABLE items ADD ballast text, ALTER ballast SET STORAGE EXTERNAL;
    UPDATE items SET ballast = repeat('x', 3000000) WHERE order_id = 1;
    CREATE SCHEMA twin;
    CREATE TABLE twin.orders AS TABLE orders; CREATE TABLE twin.items AS TABLE items";

fn start(edition: Edition) -> (Server, Client) {
    let (server, mut owner) = edition.start_with(builder(edition));
    owner.run(&format!("{ORDERS} {BALLAST} {TWINS}"));
    (server, owner)
}

fn write(session: &mut Client, turn: usize) {
    let (gone, new) = (2 + turn, 1000 + turn);
    for schema in ["public", "twin"] {
        session.run(&format!(
            "DELETE FROM {schema}.items WHERE order_id = {gone}; DELETE FROM {schema}.orders WHERE id = {gone};
             INSERT INTO {schema}.orders VALUES ({new}); INSERT INTO {schema}.items VALUES ({new}, 'new');
             UPDATE {schema}.orders SET memo = memo || '+' WHERE id > 90;
             UPDATE {schema}.items SET sku = sku || '+' WHERE order_id > 90"
        ));
    }
}

#[track_caller]
fn assert_widened_whole(owner: &mut Client) {
    assert_eq!(key_type(owner), "bigint");
    for table in ["orders", "items"] {
        let [found, expected] = ["public", "twin"].map(|schema| {
            owner.text(&format!(
                "SELECT left(t::text, 30), md5(t::text) FROM {schema}.{table} t ORDER BY 1"
            ))
        });
        assert_eq!(found, expected);
    }
}

/// Runs the plan, as a person would: a statement that refuses says to ask for the plan again.
fn finish(owner: &mut Client) {
    for _ in 0..3 {
        for statement in statements(owner, PLAN) {
            if let Err(error) = owner.batch_execute(&statement) {
                assert_our_error(Err::<(), _>(error), "55000");
                break;
            }
        }
    }
    assert_eq!(statements(owner, PLAN), [""; 0]);
}

fn a_repack_between_any_two_steps_loses_no_row(edition: Edition) {
    let (_server, mut owner) = start(edition);
    let mut turn = 0;
    for repack in ["REPACK", "REPACK (CONCURRENTLY) orders"] {
        let mut steps = 1;
        while steps < statements(&mut owner, PLAN).len() {
            for statement in &statements(&mut owner, PLAN)[..steps] {
                owner.run(statement);
                write(&mut owner, turn);
                turn += 1;
            }
            owner.run(repack);
            write(&mut owner, turn);
            finish(&mut owner);
            assert_widened_whole(&mut owner);
            owner.run(
                "ALTER TABLE orders ALTER id TYPE int; ALTER TABLE items ALTER order_id TYPE int",
            );
            (steps, turn) = (steps + 1, turn + 1);
        }
        assert!(steps > 3);
    }
}

/// The repack stops before its last step, which needs a lock that `reader` is in the way of.
fn beside_a_repack(edition: Edition, table: &str) {
    let (server, mut owner) = start(edition);
    let swap = widen_until(&mut owner, LAST_SWAP);
    let table = owner.text(table);
    let mut reader = connect(&server);
    reader.run(&format!("BEGIN; LOCK {table} IN ACCESS SHARE MODE"));
    let mut writer = connect(&server);
    writer.run(&format!(
        "BEGIN; LOCK orders, {table} IN ROW EXCLUSIVE MODE"
    ));
    let command = format!("REPACK (CONCURRENTLY) {table}");
    let repack = Pending::start(connect(&server), &command);
    server.connect().wait_until(
        "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND mode = 'AccessExclusiveLock')",
    );
    // As near the swap, the writer replays its own rows into the copy.
    writer.run("SELECT distid_state.widening_gauge('orders'::regclass, 'mirrors', 3)");
    write(&mut writer, 0);
    writer.run("COMMIT");
    let swapping = Pending::start(connect(&server), &swap);
    reader.run("COMMIT");
    repack.finish().1.expect("the repack ends");
    if let refused @ Err(_) = swapping.finish().1 {
        assert_our_error(refused, "55000");
    }
    write(&mut owner, 1);
    finish(&mut owner);
    assert_widened_whole(&mut owner);
}

fn a_swap_beside_a_concurrent_repack_of_the_table_loses_no_row(edition: Edition) {
    beside_a_repack(edition, "SELECT 'orders'");
}

/// It relies on logical decoding, from which the extension hides the copy.
fn a_swap_beside_a_concurrent_repack_of_the_copy_loses_no_row(edition: Edition) {
    beside_a_repack(
        edition,
        "SELECT format('distid_%1$s_%1$s', 'orders'::regclass::oid)",
    );
}

in_both_editions!(
    a_repack_between_any_two_steps_loses_no_row,
    a_swap_beside_a_concurrent_repack_of_the_table_loses_no_row,
    a_swap_beside_a_concurrent_repack_of_the_copy_loses_no_row,
);
