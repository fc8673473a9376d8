//! The extension's shared memory at the default settings, as each feature is first used.

use support::{Client, Server, Sql};

use crate::figures::number;
use crate::keys::{self, SEGMENT, SNOWFLAKE, UUID_V7};
use crate::section::{Report, section};
use crate::setup::Setup;

section!("memory", "Shared memory", run);

/// No view shows dynamic segments, but with `dynamic_shared_memory_type = mmap` each is a file.
fn kilobytes(session: &mut Client) -> f64 {
    session.one(
        "SELECT sum(bytes)::float8 / 1024 FROM (
             SELECT (pg_stat_file('pg_dynshmem/' || file)).size FROM pg_ls_dir('pg_dynshmem') file
             UNION ALL
             SELECT allocated_size FROM pg_shmem_allocations WHERE name LIKE 'distid%'
         ) parts(bytes)",
    )
}

fn run(setup: Setup) -> Report {
    let (_coordinator, address) = keys::coordinator(setup);
    let server = Server::builder()
        .set("dynamic_shared_memory_type", "mmap")
        .set("shared_preload_libraries", "")
        .no_extension()
        .start();
    let mut session = server.connect();
    let mut before = kilobytes(&mut session);
    let mut line = |feature: &str, first_use: &dyn Fn(&mut Client)| {
        first_use(&mut session);
        let added = kilobytes(&mut session) - before;
        before += added;
        [feature.into(), number(added, 0)]
    };
    let lines = [
        line("`CREATE EXTENSION`", &|session| {
            session.run("CREATE EXTENSION distid");
        }),
        line("UUIDs", &|session| session.run(&UUID_V7.select())),
        line("Snowflakes", &|session| session.run(&SNOWFLAKE.select())),
        line("Tags", &|_| keys::prepare(&server).run(&SEGMENT.select())),
        line("The coordinator", &|_| {
            server.set("distid.coordinator", &address);
            let mut session = server.connect();
            session.run("SELECT segment_create('world', global => true)");
            session.run("SELECT segment_next('world')");
        }),
    ];
    Report::new(
        "At the default settings, without preloading.",
        ["First use of", "Adds, kB"],
        lines,
    )
}
