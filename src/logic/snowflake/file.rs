//! The mark file: a limit above the snowflakes of all the server's databases.
//!
//! A sync for each reservation would be slow, so the file has two limits. The *synced* one reaches
//! [`SYNCED_REACH`] ahead. The *exact* one is written without a sync, and so counts only while the
//! operating system has not restarted: it spares a server that crashed the wait for the synced one.
//!
//! The file has two slots of one sector each. The one that was synced last is never written to, so
//! a torn write leaves it whole.
//!
//! Where calls come seconds apart, every few would pay for a sync. So such a call begins an *early
//! sync*, and does not wait for it. That counts only if it has succeeded by the next write.
//!
//! docs/development/design.md has the storage format.

use std::io::ErrorKind::NotFound;
use std::sync::atomic::Ordering::SeqCst;

use super::state::{FILE_NAME, FileState, Host};
use crate::error::{Code, Error, Result};
use crate::layout::{Layout, Tick};
use crate::time::{MILLISECOND, Micros};

/// After a power cut, the first call waits for this less `max_lead`, less the downtime.
pub(super) const SYNCED_REACH: Micros = 5_500 * MILLISECOND;
/// An early sync begins when the synced limit is less than this ahead of the clock.
const EARLY_SYNC: Micros = 3_250 * MILLISECOND;
const SLOT_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Slot {
    /// The limits, as the highest IDs that they cover.
    synced: i64,
    exact: i64,
    layout: Layout,
    /// 0 where it is not known.
    boot_id: u128,
}

fn with_checksum(line: &str) -> String {
    format!("{line} {:08x}", crc32fast::hash(line.as_bytes()))
}

impl Slot {
    fn new(host: &impl Host, layout: &Layout, file: &FileState) -> Self {
        Self {
            synced: layout.last_id_before(file.synced),
            exact: layout.last_id_before(file.exact),
            layout: *layout,
            boot_id: host.boot_id().unwrap_or(0),
        }
    }

    fn encode(&self) -> String {
        let Self {
            synced,
            exact,
            boot_id,
            ..
        } = self;
        let (epoch, bits) = self.layout.to_stored();
        let line = format!("distid 2 {synced} {epoch} {bits} {exact} {boot_id:032x}");
        format!("{:1$}\n", with_checksum(&line), SLOT_BYTES - 1)
    }

    /// Also reads format 1, whose one line has a single, synced limit.
    fn decode(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes)
            .ok()?
            .strip_suffix('\n')?
            .trim_end_matches(' ');
        let (line, _) = text
            .rsplit_once(' ')
            .filter(|(line, _)| with_checksum(line) == text)?;
        let (synced, epoch, bits, exact, boot_id) = match line.split(' ').collect::<Vec<_>>()[..] {
            ["distid", "1", mark, epoch, bits] => (mark, epoch, bits, mark, "0"),
            ["distid", "2", synced, epoch, bits, exact, boot] => (synced, epoch, bits, exact, boot),
            _ => return None,
        };
        Some(Self {
            synced: synced.parse().ok()?,
            exact: exact.parse().ok()?,
            layout: Layout::from_stored(epoch.parse().ok()?, bits.parse().ok()?)?,
            boot_id: u128::from_str_radix(boot_id, 16).ok()?,
        })
    }
}

/// What the file says about earlier runs.
pub(super) fn read(host: &impl Host, layout: &Layout) -> Result<FileState> {
    let contents = match host.read_file() {
        Err(cause) if cause.kind() == NotFound => return Ok(FileState::default()),
        outcome => outcome.map_err(|cause| {
            Code::File.error(
                format!("could not read file \"{FILE_NAME}\" in the data directory"),
                format!("{cause}."),
                "Make it a plain file that the server's user can read and write.",
            )
        })?,
    };
    let (floor, floor_is_synced) = floor_of_file(&contents, host.boot_id(), layout)?;
    Ok(FileState {
        floor,
        floor_is_synced,
        ..FileState::default()
    })
}

/// The first tick that a file with these contents does not cover, and whether that is a synced
/// limit. Between layouts a limit carries over as a time.
pub fn floor_of_file(
    contents: &[u8],
    boot_id: Option<u128>,
    layout: &Layout,
) -> Result<(Tick, bool)> {
    let slots: Vec<_> = contents
        .chunks(SLOT_BYTES)
        .filter_map(Slot::decode)
        .collect();
    let newest = slots.iter().max_by_key(|slot| (slot.synced, slot.exact));
    let newest = newest.ok_or_else(|| {
        Code::File.error(
            format!("file \"{FILE_NAME}\" in the data directory is damaged"),
            "It should hold the highest snowflake mark of this server, but its checksum or \
             format is wrong.",
            "Make sure that the clock is right and has not gone back, then delete the file.",
        )
    })?;
    let is_complete = slots.len() == 2 && boot_id == Some(newest.boot_id);
    let mark = if is_complete {
        newest.exact
    } else {
        newest.synced
    };
    let floor = layout.tick_from(newest.layout.start_of(newest.layout.tick_above(mark)));
    Ok((floor, mark > newest.exact))
}

/// Reads the file once in a run of the server.
pub(super) fn load(host: &impl Host, layout: &Layout) -> Result<FileState> {
    match host.read(|state| state.file) {
        Some(file) => Ok(file),
        None => host.with_file(|| load_locked(host, layout)),
    }
}

