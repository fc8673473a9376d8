//! What all clients have received, checked as it arrives.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use parking_lot::{Mutex, MutexGuard};
use support::postgres;

use crate::ledger::Ledger;
use crate::report::{FAILED_CALLS, NUMBERS, OUT_OF_ORDER, REPEATS, Report, SNOWFLAKES};
use crate::task::{Kind, Space, Task, sqlstate};

#[derive(Default)]
pub struct Findings {
    pub report: Report,
    /// What went wrong, each with the details of its first time.
    pub failures: BTreeMap<String, String>,
    ledgers: BTreeMap<Space, Ledger>,
    /// How many more numbers of tags may be asked for.
    allowance: u64,
}

pub fn findings() -> MutexGuard<'static, Findings> {
    static FINDINGS: LazyLock<Mutex<Findings>> = LazyLock::new(Mutex::default);
    FINDINGS.lock()
}

impl Findings {
    /// Whether this batch may be drawn. Each snowflake that was received allows two numbers of
    /// tags, so at least a third of all IDs are snowflakes at every moment.
    pub fn admit(&mut self, kind: Kind, count: u64) -> bool {
        let cost = if kind.is_snowflake() { 0 } else { count };
        let left = self.allowance.checked_sub(cost);
        left.map(|left| self.allowance = left).is_some()
    }

    pub fn receive(&mut self, task: &Task, ids: &[i64], out_of_order: u64) {
        let (kind, space, count) = (task.kind, task.space(), ids.len() as u64);
        if kind.is_snowflake() {
            self.allowance += 2 * count;
            self.report.add(SNOWFLAKES, kind, count);
        } else {
            self.report.add(NUMBERS, kind, count);
        }
        if let (repeats, Some(lowest)) = self.ledgers.entry(space).or_default().record(ids) {
            self.report.add(REPEATS, kind, repeats);
            self.fail_task(task, "an ID came twice", lowest);
        }
        if kind == Kind::InheritedSnowflake {
            self.fail_task(task, "a copy used its source's worker ID", ids[0]);
        }
        if out_of_order > 0 {
            self.report.add(OUT_OF_ORDER, kind, out_of_order);
            self.fail_task(task, "a client's IDs did not ascend", ids[0]);
        }
    }

    pub fn note_error(&mut self, task: &Task, error: &postgres::Error) {
        let sqlstate = sqlstate(error);
        self.report.add(FAILED_CALLS, sqlstate, 1);
        if let Some(error) = error.as_db_error()
            && !task.kind.may_fail_with(sqlstate)
        {
            self.fail_task(task, &format!("no fault explains {sqlstate}"), error);
        }
    }

    fn fail_task(&mut self, task: &Task, what: &str, details: impl ToString) {
        let what = format!("{:?} at site {}: {what}", task.kind, task.site);
        self.fail(what, details);
    }

    pub fn fail(&mut self, what: impl Into<String>, details: impl ToString) {
        self.failures
            .entry(what.into())
            .or_insert(details.to_string());
    }
}

#[test]
fn tags_get_two_numbers_for_each_snowflake() {
    let task = Task {
        kind: Kind::FixedSnowflake,
        site: 1,
        database: "postgres",
        address: Default::default(),
    };
    let mut findings = Findings::default();
    assert!(!findings.admit(Kind::LocalTag, 1) && findings.admit(task.kind, 3));
    findings.receive(&task, &[1, 2, 3], 0);
    assert!(findings.admit(Kind::LocalTag, 4) && findings.admit(Kind::GlobalTag, 2));
    assert!(!findings.admit(Kind::LocalTag, 1));
}

#[test]
fn snowflakes_are_compared_across_sites_and_local_tags_within_one() {
    let mut findings = Findings::default();
    for (kind, site, repeats) in [
        (Kind::LocalTag, 0, 0),
        (Kind::LocalTag, 1, 0),
        (Kind::GlobalTag, 0, 0),
        (Kind::FixedSnowflake, 1, 0),
        (Kind::LeasedSnowflake, 2, 1),
        (Kind::GlobalTag, 1, 2),
        (Kind::LocalTag, 1, 3),
    ] {
        let task = Task {
            kind,
            site,
            database: "postgres",
            address: Default::default(),
        };
        findings.receive(&task, &[7], 0);
        assert_eq!(findings.report.total(REPEATS), repeats);
        assert_eq!(findings.failures.len() as u64, repeats);
    }
}
