//! Rewrites a section's figures in docs/performance.md, where they stand between marker comments.

use std::fs;

use anyhow::{Context, Result};

use crate::section::Section;

pub const CHART: &str = "performance.svg";

pub fn save(section: &Section, mut markdown: String, chart: Option<String>) -> Result<()> {
    let docs = support::repository().join("docs");
    if let Some(chart) = chart {
        markdown += &format!("\n![The times of the table above, as bars]({CHART})\n");
        fs::write(docs.join(CHART), chart)?;
    }
    let path = docs.join("performance.md");
    let mut page = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    put(&mut page, section.name, section.title, &markdown)?;
    Ok(fs::write(path, page)?)
}

/// A section that the page lacks goes at its end.
fn put(page: &mut String, name: &str, title: &str, markdown: &str) -> Result<()> {
    let opening = format!("<!-- bench: {name} -->");
    let closing = format!("<!-- end of bench: {name} -->");
    let Some(start) = page.find(&opening).map(|at| at + opening.len()) else {
        *page += &format!("\n## {title}\n\n{opening}\n\n{markdown}\n{closing}\n");
        return Ok(());
    };
    let length = page[start..].find(&closing);
    let length = length.with_context(|| format!("the page lacks the line {closing}"))?;
    page.replace_range(start..start + length, &format!("\n\n{markdown}\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recording_adds_a_section_once_and_then_changes_only_its_figures() {
        let expected = |figures| {
            format!("a\n\n## X\n\n<!-- bench: x -->\n\n{figures}\n\n<!-- end of bench: x -->\nb\n")
        };
        let mut page = "a\n".to_owned();
        put(&mut page, "x", "X", "old\n").unwrap();
        page += "b\n";
        assert_eq!(page, expected("old"));
        put(&mut page, "x", "X", "new\n").unwrap();
        assert_eq!(page, expected("new"));
    }

    #[test]
    fn a_section_without_its_closing_marker_is_refused() {
        assert!(put(&mut "<!-- bench: x -->\nprose".into(), "x", "X", "new").is_err());
    }
}
