//! A widened schema dumps like the same schema made with bigint, but for the order of columns.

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
    rows.push(owner.text("SELECT last_value FROM pg_sequences WHERE schemaname = 's'"));
    let dump = dump(server);
    owner.run("DROP SCHEMA s CASCADE; DROP PUBLICATION IF EXISTS p0, p1, p2");
    (dump, rows)
}

fn assert_like_bigint(usual: std::ops::Range<u64>, change: fn(&mut Client, &str)) {
    let (server, _) = shop("");
    for seed in seeds(usual) {
        println!("seed {seed}");
        let [found, expected] = [false, true].map(|wide| outcome(&server, seed, wide, change));
        assert_same_dump(&found.0, &expected.0, &schema(seed, false).script);
        assert_eq!(found.1, expected.1);
    }
}

#[test]
fn online_widening_changes_only_types_and_column_order() {
    assert_like_bigint(0..6, |session, key| {
        widen(session, &format!("key_widening_plan({key}, batch => 7)"));
    });
}

#[test]
fn snowflake_migrate_changes_only_types_and_the_default() {
    assert_like_bigint(6..10, |session, key| {
        session.run(&format!("SELECT snowflake_migrate({key})"));
    });
}
