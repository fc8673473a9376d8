//! What a partition takes from its table.

use support::*;

use crate::Site;
use crate::partitions::EVENTS;

in_both_editions!(
    a_partition_gives_no_access_that_its_table_denies,
    a_partition_has_the_replica_identity_of_its_table,
);

const JOB: &str = "CALL snowflake_partitions('events', '1 year', 0, '0')";

fn start(edition: Edition) -> (Site, Client) {
    let site = Site::new(edition, edition.builder().fake_clock());
    site.set_time("2027-06-01");
    let owner = site.connect();
    (site, owner)
}

fn a_partition_gives_no_access_that_its_table_denies(edition: Edition) {
    let (site, mut owner) = start(edition);
    let mut app = site.server.connect_as(DATABASE, APP);
    let rights = "SELECT string_agg(privilege_type || CASE WHEN is_grantable THEN '*' ELSE '' END, ' ' ORDER BY privilege_type)
                  FROM pg_class, aclexplode(relacl) WHERE relname = 'events_2027' AND grantee <> relowner";
    owner.run(&format!(
        "{EVENTS}; GRANT SELECT, INSERT ON events TO app;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app WITH GRANT OPTION;
         ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO PUBLIC;
         ALTER TABLE events ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON events USING (what = current_user);
         {JOB}; INSERT INTO events (what) VALUES ('app'), ('other')"
    ));
    assert_eq!(owner.text(rights), "INSERT SELECT");
    assert_eq!(app.text("SELECT what FROM events"), "app");
    assert_eq!(app.text("SELECT what FROM events_2027"), "app");
    app.pg_error("TRUNCATE events_2027", "42501");

    // A later call brings existing partitions into line.
    owner.run(&format!(
        "ALTER DEFAULT PRIVILEGES REVOKE INSERT ON TABLES FROM app;
         REVOKE INSERT ON events FROM app; ALTER TABLE events FORCE ROW LEVEL SECURITY; {JOB}"
    ));
    assert_eq!(owner.text(rights), "SELECT");
    assert_eq!(owner.text("SELECT count(*) FROM events_2027"), "0");

    owner.run("CREATE POLICY everything ON events TO owner USING (true)");
    let mut dump = site.server.tool("pg_dump");
    dump.args([
        "--username",
        OWNER,
        "--enable-row-security",
        "--table=events_2027",
        DATABASE,
    ]);
    assert_contains(dump.succeeds(), &["\tother"]);

    // Once it is detached, its owner can archive every row.
    site.set_time("2028-06-01");
    owner.run(JOB);
    assert_eq!(owner.text("SELECT count(*) FROM events_2027"), "2");
    app.pg_error("TABLE events_2027", "42501");
}

fn a_partition_has_the_replica_identity_of_its_table(edition: Edition) {
    let (_site, mut owner) = start(edition);
    for identity in ["FULL", "USING INDEX by_id"] {
        let deleted = owner.text(&format!(
            "CREATE TABLE events (id bigint NOT NULL DEFAULT snowflake_next(), n int) PARTITION BY RANGE (id);
             CREATE UNIQUE INDEX ON events (n, id); CREATE UNIQUE INDEX by_id ON events (id);
             ALTER TABLE events REPLICA IDENTITY {identity}; CREATE PUBLICATION p FOR TABLE events;
             {JOB}; INSERT INTO events (n) VALUES (7); DELETE FROM events RETURNING n;
             DROP PUBLICATION p; DROP TABLE events"
        ));
        assert_eq!(deleted, "7");
    }
}
