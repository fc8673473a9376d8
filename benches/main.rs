//! Times distid beside PostgreSQL's own generators. docs/performance.md describes the method.
//!
//! Markdown goes to the standard output, a section at a time. A missed target is a result, not a
//! failure: it does not change the exit status.

mod chart;
mod keys;
mod measure;
mod options;
mod record;
mod report;
mod sections;
mod server;

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use options::Options;
use record::Page;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let options = Options::parse(env::args_os().skip(1).collect())?;
    let setting = server::describe(options.scale);
    let open = || Page::open(&setting, &options.sections);
    let mut page = options.record.then(open).transpose()?;
    println!("{setting}");

    for section in &options.sections {
        println!("## {}\n", section.title);
        let began = Instant::now();
        let report = (section.run)(options.scale);
        println!("{}", report.markdown);
        let chart = report.panels.as_deref().map(chart::draw).transpose()?;
        if let Some(page) = &mut page {
            page.put(section.name, &report.markdown, chart);
        } else if let Some(chart) = chart {
            let path = env::current_exe()?.with_file_name(record::CHART);
            fs::write(&path, chart)?;
            eprintln!("==> The chart is {}", path.display());
        }
        eprintln!("==> {} took {:.0?}\n", section.name, began.elapsed());
    }

    if let Some(page) = page {
        eprintln!("==> Recorded in {}", page.save()?.display());
    }
    Ok(())
}
