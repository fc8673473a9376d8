//! `key_headroom`: which keys it finds, and how full it says they are.

use support::*;

use crate::shop::*;

in_both_editions!(
    every_kind_of_key_is_listed_fullest_first,
    a_role_sees_only_the_positions_that_it_may_read,
    a_sequence_counts_from_where_it_began
);

const HEADROOM: &str =
    "SELECT tbl, type, highest, ceiling, round(share_used::numeric, 2), limited_by
                        FROM key_headroom()";

fn every_kind_of_key_is_listed_fullest_first(edition: Edition) {
    let schema = "
        CREATE TABLE a (id bigserial PRIMARY KEY); SELECT setval('a_id_seq', 32767);
        CREATE TABLE a_lines (a bigint PRIMARY KEY REFERENCES a);
        CREATE TABLE a_notes (line smallint REFERENCES a_lines);
        CREATE TABLE b (id serial); SELECT setval('b_id_seq', 2000000000);
        CREATE TABLE c (id int GENERATED ALWAYS AS IDENTITY (MAXVALUE 100)); SELECT setval('c_id_seq', 80);
        CREATE SEQUENCE down INCREMENT -1; SELECT setval('down', -1500000000);
        CREATE TABLE d (id int DEFAULT nextval('down'));
        SELECT segment_create('it''s', step => 1), segment_advance('it''s', 1300000000);
        CREATE TABLE e (id int DEFAULT segment_next('it''s'));
        CREATE TABLE f (id smallserial) PARTITION BY HASH (id); SELECT setval('f_id_seq', 16384);
        CREATE TABLE f_0 PARTITION OF f FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE SEQUENCE \"By Name\" MAXVALUE 10; SELECT setval('\"By Name\"', 4);
        CREATE TABLE g (id bigint DEFAULT nextval('\"By Name\"'::text));
        CREATE SEQUENCE by_domain; SELECT setval('by_domain', 10000);
        CREATE DOMAIN key AS smallint DEFAULT nextval('by_domain'); CREATE TABLE h (id key);
        CREATE SEQUENCE by_trigger; SELECT setval('by_trigger', 6500); CREATE TABLE i (id smallserial);
        CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN NEW.id := nextval('by_trigger'); RETURN NEW; END$$;
        CREATE TRIGGER number BEFORE INSERT ON i FOR EACH ROW EXECUTE FUNCTION number();
        CREATE TABLE j (id int); CREATE SEQUENCE by_orm OWNED BY j.id;
        CREATE TABLE no_key (n int DEFAULT 1, s bigint DEFAULT snowflake_next(), t text DEFAULT nextval('down'));";
    let expected = "\
a|bigint|32767|32767|1.00|column public.a_notes.line (smallint)
b|integer|2000000000|2147483647|0.93|column public.b.id (integer)
c|integer|80|100|0.80|sequence public.c_id_seq
d|integer|-1500000000|-2147483648|0.70|column public.d.id (integer)
e|integer|1300000000|2147483647|0.61|column public.e.id (integer)
f|smallint|16384|32767|0.50|column public.f.id (smallint)
g|bigint|4|10|0.40|sequence public.\"By Name\"
h|key|10000|32767|0.31|column public.h.id (public.key)
i|smallint|6500|32767|0.20|column public.i.id (smallint)
j|integer||2147483647|0.00|column public.j.id (integer)";
    let (server, mut owner) = shop_of(edition, edition.builder());
    owner.run(schema);
    assert_eq!(owner.text(HEADROOM), expected);
    assert_eq!(monitor(&server).text(HEADROOM), expected);

    owner.run("ALTER SEQUENCE by_orm RESTART 2147483647");
    let restarted = "SELECT highest FROM key_headroom() WHERE tbl = 'j'::regclass";
    assert_eq!(owner.one::<i64>(restarted), 2147483646);
}

fn a_role_sees_only_the_positions_that_it_may_read(edition: Edition) {
    let (server, mut owner) = shop_of(edition, edition.builder());
    owner.run(
            "SELECT segment_create('t', step => 1), segment_advance('t', 500), segment_revoke('t', 'public');
             CREATE TABLE orders (a bigint DEFAULT segment_next('t'), b serial);
             SELECT setval('orders_b_seq', 9)",
        );
    let positions = "SELECT col, highest, share_used > 0 FROM key_headroom() ORDER BY col";
    let mut app = server.connect_as(DATABASE, APP);
    assert_eq!(app.text(positions), "a||\nb||");
    let all = "a|500|t\nb|9|t";
    assert_eq!(monitor(&server).text(positions), all);
    owner.run("SELECT segment_grant('t', 'app'); GRANT USAGE ON orders_b_seq TO app");
    assert_eq!(app.text(positions), all);
}

fn a_sequence_counts_from_where_it_began(edition: Edition) {
    let (_server, mut owner) = shop_of(edition, edition.builder());
    let far_below = "START 10000 MINVALUE -9223372036854775808 MAXVALUE 9999999999";
    for (options, last, share) in [
        (far_below, 10_000_i64, "0.00"),
        (far_below, 5, "0.00"),
        (far_below, -5, "0.50"),
        (far_below, 8_000_000_000, "0.80"),
        (
            "START 9000000000 MAXVALUE 9999999999",
            9_000_000_000,
            "0.00",
        ),
        (
            "INCREMENT -1 START -1 MAXVALUE 9223372036854775807 MINVALUE -1000",
            -100,
            "0.10",
        ),
    ] {
        owner.run(&format!(
            "CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY ({options}));
             SELECT setval('orders_id_seq', {last})"
        ));
        let found = owner.text("SELECT round(share_used::numeric, 2) FROM key_headroom()");
        assert_eq!(found, share, "{options} at {last}");
        assert_eq!(owner.text(CHECK).is_empty(), share < "0.75");
        owner.run("DROP TABLE orders");
    }
}
