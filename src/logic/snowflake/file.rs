//! The data-directory file: the highest mark of all databases, so that those which share a worker
//! ID stay apart across a restart.
//!
//! It is one line, and a storage format: `distid 1 <mark> <epoch> <bits> <crc>`. The epoch and
//! bits are the mark's layout in its stored form, and the CRC-32, in hexadecimal, covers the text
//! before the last space.

use crate::error::{Code, Result};
use crate::host::{DataFile, FILE_NAME, Host};
use crate::layout::{Layout, Tick};

#[derive(Clone, Copy, Debug)]
pub struct FileState {
    /// Earlier runs of the server issued nothing from this tick on.
    pub(super) floor: Tick,
    /// The file covers the ticks below this one.
    pub(super) limit: Tick,
}

fn encode(mark: i64, layout: &Layout) -> String {
    let (epoch, bits) = layout.to_stored();
    let line = format!("distid 1 {mark} {epoch} {bits}");
    format!("{line} {:08x}\n", crc32fast::hash(line.as_bytes()))
}

fn decode(bytes: &[u8]) -> Option<(i64, Layout)> {
    let text = std::str::from_utf8(bytes).ok()?;
    let mut numbers = text.split(' ').skip(2).map(|word| word.parse().ok());
    let mark = numbers.next()??;
    let layout = Layout::from_stored(numbers.next()??, numbers.next()??)?;
    (encode(mark, &layout) == text).then_some((mark, layout))
}

/// What the file says, which is read once in a run of the server.
pub(super) fn load<H: Host + DataFile>(host: &H, layout: &Layout) -> Result<FileState> {
    match host.read(|state| state.file) {
        Some(file) => Ok(file),
        None => host.with_file(|| load_locked(host, layout)),
    }
}

pub(super) fn load_locked<H: Host + DataFile>(host: &H, layout: &Layout) -> Result<FileState> {
    if let Some(file) = host.read(|state| state.file) {
        return Ok(file);
    }
    let floor = read(host, layout)?;
    // The limit starts at 0, so that the first reserve rewrites the file under today's layout.
    let file = FileState { floor, limit: 0 };
    host.write(|state| state.file = Some(file));
    Ok(file)
}

/// The first tick above the file's mark. Between layouts the mark carries over as a time.
pub(super) fn read(host: &impl DataFile, layout: &Layout) -> Result<Tick> {
    let contents = host.read_file().map_err(|cause| {
        Code::File.error(
            format!(
                "could not read file \"{}\" in the data directory",
                FILE_NAME
            ),
            format!("{cause}."),
            "Make it a plain file that the server's user can read and write.",
        )
    })?;
    let Some(contents) = contents else {
        return Ok(0);
    };
    let (mark, then) = decode(&contents).ok_or_else(|| {
        Code::File.error(
            format!("file \"{}\" in the data directory is damaged", FILE_NAME),
            "It should hold the highest snowflake mark of this server, but its checksum or \
             format is wrong.",
            "Make sure that the clock is right and has not gone back, then delete the file.",
        )
    })?;
    Ok(layout.tick_from(then.start_of(then.tick_above(mark))))
}

/// Makes the file cover the ticks below `limit`.
pub(super) fn cover<H: Host + DataFile>(host: &H, layout: &Layout, limit: Tick) -> Result<()> {
    if load(host, layout)?.limit >= limit {
        return Ok(());
    }
    host.with_file(|| {
        let file = load_locked(host, layout)?;
        if file.limit < limit {
            let limit = limit.max(file.floor);
            write(host, layout, limit)?;
            host.write(|state| state.file = Some(FileState { limit, ..file }));
        }
        Ok(())
    })
}

pub(super) fn write(host: &impl DataFile, layout: &Layout, limit: Tick) -> Result<()> {
    host.replace_file(encode(layout.last_id_before(limit), layout).as_bytes())
        .map_err(|cause| {
            Code::File.error(
                format!(
                    "could not write file \"{}\" in the data directory",
                    FILE_NAME
                ),
                format!("{cause}. No snowflake ID is issued until this file covers it."),
                "Free space in the data directory, and let the server's user replace the file.",
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = "distid 1 4194332672 1735689600000 1411012050 c6653ab1\n";

    #[test]
    fn the_stored_format_stays_readable() {
        let expected = (4_194_332_672, Layout::parse("default").unwrap());
        assert_eq!(decode(STORED.as_bytes()), Some(expected));
    }

    #[test]
    fn any_flipped_bit_or_cut_is_noticed() {
        for at in 0..STORED.len() {
            assert_eq!(decode(&STORED.as_bytes()[..at]), None);
            for bit in 0..8 {
                let mut bytes = STORED.as_bytes().to_vec();
                bytes[at] ^= 1 << bit;
                assert_eq!(decode(&bytes), None, "byte {at}, bit {bit}");
            }
        }
    }
}
