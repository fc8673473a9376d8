//! Telling a copy of a server from the server itself, and which worker IDs came with the copy.
//!
//! A file in the data directory names its *home*, and the worker IDs that have been used there. A
//! server that finds another home in it is a copy, unless it was promoted.

use crate::error::{Code, Result};
use crate::workers::WorkerSet;

pub const HOME_FILE: &str = "distid.home";

/// A data directory, and its timeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Home {
    pub inode: u64,
    /// When the directory was made, in nanoseconds; 0 if the file system does not tell.
    pub born: u128,
    pub timeline: u32,
}

impl Home {
    /// The inode is the last resort: new volumes give out the same ones, and some file systems
    /// give out others at each mount.
    fn has_directory_of(&self, other: &Self) -> bool {
        match self.born.min(other.born) {
            0 => self.inode == other.inode,
            _ => self.born == other.born,
        }
    }
}

/// Whether `timeline` began with this server's promotion, going by its history file and by the
/// label of the base backup that the server came from. A file that is missing counts as empty.
pub fn began_with_promotion(timeline: u32, history: &str, backup_label: &str) -> bool {
    let came_with_backup = backup_label
        .lines()
        .any(|line| line == format!("START TIMELINE: {timeline}"));
    let last_switch = history.trim_end().lines().next_back();
    !came_with_backup
        && last_switch.is_none_or(|line| line.ends_with("\tno recovery target specified"))
}

/// What the file holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    home: Home,
    /// The worker IDs that this server and its forerunners had when they issued.
    used: WorkerSet,
    /// Those of them that came with a copy, and so belong to its source.
    inherited: WorkerSet,
}

impl Record {
    pub fn new(home: Home) -> Self {
        Self {
            home,
            used: WorkerSet::default(),
            inherited: WorkerSet::default(),
        }
    }

    /// The record of a server that finds this one `here`.
    pub fn found_at(mut self, here: Home, was_promoted: impl FnOnce() -> bool) -> Self {
        let same_timeline = here.timeline == self.home.timeline;
        if !same_timeline && was_promoted() {
            // The file is not replicated, so the primary may have been accepted since.
            // And a failover must need no person.
            self.accept();
        } else if !same_timeline || !here.has_directory_of(&self.home) {
            self.inherited = self.used.clone();
        }
        Self { home: here, ..self }
    }

    pub fn accept(&mut self) {
        self.inherited = WorkerSet::default();
    }

    pub fn note(&mut self, workers: &WorkerSet) {
        let runs = self.used.runs().iter().chain(workers.runs());
        self.used = runs.copied().collect();
    }

    /// Those of `workers` that belong to the source.
    pub fn inherited_of(&self, workers: &WorkerSet) -> WorkerSet {
        let runs = workers.runs().iter();
        runs.flat_map(|&run| self.inherited.within(run)).collect()
    }

    pub fn encode(&self) -> String {
        let Self {
            home,
            used,
            inherited,
        } = self;
        let (inode, born, timeline) = (home.inode, home.born, home.timeline);
        format!("distid 1 {inode} {born} {timeline} used={used} inherited={inherited}\n")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let parse = || {
            let line = str::from_utf8(bytes).ok()?.strip_suffix('\n')?;
            let ["distid", "1", inode, born, timeline, used, inherited] =
                line.split(' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            Some(Self {
                home: Home {
                    inode: inode.parse().ok()?,
                    born: born.parse().ok()?,
                    timeline: timeline.parse().ok()?,
                },
                used: WorkerSet::stored(used.strip_prefix("used=")?)?,
                inherited: WorkerSet::stored(inherited.strip_prefix("inherited=")?)?,
            })
        };
        parse().ok_or_else(|| {
            Code::File.error(
                format!("file \"{HOME_FILE}\" in the data directory is damaged"),
                "It should tell whether this server is a copy of another.",
                "Make sure that no other server has this one's worker ID or shard IDs. Then, as \
                 a superuser, run: SELECT snowflake_accept_copy();",
            )
        })
    }
}

/// Refuses worker IDs that belong to the source, if there are any.
pub fn refuse_inherited(workers: &WorkerSet) -> Result<()> {
    let subject = match workers.runs() {
        [] => return Ok(()),
        [run] if run.first == run.last => "worker ID",
        _ => "worker IDs",
    };
    Err(Code::NotReady.error(
        format!("{subject} {workers} came with a copy of another server"),
        "This server was started from a backup or from copied files. Its source may be making \
         the same snowflakes.",
        "If the source still runs, set a distid.worker_id that no other server has, take the \
         source's IDs out of distid.shard_ids, also for databases and roles, and reload. Give each \
         tag its own series too. If the source is gone, or has given up \
         all the IDs that are set here, as a superuser run: SELECT snowflake_accept_copy();",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = "distid 1 12 1767225600000000000 3 used=7-8,100-163 inherited=7\n";

    fn refused_at(inode: u64, born: u128) -> String {
        let here = Home {
            inode,
            born,
            timeline: 3,
        };
        let record = Record::decode(STORED.as_bytes()).unwrap();
        let record = record.found_at(here, || unreachable!());
        (record.inherited_of(&WorkerSet::stored("7-9,163-164").unwrap())).to_string()
    }

    #[test]
    fn the_stored_format_stays_readable_and_any_cut_is_noticed() {
        assert_eq!(Record::decode(STORED.as_bytes()).unwrap().encode(), STORED);
        for at in 0..STORED.len() {
            assert!(Record::decode(&STORED.as_bytes()[..at]).is_err());
        }
    }

    #[test]
    fn a_directory_is_known_by_its_birth_and_else_by_its_inode() {
        assert_eq!(refused_at(99, 1_767_225_600_000_000_000), "7");
        assert_eq!(refused_at(12, 1_767_225_600_000_000_001), "7-8,163");
        assert_eq!(refused_at(12, 0), "7");
        assert_eq!(refused_at(99, 0), "7-8,163");
    }

    #[test]
    fn only_the_last_switch_of_timelines_counts() {
        let promotion = "1\t0/3000000\tno recovery target specified\n";
        let target = "2\t0/4000000\tbefore 2026-01-01 00:00:00+00\n\n";
        assert!(!began_with_promotion(3, &[promotion, target].concat(), ""));
        assert!(began_with_promotion(3, &[target, promotion].concat(), ""));
        assert!(began_with_promotion(3, "", "START TIMELINE: 2\n"));
    }
}
