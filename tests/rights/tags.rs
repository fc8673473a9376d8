//! `segment_grant` and `segment_revoke`.

use support::{Client, Pending, Server, Sql, assert_contains};

use crate::{NEXT, dump, new_database, restore, shop};

const CLOSE: &str = "SELECT segment_revoke('order', 'public')";
const GRANT: &str = "SELECT segment_grant('order', 'app')";
const REVOKE: &str = "SELECT segment_revoke('order', 'app')";

/// As [`shop`], with a session of `app` that has drawn the number 1.
fn in_use() -> (Server, Client, Client) {
    let (server, keeper) = shop();
    let mut app = server.connect_as("shop", "app");
    assert_eq!(app.text(NEXT), "1");
    (server, keeper, app)
}

#[track_caller]
fn assert_refused(session: &mut Client) {
    assert_contains(session.error(NEXT, "42501"), &["order"]);
}

#[test]
fn open_sessions_follow_each_committed_change_and_a_refusal_uses_no_number() {
    let (server, mut keeper, mut app) = in_use();
    app.run(&format!("PREPARE draw AS {NEXT}"));
    keeper.run(&format!("BEGIN; {CLOSE}"));
    assert_eq!(app.text("EXECUTE draw"), "2");
    keeper.run("ROLLBACK");
    assert_eq!(app.text("EXECUTE draw"), "3");

    keeper.run(CLOSE);
    assert_refused(&mut app);
    app.error("EXECUTE draw", "42501");
    app.error("SELECT segment_next(tag) FROM lower('ORDER') tag", "42501");
    assert_eq!(keeper.text(NEXT), "4");
    assert_eq!(server.connect_to("shop").text(NEXT), "5");

    keeper.run(GRANT);
    assert_eq!(app.text("EXECUTE draw"), "6");
    keeper.run(REVOKE);
    assert_refused(&mut app);
    keeper.run("SELECT segment_grant('order', 'public')");
    assert_eq!(app.text(NEXT), "7");
}

#[test]
fn open_transaction_loses_the_right_at_the_commit() {
    let (_server, mut keeper, mut app) = in_use();
    keeper.run(CLOSE);
    for isolation in ["READ COMMITTED", "REPEATABLE READ"] {
        keeper.run(GRANT);
        // Enough for a refill, whose lock must not hold off the revoke.
        app.run(&format!(
            "BEGIN ISOLATION LEVEL {isolation}; {NEXT} FROM generate_series(1, 50000)"
        ));
        keeper.run(&format!("BEGIN; {REVOKE}"));
        app.run(NEXT);
        keeper.run("COMMIT");
        assert_refused(&mut app);
        app.run("ROLLBACK");
    }
}

#[test]
fn right_is_that_of_the_current_role() {
    let (server, mut keeper) = shop();
    keeper.run(&format!(
        "{CLOSE};
         CREATE FUNCTION lent() RETURNS bigint SECURITY DEFINER LANGUAGE sql AS $$ {NEXT} $$;
         CREATE FUNCTION plain() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN segment_next('order'); END $$"
    ));
    let mut admin = server.connect_to("shop");
    for draw in [NEXT, "SELECT plain()"] {
        admin.run(&format!("BEGIN; {draw}; SET LOCAL ROLE app"));
        admin.error(draw, "42501");
        admin.run("ROLLBACK");
    }
    let mut app = server.connect_as("shop", "app");
    assert_eq!(app.text("SELECT lent()"), "3");
    app.error("SELECT lent(), segment_next('order')", "42501");
}

#[test]
fn right_ends_with_the_membership_that_gave_it() {
    let (server, mut keeper, mut app) = in_use();
    let mut admin = server.connect();
    admin.run("CREATE ROLE \"Sales Team\" ROLE app");
    keeper.run(&format!("{CLOSE}, segment_grant('order', 'Sales Team')"));
    assert_eq!(app.text(NEXT), "2");
    admin.run("REVOKE \"Sales Team\" FROM app");
    assert_refused(&mut app);

    assert_eq!(keeper.text(NEXT), "3");
    admin.run("ALTER DATABASE shop OWNER TO app");
    assert_refused(&mut keeper);
    assert_eq!(app.text(NEXT), "4");
}

#[test]
fn reading_all_data_is_not_drawing() {
    let (server, mut keeper, mut app) = in_use();
    keeper.run(CLOSE);
    let roles = "GRANT pg_read_all_data, pg_monitor TO app";
    server.connect().run(roles);
    assert_refused(&mut app);
}

#[test]
fn position_of_a_closed_tag_is_hidden_and_a_grant_allows_no_write() {
    let (_server, mut keeper, mut app) = in_use();
    let listed = "SELECT last_value FROM pg_sequences WHERE sequencename = 'order'";
    keeper.run(CLOSE);
    assert_eq!(app.text(listed), "");
    for read in [
        "TABLE distid_tags.order",
        "TABLE segment_status",
        "SELECT distid_state.tag_status('distid_tags.order'::regclass)",
    ] {
        app.pg_error(read, "42501");
    }
    keeper.run(GRANT);
    assert_eq!(app.text(listed), "1000");
    app.pg_error("SELECT nextval('distid_tags.order')", "42501");
    app.pg_error("SELECT setval('distid_tags.order', 1)", "42501");
}

