// Runs Prisma's commands on the WebAssembly build of its schema engine, which npm carries. The native
// build is a download of its own. Prisma's adapter needs three repairs to serve migrations.
import { PrismaPg } from "@prisma/adapter-pg";
import pg from "pg";
import { defineConfig } from "prisma/config";

// It cannot read the catalogs' name, name[] and "char". So those pass for text, text[] and uuid,
// and the engine is told that each uuid is a character.
const standIns = { 19: 25, 1003: 1009, 18: 2950 };
const [characterColumn, uuidColumn] = [6, 15];

async function connect(database, afterwards) {
  const pool = new pg.Pool({ database, max: 1, allowExitOnIdle: true });
  const query = pool.query.bind(pool);
  pool.query = async (...call) => {
    const result = await query(...call);
    for (const field of result.fields ?? []) {
      field.dataTypeID = standIns[field.dataTypeID] ?? field.dataTypeID;
    }
    return result;
  };
  const adapter = await new PrismaPg(pool).connect();
  const queryRaw = adapter.queryRaw.bind(adapter);
  adapter.queryRaw = async (call) => {
    const result = await queryRaw(call);
    result.columnTypes = result.columnTypes.map((it) => (it === uuidColumn ? characterColumn : it));
    return result;
  };
  // It splits a script at each semicolon, even inside quotes.
  adapter.executeScript = async (script) => void (await query(script));
  // It drops a shadow database while it is still connected to it.
  adapter.dispose = () => pool.end().then(afterwards);
  return adapter;
}

async function connectToShadowDb() {
  const main = await connect();
  const name = `shadow_${crypto.randomUUID().slice(0, 8)}`;
  await main.executeScript(`CREATE DATABASE ${name}`);
  return connect(name, () => main.executeScript(`DROP DATABASE ${name}`).then(main.dispose));
}

export default defineConfig({
  experimental: { adapter: true },
  engine: "js",
  adapter: async () => ({
    provider: "postgres",
    adapterName: "@prisma/adapter-pg",
    connect: () => connect(),
    connectToShadowDb,
  }),
});
