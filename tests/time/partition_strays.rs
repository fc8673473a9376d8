//! Rows in the default partition, and the hint that moves them.

use support::*;

use crate::Site;
use crate::partitions::{EVENTS, names};

in_both_editions!(
    the_hint_moves_the_rows_and_changes_nothing_else,
    a_move_that_is_not_safe_is_refused,
);

const JOB: &str = "CALL snowflake_partitions('events', '1 month', 1, NULL, 'Europe/Berlin')";
const PLACES: &str = "SELECT tableoid::regclass, what FROM events ORDER BY id";
const MOVED: &str = "rest|serial\nevents_2027_01|a\nevents_2027_02|b";

fn start(edition: Edition) -> Site {
    Site::new(edition, edition.builder().fake_clock())
}

fn create_strays(site: &Site, owner: &mut Client) {
    site.set_time("2027-01-15");
    owner.run(&format!(
        "{EVENTS}; CREATE TABLE rest (what text, id bigint NOT NULL);
         ALTER TABLE events ATTACH PARTITION rest DEFAULT;
         INSERT INTO events VALUES (5, 'serial'), (snowflake_at('2027-01-02'), 'a'), (snowflake_at('2027-02-03'), 'b')"
    ));
}

fn statement_of(error: &DbError) -> String {
    error.hint().unwrap().split_once('\n').unwrap().1.to_owned()
}

fn the_hint_moves_the_rows_and_changes_nothing_else(edition: Edition) {
    let site = start(edition);
    let (mut owner, mut superuser) = (site.connect(), site.server.connect_to(DATABASE));
    let rest_of_the_database = "
        SELECT format('%s %s %s', conname, pg_get_constraintdef(oid), obj_description(oid)) FROM pg_constraint
        WHERE contype = 'f' AND conparentid = 0
        UNION ALL SELECT DISTINCT format('%s %s', tgname, tgenabled) FROM pg_trigger WHERE NOT tgisinternal
        UNION ALL SELECT relname FROM pg_class WHERE relforcerowsecurity AND relname !~ '2027' OR relname ~ 'moving'
        UNION ALL SELECT notes::text FROM notes ORDER BY 1";
    for (role, begin, commit) in [
        (OWNER, "", ""),
        (OWNER, "BEGIN;", "COMMIT;"),
        ("postgres", "", ""),
    ] {
        create_strays(&site, &mut owner);
        owner.run(
            "CREATE TABLE notes (event bigint REFERENCES events ON DELETE CASCADE, other bigint REFERENCES events ON DELETE SET NULL);
             COMMENT ON CONSTRAINT notes_event_fkey ON notes IS 'kept';
             INSERT INTO notes SELECT id, id FROM events;
             CREATE TABLE kinds (what text PRIMARY KEY); INSERT INTO kinds SELECT what FROM events;
             ALTER TABLE events ADD FOREIGN KEY (what) REFERENCES kinds DEFERRABLE INITIALLY DEFERRED;
             CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
             CREATE TRIGGER audit AFTER INSERT OR DELETE ON events FOR EACH ROW EXECUTE FUNCTION fail();
             ALTER TABLE events ENABLE ALWAYS TRIGGER audit;
             ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
             ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        );
        let before = superuser.text(rest_of_the_database);
        let error = owner.error(JOB, "55000");
        assert_contains(
            &error,
            &["public.rest", "is 2,", "2027-01-02", "notes_event_fkey"],
        );
        assert_eq!(names(&mut owner), ["rest"]);

        let script = format!("{begin}\n{}\n{commit}", statement_of(&error));
        site.server
            .psql(&format!("dbname={DATABASE} user={role}"), &script);
        assert_eq!(superuser.text(PLACES), MOVED);
        assert_eq!(superuser.text(rest_of_the_database), before);
        owner.run(&format!("{JOB}; DROP TABLE notes, events, kinds"));
    }
}

