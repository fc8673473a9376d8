//! The base32 of TypeID and ULID: two zero bits and 16 bytes, as 26 characters.

use data_encoding::Encoding;
use data_encoding_macro::new_encoding;

use super::{Encoded, Flaw};

const LOWER_CASE: Encoding = new_encoding! {
    symbols: "0123456789abcdefghjkmnpqrstvwxyz",
};
const EITHER_CASE: Encoding = new_encoding! {
    symbols: "0123456789abcdefghjkmnpqrstvwxyz",
    translate_from: "ABCDEFGHJKMNPQRSTVWXYZ",
    translate_to: "abcdefghjkmnpqrstvwxyz",
};

pub const LENGTH: usize = 26;

// Base32 works in groups of 5 bytes and 8 characters, so zeros in front fill up four groups.
const BYTES: usize = 20;
const SYMBOLS: usize = 32;

/// `start`, which is at most a prefix and its underscore, and then the block in lower case.
#[inline]
pub fn append(start: &[u8], block: [u8; 16]) -> Encoded {
    let (mut bytes, mut symbols) = ([0; BYTES], [0; SYMBOLS]);
    bytes[BYTES - 16..].copy_from_slice(&block);
    LOWER_CASE.encode_mut(&bytes, &mut symbols);
    let mut text = Encoded::new();
    for part in [start, &symbols[SYMBOLS - LENGTH..]] {
        text.try_extend_from_slice(part).expect("a checked prefix");
    }
    text
}

pub fn read_lower_case(text: &[u8]) -> Result<[u8; 16], Flaw> {
    read(&LOWER_CASE, text)
}

#[inline]
pub fn read_either_case(text: &[u8]) -> Result<[u8; 16], Flaw> {
    read(&EITHER_CASE, text)
}

#[inline]
fn read(encoding: &Encoding, text: &[u8]) -> Result<[u8; 16], Flaw> {
    // A wrong character comes before a wrong length, since a space or hyphen explains both.
    let clipped = &text[..text.len().min(LENGTH + 1)];
    let (mut bytes, mut symbols) = ([0; BYTES], [b'0'; SYMBOLS]);
    symbols[SYMBOLS - clipped.len()..].copy_from_slice(clipped);
    if let Err(partial) = encoding.decode_mut(&symbols, &mut bytes) {
        return Err(Flaw::Character(symbols[partial.error.position]));
    }
    match bytes {
        _ if text.len() != LENGTH => Err(Flaw::Length),
        [0, 0, 0, 0, block @ ..] => Ok(block),
        _ => Err(Flaw::Overflow),
    }
}
