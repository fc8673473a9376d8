//! `pgrx-config/copy-postgres.sh`.

use std::fs;

use support::{Run, Sql, assert_contains, pg_bin};
use tempfile::TempDir;

use crate::private_copy::{PrivateCopy, copy_command, files_of_distid, install_dirs};

#[test]
fn a_copy_has_the_other_extensions_of_its_source_but_not_its_distid() {
    let copy = PrivateCopy::of(&pg_bin().join("pg_config"));
    for dir in install_dirs(&copy.bin) {
        assert!(dir.canonicalize().unwrap().starts_with(&copy.root));
        assert_eq!(files_of_distid(&dir).next(), None);
    }
    let server = copy.server().no_preload().no_extension().start();
    let mut client = server.connect();
    client.run("CREATE EXTENSION postgres_fdw");
    client.pg_error("CREATE EXTENSION distid", "0A000");
    client.pg_error("LOAD '$libdir/distid'", "58P01");
}

#[test]
fn a_copy_is_not_made_over_other_files_or_through_a_link() {
    let pg_config = pg_bin().join("pg_config");
    let dir = TempDir::new().unwrap();
    let (empty, link) = (dir.path().join("empty"), dir.path().join("link"));
    fs::create_dir(&empty).unwrap();
    std::os::unix::fs::symlink(&empty, &link).unwrap();

    assert_contains(copy_command(&pg_config, dir.path()).fails(), &["not empty"]);
    assert_contains(copy_command(&pg_config, &link).fails(), &["is a link"]);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);
}
