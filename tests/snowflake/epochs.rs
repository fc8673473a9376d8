//! Epochs as people write them.

use support::{Server, Sql, assert_ascending, assert_contains};

use crate::{NEXT, next};

fn epoch_of(text: &str) -> String {
    format!("SELECT epoch FROM snowflake_layout('default epoch={text}')")
}

#[test]
fn unambiguous_date_is_read_in_any_usual_spelling() {
    let server = Server::new();
    let mut session = server.connect();
    session.run("SET DateStyle = 'ISO, DMY'");
    for date in [
        "2024-01-31",
        "2024/01/31",
        "2024.01.31",
        "2024-1-31",
        "31 Jan 2024",
        "31 JANUARY 2024",
        "January 31, 2024",
        "2024-01-31 00:00:00 UTC",
        "2024-01-31T08:00:00+08:00",
        "1706659200000",
    ] {
        let epoch = session.text(&epoch_of(date));
        assert_eq!(epoch, "2024-01-31 00:00:00+00", "{date}");
    }
    assert_eq!(session.text(&epoch_of("0")), "1970-01-01 00:00:00+00");
}

#[test]
fn number_that_is_probably_not_milliseconds_is_refused_by_name() {
    let server = Server::new();
    let mut session = server.connect();
    for (number, meaning) in [
        ("2024", "year"),
        ("202401", "date"),
        ("20240131", "date"),
        ("202401310800", "date"),
        ("20240131080000", "date"),
        ("1", "seconds"),
        ("946684800", "seconds"),
        ("1706659200", "seconds"),
        ("9999999999", "seconds"),
        ("1706659200000000", "microseconds"),
        ("1706659200000000000", "nanoseconds"),
    ] {
        let error = session.error(&epoch_of(number), "22023");
        assert_contains(error, &[number, meaning]);
    }
    let setting = "ALTER SYSTEM SET distid.layout = 'default epoch=946684800'";
    assert_contains(session.error(setting, "22023"), &["seconds"]);
}

#[test]
fn ambiguous_or_impossible_date_is_refused() {
    let server = Server::new();
    let mut session = server.connect();
    for date in [
        "01/02/2024",
        "01.02.2024",
        "01-02-2024",
        "24-01-31",
        "31 Jan 24",
        "2024-02-30",
        "2024-01",
        "1706659200.5",
        "now",
        "",
    ] {
        session.error(&epoch_of(date), "22023");
    }
}

#[test]
fn database_that_has_stored_an_epoch_in_seconds_keeps_working() {
    let builder = Server::builder().set("distid.layout", "default epoch=946684800");
    let server = builder.start();
    let mut new = server.create_database("new");
    assert_contains(new.error(NEXT, "22023"), &["946684800", "seconds"]);

    // What version 0.1.0 stored with its first ID under this setting.
    let mut old = server.connect();
    old.run(
        "SELECT setval('distid_state.layout_epoch', 946684800),
                setval('distid_state.layout_bits', 1411012050),
                setval('distid_state.mark', 7000000000000000000)",
    );
    let first = next(&mut old);
    let recent = format!("SELECT snowflake_time({first}) > now() - interval '1 min'");
    assert!(old.one::<bool>(&recent));
    new.error(NEXT, "22023");
    server.restart();
    assert_ascending(&[first, next(&mut server.connect())]);
}
