//! What release 0.1.0, built from its commit, leaves to this version: data directories, dumps,
//! and servers that have not been upgraded yet.

use support::{Builder, Client, Run, Server, Sql, Stop, assert_no_repeat, draw, eventually};

use crate::VERSION;
use crate::private_copy::PrivateCopy;
use crate::schema::schema_of;

const UPDATE: &str = "ALTER EXTENSION distid UPDATE";
const INSERT: &str = "INSERT INTO orders SELECT FROM generate_series(1, 50)";
const TAGS: &str = "SELECT tag, global, start, step, stride, max_id, description, reserved_to FROM segment_status ORDER BY 1";
const LAYOUT: &str = "js53";

fn old_release() -> PrivateCopy {
    let copy = PrivateCopy::for_releases();
    copy.install_release("0.1.0");
    copy
}

/// The database `shop`, which belongs to a plain role and has drawn from all that it has.
fn old_shop(builder: Builder) -> Server {
    let builder = builder.preload().set("distid.layout", LAYOUT);
    let server = builder.no_extension().start();
    let mut admin = server.create_database("shop");
    assert_eq!(version(&mut admin), "0.1.0");
    admin.run(&format!(
        "CREATE ROLE keeper LOGIN; ALTER DATABASE shop OWNER TO keeper;
         SELECT segment_create('order'), segment_create('everywhere', global => true),
             segment_create('订 \"x\"', 3, 20, 5, 999, description => 'It''s unused');
         SET ROLE keeper;
         CREATE TABLE orders (
             id bigint PRIMARY KEY DEFAULT snowflake_next(),
             number bigint UNIQUE DEFAULT segment_next('order'),
             token uuid UNIQUE DEFAULT uuid_v7());
         CREATE INDEX ON orders (snowflake_time(id, '{LAYOUT}'));
         {INSERT}"
    ));
    server
}

fn version(session: &mut Client) -> String {
    session.text("SELECT extversion FROM pg_extension WHERE extname = 'distid'")
}

/// What the readers make of the stored rows, under the stored layout.
fn decoded(session: &mut Client) -> String {
    session.text(
        "SELECT snowflake_decode(id), snowflake_to_text(id), uuid_decode(token), snowflake_layout()
         FROM orders ORDER BY id LIMIT 50",
    )
}

/// Calls every function and view of 0.1.0 that needs no coordinator.
fn use_everything(admin: &mut Client) {
    admin.run(&format!(
        "{INSERT};
         SELECT snowflake_next(7), snowflake_last(), snowflake_advance(1), snowflake_accept_layout(),
             snowflake_reset_clock(), snowflake_layout('default'), snowflake_decode(1, 'default'),
             snowflake_time(1), snowflake_worker(1), snowflake_worker(1, 'default'), snowflake_at(now()),
             snowflake_at(now(), 'default'), snowflake_from_text(snowflake_to_text(1));
         SELECT uuid_v1(), uuid_v3(uuid_namespace('dns'), 'a'), uuid_v4(),
             uuid_v5(uuid_namespace('dns'), 'a'), uuid_v6(), uuid_v7_at(now());
         TABLE snowflake_status; TABLE snowflake_backends; TABLE segment_status;
         TABLE coordinator_status; TABLE worker_leases;
         CREATE TABLE legacy (id serial PRIMARY KEY);
         SELECT snowflake_migration_plan('legacy', 'id'); SELECT snowflake_migrate('legacy', 'id');
         INSERT INTO legacy DEFAULT VALUES; DROP TABLE legacy;
         SELECT segment_create('brief'), segment_advance('brief', 10), segment_reserve('brief', 10)"
    ));
    admin.run("SELECT segment_alter('brief', stride => 7)");
    assert_eq!(admin.text("SELECT segment_next('brief')"), "22");
    admin.run("SELECT segment_drop('brief')");
}

#[test]
fn data_directory_of_the_first_release_opens_whole_before_and_after_the_update() {
    let copy = old_release();
    let server = old_shop(copy.server().fake_clock());
    let mut admin = server.connect_to("shop");
    let (tags, rows) = (admin.text(TAGS), decoded(&mut admin));
    server.stop(Stop::Fast);
    copy.install_present_version();
    if !support::preloads() {
        server.unset("shared_preload_libraries");
    }

    // Only distid.mark tells a new database that the clock went back, and only its own mark tells
    // `shop` once that file is gone.
    server.set_clock(-3600.0);
    server.start();
    let mut fresh = server.create_database("fresh");
    assert_eq!(version(&mut fresh), VERSION);
    fresh.error("SELECT snowflake_next()", "58000");
    server.stop(Stop::Fast);
    let file = server.data_dir().join("distid.mark");
    let aside = server.dir().join("distid.mark");
    std::fs::rename(&file, &aside).unwrap();
    server.start();
    server.connect_to("shop").error(INSERT, "58000");
    server.stop(Stop::Fast);
    std::fs::rename(aside, file).unwrap();
    server.set_clock(60.0);
    server.start();

    let mut admin = server.connect_to("shop");
    assert_eq!(version(&mut admin), "0.1.0");
    assert_eq!((admin.text(TAGS), decoded(&mut admin)), (tags, rows));
    let mut pooled = server.connect_as("shop", "keeper");
    assert_eq!(pooled.text("SELECT segment_next('order')"), "1001");
    use_everything(&mut admin);

    let tags = admin.text(TAGS);
    admin.run(UPDATE);
    assert_eq!(version(&mut admin), VERSION);
    assert_eq!(admin.text(TAGS), tags);
    assert_eq!(pooled.text("SELECT segment_next('order')"), "1052");
    use_everything(&mut admin);

    pooled.run("DROP TABLE orders; SELECT segment_drop(tag) FROM segment_status");
    assert_eq!(schema_of(&server, "shop"), schema_of(&server, "fresh"));
}

