//! The data-directory file, which keeps the databases of one worker ID apart across a restart.

use std::fs;
use std::process::Command;

use support::{Pending, Run, Server, Sql, Stop, assert_contains};

use crate::Kind::{Segment, Snowflake};
use crate::{BEHIND, mark_file, on_time, outrun_reserve};

/// Starts with the clock back, and draws first in a database that has no mark to go by.
fn assert_file_alone_covers(server: &Server, last: i64) {
    server.set_clock(BEHIND);
    server.start();
    Snowflake.assert_resumes_above(&mut server.create_database("unused"), last);
}

#[test]
fn file_covers_another_database_after_one_backend_is_killed() {
    let server = on_time().start();
    server.create_database("unused");
    let mut session = server.connect();
    let last = session.one(&Snowflake.burst());
    server.set_clock(BEHIND);
    server.crash_backend(session.pid());
    Snowflake.assert_resumes_above(&mut server.connect_to("unused"), last);
}

#[test]
fn missing_file_is_no_error_and_is_written_again() {
    let server = on_time().start();
    let before = Snowflake.next(&mut server.connect());
    server.stop(Stop::Fast);
    fs::remove_file(mark_file(&server)).unwrap();
    server.set_clock(BEHIND);
    server.start();
    let mut session = server.connect();
    Snowflake.assert_resumes_above(&mut session, before);

    fs::remove_file(mark_file(&server)).unwrap();
    outrun_reserve(&server);
    let last = Snowflake.next(&mut session);
    server.crash();
    assert_file_alone_covers(&server, last);
}

#[test]
fn damaged_file_is_an_error_until_it_is_deleted() {
    let server = Snowflake.start(on_time());
    let last = Snowflake.next(&mut server.connect());
    let sound = fs::read(mark_file(&server)).unwrap();
    let mut lowered = sound.clone();
    lowered["distid 1 ".len()] -= 1;
    let cut = &sound[..sound.len() / 2];
    server.restart();

    let mut session = server.connect();
    for damaged in [&lowered, cut, b"", &[0; 4096], b"\xff\xfe"] {
        fs::write(mark_file(&server), damaged).unwrap();
        let error = session.error(&Snowflake.select(), "58030");
        assert_contains(error, &["distid.mark", "damaged", "delete the file"]);
        assert_eq!(fs::read(mark_file(&server)).unwrap(), damaged);
    }
    assert_eq!(Segment.next(&mut session), 1, "tags need no file");
    fs::remove_file(mark_file(&server)).unwrap();
    Snowflake.assert_resumes_above(&mut session, last);
}

#[test]
fn unreadable_file_is_not_taken_for_a_missing_one() {
    let server = on_time().start();
    fs::create_dir(mark_file(&server)).unwrap();
    let error = server.connect().error(&Snowflake.select(), "58030");
    assert_contains(error, &["could not read", "distid.mark"]);
}

#[test]
fn unwritable_file_gives_an_error_and_no_id_that_it_does_not_cover() {
    let server = Snowflake.start(on_time());
    let mut session = server.connect();
    Snowflake.next(&mut session);
    let obstacle = server.data_dir().join("distid.mark.tmp");
    fs::create_dir(&obstacle).unwrap();
    outrun_reserve(&server);
    // The failed attempt must not leave a reserve for the next one to use.
    for session in [&mut session, &mut server.connect()] {
        let error = session.error(&Snowflake.select(), "58030");
        assert_contains(error, &["could not write", "distid.mark", "Free space"]);
    }
    assert_eq!(Segment.next(&mut session), 1, "tags need no file");

    fs::remove_dir(obstacle).unwrap();
    let last = Snowflake.next(&mut session);
    server.crash();
    assert_file_alone_covers(&server, last);
}

#[test]
fn half_written_draft_left_by_a_crash_is_harmless() {
    let server = on_time().start();
    let last = Snowflake.next(&mut server.connect());
    server.crash();
    let draft = server.data_dir().join("distid.mark.tmp");
    // A new file would belong to the test's user, so this takes one that the server can spare.
    fs::rename(server.data_dir().join("postmaster.opts"), &draft).unwrap();
    fs::write(draft, "distid 1 41").unwrap();
    assert_file_alone_covers(&server, last);
}

/// A named pipe in the file's place holds up whoever comes first.
#[test]
fn databases_take_turns_at_the_file() {
    let server = on_time().start();
    let last = Snowflake.next(&mut server.connect());
    let (file, sound) = (mark_file(&server), fs::read(mark_file(&server)).unwrap());
    server.set_clock(BEHIND);
    server.restart();
    fs::remove_file(&file).unwrap();
    Command::new("mkfifo").arg("-m644").arg(&file).succeeds();

    let sessions = ["one", "two"].map(|name| server.create_database(name));
    let calls = sessions.map(|session| Pending::start(session, &Snowflake.select()));
    let queued = "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'object'";
    server.connect().wait_until(queued);
    fs::write(&file, sound).unwrap();
    for call in calls {
        assert!(call.id().unwrap() > last);
    }
}
