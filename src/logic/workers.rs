//! Worker IDs as the settings spell them.

use std::fmt;

use crate::error::{Code, Error, Result, quoted};
use crate::layout::Layout;

/// The most worker IDs that `distid.shard_ids` may name, since a coordinator hears of each.
pub const MAX_SHARD_IDS: u64 = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    Fixed(u32),
    Leased,
}

impl Worker {
    pub fn fixed(self) -> Option<u32> {
        match self {
            Self::Fixed(id) => Some(id),
            Self::Leased => None,
        }
    }

    /// Reads `distid.worker_id`; `None` if that is empty.
    pub fn parse(
        text: &str,
        layout: &Layout,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        let worker = match text.split_once(':') {
            None if text.eq_ignore_ascii_case("auto") => return Ok(Some(Self::Leased)),
            None => checked(number(text).ok_or_else(|| misspelt(text))?, layout)?,
            Some((prefix, name)) if prefix.trim().eq_ignore_ascii_case("env") => {
                from_environment(name.trim(), layout, environment)?
            }
            Some((datacenter, machine)) => {
                let pair = number(datacenter).zip(number(machine));
                joined(pair.ok_or_else(|| misspelt(text))?, layout)?
            }
        };
        Ok(Some(Self::Fixed(worker)))
    }
}

fn number(text: &str) -> Option<i64> {
    text.trim().parse().ok()
}

fn misspelt(text: &str) -> Box<Error> {
    Code::BadArgument.error(
        format!("invalid worker ID {}", quoted(text)),
        "A worker ID is a number, datacenter:machine, env:NAME, auto or citus.",
        "Set distid.worker_id to a value such as 7, '3:7' or 'env:HOSTNAME'.",
    )
}

/// `worker`, if it fits the layout.
pub fn checked(worker: i64, layout: &Layout) -> Result<u32> {
    u32::try_from(worker)
        .ok()
        .filter(|&id| id < layout.workers())
        .ok_or_else(|| {
            let last = layout.workers() - 1;
            Code::BadArgument.error(
                format!("worker ID {worker} is out of range 0 to {last}"),
                format!(
                    "Layout \"{layout}\" has {} worker bits.",
                    layout.widths().worker
                ),
                format!("Choose a worker ID from 0 to {last}, or a layout with more worker bits."),
            )
        })
}

fn joined((datacenter, machine): (i64, i64), layout: &Layout) -> Result<u32> {
    let refuse = |detail: String| {
        Code::BadArgument.error(
            format!("invalid worker ID \"{datacenter}:{machine}\""),
            detail,
            "Choose a pair that fits the layout, or give the worker ID as one number.",
        )
    };
    let Some((last_datacenter, last_machine)) = layout.split(layout.workers() - 1) else {
        return Err(refuse(format!(
            "Layout \"{layout}\" has no datacenter bits."
        )));
    };
    let fits = |value: i64, last: u32| u32::try_from(value).ok().filter(|&value| value <= last);
    match (
        fits(datacenter, last_datacenter),
        fits(machine, last_machine),
    ) {
        (Some(datacenter), Some(machine)) => Ok(datacenter * (last_machine + 1) + machine),
        _ => Err(refuse(format!(
            "Layout \"{layout}\" has datacenters 0 to {last_datacenter} and machines 0 to \
             {last_machine}."
        ))),
    }
}

fn from_environment(
    name: &str,
    layout: &Layout,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<u32> {
    if name.is_empty() {
        return Err(misspelt("env:"));
    }
    let value = environment(name).ok_or_else(|| {
        Code::NotReady.error(
            "no worker ID is set",
            format!("The server's environment has no variable {}.", quoted(name)),
            "Start the server with that variable, or change distid.worker_id.",
        )
    })?;
    let ordinal = number(&value).or_else(|| number(value.rsplit_once('-')?.1));
    // Every role sees this error, and the variable may be the wrong one and hold a secret.
    let ordinal = ordinal.ok_or_else(|| {
        Code::BadArgument.error(
            format!("environment variable {} holds no worker ID", quoted(name)),
            "Its value is neither a number nor a name that ends in a hyphen and a number.",
            "Give it a value such as 7 or db-7, and restart the server.",
        )
    })?;
    checked(ordinal, layout)
}

/// The worker IDs from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub first: u32,
    pub last: u32,
}

