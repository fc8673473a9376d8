//! Rewrites the figures of docs/performance.md, which stand between marker comments.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use crate::Result;
use crate::sections::{ALL, Section};

pub const CHART: &str = "performance.svg";
const PAGE: &str = "performance.md";
const SETTING: &str = "setting";

/// New figures, kept in memory so that a run that fails leaves the files as they were.
pub struct Page {
    /// The name and the Markdown of each block.
    blocks: Vec<(&'static str, String)>,
    chart: Option<String>,
}

impl Page {
    /// Fails now, before anything is measured, if the page cannot take these sections.
    pub fn open(setting: &str, sections: &[&Section]) -> Result<Self> {
        let text = read()?;
        for section in sections {
            block(&text, section.name)?;
        }
        let recorded = text[block(&text, SETTING)?].trim();
        if sections.len() < ALL.len() && !recorded.is_empty() && recorded != setting.trim() {
            return Err(format!(
                "the other figures of docs/{PAGE} come from\n\n{recorded}\n\n\
                 and this run has\n\n{setting}\nRecord every section: leave out BENCH."
            )
            .into());
        }
        Ok(Self {
            blocks: vec![(SETTING, setting.into())],
            chart: None,
        })
    }

    pub fn put(&mut self, name: &'static str, markdown: &str, chart: Option<String>) {
        let mut markdown = markdown.to_owned();
        if chart.is_some() {
            markdown += &format!("\n![The times of the table above, as bars]({CHART})\n");
            self.chart = chart;
        }
        self.blocks.push((name, markdown));
    }

    /// Reads the page again, so that prose which was edited during the run is kept.
    pub fn save(self) -> Result<PathBuf> {
        let mut text = read()?;
        for (name, markdown) in &self.blocks {
            replace(&mut text, name, markdown)?;
        }
        if let Some(chart) = self.chart {
            fs::write(in_docs(CHART), chart)?;
        }
        fs::write(in_docs(PAGE), text)?;
        Ok(in_docs(PAGE))
    }
}

fn in_docs(file: &str) -> PathBuf {
    support::repository().join("docs").join(file)
}

fn read() -> Result<String> {
    Ok(fs::read_to_string(in_docs(PAGE)).map_err(|error| format!("docs/{PAGE}: {error}"))?)
}

/// What lies between a block's two markers.
fn block(text: &str, name: &str) -> Result<Range<usize>> {
    let opening = format!("<!-- bench: {name} -->");
    let closing = format!("<!-- end of bench: {name} -->");
    let start = text.find(&opening).map(|at| at + opening.len());
    start
        .and_then(|start| Some(start..start + text[start..].find(&closing)?))
        .ok_or_else(|| format!("docs/{PAGE} needs the lines {opening} and {closing}").into())
}

fn replace(text: &mut String, name: &str, markdown: &str) -> Result<()> {
    text.replace_range(block(text, name)?, &format!("\n\n{markdown}\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recording_changes_only_what_is_between_the_markers() {
        let page = |figures| format!("a\n<!-- bench: x -->{figures}<!-- end of bench: x -->\nb\n");
        let mut text = page("\nold\n");
        replace(&mut text, "x", "new\n").unwrap();
        assert_eq!(text, page("\n\nnew\n\n"));
        assert!(replace(&mut text, "y", "new\n").is_err());
    }

    #[test]
    fn the_page_has_a_place_for_every_section() {
        Page::open("any", &ALL.iter().collect::<Vec<_>>()).unwrap();
    }
}
