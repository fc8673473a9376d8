//! The unit of time, and how times read in messages.

/// A span, or a moment since 1970-01-01 UTC, in microseconds.
pub type Micros = i64;

pub const MILLISECOND: Micros = 1_000;
pub const SECOND: Micros = 1_000 * MILLISECOND;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

pub fn show_moment(moment: Micros) -> String {
    match jiff::Timestamp::from_microsecond(moment) {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M:%S%.3f+00").to_string(),
        Err(_) if moment < 0 => "a time before the year -9999".to_owned(),
        Err(_) => "a time beyond the year 9999".to_owned(),
    }
}

pub fn show_span(span: Micros) -> String {
    match span {
        ..SECOND => format!("{} ms", span / MILLISECOND),
        SECOND..DAY => format!("{:.1} s", span as f64 / SECOND as f64),
        DAY.. => format!("{:.1} days", span as f64 / DAY as f64),
    }
}
