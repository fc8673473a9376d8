//! Rails, with each of its two formats for the schema.

use support::*;

use super::project::{Project, Start};

const MIGRATION: &str = "db/migrate/20260101000000_create_orders.rb";
const ORDERS: &str = "bin/rails runner script/orders.rb";
const TEST_ORDERS: &str = "RAILS_ENV=test bin/rails runner script/orders.rb";
const TEST_DATABASE: &str = "shop_test";

#[test]
fn test_database_comes_from_schema_rb_and_gets_its_tag_from_the_seeds() {
    let project = Project::rails(Start::Empty);
    project.run("bin/rails db:migrate db:test:prepare");
    project.assert_ids_come_back_exact(ORDERS, DATABASE);
    let insert = "INSERT INTO orders (customer) VALUES ('')";
    (project.server.connect_as(TEST_DATABASE, OWNER)).error(insert, "42704");

    let schema = project.read("db/schema.rb");
    project.run("rm db/schema.rb && RAILS_ENV=test bin/rails db:seed db:schema:dump");
    assert_eq!(project.read("db/schema.rb"), schema);
    project.assert_ids_come_back_exact(TEST_ORDERS, TEST_DATABASE);
}

#[test]
fn schema_rb_of_an_updated_release_loads_with_the_schemas_that_rails_7_1_puts_first() {
    let project = Project::rails(Start::Updated);
    project.run("bin/rails db:migrate");
    let schemas = project.owner().text(
        "SELECT format('create_schema \"%s\"', nspname) FROM pg_namespace
         WHERE nspname !~ '^(pg_.*|public|information_schema)$' ORDER BY 1",
    );
    assert_contains(&schemas, &["distid_state", "distid_tags"]);
    let extension = r#"enable_extension "distid""#;
    let both = format!("{schemas}\n{extension}");
    project.replace("db/schema.rb", extension, &both);
    project.run("RAILS_ENV=test bin/rails db:create db:schema:load db:seed");
    project.assert_ids_come_back_exact(TEST_ORDERS, TEST_DATABASE);
}

fn project_of(edition: Edition) -> Project {
    match edition {
        Edition::Extension => Project::rails(Start::Empty),
        Edition::Portable => {
            let project = Project::rails(Start::Portable);
            project.replace(
                MIGRATION,
                "enable_extension 'distid'",
                "execute File.read('distid-portable.sql')",
            );
            project
        }
    }
}

fn choose_structure_sql(project: &Project) {
    let format = "config.active_record.schema_format = :sql\nconfig.root";
    project.replace("config/application.rb", "config.root", format);
}

fn structure_sql_carries_tags_to_the_test_database(edition: Edition) {
    let project = project_of(edition);
    choose_structure_sql(&project);
    project.run("bin/rails db:migrate db:test:prepare");
    project.assert_ids_come_back_exact(TEST_ORDERS, TEST_DATABASE);

    // pg_dump's \restrict has a random key.
    let structure =
        || project.run(r"grep -v '^\\.*restrict ' db/structure.sql && rm db/structure.sql");
    let first = structure();
    project.run("RAILS_ENV=test bin/rails db:schema:dump");
    assert_eq!(structure(), first);
}

fn a_kept_sequence_needs_structure_sql_and_the_plans_say_so(edition: Edition) {
    let project = project_of(edition);
    project.replace(MIGRATION, ", default: -> { 'snowflake_next()' }", "");
    project.replace(MIGRATION, ", id: :bigint", "");
    project.run("bin/rails db:migrate");
    let mut owner = project.owner();
    for (plan, warnings) in [
        ("plan_all()", 1),
        ("plan('orders', 'id')", 1),
        ("plan('orders', 'id', keep_sequence => false)", 0),
    ] {
        let count = format!(
            "SELECT count(*) FROM snowflake_migration_{plan} WHERE note ~ '^Warning.*schema_format'"
        );
        assert_eq!(owner.one::<i64>(&count), warnings, "{plan}");
    }
    let statements =
        owner.text("SELECT string_agg(statement, ';') FROM snowflake_migration_plan_all()");
    owner.run(&statements);

    let prepare = "bin/rails db:schema:dump db:test:prepare";
    if edition == Edition::Extension {
        let failure = project.run(&format!("! {prepare} 2>&1"));
        assert_contains(failure, &[r#""orders_id_seq" does not exist"#]);
    }
    choose_structure_sql(&project);
    project.run(prepare);
    project.assert_ids_come_back_exact(TEST_ORDERS, TEST_DATABASE);
}

in_both_editions!(
    structure_sql_carries_tags_to_the_test_database,
    a_kept_sequence_needs_structure_sql_and_the_plans_say_so,
);
