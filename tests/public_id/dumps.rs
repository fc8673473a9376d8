//! Keys that travel to another database.

use support::{Edition, Run, Server, Sql, assert_contains, in_both_editions};

use crate::{KEY, ONE, install, start};

in_both_editions!(the_owner_dumps_and_restores_the_keys_and_they_stay_secret,);

const ENCODE: &str = "SELECT public_id('ord', 1), public_id('cus', 1)";

fn the_owner_dumps_and_restores_the_keys_and_they_stay_secret(edition: Edition) {
    let (server, mut owner) = start(edition);
    owner.run("SELECT public_id_create('cus')");
    for (database, style) in [("copied", "--format=plain"), ("inserted", "--inserts")] {
        let dump = server
            .tool("pg_dump")
            .args(["-Uowner", style, "shop"])
            .succeeds();
        server
            .connect()
            .run(&format!("CREATE DATABASE {database} OWNER owner"));
        server.psql(&format!("dbname={database} user=owner"), &dump);
        let mut app = server.connect_as(database, "app");
        assert_eq!(app.text(ENCODE), owner.text(ENCODE));
        app.pg_error("SELECT key FROM distid_state.public_id_keys", "42501");
    }
}

#[test]
fn the_extensions_dump_restores_into_the_portable_edition() {
    let server = Edition::Extension.builder().start();
    let mut source = install(&server, Edition::Extension, "source");
    source.run("SELECT public_id_create('ord'), public_id_create('cus')");
    let mut target = install(&server, Edition::Portable, "target");
    // This leaves out CREATE EXTENSION.
    let arguments = ["-Uowner", "--data-only", "source"];
    let dump = server.tool("pg_dump").args(arguments).succeeds();
    server.psql("dbname=target user=owner", &dump);
    assert_eq!(target.text(ENCODE), source.text(ENCODE));
}

#[test]
fn another_role_dumps_until_there_is_a_key_and_then_fails_aloud() {
    let server = Server::new();
    server.connect().run("CREATE ROLE app LOGIN");
    let dump = || {
        let mut command = server.tool("pg_dump");
        command.arg("-Uapp");
        command
    };
    dump().succeeds();
    server
        .connect()
        .run(&format!(r"SELECT public_id_create('ord', '\x{KEY}')"));
    assert_contains(dump().fails(), &["permission denied", "public_id_keys"]);
    let without = dump()
        .arg("--exclude-table-data=distid_state.public_id_keys")
        .succeeds();
    assert!(!without.contains(KEY));
    server.connect().run("GRANT pg_read_all_data TO app");
    assert_contains(dump().succeeds(), &[KEY]);
}

#[test]
fn a_subscriber_to_all_tables_follows_the_publishers_keys() {
    let publisher = Server::builder().set("wal_level", "logical").start();
    let subscriber = Server::builder().worker_id(8).start();
    let (mut source, mut target) = (publisher.connect(), subscriber.connect());
    source.run(&format!(
        r"SELECT public_id_create('ord', '\x{KEY}'); CREATE PUBLICATION everything FOR ALL TABLES"
    ));
    target.run(&format!(
        "CREATE SUBSCRIPTION everything CONNECTION '{}' PUBLICATION everything",
        publisher.conninfo("postgres")
    ));
    let prefixes = "SELECT string_agg(prefix, ',') FROM distid_state.public_id_keys";
    target.wait_until(&format!("SELECT ({prefixes}) = 'ord'"));
    assert_eq!(target.text("SELECT public_id('ord', 1)"), ONE);

    source.run("SELECT public_id_drop('ord'), public_id_create('cus')");
    target.wait_until(&format!("SELECT ({prefixes}) = 'cus'"));
    target.error("SELECT public_id('ord', 1)", "42704");
    let encode = "SELECT public_id('cus', 1)";
    assert_eq!(target.text(encode), source.text(encode));
}

#[test]
fn a_standby_knows_no_prefix_until_the_first_is_created() {
    let primary = Server::new();
    let standby = Server::builder().standby_of(&primary, "standby");
    let mut reader = standby.connect();
    reader.error("SELECT public_id('ord', 1)", "42704");
    primary
        .connect()
        .run(&format!(r"SELECT public_id_create('ord', '\x{KEY}')"));
    reader.wait_until("SELECT relpersistence = 'p' FROM pg_class WHERE relname = 'public_id_keys'");
    assert_eq!(reader.text("SELECT public_id('ord', 1)"), ONE);
}
