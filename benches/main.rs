//! Times distid beside PostgreSQL's own generators. README.md describes the method.
//!
//! Markdown goes to the standard output, a section at a time.

mod chart;
mod figures;
mod headlines;
mod keys;
mod machine;
mod measure;
mod options;
mod page;
mod pgbench;
mod record;
mod section;
mod sections;
mod setup;

use std::time::Instant;
use std::{env, fs};

use options::Options;

fn main() -> anyhow::Result<()> {
    let options = Options::parse(env::args_os().skip(1).collect())?;
    let machine = machine::describe(options.setup);

    for section in options.sections {
        println!("## {}\n", section.title);
        let began = Instant::now();
        let report = (section.run)(options.setup);
        let markdown = format!("{}\n{machine}\n", report.markdown);
        println!("{markdown}");
        let chart = report.panels.as_deref().map(chart::draw).transpose()?;
        if options.record {
            record::save(section, &markdown, chart)?;
        } else if let Some(chart) = chart {
            let path = env::current_exe()?.with_file_name(record::CHART);
            fs::write(&path, chart)?;
            eprintln!("==> The chart is {}", path.display());
        }
        eprintln!("==> {} took {:.0?}\n", section.name, began.elapsed());
    }
    if options.record {
        record::sum_up()?;
    }
    Ok(())
}
