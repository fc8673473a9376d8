//! UUIDs as TypeIDs of version 0.3.0, and as ULIDs, which are TypeIDs with no prefix in upper case.

use uuid::Uuid;

use super::{Encoded, Flaw, MAX_INPUT, MAX_PREFIX, base32};
use crate::error::{Code, Error, quoted};

fn is_prefix(prefix: &[u8]) -> bool {
    (1..=MAX_PREFIX).contains(&prefix.len())
        && prefix.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_'))
        && !prefix.starts_with(b"_")
        && !prefix.ends_with(b"_")
}

/// What stands before the base32 part: nothing for the empty prefix. `None` if it is malformed.
pub(super) fn start(prefix: &[u8]) -> Option<Encoded> {
    match prefix {
        [] => Some(Encoded::new()),
        _ => is_prefix(prefix).then(|| prefix.iter().chain(b"_").copied().collect()),
    }
}

pub fn malformed_prefix(prefix: &str) -> Box<Error> {
    Code::BadArgument.error(
        "invalid prefix",
        format!("It is {}.", quoted(prefix)),
        "Give up to 63 letters from a to z, in lower case. Underscores may stand between them.",
    )
}

/// `None` if the prefix is malformed.
pub fn to_typeid(prefix: &[u8], id: Uuid) -> Option<Encoded> {
    Some(base32::append(&start(prefix)?, id.into_bytes()))
}

pub fn from_typeid(text: &[u8], expected: Option<&[u8]>) -> Result<Uuid, Flaw> {
    // One byte more than the longest TypeID is enough to refuse any longer text.
    let text = &text[..text.len().min(Encoded::new().capacity() + 1)];
    let (prefix, symbols) = match text.iter().rposition(|&byte| byte == b'_') {
        Some(end) if is_prefix(&text[..end]) => (&text[..end], &text[end + 1..]),
        Some(_) => return Err(Flaw::MalformedPrefix),
        None => (&[][..], text),
    };
    if expected.is_some_and(|expected| expected != prefix) {
        return Err(Flaw::OtherPrefix);
    }
    base32::read_lower_case(symbols).map(Uuid::from_bytes)
}

pub fn to_ulid(id: Uuid) -> Encoded {
    let mut text = base32::append(&[], id.into_bytes());
    text.make_ascii_uppercase();
    text
}

/// Ignores letter case and surrounding spaces.
pub fn from_ulid(text: &[u8]) -> Result<Uuid, Flaw> {
    if text.len() > MAX_INPUT {
        return Err(Flaw::Length);
    }
    base32::read_either_case(text.trim_ascii()).map(Uuid::from_bytes)
}
