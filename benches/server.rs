//! The server that is measured, and the description of it and of the machine.

use std::fs;
use std::process::Command;

use support::{Builder, Run, Server, Sql};

use crate::measure::Scale;

pub const SHARED_BUFFERS_MB: usize = 512;

/// A new server with the extension, set up as a real one is and not as a test's.
pub fn start(builder: Builder) -> Server {
    let server = builder
        .set("fsync", "on")
        .set("jit", "off")
        .set("shared_buffers", format!("{SHARED_BUFFERS_MB}MB"))
        .set("max_wal_size", "4GB")
        // Otherwise the first load would pay for the WAL files that the later ones reuse.
        .set("wal_recycle", "off")
        .unset("min_wal_size")
        .unset("wal_keep_size")
        .unset("statement_timeout")
        .init();
    let mut reset = server.server_tool("pg_resetwal");
    reset.args(["--wal-segsize=16", "data"]).succeeds();
    // The copy's own writes must not be flushed on the time of a measured commit.
    let mut sync = server.server_tool("initdb");
    sync.args(["--sync-only", "data"]).succeeds();
    server.start();
    server.connect().run("CREATE EXTENSION distid");
    server
}

pub fn plain() -> Server {
    start(Server::builder())
}

/// A Markdown list of all that the figures depend on.
pub fn describe(scale: Scale) -> String {
    let server = plain();
    let mut session = server.connect();
    let version = session.text("SHOW server_version");
    let distid = session.text("SELECT extversion FROM pg_extension WHERE extname = 'distid'");
    let settings = session.text(
        "SELECT string_agg(format('`%s = %s`', name, current_setting(name)), ', ')
         FROM unnest('{fsync, synchronous_commit, jit, shared_buffers, max_wal_size,
                       wal_recycle, data_checksums, autovacuum}'::text[]) name",
    );
    let mut df = Command::new("df");
    let df = df.arg("--output=fstype").arg(server.dir()).succeeds();
    let file_system = df.lines().last().expect("df names a file system");

    let processor = proc_field("cpuinfo", "model name");
    let processor = processor.as_deref().unwrap_or(std::env::consts::ARCH);
    let cores = std::thread::available_parallelism().expect("count the cores");
    let flags = proc_field("cpuinfo", "flags").unwrap_or_default();
    let is_virtual = flags.split(' ').any(|flag| flag == "hypervisor");
    let kind = if is_virtual { "virtual cores" } else { "cores" };
    let memory = proc_field("meminfo", "MemTotal").and_then(|kb| {
        let kb: f64 = kb.strip_suffix(" kB")?.parse().ok()?;
        Some(kb / 1024.0 / 1024.0)
    });
    let memory = memory.expect("read MemTotal in /proc/meminfo");
    let size = match scale {
        Scale::FULL => String::new(),
        Scale(fraction) => format!(" SCALE={fraction}"),
    };
    format!(
        "- Command: `make bench{size}`\n\
         - Machine: {processor}, {cores} {kind}, {memory:.0} GB of memory, data on {file_system}\n\
         - Server: PostgreSQL {version} with distid {distid}\n\
         - Settings: {settings}\n"
    )
}

fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{file}")).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().into())
}
