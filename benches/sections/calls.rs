//! The cost of one call, beside its baselines.

use std::time::Duration;

use support::{Client, Server, Sql};

use crate::chart::{Bar, Panel};
use crate::figures::{code, count, number};
use crate::keys::{self, CORE_V4, Key, NEXTVAL, SEGMENT, SNOWFLAKE, UUID_V1, UUID_V4, UUID_V7};
use crate::measure::{interleave, median, nanoseconds_a_row, ratio};
use crate::section::{Report, section};
use crate::setup::Setup;

/// A query takes some tens of milliseconds, so it takes many to outweigh a shared machine's noise.
const ROUNDS: usize = 21;

section!("calls", "One call", run);

const CACHED: &str = "nextval('cached')";
const SHIFTS: &str = "to_timestamp(((n::bigint >> 22) + 1735689600000)::float8 / 1000)";

struct Call {
    label: String,
    sql: &'static str,
    ours: bool,
    /// The SQL of each baseline.
    against: Vec<&'static str>,
}

impl Call {
    fn theirs(sql: &'static str) -> Self {
        Self {
            label: code(sql),
            sql,
            ours: false,
            against: Vec::new(),
        }
    }

    fn ours(sql: &'static str, against: &[&'static str]) -> Self {
        Self {
            ours: true,
            against: against.to_vec(),
            ..Self::theirs(sql)
        }
    }

    fn beside(mut self, baseline: &'static str) -> Self {
        self.against.push(baseline);
        self
    }

    fn labelled(self, label: &str) -> Self {
        Self {
            label: label.into(),
            ..self
        }
    }
}

fn bigints() -> Vec<Call> {
    let sequences = [NEXTVAL.call, CACHED];
    vec![
        Call::theirs("1").labelled("the empty query"),
        Call::theirs(NEXTVAL.call).labelled("`nextval`"),
        Call::theirs(CACHED).labelled("`nextval`, CACHE 1000"),
        Call::ours(SNOWFLAKE.call, &sequences),
        Call::ours("snowflake_next(100)", &[SNOWFLAKE.call]).labelled("`snowflake_next(shard)`"),
        Call::ours(SEGMENT.call, &sequences).labelled("`segment_next`, local tag"),
        Call::ours("segment_next('world')", &[SEGMENT.call]).labelled("`segment_next`, global tag"),
    ]
}

fn uuids(session: &mut Client) -> Vec<Call> {
    let baseline = [CORE_V4.call];
    let mut calls = vec![
        Call::theirs(CORE_V4.call),
        Call::ours(UUID_V1.call, &baseline),
        Call::ours(UUID_V4.call, &baseline),
        Call::ours("uuid_v6()", &baseline),
        Call::ours(UUID_V7.call, &baseline),
    ];
    if let Some(Key { call, .. }) = keys::core_v7(session) {
        calls.push(Call::theirs(call).beside(CORE_V4.call));
    }
    calls
}

fn readers(session: &mut Client) -> Vec<Call> {
    let agree = format!("SELECT {SHIFTS} = snowflake_time(n) FROM (SELECT snowflake_next()) g(n)");
    assert!(session.one::<bool>(&agree), "the baseline is another sum");
    let shifts = [SHIFTS];
    vec![
        Call::theirs(SHIFTS).labelled("shifts and `to_timestamp`"),
        Call::ours("snowflake_time(n::bigint)", &shifts).labelled("`snowflake_time(id)`"),
        Call::ours("snowflake_time(n::bigint, 'default')", &shifts)
            .labelled("`snowflake_time(id, 'default')`"),
    ]
}

/// A coordinator, and a server that draws from it.
fn coordinator_and_member(setup: Setup) -> (Server, Server) {
    let (coordinator, address) = keys::coordinator(setup);
    let builder = Server::builder().set("distid.coordinator", address);
    let member = setup.start(builder.set("distid.shard_ids", 100));
    let mut session = member.connect();
    session.run("SELECT segment_create('world', global => true)");
    session.wait_until("SELECT reachable FROM coordinator_status");
    (coordinator, member)
}

fn run(setup: Setup) -> Report {
    let rows = setup.count(1_000_000);
    let (_coordinator, server) = coordinator_and_member(setup);
    let mut session = keys::prepare(&server);
    session.run("CREATE SEQUENCE cached CACHE 1000");
    let groups = [
        ("bigint keys", bigints()),
        ("UUIDs", uuids(&mut session)),
        ("The time of a snowflake", readers(&mut session)),
    ];
    let calls: Vec<_> = groups.iter().flat_map(|(_, calls)| calls).collect();

    // Ours are warmed at full size, so that the tags' steps have grown to a steady state.
    for call in &calls {
        nanoseconds_a_row(&mut session, call.sql, if call.ours { rows } else { 1 });
    }
    // A query's lead cannot exceed the time that its IDs stand for.
    let ceiling: i64 = session.one("SELECT ids_per_second FROM snowflake_layout()");
    let pause = Duration::from_secs_f64(rows as f64 / ceiling as f64);
    let samples = interleave(&calls, ROUNDS, pause, |call| {
        nanoseconds_a_row(&mut session, call.sql, rows)
    });
    let timed = Timed(calls.into_iter().zip(samples).collect());

    let caption = format!("{} rows a query, median of {ROUNDS}.", count(rows));
    let header = ["Call", "ns a row", "Against", "Ratio"];
    let lines = timed.0.iter().flat_map(|(call, _)| timed.lines(call));
    let panels = groups.iter().map(|(title, calls)| Panel {
        title,
        bars: calls.iter().map(|call| timed.bar(call)).collect(),
    });
    Report {
        panels: Some(panels.collect()),
        ..Report::new(&caption, header, lines)
    }
}

/// Each call with its time in each round, in nanoseconds a row.
struct Timed<'a>(Vec<(&'a Call, Vec<f64>)>);

impl Timed<'_> {
    fn find(&self, sql: &str) -> &(&Call, Vec<f64>) {
        let found = self.0.iter().find(|(call, _)| call.sql == sql);
        found.expect("every baseline is among the calls")
    }

    fn median(&self, call: &Call) -> f64 {
        median(self.find(call.sql).1.iter().copied())
    }

    /// One line of the table for each baseline, and one at least.
    fn lines(&self, call: &Call) -> Vec<[String; 4]> {
        let (_, times) = self.find(call.sql);
        let mut lines = vec![<[String; 4]>::default(); call.against.len().max(1)];
        lines[0][0] = call.label.clone();
        lines[0][1] = number(self.median(call), 1);
        for ([_, _, against, shown], sql) in lines.iter_mut().zip(&call.against) {
            let (baseline, baseline_times) = self.find(sql);
            *against = baseline.label.clone();
            *shown = number(ratio(times, baseline_times), 3);
        }
        lines
    }

    fn bar(&self, call: &Call) -> Bar {
        Bar {
            label: call.label.replace('`', ""),
            nanoseconds: self.median(call),
            ours: call.ours,
        }
    }
}
