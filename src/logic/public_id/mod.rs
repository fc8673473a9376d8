//! Public IDs: a bigint as a prefix and one AES-128 block, written as a TypeID is.
//!
//! The block is the ID's 8 bytes, high first, and 8 zero bytes. The zeros are the check: a mistyped
//! or forged text decrypts to them with a chance of 1 in 2^64.
//!
//! Texts come as bytes in the database's encoding. Every valid one is ASCII, so only a refusal needs
//! them converted.

mod base32;
pub mod typeid;

use aes::Aes128;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use arrayvec::ArrayVec;

use crate::error::{Code, Error, Result, quoted};

const MAX_PREFIX: usize = 63;
/// The longest text that is read, surrounding spaces included.
const MAX_INPUT: usize = 256;

/// A public ID, TypeID or ULID, in ASCII.
pub type Encoded = ArrayVec<u8, { MAX_PREFIX + 1 + base32::LENGTH }>;

/// What is wrong with a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    TooLong,
    MalformedPrefix,
    OtherPrefix,
    Character(u8),
    Length,
    Overflow,
    Check,
}

impl Flaw {
    fn error(self, kind: &str, text: &str, prefix: &str, hint: &str) -> Box<Error> {
        let detail = match self {
            Flaw::TooLong => format!("It has more than {MAX_INPUT} bytes."),
            Flaw::MalformedPrefix => "Its prefix is malformed.".into(),
            Flaw::OtherPrefix => format!("Its prefix is not {}.", quoted(prefix)),
            Flaw::Character(128..) => "It can contain only ASCII characters.".into(),
            Flaw::Character(byte) => format!("It cannot contain \"{}\".", char::from(byte)),
            Flaw::Length => "Its base32 part does not have 26 characters.".into(),
            Flaw::Overflow => "Its base32 part does not begin with 0 to 7.".into(),
            Flaw::Check => "It is mistyped, or was not made with the key of its prefix.".into(),
        };
        Code::BadArgument.error(format!("invalid {kind}: {}", quoted(text)), detail, hint)
    }

    pub fn in_public_id(self, text: &str, prefix: &str) -> Box<Error> {
        let hint = "Give a text that public_id() returned, or pass missing_ok => true to get NULL.";
        self.error("public ID", text, prefix, hint)
    }

    pub fn in_typeid(self, text: &str, prefix: &str) -> Box<Error> {
        let hint = "Give the prefix, an underscore and 26 characters of base32, all in lower case.";
        self.error("TypeID", text, prefix, hint)
    }

    pub fn in_ulid(self, text: &str) -> Box<Error> {
        let hint = "Give 26 characters of base32, in either case.";
        self.error("ULID", text, "", hint)
    }
}

/// A prefix with its key. It has no `Debug`, so that no message can show the key.
pub struct Codec {
    /// The prefix and its underscore.
    start: Encoded,
    cipher: Aes128,
}

impl Codec {
    pub fn new(prefix: &str, key: &[u8]) -> Result<Self> {
        let start = typeid::start(prefix.as_bytes()).filter(|start| !start.is_empty());
        let start = start.ok_or_else(|| unknown_prefix(prefix))?;
        let cipher = Aes128::new_from_slice(key).map_err(|_| {
            Code::NotReady.error(
                format!("the key of public ID prefix {} is damaged", quoted(prefix)),
                format!("It has {} bytes, not 16.", key.len()),
                "Drop the prefix, and create it again with its original key.",
            )
        })?;
        Ok(Self { start, cipher })
    }

    #[inline]
    pub fn encode(&self, id: i64) -> Encoded {
        let mut block = (i128::from(id) << 64).to_be_bytes().into();
        self.cipher.encrypt_block(&mut block);
        base32::append(&self.start, block.into())
    }

    /// Ignores letter case and surrounding spaces.
    #[inline]
    pub fn decode(&self, text: &[u8]) -> Result<i64, Flaw> {
        if text.len() > MAX_INPUT {
            return Err(Flaw::TooLong);
        }
        let parts = text.trim_ascii().split_at_checked(self.start.len());
        let (_, symbols) = parts
            .filter(|(start, _)| start.eq_ignore_ascii_case(&self.start))
            .ok_or(Flaw::OtherPrefix)?;
        let mut block = base32::read_either_case(symbols)?.into();
        self.cipher.decrypt_block(&mut block);
        match i128::from_be_bytes(block.into()) {
            number if number as u64 == 0 => Ok((number >> 64) as i64),
            _ => Err(Flaw::Check),
        }
    }
}

pub fn unknown_prefix(prefix: &str) -> Box<Error> {
    Code::Undefined.error(
        format!("public ID prefix {} does not exist", quoted(prefix)),
        "This database has no key for it.",
        "Give the prefix in lower case with no final underscore, \
         or create it with public_id_create().",
    )
}
