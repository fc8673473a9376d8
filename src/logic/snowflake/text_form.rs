//! Snowflakes as 13 characters of Crockford base32, which sort as the IDs do.

use data_encoding::Encoding;

use crate::error::{Code, Result, quoted};

const CROCKFORD: Encoding = data_encoding_macro::new_encoding! {
    symbols: "0123456789ABCDEFGHJKMNPQRSTVWXYZ",
    translate_from: "abcdefghjkmnpqrstvwxyzIiLlOo",
    translate_to: "ABCDEFGHJKMNPQRSTVWXYZ111100",
};

/// Base32 works in groups of 5 bytes. Two groups give 16 characters, of which an ID never needs
/// the first three.
const LEADING: &str = "000";
const LENGTH: usize = 13;

pub const MAX_TEXT_BYTES: usize = 256;

pub fn to_text(id: i64) -> Result<String> {
    let number = u128::try_from(id).map_err(|_| {
        Code::BadArgument.error(
            "snowflake ID is out of range",
            format!("The value is {id}; no snowflake is negative."),
            "Check that the value is a snowflake.",
        )
    })?;
    Ok(CROCKFORD
        .encode(&number.to_be_bytes()[6..])
        .split_off(LEADING.len()))
}

pub fn from_text(text: &str) -> Result<i64> {
    read(text).map_err(|flaw| {
        Code::BadArgument.error(
            format!("invalid text form of a snowflake ID: {}", quoted(text)),
            flaw,
            "Give the 13 characters that snowflake_to_text() returns. \
             For an ID in decimal digits, cast to bigint instead.",
        )
    })
}

fn read(text: &str) -> Result<i64, String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("The text has more than {MAX_TEXT_BYTES} bytes."));
    }
    let symbols = text.replace(|c: char| c == '-' || c.is_whitespace(), "");
    let foreign = |c: &char| !c.is_ascii_alphanumeric() || c.eq_ignore_ascii_case(&'u');
    if let Some(c) = symbols.chars().find(foreign) {
        return Err(format!("\"{c}\" is not a character of Crockford base32."));
    }
    if symbols.len() != LENGTH {
        return Err(format!(
            "The text has {} characters, not {LENGTH}.",
            symbols.len()
        ));
    }
    let mut bytes = [0; 16];
    CROCKFORD
        .decode_mut(format!("{LEADING}{symbols}").as_bytes(), &mut bytes[6..])
        .ok()
        .and_then(|_| i64::try_from(u128::from_be_bytes(bytes)).ok())
        .ok_or_else(|| "The value is above 7ZZZZZZZZZZZZ, the largest bigint.".to_owned())
}
