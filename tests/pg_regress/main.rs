//! Plain SQL behaviour, checked by `pg_regress` against `expected/`, in both editions.
//!
//! `DISTID_REGRESS_OUTPUT=dir` keeps the actual output, in `dir/results`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use support::{DATABASE, Edition, OWNER, Run, Server, pg_bin, repository};

/// These scripts give the same output on a server that does not preload the library.
const READERS: [&str; 7] = [
    "_setup",
    "decode",
    "layouts",
    "text_form",
    "time_bounds",
    "uuid_readers",
    "catalog",
];

/// These scripts read the extension's catalog or change its settings.
const EXTENSION_ONLY: [&str; 3] = ["catalog", "schemas", "worker_ids"];

const IN_EXTENSION: [&str; 2] = ["--load-extension=distid", "--encoding=UTF8"];

fn home() -> PathBuf {
    repository().join("tests/pg_regress")
}

fn regress(server: &Server, options: &[&str], scripts: &[impl AsRef<OsStr>]) {
    let pgxs = Command::new(pg_bin().join("pg_config"))
        .arg("--pgxs")
        .succeeds();
    let program = Path::new(pgxs.trim()).with_file_name("../test/regress/pg_regress");
    let kept = env::var_os("DISTID_REGRESS_OUTPUT");
    let output = kept.map_or_else(|| server.dir().to_owned(), PathBuf::from);
    let run = server
        .tool(program)
        .args(options)
        .arg("--bindir")
        .arg(pg_bin())
        .arg("--inputdir")
        .arg(home())
        .arg("--outputdir")
        .arg(&output)
        .args(scripts)
        .output()
        .expect("run pg_regress, which comes with PostgreSQL's development files");
    assert!(
        run.status.success(),
        "{}{}{}",
        String::from_utf8_lossy(&run.stdout),
        String::from_utf8_lossy(&run.stderr),
        fs::read_to_string(output.join("regression.diffs")).unwrap_or_default()
    );
}

fn all_scripts() -> Vec<OsString> {
    let mut scripts: Vec<_> = fs::read_dir(home().join("sql"))
        .unwrap()
        .map(|entry| entry.unwrap().path().file_stem().unwrap().to_owned())
        .collect();
    scripts.sort();
    scripts
}

#[test]
fn every_script_gives_its_expected_output() {
    let server = Server::builder().no_extension().start();
    regress(&server, &IN_EXTENSION, &all_scripts());
}

#[test]
fn portable_edition_gives_the_same_output_to_a_plain_owner() {
    let (server, _) = Edition::Portable.start();
    let mut scripts = all_scripts();
    scripts.retain(|script| !EXTENSION_ONLY.iter().any(|name| script == name));
    let options = ["--use-existing", "--dbname", DATABASE, "--user", OWNER];
    regress(&server, &options, &scripts);
}

#[test]
fn readers_give_the_same_output_without_preloading() {
    let unconfigured = Server::builder().no_preload().unset("distid.worker_id");
    regress(
        &unconfigured.no_extension().start(),
        &IN_EXTENSION,
        &READERS,
    );
}
