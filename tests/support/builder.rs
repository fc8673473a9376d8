//! The ways to make a server: new, from a base backup, or as a standby.

use std::fmt::Display;
use std::path::PathBuf;
use std::process::Command;

use parking_lot::Mutex;

use crate::install::{new_cluster, old_pg_bin, pg_bin};
use crate::os::{Port, Run, scratch_dir};
use crate::{Clock, Server, Sql};

/// The worker ID of a new server, unless the test sets another.
pub const WORKER_ID: i32 = 7;

const BASE_SETTINGS: [(&str, &str); 13] = [
    ("shared_buffers", "16MB"),
    // kill -9 leaves the operating system's cache alone, so nothing written is lost.
    ("fsync", "off"),
    ("max_wal_size", "1GB"),
    ("wal_keep_size", "256MB"),
    ("wal_retrieve_retry_interval", "100ms"),
    // Unlike POSIX shared memory, these files go with the data directory.
    ("dynamic_shared_memory_type", "mmap"),
    ("autovacuum", "off"),
    ("jit", "off"),
    ("timezone", "UTC"),
    ("log_timezone", "UTC"),
    ("log_checkpoints", "off"),
    ("log_line_prefix", "%m [%p] %e "),
    // A test that hangs fails instead.
    ("statement_timeout", "5min"),
];

/// Whether servers preload distid where their test leaves that open. `PRELOAD=1` asks for it.
pub fn preloads() -> bool {
    match std::env::var("PRELOAD").unwrap_or_default().as_str() {
        "" | "0" => false,
        "1" => true,
        other => panic!("PRELOAD is {other:?}, and must be 0 or 1"),
    }
}

/// Options for a [`Server`]. By default it has [`WORKER_ID`], and has the extension in the database
/// `postgres`. It preloads distid if [`preloads`] says so.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    settings: Vec<(String, Option<String>)>,
    options: Vec<String>,
    env: Vec<(String, String)>,
    clock: Option<f64>,
    no_extension: bool,
    tcp: bool,
    bin: Option<PathBuf>,
}

impl Builder {
    /// Puts a setting in `postgresql.conf`.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.push((name.into(), Some(value.to_string())));
        self
    }

    /// Leaves out a setting that the server would have by default, or from its source.
    pub fn unset(mut self, name: &str) -> Self {
        self.settings.push((name.into(), None));
        self
    }

    pub fn worker_id(self, value: impl ToString) -> Self {
        self.set("distid.worker_id", value)
    }

    /// Preloads distid, whatever `PRELOAD` says.
    pub fn preload(self) -> Self {
        self.set("shared_preload_libraries", "distid")
    }

    /// Does not preload distid, whatever `PRELOAD` says.
    pub fn no_preload(self) -> Self {
        self.unset("shared_preload_libraries")
    }

    /// Puts a setting on the server's command line.
    pub fn option(mut self, name: &str, value: impl Display) -> Self {
        self.options.push(format!("--{name}={value}"));
        self
    }

    /// Skips `CREATE EXTENSION`.
    pub fn no_extension(mut self) -> Self {
        self.no_extension = true;
        self
    }

    /// Sets a variable in the server's environment.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Gives the server a [`Clock`] of its own, so that [`Server::set_clock`] works.
    pub fn fake_clock(self) -> Self {
        self.clock(0.0)
    }

    /// As [`Self::fake_clock`], starting this many seconds ahead of the real clock.
    pub fn clock(mut self, offset_seconds: f64) -> Self {
        self.clock = Some(offset_seconds);
        self
    }

    /// Also listens on 127.0.0.1, at [`Server::port`].
    pub fn tcp(mut self) -> Self {
        self.tcp = true;
        self
    }

    /// Uses the PostgreSQL that `pg_upgrade` starts from.
    pub fn old_version(self) -> Self {
        self.installation(old_pg_bin())
    }

    /// Uses the PostgreSQL in this `bin` directory.
    pub fn installation(mut self, bin: impl Into<PathBuf>) -> Self {
        self.bin = Some(bin.into());
        self
    }

    /// A new, running server.
    pub fn start(self) -> Server {
        let server = self.init();
        server.start();
        if !self.no_extension {
            server.connect().run("CREATE EXTENSION distid");
        }
        server
    }

    /// A new server that is stopped and has no extension yet.
    pub fn init(&self) -> Server {
        let server = self.without_data();
        new_cluster(&server.bin, &server.data_dir());
        for (name, value) in BASE_SETTINGS {
            server.write_setting(name, Some(value));
        }
        server.write_setting("distid.worker_id", Some(&WORKER_ID.to_string()));
        server.write_setting("shared_preload_libraries", preloads().then_some("distid"));
        self.configured(server)
    }

    /// A stopped copy of `source`, with its settings except for those given here.
    pub fn base_backup_of(&self, source: &Server) -> Server {
        let server = self.without_data();
        server
            .server_tool("pg_basebackup")
            .args(["--pgdata=data", "--checkpoint=fast", "--no-sync"])
            .args(["--no-manifest", "--dbname", &source.conninfo("postgres")])
            .succeeds();
        self.configured(server)
    }

    /// A stopped server whose data directory `command`, such as `mv`, makes of a stopped `source`'s.
    pub fn files_of(&self, source: &Server, command: &[&str]) -> Server {
        let server = self.without_data();
        Command::new(command[0])
            .args(&command[1..])
            .args([source.data_dir(), server.data_dir()])
            .succeeds();
        self.configured(server)
    }

    /// A running standby that streams from `primary`, where it is known as `name`.
    pub fn standby_of(&self, primary: &Server, name: &str) -> Server {
        let server = self.base_backup_of(primary);
        server.follow(primary, name);
        server.start();
        let streaming = format!(
            "SELECT EXISTS (SELECT FROM pg_stat_replication
                            WHERE application_name = '{name}' AND state = 'streaming')"
        );
        primary.connect().wait_until(&streaming);
        server
    }

    fn without_data(&self) -> Server {
        let mut server = Server {
            bin: self.bin.clone().unwrap_or_else(pg_bin),
            port: self.tcp.then(Port::reserve),
            options: self.options.clone(),
            env: self.env.clone(),
            clock: self.clock.map(|_| Clock::default()),
            postmaster: Mutex::default(),
            dir: scratch_dir(),
        };
        if let Some(offset) = self.clock {
            server.env.extend(server.clock().variables());
            server.set_clock(offset);
        }
        server
    }

    fn configured(&self, server: Server) -> Server {
        if self.clock.is_some() {
            // A step ahead would end the statements that are running.
            server.write_setting("statement_timeout", None);
        }
        for (name, value) in &self.settings {
            server.write_setting(name, value.as_deref());
        }
        server
    }
}
