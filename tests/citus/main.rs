//! distid on Citus clusters. This suite runs only by name, on a PostgreSQL that has Citus 13.2 or
//! later: `make test SUITE=citus PG_CONFIG=...`.

mod cluster;
mod keys;
mod tags;
mod traffic;
mod worker_ids;
