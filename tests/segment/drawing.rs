//! Drawing numbers: order, uniqueness, transactions, and the calls that are refused.

use support::{Run, Server, Sql, assert_ascending, assert_contains, assert_no_repeat, draw};

use crate::{CALL, NEXT, create, impatient, next, status, take, with_tag};

const TABLE: &str =
    "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT segment_next('order'), line int)";

#[test]
fn extension_tag_table_and_first_insert_fit_in_one_transaction() {
    let server = Server::builder().no_extension().start();
    let mut session = server.connect();
    session.run(&format!(
        "BEGIN; CREATE EXTENSION distid; SELECT segment_create('order'); {TABLE};
         INSERT INTO orders (line) VALUES (1), (2); COMMIT"
    ));
    assert_eq!(session.text("TABLE orders"), "1|1\n2|2");
    assert_eq!(next(&mut server.connect()), 3);
}

#[test]
fn role_with_only_insert_copies_rows_and_makes_the_first_range() {
    let (server, mut admin) = with_tag("step => 2");
    admin.run(&format!(
        "{TABLE}; CREATE ROLE app LOGIN; GRANT INSERT ON orders TO app"
    ));
    let mut psql = server.tool("psql");
    psql.args(["-X", "-Uapp", "-c", "COPY orders (line) FROM STDIN"]);
    psql.input("10\n20\n30\n").succeeds();
    assert_eq!(admin.text("TABLE orders"), "1|10\n2|20\n3|30");
}

#[test]
fn lastval_is_untouched() {
    let (_server, mut session) = with_tag("step => 1");
    take(&mut session, 10);
    session.pg_error("SELECT lastval()", "55000");
    session.run("CREATE SEQUENCE own START 42; SELECT nextval('own')");
    take(&mut session, 1000);
    assert_eq!(session.text("SELECT lastval()"), "42");
}

#[test]
fn million_numbers_in_two_databases_repeat_in_neither() {
    let (server, _) = with_tag("");
    create(&mut server.create_database("other"), "");
    let databases = ["postgres", "other"];
    let sessions = (0..8).map(|i| server.connect_to(databases[i / 4]));
    let drawn: Vec<Vec<i64>> = draw(sessions, CALL, 125_000);
    drawn.iter().for_each(|numbers| assert_ascending(numbers));
    for database in drawn.chunks(4) {
        let mut numbers = database.concat();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(1..=500_000));
    }
}

#[test]
fn sixty_four_sessions_on_step_1_neither_repeat_nor_stall() {
    let (server, mut admin) = with_tag("step => 1");
    let mut drawn: Vec<i64> = Vec::new();
    // Each round starts from a step of 1 again.
    for _ in 0..3 {
        let sessions: Vec<Vec<i64>> = draw((0..64).map(|_| server.connect()), CALL, 300);
        sessions.iter().for_each(|own| assert_ascending(own));
        drawn.extend(sessions.concat());
        admin.run("SELECT segment_alter('order', step => 1)");
        admin.wait_until("SELECT count(*) < 20 FROM pg_stat_activity");
    }
    assert_no_repeat(drawn);
}

#[test]
fn later_call_gets_the_next_number_and_a_new_connection_wastes_none() {
    let (server, mut open) = with_tag("step => 7");
    open.run("BEGIN");
    for round in 0..20 {
        assert_eq!(next(&mut open), 2 * round + 1);
        assert_eq!(next(&mut server.connect()), 2 * round + 2);
    }
}

#[test]
fn rollback_returns_no_range_and_an_open_transaction_blocks_nobody() {
    let (server, mut first) = with_tag("step => 10");
    let mut other = impatient(&server);
    first.run("BEGIN; SAVEPOINT early");
    let mut numbers = take(&mut first, 25);
    numbers.extend(take(&mut other, 5000));
    first.run("ROLLBACK TO early");
    numbers.extend(take(&mut first, 50_000));
    first.run("ROLLBACK");
    numbers.extend(take(&mut other, 5));
    numbers.extend(take(&mut first, 5));
    assert_ascending(&numbers);
}

#[test]
fn tags_need_neither_a_worker_id_nor_a_sound_clock() {
    let server = Server::builder()
        .unset("distid.worker_id")
        .fake_clock()
        .start();
    let mut session = server.connect();
    create(&mut session, "step => 1");
    let mut numbers = take(&mut session, 50);
    server.set_clock(-86_400.0);
    numbers.extend(take(&mut session, 500));
    assert!(numbers.into_iter().eq(1..=550));
}

#[test]
fn read_only_transaction_is_refused_with_or_without_a_live_range() {
    let (_server, mut session) = with_tag("");
    for before in ["", NEXT] {
        session.run(&format!("BEGIN; {before}; SET TRANSACTION READ ONLY"));
        session.error(NEXT, "25006");
        session.run("ROLLBACK");
    }
    session.run("SET default_transaction_read_only = on");
    session.error("SELECT segment_advance('order', 5000)", "25006");
    session.error("SELECT segment_reserve('order', 5)", "25006");
    assert_eq!(status(&mut session, "next_id, reserved_to"), "2|1000");
}

#[test]
fn standby_shows_tags_but_draws_none() {
    let (primary, mut session) = with_tag("");
    next(&mut session);
    let standby = Server::builder().standby_of(&primary, "standby");
    let mut reader = standby.connect();
    reader.error(NEXT, "25006");
    assert_eq!(status(&mut reader, "reserved_to"), "1000");
}

#[test]
fn unlogged_tag_is_refused() {
    let (_server, mut session) = with_tag("");
    next(&mut session);
    session.run("ALTER SEQUENCE distid_tags.order SET UNLOGGED");
    assert_contains(session.error(NEXT, "55000"), &["SET LOGGED"]);
    session.run("ALTER SEQUENCE distid_tags.order SET LOGGED");
    assert_eq!(next(&mut session), 1001);
}

#[test]
fn call_site_whose_tag_is_a_variable_draws_from_the_tag_of_each_call() {
    let (_server, mut session) = with_tag("");
    session.run(
        "SELECT segment_create('invoice', start => 5001);
         CREATE FUNCTION draw(tag text) RETURNS bigint
         LANGUAGE plpgsql AS $$ BEGIN RETURN segment_next(tag); END $$",
    );
    let tags = "unnest('{order,invoice,order,invoice}'::text[]) tag";
    let numbers: Vec<i64> = session.column(&format!("SELECT draw(tag) FROM {tags}"));
    assert_eq!(numbers, [1, 5001, 2, 5002]);
}
