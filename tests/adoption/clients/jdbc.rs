//! Plain JDBC, with PostgreSQL's driver.

use std::process::Command;

use support::*;

use super::example;

fn jdbc_gets_a_key_back_and_batches_fetched_ones(edition: Edition) {
    let (server, mut owner) = edition.start_with(edition.builder().tcp());
    let url = format!(
        "jdbc:postgresql://127.0.0.1:{}/{DATABASE}?user={OWNER}&reWriteBatchedInserts=true",
        server.port()
    );
    let printed = Command::new("java")
        .args(["-XX:TieredStopAtLevel=1", "-cp"])
        .arg("/usr/share/java/postgresql.jar")
        .arg(example("jdbc/Orders.java"))
        .arg(url)
        .succeeds();
    let stored = owner.text(&format!(
        "SELECT id, customer FROM orders
         WHERE snowflake_worker(id) = {WORKER_ID} AND id > snowflake_at(now() - interval '1 hour')
         ORDER BY id"
    ));
    assert_eq!(printed.trim_end(), stored);
    assert_eq!(printed.lines().count(), 1001);
    let statements: i64 = owner.one("SELECT count(DISTINCT cmin::text) FROM orders");
    assert!(statements < 20, "it took {statements} INSERT statements");
}
in_both_editions!(jdbc_gets_a_key_back_and_batches_fetched_ones);
