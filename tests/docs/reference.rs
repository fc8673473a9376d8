//! The reference must name all that a user can call, set or read.

use support::{Server, Sql, repository};

use crate::assert_none;
use crate::page::Page;

const PUBLIC_NAMES: &str = "
    SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION SELECT unnest(proargnames) FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION SELECT table_name FROM information_schema.views WHERE table_schema = 'public'
    UNION SELECT column_name FROM information_schema.columns WHERE table_schema = 'public'
    UNION SELECT name FROM pg_settings WHERE name LIKE 'distid.%'";

#[test]
fn reference_names_every_function_argument_view_column_and_setting() {
    let reference = Page::read(&repository().join("docs/reference.md"));
    let is_separator = |c: char| !crate::is_name_char(c) && c != '.';
    let words: Vec<_> = (reference.code_spans.iter())
        .flat_map(|span| span.split(is_separator))
        .collect();

    let server = Server::new();
    let mut session = server.connect();
    session.run("LOAD 'distid'");
    let names = session.text(PUBLIC_NAMES);
    assert!(names.contains("snowflake_next") && names.contains("distid.worker_id"));
    let missing = names.lines().filter(|name| !words.contains(name));
    assert_none(missing.map(|name| format!("docs/reference.md does not name {name}")));
}
