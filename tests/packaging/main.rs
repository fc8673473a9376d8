//! The ways to install distid, each into a private copy of PostgreSQL, and earlier releases.

#[path = "../docs/examples.rs"]
mod examples;
#[path = "../docs/page.rs"]
#[expect(dead_code, reason = "only a page's examples matter here")]
mod page;

mod compatibility;
mod copies;
mod image;
mod install;
mod pgxn;
mod private_copy;
mod schema;
mod second_release;

use std::env;
use std::path::PathBuf;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The installation that the extension is built against. The Makefile exports it.
fn pg_config() -> PathBuf {
    env::var_os("PG_CONFIG")
        .unwrap_or("pg_config".into())
        .into()
}
