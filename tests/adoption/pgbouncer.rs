//! Many clients on few backends, through PgBouncer.

use std::process::Child;
use std::{env, fs, thread};

use support::postgres::{Config, NoTls};
use support::*;
use tempfile::TempDir;

/// A PgBouncer on a Unix socket, killed on drop.
struct PgBouncer {
    process: Child,
    dir: TempDir,
}

impl PgBouncer {
    fn before(server: &Server, mode: &str, pool_size: usize) -> Self {
        let dir = scratch_dir();
        let settings = format!(
            "[databases]\npostgres = {}\n\
             [pgbouncer]\nunix_socket_dir = {}\nlisten_port = 6432\nauth_type = any\n\
             pool_mode = {mode}\ndefault_pool_size = {pool_size}\n\
             log_connections = 0\nlog_disconnections = 0\n",
            server.conninfo("postgres"),
            dir.path().display(),
        );
        fs::write(dir.path().join("pgbouncer.ini"), settings).expect("write pgbouncer.ini");
        // Debian installs it outside an ordinary user's PATH.
        let path = env::var_os("PATH").unwrap_or_default();
        let program = env::split_paths(&path)
            .chain(["/usr/sbin".into()])
            .map(|dir| dir.join("pgbouncer"))
            .find(|program| program.exists())
            .expect("pgbouncer is missing: install the package of that name");
        let process = unprivileged(program, dir.path())
            .arg("pgbouncer.ini")
            .spawn();
        let process = process.expect("run pgbouncer");
        Self { process, dir }
    }

    fn connect(&self) -> Client {
        let mut config = Config::new();
        config.host_path(self.dir.path()).port(6432);
        config.user("postgres").dbname("postgres");
        eventually_some("PgBouncer takes connections", || config.connect(NoTls).ok())
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn pooled_clients_get_unique_ascending_ids_on_any_backend() {
    let server = Server::new();
    let pool = PgBouncer::before(&server, "transaction", 3);
    pool.connect().run(
        "SELECT segment_create('ticket', step => 10);
         CREATE TABLE orders (id bigint DEFAULT snowflake_next(), token uuid DEFAULT uuid_v7(),
             ticket bigint DEFAULT segment_next('ticket'), backend int DEFAULT pg_backend_pid())",
    );
    // Padded, so that the texts sort as the numbers do. Simple queries need no prepared statement.
    let insert = "INSERT INTO orders DEFAULT VALUES
                  RETURNING snowflake_to_text(id), token, lpad(ticket::text, 19)";
    let client = || -> Vec<String> {
        let mut session = pool.connect();
        (0..100).map(|_| session.text(insert)).collect()
    };
    let received = thread::scope(|scope| {
        let clients = [(); 12].map(|()| scope.spawn(client));
        clients.map(|client| client.join().expect("a client"))
    });

    for column in 0..3 {
        let values = received.each_ref().map(|rows| -> Vec<_> {
            let value = |row: &String| row.split('|').nth(column).expect("a value").to_owned();
            rows.iter().map(value).collect()
        });
        values.iter().for_each(|own| assert_ascending(own));
        assert_no_repeat(values.concat());
    }
    let backends = "SELECT count(DISTINCT backend) FROM orders";
    assert!(server.connect().one::<i64>(backends) <= 3);
}

#[test]
fn snowflake_last_belongs_to_the_backend_not_the_pooled_client() {
    let server = Server::new();
    let pool = PgBouncer::before(&server, "transaction", 1);
    let (mut first, mut second) = (pool.connect(), pool.connect());
    first.run("SELECT snowflake_next()");
    let other_clients_id = second.text("SELECT snowflake_next()");
    assert_eq!(first.text("SELECT snowflake_last()"), other_clients_id);
}

#[test]
fn session_pooling_shows_no_client_the_last_id_of_the_one_before() {
    let server = Server::new();
    let pool = PgBouncer::before(&server, "session", 1);
    let backend = pool
        .connect()
        .text("SELECT pg_backend_pid() FROM snowflake_next()");
    let seen = pool
        .connect()
        .text("SELECT pg_backend_pid(), snowflake_last()");
    assert_eq!(seen, format!("{backend}|"));
}