#[test]
fn dump_of_the_first_release_is_restored_whole_by_a_superuser_and_by_the_owner() {
    let copy = old_release();
    let old = old_shop(copy.server());
    let file = old.dir().join("dump");
    let mut dump = old.tool("pg_dump");
    dump.args(["--username=keeper", "--format=custom", "--file"]);
    dump.arg(&file).arg("shop").succeeds();
    let mut source = old.connect_to("shop");

    let new = Server::builder().clock(-3600.0).no_extension().start();
    new.connect().run("CREATE ROLE keeper LOGIN");
    for (role, options) in [("postgres", &[][..]), ("keeper", &["--no-owner"])] {
        let database = format!("by_{role}");
        let create = format!("CREATE DATABASE {database} OWNER keeper");
        new.connect().run(&create);
        let mut restore = new.tool("pg_restore");
        restore.args(["--exit-on-error", "--username", role, "--dbname", &database]);
        restore.args(options).arg(&file).succeeds();

        let mut keeper = new.connect_as(&database, "keeper");
        assert_eq!(version(&mut keeper), VERSION);
        assert_eq!(keeper.text(TAGS), source.text(TAGS));
        assert_eq!(decoded(&mut keeper), decoded(&mut source));
        assert_eq!(keeper.text("SELECT segment_next('order')"), "1001");
    }

    new.set("distid.layout", LAYOUT);
    new.restart();
    let databases = ["by_postgres", "by_keeper"];
    let mut sessions = databases.map(|database| new.connect_as(database, "keeper"));
    for keeper in &mut sessions {
        keeper.error(INSERT, "58000");
    }
    new.set_clock(60.0);
    sessions.iter_mut().for_each(|keeper| keeper.run(INSERT));
}

fn member(builder: Builder, coordinator: &Server) -> Server {
    let address = format!("{} user=member", coordinator.conninfo("postgres"));
    let builder = builder.worker_id("auto").set("distid.coordinator", address);
    let builder = builder.set("distid.lease_time", "2s");
    let server = builder.set("distid.max_wait", "60s").start();
    let create = "SELECT segment_create('order', step => 10, global => true)";
    server.connect().run(create);
    server
}

#[test]
fn old_and_new_servers_share_a_coordinator_through_its_upgrade() {
    let (hub_copy, member_copy) = (old_release(), old_release());
    let hub = hub_copy.server().preload().start();
    hub.connect().run(
        "CREATE ROLE member LOGIN; SELECT segment_create('order');
         GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA distid_coordinator TO member",
    );
    let members = [member_copy.server().preload(), Server::builder()].map(|it| member(it, &hub));
    let versions = members.each_ref().map(|it| version(&mut it.connect()));
    assert_eq!(versions, ["0.1.0", VERSION]);

    let (mut ids, mut numbers) = (Vec::<i64>::new(), Vec::<i64>::new());
    // Both draw, need new ranges, and have their leases renewed. Returns the leases.
    let mut work = || {
        let sessions = || members.iter().map(Server::connect);
        let mut admin = hub.connect();
        let since = admin.text("SELECT now()");
        ids.extend(draw::<i64>(sessions(), "snowflake_next()", 100).concat());
        admin.wait_until(&format!(
            "SELECT count(*) = 2 FROM worker_leases WHERE kind = 'lease' AND last_seen > '{since}'"
        ));
        for mut session in sessions() {
            let reserved = "SELECT reserved_to FROM segment_status";
            let before = session.text(reserved);
            eventually("a new range comes", || {
                let some = "SELECT segment_next('order') FROM generate_series(1, 500)";
                numbers.extend(session.column::<i64>(some));
                session.text(reserved) != before
            });
        }
        admin.text("SELECT worker_id, token FROM distid_state.leases ORDER BY 1")
    };

    let leases = work();
    hub.stop(Stop::Fast);
    hub_copy.install_present_version();
    hub.start();
    assert_eq!(work(), leases);
    hub.connect().run(UPDATE);
    assert_eq!(work(), leases);
    assert_no_repeat(ids);
    assert_no_repeat(numbers);
}

#[test]
fn new_library_refuses_the_shared_memory_of_the_old_until_a_restart() {
    let copy = PrivateCopy::for_releases();
    copy.install_release("0.2.0");
    let server = copy.server().no_preload().start();
    let next = "SELECT snowflake_next()";
    let mut old = server.connect();
    old.run(next);
    copy.install_present_version();
    let refusal = server.connect().error(next, "55000");
    assert_eq!(refusal.hint(), Some("Restart the server."));
    old.run(next);
    server.restart();
    server.connect().run(next);
}
