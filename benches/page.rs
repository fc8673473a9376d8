//! A Markdown page whose figures stand between marker comments.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// What precedes the version in the line that ends a table. `machine.rs` writes it.
const VERSION: &str = "; PostgreSQL ";

pub struct Page {
    path: PathBuf,
    pub text: String,
}

impl Page {
    pub fn read(name: &str) -> Result<Self> {
        let path = support::repository().join(name);
        let text = fs::read_to_string(&path).with_context(|| name.to_owned())?;
        Ok(Self { path, text })
    }

    pub fn write(&self) -> Result<()> {
        Ok(fs::write(&self.path, &self.text)?)
    }

    fn span(&self, name: &str) -> Result<Range<usize>> {
        let find = |marker: &str| {
            let found = self.text.find(marker);
            found.with_context(|| format!("{} lacks the line {marker}", self.path.display()))
        };
        let [opening, closing] = markers(name);
        Ok(find(&opening)? + opening.len()..find(&closing)?)
    }

    /// Replaces all that stands between the markers of `name`.
    pub fn put(&mut self, name: &str, markdown: &str) -> Result<()> {
        let between = format!("\n\n{}\n\n", markdown.trim());
        self.text.replace_range(self.span(name)?, &between);
        Ok(())
    }

    /// A section's tables, newest PostgreSQL first. Each runs from its caption to its machine's line.
    pub fn tables(&self, name: &str) -> Result<Vec<String>> {
        let lines: Vec<_> = self.text[self.span(name)?].trim().lines().collect();
        let tables = lines.split_inclusive(|line| line.contains(VERSION));
        Ok(tables.map(|lines| lines.join("\n").trim().into()).collect())
    }

    /// Replaces a section's table of the same major version. A new section goes at the page's end.
    pub fn put_table(&mut self, name: &str, title: &str, table: &str) -> Result<()> {
        let [opening, closing] = markers(name);
        if !self.text.contains(&opening) {
            self.text += &format!("\n## {title}\n\n{opening}\n{closing}\n");
        }
        let mut tables = self.tables(name)?;
        tables.retain(|other| major(other) != major(table));
        tables.push(table.trim().into());
        tables.sort_by_key(|table| std::cmp::Reverse(major(table)));
        self.put(name, &tables.join("\n\n"))
    }
}

fn markers(name: &str) -> [String; 2] {
    ["bench", "end of bench"].map(|kind| format!("<!-- {kind}: {name} -->"))
}

fn major(table: &str) -> Option<u32> {
    let (_, version) = table.rsplit_once(VERSION)?;
    let (major, _) = version.split_once(|c: char| !c.is_ascii_digit())?;
    major.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(text: &str) -> Page {
        Page {
            path: "page.md".into(),
            text: text.into(),
        }
    }

    #[test]
    fn a_section_is_added_once_and_keeps_the_last_table_of_each_major_version() {
        let table =
            |version| format!("Caption.\n\n| a |\n\n*CPU; PostgreSQL {version}, distid.*\n");
        let mut page = page("a\n");
        page.put_table("x", "X", &table("18.1")).unwrap();
        page.text += "b\n";
        for version in ["15.2", "19beta2", "18.6"] {
            page.put_table("x", "X", &table(version)).unwrap();
        }
        let tables = ["19beta2", "18.6", "15.2"].map(table).join("\n");
        assert_eq!(
            page.text,
            format!("a\n\n## X\n\n<!-- bench: x -->\n\n{tables}\n<!-- end of bench: x -->\nb\n")
        );
    }

    #[test]
    fn a_section_without_its_closing_marker_is_refused() {
        let mut page = page("<!-- bench: x -->\nprose");
        assert!(page.put_table("x", "X", "new").is_err());
    }
}
