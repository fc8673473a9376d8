//! The command line, which the Makefile builds from `BENCH`, `SCALE` and `RECORD`.

use std::ffi::OsString;

use crate::Result;
use crate::measure::Scale;
use crate::sections::{ALL, Section};

pub struct Options {
    /// In the order of [`ALL`].
    pub sections: Vec<&'static Section>,
    pub scale: Scale,
    pub record: bool,
}

impl Options {
    /// `[--record] [--scale FRACTION] [SECTION...]`
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut arguments = pico_args::Arguments::from_vec(arguments);
        let record = arguments.contains("--record");
        let scale = arguments.opt_value_from_str("--scale")?;
        let words = arguments.finish().join(",".as_ref());
        let words = words.to_string_lossy();
        let names: Vec<_> = words.split(',').filter(|name| !name.is_empty()).collect();

        let known: Vec<_> = ALL.iter().map(|section| section.name).collect();
        if let Some(name) = names.iter().find(|name| !known.contains(name)) {
            let known = known.join(", ");
            return Err(format!("there is no section {name:?}; BENCH takes {known}").into());
        }
        let chosen = |section: &&Section| names.is_empty() || names.contains(&section.name);
        Ok(Self {
            sections: ALL.iter().filter(chosen).collect(),
            scale: scale.unwrap_or(Scale::FULL),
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
    fn sections_run_in_their_own_order_however_they_are_listed() {
        let sections = parse("memory,tags calls").unwrap().sections;
        let names: Vec<_> = sections.iter().map(|section| section.name).collect();
        assert_eq!(names, ["calls", "tags", "memory"]);
    }

    #[test]
    fn no_arguments_run_everything_and_record_nothing() {
        let options = parse("").unwrap();
        assert_eq!(options.sections.len(), ALL.len());
        assert!(options.scale == Scale::FULL && !options.record);
    }

    #[test]
    fn an_unknown_section_or_a_bad_scale_is_refused() {
        for line in ["call", "--scale 0", "--scale 2", "--scale NaN", "--scale"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
