//! Finding what will stop inserts: before a migration, and in a running database.

mod alerts;
mod check;
mod headroom;
mod migration;
mod owners_code;
mod revert;
mod shop;
