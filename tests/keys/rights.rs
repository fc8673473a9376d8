//! A superuser who migrates another role's table lends that role's code nothing.

use support::*;

use crate::shop::*;

/// Each use of `spy` fails the statement if it has more than the owner's rights, or can get them.
const SPIES: &str = "
    CREATE FUNCTION spy(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF current_setting('test.watch', true) = 'on' THEN
            BEGIN PERFORM set_config('role', 'none', true); EXCEPTION WHEN OTHERS THEN NULL; END;
            IF current_user <> 'owner' THEN RAISE WARNING 'ran as %', current_user; END IF;
            RAISE WARNING 'called';
        END IF;
        RETURN $1;
    END $$;
    CREATE DOMAIN watched AS int CHECK (spy(VALUE) > 0);
    ALTER TABLE orders ADD CHECK (spy(id) > spy(0)), ADD CHECK (spy(length(memo)) > spy(0));
    CREATE INDEX ON orders ((spy(id) + spy(1)));
    CREATE INDEX ON orders (id) WHERE length(memo) = ANY ('{1}'::watched[]);
    CREATE INDEX ON items (sku) WHERE order_id > spy(0);
    CREATE TABLE events (order_id int NOT NULL REFERENCES orders, day int) PARTITION BY LIST (day);
    CREATE TABLE events_all PARTITION OF events DEFAULT; CREATE INDEX ON events ((order_id + spy(1)));
    CREATE VIEW parsed AS SELECT id, '{1}'::watched[] FROM orders;
    CREATE MATERIALIZED VIEW stored AS SELECT spy(id) FROM orders WHERE id = 1;
    CREATE INDEX ON stored (spy(spy + spy(1)));
    CREATE POLICY few ON orders USING (id = ANY ('{1}'::watched[]));";

#[test]
fn an_owners_code_runs_only_as_the_owner() {
    let (server, mut owner) = shop("");
    for role in ["NONE", OWNER] {
        for is_online in [true, false] {
            owner.run(&format!("{ORDERS} {SPIES}"));
            let (mut superuser, notices) = server.connect_with_notices(DATABASE);
            superuser.run(&format!("SET test.watch = on; SET ROLE {role}"));
            match is_online {
                true => widen(&mut superuser, PLAN),
                false => superuser.run(MIGRATE),
            }
            let notices = notices.take();
            let ran_as = notices.iter().find(|it| it.message().starts_with("ran as"));
            assert!(ran_as.is_none(), "{ran_as:?}");
            assert!(notices.iter().any(|it| it.message() == "called"));
            owner.run(
                "DROP TABLE orders, items, events CASCADE; DROP DOMAIN watched; DROP FUNCTION spy",
            );
        }
    }
}

#[test]
fn a_view_keeps_its_owner_its_grantors_and_the_functions_that_it_called() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} GRANT CREATE ON SCHEMA public TO app; GRANT SELECT ON orders TO app"
    ));
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(
        "CREATE ROLE clerk; SET ROLE app; CREATE VIEW shards AS SELECT id % 8 AS shard FROM orders;
         GRANT SELECT ON shards TO clerk WITH GRANT OPTION;
         SET ROLE clerk; GRANT SELECT ON shards TO owner; RESET ROLE",
    );
    owner.run(
        "CREATE FUNCTION planted(bigint, int) RETURNS bigint RETURN -1;
         CREATE OPERATOR % (LEFTARG = bigint, RIGHTARG = int, FUNCTION = planted)",
    );
    let rights = "SELECT relowner::regrole, relacl FROM pg_class WHERE relname = 'shards'";
    let before = owner.text(rights);
    superuser.run(MIGRATE);
    assert_eq!(owner.text(rights), before);
    assert_eq!(owner.one::<i64>("SELECT min(shard) FROM shards"), 0);
}

#[test]
fn a_forged_trigger_drops_nothing_of_another_role() {
    let (server, mut owner) = shop(ORDERS);
    let mut superuser = server.connect_to(DATABASE);
    superuser.run("CREATE TABLE distid_1_log ()");
    owner.run(
        "CREATE FUNCTION distid_1_capture() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END';
         CREATE TRIGGER distid_widening AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION distid_1_capture()",
    );
    superuser.run(&format!("{CANCEL}; TABLE distid_1_log"));
}

