//! Runs the programs in `examples/clients` with their real drivers and ORMs.

mod drizzle;
mod jdbc;
mod prisma;
mod project;
mod rails;
mod sequences;
mod typeorm;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use support::*;

fn example(path: &str) -> PathBuf {
    repository().join("examples/clients").join(path)
}

/// Where the pinned packages of `language` are. The first call downloads them.
fn packages(language: &str) -> PathBuf {
    let mut install = Command::new(example("packages.sh"));
    install.args([env!("CARGO_TARGET_TMPDIR"), language]);
    install.succeeds().trim_end().into()
}

/// How many of 1,000 IDs come through JSON as a column, a number, a string and in the text form.
fn ids_intact_in_node(layout: &str) -> Vec<u32> {
    let directory = packages("node");
    let server = Server::builder().set("distid.layout", layout).start();
    let program = fs::read_to_string(example("node/orders.js")).expect("read the example");
    // A program on standard input finds node_modules in the working directory.
    let mut node = server.tool("/usr/bin/env");
    node.args(["node", "--input-type=module"]);
    let output = node.current_dir(directory).input(&program).succeeds();
    let count = |line: &str| line.split_once(": ")?.1.parse().ok();
    let counts: Option<_> = output.lines().map(count).collect();
    counts.unwrap_or_else(|| panic!("expected a count on each line:\n{output}"))
}

#[test]
fn ids_survive_json_parse_as_strings_and_in_the_text_form() {
    let intact = ids_intact_in_node("default");
    assert!(
        matches!(intact[..], [1000, 0..500, 1000, 1000]),
        "{intact:?}"
    );
}

#[test]
fn ids_survive_json_parse_as_numbers_under_js53() {
    assert_eq!(ids_intact_in_node("js53"), [1000; 4]);
}

/// A Python example, with a server that has no extension yet.
struct PythonApp {
    python: PathBuf,
    directory: PathBuf,
    server: Server,
}

impl PythonApp {
    fn new(name: &str) -> Self {
        Self {
            python: packages("python").join("bin/python"),
            directory: example(name),
            server: Server::builder().no_extension().start(),
        }
    }

    /// The example uses the portable edition once this exists.
    fn portable_file(&self) -> PathBuf {
        self.server.dir().join("distid-portable.sql")
    }

    #[track_caller]
    fn python(&self, arguments: &str) -> String {
        let mut command = self.server.tool(&self.python);
        command.current_dir(&self.directory);
        command.env("DJANGO_SETTINGS_MODULE", "settings");
        if self.portable_file().exists() {
            command.env("DISTID_PORTABLE", self.portable_file());
        }
        command.arg("-B").args(arguments.split(' ')).succeeds()
    }

    #[track_caller]
    fn assert_inserts_get_their_ids_back(&self, table: &str) {
        let printed = self.python("orders.py");
        let mut session = self.server.connect();
        let stored = session.text(&format!(
            "SELECT id, number, customer FROM {table}
             WHERE snowflake_worker(id) = {WORKER_ID} AND id > snowflake_at(now() - interval '1 hour')
             ORDER BY id"
        ));
        assert_eq!(printed.trim_end(), stored);
        assert_eq!(printed.lines().count(), 101);
        let statements = format!("SELECT count(DISTINCT (xmin::text, cmin::text)) FROM {table}");
        assert_eq!(session.one::<i64>(&statements), 2);
    }

    #[track_caller]
    fn assert_extension_is_gone(&self) {
        let found = "SELECT extname FROM pg_extension WHERE extname = 'distid'";
        assert_eq!(self.server.connect().text(found), "");
    }
}

#[test]
fn django_migrates_and_gets_ids_back() {
    let app = PythonApp::new("django_app");
    app.python("-m django migrate");
    app.python("-m django makemigrations --check --dry-run");
    app.assert_inserts_get_their_ids_back("shop_order");
    app.python("-m django migrate shop zero");
    app.assert_extension_is_gone();
}

#[test]
fn django_tests_run_in_parallel_on_the_portable_edition() {
    let app = PythonApp::new("django_app");
    fs::write(app.portable_file(), portable_sql()).expect("write the portable edition");
    let printed = app.python("-m django test --parallel 2 --keepdb");
    assert_contains(printed, &["Found 2 test(s)"]);
    let drew = "SELECT worker_id, reserved_until IS NOT NULL FROM snowflake_status";
    let copies = ["test_postgres_1", "test_postgres_2"];
    let copies = copies.map(|name| app.server.connect_to(name).text(drew));
    assert!(copies.contains(&"1|t".into()), "{copies:?}");

    app.python("-m django migrate");
    let mut admin = app.server.connect_to("template1");
    admin.run("CREATE DATABASE staging TEMPLATE postgres");
    (app.server.connect_to("staging")).error("SELECT snowflake_next()", "55000");
}

#[test]
fn sqlalchemy_migrates_and_gets_ids_back() {
    let app = PythonApp::new("sqlalchemy_app");
    app.python("-m alembic upgrade head");
    app.python("-m alembic check");
    app.assert_inserts_get_their_ids_back("orders");
    app.python("-m alembic downgrade base");
    app.assert_extension_is_gone();
}
