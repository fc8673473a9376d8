//! Who may do what: a database's owner without a superuser, and the right to draw from a tag.

mod defaults;
mod event_triggers;
mod owner;
mod planted;
#[path = "../packaging/private_copy.rs"]
#[expect(dead_code, reason = "only the released scripts matter here")]
mod private_copy;
mod publications;
mod restores;
mod tags;
mod traffic;
mod updates;

use support::{Builder, Client, Run, Server, Sql};

const NEXT: &str = "SELECT segment_next('order')";

/// A server with the plain roles `keeper` and `app`, and keeper's empty database `shop`.
fn server_from(builder: Builder) -> Server {
    let server = builder.no_extension().start();
    let roles = "CREATE ROLE keeper LOGIN CREATEDB; CREATE ROLE app LOGIN";
    server.connect().run(roles);
    new_database(&server, "shop");
    server
}

fn server() -> Server {
    server_from(Server::builder())
}

/// As [`server`], where keeper has made the extension and the tag `order`, and keeper's session.
fn shop() -> (Server, Client) {
    let server = server();
    let mut keeper = server.connect_as("shop", "keeper");
    keeper.run("CREATE EXTENSION distid; SELECT segment_create('order')");
    (server, keeper)
}

/// Keeper creates an empty database, and connects to it.
fn new_database(server: &Server, name: &str) -> Client {
    let create = format!("CREATE DATABASE {name} STRATEGY file_copy");
    server.connect_as("postgres", "keeper").run(&create);
    server.connect_as(name, "keeper")
}

/// Keeper dumps a database, for [`restore`].
fn dump(server: &Server, database: &str) {
    let mut command = server.tool("pg_dump");
    command.args(["--username=keeper", "--format=custom", "--file=dump"]);
    command.arg(database).succeeds();
}

/// Restores the last dump as this role, with no error.
fn restore(server: &Server, role: &str, database: &str, options: &[&str]) {
    let mut command = server.tool("pg_restore");
    command.args(["--username", role, "--dbname", database, "--exit-on-error"]);
    command.args(options).arg("dump").succeeds();
}

/// The grants and revokes in keeper's dump of a database, sorted.
fn dumped_grants(server: &Server, database: &str) -> Vec<String> {
    let mut command = server.tool("pg_dump");
    let script = command.args(["--username=keeper", database]).succeeds();
    let mut grants: Vec<_> = (script.lines().map(str::to_owned))
        .filter(|line| line.starts_with("GRANT") || line.starts_with("REVOKE"))
        .collect();
    grants.sort();
    grants
}

/// Each right on each of the extension's objects.
const RIGHTS: &str = "
    SELECT pg_describe_object(classid, objid, 0), grantee::regrole::text, privilege_type, is_grantable
    FROM distid_state.members()
    JOIN (SELECT tableoid, oid, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
          UNION ALL SELECT tableoid, oid, relacl FROM pg_class
          UNION ALL SELECT tableoid, oid, nspacl FROM pg_namespace) o (classid, objid, acl)
        USING (classid, objid),
    aclexplode(acl)
    ORDER BY 1, 2, 3";
