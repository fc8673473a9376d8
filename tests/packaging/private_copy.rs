//! Private copies of PostgreSQL, as `pgrx-config/copy-postgres.sh` makes them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use support::{Builder, Run, Server, major_of, old_pg_bin, pg_bin, repository};
use tempfile::TempDir;

/// An installation without distid. Its root serves as `DESTDIR`.
pub struct PrivateCopy {
    pub root: TempDir,
    pub bin: PathBuf,
    /// The `bin` directory that has the present distid for this major version.
    present: PathBuf,
}

impl PrivateCopy {
    pub fn of(pg_config: &Path) -> Self {
        let root = TempDir::new().unwrap();
        let bin = copy_command(pg_config, root.path()).succeeds();
        let bin = bin.trim().into();
        Self {
            root,
            bin,
            present: pg_bin(),
        }
    }

    /// A copy of the PostgreSQL under test, with its distid.
    pub fn with_distid() -> Self {
        let copy = Self::of(&pg_bin().join("pg_config"));
        copy.install_present_version();
        copy
    }

    /// As [`Self::with_distid`], on a PostgreSQL that the earlier releases run on. None runs on 19,
    /// so there it is the one that `pg_upgrade` starts from.
    pub fn for_releases() -> Self {
        let present = [pg_bin(), old_pg_bin()]
            .into_iter()
            .find(|bin| major_of(bin) < 19);
        let present =
            present.expect("earlier releases need PostgreSQL 15 to 18: pass OLD_PG_CONFIG");
        let mut copy = Self::of(&present.join("pg_config"));
        copy.present = present;
        copy.install_present_version();
        copy
    }

    /// Installs the distid under test, in place of any other.
    pub fn install_present_version(&self) {
        let dirs = install_dirs(&self.present);
        self.install(dirs.iter().flat_map(|dir| files_of_distid(dir)));
    }

    /// Installs an earlier release, which is built on first use.
    pub fn install_release(&self, version: &str) {
        let given = if self.present == pg_bin() {
            "PG_CONFIG"
        } else {
            "OLD_PG_CONFIG"
        };
        let pg_config = env::var_os(given).unwrap_or("pg_config".into());
        let mut build = Command::new(repository().join("pgrx-config/build-release.sh"));
        build.env("CARGO_TARGET_DIR", build_cache());
        let built = build.arg(pg_config).arg(version).succeeds();
        self.install(files_of_distid(Path::new(built.trim())));
    }

    fn install(&self, files: impl Iterator<Item = PathBuf>) {
        let [libraries, scripts] = install_dirs(&self.bin);
        for old in files_of_distid(&libraries).chain(files_of_distid(&scripts)) {
            fs::remove_file(old).unwrap();
        }
        for file in files {
            let is_library = file.extension().is_some_and(|ending| ending == "so");
            let dir = if is_library { &libraries } else { &scripts };
            fs::copy(&file, dir.join(file.file_name().unwrap())).unwrap();
        }
    }

    pub fn extension_dir(&self) -> PathBuf {
        let [_, extensions] = install_dirs(&self.bin);
        extensions
    }

    pub fn server(&self) -> Builder {
        Server::builder().installation(&self.bin)
    }
}

/// The target directory of the build that made this test.
pub fn build_cache() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

pub fn copy_command(pg_config: &Path, root: &Path) -> Command {
    let mut command = Command::new(repository().join("pgrx-config/copy-postgres.sh"));
    command.args([pg_config, root]);
    command
}

/// Where the library goes, and where the scripts go.
pub fn install_dirs(bin: &Path) -> [PathBuf; 2] {
    let ask = |option| Command::new(bin.join("pg_config")).arg(option).succeeds();
    [
        ask("--pkglibdir").trim().into(),
        Path::new(ask("--sharedir").trim()).join("extension"),
    ]
}

pub fn files_of_distid(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    (fs::read_dir(dir).unwrap().map(Result::unwrap))
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"distid"))
        .map(|entry| entry.path())
}
