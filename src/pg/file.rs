//! The file in the data directory, which is every backend's working directory.

use std::fs::{self, File};
use std::io::{self, Read, Write};

use distid_logic::error::Result;
use distid_logic::host::{DataFile, FILE_NAME};
use pgrx::pg_sys::{self, Oid};

use super::sequence::Turn;
use super::server::Server;

const DRAFT: &str = "distid.mark.tmp";
/// Far more than a sound file holds.
const MOST_BYTES: u64 = 1024;

fn sync(file: &File) -> io::Result<()> {
    // SAFETY: a plain global of this process.
    if unsafe { pg_sys::enableFsync } {
        file.sync_all()
    } else {
        Ok(())
    }
}

impl DataFile for Server {
    fn with_file<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        Turn::at(Oid::INVALID, Oid::INVALID).take(work)
    }

    fn read_file(&self) -> io::Result<Option<Vec<u8>>> {
        let mut contents = Vec::new();
        match File::open(FILE_NAME) {
            Ok(file) => file
                .take(MOST_BYTES)
                .read_to_end(&mut contents)
                .map(|_| Some(contents)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    fn replace_file(&self, contents: &[u8]) -> io::Result<()> {
        let mut draft = File::create(DRAFT)?;
        draft.write_all(contents)?;
        sync(&draft)?;
        fs::rename(DRAFT, FILE_NAME)?;
        sync(&File::open(".")?)
    }
}
