//! The file `distid-portable.sql` that users download from the repository.

use std::fs;
use std::path::Path;
use std::process::Command;

use support::*;

/// Whether this version is frozen, and its file differs from what its sources give.
fn is_stale(tree: &Path) -> bool {
    let frozen = format!("sql/releases/distid--{}.sql", env!("CARGO_PKG_VERSION"));
    let file = fs::read_to_string(tree.join("distid-portable.sql")).unwrap();
    let mut assemble = Command::new(tree.join("pgrx-config/assemble.sh"));
    tree.join(frozen).exists() && file != assemble.arg("portable").succeeds()
}

#[test]
fn committed_file_installs_and_is_up_to_date_at_a_release() {
    assert!(
        !is_stale(repository()),
        "run pgrx-config/assemble.sh portable > distid-portable.sql"
    );
    let server = Edition::Portable.builder().start();
    let mut owner = owned_database(&server, DATABASE);
    owner.run(&fs::read_to_string(repository().join("distid-portable.sql")).unwrap());
    owner.run("SELECT distid_configure(1, 'js53'); SELECT snowflake_next()");
}

#[test]
fn freezing_writes_the_file_and_a_later_change_outdates_it() {
    let tree = scratch_dir();
    let script = r#"cp -r "$0"/{Cargo.toml,Makefile,pgrx-config,sql} . && rm sql/releases/* &&
                    : > distid-portable.sql && make freeze"#;
    let mut shell = Command::new("bash");
    shell.current_dir(tree.path()).args(["-c", script]);
    shell.arg(repository()).succeeds();
    assert!(!is_stale(tree.path()));
    fs::write(tree.path().join("sql/uuid/portable_new.sql"), "SELECT;").unwrap();
    assert!(is_stale(tree.path()));
}
