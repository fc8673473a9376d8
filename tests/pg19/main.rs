//! What only PostgreSQL 19 has. On an older server these tests fail.

#[path = "../keys/shop.rs"]
#[expect(dead_code, reason = "only the widening matters here")]
mod shop;

mod layouts;
mod repack;
mod sequences;
mod widening;

use support::*;

/// Options for a server that can publish and subscribe.
fn builder(edition: Edition) -> Builder {
    assert!(major_of(&pg_bin()) >= 19, "this suite needs PostgreSQL 19");
    edition.builder().set("wal_level", "logical")
}

/// Has `subscriber`, a superuser's session, subscribe to the publication `feed` of [`DATABASE`].
fn subscribe(subscriber: &mut Client, publisher: &Server) {
    let slot = "SELECT pg_create_logical_replication_slot('feed', 'pgoutput')";
    publisher.connect_to(DATABASE).run(slot);
    subscriber.run(&format!(
        "CREATE SUBSCRIPTION feed CONNECTION '{}' PUBLICATION feed WITH (create_slot = false)",
        publisher.conninfo(DATABASE).replace('\'', "''")
    ));
    subscriber.wait_until(IN_STEP);
}

const IN_STEP: &str = "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel";

fn refresh(subscriber: &mut Client) {
    subscriber.run("ALTER SUBSCRIPTION feed REFRESH SEQUENCES");
    subscriber.wait_until(IN_STEP);
}
