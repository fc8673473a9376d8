//! A layout says how a snowflake divides its 63 bits.

mod bits;
mod epoch;
mod make;
mod spelling;
#[cfg(test)]
mod tests;

pub use bits::{Fields, Layout, Tick};
