//! v3 and v5 hash a name as UTF-8, whatever the database's encoding.

use support::{Server, Sql};

#[test]
fn v3_and_v5_equal_uuid_ossp_in_utf8_and_are_the_same_in_other_encodings() {
    let server = Server::new();
    let mut utf8 = server.connect();
    utf8.run(r#"CREATE EXTENSION "uuid-ossp""#);
    let long = "ü".repeat(100_000);
    for (encoding, names) in [
        ("UTF8", ["", "www.example.com", "🦀 e\u{301}"]),
        ("LATIN1", ["Müller", " ÿ ", &long]),
        ("EUC_CN", ["订单", "a中b", "例子.测试"]),
        ("SQL_ASCII", ["plain", "订单", "Müller"]),
    ] {
        let mut session = server.create_encoded_database(encoding, encoding);
        for (name, space) in names.into_iter().zip(["dns", "url", "x500"]) {
            let ours = format!("uuid_namespace('{space}'), '{name}'");
            let theirs = format!("uuid_ns_{space}(), '{name}'");
            assert_eq!(
                session.text(&format!("SELECT uuid_v3({ours}), uuid_v5({ours})")),
                utf8.text(&format!(
                    "SELECT uuid_generate_v3({theirs}), uuid_generate_v5({theirs})"
                )),
                "{encoding}"
            );
        }
    }
}

#[test]
fn text_arguments_in_other_encodings_give_a_clear_error() {
    let server = Server::new();
    for (encoding, text) in [("LATIN1", "'é'"), ("EUC_CN", "'订单'")] {
        let mut session = server.create_encoded_database(encoding, encoding);
        for function in ["uuid_namespace", "snowflake_from_text", "snowflake_layout"] {
            let error = session.error(&format!("SELECT {function}({text})"), "22023");
            support::assert_contains(error, &[text.trim_matches('\'')]);
        }
        session.error(&format!("SET distid.worker_id = {text}"), "22023");
    }
}

#[test]
fn sql_ascii_bytes_that_are_not_utf8_are_hashed_as_they_are() {
    let server = Server::new();
    let mut session = server.create_encoded_database("bytes", "SQL_ASCII");
    session.run(r#"CREATE EXTENSION "uuid-ossp""#);
    assert_eq!(
        session.text(r"SELECT uuid_v5(uuid_ns_dns(), E'\xff')"),
        session.text(r"SELECT uuid_generate_v5(uuid_ns_dns(), E'\xff')")
    );
    session.error(r"SELECT snowflake_layout(E'\xff')", "22023");
}