fn a_move_that_is_not_safe_is_refused(edition: Edition) {
    let site = start(edition);
    let (mut owner, mut superuser) = (site.connect(), site.server.connect_to(DATABASE));
    create_strays(&site, &mut owner);
    let statement = statement_of(&owner.error(JOB, "55000"));
    owner.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    owner.error(&statement, "25000");
    owner.run("ROLLBACK");

    owner.run(
        "CREATE TABLE notes (event bigint); INSERT INTO notes SELECT id FROM events;
         ALTER TABLE notes ADD CONSTRAINT direct FOREIGN KEY (event) REFERENCES rest ON DELETE CASCADE NOT VALID",
    );
    for sql in [JOB, &statement] {
        let error = owner.error(sql, "55000");
        assert_contains(error, &["direct on public.notes", "partition itself"]);
    }

    superuser.run(
        "ALTER TABLE notes OWNER TO app, DROP CONSTRAINT direct, ADD FOREIGN KEY (event) REFERENCES events ON DELETE CASCADE;
         GRANT REFERENCES ON events TO app",
    );
    assert_contains(owner.error(&statement, "42501"), &["public.notes"]);
    superuser.run(&statement);
    assert_eq!(owner.text(PLACES), MOVED);
    assert_eq!(superuser.text("SELECT count(*) FROM notes"), "3");
}

#[test]
fn a_subscriber_keeps_every_row_through_a_move() {
    let site = crate::extension(Server::builder().set("wal_level", "logical"));
    let mut publisher = site.server.connect_to(DATABASE);
    publisher.run(&format!(
        "{EVENTS}; CREATE TABLE rest PARTITION OF events DEFAULT;
         CREATE PUBLICATION p FOR TABLES IN SCHEMA public WITH (publish_via_partition_root)"
    ));
    let other = Server::new();
    let mut subscriber = other.connect();
    subscriber.run("CREATE TABLE events (id bigint PRIMARY KEY, what text)");
    subscriber.run(&format!(
        "CREATE SUBSCRIPTION s CONNECTION '{}' PUBLICATION p WITH (copy_data = false)",
        site.server.conninfo(DATABASE)
    ));
    publisher.run("INSERT INTO events (what) VALUES ('moved')");
    let statement = statement_of(&publisher.error(JOB, "55000"));
    publisher.run(&statement);
    publisher.run("INSERT INTO events (what) VALUES ('later')");
    subscriber.wait_until("SELECT string_agg(what, ' ' ORDER BY id) = 'moved later' FROM events");
}

#[test]
fn a_move_that_would_change_values_or_a_subscribers_rows_is_refused() {
    let (_server, mut owner) = Edition::Portable.start();
    owner.run(
        "CREATE FUNCTION tax(int) RETURNS int IMMUTABLE RETURN $1;
         CREATE TABLE sales (id bigint DEFAULT snowflake_next(), n int, due int GENERATED ALWAYS AS (tax(n)) STORED)
             PARTITION BY RANGE (id);
         CREATE TABLE rest PARTITION OF sales DEFAULT; INSERT INTO sales (n) VALUES (1);
         ALTER TABLE sales REPLICA IDENTITY FULL; CREATE PUBLICATION feed FOR TABLE sales WITH (publish = 'insert');
         CREATE OR REPLACE FUNCTION tax(int) RETURNS int IMMUTABLE RETURN 2 * $1",
    );
    let moving = "SELECT distid_state.partitions_move('sales', '1 month', 0, 'UTC')";
    assert_contains(owner.error(moving, "55000"), &["Publication feed"]);
    owner.run("ALTER PUBLICATION feed SET (publish = 'insert, delete')");
    assert_contains(owner.error(moving, "55000"), &["generated columns (due)"]);
    owner.run(&format!(
        "ALTER TABLE sales ALTER due DROP EXPRESSION; {moving}"
    ));
    assert_eq!(
        owner.text("SELECT due, tableoid <> 'rest'::regclass FROM sales"),
        "1|t"
    );
}
