//! A crash brings back no ID, not even one whose transaction never ended.

use support::{Builder, Client, Server, Sql};

use crate::{BEHIND, INSERT, Kind, for_both_kinds, on_time, outrun_reserve, remove_mark_file};

for_both_kinds!(
    kill_9_repeats_no_id_of_an_open_transaction,
    one_killed_backend_repeats_no_id,
    wal_alone_covers_a_committed_row_whose_range_another_session_reserved,
    wal_level_minimal_covers_the_creating_transaction,
    first_call_after_a_crash_is_covered_by_the_next_crash,
);

/// Keeps the background processes from writing WAL that distid has failed to flush.
fn idle_writers() -> Builder {
    on_time()
        .set("wal_writer_delay", "10s")
        .set("bgwriter_delay", "10s")
}

/// Draws in a transaction that stays open, since its end would flush the WAL too.
fn draw_uncommitted(server: &Server, kind: Kind) -> (Client, i64) {
    let mut session = server.connect();
    session.run("SET synchronous_commit = off; BEGIN");
    let last = session.one(&kind.burst());
    (session, last)
}

fn crash_and_start_behind(server: &Server) {
    server.crash();
    server.set_clock(BEHIND);
    server.start();
}

fn kill_9_repeats_no_id_of_an_open_transaction(kind: Kind) {
    let server = kind.start(idle_writers());
    let (_open, last) = draw_uncommitted(&server, kind);
    crash_and_start_behind(&server);
    kind.assert_resumes_above(&mut server.connect(), last);
}

fn one_killed_backend_repeats_no_id(kind: Kind) {
    let server = kind.start(idle_writers());
    let bystander = &mut server.connect();
    let (_open, last) = draw_uncommitted(&server, kind);
    server.set_clock(BEHIND);
    server.crash_backend(bystander.pid());
    kind.assert_resumes_above(&mut server.connect(), last);
}

fn wal_alone_covers_a_committed_row_whose_range_another_session_reserved(kind: Kind) {
    let server = kind.start(idle_writers());
    let _open = draw_uncommitted(&server, kind);
    server.connect().run("INSERT INTO orders DEFAULT VALUES");
    remove_mark_file(&server);
    crash_and_start_behind(&server);
    kind.assert_resumes_above_rows(&mut server.connect());
}

/// Under `minimal`, PostgreSQL logs no change to a sequence in the transaction that created it.
fn wal_level_minimal_covers_the_creating_transaction(kind: Kind) {
    // At the commit, a new file is either copied into the WAL or synced.
    for skip_threshold in ["2MB", "0"] {
        let server = idle_writers()
            .set("wal_level", "minimal")
            .set("max_wal_senders", 0)
            .set("wal_skip_threshold", skip_threshold)
            .no_extension()
            .start();
        let schema = kind.schema();
        server.connect().run(&format!(
            "BEGIN; CREATE EXTENSION distid; {schema}; {INSERT}; COMMIT"
        ));
        remove_mark_file(&server);
        crash_and_start_behind(&server);
        kind.assert_resumes_above_rows(&mut server.connect());

        server
            .connect()
            .run("SELECT segment_alter('order', step => 20)");
        outrun_reserve(&server);
        let (_open, last) = draw_uncommitted(&server, kind);
        crash_and_start_behind(&server);
        kind.assert_resumes_above(&mut server.connect(), last);
    }
}

fn first_call_after_a_crash_is_covered_by_the_next_crash(kind: Kind) {
    let server = kind.start(idle_writers());
    let mut last = 0;
    for _ in 0..3 {
        let mut session = server.connect();
        session.run("CHECKPOINT");
        session.run("BEGIN");
        kind.assert_resumes_above(&mut session, last);
        last = kind.next(&mut session);
        crash_and_start_behind(&server);
    }
}
