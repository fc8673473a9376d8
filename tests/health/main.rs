//! Finding what will stop inserts in a running database.

mod alerts;
mod check;
mod headroom;
mod shop;
