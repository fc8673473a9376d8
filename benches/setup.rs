//! How a run is set up: its size, and the servers that it measures.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use support::{Builder, Run, Server, Sql, Stop};

pub const SHARED_BUFFERS_MB: usize = 512;
const SLOW_DISK: &str = "libslow_disk.so";

#[derive(Clone, Copy)]
pub struct Setup {
    /// The fraction of the full size at which to run.
    pub scale: f64,
    /// Whether the servers preload slow_disk.rs.
    pub slow_disk: bool,
}

impl Setup {
    pub fn count(self, full: usize) -> usize {
        ((full as f64 * self.scale).round() as usize).max(1)
    }

    pub fn duration(self, full: Duration) -> Duration {
        full.mul_f64(self.scale)
    }

    pub fn on_slow_disk(mut self) -> Self {
        self.slow_disk = true;
        self
    }

    /// A new server with the extension.
    pub fn server(self) -> Server {
        self.start(Server::builder())
    }

    /// A new server with the extension, configured as a real one is and not as a test's.
    pub fn start(self, builder: Builder) -> Server {
        self.start_prepared(builder, |_| ())
    }

    /// As [`Self::start`]. `prepare` runs first with `fsync` off, so it may create many files.
    pub fn start_prepared(self, builder: Builder, prepare: impl FnOnce(&Server)) -> Server {
        let server = self
            .with_disk(builder)
            .set("jit", "off")
            .set("shared_buffers", format!("{SHARED_BUFFERS_MB}MB"))
            .set("max_wal_size", "4GB")
            // Otherwise the first load would pay for the WAL files that the later ones reuse.
            .set("wal_recycle", "off")
            .unset("dynamic_shared_memory_type")
            .unset("min_wal_size")
            .unset("wal_keep_size")
            .unset("statement_timeout")
            .init();
        let mut reset = server.server_tool("pg_resetwal");
        reset.args(["--wal-segsize=16", "data"]).succeeds();
        self.copy_library(&server);
        server.set("fsync", "off");
        server.start();
        server.connect().run("CREATE EXTENSION distid");
        prepare(&server);
        server.stop(Stop::Fast);
        server.set("fsync", "on");
        self.start_flushed(&server);
        server
    }

    /// A standby on the same kind of disk, for which the commits of `primary` wait.
    pub fn synchronous_standby(self, primary: &Server) -> Server {
        let standby = self.with_disk(Server::builder()).base_backup_of(primary);
        standby.follow(primary, "standby");
        self.copy_library(&standby);
        self.start_flushed(&standby);
        primary.require_standby("standby");
        standby
    }

    fn with_disk(self, builder: Builder) -> Builder {
        match self.slow_disk {
            // Relative to the server's directory, in which it starts.
            true => builder.env("LD_PRELOAD", &format!("./{SLOW_DISK}")),
            false => builder,
        }
    }

    /// The server's user may be unable to read the directory that cargo built it in.
    fn copy_library(self, server: &Server) {
        if self.slow_disk {
            let program = env::current_exe().expect("find this program");
            let built = program.with_file_name("deps").join(SLOW_DISK);
            fs::copy(built, server.dir().join(SLOW_DISK)).expect("copy the slow disk's library");
        }
    }

    /// Earlier writes must not be flushed on the time of a measured commit.
    fn start_flushed(self, server: &Server) {
        let mut sync = Command::new("sync");
        sync.arg("--file-system").arg(server.dir()).succeeds();
        server.start();
        // The dynamic linker only warns of a library that it cannot preload.
        let maps = fs::read_to_string(format!("/proc/{}/maps", server.pid()));
        let loaded = maps
            .expect("read the server's mappings")
            .contains(SLOW_DISK);
        assert_eq!(loaded, self.slow_disk, "{SLOW_DISK} is preloaded");
    }
}
