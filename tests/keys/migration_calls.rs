//! How the plan and the migration behave as calls: arguments, warnings, transactions and locks.

use std::thread;

use support::*;

use crate::shop::*;

const ITEMS: &str = "CREATE TABLE items (order_id int REFERENCES orders);";

#[test]
fn the_plan_changes_nothing_and_can_be_run_by_hand() {
    let (_server, mut owner) = shop(&format!("{BARE_ORDERS} {ITEMS}"));
    owner.run("BEGIN READ ONLY");
    let statements: Vec<String> =
        owner.column(&format!("SELECT statement FROM {MIGRATION} ORDER BY step"));
    assert!(
        migration_notes(&mut owner, "")
            .lines()
            .all(|note| note.contains(" lock"))
    );
    owner.run("COMMIT");
    assert_eq!(
        statements,
        [
            "SELECT distid_state.take_locks('{public.orders,public.items,public.orders_id_seq}')",
            "ALTER TABLE public.orders ALTER COLUMN id TYPE bigint",
            "ALTER TABLE public.items ALTER COLUMN order_id TYPE bigint",
            "SELECT distid_state.keep_old_keys('public.orders', 'id')",
            "ALTER SEQUENCE public.orders_id_seq AS bigint INCREMENT 9223372036854775807 \
             MINVALUE 0 MAXVALUE 9223372036854775806 START 1 CACHE 1 NO CYCLE",
            "SELECT pg_catalog.setval('public.orders_id_seq', last_value) FROM public.orders_id_seq",
            "ALTER TABLE public.orders ALTER COLUMN id SET DEFAULT public.snowflake_nextval('public.orders_id_seq'::pg_catalog.regclass)",
            "ANALYZE public.items (order_id)",
            "ANALYZE public.orders (id)",
        ]
    );
    assert_eq!(owner.text("SELECT snowflake_last()"), "");
    assert_eq!(owner.one::<i64>(INSERT), 1);
    let script = statements.join(";");
    owner.run(&format!(
        "BEGIN; SET LOCAL search_path = ''; {script}; COMMIT"
    ));
    assert_takes_snowflake(&mut owner, INSERT);
}

#[test]
fn the_plan_lets_no_check_constraint_write() {
    let (_server, mut owner) = shop(
        "CREATE SEQUENCE calls;
         CREATE TABLE orders (id bigserial CHECK (id > -nextval('calls')))",
    );
    assert_eq!(migration_notes(&mut owner, "Blocked"), "");
    owner.run(MIGRATE);
    assert_eq!(owner.one::<i64>("SELECT nextval('calls')"), 1);
}

#[test]
fn running_it_twice_is_harmless_and_takes_no_lock() {
    let (server, mut owner) = shop(&format!("{BARE_ORDERS} {ITEMS} {MIGRATE}"));
    owner.run("INSERT INTO orders VALUES (snowflake_at(now() + '1 hour'))");
    let mut writer = server.connect_to(DATABASE);
    writer.run(&format!("BEGIN; {INSERT}"));
    owner.run(&format!("SET lock_timeout = '10s'; {MIGRATE}"));
    assert_eq!(
        owner.text(&format!("SELECT * FROM {MIGRATION}")),
        "1||Nothing to do: public.orders.id already takes snowflakes."
    );
}

#[test]
fn a_failure_halfway_leaves_everything_as_it_was() {
    let (server, mut owner) = shop(&format!("{BARE_ORDERS} {ITEMS}"));
    server.connect_to(DATABASE).run(
        "CREATE FUNCTION no_drops() RETURNS event_trigger LANGUAGE plpgsql
             AS $$BEGIN RAISE 'no drops today'; END$$;
         CREATE EVENT TRIGGER no_drops ON ddl_command_start WHEN TAG IN ('DROP SEQUENCE')
             EXECUTE FUNCTION no_drops()",
    );
    owner.pg_error(MIGRATE_AND_DROP, "P0001");
    assert_eq!(narrow_columns(&mut owner), ["items.order_id", "orders.id"]);
    assert_eq!(owner.one::<i64>(INSERT), 1);
}

#[test]
fn bad_arguments_get_clear_errors() {
    let (_server, mut owner) = shop(&format!("{BARE_ORDERS} CREATE VIEW recent AS SELECT 1 id"));
    for function in ["snowflake_migration_plan", "snowflake_migrate"] {
        for (arguments, sqlstate) in [
            ("NULL, 'id'", "22023"),
            ("'orders', NULL", "22023"),
            ("0, 'id'", "42P01"),
            ("'recent', 'id'", "42809"),
            ("'orders_id_seq', 'last_value'", "42809"),
            ("'orders', 'I D'", "42703"),
            ("'orders', 'xmin'", "42703"),
            ("'orders', ''", "42703"),
        ] {
            owner.error(&format!("SELECT {function}({arguments})"), sqlstate);
        }
    }
    owner.error(&format!("BEGIN READ ONLY; {MIGRATE}"), "25006");
    owner.run("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ");
    assert_contains(owner.error(MIGRATE, "25000"), &["READ COMMITTED"]);
}

