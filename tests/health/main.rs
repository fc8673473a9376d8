//! Finding what will stop inserts in a running database.

mod alerts;
mod behind;
mod check;
mod headroom;
mod prometheus;
mod remedies;
mod scale;
mod shop;
