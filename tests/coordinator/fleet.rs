//! A coordinator and its members, set up as the manual says.

use support::{Builder, Client, DbError, Server, Sql, assert_our_error, eventually_some};

pub const SNOWFLAKE: &str = "SELECT snowflake_next()";
pub const ORDER: &str = "SELECT segment_next('order')";
pub const GRANT: &str = "GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA distid_coordinator TO member";

/// Has the tag `order`, and the role `member` with the one documented grant.
pub fn coordinator() -> Server {
    coordinator_from(Server::builder())
}

pub fn coordinator_from(builder: Builder) -> Server {
    let server = builder.start();
    prepare_coordinator(&mut server.connect());
    server
}

pub fn prepare_coordinator(session: &mut Client) {
    session.run("CREATE ROLE member LOGIN; SELECT segment_create('order')");
    session.run(GRANT);
}

pub fn address(coordinator: &Server) -> String {
    format!("{} user=member", coordinator.conninfo("postgres"))
}

/// Calls in four times a second. A call that should succeed has all the time that it needs.
pub fn member_at(address: &str) -> Builder {
    Server::builder()
        .set("distid.coordinator", address)
        .set("distid.lease_time", "1s")
        .set("distid.max_wait", "60s")
}

pub fn member(coordinator: &Server) -> Builder {
    member_at(&address(coordinator))
}

/// Starts a member that has the global tag `order`.
pub fn with_order(member: Builder) -> Server {
    let server = member.start();
    let create = "SELECT segment_create('order', global => true)";
    server.connect().run(create);
    server
}

/// A running copy of `source` that takes writes.
pub fn clone_of(source: &Server, name: &str) -> Server {
    let builder = Server::builder().set("cluster_name", name);
    let clone = builder.base_backup_of(source);
    clone.start();
    clone
}

/// A session that soon gives up on the coordinator.
pub fn impatient(server: &Server) -> Client {
    let mut session = server.connect();
    session.run("SET distid.max_wait = '100ms'");
    session
}

/// Expects `sql` to fail with 53000 each time, and repeats it until the error gives `cause`.
#[track_caller]
pub fn unavailable(server: &Server, sql: &str, cause: &str) -> DbError {
    let mut session = impatient(server);
    eventually_some(&format!("{sql} fails for {cause:?}"), || {
        let error = session.error(sql, "53000");
        error.to_string().contains(cause).then_some(error)
    })
}

/// Repeats `sql` until it fails, which must be with `sqlstate`.
#[track_caller]
pub fn stops_with(session: &mut Client, sql: &str, sqlstate: &str) -> DbError {
    let error = eventually_some(&format!("{sql} fails"), || session.batch_execute(sql).err());
    assert_our_error(Err::<(), _>(error), sqlstate)
}

/// Waits until the coordinator has answered `server` this many more times.
pub fn await_calls(server: &Server, count: usize) {
    let mut session = server.connect();
    for _ in 0..count {
        let last = session.text("SELECT coalesce(last_contact, 'epoch') FROM coordinator_status");
        session.wait_until(&format!(
            "SELECT last_contact > '{last}' FROM coordinator_status"
        ));
    }
}

pub fn await_outage(server: &Server) {
    let noticed = "SELECT NOT reachable AND last_error IS NOT NULL FROM coordinator_status";
    server.connect().wait_until(noticed);
}

/// The worker ID in a new snowflake.
pub fn worker(server: &Server) -> i32 {
    let sql = "SELECT snowflake_worker(snowflake_next())";
    server.connect().one(sql)
}

/// A column of `segment_status` for the tag `order`.
pub fn order_status(session: &mut Client, column: &str) -> i64 {
    session.one(&format!(
        "SELECT {column} FROM segment_status WHERE tag = 'order'"
    ))
}
