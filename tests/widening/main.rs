//! Widening a key online, and what that shares with `snowflake_migrate`: dependants and locks.

mod blockers;
mod dumps;
mod fill;
mod generated;
mod locks;
mod meaning;
mod replication;
mod rights;
mod shop;
mod steps;