impl Run {
    pub fn of(worker: u32) -> Self {
        Self {
            first: worker,
            last: worker,
        }
    }

    pub fn contains(&self, worker: u32) -> bool {
        (self.first..=self.last).contains(&worker)
    }
}

/// A set of worker IDs, as ascending runs that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkerSet(Vec<Run>);

impl WorkerSet {
    /// Reads `distid.shard_ids`.
    pub fn shards(text: &str, layout: &Layout) -> Result<Self> {
        let set = Self::parse(text, layout)?;
        let count: u64 = set
            .0
            .iter()
            .map(|run| u64::from(run.last - run.first) + 1)
            .sum();
        if count > MAX_SHARD_IDS {
            return Err(Code::BadArgument.error(
                "too many shard IDs",
                format!("The list names {count} worker IDs; the limit is {MAX_SHARD_IDS}."),
                "List only the shards that live on this server.",
            ));
        }
        Ok(set)
    }

    /// Reads `distid.auto_pool`, where empty means the upper half.
    pub fn pool(text: &str, layout: &Layout) -> Result<Self> {
        let workers = layout.workers();
        match Self::parse(text, layout)? {
            set if set.0.is_empty() && workers > 1 => Ok(Self(vec![Run {
                first: workers / 2,
                last: workers - 1,
            }])),
            set => Ok(set),
        }
    }

    /// Reads a set that was written under any layout.
    pub fn stored(text: &str) -> Option<Self> {
        Self::parse(text, &Layout::with_most_workers().ok()?).ok()
    }

    fn parse(text: &str, layout: &Layout) -> Result<Self> {
        let items = text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty());
        items
            .map(|item| {
                let (first, last) = item.split_once('-').unwrap_or((item, item));
                match (number(first), number(last)) {
                    (Some(first), Some(last)) if first <= last => Ok(Run {
                        first: checked(first, layout)?,
                        last: checked(last, layout)?,
                    }),
                    _ => Err(Code::BadArgument.error(
                        format!("invalid list of worker IDs {}", quoted(text)),
                        format!("{} is neither a number nor a rising range.", quoted(item)),
                        "Separate numbers and ranges with commas, as in '100-163,200'.",
                    )),
                }
            })
            .collect()
    }

    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    pub fn contains(&self, worker: u32) -> bool {
        self.0.iter().any(|run| run.contains(worker))
    }

    /// The parts of this set that lie in `run`.
    pub fn within(&self, run: Run) -> impl Iterator<Item = Run> + '_ {
        let clipped = self.0.iter().map(move |own| Run {
            first: own.first.max(run.first),
            last: own.last.min(run.last),
        });
        clipped.filter(|part| part.first <= part.last)
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|run| run.first..=run.last)
    }
}

impl FromIterator<Run> for WorkerSet {
    fn from_iter<I: IntoIterator<Item = Run>>(runs: I) -> Self {
        let mut runs: Vec<Run> = runs.into_iter().collect();
        runs.sort_unstable();
        runs.dedup_by(|next, kept| {
            let touches = next.first <= kept.last + 1;
            if touches {
                kept.last = kept.last.max(next.last);
            }
            touches
        });
        Self(runs)
    }
}

impl fmt::Display for WorkerSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |&Run { first, last }: &Run| {
            if first == last {
                first.to_string()
            } else {
                format!("{first}-{last}")
            }
        };
        f.write_str(&self.0.iter().map(show).collect::<Vec<_>>().join(","))
    }
}
