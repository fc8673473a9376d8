//! A short run of the soak, whose program starts in `program.rs`.

use std::process::Command;

use support::{Run, assert_contains};

fn soak() -> Command {
    Command::new(env!("CARGO_BIN_EXE_soak"))
}

#[test]
fn short_soak_finds_no_repeat() {
    let report = soak()
        .args(["--seconds", "10", "--batch", "32768", "--seed", "1"])
        .succeeds();
    assert_contains(&report, &["FailOver", "  Copy ", "  compared "]);
    assert_contains(report, &["\nout of order: 0\nrepeats: 0\n"]);
}

#[test]
fn soak_refuses_bad_options() {
    for (options, cause) in [
        (["--second", "10"], "unknown argument --second"),
        (["--batch", "0"], "at least 1"),
        (["--totals", "."], "cannot keep totals in ."),
    ] {
        assert_contains(soak().args(options).fails(), &[cause, "--seconds N"]);
    }
}
