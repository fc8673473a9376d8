//! Starting, stopping, crashing and freezing a server.

use std::fs;
use std::path::PathBuf;
use std::process::Child;

use nix::sys::signal::Signal;
use parking_lot::MutexGuard;

use super::Server;
use super::complaints::first_complaint;
use crate::check::holds_in_time;
use crate::os::{
    children, has_ended, log_to, remove_if_unused, show_log_on_failure, signal, state_and_parent,
};
use crate::{Run, eventually, eventually_some};

/// The shutdown modes of `pg_ctl`.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Smart,
    Fast,
    Immediate,
}

impl Server {
    /// Starts a stopped server, and returns once it takes connections.
    pub fn start(&self) {
        assert!(self.try_start(), "the server did not start");
    }

    /// As [`Self::start`], but returns false if the server gives up.
    pub fn try_start(&self) -> bool {
        assert!(!self.is_running(), "the server is already running");
        let listen = if self.port.is_some() { "127.0.0.1" } else { "" };
        let postgres = self.bin.join("postgres");
        let wrapper = std::env::var_os("DISTID_WRAPPER").map(PathBuf::from);
        let mut command = crate::unprivileged(wrapper.as_ref().unwrap_or(&postgres), self.dir());
        command.args(wrapper.map(|_| postgres));
        command.arg("-D").arg(self.data_dir());
        command.arg("-k").arg(self.dir());
        command.args(["-h", listen, "-p", &self.port().to_string()]);
        command.args(&self.options);
        // With this set, pgrx adds a backtrace to the detail of errors.
        command.env_remove("RUST_BACKTRACE");
        command.envs(self.env.iter().cloned());
        log_to(&mut command, &self.log_path());
        *self.child() = Some(command.spawn().expect("run postgres"));
        eventually_some("the server starts or gives up", || {
            match self.running_pid() {
                Some(pid) => self.is_ready(pid).then_some(true),
                None => Some(false),
            }
        })
    }

    fn is_ready(&self, pid: i32) -> bool {
        let file = fs::read_to_string(self.data_dir().join("postmaster.pid")).unwrap_or_default();
        let lines: Vec<_> = file.lines().map(str::trim).collect();
        matches!(lines[..], [first, .., "ready" | "standby"] if first == pid.to_string())
    }

    pub fn stop(&self, mode: Stop) {
        let request = match mode {
            Stop::Smart => Signal::SIGTERM,
            Stop::Fast => Signal::SIGINT,
            Stop::Immediate => Signal::SIGQUIT,
        };
        signal(self.pid(), request);
        eventually("the server stops", || !self.is_running());
    }

    /// A fast shutdown and a start.
    pub fn restart(&self) {
        self.stop(Stop::Fast);
        self.start();
    }

    /// `kill -9` of the postmaster and all its children at one instant.
    pub fn crash(&self) {
        let family = self.frozen_family();
        family.iter().for_each(|&pid| signal(pid, Signal::SIGKILL));
        eventually("the killed processes end", || {
            !self.is_running() && family.iter().all(|&pid| has_ended(pid))
        });
        // A thread can outlast its process, and no server starts while the old memory is in use.
        if let Some(segment) = self.shared_memory() {
            eventually("the shared memory is free", || remove_if_unused(segment));
        }
    }

    /// The ID of the System V segment, of which the system has only a few thousand.
    fn shared_memory(&self) -> Option<i32> {
        let file = fs::read_to_string(self.data_dir().join("postmaster.pid")).ok()?;
        let key_and_id = file.lines().nth(6)?;
        key_and_id.split_whitespace().nth(1)?.parse().ok()
    }

    /// `kill -9` of one backend. Returns once the server has rebuilt shared memory and recovered.
    pub fn crash_backend(&self, pid: i32) {
        assert!(
            children(self.pid()).contains(&pid),
            "{pid} is no backend of this server"
        );
        let starts = || {
            self.log()
                .matches("database system is ready to accept")
                .count()
        };
        let before = starts();
        signal(pid, Signal::SIGKILL);
        eventually("the server recovers", || starts() > before);
    }

    /// The process ID of distid's background worker, if it runs.
    pub fn background_worker(&self) -> Option<i32> {
        children(self.pid()).into_iter().find(|pid| {
            let title = fs::read_to_string(format!("/proc/{pid}/cmdline"));
            title.is_ok_and(|title| title.contains("distid coordinator client"))
        })
    }

    /// Lets the backend `pid` allocate only this many more bytes, as `ulimit -v` would.
    pub fn cap_memory(&self, pid: i32, more_bytes: u64) {
        assert!(
            children(self.pid()).contains(&pid),
            "{pid} is no backend of this server"
        );
        let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("read its status");
        let size = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
        let kb = size.and_then(|size| size.trim_end_matches("kB").trim().parse::<u64>().ok());
        let limit = kb.expect("the size of the backend") * 1024 + more_bytes;
        crate::unprivileged("prlimit", self.dir())
            .args([format!("--pid={pid}"), format!("--as={limit}")])
            .succeeds();
    }

    /// SIGSTOP for the postmaster and all its children.
    pub fn freeze(&self) {
        self.frozen_family();
    }

    pub fn thaw(&self) {
        thaw(self.pid());
    }

    pub fn is_running(&self) -> bool {
        self.running_pid().is_some()
    }

    /// The postmaster's process ID.
    pub fn pid(&self) -> i32 {
        self.running_pid().expect("the server is running")
    }

    fn running_pid(&self) -> Option<i32> {
        let mut guard = self.child();
        let child = guard.as_mut()?;
        let pid = child.id().cast_signed();
        if matches!(child.try_wait(), Ok(None)) {
            return Some(pid);
        }
        *guard = None;
        None
    }

    fn child(&self) -> MutexGuard<'_, Option<Child>> {
        self.postmaster.lock()
    }

    /// The postmaster is stopped first, so that it forks no child that the list would miss.
    fn frozen_family(&self) -> Vec<i32> {
        let postmaster = self.pid();
        signal(postmaster, Signal::SIGSTOP);
        holds_in_time(|| matches!(state_and_parent(postmaster), None | Some(('T' | 'Z', _))));
        let mut family = children(postmaster);
        family.iter().for_each(|&pid| signal(pid, Signal::SIGSTOP));
        family.push(postmaster);
        family
    }
}

fn thaw(postmaster: i32) {
    for pid in children(postmaster).into_iter().chain([postmaster]) {
        signal(pid, Signal::SIGCONT);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        show_log_on_failure(&self.log_path());
        // An immediate shutdown frees the System V segment, and kills children that hang.
        if let Some(pid) = self.running_pid() {
            thaw(pid);
            signal(pid, Signal::SIGQUIT);
            if !holds_in_time(|| !self.is_running()) {
                self.crash();
            }
        }
        if let Some(complaint) = first_complaint(&self.log()) {
            eprintln!("--- {} ---\n{complaint}", self.log_path().display());
            assert!(std::thread::panicking(), "the server's log shows a fault");
        }
    }
}
