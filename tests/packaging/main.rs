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
mod private_copy;
mod schema;
mod second_release;

use std::path::PathBuf;
use std::{env, fs};

use support::repository;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The installation that the extension is built against. The Makefile exports it.
fn pg_config() -> PathBuf {
    env::var_os("PG_CONFIG")
        .unwrap_or("pg_config".into())
        .into()
}

#[test]
fn pgxn_metadata_has_the_version_of_cargo_toml() {
    let text = fs::read_to_string(repository().join("META.json")).unwrap();
    let meta: serde_json::Value = serde_json::from_str(&text).unwrap();
    let provided = &meta["provides"]["distid"];
    assert_eq!(meta["version"], VERSION);
    assert_eq!(provided["version"], VERSION);
    for key in ["file", "docfile"] {
        let file = repository().join(provided[key].as_str().unwrap());
        assert!(file.is_file(), "{} is missing", file.display());
    }
}