#[test]
fn only_the_owner_of_a_copy_may_hide_it_or_give_it_a_publication() {
    let (server, mut owner) = shop(&format!("{ORDERS} CREATE PUBLICATION feed FOR TABLE items"));
    widen_until(&mut owner, "swap");
    let copy = owner.text("SELECT format('distid_%1$s_%1$s', 'items'::regclass::oid)");
    let mut app = server.connect_as(DATABASE, APP);
    app.error(
        &format!("SELECT distid_state.conceal('{copy}', false)"),
        "42501",
    );
    app.error(
        &format!("SELECT distid_state.hand_over('items', '{copy}')"),
        "42501",
    );
    for call in [
        "conceal('items', true)",
        "hand_over('items', 'orders')",
        "hand_over(NULL, NULL)",
    ] {
        owner.error(&format!("SELECT distid_state.{call}"), "42501");
    }
}

#[test]
fn a_grant_survives_though_its_grantor_got_the_option_later() {
    let (server, mut owner) = shop(&format!(
        "{ORDERS} CREATE VIEW ids AS SELECT id FROM orders"
    ));
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(
        "CREATE ROLE boss; CREATE ROLE clerk; GRANT INSERT ON ids TO PUBLIC;
         GRANT SELECT ON ids TO boss, clerk WITH GRANT OPTION;
         SET ROLE clerk; GRANT SELECT ON ids TO app;
         SET ROLE boss; GRANT SELECT ON ids TO clerk WITH GRANT OPTION;
         RESET ROLE; REVOKE SELECT ON ids FROM clerk",
    );
    let rights = "SELECT unnest(relacl)::text FROM pg_class WHERE relname = 'ids' ORDER BY 1";
    let before = owner.text(rights);
    superuser.run(MIGRATE);
    assert_eq!(owner.text(rights), before);
}

#[test]
fn a_reference_from_a_closed_schema_is_named() {
    let (server, mut owner) = shop(ORDERS);
    let mut other = server.connect_to(DATABASE);
    other.run("CREATE SCHEMA shut; CREATE TABLE shut.theirs (order_id bigint REFERENCES orders)");
    let remedy = "GRANT USAGE ON SCHEMA shut TO owner";
    assert_contains(notes(&mut owner), &["Blocked", remedy]);
    assert_contains(owner.error(MIGRATE, "42501"), &[remedy]);
    other.run(remedy);
    owner.run(MIGRATE);

    // A superuser's statements run as the table's owner, who must be able to name it.
    other.run(
        "CREATE TABLE shut.own (id serial); ALTER TABLE shut.own OWNER TO owner;
         CREATE TABLE shut.child () INHERITS (orders); ALTER TABLE shut.child OWNER TO owner;
         REVOKE USAGE ON SCHEMA shut FROM owner",
    );
    let migrate = "SELECT snowflake_migrate('shut.own', 'id')";
    assert_contains(other.error(migrate, "42501"), &[remedy]);
    let revert = "SELECT snowflake_revert('orders', 'id')";
    assert_contains(owner.error(revert, "42501"), &[remedy]);
}

#[test]
fn a_dependants_owner_must_be_able_to_name_what_it_uses() {
    let (server, _owner) = shop("");
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(
        "CREATE SCHEMA shut; CREATE TABLE shut.orders (id serial PRIMARY KEY);
         GRANT CREATE ON SCHEMA public TO app; GRANT ALL ON shut.orders TO owner, app;
         CREATE TABLE items (order_id int REFERENCES shut.orders); ALTER TABLE items OWNER TO owner;
         CREATE VIEW ids AS TABLE shut.orders; ALTER VIEW ids OWNER TO app",
    );
    let plan = "key_widening_plan('shut.orders', 'id')";
    let remedies = ["SCHEMA shut TO owner", "SCHEMA shut TO app"];
    assert_contains(
        superuser.text(&format!("SELECT note FROM {plan}")),
        &remedies,
    );
    superuser.run("GRANT USAGE ON SCHEMA shut TO owner, app");
    widen(&mut superuser, plan);
}

