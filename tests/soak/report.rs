//! What the clients found, added up and judged.

use std::collections::BTreeMap;
use std::fmt::Debug;

use crate::client::{Client, Kind, Task};
use crate::fleet::Fault;
use crate::ledger::Ledger;

/// IDs of which no two may be equal.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Space {
    Snowflakes,
    LocalTag { site: usize },
    GlobalTag,
}

impl Space {
    fn of(task: &Task) -> Self {
        match task.kind {
            Kind::LocalTag => Self::LocalTag { site: task.site },
            Kind::GlobalTag => Self::GlobalTag,
            _ => Self::Snowflakes,
        }
    }
}

/// Stops the clients, prints the counts, and returns what went wrong.
pub fn conclude(clients: Vec<Client>, faults: &BTreeMap<Fault, u64>) -> Vec<String> {
    let mut ledgers = BTreeMap::<Space, Ledger>::new();
    let (mut ids, mut errors, mut failures) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    let (mut repeats, mut out_of_order) = (0, 0);
    for client in clients {
        let (kind, space) = (client.task.kind, Space::of(&client.task));
        let (received, findings) = client.finish();
        *ids.entry(kind).or_default() += received;
        for (sqlstate, count) in findings.errors {
            *errors.entry(sqlstate).or_default() += count;
        }
        failures.extend(findings.surprises.into_values());
        if findings.out_of_order > 0 {
            failures.push(format!("{kind:?}: a client's IDs did not ascend"));
        }
        out_of_order += findings.out_of_order;
        ledgers.entry(space).or_default().absorb(findings.ledger);
    }
    for (space, ledger) in ledgers {
        if let (count, Some(lowest)) = ledger.repeats() {
            repeats += count;
            failures.push(format!("{space:?}: {count} repeats, from {lowest} on"));
        }
    }
    print_counts("IDs", &ids);
    print_counts("faults", faults);
    print_counts("failed calls", &errors);
    println!("out of order: {out_of_order}\nrepeats: {repeats}");
    failures
}

fn print_counts(title: &str, counts: &BTreeMap<impl Debug, u64>) {
    println!("{title}: {}", counts.values().sum::<u64>());
    for (name, count) in counts {
        let name = format!("{name:?}").replace('"', "");
        println!("  {name:<18}{count:>12}");
    }
}
