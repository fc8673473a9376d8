//! `ALTER DEFAULT PRIVILEGES` has no say in the rights on distid's objects.

use support::Sql;

use crate::{NEXT, RIGHTS, dumped_grants, new_database, server};

#[test]
fn default_privileges_change_neither_the_rights_nor_what_a_dump_says_of_them() {
    let server = server();
    server.connect_to("shop").run("CREATE EXTENSION distid");
    let usual = server.connect_to("shop").text(RIGHTS);
    assert_eq!(dumped_grants(&server, "shop"), [""; 0]);

    for (database, change) in [
        ("stingy", "REVOKE ALL ON {} FROM PUBLIC"),
        ("open", "GRANT ALL ON {} TO PUBLIC"),
        (
            "generous",
            "GRANT ALL ON {} TO app, pg_monitor, pg_database_owner WITH GRANT OPTION",
        ),
    ] {
        let mut keeper = new_database(&server, database);
        let mut admin = server.connect_to(database);
        for kind in ["FUNCTIONS", "TABLES", "SEQUENCES", "SCHEMAS"] {
            let change = change.replace("{}", kind);
            admin.run(&format!("ALTER DEFAULT PRIVILEGES {change}"));
        }
        keeper.run("CREATE EXTENSION distid");
        assert_eq!(admin.text(RIGHTS), usual, "{change}");
        assert_eq!(dumped_grants(&server, database), [""; 0], "{change}");

        keeper.run("SELECT segment_create('order')");
        let mut app = server.connect_as(database, "app");
        app.run(&format!("{NEXT}, snowflake_time(snowflake_next())"));
        app.pg_error("SELECT nextval('distid_tags.order')", "42501");
    }
}
