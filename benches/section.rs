//! What a section is, how it is registered, and what it hands back.

use tabled::builder::Builder;
use tabled::settings::Style;

use crate::chart::Panel;
use crate::setup::Setup;

pub struct Section {
    /// What `BENCH` and the markers of README.md call it.
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(Setup) -> Report,
}

inventory::collect!(Section);

/// Registers a section: `section!("name", "Title", run);`
macro_rules! section {
    ($name:literal, $title:literal, $run:expr) => {
        inventory::submit!($crate::section::Section {
            name: $name,
            title: $title,
            run: $run
        });
    };
}
pub(crate) use section;

/// In the order of their names.
pub fn all() -> Vec<&'static Section> {
    let mut sections: Vec<_> = inventory::iter::<Section>().collect();
    sections.sort_by_key(|section| section.name);
    sections
}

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
