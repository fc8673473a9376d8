//! A throwaway Redis on a loopback port.

use std::path::PathBuf;
use std::process::{Child, Command};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::eventually;
use crate::os::{Port, Run, log_to, read_log, scratch_dir, show_log_on_failure, signal};

/// A Redis that writes every change to its append-only file, and is killed on drop.
pub struct Redis {
    options: Vec<String>,
    process: Option<Child>,
    port: Port,
    dir: TempDir,
}

impl Redis {
    /// Starts one with further `redis-server` options, such as `["--requirepass", "secret"]`.
    pub fn new(options: &[&str]) -> Self {
        let mut redis = Self {
            options: options.iter().map(ToString::to_string).collect(),
            process: None,
            port: Port::reserve(),
            // On a busy disk, one sync can take longer than a server waits for its coordinator.
            dir: TempDir::with_prefix_in("distid-", "/dev/shm").unwrap_or_else(|_| scratch_dir()),
        };
        redis.start();
        redis
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// Runs `redis-cli` with these arguments, and returns its answer.
    pub fn cli(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("redis-cli");
        command.args(["-h", "127.0.0.1", "-p", &self.port().to_string()]);
        command.args(arguments).succeeds().trim_end().to_owned()
    }

    /// Starts it again after [`Self::crash`], with its data and port.
    pub fn start(&mut self) {
        assert!(self.process.is_none(), "Redis is already running");
        let log = self.log_path();
        let starts = || {
            read_log(&log)
                .matches("Ready to accept connections")
                .count()
        };
        let before = starts();
        let mut command = Command::new("redis-server");
        command
            .current_dir(&self.dir)
            .args(["--bind", "127.0.0.1", "--port", &self.port().to_string()])
            .args([
                "--save",
                "",
                "--appendonly",
                "yes",
                "--appendfsync",
                "always",
            ])
            .args(&self.options);
        log_to(&mut command, &log);
        let process = command.spawn();
        self.process = Some(process.expect("run redis-server: install the package of that name"));
        eventually("Redis starts", || starts() > before);
    }

    /// `kill -9`.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub fn freeze(&self) {
        signal(self.pid(), Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        signal(self.pid(), Signal::SIGCONT);
    }

    fn pid(&self) -> i32 {
        self.process
            .as_ref()
            .expect("Redis is running")
            .id()
            .cast_signed()
    }

    fn log_path(&self) -> PathBuf {
        self.dir.path().join("log")
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        show_log_on_failure(&self.log_path());
        self.crash();
    }
}
