//! A clock that can be moved, for the servers that preload `fake_clock`.

#[path = "fake_clock/offset.rs"]
mod offset;

use std::os::unix::fs::{MetadataExt, chown};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::time::UNIX_EPOCH;
use std::{env, fs};

use tempfile::TempDir;

use crate::{Builder, scratch_dir};
use offset::Offsets;

const LIBRARY: &str = "libfake_clock.so";
const FILE: &str = "offsets";

/// Each change takes effect at once, in all processes of its servers. The times of files stay real.
pub struct Clock {
    dir: TempDir,
    offsets: &'static Offsets,
}

impl Default for Clock {
    fn default() -> Self {
        // The servers' user may be unable to read the directory that cargo built the library in.
        let dir = scratch_dir();
        fs::copy(built_library(), dir.path().join(LIBRARY)).expect("copy the clock's library");
        let file = dir.path().join(FILE);
        let owner = dir.path().metadata().expect("the directory's owner").uid();
        fs::write(&file, [0; size_of::<Offsets>()]).expect("write the clock's file");
        chown(&file, Some(owner), None).expect("hand over the clock's file");
        let offsets = offset::map(&file);
        Self { dir, offsets }
    }
}

impl Clock {
    /// Puts a server on this clock, which others may share.
    pub fn drive(&self, server: Builder) -> Builder {
        let variables = self.variables();
        (variables.iter()).fold(server, |server, (name, value)| server.env(name, value))
    }

    pub(crate) fn variables(&self) -> [(String, String); 2] {
        [("LD_PRELOAD", LIBRARY), (offset::VARIABLE, FILE)].map(|(name, file)| {
            (
                name.into(),
                self.dir.path().join(file).display().to_string(),
            )
        })
    }

    /// How many seconds it is ahead of the real clock.
    pub fn offset(&self) -> f64 {
        self.offsets.wall.load(SeqCst) as f64 / 1e9
    }

    pub(crate) fn set(&self, offset_seconds: f64) {
        self.offsets.wall.store(nanoseconds(offset_seconds), SeqCst);
    }

    pub fn step(&self, seconds: f64) {
        self.offsets.wall.fetch_add(nanoseconds(seconds), SeqCst);
    }

    /// From now on, the wall clock moves only by steps.
    pub fn stop(&self) {
        let now = UNIX_EPOCH.elapsed().expect("read the clock").as_secs_f64();
        self.offsets.stopped_at.store(nanoseconds(now), SeqCst);
    }

    /// Lets time pass: unlike a step, this also moves the monotonic clock.
    pub fn skip(&self, seconds: f64) {
        self.step(seconds);
        (self.offsets.monotonic).fetch_add(nanoseconds(seconds), SeqCst);
    }
}

fn nanoseconds(seconds: f64) -> i64 {
    (seconds * 1e9) as i64
}

/// Cargo builds it into `deps`, where the tests are too. Other programs are one level up.
fn built_library() -> PathBuf {
    let program = env::current_exe().expect("find this program");
    [LIBRARY, &format!("deps/{LIBRARY}")]
        .map(|name| program.with_file_name(name))
        .into_iter()
        .find(|path| path.exists())
        .expect("find the clock's library")
}
