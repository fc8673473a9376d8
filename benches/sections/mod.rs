//! The sections. Each starts servers of its own, so none depends on what ran before it.

mod calls;
mod first_call;
mod inserts;
mod memory;
mod pgbench;
mod refills;
mod sparse;
mod sustained;
mod tags;

use crate::measure::Scale;
use crate::report::Report;

pub struct Section {
    /// What `BENCH` and the markers of docs/performance.md call it.
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(Scale) -> Report,
}

const fn section(name: &'static str, title: &'static str, run: fn(Scale) -> Report) -> Section {
    Section { name, title, run }
}

pub static ALL: [Section; 9] = [
    section("calls", "One call", calls::run),
    section("sustained", "A sustained run", sustained::run),
    section("tags", "Many tags", tags::run),
    section("refills", "Refills in a bulk load", refills::run),
    section("inserts", "Bulk inserts", inserts::run),
    section("pgbench", "Single-row inserts", pgbench::run),
    section("first-call", "A new connection", first_call::run),
    section("sparse", "Calls that are seconds apart", sparse::run),
    section("memory", "Shared memory", memory::run),
];
