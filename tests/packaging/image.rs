//! The extension image, mounted as CloudNativePG does it, beside a PostgreSQL that has no distid.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::*;
use tempfile::TempDir;

use crate::install::make;
use crate::private_copy::{PrivateCopy, files_of_distid, install_dirs};
use crate::{VERSION, pg_config};

const WORKER: &str = "SELECT snowflake_worker(snowflake_next())";

/// An unpacked image, and the PostgreSQL that uses it.
struct Mount {
    root: PathBuf,
    stock: PrivateCopy,
    _dir: TempDir,
}

impl Mount {
    /// Unpacks it as a user who is not root.
    fn of(archive: &Path) -> Self {
        let dir = scratch_dir();
        fs::copy(archive, dir.path().join("image.tar")).unwrap();
        let run = |program, arguments: &str| {
            let mut command = unprivileged(program, dir.path());
            command.args(arguments.split(' ')).succeeds()
        };
        run("tar", "--extract --file image.tar --one-top-level=layout");
        let unpack = format!("raw unpack --rootless --image layout:{VERSION} root");
        run("umoci", &unpack);
        Self {
            root: dir.path().join("root"),
            stock: PrivateCopy::of(&pg_config()),
            _dir: dir,
        }
    }

    /// All pods have one configuration, and differ in their environment.
    fn pod(&self, worker_id: &str) -> Builder {
        let root = self.root.display();
        (self.stock.server().no_extension())
            .set("extension_control_path", format!("$system:{root}/share"))
            .set("dynamic_library_path", format!("$libdir:{root}/lib"))
            .worker_id("env:DISTID_WORKER_ID")
            .env("DISTID_WORKER_ID", worker_id)
    }
}

#[test]
fn make_package_writes_an_image_that_a_stock_18_runs_and_none_before_18() {
    let dist = TempDir::new().unwrap();
    let mut package = make(repository(), "package");
    package.env("DIST", dist.path()).succeeds();
    let images: Vec<_> = files_of_distid(dist.path())
        .filter(|file| file.to_string_lossy().ends_with(".oci.tar"))
        .collect();
    if Server::builder().no_extension().start().version() < 18 {
        assert!(images.is_empty(), "{images:?}");
        return;
    }

    assert_eq!(images.len(), 1);
    let mount = Mount::of(&images[0]);
    assert_holds_the_extension_and_nothing_else(&mount);
    assert_needs_only_libraries_that_postgres_images_have(&mount);
    assert_failover_and_clone_draw_under_their_own_worker_ids(&mount);
    assert_background_worker_leases_a_worker_id(&mount);
    assert_update_scripts_run(&mount);
    assert_pg_upgrade_finds_the_library(&mount);
}

fn assert_holds_the_extension_and_nothing_else(mount: &Mount) {
    let [_, scripts] = install_dirs(&pg_bin());
    let scripts = files_of_distid(&scripts).map(|file| {
        let name = file.file_name().unwrap().display();
        format!("share/extension/{name} 644")
    });
    let others = [
        "lib 755",
        "lib/distid.so 755",
        "licenses 755",
        "licenses/distid 755",
        "licenses/distid/LICENSE 644",
        "share 755",
        "share/extension 755",
    ];
    let mut expected: Vec<_> = scripts.chain(others.map(String::from)).collect();
    expected.sort();

    let mut find = Command::new("find");
    find.arg(&mount.root);
    let found = (find.args(["-mindepth", "1", "-printf", "%P %m\n"])).succeeds();
    let mut found: Vec<_> = found.lines().collect();
    found.sort();
    assert_eq!(found, expected);
}

fn assert_needs_only_libraries_that_postgres_images_have(mount: &Mount) {
    let mut objdump = Command::new("objdump");
    objdump.arg("-p").arg(mount.root.join("lib/distid.so"));
    let headers = objdump.succeeds();
    let mut needed: Vec<_> = (headers.lines())
        .filter_map(|line| Some(line.trim().strip_prefix("NEEDED")?.trim()))
        .collect();
    let of_every_system = ["libc.", "libm.", "libgcc_s.", "ld-linux"];
    needed.retain(|name| !of_every_system.iter().any(|start| name.starts_with(start)));
    assert!(needed.is_empty(), "{needed:?}");
}

fn assert_failover_and_clone_draw_under_their_own_worker_ids(mount: &Mount) {
    let insert = |server: &Server| {
        let mut owner = server.connect_as(DATABASE, OWNER);
        owner.run("INSERT INTO orders SELECT FROM generate_series(1, 100)");
        owner.text("SELECT snowflake_worker(id), count(*) FROM orders GROUP BY 1 ORDER BY 1")
    };
    let (primary, mut owner) = Edition::Extension.start_with(mount.pod("11"));
    owner.run(
        "SELECT segment_create('order');
         CREATE TABLE orders (
             id bigint PRIMARY KEY DEFAULT snowflake_next(),
             number bigint UNIQUE DEFAULT segment_next('order'))",
    );
    assert_eq!(insert(&primary), "11|100");
    assert_eq!(owner.text("SELECT * FROM distid_check()"), "");

    let clone = mount.pod("21").base_backup_of(&primary);
    clone.start();
    assert_eq!(insert(&clone), "11|100\n21|100");

    let standby = mount.pod("12").standby_of(&primary, "pod_2");
    standby.catch_up_with(&primary);
    standby.connect_as(DATABASE, OWNER).error(WORKER, "25006");
    primary.crash();
    standby.promote();
    assert_eq!(insert(&standby), "11|100\n12|100");
}

fn assert_background_worker_leases_a_worker_id(mount: &Mount) {
    let (coordinator, _) = Edition::Extension.start_with(mount.pod("1"));
    let member = (mount.pod("").worker_id("auto"))
        .set("distid.coordinator", coordinator.conninfo(DATABASE))
        .set("distid.max_wait", "60s");
    let (_member, mut owner) = Edition::Extension.start_with(member);
    let leased = "SELECT worker_id FROM worker_leases WHERE kind = 'lease'";
    assert_eq!(
        owner.text(WORKER),
        coordinator.connect_to(DATABASE).text(leased)
    );
}

fn assert_update_scripts_run(mount: &Mount) {
    // The image has no install script of a release. This one stands for a database made earlier.
    let release = "distid--0.1.0.sql";
    let borrowed = mount.root.join("share/extension").join(release);
    fs::copy(repository().join("sql/releases").join(release), &borrowed).unwrap();
    let server = mount.pod("11").start();
    let mut released = server.connect();
    released.run("CREATE EXTENSION distid VERSION '0.1.0'");
    fs::remove_file(borrowed).unwrap();

    Edition::Portable.create_database(&server, DATABASE);
    let mut portable = server.connect_to(DATABASE);
    portable.run("CREATE EXTENSION distid VERSION 'portable'");

    for mut session in [released, portable] {
        session.run("ALTER EXTENSION distid UPDATE");
        let version = "SELECT extversion FROM pg_extension WHERE extname = 'distid'";
        assert_eq!(session.text(version), VERSION);
        assert_eq!(session.text(WORKER), "11");
    }
}

/// It loads each library by the name that the functions have for it.
fn assert_pg_upgrade_finds_the_library(mount: &Mount) {
    let (old, _) = Edition::Extension.start_with(mount.pod("11"));
    old.stop(Stop::Fast);
    let new = mount.pod("11").init();
    new.upgrade_from(&old);
    new.start();
    assert_eq!(new.connect_as(DATABASE, OWNER).text(WORKER), "11");
}
