//! The command line, which the Makefile builds from `BENCH`, `SCALE`, `SLOW_DISK` and `RECORD`.

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};

use crate::section::{self, Section};
use crate::setup::Setup;

pub struct Options {
    pub sections: Vec<&'static Section>,
    pub setup: Setup,
    pub record: bool,
}

impl Options {
    /// `[--record] [--slow-disk] [--scale FRACTION] [SECTION...]`
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut arguments = pico_args::Arguments::from_vec(arguments);
        let record = arguments.contains("--record");
        let slow_disk = arguments.contains("--slow-disk");
        let scale = arguments.opt_value_from_str("--scale")?.unwrap_or(1.0);
        ensure!(
            scale > 0.0 && scale <= 1.0,
            "SCALE is a number above 0 and at most 1, such as 0.1"
        );
        let words = arguments.finish().join(",".as_ref());
        let words = words.to_string_lossy();
        let names: Vec<_> = words.split(',').filter(|name| !name.is_empty()).collect();

        let mut sections = section::all();
        let known: Vec<_> = sections.iter().map(|section| section.name).collect();
        if let Some(name) = names.iter().find(|name| !known.contains(name)) {
            let known = known.join(", ");
            bail!("there is no section {name:?}; BENCH takes {known}");
        }
        sections.retain(|section| names.is_empty() || names.contains(&section.name));
        Ok(Self {
            sections,
            setup: Setup { scale, slow_disk },
            record,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options> {
        Options::parse(line.split_whitespace().map(OsString::from).collect())
    }

    #[test]
    fn sections_are_listed_with_commas_or_spaces() {
        let sections = parse("memory,tags calls").unwrap().sections;
        let names: Vec<_> = sections.iter().map(|section| section.name).collect();
        assert_eq!(names, ["calls", "memory", "tags"]);
    }

    #[test]
    fn no_arguments_run_everything_and_record_nothing() {
        let options = parse("").unwrap();
        assert_eq!(options.sections.len(), section::all().len());
        assert!(options.setup.scale == 1.0 && !options.setup.slow_disk && !options.record);
    }

    #[test]
    fn an_unknown_section_or_a_bad_scale_is_refused() {
        for line in ["call", "--scale 0", "--scale 2", "--scale NaN", "--scale"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
