//! `examples/sharding/move_shard.sh`, between two servers that are in use.

mod shard;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs, thread};

use shard::{INSERT, Traffic, move_shard};
use support::*;

in_both_editions!(a_shard_moves_under_traffic_and_the_old_database_takes_no_more_writes);

/// A psql that ends the script, whose process group it shares, once it has run the step `CUT_AFTER`.
const CUTTING_PSQL: &str = r#"#!/bin/sh
input=$(cat)
printf '%s\n' "$input" | "$REAL_PSQL" "$@" || exit
case $input in *"pg_temp.$CUT_AFTER("*) echo cut >&2; kill -KILL 0 ;; esac
"#;
const LEFTOVERS: &str = "
    SELECT pubname FROM pg_publication UNION ALL SELECT subname FROM pg_subscription
    UNION ALL SELECT slot_name FROM pg_replication_slots WHERE slot_name ^@ 'distid'";
const SWITCH_WAITS: &str =
    "SELECT count(*) > 0 FROM pg_locks WHERE mode = 'ShareRowExclusiveLock' AND NOT granted";
const FENCES: &str = "SELECT proname FROM pg_proc WHERE proname = 'distid_move'";

struct Pair {
    old: Server,
    new: Server,
}

impl Pair {
    /// The new server's clock is behind, so it would use the same ticks again.
    fn start(edition: Edition) -> Self {
        let builder = edition.builder().set("wal_level", "logical");
        let start = |builder, worker: i32, shards: &str, schema: &str| {
            let (server, mut owner) = edition.start_with(builder);
            owner.run("CREATE EXTENSION pgcrypto");
            server.connect_to(DATABASE).run(&match edition {
                Edition::Extension => format!(
                    "ALTER DATABASE shop SET distid.worker_id = {worker};
                     ALTER DATABASE shop SET distid.shard_ids = '{shards}'"
                ),
                Edition::Portable => {
                    format!("SELECT distid_configure({worker}, shard_ids => '{shards}')")
                }
            });
            server.connect_to(DATABASE).run(schema);
            server
        };
        Self {
            old: start(builder.clone(), 1, "100-101", shard::OLD),
            new: start(builder.clock(-2.0), 2, "102", shard::NEW),
        }
    }

    fn sessions(&self) -> [Client; 2] {
        [&self.old, &self.new].map(|server| server.connect_to(DATABASE))
    }

    fn script(&self, options: &[&str]) -> Command {
        move_shard(options, &self.old, &self.new, DATABASE)
    }

    fn cut_after(&self, step: &str) {
        let dir = scratch_dir();
        let psql = dir.path().join("psql");
        fs::write(&psql, CUTTING_PSQL).unwrap();
        fs::set_permissions(&psql, fs::Permissions::from_mode(0o755)).unwrap();
        let (bin, path) = (pg_bin(), env::var("PATH").unwrap_or_default());
        let path = format!("{}:{}:{path}", dir.path().display(), bin.display());
        let mut script = self.script(&[]);
        script.env("PATH", path).env("REAL_PSQL", bin.join("psql"));
        let said = script.env("CUT_AFTER", step).process_group(0).fails();
        assert!(said.ends_with("cut\n"), "{step}: {said}");
    }

    fn assert_tidy(&self) {
        for mut session in self.sessions() {
            assert_eq!(session.text(LEFTOVERS), "");
        }
    }
}

fn a_shard_moves_under_traffic_and_the_old_database_takes_no_more_writes(edition: Edition) {
    let pair = Pair::start(edition);
    let [mut old, mut new] = pair.sessions();
    old.run("SELECT public_id_create('order'), segment_create('unrelated')");
    old.run("CREATE SEQUENCE shard_101.restarted; ALTER SEQUENCE shard_101.restarted RESTART 500");
    let slow_id = old.one::<Vec<i64>>(INSERT)[0];
    let traffic = Traffic::start(2, &pair.old, &pair.new, DATABASE);
    let draws = pair
        .sessions()
        .map(|session| Load::start([session], "SELECT snowflake_next(101)", &["22023"]));
    pair.cut_after("await_copy");
    new.error("DELETE FROM shard_101.orders", "55000");

    // The switch waits for an open writer, and lets the others go on meanwhile.
    old.run(&format!(
        "BEGIN; UPDATE shard_101.orders SET amount = 77 WHERE id = {slow_id}"
    ));
    thread::scope(|scope| {
        let script = scope.spawn(|| pair.script(&[]).succeeds());
        old.wait_until(SWITCH_WAITS);
        traffic.await_writes();
        old.run("COMMIT");
        script.join().unwrap();
    });
    draws[1].await_ids();
    let [before, after] = draws.map(|load| load.finish().concat());
    assert!(before.iter().max() < after.iter().min());
    traffic.finish(&mut new, slow_id);
    let slow = format!("SELECT amount FROM shard_101.orders WHERE id = {slow_id}");
    assert_eq!(new.text(&slow), "77");

    for role in ["origin", "replica"] {
        old.run(&format!("SET session_replication_role = {role}"));
        for write in [
            "INSERT INTO shard_101.orders VALUES (1, 1, 1, 1)",
            "UPDATE shard_101.orders SET amount = 0 WHERE false",
            "DELETE FROM shard_101.items_0",
            "TRUNCATE shard_101.items",
            "MERGE INTO shard_101.items USING stays ON true WHEN MATCHED THEN DELETE",
        ] {
            old.error(write, "55000");
        }
    }
    old.error("SELECT snowflake_next(101)", "22023");
    old.error("SELECT segment_next('own')", "42704");
    old.pg_error("SELECT nextval('shard_101.orders_line_seq')", "2200H");
    old.run("INSERT INTO stays DEFAULT VALUES");
    new.run("SELECT snowflake_next(102)");
    assert_eq!(new.text("SELECT nextval('shard_101.restarted')"), "500");
    new.error("SELECT segment_next('unrelated')", "42704");
    let public = "SELECT public_id('order', 42)";
    assert_eq!(new.text(public), old.text(public));
    assert_eq!(new.text(FENCES), "");
    pair.assert_tidy();
}

