//! Prisma's client, and its commands that migrate, compare and reset.

use support::*;

use super::project::{Project, Start};

const DIFF: &str =
    "migrate diff --from-migrations migrations --to-schema-datamodel schema.prisma --script";
const INSERT: &str = "INSERT INTO orders (customer) VALUES ('') RETURNING invoice";

fn migrates_compares_and_resets(edition: Edition) {
    let project = match edition {
        Edition::Extension => Project::node("prisma", Start::Empty),
        Edition::Portable => {
            let project = Project::node("prisma", Start::Portable);
            let configure = format!("SELECT distid.distid_configure({WORKER_ID});");
            let script = portable_sql_in("distid") + &configure;
            project.write("migrations/0_distid/migration.sql", &script);
            project
        }
    };
    project.write("prisma.config.js", include_str!("prisma.config.js"));
    (project.server.connect()).run("ALTER ROLE owner CREATEDB");
    let prisma = |command: &str| {
        let mut shell = project.shell(&format!("prisma {command}"));
        // The schema must have a URL, though the adapter goes by the PG* variables.
        let url = format!(
            "postgresql://owner@localhost/shop?host={}",
            project.server.dir().display()
        );
        shell
            .env("DATABASE_URL", url)
            .env("CHECKPOINT_DISABLE", "1");
        shell.succeeds()
    };

    prisma("migrate deploy");
    prisma("generate");
    let printed = project.run("tsx orders.ts");
    let stored = "SELECT id, number, customer FROM orders WHERE id > 2 ^ 53 ORDER BY id";
    assert_eq!(printed.lines().count(), 100);
    assert_eq!(printed.trim_end(), project.owner().text(stored));

    let field = "customer String";
    project.replace("schema.prisma", field, &format!("{field}\n  note String?"));
    project.run("mkdir migrations/2_note");
    project.write(
        "migrations/2_note/migration.sql",
        "SELECT distid.counter_create('misplaced');",
    );
    let next = prisma(DIFF);
    let statements: Vec<_> = next.lines().filter(|line| line.ends_with(';')).collect();
    let add = r#"ALTER TABLE "orders" ADD COLUMN     "note" TEXT;"#;
    assert_eq!(statements, [add, r#"DROP TABLE "misplaced";"#]);
    project.run("rm -r migrations/2_note");
    prisma("migrate dev --name note --skip-generate");
    assert_eq!(project.owner().text(INSERT), "INV-0101");

    prisma("migrate reset --force --skip-generate");
    let mut owner = project.owner();
    assert_eq!(
        owner.text("SELECT count(note), count(*) FROM orders"),
        "0|0"
    );
    assert_eq!(owner.text(INSERT), "INV-0102");
    assert_eq!(owner.text("SELECT * FROM distid.distid_check()"), "");
}
in_both_editions!(migrates_compares_and_resets);
