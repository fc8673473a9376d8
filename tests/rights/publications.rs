//! A database with no prefix of public IDs publishes nothing of ours, and its first key is safe all the same.

use support::*;

use crate::updates::{UPDATE, old_shop};

in_both_editions!(
    subscriber_needs_no_distid_until_there_is_a_prefix,
    first_key_outlives_a_crash_however_it_came,
    two_first_keys_take_turns,
);

const PUBLISHED: &str = "SELECT tablename FROM pg_publication_tables ORDER BY 1";
const KEYS: &str = "TABLE distid_state.public_id_keys";
const CREATE: &str = "SELECT public_id_create('ord')";

fn subscriber_needs_no_distid_until_there_is_a_prefix(edition: Edition) {
    let (publisher, mut owner) = edition.start_with(edition.builder().set("wal_level", "logical"));
    let subscriber = Server::builder().no_extension().start();
    let (mut source, mut target) = (publisher.connect_to(DATABASE), subscriber.connect());
    source.run(
        "CREATE TABLE orders (id bigint PRIMARY KEY); INSERT INTO orders SELECT snowflake_next();
         CREATE PUBLICATION everything FOR ALL TABLES",
    );
    owner.run(&format!("BEGIN; {CREATE}; ROLLBACK"));
    assert_eq!(source.text(PUBLISHED), "orders");
    target.run("CREATE TABLE orders (id bigint PRIMARY KEY)");
    target.run(&format!(
        "CREATE SUBSCRIPTION everything CONNECTION '{}' PUBLICATION everything",
        publisher.conninfo(DATABASE)
    ));
    target.wait_until("SELECT EXISTS (TABLE orders)");

    owner.run(CREATE);
    assert_eq!(source.text(PUBLISHED), "orders\npublic_id_keys");
    edition.install(&mut target);
    target.run("ALTER SUBSCRIPTION everything REFRESH PUBLICATION");
    target.wait_until(&format!("SELECT EXISTS ({KEYS})"));
    // A subscription commits without a flush.
    target.run("CREATE TABLE flushed ()");
    subscriber.crash();
    subscriber.start();
    assert_eq!(subscriber.connect().text(KEYS), source.text(KEYS));
}

fn first_key_outlives_a_crash_however_it_came(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(&format!(
        "BEGIN; SET CONSTRAINTS ALL IMMEDIATE; {CREATE}; COMMIT"
    ));
    let keys = owner.text(KEYS);
    let copies = [
        ("plain", OWNER, "--data-only", ""),
        (
            "untriggered",
            "postgres",
            "--disable-triggers",
            "ALTER TABLE distid_state.first_key DISABLE TRIGGER ALL;",
        ),
        (
            "replica",
            "postgres",
            "--inserts",
            "SET session_replication_role = replica;",
        ),
    ];
    for (database, role, option, before) in copies {
        let mut dump = server.tool("pg_dump");
        let script = dump.args(["--data-only", option, DATABASE]).succeeds();
        edition.create_database(&server, database);
        server.psql(
            &format!("dbname={database} user={role}"),
            &format!("{before}\n{script}"),
        );
    }
    server.crash();
    server.start();
    for database in copies.map(|copy| copy.0).into_iter().chain([DATABASE]) {
        assert_eq!(server.connect_to(database).text(KEYS), keys, "{database}");
    }
}

fn two_first_keys_take_turns(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(&format!("BEGIN; {CREATE}"));
    let second = Pending::waiting(&server, server.connect_to(DATABASE), CREATE, "Lock");
    owner.run("COMMIT");
    second.fails("42710");
}

#[test]
fn update_keeps_the_empty_table_published_only_where_it_was() {
    let publish = "CREATE PUBLICATION everything FOR ALL TABLES";
    for (steps, published) in [
        ([publish, UPDATE], "public_id_keys"),
        ([UPDATE, publish], ""),
    ] {
        let (_server, mut admin, _copy) = old_shop("postgres", "0.2.0");
        steps.iter().for_each(|step| admin.run(step));
        assert_eq!(admin.text(PUBLISHED), published);
    }
}

#[test]
fn the_first_key_is_logged_though_a_restore_disables_triggers_meanwhile() {
    let (server, owner) = Edition::Portable.start();
    let mut restore = server.connect_to(DATABASE);
    restore.run("BEGIN; ALTER TABLE distid_state.first_key DISABLE TRIGGER ALL");
    let creation = Pending::waiting(&server, owner, "SELECT public_id_create('ord')", "Lock");
    restore.run("COMMIT");
    creation.finish().1.expect("the first prefix");
    let persistence = "SELECT relpersistence FROM pg_class WHERE relname = 'public_id_keys'";
    assert_eq!(restore.text(persistence), "p");
    restore.run("ALTER TABLE distid_state.public_id_keys SET UNLOGGED");
    assert_contains(
        restore.text("SELECT problem FROM distid_check()"),
        &["unlogged"],
    );
}