fn load_locked(host: &impl Host, layout: &Layout) -> Result<FileState> {
    if let Some(file) = host.read(|state| state.file) {
        return Ok(file);
    }
    let file = read(host, layout)?;
    host.write(|state| state.file = Some(file));
    Ok(file)
}

/// Makes the file cover the ticks below `limit`.
pub(super) fn cover(host: &impl Host, layout: &Layout, limit: Tick) -> Result<()> {
    if load(host, layout)?.exact >= limit {
        return Ok(());
    }
    host.with_file(|| {
        let mut file = load_locked(host, layout)?;
        if file.exact >= limit {
            return Ok(());
        }
        let atomics = host.atomics();
        // One that has not succeeded is void, since the write below may tear its slot.
        if let (Some((number, synced)), Some(spare)) = (file.early_sync.take(), file.spare_slot)
            && atomics.sync_done.load(SeqCst) == number
        {
            (file.synced, file.spare_slot) = (synced, Some(1 - spare));
        }
        let now = host.now();
        let is_quiet = file.exact <= layout.tick_at(now);
        file.exact = limit.max(file.floor);
        let further = file.exact.max(layout.tick_at(now + SYNCED_REACH));
        let sync = file.exact > file.synced;
        let is_early = !sync && is_quiet && file.synced < layout.tick_at(now + EARLY_SYNC);
        if sync {
            file.synced = further;
        }
        let synced = if is_early { further } else { file.synced };
        // After a failure it is not known what the slots hold, so the next attempt starts afresh.
        host.write(|state| state.file.iter_mut().for_each(|old| old.spare_slot = None));
        let slot = Slot::new(host, layout, &FileState { synced, ..file }).encode();
        let overwrite = |at, sync| host.overwrite_file(at * SLOT_BYTES, slot.as_bytes(), sync);
        file.spare_slot = Some(match file.spare_slot {
            Some(spare) if !sync && overwrite(spare, false).is_ok() => spare,
            // The copy keeps the new limit should the synced slot be damaged later.
            Some(spare)
                if sync
                    && overwrite(spare, true)
                        .and_then(|()| overwrite(1 - spare, false))
                        .is_ok() =>
            {
                1 - spare
            }
            _ => replace(host, &slot).map(|()| 0)?,
        });
        if is_early {
            let number = atomics.syncs_begun.fetch_add(1, SeqCst) + 1;
            file.early_sync = Some((number, synced));
            host.sync_file_later(move || _ = atomics.sync_done.fetch_max(number, SeqCst));
        }
        host.write(|state| state.file = Some(file));
        Ok(())
    })
}

/// Under the file's lock: makes it cover no more than the ticks below `limit`.
pub(super) fn lower(host: &impl Host, layout: &Layout, limit: Tick) -> Result<()> {
    let file = FileState {
        exact: limit,
        synced: limit,
        ..FileState::default()
    };
    replace(host, &Slot::new(host, layout, &file).encode())
}

/// The error that the next write would end in. `rehearse` tries one that changes nothing, and is
/// told whether the file may be written in place.
pub fn check_file(
    host: &impl Host,
    rehearse: impl FnOnce(bool, &[u8]) -> std::io::Result<()>,
) -> Result<()> {
    let in_place = host.read(|state| state.file.is_some_and(|file| file.spare_slot.is_some()));
    rehearse(in_place, &[b' '; 2 * SLOT_BYTES]).map_err(unwritable)
}

fn replace(host: &impl Host, slot: &str) -> Result<()> {
    host.replace_file(slot.repeat(2).as_bytes())
        .map_err(unwritable)
}

fn unwritable(cause: std::io::Error) -> Box<Error> {
    Code::File.error(
        format!("could not write file \"{FILE_NAME}\" in the data directory"),
        format!("{cause}. No snowflake ID is issued until the file covers it."),
        "Free space in the data directory, and let the server's user replace the file.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = "distid 1 4194332672 1735689600000 1411012050 c6653ab1\n";

    fn slot(exact: i64, boot_id: u128) -> Slot {
        let layout = Layout::parse("default").unwrap();
        Slot {
            synced: 4_194_332_672,
            exact,
            layout,
            boot_id,
        }
    }

    #[test]
    fn the_stored_formats_stay_readable() {
        let format_2 = format!(
            "{:511}\n",
            "distid 2 4194332672 1735689600000 1411012050 4194303 000000000000000000000000000000ff 0230ebe4"
        );
        assert_eq!(
            Slot::decode(FORMAT_1.as_bytes()),
            Some(slot(4_194_332_672, 0))
        );
        assert_eq!(
            Slot::decode(format_2.as_bytes()),
            Some(slot(4_194_303, 255))
        );
        assert_eq!(slot(4_194_303, 255).encode(), format_2);
    }

    #[test]
    fn any_flipped_bit_or_cut_is_noticed() {
        for stored in [FORMAT_1, &slot(4_194_303, 255).encode()].map(str::as_bytes) {
            for at in 0..stored.len() {
                assert_eq!(Slot::decode(&stored[..at]), None);
                for bit in 0..8 {
                    let mut bytes = stored.to_vec();
                    bytes[at] ^= 1 << bit;
                    assert_eq!(Slot::decode(&bytes), None, "byte {at}, bit {bit}");
                }
            }
        }
    }
}
