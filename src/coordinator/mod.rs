//! Servers that share a coordinator: the background worker with its two kinds of connection, and
//! the functions that a PostgreSQL coordinator serves.

mod functions;
mod io_thread;
mod libpq;
mod postgres;
mod redis;
mod review;
mod worker;

pub use worker::define_settings as init;
