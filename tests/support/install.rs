//! Where the programs under test are, and one cached `initdb` for each installation.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::os::{Run, scratch_dir, unprivileged};

/// The top directory of the checkout.
pub fn repository() -> &'static Path {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.parent().expect("tests/ has a parent")
}

/// The `bin` directory of the PostgreSQL under test.
pub fn pg_bin() -> PathBuf {
    env::var_os("DISTID_PG_BIN")
        .expect("run `make test`, or set DISTID_PG_BIN to the bin directory of a PostgreSQL with distid")
        .into()
}

/// The `bin` directory of the PostgreSQL that `pg_upgrade` starts from.
pub fn old_pg_bin() -> PathBuf {
    env::var_os("DISTID_OLD_PG_BIN").map_or_else(pg_bin, PathBuf::from)
}

/// The major version of the PostgreSQL in a `bin` directory.
pub fn major_of(bin: &Path) -> u32 {
    let version = Command::new(bin.join("pg_config"))
        .arg("--version")
        .succeeds();
    let mut numbers = version.split(|letter: char| !letter.is_ascii_digit());
    numbers
        .find_map(|digits| digits.parse().ok())
        .expect("a version")
}

/// Makes `data` a new cluster, by copying one that is kept beside the test programs.
pub(crate) fn new_cluster(bin: &Path, data: &Path) {
    let cached = cache_path(bin);
    let lock = fs::File::create(cached.with_extension("lock")).expect("create the cache's lock");
    lock.lock().expect("lock the cache");
    if !cached.exists() {
        let dir = scratch_dir();
        // Checksums are spelled out because their default differs between versions,
        // and pg_upgrade needs them to agree. Small WAL segments make the copy cheap.
        unprivileged(bin.join("initdb"), dir.path())
            .args(["--username=postgres", "--auth=trust", "--encoding=UTF8"])
            .args(["--no-locale", "--no-sync", "--data-checksums"])
            .args(["--wal-segsize=1", "data"])
            .succeeds();
        let partial = cached.with_extension("partial");
        let _ = fs::remove_dir_all(&partial);
        copy_tree(&dir.path().join("data"), &partial);
        fs::rename(partial, &cached).expect("publish the cached cluster");
    }
    drop(lock);
    copy_tree(&cached, data);
}

fn cache_path(bin: &Path) -> PathBuf {
    let postgres = bin.join("postgres");
    let program = fs::metadata(&postgres)
        .unwrap_or_else(|error| panic!("cannot find {}: {error}", postgres.display()));
    let version = Command::new(&postgres).arg("--version").succeeds();
    let mut key = DefaultHasher::new();
    (version, program.len(), nix::unistd::geteuid()).hash(&mut key);
    let test_program = env::current_exe().expect("find the test program");
    test_program.with_file_name(format!("initdb-{:016x}", key.finish()))
}

fn copy_tree(from: &Path, to: &Path) {
    Command::new("cp").arg("-a").args([from, to]).succeeds();
}
