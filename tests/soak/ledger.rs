//! Every ID of one space that clients received, kept as runs of consecutive numbers.

#[derive(Default)]
pub struct Ledger {
    /// The first and last number of each run.
    runs: Vec<(i64, i64)>,
}

impl Ledger {
    pub fn record(&mut self, ids: &[i64]) {
        for &id in ids {
            match self.runs.last_mut() {
                Some((_, last)) if last.checked_add(1) == Some(id) => *last = id,
                _ => self.runs.push((id, id)),
            }
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.runs.extend(other.runs);
    }

    /// How many IDs had been received before, and the lowest of them.
    pub fn repeats(mut self) -> (u64, Option<i64>) {
        self.runs.sort_unstable();
        let (mut count, mut lowest, mut highest) = (0, None, i64::MIN);
        for (first, last) in self.runs {
            if first <= highest {
                count += last.min(highest).abs_diff(first) + 1;
                lowest.get_or_insert(first);
            }
            highest = highest.max(last);
        }
        (count, lowest)
    }
}

#[test]
fn ledger_counts_the_repeats_that_a_set_would() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut ledger, mut seen) = (Ledger::default(), std::collections::HashSet::new());
        let mut repeated = Vec::new();
        for _ in 0..random.u32(0..12) {
            let first = random.i64(0..100);
            let ids: Vec<_> = (first..first + random.i64(1..15)).collect();
            repeated.extend(ids.iter().copied().filter(|&id| !seen.insert(id)));
            ledger.record(&ids);
        }
        let expected = (repeated.len() as u64, repeated.into_iter().min());
        assert_eq!(ledger.repeats(), expected, "seed {seed}");
    }
}
