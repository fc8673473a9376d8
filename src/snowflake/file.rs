//! The mark file. It is in the data directory, which is every backend's working directory.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{LazyLock, Once};
use std::time::Duration;

use distid_logic::error::Result;
use distid_logic::snowflake::{FILE_NAME, MarkFile, check_file};
use pgrx::pg_sys::{self, Oid};
use uuid::Uuid;

use crate::pg::lock::ObjectLock;
use crate::pg::process;
use crate::pg::server::{self, Server};

const DRAFT: &str = "distid.mark.new";
/// More than a sound file holds.
const MOST_BYTES: u64 = 4096;

fn sync_unless_disabled(sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    // SAFETY: a plain global of this process.
    if unsafe { pg_sys::enableFsync } {
        sync()
    } else {
        Ok(())
    }
}

fn write_draft(contents: &[u8], sync: bool) -> io::Result<()> {
    // One that was left behind may not be writable.
    drop(fs::remove_file(DRAFT));
    let write = || {
        let mut draft = File::create(DRAFT)?;
        draft.write_all(contents)?;
        sync_unless_disabled(|| if sync { draft.sync_all() } else { Ok(()) })
    };
    write()
        .map_err(|cause| io::Error::other(format!("Writing its draft \"{DRAFT}\" failed: {cause}")))
}

/// Under the file's lock: replaces it, or another of the data directory, atomically and durably.
pub(super) fn replace(name: &str, contents: &[u8]) -> io::Result<()> {
    write_draft(contents, true)?;
    fs::rename(DRAFT, name)?;
    sync_unless_disabled(|| File::open(".")?.sync_all())
}

/// Whether the next reservation could write the file, and a draft if it `needs_draft`. This leaves
/// the file as it is, and does not wait for a session that is writing it.
pub(super) fn check(needs_draft: bool) -> Result<()> {
    if server::is_standby() {
        return Ok(());
    }
    let rehearse = |in_place, contents: &[u8]| {
        if in_place && !needs_draft && File::options().write(true).open(FILE_NAME).is_ok() {
            return Ok(());
        }
        let outcome = write_draft(contents, false);
        drop(fs::remove_file(DRAFT));
        outcome
    };
    let lock = ObjectLock::on(Oid::INVALID, Oid::INVALID);
    lock.try_hold(|| check_file(&Server, rehearse))
        .unwrap_or(Ok(()))
}

impl MarkFile for Server {
    fn with_file<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        ObjectLock::on(Oid::INVALID, Oid::INVALID).hold(work)
    }

    fn read_file(&self) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        File::open(FILE_NAME)?
            .take(MOST_BYTES)
            .read_to_end(&mut contents)?;
        Ok(contents)
    }

    fn replace_file(&self, contents: &[u8]) -> io::Result<()> {
        replace(FILE_NAME, contents)
    }

    fn overwrite_file(&self, offset: usize, contents: &[u8], sync: bool) -> io::Result<()> {
        let file = File::options().write(true).open(FILE_NAME)?;
        file.write_all_at(contents, offset as u64)?;
        sync_unless_disabled(|| if sync { file.sync_data() } else { Ok(()) })
    }

    /// On a thread, because PostgreSQL has no way to sync without waiting, and a background worker
    /// would cost a process each time. Where any of this fails, a later call syncs for itself.
    fn sync_file_later(&self, done: impl FnOnce() + Send + 'static) {
        static IS_SYNCING: AtomicBool = AtomicBool::new(false);
        static WATCH_EXIT: Once = Once::new();

        // SAFETY: a plain global of this process.
        if unsafe { !pg_sys::enableFsync } {
            return done();
        }
        // `done` writes to shared memory, so the process must keep that until the thread has ended.
        WATCH_EXIT.call_once(|| {
            process::at_exit(|| {
                while IS_SYNCING.load(SeqCst) {
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
        });
        let Ok(file) = File::options().write(true).open(FILE_NAME) else {
            return;
        };
        let sync = move || {
            if file.sync_data().is_ok() {
                done();
            }
            IS_SYNCING.store(false, SeqCst);
        };
        if !IS_SYNCING.swap(true, SeqCst) && process::spawn_thread(sync).is_err() {
            IS_SYNCING.store(false, SeqCst);
        }
    }

    fn boot_id(&self) -> Option<u128> {
        static BOOT_ID: LazyLock<Option<u128>> = LazyLock::new(|| {
            let text = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
            Some(Uuid::parse_str(text.trim()).ok()?.as_u128())
        });
        *BOOT_ID
    }
}
