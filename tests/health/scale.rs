//! More keys than the lock table has room for.

use support::*;

use crate::shop::*;

in_both_editions!(every_key_is_read_and_no_lock_is_kept);

const NEARLY_FULL: &str = "SELECT count(*) FROM key_headroom() WHERE share_used > 0.9";
const LOCKS: &str = "SELECT count(*) FROM pg_locks JOIN pg_class ON oid = relation
                     WHERE relnamespace = 'public'::regnamespace AND pid = pg_backend_pid()";

/// A server with a small lock table, where `role` has 300 keys that are nearly full.
fn crowded(edition: Edition, role: &str) -> (Server, Client) {
    let (server, mut owner) = shop_with_few_locks(edition);
    owner.run("GRANT CREATE ON SCHEMA public TO app");
    server.connect_as(DATABASE, role).run(
        "DO $$BEGIN FOR n IN 1..300 LOOP
             EXECUTE format('CREATE TABLE t%1$s (id serial PRIMARY KEY); SELECT setval(''t%1$s_id_seq'', 2100000000)', n);
             COMMIT;
         END LOOP; END$$",
    );
    (server, owner)
}

#[track_caller]
fn assert_reads_all(session: &mut Client) {
    session.run("BEGIN");
    assert_eq!(session.text(NEARLY_FULL), "300");
    assert_eq!(
        session.text("SELECT count(*) FROM distid_check() WHERE problem ~ '97% full'"),
        "300"
    );
    assert_eq!(session.text(LOCKS), "0");
    session.run("COMMIT");
}

fn every_key_is_read_and_no_lock_is_kept(edition: Edition) {
    let (server, _owner) = crowded(edition, OWNER);
    let mut monitor = monitor(&server);
    monitor.run("SET default_transaction_read_only = on");
    assert_reads_all(&mut monitor);
}

#[test]
fn the_portable_edition_reads_another_roles_keys_as_that_role_or_stops_early() {
    let (server, _owner) = crowded(Edition::Portable, APP);
    let mut superuser = server.connect_to(DATABASE);
    assert_reads_all(&mut superuser);
    superuser.run("SET default_transaction_read_only = on");
    superuser.error(NEARLY_FULL, "54000");
    assert_contains(
        superuser.text(CHECK),
        &["too many sequences belong to other roles"],
    );
}
