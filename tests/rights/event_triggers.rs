//! Event triggers fire for a tag's DDL, with the rights of the functions' owner.

use support::Sql;

use crate::shop;

#[test]
fn event_trigger_never_resolves_a_name_by_the_callers_search_path() {
    let (server, mut keeper) = shop();
    let mut admin = server.connect_to("shop");
    admin.run(
        "CREATE SCHEMA audit;
         CREATE TABLE audit.ddl_log (command text, run_as name DEFAULT current_user);
         CREATE FUNCTION audit.log_ddl() RETURNS event_trigger LANGUAGE plpgsql
         AS $$ BEGIN INSERT INTO ddl_log VALUES (tg_tag); END $$;
         CREATE EVENT TRIGGER log_ddl ON ddl_command_end WHEN TAG IN ('CREATE SEQUENCE')
         EXECUTE FUNCTION audit.log_ddl()",
    );
    // Under the caller's path, a superuser would write to this table and run its triggers.
    keeper.run("CREATE TABLE public.ddl_log (command text)");
    keeper.pg_error("SELECT segment_create('a')", "42P01");

    admin.run("ALTER FUNCTION audit.log_ddl() SET search_path = audit, pg_temp");
    keeper.run("SELECT segment_create('a')");
    let logged = admin.text("TABLE audit.ddl_log");
    assert_eq!(logged, "CREATE SEQUENCE|postgres");
    assert_eq!(keeper.text("TABLE public.ddl_log"), "");
}
