//! Private copies of PostgreSQL, as `pgrx-config/copy-postgres.sh` makes them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::{Builder, Run, Server, Sql, assert_contains, pg_bin, repository};
use tempfile::TempDir;

/// An installation without distid. Its root serves as `DESTDIR`.
pub struct PrivateCopy {
    pub root: TempDir,
    bin: PathBuf,
}

impl PrivateCopy {
    pub fn of(pg_config: &Path) -> Self {
        let root = TempDir::new().unwrap();
        let bin = copy_command(pg_config, root.path()).succeeds();
        let bin = bin.trim().into();
        Self { root, bin }
    }

    /// A copy of the PostgreSQL under test, with its distid.
    pub fn with_distid() -> Self {
        let copy = Self::of(&pg_bin().join("pg_config"));
        for (from, to) in (install_dirs(&pg_bin()).iter()).zip(install_dirs(&copy.bin)) {
            for file in files_of_distid(from) {
                fs::copy(&file, to.join(file.file_name().unwrap())).unwrap();
            }
        }
        copy
    }

    pub fn extension_dir(&self) -> PathBuf {
        let [_, extensions] = install_dirs(&self.bin);
        extensions
    }

    pub fn server(&self) -> Builder {
        Server::builder().installation(&self.bin)
    }
}

fn copy_command(pg_config: &Path, root: &Path) -> Command {
    let mut command = Command::new(repository().join("pgrx-config/copy-postgres.sh"));
    command.args([pg_config, root]);
    command
}

/// Where the library goes, and where the scripts go.
fn install_dirs(bin: &Path) -> [PathBuf; 2] {
    let ask = |option| Command::new(bin.join("pg_config")).arg(option).succeeds();
    [
        ask("--pkglibdir").trim().into(),
        Path::new(ask("--sharedir").trim()).join("extension"),
    ]
}

fn files_of_distid(dir: &Path) -> impl Iterator<Item = PathBuf> {
    (fs::read_dir(dir).unwrap().map(Result::unwrap))
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"distid"))
        .map(|entry| entry.path())
}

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
