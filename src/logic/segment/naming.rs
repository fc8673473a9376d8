//! The error for a tag that does not exist.

use crate::error::{Code, Error, quoted};

pub fn unknown_tag(tag: &str, known: &[String]) -> Box<Error> {
    let folded = tag.trim().to_lowercase();
    let tolerance = (folded.chars().count() / 3).min(3);
    let distances = known.iter().map(|name| {
        (
            strsim::osa_distance(&folded, &name.trim().to_lowercase()),
            name,
        )
    });
    let hint = match distances
        .min()
        .filter(|&(distance, _)| distance <= tolerance)
    {
        Some((_, name)) => format!("Perhaps you meant the tag {}.", quoted(name)),
        None => "Create it with segment_create().".to_owned(),
    };
    Code::Undefined.error(
        format!("tag {} does not exist", quoted(tag)),
        "Tags belong to one database, and letter case and spaces count.",
        hint,
    )
}