#[test]
fn a_move_that_is_killed_after_any_step_resumes() {
    let pair = Pair::start(Edition::Extension);
    let [mut old, mut new] = pair.sessions();
    let traffic = Traffic::start(2, &pair.old, &pair.new, DATABASE);
    for step in ["publish", "create_slot", "subscribe", "close", "hand_over"] {
        pair.cut_after(step);
    }
    assert_contains(pair.script(&["--back"]).fails(), &["Finish the move"]);
    let mut third = move_shard(&[], &pair.old, &pair.old, DATABASE);
    assert_contains(third.fails(), &["on its way to another database"]);
    old.error(INSERT, "55000");
    for step in ["open", "unsubscribe", "drop_fences", "unpublish"] {
        pair.cut_after(step);
    }
    pair.script(&[]).succeeds();
    traffic.finish(&mut new, 0);
    pair.assert_tidy();
}

#[test]
fn a_move_that_is_killed_goes_back() {
    let pair = Pair::start(Edition::Extension);
    let [mut old, mut new] = pair.sessions();
    let traffic = Traffic::start(2, &pair.old, &pair.new, DATABASE);
    for step in ["create_slot", "subscribe", "prepare"] {
        pair.cut_after(step);
        pair.script(&["--back"]).succeeds();
        traffic.await_writes();
        pair.assert_tidy();
        assert_eq!(old.text(FENCES), "");
        assert_eq!(new.text("SELECT to_regnamespace('shard_101')"), "");
        assert_eq!(new.text("SELECT tag FROM segment_status"), "ticket");
    }

    // Going back needs no new server.
    pair.cut_after("close");
    let shut = "ALTER DATABASE shop ALLOW_CONNECTIONS false";
    pair.new.connect().run(shut);
    let said = pair.script(&["--back"]).fails();
    assert_contains(said, &["The old database takes the shard's writes"]);
    assert_eq!(old.text(LEFTOVERS), "");
    traffic.finish(&mut old, 0);
}

#[test]
fn a_switch_that_would_lose_something_reopens_the_old_database() {
    let pair = Pair::start(Edition::Extension);
    let [mut old, mut new] = pair.sessions();
    let traffic = Traffic::start(1, &pair.old, &pair.new, DATABASE);

    // The last writes do not arrive.
    pair.cut_after("await_copy");
    let mut blocker = pair.old.connect_to(DATABASE);
    blocker.run("BEGIN; LOCK shard_101.orders IN ROW EXCLUSIVE MODE");
    thread::scope(|scope| {
        let script = scope.spawn(|| pair.script(&[]).fails());
        old.wait_until(SWITCH_WAITS);
        new.run("BEGIN; LOCK shard_101.items_0 IN SHARE MODE");
        traffic.await_writes();
        blocker.run("COMMIT");
        assert_contains(
            script.join().unwrap(),
            &["has not received the last writes"],
        );
        new.run("COMMIT");
    });
    traffic.await_writes();

    old.run("CREATE TABLE shard_101.later (id int PRIMARY KEY)");
    assert_contains(pair.script(&[]).fails(), &["shard_101.later is newer"]);
    old.run("DROP TABLE shard_101.later; CREATE INDEX ON shard_101.orders (line)");
    assert_contains(pair.script(&[]).fails(), &["definitions have changed"]);
    traffic.finish(&mut old, 0);
}

