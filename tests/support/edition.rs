//! The two editions, for tests that must hold in both.

use std::process::Command;
use std::sync::LazyLock;

use postgres::Client;

use crate::{Builder, Run, Server, Sql, WORKER_ID, repository, scratch_dir};

/// The plain role that owns each database that [`Edition`] makes.
pub const OWNER: &str = "owner";
/// A plain role with no grants, which may connect to those databases.
pub const APP: &str = "app";
/// The database of [`Edition::start`].
pub const DATABASE: &str = "shop";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edition {
    Extension,
    Portable,
}

impl Edition {
    /// Options for a server of this edition, which has distid in no database yet.
    pub fn builder(self) -> Builder {
        let builder = Server::builder().no_extension();
        match self {
            Self::Extension => builder,
            Self::Portable => builder.no_preload().unset("distid.worker_id"),
        }
    }

    /// A running server, and a session of [`OWNER`] in [`DATABASE`].
    pub fn start(self) -> (Server, Client) {
        self.start_with(self.builder())
    }

    /// As [`Self::start`], with options added to [`Self::builder`].
    pub fn start_with(self, builder: Builder) -> (Server, Client) {
        let server = builder.start();
        let owner = self.create_database(&server, DATABASE);
        (server, owner)
    }

    /// Creates a database in which [`OWNER`] has installed this edition, and connects as that role.
    pub fn create_database(self, server: &Server, name: &str) -> Client {
        let mut owner = owned_database(server, name);
        self.install(&mut owner);
        owner
    }

    /// Installs this edition in a session's database, which then has [`WORKER_ID`].
    #[track_caller]
    pub fn install(self, session: &mut Client) {
        match self {
            Self::Extension => session.run("CREATE EXTENSION distid"),
            Self::Portable => {
                if let Err(error) = session.batch_execute(portable_sql()) {
                    panic!("cannot load the portable edition: {error:?}");
                }
                session.run(&format!("SELECT distid_configure({WORKER_ID})"));
            }
        }
    }
}

/// Creates an empty database that belongs to [`OWNER`], and connects as that role.
pub fn owned_database(server: &Server, name: &str) -> Client {
    let mut superuser = server.connect();
    for role in [OWNER, APP] {
        if superuser.one(&format!("SELECT to_regrole('{role}') IS NULL")) {
            superuser.run(&format!("CREATE ROLE {role} LOGIN"));
        }
    }
    superuser.run(&format!("CREATE DATABASE {name} OWNER {OWNER}"));
    server.connect_as(name, OWNER)
}

/// What `make portable` writes.
pub fn portable_sql() -> &'static str {
    static SQL: LazyLock<String> = LazyLock::new(|| {
        Command::new(repository().join("pgrx-config/assemble.sh"))
            .arg("portable")
            .succeeds()
    });
    &SQL
}

/// [`portable_sql`], with a schema named at its top as a user would.
pub fn portable_sql_in(schema: &str) -> String {
    let line = "distid_schema pg_catalog.text := ";
    let (unnamed, named) = (format!("{line}'';"), format!("{line}'{schema}';"));
    assert!(portable_sql().contains(&unnamed));
    portable_sql().replacen(&unnamed, &named, 1)
}

/// The portable edition of release 0.2.0, from its commit.
pub fn second_portable_sql(schema: &str) -> String {
    let commit = "65e1c290093659db4eadab8c1e1a47e3ed1dee99";
    let script = r#"git -C "$0" archive "$1" | tar -x && pgrx-config/assemble.sh portable "$2""#;
    let tree = scratch_dir();
    let mut shell = Command::new("sh");
    shell.current_dir(tree.path()).args(["-c", script]);
    shell.arg(repository()).args([commit, schema]).succeeds()
}

/// Makes the tests `name::extension` and `name::portable` of each `fn name(edition: Edition)`.
#[macro_export]
macro_rules! in_both_editions {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn extension() {
                super::$test($crate::Edition::Extension);
            }

            #[test]
            fn portable() {
                super::$test($crate::Edition::Portable);
            }
        }
    )+};
}
