//! Time-based UUIDs of RFC 9562, on clocks that all sessions of a server share.
//!
//! No clock is durable: across a restart, the random node, clock sequence or tail keeps UUIDs apart.

use std::sync::atomic::Ordering::Relaxed;

use uuid::{Builder, Uuid, Variant};

use crate::error::{Code, Result, quoted};
use crate::host::AtomicU64;
use crate::time::{MILLISECOND, Micros, show_moment};

/// From 1582-10-15, where v1 and v6 count from, to 1970-01-01.
const GREGORIAN_OFFSET: Micros = 12_219_292_800_000_000;
const GREGORIAN_STEPS_PER_MICROSECOND: i64 = 10;
/// A v7 time is 48 bits of milliseconds and this many of their fraction.
const FRACTION_BITS: u32 = 12;

/// A time that only rises: the wall clock, or one step past the last reading if that is later.
#[derive(Default)]
#[repr(align(64))]
pub struct RisingClock(AtomicU64);

impl RisingClock {
    #[inline]
    fn after(&self, now: u64) -> u64 {
        let step = |last: u64| now.max(last + 1);
        let (Ok(last) | Err(last)) = self
            .0
            .fetch_update(Relaxed, Relaxed, |last| Some(step(last)));
        step(last)
    }

    /// The next time for v1 or v6.
    #[inline]
    pub fn gregorian(&self, now: Micros) -> u64 {
        self.after(((now + GREGORIAN_OFFSET) * GREGORIAN_STEPS_PER_MICROSECOND) as u64)
    }

    /// The next time for v7.
    #[inline]
    pub fn unix(&self, now: Micros) -> u64 {
        self.after(unix_time(now))
    }
}

fn unix_time(moment: Micros) -> u64 {
    let (moment, unit) = (moment.max(0) as u64, MILLISECOND as u64);
    ((moment / unit) << FRACTION_BITS) | (((moment % unit) << FRACTION_BITS) / unit)
}

/// What sets one run of one server apart in a v1 or v6 UUID.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub clock_sequence: u16,
    pub node: [u8; 6],
}

#[inline]
pub fn v1(time: u64, origin: &Origin) -> Uuid {
    Builder::from_gregorian_timestamp(time, origin.clock_sequence, &origin.node).into_uuid()
}

#[inline]
pub fn v4(random: u128) -> Uuid {
    Builder::from_random_bytes(random.to_be_bytes()).into_uuid()
}

#[inline]
pub fn v6(time: u64, origin: &Origin) -> Uuid {
    Builder::from_sorted_gregorian_timestamp(time, origin.clock_sequence, &origin.node).into_uuid()
}

#[inline]
pub fn v7(time: u64, random: u64) -> Uuid {
    let mut tail = [0; 10];
    tail[..2].copy_from_slice(&(time as u16).to_be_bytes());
    tail[2..].copy_from_slice(&random.to_be_bytes());
    Builder::from_unix_timestamp_millis(time >> FRACTION_BITS, &tail).into_uuid()
}

/// A v7 UUID of the millisecond in which `moment` lies, whose other 74 bits are from `random`.
pub fn v7_of(moment: Micros, random: [u8; 10]) -> Result<Uuid> {
    match moment.div_euclid(MILLISECOND) {
        milliseconds if milliseconds >> 48 == 0 => {
            Ok(Builder::from_unix_timestamp_millis(milliseconds as u64, &random).into_uuid())
        }
        _ => Err(Code::BadArgument.error(
            "time is out of range for a version 7 UUID",
            format!(
                "The time is {}; version 7 runs from 1970 to the year 10889.",
                show_moment(moment)
            ),
            "Give older rows the time 1970-01-01 00:00+00, or use uuid_v4().",
        )),
    }
}

/// The lowest v7 UUID whose millisecond starts at or after `moment`; past the last, the Max UUID.
pub fn v7_at(moment: Micros) -> Uuid {
    match (moment.max(0) as u64).div_ceil(MILLISECOND as u64) {
        milliseconds if milliseconds < 1 << 48 => v7(milliseconds << FRACTION_BITS, 0),
        _ => Uuid::max(),
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Decoded {
    pub version: Option<i32>,
    pub created_at: Option<Micros>,
    pub clock_sequence: Option<i32>,
    pub node: Option<[u8; 6]>,
}

pub fn decode(uuid: Uuid) -> Decoded {
    if uuid.get_variant() != Variant::RFC4122 {
        return Decoded::default();
    }
    let node = uuid.get_node_id();
    let gregorian = uuid
        .get_timestamp()
        .filter(|_| node.is_some())
        .map(|time| time.to_gregorian());
    let version = uuid.get_version_num() as i32;
    let created_at = match gregorian {
        Some((steps, _)) => Some(steps as i64 / GREGORIAN_STEPS_PER_MICROSECOND - GREGORIAN_OFFSET),
        None => (version == 7).then(|| (uuid.as_u128() >> 80) as i64 * MILLISECOND),
    };
    let clock_sequence = gregorian.map(|(_, sequence)| i32::from(sequence));
    Decoded {
        version: Some(version),
        created_at,
        clock_sequence,
        node,
    }
}

pub fn namespace(name: &str) -> Result<Uuid> {
    match name.trim().to_ascii_lowercase().as_str() {
        "dns" => Ok(Uuid::NAMESPACE_DNS),
        "url" => Ok(Uuid::NAMESPACE_URL),
        "oid" => Ok(Uuid::NAMESPACE_OID),
        "x500" | "x.500" => Ok(Uuid::NAMESPACE_X500),
        _ => Err(Code::BadArgument.error(
            format!("unknown UUID namespace {}", quoted(name)),
            "The named namespaces are dns, url, oid and x500.",
            "Use one of those, or pass a UUID of your own to uuid_v3() or uuid_v5().",
        )),
    }
}

/// The value of `distid.uuid_node`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Random,
    Mac,
    Address([u8; 6]),
}

impl Node {
    pub fn parse(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "random" => Ok(Self::Random),
            "mac" => Ok(Self::Mac),
            address => data_encoding::HEXLOWER
                .decode(address.replace([':', '-', '.', ' '], "").as_bytes())
                .ok()
                .and_then(|bytes| bytes.try_into().ok().map(Self::Address))
                .ok_or_else(|| {
                    Code::BadArgument.error(
                        format!("invalid UUID node {}", quoted(text)),
                        "A node is random, mac, or an address of 12 hexadecimal digits.",
                        "Set distid.uuid_node to a value such as '08:00:2b:01:02:03', and restart.",
                    )
                }),
        }
    }
}

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Random => f.write_str("random"),
            Self::Mac => f.write_str("mac"),
            Self::Address(bytes) => f.write_str(&bytes.map(|byte| format!("{byte:02x}")).join(":")),
        }
    }
}
