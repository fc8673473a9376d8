//! Runs a page's examples through psql.

use support::{Builder, Run};

use crate::page::{Example, Expect, Page};

/// psql prints this after each example, so that the output can be told apart.
const END: &str = "@@end-of-example@@";

/// Returns what went wrong.
pub fn run(page: &Page, server: Builder) -> Vec<String> {
    let runs_here = |example: &&Example| !matches!(example.expect, Expect::TestedBy(_));
    let examples: Vec<_> = page.examples.iter().filter(runs_here).collect();
    if examples.is_empty() {
        return Vec::new();
    }
    let server = if examples
        .iter()
        .any(|example| creates_extension(&example.sql))
    {
        // A page that installs distid must do all of it.
        server.no_extension().unset("distid.worker_id").start()
    } else {
        server.start()
    };
    let script: String = examples.iter().copied().map(script).collect();
    let psql = server
        .tool("psql")
        .args([
            "-Xq",
            "--set=ON_ERROR_STOP=1",
            "--pset=footer=off",
            "--file=-",
        ])
        .env("PGCLIENTENCODING", "UTF8")
        .input(&script)
        .output()
        .expect("run psql");
    let stdout = String::from_utf8_lossy(&psql.stdout);
    let mut outputs: Vec<_> = stdout.split(END).collect();
    outputs.pop();

    let at = |example: &Example, fault: &str| format!("{}:{}: {fault}", page.name(), example.line);
    let mut faults: Vec<_> = (examples.iter().zip(&outputs))
        .filter_map(|(example, output)| Some(at(example, &mismatch(&example.expect, output)?)))
        .collect();
    if let Some(failed) = examples.get(outputs.len()) {
        faults.push(at(failed, &String::from_utf8_lossy(&psql.stderr)));
    }
    faults
}

fn creates_extension(sql: &str) -> bool {
    sql.lines()
        .any(|line| line.starts_with("CREATE EXTENSION") && line.contains("distid"))
}

fn script(example: &Example) -> String {
    let sql = &example.sql;
    // The lone semicolon runs a last statement that lacks its own.
    match example.expect {
        Expect::Sqlstate(_) => format!(
            "\\set ON_ERROR_STOP 0\n\\set LAST_ERROR_SQLSTATE 00000\n{sql};\n\
             \\set ON_ERROR_STOP 1\n\\echo :LAST_ERROR_SQLSTATE {END}\n"
        ),
        _ => format!("{sql};\n\\echo {END}\n"),
    }
}

fn mismatch(expect: &Expect, output: &str) -> Option<String> {
    match expect {
        Expect::Output(shown) if cells(shown) != cells(output) => {
            Some(format!("the page shows\n{shown}but psql prints{output}"))
        }
        Expect::Sqlstate(code) if !output.trim_end().ends_with(code) => {
            Some(format!("expected SQLSTATE {code}, got {}", output.trim()))
        }
        _ => None,
    }
}

/// A table's content, without its spacing, rules and row count.
fn cells(table: &str) -> Vec<Vec<&str>> {
    let is_rule = |line: &str| line.chars().all(|c| matches!(c, '-' | '+'));
    let is_count = |line: &str| line.ends_with(" row)") || line.ends_with(" rows)");
    let lines = table.lines().map(str::trim);
    lines
        .filter(|line| !is_rule(line) && !is_count(line))
        .map(|line| line.split('|').map(str::trim).collect())
        .collect()
}