#[test]
fn likely_references_without_a_foreign_key_are_pointed_out() {
    let (_server, mut owner) = shop(&format!(
        r#"{BARE_ORDERS} {ITEMS}
           CREATE TABLE audit (order_id int, "ParentOrderId" int, order_ids int[],
               border_id int, id int, orders_id bigint, order_count int);
           CREATE TABLE shop_categories (id serial); CREATE TABLE products (category_id int)"#
    ));
    let warnings = migration_notes(&mut owner, "Warning");
    let columns = [
        "audit.order_id ",
        "\"ParentOrderId\"",
        "audit.order_ids ",
        "after no table, and are not widened: public.audit.border_id ",
    ];
    assert_contains(&warnings, &columns);
    assert_eq!(warnings.lines().count(), columns.len(), "{warnings}");
    let other = "SELECT note FROM snowflake_migration_plan('shop_categories', 'id')";
    assert_contains(owner.text(other), &["public.products.category_id"]);
}

#[test]
fn the_migration_repeats_the_plans_warnings() {
    let (server, _) = shop(
        "CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
         CREATE TABLE invoices (id serial REFERENCES orders);
         CREATE FUNCTION next_order() RETURNS bigint LANGUAGE sql
             AS $$SELECT nextval('orders_id_seq')$$;
         CREATE PUBLICATION feed FOR TABLE invoices;",
    );
    let (mut session, notices) = server.connect_with_notices(DATABASE);
    session.run("SET distid.worker_id = 9");
    let parts = [
        "public.orders.id is no longer GENERATED ALWAYS",
        "public.invoices.id is widened, but keeps numbering itself",
        "public.next_order() seems to call sequence public.orders_id_seq",
        "subscribers of publication feed",
        "distid.worker_id is set for this session",
    ];
    assert_contains(migration_notes(&mut session, "Warning"), &parts);
    session.run(MIGRATE);
    assert_contains(format!("{:?}", notices.take()), &parts);
    assert_eq!(narrow_columns(&mut session), [""; 0]);
}

/// Starts a migration while another transaction has run `change`, which commits once it waits.
fn migrate_behind(server: &Server, change: &str) -> Result<(), postgres::Error> {
    let mut other = server.connect_as(DATABASE, OWNER);
    other.run(&format!("BEGIN; {change}"));
    let mut migrator = server.connect_as(DATABASE, OWNER);
    let pid = migrator.pid();
    let migration = thread::spawn(move || migrator.batch_execute(MIGRATE));
    server.connect_to(DATABASE).wait_until(&format!(
        "SELECT wait_event_type IN ('Lock', 'Timeout') FROM pg_stat_activity WHERE pid = {pid}"
    ));
    other.run("COMMIT");
    migration.join().expect("the migration's thread")
}

#[test]
fn a_high_key_committed_while_it_waits_for_its_lock_still_blocks() {
    let (server, _) = shop("CREATE TABLE orders (id bigserial)");
    let result = migrate_behind(&server, "INSERT INTO orders VALUES (9000000000000000000)");
    assert_our_error(result, "55000");
}

#[test]
fn a_reference_added_while_it_waits_for_its_lock_is_widened() {
    let (server, mut owner) = shop(BARE_ORDERS);
    migrate_behind(&server, ITEMS).expect("the migration");
    assert_eq!(narrow_columns(&mut owner), [""; 0]);
}

#[test]
fn two_migrations_at_once_both_succeed() {
    let (server, mut owner) = shop(&format!("{BARE_ORDERS} {ITEMS}"));
    migrate_behind(&server, MIGRATE).expect("the second migration");
    assert_takes_snowflake(&mut owner, INSERT);
}

#[test]
fn the_rest_of_a_sequences_last_step_counts_as_old_keys() {
    let (_server, mut owner) = shop(&format!(
        "{BARE_ORDERS} ALTER SEQUENCE orders_id_seq INCREMENT 50; {INSERT}; {INSERT}; {MIGRATE}"
    ));
    let is_old = "SELECT snowflake_time(100) IS NULL, snowflake_time(101) IS NULL";
    assert_eq!(owner.text(is_old), "t|f");
}
