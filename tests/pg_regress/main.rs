//! Plain SQL behaviour, checked by `pg_regress` against `expected/`.
//!
//! `DISTID_REGRESS_OUTPUT=dir` keeps the actual output, in `dir/results`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use support::{Run, Server, pg_bin, repository};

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

fn home() -> PathBuf {
    repository().join("tests/pg_regress")
}

fn regress(server: &Server, scripts: &[impl AsRef<std::ffi::OsStr>]) {
    let pgxs = Command::new(pg_bin().join("pg_config"))
        .arg("--pgxs")
        .succeeds();
    let program = Path::new(pgxs.trim()).with_file_name("../test/regress/pg_regress");
    let kept = env::var_os("DISTID_REGRESS_OUTPUT");
    let output = kept.map_or_else(|| server.dir().to_owned(), PathBuf::from);
    let run = server
        .tool(program)
        .args(["--load-extension=distid", "--encoding=UTF8", "--bindir"])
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

#[test]
fn every_script_gives_its_expected_output() {
    let mut scripts: Vec<_> = fs::read_dir(home().join("sql"))
        .unwrap()
        .map(|entry| entry.unwrap().path().file_stem().unwrap().to_owned())
        .collect();
    scripts.sort();
    regress(&Server::builder().no_extension().start(), &scripts);
}

#[test]
fn readers_give_the_same_output_without_preloading() {
    let unconfigured = Server::builder().no_preload().unset("distid.worker_id");
    regress(&unconfigured.no_extension().start(), &READERS);
}
