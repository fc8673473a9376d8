//! Every ID of one space that clients received, kept as runs of consecutive numbers.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Ledger {
    /// The first and last number of each run. No two runs overlap or touch.
    runs: BTreeMap<i64, i64>,
}

impl Ledger {
    /// Adds the IDs. Returns how many had been received before, and the lowest of those.
    pub fn record(&mut self, ids: &[i64]) -> (u64, Option<i64>) {
        let (mut repeats, mut lowest) = (0, None);
        for run in ids.chunk_by(|id, next| id.checked_add(1) == Some(*next)) {
            let (first, last) = (run[0], run[run.len() - 1]);
            let mut merged = (first, last);
            while let Some((&from, &to)) = self.runs.range(..=last.saturating_add(1)).next_back()
                && to.saturating_add(1) >= first
            {
                let common = (first.max(from), last.min(to));
                if common.0 <= common.1 {
                    repeats += common.1.abs_diff(common.0) + 1;
                    lowest = Some(common.0.min(lowest.unwrap_or(i64::MAX)));
                }
                merged = (merged.0.min(from), merged.1.max(to));
                self.runs.remove(&from);
            }
            self.runs.insert(merged.0, merged.1);
        }
        (repeats, lowest)
    }
}

#[test]
fn ledger_counts_the_repeats_that_a_set_would() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut ledger, mut seen) = (Ledger::default(), std::collections::HashSet::new());
        for _ in 0..12 {
            let mut ids = Vec::new();
            for _ in 0..random.u32(0..4) {
                let first = random.i64(0..150);
                ids.extend(first..first + random.i64(1..15));
            }
            let repeated: Vec<_> = ids.iter().copied().filter(|&id| !seen.insert(id)).collect();
            let expected = (repeated.len() as u64, repeated.into_iter().min());
            assert_eq!(ledger.record(&ids), expected, "seed {seed}");
        }
    }
}
