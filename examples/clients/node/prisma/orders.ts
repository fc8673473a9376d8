// Inserts orders, and prints the IDs that the database gave them. It connects by the PG* variables.
import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "./generated/client.ts";

const prisma = new PrismaClient({ adapter: new PrismaPg({}) });
const data = Array.from({ length: 100 }, (_, n) => ({ customer: `customer ${n}` }));
for (const order of await prisma.order.createManyAndReturn({ data })) {
  console.log(`${order.id}|${order.number}|${order.customer}`);
}
await prisma.$disconnect();
