//! A copy of an example, whose commands run as the owner of a database.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use support::*;

use super::{example, packages};
use crate::private_copy::PrivateCopy;

/// What the database has before the first migration.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Empty,
    /// Release 0.1.0 in `public`, which a superuser has created and updated.
    Updated,
    /// Nothing, and the server has no worker ID. `distid-portable.sql` lies in the project.
    Portable,
}

pub struct Project {
    pub server: Server,
    directory: PathBuf,
    _installation: Option<PrivateCopy>,
}

impl Project {
    pub fn rails(start: Start) -> Self {
        let project = Self::new("rails_app", "", start);
        let may_make_test_databases = format!("ALTER ROLE {OWNER} CREATEDB");
        project.server.connect().run(&may_make_test_databases);
        project
    }

    pub fn node(tool: &str, start: Start) -> Self {
        let modules = packages("node").join("node_modules");
        let project = Self::new("node", tool, start);
        symlink(modules, project.directory.with_file_name("node_modules")).unwrap();
        project
    }

    fn new(name: &str, subdirectory: &str, start: Start) -> Self {
        let installation = (start == Start::Updated).then(PrivateCopy::with_distid);
        let server = match &installation {
            Some(copy) => copy.server().no_extension(),
            None if start == Start::Portable => Edition::Portable.builder(),
            None => Edition::Extension.builder(),
        }
        .start();
        owned_database(&server, DATABASE);
        if let Some(copy) = &installation {
            let script = Path::new("distid--0.1.0.sql");
            let released = repository().join("sql/releases").join(script);
            fs::copy(released, copy.extension_dir().join(script)).unwrap();
            let mut superuser = server.connect_to(DATABASE);
            superuser.run("CREATE EXTENSION distid VERSION '0.1.0'");
            superuser.run("ALTER EXTENSION distid UPDATE");
        }

        let mut tar = Command::new("sh");
        let copy = r#"tar -c --exclude=node_modules "$0" | tar -x -C "$1""#;
        tar.args(["-c", copy, name]).arg(server.dir());
        tar.current_dir(example("")).succeeds();
        let project = Self {
            directory: server.dir().join(name).join(subdirectory),
            server,
            _installation: installation,
        };
        if start == Start::Portable {
            let configure = format!("SELECT distid_configure({WORKER_ID}, check_copies => false);");
            let script = [portable_sql(), &configure].concat();
            project.write("distid-portable.sql", &script);
        }
        project
    }

    /// A line of the shell, with the server's and npm's programs on its path.
    pub fn shell(&self, line: &str) -> Command {
        let first = [pg_bin(), self.directory.join("../node_modules/.bin")];
        let path = env::var_os("PATH").unwrap();
        let path = env::join_paths(first.into_iter().chain(env::split_paths(&path)));
        let mut shell = self.server.tool("/bin/sh");
        shell.args(["-c", line]).current_dir(&self.directory);
        shell.env("PATH", path.unwrap());
        shell.env("TMPDIR", self.server.dir());
        shell.env("PGUSER", OWNER).env("PGDATABASE", DATABASE);
        shell
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.shell(line).succeeds()
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.directory.join(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.directory.join(file), text).unwrap();
    }

    #[track_caller]
    pub fn replace(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert_contains(&text, &[old]);
        self.write(file, &text.replace(old, new));
    }

    pub fn owner(&self) -> Client {
        self.server.connect_as(DATABASE, OWNER)
    }

    /// Runs a program that inserts 100 orders into an empty table, and prints them.
    #[track_caller]
    pub fn assert_ids_come_back_exact(&self, line: &str, database: &str) {
        let printed = self.run(line);
        let mut owner = self.server.connect_as(database, OWNER);
        let stored = owner.text(&format!(
            "SELECT id, number, customer FROM orders
             WHERE snowflake_worker(id) = {WORKER_ID} AND id > 2 ^ 53 ORDER BY id"
        ));
        assert_eq!(printed.trim_end(), stored);
        assert_eq!(distinct_ids(&printed), 100);
        owner.run("TRUNCATE orders");
    }
}

pub fn distinct_ids(printed: &str) -> usize {
    let ids = printed.lines().map(|line| line.split('|').next());
    ids.collect::<std::collections::HashSet<_>>().len()
}
