import type { MigrationInterface, QueryRunner } from "typeorm";

export class Orders1767225600000 implements MigrationInterface {
  async up(runner: QueryRunner): Promise<void> {
    await runner.query("CREATE EXTENSION IF NOT EXISTS distid");
    await runner.query("SELECT segment_create('order', if_not_exists => true)");
    await runner.query(`
      CREATE TABLE orders (
        id bigint PRIMARY KEY DEFAULT snowflake_next(),
        number bigint NOT NULL DEFAULT segment_next('order'),
        customer text NOT NULL
      )`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query("DROP TABLE orders");
    await runner.query("SELECT segment_drop('order')");
  }
}
