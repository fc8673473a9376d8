// Inserts 100 orders, and prints the keys that Drizzle got back.
//
// npx drizzle-kit migrate && npx tsx orders.ts

import { drizzle } from "drizzle-orm/node-postgres";

import { orders } from "./schema.js";

const db = drizzle("postgresql://");
const rows: (typeof orders.$inferInsert)[] = Array.from({ length: 100 }, (_, n) => ({ customer: `bulk ${n}` }));
for (const order of await db.insert(orders).values(rows).returning()) {
  console.log(`${order.id}|${order.number}|${order.customer}`);
}
await db.$client.end();
