//! A short run of the soak, whose program starts in `program.rs`.

use std::process::Command;

use support::{Run, assert_contains};

fn soak() -> Command {
    Command::new(env!("CARGO_BIN_EXE_soak"))
}

#[test]
fn short_soak_finds_no_repeat() {
    let report = soak().args(["--seconds", "10"]).succeeds();
    assert_contains(report, &["FailOver", "\nout of order: 0\nrepeats: 0\n"]);
}

#[test]
fn soak_refuses_an_unknown_option() {
    let complaint = soak().args(["--second", "10"]).fails();
    assert_contains(complaint, &["unknown argument --second", "--seconds N"]);
}
