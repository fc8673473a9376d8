//! Drizzle, and the commands of drizzle-kit.

use support::*;

use super::project::{Project, Start, distinct_ids};

const ORDERS: &str = "tsx orders.ts";
// It exits with 0 after an error too.
const PUSH: &str = "drizzle-kit push --verbose 2>&1";

fn migrates_and_finds_no_difference(project: &Project) {
    project.run("drizzle-kit migrate");
    project.assert_ids_come_back_exact(ORDERS, DATABASE);
    assert_contains(project.run(PUSH), &["No changes detected"]);
}

#[test]
fn generates_migrates_pushes_and_pulls() {
    let project = Project::node("drizzle", Start::Empty);
    assert_contains(project.run("drizzle-kit generate"), &["No schema changes"]);
    migrates_and_finds_no_difference(&project);

    project.run("rm -r migrations && drizzle-kit pull && cp migrations/schema.ts .");
    assert!(!project.read("schema.ts").contains("pgView"));
    assert!(distinct_ids(&project.run(ORDERS)) < 100);
    project.owner().run("TRUNCATE orders");
    project.run(r#"sed -i '/bigint(/s/mode: "number"/mode: "bigint"/' migrations/schema.ts"#);
    project.run("cp migrations/schema.ts .");
    project.assert_ids_come_back_exact(ORDERS, DATABASE);
}

#[test]
fn push_spares_the_views_of_an_updated_release_only_with_the_filter() {
    let project = Project::node("drizzle", Start::Updated);
    migrates_and_finds_no_difference(&project);
    let own_tables = "tablesFilter: ['orders'], //";
    project.replace("drizzle.config.ts", "tablesFilter", own_tables);
    assert_contains(project.run(PUSH), &["No changes detected"]);
    project.replace("drizzle.config.ts", own_tables, "//");
    assert_contains(project.run(PUSH), &["DROP VIEW", "cannot drop view"]);
}

#[test]
fn push_spares_the_views_of_the_portable_edition_only_with_the_filter() {
    let project = Project::node("drizzle", Start::Portable);
    let portable = project.read("distid-portable.sql");
    let extension = "CREATE EXTENSION IF NOT EXISTS distid;";
    project.replace("migrations/0000_distid.sql", extension, &portable);
    migrates_and_finds_no_difference(&project);

    project.replace("drizzle.config.ts", "tablesFilter", "// tablesFilter");
    assert_contains(project.run(PUSH), &["DROP VIEW", "Changes applied"]);
}
