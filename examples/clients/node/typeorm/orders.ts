// Inserts 100 orders, and prints the keys that TypeORM got back.
//
// npx esbuild *.ts migrations/*.ts --outdir=dist
// npx typeorm -d dist/data-source.js migration:run && node dist/orders.js

import shop from "./data-source.js";
import { Order } from "./order.js";

await shop.initialize();
const orders: Order[] = Array.from({ length: 100 }, (_, n) => shop.manager.create(Order, { customer: `bulk ${n}` }));
for (const order of await shop.manager.save(orders)) {
  console.log(`${order.id}|${order.number}|${order.customer}`);
}
await shop.destroy();
