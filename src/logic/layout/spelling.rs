//! Layouts as text: the presets, reading, and writing. No setting has a say in any of it.

use std::fmt;

use super::bits::Layout;
use super::epoch;
use crate::error::{Code, Result, quoted};

const fn preset(epoch_ms: i64, tick_ms: i64, bits: [u32; 4], worker_last: bool) -> Layout {
    let [time, worker, sequence, datacenter] = bits;
    Layout {
        epoch_ms,
        tick_ms,
        time,
        worker,
        sequence,
        datacenter,
        worker_last,
    }
}

const DEFAULT: Layout = preset(1_735_689_600_000, 1, [41, 10, 12, 5], false);

/// Names end up in index definitions and dumps, so a preset never changes. Time bits are those
/// that fit a non-negative bigint, which is one fewer than Discord, Instagram and Mastodon state.
const PRESETS: [(&str, Layout); 11] = [
    ("default", DEFAULT),
    ("js53", preset(1_735_689_600_000, 1, [41, 4, 8, 0], false)),
    (
        "twitter",
        preset(1_288_834_974_657, 1, [41, 10, 12, 5], false),
    ),
    ("leaf", preset(1_288_834_974_657, 1, [41, 10, 12, 0], false)),
    (
        "discord",
        preset(1_420_070_400_000, 1, [41, 10, 12, 5], false),
    ),
    (
        "instagram",
        preset(1_314_220_021_721, 1, [40, 13, 10, 0], false),
    ),
    (
        "sonyflake",
        preset(1_409_529_600_000, 10, [39, 16, 8, 0], true),
    ),
    (
        "sonyflake2",
        preset(1_735_689_600_000, 10, [39, 16, 8, 0], true),
    ),
    (
        "baidu",
        preset(1_463_673_600_000, 1000, [28, 22, 13, 0], false),
    ),
    ("mastodon", preset(0, 1, [47, 0, 16, 0], false)),
    (
        "pgedge",
        preset(1_672_531_200_000, 1, [41, 10, 12, 0], false),
    ),
];

/// Why a text is no layout.
type Parsed<T> = std::result::Result<T, String>;

type EpochCheck = fn(i64) -> std::result::Result<(), &'static str>;

impl Layout {
    /// A layout that has the worker IDs of every other.
    pub fn with_most_workers() -> Result<Self> {
        Self::parse("time=33 worker=30 sequence=0 datacenter=15")
    }

    pub const MAX_TEXT_BYTES: usize = 256;

    pub fn presets() -> [Self; PRESETS.len()] {
        PRESETS.map(|(_, layout)| layout)
    }

    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, epoch::check_number)
    }

    /// Takes any number for the epoch, since a database may have stored a mistaken one.
    pub fn parse_leniently(text: &str) -> Result<Self> {
        Self::parse_with(text, |_| Ok(())).or_else(|_| Self::parse(text))
    }

    fn parse_with(text: &str, check: EpochCheck) -> Result<Self> {
        read(text, check).map_err(|flaw| {
            Code::BadArgument.error(
                format!("invalid snowflake layout {}", quoted(text)),
                flaw,
                "Give a preset, key=value pairs, or both, as in \"default epoch=2024-01-01\". \
                 The keys are epoch, tick, time, worker, sequence, datacenter and worker_last.",
            )
        })
    }
}

fn read(text: &str, check: EpochCheck) -> Parsed<Layout> {
    if text.len() > Layout::MAX_TEXT_BYTES {
        return Err(format!(
            "A layout has at most {} bytes.",
            Layout::MAX_TEXT_BYTES
        ));
    }
    let spaced = text
        .to_ascii_lowercase()
        .replace([',', '\'', '"', '‘', '’', '“', '”'], " ")
        .replace('=', " = ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    if words.is_empty() {
        return Err("The layout is empty.".to_owned());
    }

    // A value may hold spaces, so it runs up to the word before the next equals sign.
    let keys: Vec<usize> = (1..words.len())
        .filter(|&at| words[at] == "=")
        .map(|at| at - 1)
        .collect();
    let name = words[..keys.first().copied().unwrap_or(words.len())].join(" ");
    let mut layout = if name.is_empty() {
        DEFAULT
    } else {
        named(&name)?
    };
    let mut given = Vec::new();
    for (n, &at) in keys.iter().enumerate() {
        let end = keys.get(n + 1).copied().unwrap_or(words.len());
        let (key, value) = (
            words[at],
            words.get(at + 2..end).unwrap_or_default().join(" "),
        );
        if given.contains(&key) {
            return Err(format!("The key {} is given twice.", quoted(key)));
        }
        given.push(key);
        set(&mut layout, key, &value, check)?;
    }

    // A worker field of one's own inherits only a named preset's split, and only if that fits.
    let inherits = !name.is_empty() && layout.datacenter < layout.worker;
    if given.contains(&"worker") && !given.contains(&"datacenter") && !inherits {
        layout.datacenter = 0;
    }
    layout.flaw().map_or(Ok(layout), Err)
}

fn named(name: &str) -> Parsed<Layout> {
    let found = PRESETS.iter().find(|(known, _)| *known == name);
    found.map(|&(_, layout)| layout).ok_or_else(|| {
        let names = PRESETS.map(|(known, _)| known).join(", ");
        format!(
            "{} is neither a key=value pair nor one of the presets {names}.",
            quoted(name)
        )
    })
}

fn set(layout: &mut Layout, key: &str, value: &str, check: EpochCheck) -> Parsed<()> {
    let unlike = |wanted: &str| format!("The value {} of {key} is not {wanted}.", quoted(value));
    let bits = || value.parse::<u32>().map_err(|_| unlike("a number of bits"));
    match key {
        "epoch" => {
            layout.epoch_ms = match value.parse() {
                Ok(number) => check(number).map(|()| number),
                Err(_) => epoch::from_date(value),
            }
            .map_err(unlike)?
        }
        "tick" => {
            layout.tick_ms = match value.replace(' ', "").as_str() {
                "1ms" => 1,
                "10ms" => 10,
                "100ms" => 100,
                "1s" | "1000ms" => 1000,
                _ => return Err(unlike("one of 1ms, 10ms, 100ms and 1s")),
            }
        }
        "time" => layout.time = bits()?,
        "worker" => layout.worker = bits()?,
        "sequence" => layout.sequence = bits()?,
        "datacenter" => layout.datacenter = bits()?,
        "worker_last" => layout.worker_last = value.parse().map_err(|_| unlike("true or false"))?,
        _ => return Err(format!("The key {} is unknown.", quoted(key))),
    }
    Ok(())
}

/// The preset's name, or else every key. Parsing it gives the layout back.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((name, _)) = PRESETS.iter().find(|(_, layout)| layout == self) {
            return f.write_str(name);
        }
        let epoch = jiff::Timestamp::from_millisecond(self.epoch_ms).unwrap_or_default();
        match self.tick_ms {
            1000 => write!(f, "epoch={epoch} tick=1s")?,
            tick => write!(f, "epoch={epoch} tick={tick}ms")?,
        }
        let &Self {
            time,
            worker,
            sequence,
            datacenter,
            worker_last,
            ..
        } = self;
        write!(f, " time={time} worker={worker} sequence={sequence}")?;
        write!(f, " datacenter={datacenter} worker_last={worker_last}")
    }
}
