//! The file that tells whether this server is a copy. A session reads it whenever it rechecks its
//! worker IDs, so there is nothing about it in shared memory.
//!
//! The mark file will not do: it is carried through `pg_upgrade`, and has no room for shard IDs.

use std::fs;
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use distid_logic::error::{Code, Error, Result};
use distid_logic::snowflake::MarkFile;
use distid_logic::snowflake::home::{HOME_FILE, Home, Record, began_with_promotion};
use distid_logic::workers::WorkerSet;

use super::file;
use super::settings::CHECK_COPIES;
use crate::pg::server::{self, Server};

fn failed(verb: &str, cause: &io::Error) -> Box<Error> {
    Code::File.error(
        format!("could not {verb} file \"{HOME_FILE}\" in the data directory"),
        format!("{cause}."),
        "Free space in the data directory, and let the server's user read and replace the file.",
    )
}

fn here() -> Result<Home> {
    let directory = fs::metadata(".").map_err(|cause| failed("read", &cause))?;
    let born = directory.created().ok();
    let born = born.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(Home {
        inode: directory.ino(),
        born: born.unwrap_or_default().as_nanos(),
        timeline: server::timeline(),
    })
}

fn was_promoted(timeline: u32) -> bool {
    let text =
        |path: &str| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let history = text(&format!("pg_wal/{timeline:08X}.history"));
    began_with_promotion(timeline, &history, &text("backup_label.old"))
}

/// This server's record with `workers` noted, and whether the file differs from it.
fn look(workers: &WorkerSet) -> Result<(Record, bool)> {
    let here = here()?;
    let stored = match fs::read(HOME_FILE) {
        Ok(contents) => Some(Record::decode(&contents)?),
        Err(cause) if cause.kind() == NotFound => None,
        Err(cause) => return Err(failed("read", &cause)),
    };
    let mut record = stored.clone().map_or(Record::new(here), |stored| {
        stored.found_at(here, || was_promoted(here.timeline))
    });
    record.note(workers);
    let differs = stored.as_ref() != Some(&record);
    Ok((record, differs))
}

fn store(record: &Record) -> Result<()> {
    file::replace(HOME_FILE, record.encode().as_bytes()).map_err(|cause| failed("write", &cause))
}

/// A standby always has its primary's file, and issues nothing.
fn is_checked(workers: &WorkerSet) -> bool {
    !workers.runs().is_empty() && CHECK_COPIES.is_on() && !server::is_standby()
}

/// Those of `workers` that came with a copy. This changes nothing.
pub(super) fn inherited(workers: &WorkerSet) -> Result<WorkerSet> {
    match is_checked(workers) {
        true => Ok(look(workers)?.0.inherited_of(workers)),
        false => Ok(WorkerSet::default()),
    }
}

/// Whether [`claim`] would write the file.
pub(super) fn is_outdated(workers: &WorkerSet) -> Result<bool> {
    Ok(is_checked(workers) && look(workers)?.1)
}

/// As [`inherited`], and notes `workers` for the copies that will be made of this server.
pub(super) fn claim(workers: &WorkerSet) -> Result<WorkerSet> {
    if !is_checked(workers) {
        return Ok(WorkerSet::default());
    }
    let record = match look(workers)? {
        (record, false) => record,
        _ => Server.with_file(|| match look(workers)? {
            (record, false) => Ok(record),
            (record, true) => store(&record).map(|()| record),
        })?,
    };
    Ok(record.inherited_of(workers))
}

/// Makes all worker IDs this server's own. It also replaces a file that is damaged.
pub(super) fn accept() -> Result<()> {
    Server.with_file(|| {
        let mut record = match look(&WorkerSet::default()) {
            Ok((record, _)) => record,
            Err(_) => Record::new(here()?),
        };
        record.accept();
        store(&record)
    })
}