#[test]
fn closed_tags_stay_closed_through_dump_after_dump() {
    let (server, mut keeper) = shop();
    keeper.run(&format!(
        "{CLOSE}, segment_create('open'), segment_create('granted');
         SELECT segment_revoke('granted', 'public'), segment_grant('granted', 'app')"
    ));
    new_database(&server, "copy");
    dump(&server, "shop");
    for (role, options) in [
        ("keeper", &["--if-exists"][..]),
        ("keeper", &["--no-owner"]),
        ("postgres", &["--no-owner"]),
        ("postgres", &[]),
    ] {
        restore(&server, role, "copy", &[&["--clean"], options].concat());
        let mut app = server.connect_as("copy", "app");
        assert_refused(&mut app);
        app.run("SELECT segment_next('open'), segment_next('granted')");
        let hand_over = "SELECT segment_grant(tag, 'pg_database_owner') FROM segment_status";
        server.connect_as("copy", "keeper").run(hand_over);
        assert_refused(&mut app);
        dump(&server, "copy");
    }
}

#[test]
fn open_tag_restored_without_grants_is_open_until_public_is_revoked() {
    let (server, mut keeper) = shop();
    dump(&server, "shop");
    let mut app = server.connect_as("shop", "app");
    for change in ["SELECT segment_grant('order', 'keeper')", REVOKE] {
        restore(&server, "keeper", "shop", &["--clean", "--no-acl"]);
        assert_eq!(app.text(NEXT), "1");
        keeper.run(change);
        assert_eq!(app.text(NEXT), "2");
    }

    // A grant whose snapshot still shows the tag without grants does not open it again.
    restore(&server, "keeper", "shop", &["--clean", "--no-acl"]);
    keeper.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    server.connect_to("shop").run(CLOSE);
    keeper.run("SELECT segment_grant('order', 'keeper'); COMMIT");
    assert_refused(&mut app);
}

#[test]
fn revoke_that_leaves_the_right_in_place_says_so() {
    let (server, mut keeper) = shop();
    let (mut admin, notices) = server.connect_with_notices("shop");
    admin.run(REVOKE);
    assert_contains(&notices.take()[0], &["can still draw", "through: public"]);
    admin.run(&format!("{CLOSE}; {GRANT}; {REVOKE}; {REVOKE}"));
    assert!(notices.take().is_empty());
    for owner in ["keeper", "pg_database_owner"] {
        admin.run(&format!("SELECT segment_revoke('order', '{owner}')"));
        assert_contains(&notices.take()[0], &["through: pg_database_owner"]);
    }
    assert_eq!(keeper.text(NEXT), "1");
    dump(&server, "shop");
}

#[test]
fn bad_arguments_are_explained_and_names_are_never_code() {
    let (server, mut keeper) = shop();
    keeper.run("SELECT segment_create(repeat('x', 63))");
    for function in ["segment_grant", "segment_revoke"] {
        for (arguments, sqlstate) in [
            ("NULL, 'app'", "22023"),
            ("'', 'app'", "22023"),
            ("'order', NULL", "22023"),
            ("repeat('x', 64), 'app'", "22023"),
            ("'ordr', 'app'", "42704"),
            ("'order', 'App'", "42704"),
            ("'order', ''", "42704"),
            ("'order', '10'", "42704"),
            ("'order', '-'", "42704"),
            ("'order', 'current_user'", "42704"),
            ("'order', 'app WITH GRANT OPTION'", "42704"),
        ] {
            keeper.error(&format!("SELECT {function}({arguments})"), sqlstate);
        }
    }
    let odd = r#"CREATE ROLE "a""; --%s" LOGIN"#;
    server.connect().run(odd);
    keeper.run(
        r#"SELECT segment_create('订 "x"; --', global => true), segment_revoke('order', ' PUBLIC ');
           SELECT segment_grant(tag, 'a"; --%s') FROM segment_status"#,
    );
    assert_eq!(server.connect_as("shop", "a\"; --%s").text(NEXT), "1");
    assert_refused(&mut server.connect_as("shop", "app"));
}

#[test]
fn changes_to_one_tags_rights_take_turns() {
    let (server, mut keeper, mut app) = in_use();
    keeper.run(&format!("BEGIN; {CLOSE}"));
    let mut admin = server.connect_to("shop");
    admin.run("SET distid.max_wait = '10ms'");
    admin.error(GRANT, "55P03");
    admin.run("SET distid.max_wait = '10min'");
    let grant = Pending::waiting(&server, admin, GRANT, "Lock");
    keeper.run("COMMIT");
    grant.finish().1.unwrap();
    assert_eq!(app.text(NEXT), "2");
    keeper.run(REVOKE);
    assert_refused(&mut app);
}

#[test]
fn grant_takes_turns_with_altering_dropping_and_remaking_the_tag() {
    let (server, mut keeper) = shop();
    let patient = || {
        let mut admin = server.connect_to("shop");
        admin.run("SET distid.max_wait = '10min'");
        admin
    };
    let alter = "SELECT segment_alter('order', step => 5)";
    let remake = "SELECT segment_drop('order'), segment_create('order')";
    for (first, second) in [
        (CLOSE, alter),
        (CLOSE, remake),
        (alter, CLOSE),
        (remake, CLOSE),
    ] {
        keeper.run(&format!("BEGIN; {first}"));
        let waiting = Pending::waiting(&server, patient(), second, "Lock");
        keeper.run("COMMIT");
        waiting.finish().1.unwrap();
    }
    assert_refused(&mut server.connect_as("shop", "app"));

    keeper.run("BEGIN; SELECT segment_drop('order')");
    let waiting = Pending::waiting(&server, patient(), GRANT, "Lock");
    keeper.run("COMMIT");
    waiting.fails("42704");
}