#[test]
fn what_replication_would_break_is_refused_before_anything_changes() {
    let pair = Pair::start(Edition::Extension);
    let [mut old, mut new] = pair.sessions();
    let mut swapped = move_shard(&[], &pair.new, &pair.old, DATABASE);
    assert_contains(swapped.fails(), &["has a schema of this name"]);
    let mut bare = move_shard(&[], &pair.old, &pair.new, "postgres");
    assert_contains(bare.fails(), &["postgres has no distid_import"]);

    new.run("SELECT segment_alter('ticket', start => 3)");
    assert_contains(pair.script(&[]).fails(), &["'ticket' also feeds a table"]);
    old.run("ALTER ROLE app SET distid.shard_ids = '99-101'");
    assert_contains(pair.script(&[]).fails(), &["a role sets distid.shard_ids"]);
    old.run(
        "ALTER ROLE app RESET ALL;
         CREATE UNLOGGED TABLE shard_101.notes (body oid);
         CREATE MATERIALIZED VIEW shard_101.totals AS SELECT 1;
         CREATE TABLE outside (id bigint DEFAULT snowflake_next(101) REFERENCES shard_101.orders, n serial);
         ALTER TABLE shard_101.orders ALTER amount SET DEFAULT nextval('outside_n_seq');
         CREATE TABLE heir () INHERITS (shard_101.orders)",
    );
    let causes = [
        "ALTER TABLE shard_101.notes REPLICA IDENTITY FULL;",
        "ALTER TABLE shard_101.notes SET LOGGED;",
        "large objects",
        "view shard_101.totals",
        "Foreign key outside_id_fkey",
        "A default ties shard_101.orders to outside_n_seq",
        "ties heir",
        "outside draws snowflakes as shard 101",
    ];
    assert_contains(pair.script(&[]).fails(), &causes);
    assert_eq!(old.text(FENCES), "");
    assert_eq!(new.text("SELECT tag FROM segment_status"), "ticket");
    pair.assert_tidy();
}

#[test]
fn a_move_that_would_repeat_ids_or_shut_a_role_out_is_refused() {
    let pair = Pair::start(Edition::Extension);
    let mut sessions = pair.sessions();
    let worker = |id: i32| format!("ALTER DATABASE shop SET distid.worker_id = {id}");
    let trigger = "CREATE FUNCTION public.number() RETURNS trigger LANGUAGE plpgsql
                       AS 'BEGIN new.amount := nextval(''public.outside''); RETURN new; END';
                   CREATE TRIGGER number BEFORE INSERT ON shard_101.orders FOR EACH ROW EXECUTE FUNCTION number()";
    for (side, change, undo, causes) in [
        (
            0,
            worker(101),
            worker(1),
            &["also the old database's worker ID"][..],
        ),
        (1, worker(100), worker(2), &["Both databases have 100"]),
        (
            1,
            "ALTER ROLE app SET distid.shard_ids = '102'".into(),
            "ALTER ROLE app RESET ALL".into(),
            &["role app has its own distid.shard_ids"],
        ),
        (
            0,
            format!(
                "CREATE SEQUENCE outside; {trigger}; ALTER TABLE shard_101.orders ENABLE ALWAYS TRIGGER number"
            ),
            "DROP TRIGGER number ON shard_101.orders".into(),
            &["ties shard_101.orders to outside", "would act twice"],
        ),
    ] {
        sessions[side].run(&change);
        assert_contains(pair.script(&[]).fails(), causes);
        sessions[side].run(&undo);
    }

    pair.cut_after("await_copy");
    sessions[0].run("ALTER TABLE shard_101.orders ALTER amount TYPE bigint USING amount * 100");
    assert_contains(pair.script(&[]).fails(), &["definitions have changed"]);
    pair.script(&["--back"]).succeeds();

    pair.script(&[]).succeeds();
    let shown = "SELECT count(*) FROM pg_description WHERE description ~ 'ticket'";
    assert_eq!(pair.old.connect_as(DATABASE, APP).text(shown), "0");
}

#[test]
fn a_shard_moves_to_the_other_edition_once_that_can_make_its_public_ids() {
    let (extension, portable) = (
        Pair::start(Edition::Extension),
        Pair::start(Edition::Portable),
    );
    let pair = Pair {
        old: extension.old,
        new: portable.new,
    };
    let [mut old, mut new] = pair.sessions();
    old.run(&format!("SELECT public_id_create('order'); {INSERT}"));
    new.run("DROP EXTENSION pgcrypto");
    assert_contains(pair.script(&[]).fails(), &["pgcrypto"]);
    pair.new
        .connect_as(DATABASE, OWNER)
        .run("CREATE EXTENSION pgcrypto");
    pair.script(&[]).succeeds();
    let public = "SELECT public_id('order', id) FROM shard_101.orders";
    assert_eq!(new.text(public), old.text(public));
}
