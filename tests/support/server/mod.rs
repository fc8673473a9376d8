//! One PostgreSQL server in a temporary directory: its files, settings, clock and clients.

mod complaints;
mod process;
mod replication;

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use parking_lot::Mutex;
use postgres::{Client, Config, NoTls};
use tempfile::TempDir;

use crate::os::{Port, Run, isolated, read_log, unprivileged};
use crate::{Builder, Clock, Notices, Sql, eventually};

pub use process::Stop;

/// A server that is stopped and removed on drop. Threads may share it.
/// The test then fails if the log shows a failed assertion, a leak or a memory error.
///
/// Its superuser and its first database are both `postgres`, and every role is trusted.
pub struct Server {
    pub(crate) bin: PathBuf,
    pub(crate) port: Option<Port>,
    pub(crate) options: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) clock: Option<Clock>,
    pub(crate) postmaster: Mutex<Option<Child>>,
    pub(crate) dir: TempDir,
}

impl Server {
    /// A running server with the defaults of [`Builder`].
    #[expect(
        clippy::new_without_default,
        reason = "starting a server is no default value"
    )]
    pub fn new() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Holds the socket, the log and the data directory, and has room for a test's own files.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    pub fn port(&self) -> u16 {
        self.port.as_ref().map_or(5432, |port| port.number)
    }

    /// The major version, such as 15.
    pub fn version(&self) -> u32 {
        let text = fs::read_to_string(self.data_dir().join("PG_VERSION")).expect("read PG_VERSION");
        text.trim().parse().expect("a major version")
    }

    /// All that the server has logged, across restarts.
    pub fn log(&self) -> String {
        read_log(&self.log_path())
    }

    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), || {
            self.log().contains(text)
        });
    }

    fn log_path(&self) -> PathBuf {
        self.dir().join("log")
    }

    /// Changes `postgresql.conf`. If the server runs, returns once it has reloaded.
    pub fn set(&self, name: &str, value: impl ToString) {
        self.write_setting(name, Some(&value.to_string()));
        self.reload();
    }

    /// As [`Self::set`], removing the setting.
    pub fn unset(&self, name: &str) {
        self.write_setting(name, None);
        self.reload();
    }

    /// Returns once the server has read its configuration again. Does nothing if it is stopped.
    pub fn reload(&self) {
        if self.is_running() {
            let loaded = || self.connect().text("SELECT pg_conf_load_time()");
            let before = loaded();
            self.connect().run("SELECT pg_reload_conf()");
            eventually("the server reloads", || loaded() != before);
        }
    }

    pub(crate) fn write_setting(&self, name: &str, value: Option<&str>) {
        let path = self.data_dir().join("postgresql.conf");
        let old = fs::read_to_string(&path).expect("read postgresql.conf");
        let start = format!("{name} = ");
        let mut new: String = old
            .split_inclusive('\n')
            .filter(|line| !line.starts_with(['#', '\t', '\n']) && !line.starts_with(&start))
            .collect();
        if let Some(value) = value {
            let quoted = value.replace('\\', r"\\").replace('\'', "''");
            new += &format!("{start}'{quoted}'\n");
        }
        // A session may be reading the file, and must not find it empty.
        let (next, owner) = (
            self.dir().join("conf.next"),
            fs::metadata(&path).expect("stat"),
        );
        fs::write(&next, new).expect("write postgresql.conf");
        chown(&next, Some(owner.uid()), Some(owner.gid())).expect("keep its owner");
        fs::rename(next, path).expect("replace postgresql.conf");
    }

    /// Puts the server's clock this many seconds ahead of the real one, or behind if negative.
    /// It takes effect at once, and lasts across restarts.
    pub fn set_clock(&self, offset_seconds: f64) {
        self.clock().set(offset_seconds);
    }

    pub fn clock(&self) -> &Clock {
        let clock = self.clock.as_ref();
        clock.expect("build the server with fake_clock()")
    }

    /// A libpq connection string for the superuser. A `user=` appended to it wins.
    pub fn conninfo(&self, database: &str) -> String {
        let (host, port) = (self.dir().display(), self.port());
        format!("host={host} port={port} user=postgres dbname={database}")
    }

    pub fn config(&self, database: &str, role: &str) -> Config {
        let mut config = Config::new();
        config.host_path(self.dir()).port(self.port());
        config.dbname(database).user(role);
        config
    }

    pub fn connect(&self) -> Client {
        self.connect_to("postgres")
    }

    pub fn connect_to(&self, database: &str) -> Client {
        self.connect_as(database, "postgres")
    }

    pub fn connect_as(&self, database: &str, role: &str) -> Client {
        self.try_connect(database, role).expect("connect")
    }

    pub fn try_connect(&self, database: &str, role: &str) -> Result<Client, postgres::Error> {
        self.config(database, role).connect(NoTls)
    }

    /// A superuser's session, and the notices and warnings that it receives.
    pub fn connect_with_notices(&self, database: &str) -> (Client, Notices) {
        let notices = Notices::default();
        let sink = notices.clone();
        let mut config = self.config(database, "postgres");
        config.notice_callback(move |notice| sink.push(notice));
        (config.connect(NoTls).expect("connect"), notices)
    }

    /// Creates a database that has the extension, and connects to it.
    pub fn create_database(&self, name: &str) -> Client {
        self.create_encoded_database(name, "UTF8")
    }

    pub fn create_encoded_database(&self, name: &str, encoding: &str) -> Client {
        let mut client = self.create_empty_database(name, encoding);
        client.run("CREATE EXTENSION distid");
        client
    }

    /// Creates a database without the extension, and connects to it.
    pub fn create_empty_database(&self, name: &str, encoding: &str) -> Client {
        let quoted = name.replace('"', "\"\"");
        self.connect().run(&format!(
            "CREATE DATABASE \"{quoted}\" TEMPLATE template0 ENCODING '{encoding}'"
        ));
        self.connect_to(name)
    }

    /// A client program such as `pg_dump`, run in [`Self::dir`] and aimed at this server by
    /// `PG*` variables. An absolute path names a program outside the installation.
    pub fn tool(&self, program: impl AsRef<Path>) -> Command {
        self.aimed(isolated(self.bin.join(program), self.dir()))
    }

    /// As [`Self::tool`], but run as the server's user, for programs that touch data directories.
    pub fn server_tool(&self, program: &str) -> Command {
        self.aimed(unprivileged(self.bin.join(program), self.dir()))
    }

    fn aimed(&self, mut command: Command) -> Command {
        command
            .env("PGHOST", self.dir())
            .env("PGPORT", self.port().to_string())
            .env("PGUSER", "postgres")
            .env("PGDATABASE", "postgres");
        command
    }

    /// Runs a script through psql, stopping at the first error, and returns its unaligned rows.
    #[track_caller]
    pub fn psql(&self, database: &str, script: &str) -> String {
        self.tool("psql")
            .args(["-XqAt", "--set=ON_ERROR_STOP=1", "--file=-", database])
            .env("PGCLIENTENCODING", "UTF8")
            .input(script)
            .succeeds()
    }
}
