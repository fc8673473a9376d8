//! One session that draws snowflakes as fast as it can, against the layout's ceiling.

use std::time::{Duration, Instant};

use support::{Client, Sql};

use crate::figures::{count, number};
use crate::keys::SNOWFLAKE;
use crate::measure::nanoseconds_a_row;
use crate::section::{Report, section};
use crate::setup::Setup;

section!("sustained", "A sustained run", run);

const BATCH: usize = 100_000;
const SECOND: Duration = Duration::from_secs(1);

/// A machine that draws little faster than the ceiling takes long to use up the lead, or never does.
const LONGEST_SETTLING: Duration = Duration::from_secs(5);

struct Span {
    per_second: f64,
    /// In milliseconds, before and after.
    leads: [f64; 2],
}

fn lead(session: &mut Client) -> f64 {
    session.one("SELECT extract(epoch FROM lead)::float8 * 1000 FROM snowflake_status")
}

/// Draws one batch, and more until `length` has passed.
fn draw_for(session: &mut Client, length: Duration) -> Span {
    let before = lead(session);
    let (began, mut drawn) = (Instant::now(), 0);
    while drawn == 0 || began.elapsed() < length {
        nanoseconds_a_row(session, SNOWFLAKE.call, BATCH);
        drawn += BATCH;
    }
    Span {
        per_second: drawn as f64 / began.elapsed().as_secs_f64(),
        leads: [before, lead(session)],
    }
}

fn run(setup: Setup) -> Report {
    let server = setup.server();
    let mut session = server.connect();
    let ceiling: f64 = session.one("SELECT ids_per_second::float8 FROM snowflake_layout()");
    let max_lead: f64 = session.one(
        "SELECT extract(epoch FROM current_setting('distid.max_lead')::interval)::float8 * 1000",
    );
    session.run(&SNOWFLAKE.select());

    let burst = draw_for(&mut session, SECOND);
    let settling = Instant::now();
    while lead(&mut session) < 0.99 * max_lead && settling.elapsed() < LONGEST_SETTLING {
        draw_for(&mut session, Duration::ZERO);
    }
    let length = setup.duration(8 * SECOND);
    let steady = draw_for(&mut session, length);

    let line = |name: String, span: Span| {
        let ratio = span.per_second / ceiling;
        [
            name,
            span.leads.map(|lead| number(lead, 0)).join(" to "),
            number(span.per_second, 0),
            number(ratio, 3),
        ]
    };
    Report::new(
        &format!(
            "Queries of {} IDs, back to back. The ceiling is {} a second.",
            count(BATCH),
            number(ceiling, 0)
        ),
        ["Span", "Lead, ms", "IDs a second", "Ratio to the ceiling"],
        [
            line("The first second".into(), burst),
            line(format!("Steady, for {length:?}"), steady),
        ],
    )
}
