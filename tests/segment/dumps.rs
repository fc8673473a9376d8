//! Full, schema-only and data-only dumps, restored into empty and into live databases.

use support::{Client, Run, Server, Sql};

use crate::{create, figure, next, take};

const SETTINGS: &str = "SELECT tag, global, start, step, stride, max_id, description
                        FROM segment_status ORDER BY tag";

const INSERT: &str = "INSERT INTO orders SELECT FROM generate_series(1, 50)";

/// A database `shop` that belongs to an ordinary role. Its 50 orders leave the mark at 1000.
fn shop() -> (Server, Client) {
    let server = Server::builder().no_extension().start();
    let mut admin = server.create_database("shop");
    create(&mut admin, "");
    admin.run(&format!(
        "SELECT segment_create('订 \"x\"; --', 3, 20, 5, 999, description => 'It''s unused');
         SELECT segment_create('everywhere', global => true);
         CREATE ROLE keeper LOGIN;
         ALTER DATABASE shop OWNER TO keeper;
         SET ROLE keeper;
         CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT segment_next('order'));
         {INSERT};
         RESET ROLE"
    ));
    (server, admin)
}

fn dump(server: &Server, role: &str, options: &[&str]) -> String {
    let mut command = server.tool("pg_dump");
    command.args(["--username", role, "shop"]).args(options);
    command.succeeds()
}

fn restored(server: &Server, database: &str, script: &str) -> Client {
    server.create_empty_database(database, "UTF8");
    server.psql(database, script);
    server.connect_to(database)
}

fn unused_tag(session: &mut Client) -> i64 {
    session.one("SELECT segment_next('订 \"x\"; --')")
}

#[test]
fn full_dump_carries_tags_marks_and_rights() {
    let (server, mut source) = shop();
    for role in ["postgres", "keeper"] {
        let mut copy = restored(&server, &format!("by_{role}"), &dump(&server, role, &[]));
        assert_eq!(copy.text(SETTINGS), source.text(SETTINGS));
        copy.run("SET ROLE keeper");
        assert_eq!((next(&mut copy), unused_tag(&mut copy)), (1001, 3));
        copy.run(INSERT);
        copy.run("SET ROLE pg_monitor; SELECT last_value FROM distid_tags.order");
        copy.pg_error("SELECT setval('distid_tags.order', 1)", "42501");
    }
    assert_eq!(next(&mut source), 51, "a dump wastes no numbers");
}

#[test]
fn schema_only_dump_carries_tags_and_data_only_their_marks() {
    let (server, mut source) = shop();
    for role in ["postgres", "keeper"] {
        let database = format!("by_{role}");
        let schema = dump(&server, role, &["--schema-only"]);
        let mut copy = restored(&server, &database, &schema);
        assert_eq!(copy.text(SETTINGS), source.text(SETTINGS));
        assert_eq!(figure(&mut copy, "next_id"), 1);

        server.psql(&database, &dump(&server, role, &["--data-only"]));
        assert_eq!((next(&mut copy), unused_tag(&mut copy)), (1001, 3));
    }
}

#[test]
fn data_only_restore_that_writes_the_very_value_of_the_live_mark_ends_its_range() {
    let (server, mut source) = shop();
    let schema = dump(&server, "keeper", &["--schema-only"]);
    let mut copy = restored(&server, "copy", &schema);
    assert_eq!(next(&mut copy), 1);
    let marks = [&mut source, &mut copy].map(|session| figure(session, "reserved_to"));
    assert_eq!(marks, [1000, 1000]);

    server.psql("copy", &dump(&server, "keeper", &["--data-only"]));
    assert_eq!(next(&mut copy), 1001);
    copy.run(INSERT);
}

#[test]
fn mark_lowered_by_a_restore_is_repaired_by_the_tags_next_use() {
    let (server, mut session) = shop();
    let data = dump(&server, "keeper", &["--data-only"]);
    let last = *take(&mut session, 5000).last().unwrap();
    session.run("TRUNCATE orders");
    for repair in [
        "SELECT segment_next('order')",
        "SELECT segment_advance(tag, 0) FROM segment_status WHERE NOT global",
    ] {
        server.psql("shop", &data);
        let mut session = server.connect_to("shop");
        assert_eq!(figure(&mut session, "reserved_to"), 1000);
        session.run(&format!("TRUNCATE orders; {repair}"));
        server.crash();
        server.start();
        assert!(next(&mut server.connect_to("shop")) > last);
    }
}

#[test]
fn clean_restore_over_a_live_database_leaves_no_old_range() {
    let (server, mut session) = shop();
    let full = dump(&server, "keeper", &["--clean", "--if-exists"]);
    let schema = dump(&server, "keeper", &["--clean", "--schema-only"]);
    assert_eq!(next(&mut session), 51);
    server.psql("shop", &full);
    assert_eq!(next(&mut session), 1001);
    server.psql("shop", &schema);
    assert_eq!(next(&mut session), 1);
}

#[test]
fn dump_of_one_table_carries_no_mark_and_advance_makes_up_for_it() {
    let (server, _) = shop();
    let mut copy = server.create_database("copy");
    create(&mut copy, "");
    server.psql("copy", &dump(&server, "keeper", &["--table=orders"]));
    copy.pg_error(INSERT, "23505");
    copy.run("SELECT segment_advance('order', max(id)) FROM orders");
    assert_eq!(next(&mut copy), 51);
}

/// The suite `pg19` has a real subscription do this.
#[test]
fn mark_with_a_floor_is_raised_again_after_a_crash() {
    let (server, mut session) = crate::with_tag("step => 10");
    session.run("SELECT distid_state.keep_floor('distid_tags.order'::regclass)");
    let last = take(&mut session, 50)[49];
    session.run("SELECT setval('distid_tags.order', 1, false)");
    assert_eq!(
        session.text("SELECT last_value FROM distid_tags.order"),
        "1"
    );
    server.crash();
    server.start();
    assert!(next(&mut server.connect()) > last);
}
