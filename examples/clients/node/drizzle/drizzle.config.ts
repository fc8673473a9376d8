import { defineConfig } from "drizzle-kit";

export default defineConfig({
  dialect: "postgresql",
  schema: "schema.ts",
  out: "migrations",
  // An empty URL leaves the connection to PGHOST, PGUSER and PGDATABASE.
  dbCredentials: { url: "postgresql://" },
  tablesFilter: ["!{snowflake_status,snowflake_backends,segment_status,coordinator_status,worker_leases}"],
});
