//! Timing, interleaved rounds and order statistics.

use std::time::{Duration, Instant};

use support::{Client, Sql};

/// How many rounds a median is taken over, unless a section says otherwise.
pub const ROUNDS: usize = 7;

/// How long the client waits for `sql`.
pub fn seconds(session: &mut Client, sql: &str) -> f64 {
    let began = Instant::now();
    session.run(sql);
    began.elapsed().as_secs_f64()
}

/// A `FROM` clause of this many rows, numbered in `n`. Unlike `FROM generate_series`, it stores
/// none of them.
pub fn from_series(rows: usize) -> String {
    format!("FROM (SELECT generate_series(1, {rows})) g(n)")
}

/// The time of a whole query that evaluates `call` for each of `rows`, in nanoseconds a row.
pub fn nanoseconds_a_row(session: &mut Client, call: &str, rows: usize) -> f64 {
    let query = format!("SELECT count({call}) {}", from_series(rows));
    seconds(session, &query) * 1e9 / rows as f64
}

/// Measures each subject once a round, after a pause, and returns each one's samples by round.
/// The subjects take turns at going first, so that none always follows the pause.
pub fn interleave<S, T>(
    subjects: &[S],
    rounds: usize,
    pause: Duration,
    mut sample: impl FnMut(&S) -> T,
) -> Vec<Vec<T>> {
    let mut samples: Vec<Vec<T>> = subjects.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        std::thread::sleep(pause);
        for place in (0..subjects.len()).map(|turn| (round + turn) % subjects.len()) {
            samples[place].push(sample(&subjects[place]));
        }
    }
    samples
}

/// The smallest value that at least `share` of the values do not exceed.
pub fn percentile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    assert!(!values.is_empty(), "nothing was measured");
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).max(1) - 1]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 0.5)
}

/// The median of the rounds' ratios. A shared machine changes speed between rounds, so a ratio of
/// two medians could compare a slow round with a fast one.
pub fn ratio(ours: &[f64], baseline: &[f64]) -> f64 {
    median(
        ours.iter()
            .zip(baseline)
            .map(|(ours, theirs)| ours / theirs),
    )
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let values = || (1..=1000).rev().map(f64::from);
        let found = [0.0, 0.99, 0.999, 1.0].map(|share| percentile(values(), share));
        assert_eq!(found, [1.0, 990.0, 999.0, 1000.0]);
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
    }

    #[test]
    fn a_change_of_speed_within_one_round_leaves_the_ratio_alone() {
        assert_eq!(ratio(&[1.0, 2.0, 2.0], &[4.0, 4.0, 8.0]), 0.25);
    }

    #[test]
    fn subjects_take_turns_at_going_first_and_keep_their_own_samples() {
        let mut step = 0;
        let samples = interleave(&['a', 'b'], 2, Duration::ZERO, |&subject| {
            step += 1;
            (subject, step)
        });
        assert_eq!(samples, [[('a', 1), ('a', 4)], [('b', 2), ('b', 3)]]);
    }
}
