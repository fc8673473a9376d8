//! A widened schema dumps like the same schema made with bigint, rows and column order included.

use support::*;

use crate::generated::{Schema, schema};
use crate::shop::*;

/// `DISTID_SEEDS=100..200` tries others.
fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("DISTID_SEEDS") else {
        return usual;
    };
    let (from, to) = range.split_once("..").expect("a range such as 1..9");
    from.parse().expect("a first seed")..to.parse().expect("a last seed")
}

/// The dump and the rows that `change` leaves. Every third seed has a superuser make the change.
fn outcome(
    server: &Server,
    seed: u64,
    is_wide: bool,
    change: fn(&mut Client, &str),
) -> (Vec<String>, Vec<String>) {
    let Schema {
        script,
        key,
        contents,
    } = schema(seed, is_wide);
    let mut owner = connect(server);
    owner.run(&script);
    let role = if seed % 3 == 2 { "postgres" } else { OWNER };
    change(&mut server.connect_as(DATABASE, role), &key);
    let mut rows: Vec<_> = contents.iter().map(|query| owner.text(query)).collect();
    let views = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 's'::regnamespace
                 AND relkind IN ('v', 'm') AND relispopulated ORDER BY 1";
    for view in owner.column::<String>(views) {
        rows.push(owner.text(&format!("SELECT v::text FROM {view} v ORDER BY 1")));
    }
    let dump = full_dump(server);
    owner.run("DROP SCHEMA s CASCADE; DROP PUBLICATION IF EXISTS p0, p1, p2");
    (dump, rows)
}

fn assert_like_bigint(
    edition: Edition,
    usual: std::ops::Range<u64>,
    change: fn(&mut Client, &str),
) {
    let (server, _) = edition.start();
    for seed in seeds(usual) {
        println!("seed {seed}");
        let [found, expected] = [false, true].map(|wide| outcome(&server, seed, wide, change));
        assert_same_dump(&found.0, &expected.0, &schema(seed, false).script);
        assert_eq!(found.1, expected.1);
    }
}

fn online_widening_changes_only_types(edition: Edition) {
    let usual = match edition {
        Edition::Extension => 0..6,
        Edition::Portable => 10..13,
    };
    assert_like_bigint(edition, usual, |session, key| {
        widen(session, &format!("key_widening_plan({key}, batch => 7)"));
    });
}
in_both_editions!(online_widening_changes_only_types);

#[test]
fn snowflake_migrate_changes_only_types_and_the_default() {
    assert_like_bigint(Edition::Extension, 6..10, |session, key| {
        session.run(&format!(
            "DO $do$ BEGIN
                 EXECUTE format('ALTER SEQUENCE %s NO MAXVALUE NO CYCLE', pg_get_serial_sequence({key}));
             END $do$;
             SELECT snowflake_migrate({key})"
        ));
    });
}
