//! Throwaway PostgreSQL and Redis servers for the tests, and helpers to question them.
//!
//! `DISTID_PG_BIN` names the `bin` directory of a PostgreSQL that has distid installed.
//! `DISTID_OLD_PG_BIN` names the one that `pg_upgrade` starts from, and defaults to the same.
//! `PRELOAD=1` makes the servers preload distid.
//! `DISTID_WRAPPER` names a program that the servers run under, such as valgrind.
//! Every helper panics on failure, with what a person needs to see why.

mod builder;
mod check;
mod clock;
mod edition;
mod install;
mod load;
mod os;
mod pending;
mod redis;
mod server;
mod sql;

pub use builder::{Builder, WORKER_ID, preloads};
pub use check::{DEADLINE, assert_ascending, assert_no_repeat, draw, eventually, eventually_some};
pub use clock::Clock;
pub use edition::{
    APP, DATABASE, Edition, OWNER, owned_database, portable_sql, portable_sql_in,
    second_portable_sql,
};
pub use install::{major_of, old_pg_bin, pg_bin, repository};
pub use load::Load;
pub use os::{Port, Run, scratch_dir, signal, unprivileged};
pub use pending::Pending;
pub use redis::Redis;
pub use server::{Server, Stop};
pub use sql::{
    LEGACY_STRINGS, Notices, PRIVATE_KB, Sql, assert_contains, assert_our_error,
    create_caseless_collation,
};

pub use nix::sys::signal::Signal;
pub use postgres::{self, Client, error::DbError};
pub use tempfile::TempDir;
