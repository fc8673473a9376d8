//! The mark file, written here from its documented format.

use distid_logic::error::Code;
use distid_logic::layout::{Layout, Tick};
use distid_logic::snowflake::floor_of_file;

use crate::accepted;

const SLOT_BYTES: usize = 512;
const BOOT_ID: u128 = 255;

fn slot(line: &str) -> String {
    let line = format!("{line} {:08x}", crc32fast::hash(line.as_bytes()));
    format!("{line:0$}\n", SLOT_BYTES - 1)
}

/// Any line with the right checksum gives a floor or the error, under any layout.
pub fn forged(line: &str, layout: &Layout) {
    for format in ["", "distid 1 ", "distid 2 "] {
        let file = slot(&format!("{format}{line}")).repeat(2);
        accepted(
            floor_of_file(file.as_bytes(), Some(BOOT_ID), layout),
            Code::File,
        );
    }
}

/// Damage never gives a lower floor than a whole slot holds. The input says where the file is cut
/// and where it is overwritten, and with what.
pub fn damaged(input: &[u8]) {
    let &[flags, cut, at, ref garbage @ ..] = input else {
        return;
    };
    let layout = Layout::presets()[0];
    let (epoch, bits) = layout.to_stored();
    // The synced and the exact limit of each slot.
    let mut limits: [[Tick; 2]; 2] = [[6000, 5900], [12_000, 7000]];
    limits.rotate_left(usize::from(flags & 1));
    let slots = limits.map(|limits| {
        let [synced, exact] = limits.map(|limit| layout.last_id_before(limit));
        slot(&format!(
            "distid 2 {synced} {epoch} {bits} {exact} {BOOT_ID:032x}"
        ))
    });

    let mut file = slots.concat().into_bytes();
    (file[usize::from(at) * 4..].iter_mut().zip(garbage)).for_each(|(byte, new)| *byte = *new);
    if flags & 2 != 0 {
        file.truncate(usize::from(cut) * 4);
    }
    let boot_id = (flags & 4 != 0).then_some(BOOT_ID);

    let whole: Vec<_> = (file.chunks(SLOT_BYTES).zip(&slots).zip(limits))
        .filter_map(|((now, before), limits)| (now == before.as_bytes()).then_some(limits))
        .collect();
    let trusts_exact = whole.len() == 2 && boot_id.is_some();
    let least = whole
        .iter()
        .map(|limits| limits[usize::from(trusts_exact)])
        .max();
    let found = accepted(floor_of_file(&file, boot_id, &layout), Code::File);
    assert!(
        found.map(|(floor, _)| floor) >= least,
        "{found:?}, {least:?}"
    );
}
