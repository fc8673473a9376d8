//! The counts of one run, or of several added up.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::fs;
use std::path::Path;

pub const SECONDS: &str = "seconds";
pub const SNOWFLAKES: &str = "snowflakes";
pub const NUMBERS: &str = "numbers";
pub const FAULTS: &str = "faults";
pub const STEPS: &str = "faults with a step back";
pub const WIDENINGS: &str = "in widenings";
pub const FAILED_CALLS: &str = "failed calls";
pub const OUT_OF_ORDER: &str = "out of order";
pub const REPEATS: &str = "repeats";

const TITLES: [&str; 9] = [
    SNOWFLAKES,
    NUMBERS,
    SECONDS,
    FAULTS,
    STEPS,
    WIDENINGS,
    FAILED_CALLS,
    OUT_OF_ORDER,
    REPEATS,
];

/// Counts by title, and under each title by name.
#[derive(Default)]
pub struct Report(BTreeMap<String, BTreeMap<String, u64>>);

impl Report {
    /// A file that is not there yet holds no counts.
    pub fn load(path: &Path) -> Result<Self, Box<dyn Error>> {
        Ok(match path.try_exists()? {
            true => Self(serde_json::from_slice(&fs::read(path)?)?),
            false => Self::default(),
        })
    }

    pub fn save(&self, path: &Path) -> Result<(), Box<dyn Error>> {
        Ok(fs::write(path, serde_json::to_vec_pretty(&self.0)?)?)
    }

    pub fn add(&mut self, title: &str, name: impl Debug, count: u64) {
        let name = format!("{name:?}").replace('"', "");
        let counts = self.0.entry(title.to_owned()).or_default();
        *counts.entry(name).or_default() += count;
    }

    pub fn absorb(&mut self, other: &Self) {
        for title in TITLES {
            for (name, &count) in other.counts(title) {
                self.add(title, name, count);
            }
        }
    }

    pub fn total(&self, title: &str) -> u64 {
        self.counts(title).map(|(_, count)| count).sum()
    }

    pub fn ids(&self) -> u64 {
        self.total(SNOWFLAKES) + self.total(NUMBERS)
    }

    fn counts(&self, title: &str) -> impl Iterator<Item = (&String, &u64)> {
        self.0.get(title).into_iter().flatten()
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let share = 100.0 * self.total(SNOWFLAKES) as f64 / self.ids() as f64;
        writeln!(out, "IDs: {}, {share:.1}% of them snowflakes", self.ids())?;
        for title in TITLES {
            match title {
                // Its counts are of different things.
                WIDENINGS => writeln!(out, "{title}:")?,
                _ => writeln!(out, "{title}: {}", self.total(title))?,
            }
            for (name, count) in self.counts(title) {
                writeln!(out, "  {name:<30}{count:>12}")?;
            }
        }
        Ok(())
    }
}

#[test]
fn parts_add_up_in_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("totals");
    for (title, count) in [(SNOWFLAKES, 1), (NUMBERS, 5), (SNOWFLAKES, 2)] {
        let (mut part, mut totals) = (Report::default(), Report::load(&path).unwrap());
        part.add(title, "a kind", count);
        totals.absorb(&part);
        totals.save(&path).unwrap();
    }
    let text = Report::load(&path).unwrap().to_string();
    let start = "IDs: 8, 37.5% of them snowflakes\nsnowflakes: 3\n  a kind ";
    assert!(text.starts_with(start), "{text}");
}
