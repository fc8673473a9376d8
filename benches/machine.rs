//! The line that says what a section's figures were measured on.

use std::process::Command;
use std::{env, fs, thread};

use support::{Run, Server, Sql};

use crate::setup::Setup;

pub fn describe(setup: Setup) -> String {
    let server = Server::new();
    let mut session = server.connect();
    let version = session.text("SELECT split_part(current_setting('server_version'), ' ', 1)");
    let distid = session.text("SELECT extversion FROM pg_extension WHERE extname = 'distid'");

    let processor = cpuinfo("model name").unwrap_or(env::consts::ARCH.into());
    let cores = thread::available_parallelism().expect("count the cores");
    let flags = cpuinfo("flags").unwrap_or_default();
    let is_virtual = flags.split(' ').any(|flag| flag == "hypervisor");
    let kind = if is_virtual { "virtual cores" } else { "cores" };
    let mut df = Command::new("df");
    let df = df.arg("--output=fstype").arg(server.dir()).succeeds();
    let file_system = df.lines().last().expect("df names a file system");
    let slow = if setup.slow_disk { ", slow disk" } else { "" };
    format!(
        "*{processor}, {cores} {kind}, {file_system}{slow}; \
         PostgreSQL {version}, distid {distid}; scale {}.*",
        setup.scale
    )
}

fn cpuinfo(name: &str) -> Option<String> {
    let text = fs::read_to_string("/proc/cpuinfo").ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().into())
}
