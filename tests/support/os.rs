//! Processes, directories and ports.

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root, so root hands its servers to `nobody`.
fn stand_in() -> Option<User> {
    Uid::effective().is_root().then(|| {
        let user = User::from_name("nobody").expect("read the user database");
        user.expect("as root, the tests need the user `nobody`")
    })
}

/// A temporary directory that belongs to the user who runs the servers.
pub fn scratch_dir() -> TempDir {
    let dir = TempDir::with_prefix("distid-").expect("create a temporary directory");
    if let Some(user) = stand_in() {
        std::os::unix::fs::chown(&dir, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
            .expect("hand over the temporary directory");
    }
    dir
}

/// A command that runs in `dir`, which is also its home, and sees none of the caller's `PG*`.
pub(crate) fn isolated(program: impl AsRef<OsStr>, dir: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"PG") {
            command.env_remove(name);
        }
    }
    command.current_dir(dir).env("HOME", dir).env("LC_ALL", "C");
    command
}

/// A command that runs in `dir` as the user who runs the servers.
pub fn unprivileged(program: impl AsRef<OsStr>, dir: &Path) -> Command {
    let mut command = isolated(program, dir);
    if let Some(user) = stand_in() {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    command
}

/// Runs a command to its end.
pub trait Run {
    /// Gives the command this text as its standard input.
    fn input(&mut self, text: &str) -> &mut Self;
    /// Expects success, and returns the standard output.
    fn succeeds(&mut self) -> String;
    /// Expects failure, and returns the standard error.
    fn fails(&mut self) -> String;
}

impl Run for Command {
    fn input(&mut self, text: &str) -> &mut Self {
        let mut file = tempfile::tempfile().expect("create a temporary file");
        file.write_all(text.as_bytes()).expect("write the input");
        file.rewind().expect("rewind the input");
        self.stdin(file)
    }

    #[track_caller]
    fn succeeds(&mut self) -> String {
        String::from_utf8_lossy(&finish(self, true).stdout).into_owned()
    }

    #[track_caller]
    fn fails(&mut self) -> String {
        String::from_utf8_lossy(&finish(self, false).stderr).into_owned()
    }
}

#[track_caller]
fn finish(command: &mut Command, success: bool) -> Output {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {:?}: {error}", command.get_program()),
    };
    assert!(
        output.status.success() == success,
        "{command:?} ended with {}\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    output
}

/// Signals one process. One that has already gone is no error.
pub fn signal(pid: i32, signal: Signal) {
    assert!(pid > 1, "{pid} is not the ID of a process of ours");
    let _ = kill(Pid::from_raw(pid), signal);
}

/// The state letter and the parent of a process.
pub(crate) fn state_and_parent(pid: i32) -> Option<(char, i32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

pub(crate) fn has_ended(pid: i32) -> bool {
    matches!(state_and_parent(pid), None | Some(('Z' | 'X', _)))
}

pub(crate) fn children(parent: i32) -> Vec<i32> {
    fs::read_dir("/proc")
        .expect("list /proc")
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&pid| state_and_parent(pid).is_some_and(|(_, found)| found == parent))
        .collect()
}

/// Removes a System V shared memory segment. False while a process still has it.
pub(crate) fn remove_if_unused(segment: i32) -> bool {
    // SAFETY: all zeros are a valid `shmid_ds`, and the calls write to nothing else.
    unsafe {
        let mut status: libc::shmid_ds = std::mem::zeroed();
        let exists = libc::shmctl(segment, libc::IPC_STAT, &mut status) == 0;
        !exists || status.shm_nattch == 0 && libc::shmctl(segment, libc::IPC_RMID, &mut status) == 0
    }
}

/// A free loopback TCP port that no other test takes while this value lives.
pub struct Port {
    pub number: u16,
    /// The UDP port of the same number serves as a lock between test processes.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        // Below the ephemeral range, so that no outgoing connection takes it during a restart.
        (21000..32000)
            .find_map(|number| {
                let _lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                Some(Self { number, _lock })
            })
            .expect("find a free loopback port")
    }
}

/// Prints the end of a log if the test is failing.
pub(crate) fn show_log_on_failure(path: &Path) {
    if std::thread::panicking() {
        let log = read_log(path);
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(40)..].join("\n");
        eprintln!("--- end of {} ---\n{tail}", path.display());
    }
}

pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Sends a command's output to the end of a log.
pub(crate) fn log_to(command: &mut Command, path: &Path) {
    let log = fs::File::options().create(true).append(true).open(path);
    let log = log.expect("open the log");
    command.stdout(log.try_clone().expect("share the log"));
    command.stderr(log).stdin(std::process::Stdio::null());
}
