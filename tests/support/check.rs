//! Waiting for a condition, drawing IDs from many sessions, and checking them.

use std::fmt::Debug;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use postgres::Client;
use postgres::types::FromSqlOwned;

use crate::Sql;

/// How long a test waits for something that should happen soon. Only a failing test waits it out.
pub const DEADLINE: Duration = Duration::from_secs(60);

fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = attempt();
        if found.is_some() || start.elapsed() > DEADLINE {
            return found;
        }
        let pause = start.elapsed() / 10;
        thread::sleep(pause.clamp(Duration::from_millis(5), Duration::from_millis(100)));
    }
}

pub(crate) fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    poll(|| condition().then_some(())).is_some()
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    eventually_some(what, || condition().then_some(()));
}

/// Waits until `attempt` gives a value.
#[track_caller]
pub fn eventually_some<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    match poll(attempt) {
        Some(value) => value,
        None => panic!("waited {DEADLINE:?} in vain until: {what}"),
    }
}

/// Evaluates `call`, such as `snowflake_next()`, `count` times in each session, all at once.
/// Returns each session's values in the order drawn.
pub fn draw<T: FromSqlOwned + Send>(
    sessions: impl IntoIterator<Item = Client>,
    call: &str,
    count: usize,
) -> Vec<Vec<T>> {
    let sessions: Vec<_> = sessions.into_iter().collect();
    let sql = format!("SELECT ARRAY(SELECT {call} FROM generate_series(1, {count}))");
    let start = Barrier::new(sessions.len());
    let draw_one = |mut session: Client| {
        start.wait();
        let values: Vec<T> = session.one(&sql);
        assert_eq!(values.len(), count);
        values
    };
    thread::scope(|scope| {
        let threads: Vec<_> = sessions
            .into_iter()
            .map(|session| scope.spawn(|| draw_one(session)))
            .collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|values| values.expect("a session's draw"))
            .collect()
    })
}

/// Asserts that there are values, and that no two are equal.
#[track_caller]
pub fn assert_no_repeat<T: Ord + Debug>(values: impl IntoIterator<Item = T>) {
    let mut values: Vec<T> = values.into_iter().collect();
    assert!(!values.is_empty(), "there are no values to check");
    values.sort();
    let mut repeats = values.windows(2).filter(|pair| pair[0] == pair[1]);
    if let Some(first) = repeats.next() {
        let (count, total) = (repeats.count() + 1, values.len());
        panic!("{count} of {total} values repeat, first {:?}", first[0]);
    }
}

/// Asserts that there are values, and that each is larger than the one before.
#[track_caller]
pub fn assert_ascending<T: PartialOrd + Debug>(values: &[T]) {
    assert!(!values.is_empty(), "there are no values to check");
    for (place, pair) in values.windows(2).enumerate() {
        assert!(pair[0] < pair[1], "not ascending at {place}: {pair:?}");
    }
}
