//! TypeIDs and ULIDs.

use support::{Edition, Sql, assert_contains, in_both_editions};

use crate::{app, start};

in_both_editions!(
    uuids_convert_both_ways,
    malformed_texts_are_refused_with_their_cause,
);

/// The version 7 example of RFC 9562.
const UUID: &str = "017f22e2-79b0-7cc3-98c4-dc0c0c07398f";
const SYMBOLS: &str = "01fwhe4ydgfk1shh6w1g60eecf";

fn uuids_convert_both_ways(edition: Edition) {
    let (server, _) = start(edition);
    let mut app = app(&server);
    let (zeros, longest) = ("0".repeat(26), "x".repeat(63));
    let highest = format!("7{}", "z".repeat(25));
    for (prefix, start, uuid, symbols) in [
        ("user", "user_", UUID, SYMBOLS),
        ("", "", UUID, SYMBOLS),
        ("a__b", "a__b_", &"0".repeat(32), &zeros),
        (&longest, &format!("{longest}_"), &"f".repeat(32), &highest),
    ] {
        let (typeid, ulid) = (format!("{start}{symbols}"), symbols.to_uppercase());
        let found = app.text(&format!(
            "SELECT uuid_to_typeid('{prefix}', id), uuid_to_ulid(id), id = ALL (ARRAY[
                 uuid_from_typeid('{typeid}'), uuid_from_typeid('{typeid}', '{prefix}'),
                 uuid_from_ulid('{ulid}'), uuid_from_ulid(E' {symbols}\\r\\n')])
             FROM CAST('{uuid}' AS uuid) id"
        ));
        assert_eq!(found, format!("{typeid}|{ulid}|t"));
    }
    let immutable = "SELECT count(*) FROM pg_proc
                     WHERE proname ~ '^uuid_(to|from)_(typeid|ulid)$' AND provolatile = 'i' AND proisstrict";
    assert_eq!(app.text(immutable), "5");
}

fn malformed_texts_are_refused_with_their_cause(edition: Edition) {
    let (server, _) = start(edition);
    let mut app = app(&server);
    let mut refused = |call: &str, cause: &str| {
        let sql = format!("SELECT {call} FROM btrim('{SYMBOLS}') s");
        assert_contains(app.error(&sql, "22023"), &[cause]);
    };
    for prefix in [
        "'User'",
        "'v2'",
        "'a-b'",
        "'ü'",
        "' a'",
        "'_a'",
        "'a_'",
        "'_'",
        "repeat('x', 64)",
    ] {
        refused(
            &format!("uuid_to_typeid({prefix}, '{UUID}')"),
            "invalid prefix",
        );
        refused(
            &format!("uuid_from_typeid({prefix} || '_' || s)"),
            "prefix is malformed",
        );
    }
    refused("uuid_from_typeid('_' || s)", "prefix is malformed");
    refused("uuid_from_typeid('user_' || s, 'use')", "not \"use\"");
    refused("uuid_from_typeid('user_' || s, '')", "not \"\"");
    refused("uuid_from_typeid(s, 'user')", "not \"user\"");
    refused("uuid_from_typeid(s || ' ')", "contain \" \"");
    refused("uuid_from_typeid(upper(s))", "contain \"F\"");
    refused(
        "uuid_from_typeid(repeat('x', 63) || '_' || s || '0')",
        "26 characters",
    );
    for (symbols, cause) in [
        ("''", "26 characters"),
        ("left(s, -1)", "26 characters"),
        ("s || '0'", "26 characters"),
        ("repeat('0', 10000000)", "26 characters"),
        ("'8' || substr(s, 2)", "0 to 7"),
        ("replace(s, 'k', ' ')", "contain \" \""),
        ("replace(s, 'k', '-')", "contain \"-\""),
        ("replace(s, '1', 'i')", "contain \"i\""),
        ("replace(s, '1', 'l')", "contain \"l\""),
        ("replace(s, '0', 'o')", "contain \"o\""),
        ("replace(s, 'w', 'u')", "contain \"u\""),
        ("replace(s, 'ee', 'é')", "ASCII"),
    ] {
        refused(&format!("uuid_from_ulid({symbols})"), cause);
        refused(&format!("ulid_time({symbols})"), cause);
        refused(&format!("uuid_from_typeid({symbols})"), cause);
        refused(&format!("uuid_from_typeid('user_' || {symbols})"), cause);
    }
}

#[test]
fn a_refusal_quotes_the_text_in_any_encoding() {
    let server = support::Server::new();
    let mut session = server.create_encoded_database("latin", "LATIN1");
    assert_contains(
        session.error("SELECT uuid_from_ulid('café')", "22023"),
        &["\"café\""],
    );
    assert_contains(
        session.error("SELECT public_id('café', 1)", "42704"),
        &["\"café\""],
    );
}
