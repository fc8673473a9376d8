// Inserts 100 orders, and prints the keys that TypeORM got back.
//
// npx tsx ../node_modules/typeorm/cli.js -d data-source.ts migration:run && npx tsx orders.ts

import shop from "./data-source.js";
import { Order } from "./order.js";

await shop.initialize();
const orders: Order[] = Array.from({ length: 100 }, (_, n) => shop.manager.create(Order, { customer: `bulk ${n}` }));
for (const order of await shop.manager.save(orders)) {
  console.log(`${order.id}|${order.number}|${order.customer}`);
}
await shop.destroy();
