//! The epoch of a layout, as people write it. An error says what the value should have been.

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

const ISO: &str = "Unix milliseconds or an unambiguous date; write it in ISO 8601, as 2024-01-31 \
                   or 2024-01-31T08:00:00+08:00";

/// Spellings in which day and month cannot be confused. Commas have become spaces.
const DATES: [&str; 8] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%B %d %Y", "%b %d %Y",
];

/// Refuses a number that is probably not Unix milliseconds.
pub(super) fn check_number(number: i64) -> Result<(), &'static str> {
    let digits = number.to_string();
    let padding = "00000101000000".get(digits.len()..).unwrap_or_default();
    let is_date = matches!(digits.len(), 6 | 8 | 12 | 14)
        && DateTime::strptime("%Y%m%d%H%M%S", digits + padding)
            .is_ok_and(|date| (1970..=2100).contains(&date.year()));
    match number.unsigned_abs() {
        1900..=2200 => {
            Err("in Unix milliseconds; it looks like a year, so write a date as 2024-01-31")
        }
        _ if is_date => {
            Err("in Unix milliseconds; it looks like a date, so write it as 2024-01-31")
        }
        1..10_000_000_000 => {
            Err("in milliseconds; it looks like Unix seconds, so multiply it by 1000")
        }
        100_000_000_000_000..100_000_000_000_000_000 => {
            Err("in milliseconds; it looks like microseconds, so divide it by 1000")
        }
        100_000_000_000_000_000.. => {
            Err("in milliseconds; it looks like nanoseconds, so divide it by 1000000")
        }
        _ => Ok(()),
    }
}

/// A date, with or without a time and an offset, as Unix milliseconds.
pub(super) fn from_date(value: &str) -> Result<i64, &'static str> {
    let respelt = DATES.iter().find_map(|format| {
        let (parts, length) = BrokenDownTime::parse_prefix(format, value).ok()?;
        let date: Date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
        let (read, rest) = value.split_at(length);
        // A plus sign belongs to an offset, though jiff would take one before the year.
        (!read.contains('+')).then(|| format!("{date}{rest}"))
    });
    let iso = (respelt.as_deref().unwrap_or(value))
        .trim_end_matches("utc")
        .trim_end()
        .replace(" +", "+")
        .replace(" -", "-");
    let pieces = Pieces::parse(&iso).map_err(|_| ISO)?;
    if pieces.time_zone_annotation().is_some() {
        return Err(ISO);
    }
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    let moment = offset.to_timestamp(civil).map_err(|_| ISO)?;
    if moment.subsec_nanosecond() % 1_000_000 != 0 {
        return Err("a whole number of milliseconds");
    }
    Ok(moment.as_millisecond())
}
