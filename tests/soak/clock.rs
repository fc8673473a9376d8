//! A wall clock that can be stepped, for the servers that preload `fake_clock`.

#[path = "fake_clock/offset.rs"]
mod offset;

use std::os::unix::fs::{MetadataExt, chown};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs};

use support::{Builder, Server, Sql, scratch_dir};
use tempfile::TempDir;

const LIBRARY: &str = "libfake_clock.so";
const FILE: &str = "offset";

pub struct Clock {
    dir: TempDir,
    nanoseconds: &'static AtomicI64,
}

impl Clock {
    pub fn new() -> Self {
        // The servers' user may be unable to read the directory that cargo built the library in.
        let dir = scratch_dir();
        let program = env::current_exe().expect("find this program");
        let built = program.with_file_name("deps").join(LIBRARY);
        fs::copy(built, dir.path().join(LIBRARY)).expect("copy the clock's library");
        let (file, owner) = (dir.path().join(FILE), dir.path().metadata());
        fs::write(&file, 0i64.to_ne_bytes()).expect("write the clock's file");
        chown(
            &file,
            Some(owner.expect("the directory's owner").uid()),
            None,
        )
        .expect("hand over the clock's file");
        let nanoseconds = offset::map(&file);
        Self { dir, nanoseconds }
    }

    /// Puts a server on this clock.
    pub fn drive(&self, server: Builder) -> Builder {
        let path = |name| self.dir.path().join(name).display().to_string();
        server
            .env("LD_PRELOAD", &path(LIBRARY))
            .env(offset::VARIABLE, &path(FILE))
    }

    /// How many seconds it is ahead of the real clock.
    pub fn offset(&self) -> f64 {
        self.nanoseconds.load(Relaxed) as f64 / 1e9
    }

    pub fn step(&self, seconds: f64) {
        self.nanoseconds.fetch_add((seconds * 1e9) as i64, Relaxed);
    }

    /// Panics unless PostgreSQL and distid both see a step, since the dynamic linker only warns
    /// of a library that it cannot preload. The server must not have made a UUID yet.
    pub fn assert_drives(&self, server: &Server) {
        let mut session = server.connect();
        let before = session.text("SELECT now()");
        self.step(-3600.0);
        let sql = format!("SELECT greatest(now(), uuid_time(uuid_v7())) < '{before}'");
        assert!(session.one::<bool>(&sql), "the server ignores {LIBRARY}");
        self.step(3600.0);
    }
}
