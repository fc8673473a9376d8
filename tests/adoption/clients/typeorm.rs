//! TypeORM, and its command line.

use support::*;

use super::project::{Project, Start};

const BUILD: &str = "esbuild *.ts migrations/*.ts --outdir=dist";

fn orders() -> String {
    format!("{BUILD} && node dist/orders.js")
}

fn typeorm(command: &str) -> String {
    format!("{BUILD} && typeorm -d dist/data-source.js {command} >&2")
}

fn migrates_and_finds_no_difference(project: &Project) {
    project.run(&typeorm("migration:run"));
    project.assert_ids_come_back_exact(&orders(), DATABASE);
    project.run(&typeorm("migration:generate --check migrations/next"));
}

fn drops_the_schema(project: &Project) {
    project.run(&typeorm("schema:drop"));
    let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!(project.owner().text(tables), "");
}

#[test]
fn owner_drops_and_migrates_once_a_superuser_has_dropped_an_updated_release() {
    let project = Project::node("typeorm", Start::Updated);
    migrates_and_finds_no_difference(&project);
    let refusal = project.shell(&typeorm("schema:drop")).fails();
    assert_contains(refusal, &["must be owner of extension distid"]);

    let mut superuser = project.server.connect_to(DATABASE);
    superuser.run("DROP EXTENSION distid CASCADE");
    drops_the_schema(&project);
}

#[test]
fn migrates_drops_and_migrates_again() {
    let project = Project::node("typeorm", Start::Empty);
    migrates_and_finds_no_difference(&project);
    drops_the_schema(&project);
    project.run(&typeorm("migration:run"));
    let draw = "INSERT INTO orders (customer) VALUES ('first') RETURNING number";
    assert_eq!(project.owner().text(draw), "1");
}

#[test]
fn plain_data_source_drops_the_schema_only_if_distid_has_its_own() {
    let project = Project::node("typeorm", Start::Empty);
    project.replace("data-source.ts", "new Shop(", "new DataSource(");
    project.owner().run("CREATE EXTENSION distid");
    let refusal = project.shell(&typeorm("schema:drop")).fails();
    assert_contains(refusal, &["cannot drop view"]);

    project.owner().run(&format!(
        "DROP EXTENSION distid; CREATE SCHEMA distid; CREATE EXTENSION distid SCHEMA distid;
         ALTER DATABASE {DATABASE} SET search_path = public, distid;
         SELECT distid.segment_create('order'); CREATE TABLE orders (dropped int NOT NULL)"
    ));
    let options = "new DataSource({ dropSchema: true, synchronize: true,";
    project.replace("data-source.ts", "new DataSource({", options);
    project.assert_ids_come_back_exact(&orders(), DATABASE);
}

#[test]
fn migration_installs_the_portable_edition_and_brings_its_views_back_after_a_drop() {
    let project = Project::node("typeorm", Start::Portable);
    project.replace(
        "migrations/1767225600000-orders.ts",
        r#""CREATE EXTENSION IF NOT EXISTS distid""#,
        r#"(await import("node:fs")).readFileSync("distid-portable.sql", "utf8")"#,
    );
    migrates_and_finds_no_difference(&project);
    drops_the_schema(&project);
    project.run(&typeorm("migration:run"));
    let tags = project.owner().text("SELECT tag FROM segment_status");
    assert_eq!(tags, "order");
}
