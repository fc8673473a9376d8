//! Snowflake IDs, UUIDs and number segments for PostgreSQL that never repeat.

mod api;
mod coordinator;
mod pg;

use pgrx::prelude::*;

pgrx::pg_module_magic!(name, version);

extension_sql_file!("../sql/state.sql", name = "state", bootstrap);
extension_sql_file!("../sql/snowflake.sql", name = "snowflake");
extension_sql_file!("../sql/uuid.sql", name = "uuid", requires = ["snowflake"]);
extension_sql_file!("../sql/segment.sql", name = "segment", requires = ["uuid"]);
extension_sql_file!(
    "../sql/segment_ddl.sql",
    name = "segment_ddl",
    requires = ["segment"]
);
extension_sql_file!(
    "../sql/coordinator.sql",
    name = "coordinator",
    requires = ["segment_ddl"]
);
extension_sql_file!(
    "../sql/status.sql",
    name = "status",
    requires = ["coordinator"]
);
extension_sql_file!(
    "../sql/migration.sql",
    name = "migration",
    requires = ["status"]
);
extension_sql_file!(
    "../sql/migration_blockers.sql",
    name = "migration_blockers",
    requires = ["migration"]
);
extension_sql_file!(
    "../sql/migration_inserts.sql",
    name = "migration_inserts",
    requires = ["migration_blockers"]
);
extension_sql_file!(
    "../sql/migration_reach.sql",
    name = "migration_reach",
    requires = ["migration_inserts"]
);
extension_sql_file!(
    "../sql/migration_warnings.sql",
    name = "migration_warnings",
    requires = ["migration_reach"]
);
extension_sql_file!("../sql/privileges.sql", name = "privileges", finalize);

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    pg::report::spare_backtraces();
    // Loaded on demand, the library serves the readers alone.
    if pg::is_preloading() {
        pg::preload();
        coordinator::register();
    }
}
