import { sql } from "drizzle-orm";
import { bigint, pgTable, text } from "drizzle-orm/pg-core";

export const orders = pgTable("orders", {
  id: bigint({ mode: "bigint" }).primaryKey().default(sql`snowflake_next()`),
  number: bigint({ mode: "bigint" }).notNull().default(sql`segment_next('order'::text)`),
  customer: text().notNull(),
});
