//! The make targets that users run. They share the build cache of `make test`, so they are quick.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use support::{Run, assert_contains, repository};
use tempfile::TempDir;

use crate::page::Page;
use crate::private_copy::{PrivateCopy, build_cache, files_of_distid, install_dirs};
use crate::{VERSION, examples, pg_config};

pub fn make(checkout: &Path, target: &str) -> Command {
    let mut make = Command::new("make");
    make.args(["--silent", target]).current_dir(checkout);
    make.env("CARGO_TARGET_DIR", build_cache());
    make.env_remove("MAKEFLAGS").env_remove("OLD_PG_CONFIG");
    make
}

#[track_caller]
fn assert_readme_runs(copy: &PrivateCopy) {
    let readme = Page::read(&repository().join("README.md"));
    let draws_an_id = |example: &crate::page::Example| example.sql.contains("snowflake_next()");
    assert!(readme.examples.iter().any(draws_an_id));
    let faults = examples::run(&readme, copy.server());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_tarball_the_deb_and_the_rpm_install_and_run_the_readme() {
    let dir = TempDir::new().unwrap();
    let files = make(repository(), "package")
        .env("DIST", dir.path())
        .succeeds();
    let package = |ending: &str| {
        let file = files.lines().find(|file| file.ends_with(ending));
        Path::new(file.unwrap_or_else(|| panic!("no {ending} among {files}")))
    };
    let copies = [(); 3].map(|()| PrivateCopy::of(&pg_config()));

    let tarball = package(".tar.gz");
    let mut tar = Command::new("tar");
    tar.arg("-xf").arg(tarball).current_dir(&dir).succeeds();
    let top = tarball.with_extension("").with_extension("");
    let installer = top.join("install.sh");
    assert_refuses_another_major_version(&installer, dir.path());
    Command::new(installer)
        .arg(pg_config())
        .env("DESTDIR", copies[0].root.path())
        .succeeds();

    let dpkg_deb = |action: &str, argument: &Path| {
        let mut command = Command::new("dpkg-deb");
        command
            .arg(action)
            .args([package(".deb"), argument])
            .succeeds()
    };
    assert_eq!(dpkg_deb("--field", Path::new("Version")).trim(), VERSION);
    dpkg_deb("--extract", copies[1].root.path());

    assert!(package(".zip").is_file());
    let rpm = || {
        let mut command = Command::new("rpm");
        command
            .arg("--dbpath")
            .arg(copies[2].root.path().join("rpm"));
        command
    };
    let name = install_rpm(rpm, package(".rpm"), &copies[2]);

    drop(dir);
    copies.iter().for_each(assert_readme_runs);
    rpm()
        .args(["--verify", "--nodeps", "--nouser", "--nogroup", &name])
        .succeeds();
    rpm().args(["--erase", &name]).succeeds();
    for dir in install_dirs(&copies[2].bin) {
        assert_eq!(files_of_distid(&dir).next(), None);
    }
}

/// Moves the paths of the PostgreSQL project's RPMs to those of the copy, and returns the package's name.
fn install_rpm(rpm: impl Fn() -> Command, file: &Path, copy: &PrivateCopy) -> String {
    let query = |option| {
        rpm()
            .args(["--query", option, "--package"])
            .arg(file)
            .succeeds()
    };
    let name = query("--queryformat=%{NAME}");
    let major = name.strip_prefix("distid_").unwrap();
    let server = format!("postgresql{major}-server");
    assert_contains(query("--requires"), &[&server, "libpq.so.5", "GLIBC_"]);

    let [libraries, scripts] = install_dirs(&copy.bin);
    let moves = [
        (format!("/usr/pgsql-{major}/lib"), libraries),
        (format!("/usr/pgsql-{major}/share/extension"), scripts),
        (
            "/usr/share/licenses".into(),
            copy.root.path().join("licenses"),
        ),
    ];
    rpm()
        .args(["--install", "--nodeps"])
        .args(moves.map(|(from, to)| format!("--relocate={from}={}", to.display())))
        .arg(file)
        .succeeds();
    name
}

fn assert_refuses_another_major_version(installer: &Path, dir: &Path) {
    let (other, destination) = (dir.join("pg_config"), dir.join("root"));
    fs::write(&other, "#!/bin/sh\necho PostgreSQL 14.9\n").unwrap();
    fs::set_permissions(&other, fs::Permissions::from_mode(0o755)).unwrap();
    let refusal = Command::new(installer)
        .arg(other)
        .env("DESTDIR", &destination)
        .fails();
    assert_contains(refusal, &["belongs to PostgreSQL 14.9", "hint:"]);
    assert!(!destination.exists());
}

/// Clones what git would commit of the working tree, so that uncommitted work is tested too.
fn clone_working_tree(dir: &Path) -> PathBuf {
    let git = |arguments: &[&str]| {
        Command::new("git")
            .args(["-c", "user.name=test", "-c", "user.email=test@localhost"])
            .args(arguments)
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .current_dir(dir)
            .succeeds()
    };
    let tree = format!("--work-tree={}", repository().display());
    git(&["init", "--bare", "origin"]);
    git(&["--git-dir=origin", &tree, "add", "--all"]);
    git(&["--git-dir=origin", &tree, "commit", "--message=Snapshot"]);
    git(&[
        "clone",
        &format!("file://{}/origin", dir.display()),
        "clone",
    ]);

    // With the originals' times, cargo finds its cache up to date.
    let clone = dir.join("clone");
    for name in git(&["-C", "clone", "ls-files", "-z"]).split_terminator('\0') {
        let original = fs::metadata(repository().join(name)).unwrap();
        let file = fs::File::open(clone.join(name)).unwrap();
        file.set_modified(original.modified().unwrap()).unwrap();
    }
    clone
}

#[test]
fn make_install_in_a_clone_installs_and_runs_the_readme() {
    let (dir, copy) = (TempDir::new().unwrap(), PrivateCopy::of(&pg_config()));
    make(&clone_working_tree(dir.path()), "install")
        .env("DESTDIR", copy.root.path())
        .succeeds();
    drop(dir);
    assert_readme_runs(&copy);
}

#[test]
fn make_demo_shows_decoded_rows_and_leaves_nothing_behind() {
    let temporary = TempDir::new().unwrap();
    fs::set_permissions(&temporary, fs::Permissions::from_mode(0o755)).unwrap();
    let shown = make(repository(), "demo")
        .env("TMPDIR", temporary.path())
        .env("PGDATABASE", "of_the_caller")
        .succeeds();
    assert_contains(shown, &["INSERT 0 3", "created_at", "(3 rows)"]);
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}
