//! What a section hands back, and how figures and targets are written.

use tabled::builder::Builder;
use tabled::settings::Style;
use thousands::Separable;

use crate::chart::Panel;

pub struct Report {
    pub markdown: String,
    /// What to draw, for the one section that has a chart.
    pub panels: Option<Vec<Panel>>,
}

impl Report {
    /// A sentence that gives the sizes that were run, and a table.
    pub fn new<const N: usize>(
        caption: &str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let mut table = Builder::new();
        table.push_record(header);
        rows.into_iter().for_each(|row| table.push_record(row));
        Self {
            markdown: format!("{caption}\n\n{}\n", table.build().with(Style::markdown())),
            panels: None,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
    Between(f64, f64),
}

impl Target {
    /// Such as `at most 0.33: met`.
    pub fn verdict(self, value: f64) -> String {
        let (target, met) = match self {
            Self::AtMost(limit) => (format!("at most {limit}"), value <= limit),
            Self::AtLeast(limit) => (format!("at least {limit}"), value >= limit),
            Self::Under(limit) => (format!("under {limit}"), value < limit),
            Self::Between(low, high) => (format!("{low} to {high}"), (low..=high).contains(&value)),
        };
        format!("{target}: {}", if met { "met" } else { "**MISSED**" })
    }
}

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

#[cfg(test)]
mod tests {
    use super::Target::*;

    #[test]
    fn a_figure_on_the_wrong_side_of_its_target_is_a_miss() {
        for (target, met, missed) in [
            (AtMost(0.33), 0.33, 0.331),
            (AtLeast(0.97), 0.97, 0.969),
            (Under(5.0), 4.9, 5.0),
            (Between(0.98, 1.02), 0.98, 0.979),
            (Between(0.98, 1.02), 1.02, 1.021),
        ] {
            assert!(target.verdict(met).ends_with(": met"));
            assert!(target.verdict(missed).contains("MISSED"));
            assert!(target.verdict(f64::NAN).contains("MISSED"));
        }
    }
}
