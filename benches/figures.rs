//! How figures are written.

use thousands::Separable;

/// With commas between the thousands.
pub fn number(value: f64, decimals: usize) -> String {
    format!("{value:.decimals$}").separate_with_commas()
}

pub fn count(value: usize) -> String {
    value.separate_with_commas()
}

pub fn code(text: &str) -> String {
    format!("`{text}`")
}
