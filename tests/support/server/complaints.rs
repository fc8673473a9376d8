//! What no server may log, whatever its test does to it and expects of it.

/// Parts of the messages by which PostgreSQL 15 to 18, or valgrind, report a fault in the code.
const COMPLAINTS: [&str; 15] = [
    "TRAP: ",
    "VALGRIND-REPORT",
    "was terminated by signal 6",
    "was terminated by signal 11",
    // Buffers, relations, snapshots, plans, cached rows, files and shared memory segments.
    " leak: ",
    "resource was not closed",
    "is not owned by resource owner",
    "leaked hash_seq_search",
    "left non-empty SPI stack",
    " still active",
    "registered snapshots seem to remain",
    "you don't own a lock",
    "problem in alloc set",
    "detected write past chunk end",
    // The dynamic linker only warns, and the server would run on the real clock.
    "cannot be preloaded",
];

/// The first complaint in a log, with the lines that follow it.
pub(super) fn first_complaint(log: &str) -> Option<String> {
    let is_clean = |line: &&str| !COMPLAINTS.iter().any(|part| line.contains(part));
    let lines: Vec<_> = log.lines().skip_while(is_clean).take(40).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
