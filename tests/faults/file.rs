//! The data-directory file, which keeps the databases of one worker ID apart across a restart.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use support::{Run, Server, Sql, Stop, assert_contains, assert_no_repeat, draw, unprivileged};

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
    let flipped: Vec<_> = sound.iter().map(|byte| byte ^ 1).collect();
    server.restart();

    let mut session = server.connect();
    for damaged in [&flipped, &sound[..12], &[0; 4096], b"\xff\xfe"] {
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
    Snowflake.next(&mut server.connect());
    fs::set_permissions(mark_file(&server), Permissions::from_mode(0o400)).unwrap();
    // A file that cannot be overwritten is replaced, by way of this one.
    let obstacle = server.data_dir().join("distid.mark.new");
    fs::create_dir(&obstacle).unwrap();
    outrun_reserve(&server);
    // The failed attempt must not leave a reservation for the next one to use.
    let mut session = server.connect();
    for session in [&mut session, &mut server.connect()] {
        let error = session.error(&Snowflake.select(), "58030");
        assert_contains(error, &["could not write", "\"distid.mark.new\""]);
    }
    assert_eq!(Segment.next(&mut session), 1, "tags need no file");

    fs::remove_dir(obstacle).unwrap();
    let last = Snowflake.next(&mut session);
    server.crash();
    assert_file_alone_covers(&server, last);
}

#[test]
fn unwritable_temporary_files_that_were_left_behind_are_harmless() {
    let server = on_time().start();
    for name in ["distid.mark.tmp", "distid.mark.new"] {
        let path = server.data_dir().join(name);
        fs::write(&path, "distid 1 41").unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o400)).unwrap();
    }
    let last = Snowflake.next(&mut server.connect());
    server.crash();
    assert_file_alone_covers(&server, last);
}

#[test]
fn file_of_version_0_1_0_is_a_floor_and_is_then_overwritten() {
    /// The last ID of the first tick of 2090.
    const MARK: i64 = 8603450317213794303;
    let server = Server::builder()
        .set("distid.max_lead", "1h")
        .fake_clock()
        .start();
    unprivileged("tee", &server.data_dir())
        .arg("distid.mark")
        .input("distid 1 8603450317213794303 1735689600000 1411012050 e41cba88\n")
        .succeeds();
    let mut session = server.connect();
    session.error(&Snowflake.select(), "58000");
    let until_2090: f64 = session.one("SELECT date_part('epoch', '2090-01-01' - now())");
    let start_at = |offset| {
        server.crash();
        server.set_clock(until_2090 + offset);
        server.start();
    };
    start_at(BEHIND);
    Snowflake.assert_resumes_above(&mut server.connect(), MARK);
    server.set_clock(until_2090 + 300.0);
    let last = Snowflake.next(&mut server.connect());
    start_at(BEHIND);
    Snowflake.assert_resumes_above(&mut server.create_database("unused"), last);
}

/// A power cut in a write leaves the new bytes up to some point, and the old ones after it. The IDs
/// that this write was for were never handed out.
#[test]
fn torn_write_leaves_a_file_that_covers_all_earlier_ids() {
    let server = on_time().start();
    let mut session = server.connect();
    Snowflake.next(&mut session);
    server.set_clock(100.0);
    let last = Snowflake.next(&mut session);
    let old = fs::read(mark_file(&server)).unwrap();
    server.set_clock(200.0);
    Snowflake.next(&mut session);
    let new = fs::read(mark_file(&server)).unwrap();
    assert_eq!(old.len(), new.len());

    let first_change = (0..old.len()).find(|&at| old[at] != new[at]).unwrap();
    server.crash();
    let torn = [&new[..=first_change], &old[first_change + 1..]].concat();
    fs::write(mark_file(&server), torn).unwrap();
    assert_file_alone_covers(&server, last);
}

#[test]
fn databases_that_write_the_file_at_once_leave_it_covering_them_all() {
    let server = on_time().start();
    let names = ["one", "two", "three", "four"];
    let mut ids = Vec::new();
    for name in names {
        server.create_database(name);
    }
    for offset in [0.0, 100.0, 200.0] {
        server.set_clock(offset);
        let sessions = names.map(|name| server.connect_to(name));
        ids.extend(draw::<i64>(sessions, Snowflake.call(), 100).concat());
    }
    server.crash();
    assert_file_alone_covers(&server, *ids.iter().max().unwrap());
    assert_no_repeat(ids);
}

/// With one of its two slots lost, the file can only give the limit that lies seconds ahead.
#[test]
fn first_call_after_a_power_cut_waits_and_does_not_fail() {
    let server = Server::builder().set("distid.max_wait", 0).start();
    let last = server.connect().one(&Snowflake.burst());
    server.crash();
    let mut contents = fs::read(mark_file(&server)).unwrap();
    let half = contents.len() / 2;
    contents[..half].fill(0);
    fs::write(mark_file(&server), contents).unwrap();
    server.start();
    Snowflake.assert_resumes_above(&mut server.create_database("unused"), last);
}
