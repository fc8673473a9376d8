//! Writes the tables into README.md, and the chart and the headlines into docs.

use std::fs;

use anyhow::Result;

use crate::headlines;
use crate::page::Page;
use crate::section::Section;

pub const CHART: &str = "performance.svg";
const TABLES: &str = "benches/README.md";
const SUMMARY: &str = "docs/performance.md";

pub fn save(section: &Section, table: &str, chart: Option<String>) -> Result<()> {
    let mut page = Page::read(TABLES)?;
    page.put_table(section.name, section.title, table)?;
    let is_newest = page.tables(section.name)?[0] == table.trim();
    if let Some(chart) = chart.filter(|_| is_newest) {
        fs::write(support::repository().join("docs").join(CHART), chart)?;
    }
    page.write()
}

pub fn sum_up() -> Result<()> {
    summary()?.write()
}

fn summary() -> Result<Page> {
    let mut page = Page::read(SUMMARY)?;
    page.put("headlines", &headlines::of(&Page::read(TABLES)?)?)?;
    Ok(page)
}

#[test]
fn the_headlines_are_those_of_the_recorded_tables() {
    let (written, due) = (Page::read(SUMMARY).unwrap().text, summary().unwrap().text);
    assert!(written == due, "{SUMMARY} should read:\n{due}");
}
