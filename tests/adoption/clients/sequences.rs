//! Clients that use a key's sequence, and know nothing of distid. Each runs before and after a migration.

use std::env;
use std::path::{Path, PathBuf};

use support::*;

use super::packages;

in_both_editions!(php_reads_its_last_insert_id, django_resets_its_sequences);

const MIGRATE: &str = "SELECT snowflake_migrate('orders', 'id')";

/// Runs a program that inserts one order and prints its key.
#[track_caller]
fn assert_prints_its_key(server: &Server, interpreter: &Path, program: &str, is_snowflake: bool) {
    let mut command = server.tool(interpreter);
    command.env("PGUSER", OWNER).env("PGDATABASE", DATABASE);
    let printed = command.input(program).succeeds();
    let key: i64 = server
        .connect_to(DATABASE)
        .one("SELECT max(id)::bigint FROM orders");
    assert_eq!(printed.trim_end(), key.to_string());
    assert_eq!(key > i32::MAX.into(), is_snowflake);
}

fn php() -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut programs = env::split_paths(&path).map(|dir| dir.join("php"));
    programs
        .find(|program| program.exists())
        .expect("php is missing: install php-cli and php-pgsql")
}

fn php_reads_its_last_insert_id(edition: Edition) {
    let program = r#"<?php
        $pdo = new PDO('pgsql:');
        $pdo->exec('INSERT INTO visits DEFAULT VALUES; INSERT INTO orders DEFAULT VALUES');
        echo implode(' ', array_unique([$pdo->lastInsertId(), $pdo->lastInsertId('orders_id_seq')]));"#;
    let (server, mut owner) = edition.start();
    owner.run("CREATE TABLE orders (id serial); CREATE TABLE visits (id serial)");
    assert_prints_its_key(&server, &php(), program, false);
    owner.run(MIGRATE);
    assert_prints_its_key(&server, &php(), program, true);
}

fn django_resets_its_sequences(edition: Edition) {
    let program = r#"
import os, django
from django.conf import settings
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}})
django.setup()
from django.core.management.color import no_style
from django.db import connection, models

class Order(models.Model):
    id = models.BigAutoField(primary_key=True)
    class Meta:
        app_label, db_table = "shop", "orders"

def reset():
    for statement in connection.ops.sequence_reset_sql(no_style(), [Order]):
        connection.cursor().execute(statement)

if "orders" not in connection.introspection.table_names():
    with connection.schema_editor() as editor:
        editor.create_model(Order)
connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), ["orders"], reset_sequences=True))
for _ in range(2):
    reset()
    order = Order.objects.create()
print(order.id)
"#;
    let (server, mut owner) = edition.start();
    let python = packages("python").join("bin/python");
    assert_prints_its_key(&server, &python, program, false);
    owner.run(MIGRATE);
    assert_prints_its_key(&server, &python, program, true);
}

#[test]
fn sqlalchemy_draws_from_its_sequence_where_distid_is_preloaded() {
    let program = r#"
from sqlalchemy import BigInteger, Column, MetaData, Sequence, Table, create_engine

numbers = Sequence("order_numbers")
orders = Table("orders", MetaData(), Column("id", BigInteger, numbers, primary_key=True))
with create_engine("postgresql+psycopg://").begin() as connection:
    orders.metadata.create_all(connection)
    connection.execute(orders.insert(), {"id": connection.scalar(numbers)})
    print(connection.execute(orders.insert()).inserted_primary_key.id)
"#;
    let edition = Edition::Extension;
    let (server, mut owner) = edition.start_with(edition.builder().preload());
    let python = packages("python").join("bin/python");
    assert_prints_its_key(&server, &python, program, false);
    let tie = "ALTER SEQUENCE public.order_numbers OWNED BY public.orders.id";
    let plan = "SELECT note FROM snowflake_migration_plan('orders', 'id')";
    assert_contains(owner.text(plan), &[tie]);
    owner.run(&format!("{tie}; {MIGRATE}"));
    assert_prints_its_key(&server, &python, program, true);
    assert_eq!(
        owner.text("SELECT count(*) FROM orders WHERE id < 2 ^ 31"),
        "2"
    );
}
