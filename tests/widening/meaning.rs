//! What is made again behaves as it did before.

use support::*;

use crate::shop::*;

#[test]
fn foreign_keys_act_in_their_old_order() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE TABLE links (z int REFERENCES orders ON DELETE CASCADE, a int REFERENCES orders);
         INSERT INTO links VALUES (1, 1)"
    ));
    widen(&mut owner, PLAN);
    owner.run("DELETE FROM orders WHERE id = 1");
    assert_eq!(owner.one::<i64>("SELECT count(*) FROM links"), 0);
}

#[test]
fn an_index_keeps_its_operators_and_its_constants() {
    let (_server, mut owner) = shop(&format!(
        "{ORDERS} CREATE EXTENSION citext; ALTER TABLE orders ADD made timestamptz, ADD email citext;
         CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = int4pl);
         CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = bigint, FUNCTION = int48pl);
         CREATE INDEX odd ON orders ((1 ### id)) WHERE made > '2020-01-01 00:00+00' AND email = 'Me'"
    ));
    let definition = "SELECT pg_get_indexdef('odd'::regclass)";
    let before = owner.text(definition);
    // This style abbreviates India's zone, which then reads back as Israel's.
    owner.run("SET datestyle = 'SQL'; SET timezone = 'Asia/Kolkata'");
    widen(&mut owner, PLAN);
    owner.run("RESET datestyle; RESET timezone");
    assert_eq!(owner.text(definition), before);
}
