//! Draws that go round thousands of tags, beside as many sequences, at the default settings.

use std::ops::Range;
use std::time::{Duration, Instant};

use support::{Client, Server, Sql};

use crate::figures::{count, number};
use crate::measure::{interleave, median};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("tags-in-turn", "Thousands of tags in turn", run);

/// The baseline first. Tags and sequences have the same names.
const FUNCTIONS: [&str; 2] = ["nextval", "segment_next"];
const WARM_ROUNDS: usize = 5;
/// The first use of all tags is timed in this many interleaved parts.
const PARTS: usize = 10;

struct Pass {
    seconds: f64,
    /// The sum of the last number that each tag gave. It rises by one for each draw or skip.
    position: i64,
}

/// One query that goes `laps` times round the given tags.
fn draw(session: &mut Client, function: &str, tags: Range<usize>, laps: usize) -> Pass {
    let (first, length) = (tags.start, tags.len());
    let query = format!(
        "SELECT coalesce(sum(number) FILTER (WHERE n >= {last_lap}), 0)::bigint
         FROM (SELECT n, {function}('t' || {first} + n % {length})
               FROM (SELECT generate_series(0, {draws} - 1)) g(n)) drawn(n, number)",
        last_lap = (laps - 1) * length,
        draws = laps * length,
    );
    let began = Instant::now();
    let position = session.one(&query);
    Pass {
        seconds: began.elapsed().as_secs_f64(),
        position,
    }
}

fn measure(setup: Setup, tags: usize, laps: usize) -> [[String; 6]; 2] {
    let server = setup.start_prepared(Server::builder(), |server| {
        server.connect().run(&format!(
            "DO $$ BEGIN FOR n IN 0..{tags} - 1 LOOP
                 PERFORM segment_create('t' || n);
                 EXECUTE format('CREATE SEQUENCE t%s', n);
                 COMMIT;
             END LOOP; END $$"
        ));
    });
    let mut session = server.connect();
    let mut queries = 0;
    let first = interleave(&FUNCTIONS, PARTS, Duration::ZERO, |function| {
        let part = queries / FUNCTIONS.len();
        queries += 1;
        let tags = part * tags / PARTS..(part + 1) * tags / PARTS;
        draw(&mut session, function, tags, 1)
    });
    let warm = interleave(&FUNCTIONS, WARM_ROUNDS, Duration::ZERO, |function| {
        draw(&mut session, function, 0..tags, laps)
    });

    let line = |state: &str, [theirs, ours]: [f64; 2], moved: i64, draws: usize| {
        [
            count(tags),
            state.into(),
            number(theirs * 1e6, 2),
            number(ours * 1e6, 2),
            number(ours / theirs, 2),
            number(moved as f64 / draws as f64 - 1.0, 1),
        ]
    };
    let seconds = |passes: &[Pass]| passes.iter().map(|pass| pass.seconds).collect::<Vec<_>>();
    let first_times = [0, 1].map(|of| seconds(&first[of]).iter().sum::<f64>() / tags as f64);
    let warm_times = [0, 1].map(|of| median(seconds(&warm[of])) / (tags * laps) as f64);
    let after_first: i64 = first[1].iter().map(|pass| pass.position).sum();
    let moved = warm[1][WARM_ROUNDS - 1].position - after_first;
    [
        line("First use", first_times, after_first, tags),
        line("Warm", warm_times, moved, tags * laps * WARM_ROUNDS),
    ]
}

fn run(setup: Setup) -> Report {
    let sizes = [(2_000, 10), (10_000, 2)].map(|(tags, laps)| (setup.count(tags), laps));
    let lines = sizes.map(|(tags, laps)| measure(setup, tags, laps));
    Report::new(
        &format!(
            "Microseconds a draw. Warm: {} draws a query, median of {WARM_ROUNDS}.",
            count(setup.count(20_000))
        ),
        [
            "Tags",
            "State",
            "`nextval`",
            "`segment_next`",
            "Ratio",
            "Numbers skipped a draw",
        ],
        lines.concat(),
    )
}
