//! Changing keys: widening online, `snowflake_migrate` and `snowflake_revert`.

mod blockers;
mod copying;
mod dumps;
mod generated;
mod kept;
mod layers;
mod locks;
mod meaning;
mod migration;
mod migration_blockers;
mod migration_calls;
mod migration_warnings;
mod owners_code;
mod progress;
mod replication;
mod results;
mod revert;
mod rights;
mod shop;
mod steps;
mod traffic;
mod whole;
