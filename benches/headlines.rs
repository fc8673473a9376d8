//! The rounded ratios of docs/performance.md, worked out from the recorded tables.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::figures::number;
use crate::page::Page;

/// Cells that a row has, without their backticks. Of several such rows, the last counts.
type Row = &'static [&'static str];

struct Headline {
    case: &'static str,
    baseline: &'static str,
    section: &'static str,
    column: &'static str,
    /// The first row's figure is divided by the second's. In a column of rates, ours is the second.
    rows: [Row; 2],
}

const SEQUENCE: &str = "nextval('plain')";
const SNOWFLAKE: &str = "snowflake_next()";
const STANDBY: &str = "Slow disk, synchronous standby";

const HEADLINES: [Headline; 9] = [
    Headline {
        case: "A bulk insert with snowflakes",
        baseline: "a sequence",
        section: "inserts",
        column: "Time, s",
        rows: [&[SNOWFLAKE], &[SEQUENCE]],
    },
    Headline {
        case: "Single rows from 64 clients",
        baseline: "a sequence",
        section: "pgbench",
        column: "Transactions a second",
        rows: [&[SEQUENCE], &[SNOWFLAKE]],
    },
    Headline {
        case: "A row every 2 s, on a slow disk",
        baseline: "a sequence",
        section: "sparse",
        column: "Mean, ms",
        rows: [&["Slow disk", SNOWFLAKE], &["Slow disk", SEQUENCE]],
    },
    Headline {
        case: "The same, with a synchronous standby",
        baseline: "a sequence",
        section: "sparse",
        column: "Mean, ms",
        rows: [&[STANDBY, SNOWFLAKE], &[STANDBY, SEQUENCE]],
    },
    Headline {
        case: "A connection's first snowflake, not preloaded",
        baseline: "its first `nextval`",
        section: "first-call",
        column: "First",
        rows: [&["SELECT snowflake_next()"], &["SELECT nextval('plain')"]],
    },
    Headline {
        case: "Portable edition: many snowflakes in one query",
        baseline: "an unprotected PL/pgSQL function",
        section: "portable-calls",
        column: "Plain SQL",
        rows: [&[SNOWFLAKE], &["in_one()"]],
    },
    Headline {
        case: "Portable edition: rows from 16 clients, keyed by a tag",
        baseline: "the same with snowflakes",
        section: "portable-inserts",
        column: "Inserts a second",
        rows: [&[SNOWFLAKE], &["segment_next('order')"]],
    },
    Headline {
        case: "A counter's next number",
        baseline: "an upsert",
        section: "counters",
        column: "Numbers a second",
        rows: [&["upsert"], &["counter_next"]],
    },
    Headline {
        case: "Widening a large table online",
        baseline: "`ALTER TABLE`",
        section: "widening_cost",
        column: "Seconds",
        rows: [&["Online"], &["ALTER TABLE"]],
    },
];

/// A table of the headlines, and the machines that they were measured on.
pub fn of(recorded: &Page) -> Result<String> {
    let mut markdown = "| Case | Baseline | Ratio of times |\n|---|---|---|\n".to_owned();
    let mut machines = BTreeSet::new();
    for headline in &HEADLINES {
        let Headline {
            case,
            baseline,
            section,
            column,
            rows,
        } = headline;
        let table = recorded.tables(section)?.into_iter().next();
        let table = table.unwrap_or_default();
        let [above, below] = rows.map(|row| {
            figure(&table, row, column).with_context(|| {
                format!(
                    "benches/headlines.rs asks for {column:?} of {row:?}, which {section} lacks"
                )
            })
        });
        markdown += &format!("| {case} | {baseline} | {} |\n", number(above? / below?, 1));
        machines.extend(table.lines().last().map(|line| format!("\n{line}\n")));
    }
    markdown.extend(machines);
    Ok(markdown)
}

fn figure(table: &str, wanted: Row, column: &str) -> Option<f64> {
    let table = table.replace('`', "");
    let lines = table.lines().filter_map(|line| line.strip_prefix('|'));
    let mut rows = lines.map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let place = rows.next()?.iter().position(|title| *title == column)?;
    let (mut group, mut found) = ("", None);
    for row in rows {
        // A first cell that is empty continues the one above.
        if !row[0].is_empty() {
            group = row[0];
        }
        if wanted
            .iter()
            .all(|cell| *cell == group || row.contains(cell))
        {
            found = Some(row[place]);
        }
    }
    found?.split(' ').next()?.replace(',', "").parse().ok()
}

#[test]
fn a_figure_is_found_by_its_group_its_row_and_its_column() {
    let table = "Caption.\n\n| Disk | Key | Time |\n|---|---|---|\n\
                 | slow | `a` | 1 |\n| | `b` | 2,000.5 (2×) |\n| fast | `b` | 3 |";
    assert_eq!(figure(table, &["slow", "b"], "Time"), Some(2000.5));
    assert_eq!(figure(table, &["b"], "Time"), Some(3.0));
    assert_eq!(figure(table, &["fast", "a"], "Time"), None);
    assert_eq!(figure(table, &["b"], "Size"), None);
}
