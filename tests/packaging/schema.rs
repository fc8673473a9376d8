//! A database made by any release, once updated, must equal a new one.
//!
//! The comparison is of catalogs, so the order and the comments of a script do not count.

use std::collections::BTreeSet;
use std::fs;

use support::{Run, Server, Sql, repository};

use crate::VERSION;
use crate::private_copy::PrivateCopy;

/// The extension's objects, one paragraph of `pg_dump` each.
type Schema = BTreeSet<String>;

pub fn schema_of(server: &Server, database: &str) -> Schema {
    // Only this mode spells out the members of an extension. It also has their OIDs, XIDs and marks.
    let dump = server
        .tool("pg_dump")
        .args(["--schema-only", "--binary-upgrade", database])
        .succeeds();
    let varies = [
        "binary_upgrade_set_next",
        "empty_extension",
        "frozenxid",
        "CREATE FUNCTION distid_state.configured_home",
        "CREATE FUNCTION distid_state.home_database",
        "pg_catalog.setval(",
    ];
    let mut schema: Schema = (dump.split("\n\n").map(str::trim))
        .filter(|part| !part.contains("restrict ") || !part.starts_with('\\'))
        .filter(|part| !varies.iter().any(|word| part.contains(word)))
        .map(str::to_owned)
        .collect();
    schema.insert(server.connect_to(database).text(
        "SELECT 'dumped with its data', dumped::regclass::text, condition
         FROM pg_extension, unnest(extconfig, extcondition) AS config (dumped, condition)
         WHERE extname = 'distid' ORDER BY 2",
    ));
    schema
}

/// A server on which scripts of other releases can be installed.
struct Trial {
    server: Server,
    copy: PrivateCopy,
    current: Schema,
}

impl Trial {
    fn new() -> Self {
        let copy = PrivateCopy::with_distid();
        let server = copy.server().start();
        let current = schema_of(&server, "postgres");
        Self {
            server,
            copy,
            current,
        }
    }

    fn script_path(&self, versions: &str) -> std::path::PathBuf {
        (self.copy.extension_dir()).join(format!("distid--{versions}.sql"))
    }

    /// How a database made by `script` and then updated differs from a new one.
    fn drift(&self, version: &str, script: &str) -> Vec<String> {
        fs::write(self.script_path(version), script).unwrap();
        self.server.connect().run("DROP DATABASE IF EXISTS trial");
        let mut client = self.server.create_empty_database("trial", "UTF8");
        client.run(&format!("CREATE EXTENSION distid VERSION '{version}'"));
        client.run("ALTER EXTENSION distid UPDATE");
        let updated = schema_of(&self.server, "trial");
        let gone = (updated.difference(&self.current)).map(|part| format!("released: {part}"));
        let new = (self.current.difference(&updated)).map(|part| format!("generated: {part}"));
        gone.chain(new).collect()
    }
}

#[test]
fn the_generated_schema_does_not_drift_from_a_release_without_an_upgrade_script() {
    let releases = fs::read_dir(repository().join("sql/releases")).expect("run `make freeze`");
    let releases: Vec<_> = releases.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty(), "run `make freeze`");
    let trial = Trial::new();
    for path in releases {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let version = stem.strip_prefix("distid--").unwrap();
        // Its script names a setting that 19 lacks, so users update before pg_upgrade.
        if version == "0.2.0" && trial.server.version() >= 19 {
            continue;
        }
        let drift = trial.drift(version, &fs::read_to_string(&path).unwrap());
        assert!(
            drift.is_empty(),
            "{version}, once updated, differs from {VERSION}: see \"Changing the schema\" in \
             docs/development/contributing.md\n\n{}",
            drift.join("\n\n")
        );
    }
}

#[test]
fn each_kind_of_change_counts_as_drift_until_an_upgrade_script_makes_it() {
    let trial = Trial::new();
    let script = fs::read_to_string(trial.script_path(VERSION)).unwrap();
    let upgrade = trial.script_path(&format!("old--{VERSION}"));
    let earlier = |change: &str| {
        format!("-- src/lib.rs:1\n{script}\nSET LOCAL search_path = public; {change};")
    };

    fs::write(&upgrade, "").unwrap();
    for change in [
        "CREATE FUNCTION retired() RETURNS int RETURN 1",
        "ALTER FUNCTION snowflake_next() PARALLEL SAFE",
        "REVOKE EXECUTE ON FUNCTION snowflake_next() FROM PUBLIC",
        "COMMENT ON FUNCTION snowflake_next() IS 'another'",
        "ALTER SEQUENCE distid_state.mark CACHE 2",
        "ALTER VIEW segment_status RENAME COLUMN tag TO name",
    ] {
        let drift = trial.drift("old", &earlier(change));
        assert!(!drift.is_empty(), "{change} went unnoticed");
    }

    fs::write(&upgrade, "DROP FUNCTION retired();").unwrap();
    let old = earlier("CREATE FUNCTION retired() RETURNS int RETURN 1");
    assert_eq!(trial.drift("old", &old), [""; 0]);
}