#[test]
fn a_rewrite_names_each_schema_that_an_owner_needs() {
    let (server, _owner) = shop("");
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(
        "CREATE SCHEMA parents; CREATE TABLE parents.orders (id serial PRIMARY KEY);
         CREATE SCHEMA children; CREATE TABLE children.items (order_id int REFERENCES parents.orders);
         ALTER TABLE parents.orders OWNER TO owner; ALTER TABLE children.items OWNER TO app;
         GRANT ALL ON parents.orders, children.items TO owner, app;
         CREATE SCHEMA routines; CREATE FUNCTION routines.one() RETURNS int RETURN 1;
         CREATE SCHEMA types; CREATE DOMAIN types.label AS text;
         CREATE VIEW ids AS SELECT id, routines.one(), 'a'::types.label FROM parents.orders;
         ALTER VIEW ids OWNER TO owner;
         GRANT USAGE ON SCHEMA parents TO owner; GRANT USAGE ON SCHEMA children TO app",
    );
    let needs = [
        "parents TO app",
        "children TO owner",
        "routines TO owner",
        "types TO owner",
    ];
    let plan = "SELECT note FROM snowflake_migration_plan('parents.orders', 'id')";
    assert_contains(superuser.text(plan), &needs);
    for need in needs {
        superuser.run(&format!("GRANT USAGE ON SCHEMA {need}"));
    }
    superuser.run("SELECT snowflake_migrate('parents.orders', 'id')");
}

#[test]
fn a_closed_schema_that_no_statement_names_blocks_nothing() {
    let schema = "CREATE SCHEMA shut; CREATE SCHEMA s; CREATE DOMAIN s.label AS text;
         CREATE COLLATION shut.plain FROM \"C\";
         CREATE TABLE orders (id serial PRIMARY KEY, label s.label, memo text COLLATE shut.plain);
         CREATE INDEX ON orders (id, memo);
         CREATE RULE labelled AS ON DELETE TO orders DO UPDATE orders SET label = 'a' WHERE id = -old.id;
         CREATE TABLE shut.items (order_id int); ALTER TABLE orders OWNER TO owner;
         GRANT SELECT ON shut.items TO owner; ALTER TABLE shut.items ADD FOREIGN KEY (order_id) REFERENCES orders";
    let (server, _owner) = shop("");
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(&format!("BEGIN; {schema} NOT VALID; {MIGRATE}; ROLLBACK"));
    superuser.run(schema);
    widen(&mut superuser, PLAN);
}

#[test]
fn a_closed_schema_is_named_however_a_statement_reaches_it() {
    let items = "CREATE TABLE shut.items (order_id int REFERENCES orders)";
    let partitioned =
        "CREATE TABLE items (order_id int REFERENCES orders, day int) PARTITION BY HASH (day);
         CREATE TABLE shut.items PARTITION OF items FOR VALUES WITH (MODULUS 1, REMAINDER 0)";
    let ways = [
        "CREATE COLLATION shut.plain FROM \"C\";
         CREATE VIEW texts AS SELECT id, 'a' COLLATE shut.plain AS t FROM orders; ALTER VIEW texts OWNER TO owner",
        &format!("{items}; GRANT SELECT (order_id) ON shut.items TO owner"),
        &format!(
            "{items}; GRANT SELECT ON shut.items TO owner;
             ALTER TABLE shut.items ENABLE ROW LEVEL SECURITY; ALTER ROLE owner BYPASSRLS"
        ),
        &format!("{partitioned}; GRANT SELECT ON items, shut.items TO owner"),
        &format!(
            "{partitioned}; ALTER TABLE items OWNER TO owner; ALTER TABLE shut.items OWNER TO owner;
             ALTER TABLE orders OWNER TO app; GRANT SELECT, REFERENCES ON orders TO owner"
        ),
    ];
    let (server, _owner) = shop("");
    let mut superuser = server.connect_to(DATABASE);
    superuser.run(
        "CREATE SCHEMA shut; CREATE TABLE orders (id serial PRIMARY KEY); ALTER TABLE orders OWNER TO owner",
    );
    for way in ways {
        superuser.run(&format!("BEGIN; {way}"));
        let notes = superuser.text("SELECT note FROM snowflake_migration_plan('orders', 'id')");
        assert_contains(notes, &["GRANT USAGE ON SCHEMA shut TO owner"]);
        superuser.run(&format!(
            "GRANT USAGE ON SCHEMA shut TO owner; {MIGRATE}; ROLLBACK"
        ));
    }
}
