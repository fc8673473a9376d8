//! The conventional make targets, as the real `pgxn` client runs them on the source archive.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::*;

use crate::install::make;
use crate::private_copy::{PrivateCopy, build_cache, install_dirs};
use crate::{VERSION, pg_config};

fn write_program(path: &Path, script: &str) {
    fs::write(path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn files_in(copy: &PrivateCopy) -> BTreeSet<PathBuf> {
    let dirs = install_dirs(&copy.bin);
    let entries = dirs.iter().flat_map(|dir| fs::read_dir(dir).unwrap());
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The archive, and stand-ins for the two programs that the client runs.
struct Download {
    archive: PathBuf,
    dir: TempDir,
}

impl Download {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let archive = make(repository(), "dist")
            .env("DIST", dir.path())
            .succeeds();
        // With old sources, cargo finds its cache up to date. It still misses a file that is not there.
        let aged =
            r#"case $* in *all) find . -exec touch -d 2000-01-01 {} +;; esac; exec make "$@""#;
        write_program(&dir.path().join("aged-make"), aged);
        // As under sudo, there is no Rust and no CARGO_TARGET_DIR.
        for program in ["cargo", "rustc"] {
            let script = "echo root has no Rust >&2; exit 1";
            write_program(&dir.path().join(program), script);
        }
        let sudo = r#"exec env -u CARGO_TARGET_DIR PATH="$(dirname "$0"):$PATH" "$@""#;
        write_program(&dir.path().join("as-root"), sudo);
        // The client leaves sudo out for root.
        let choose = format!(
            r#"case $* in *install) exec {0}/as-root make "$@";; *) exec {0}/aged-make "$@";; esac"#,
            dir.path().display()
        );
        write_program(&dir.path().join("client-make"), &choose);
        let archive = archive.trim().into();
        Self { archive, dir }
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.dir).env_remove("MAKEFLAGS");
        command.env("CARGO_TARGET_DIR", build_cache());
        command
    }

    fn pgxn(&self, action: &str, pg_config: &Path) -> Command {
        let mut pgxn = self.command("pgxn");
        pgxn.arg(action).arg(&self.archive);
        pgxn.arg("--pg_config").arg(pg_config);
        pgxn
    }

    /// Under the copy's root, but with the original's `pg_config`, for which the build is cached.
    fn change(&self, action: &str, copy: &PrivateCopy) {
        self.pgxn(action, &pg_config())
            .args(["--sudo", "env", "--make", "./client-make"])
            .env("DESTDIR", copy.root.path())
            .succeeds();
    }
}

#[test]
fn pgxn_installs_checks_loads_and_uninstalls_the_archive() {
    let (download, copy) = (Download::new(), PrivateCopy::of(&pg_config()));
    for theirs in ["distid_extras.control", "distid--local.sql"] {
        fs::write(copy.extension_dir().join(theirs), "").unwrap();
    }
    let before = files_in(&copy);
    let on_copy = |action| download.pgxn(action, &copy.bin.join("pg_config"));
    assert_contains(on_copy("check").fails(), &["is not installed", "hint:"]);

    download.change("install", &copy);
    assert_contains(on_copy("check").succeeds(), &["All ", " tests passed"]);
    let server = copy.server().no_extension().start();
    on_copy("load")
        .args(["--username=postgres", "--dbname=postgres"])
        .arg(format!("--port={}", server.port()))
        .arg("--host")
        .arg(server.dir())
        .succeeds();
    let worker = "SELECT snowflake_worker(snowflake_next())";
    assert_eq!(server.connect().text(worker), WORKER_ID.to_string());
    drop(server);

    let script = copy.extension_dir().join(format!("distid--{VERSION}.sql"));
    let damaged =
        fs::read_to_string(&script).unwrap() + "ALTER FUNCTION @extschema@.uuid_v4 STABLE;";
    fs::write(script, damaged).unwrap();
    assert_contains(on_copy("check").fails(), &["the tests failed"]);
    let differences = fs::read_to_string(download.dir.path().join("regression.diffs"));
    assert_contains(differences.unwrap(), &["uuid_v4"]);

    download.change("uninstall", &copy);
    assert_eq!(files_in(&copy), before);
}

#[test]
fn make_install_takes_what_make_has_built_until_a_source_changes() {
    let download = Download::new();
    let mut unzip = download.command("unzip");
    unzip.arg(&download.archive).succeeds();
    let source = download.dir.path().join(format!("distid-{VERSION}"));
    let run = |program: &str| {
        let mut command = download.command(download.dir.path().join(program));
        command.current_dir(&source).env("DESTDIR", "../root");
        command
    };

    let meta = fs::read_to_string(source.join("META.json")).unwrap();
    let meta: serde_json::Value = serde_json::from_str(&meta).unwrap();
    let provided = &meta["provides"]["distid"];
    assert_eq!([&meta["version"], &provided["version"]], [VERSION; 2]);
    assert_contains(&provided["file"], &[VERSION]);
    for key in ["file", "docfile"] {
        assert!(source.join(provided[key].as_str().unwrap()).is_file());
    }

    run("aged-make").arg("all").succeeds();
    run("as-root").args(["make", "install"]).succeeds();
    let edit = "echo >>sql/order.txt && touch -d 2000-01-01 sql/order.txt";
    run("as-root").args(["sh", "-c", edit]).succeeds();
    let refusal = run("as-root").args(["make", "install"]).fails();
    assert_contains(refusal, &["root has no Rust"]);
}
