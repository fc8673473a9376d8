//! A tag is any text of 1 to 63 bytes, in any database encoding.

use support::{Client, Server, Sql, assert_contains, assert_our_error};

use crate::{next, with_tag};

/// Every function that takes an existing tag, with `$1` in its place.
const USES: [&str; 5] = [
    "SELECT segment_next($1)",
    "SELECT segment_advance($1, 5)",
    "SELECT segment_reserve($1, 5)::text",
    "SELECT segment_alter($1, step => 5, description => $1)",
    "SELECT segment_drop($1)",
];
const CREATE: &str = "SELECT segment_create($1)";

/// Creates all the tags, then takes each through its life, checking that it has its own numbers.
fn assert_all_work(session: &mut Client, tags: &[&str]) {
    for tag in tags {
        session.execute(CREATE, &[tag]).expect(tag);
    }
    for tag in tags {
        let shown = "SELECT next_id FROM segment_status WHERE tag = $1";
        for sql in [shown, USES[0]] {
            let number: i64 = session.query_one(sql, &[tag]).expect(tag).get(0);
            assert_eq!(number, 1, "{sql} for {tag:?}");
        }
        let duplicate = assert_our_error(session.execute(CREATE, &[tag]), "42710");
        assert_contains(duplicate, &[tag]);
        for sql in USES {
            session.execute(sql, &[tag]).expect(tag);
        }
        assert_our_error(session.execute(USES[0], &[tag]), "42704");
    }
    assert_eq!(session.text("SELECT tag FROM segment_status"), "");
}

#[test]
fn quotes_semicolons_case_and_chinese_are_just_text() {
    let server = Server::new();
    let (longest, widest) = ("x".repeat(63), "订".repeat(21));
    let tags = [
        "order",
        "Order",
        "order ",
        " ",
        "-",
        "1259",
        "pg_class",
        "public.order",
        "\"order\"",
        "it's",
        "a\"; DROP TABLE b; --",
        "%s %I $1 $$",
        "back\\slash",
        "two\nlines",
        "订单",
        "🧾",
        &longest,
        &longest[1..],
        &widest,
    ];
    assert_all_work(&mut server.connect(), &tags);
}

#[test]
fn name_of_no_bytes_or_over_63_is_refused_and_never_cut() {
    let server = Server::new();
    let mut session = server.connect();
    session.execute(CREATE, &[&"x".repeat(63)]).unwrap();
    let too_long = ["x".repeat(64), "订".repeat(22), "x".repeat(100_000)];
    for tag in too_long.into_iter().chain([String::new()]) {
        for sql in USES.into_iter().chain([CREATE]) {
            let error = assert_our_error(session.execute(sql, &[&tag]), "22023");
            assert!(error.message().len() < 1000, "the message is the whole tag");
            assert_contains(error, &[&format!("{} bytes", tag.len()), "63"]);
        }
    }
    for function in ["segment_create", "segment_alter", "segment_drop"] {
        session.error(&format!("SELECT {function}(NULL)"), "22023");
    }
    assert!(session.one::<bool>("SELECT segment_next(NULL) IS NULL"));
}

/// `tag` fills 63 bytes, or nearly, in the encoding, and `near` is a slip of it.
fn assert_encoding_works(encoding: &str, tag: &str, near: &str) {
    let server = Server::builder().no_extension().start();
    let mut session = server.create_encoded_database("encoded", encoding);
    assert_all_work(&mut session, &[tag, near]);

    session.execute(CREATE, &[&tag]).unwrap();
    for sql in USES {
        let error = assert_our_error(session.execute(sql, &[&near]), "42704");
        assert_eq!(error.message(), format!("tag \"{near}\" does not exist"));
        assert_contains(error.hint().unwrap(), &[tag]);
    }
    let too_long = format!("{tag}xy");
    let error = assert_our_error(session.execute(CREATE, &[&too_long]), "22023");
    assert_contains(error, &[near.get(..6).unwrap(), "63"]);

    let run_out = "SELECT segment_reserve($1, 9223372036854775807)::text";
    session.execute(USES[0], &[&tag]).unwrap();
    let error = assert_our_error(session.execute(run_out, &[&tag]), "2200H");
    assert_contains(error, &[tag]);
}

#[test]
fn latin1_tags_work_and_read_right_in_errors() {
    assert_encoding_works("LATIN1", &"é".repeat(63), &"é".repeat(62));
}

#[test]
fn euc_cn_tags_work_and_read_right_in_errors() {
    assert_encoding_works("EUC_CN", &"订".repeat(31), &"订".repeat(30));
}

#[test]
fn sql_ascii_tags_work_and_read_right_in_errors() {
    assert_encoding_works("SQL_ASCII", &"订".repeat(21), &"订".repeat(20));
}

#[test]
fn sql_ascii_tags_may_hold_bytes_that_are_no_utf_8() {
    let server = Server::builder().no_extension().start();
    let mut session = server.create_encoded_database("bytes", "SQL_ASCII");
    session.run(r"SELECT segment_create(E'caf\xe9', 10), segment_create(E'caf\xe8', 20)");
    let both = r"SELECT segment_next(E'caf\xe9'), segment_next(E'caf\xe8')";
    assert_eq!(session.text(both), "10|20");
    session.error(r"SELECT segment_next(E'caf\xff')", "42704");
}

#[test]
fn unknown_tag_gets_a_near_match_or_segment_create_as_its_hint() {
    let (_server, mut session) = with_tag("");
    session.run("SELECT segment_create('invoice'); CREATE SEQUENCE payment");
    for (tag, hint) in [
        ("Order", "\"order\""),
        ("ordre", "\"order\""),
        ("order ", "\"order\""),
        ("invoices", "\"invoice\""),
        ("payment", "segment_create"),
        ("x", "segment_create"),
    ] {
        let error = assert_our_error(session.execute(USES[0], &[&tag]), "42704");
        assert_contains(error.message(), &[tag]);
        assert_contains(error.hint().unwrap(), &[hint]);
    }
    assert_eq!(next(&mut session), 1);
}

#[test]
fn tag_may_differ_from_row_to_row() {
    let (_server, mut session) = with_tag("");
    session.run(
        "SELECT segment_create('other', 100);
         CREATE TABLE wanted AS SELECT unnest('{order,other,other,order}'::varchar[]) AS tag",
    );
    let numbers: Vec<i64> = session.column("SELECT segment_next(tag) FROM wanted");
    assert_eq!(numbers, [1, 100, 101, 2]);
}

#[test]
fn tag_whose_name_has_no_utf_8_form_troubles_no_other() {
    let server = Server::builder().no_extension().start();
    let mut session = server.create_encoded_database("japanese", "EUC_JP");
    // A user-defined character. The errors are caught here, since this client could not read them.
    let odd = r"E'\xf5\xa1'";
    session.run(&format!(
        "SELECT segment_create({odd}, max_id => 1), segment_create('order');
         CREATE FUNCTION draw(tag text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
             RETURN segment_next(tag);
         EXCEPTION WHEN OTHERS THEN
             RETURN SQLSTATE;
         END $$"
    ));
    assert_contains(
        session.error("SELECT segment_next('ordre')", "42704"),
        &["ordre"],
    );
    let draws = format!("SELECT draw({odd}), draw({odd}), draw({odd} || 'x'), draw('order')");
    assert_eq!(session.text(&draws), "1|2200H|42704|1");
    assert_eq!(
        session.text("SELECT count(reserved_to) FROM segment_status"),
        "2"
    );
}
