// Sends 1,000 new IDs through JSON in several ways, and counts how many arrive unchanged.
// The PG* variables name a database that has the extension.
//
//   npm ci && node orders.js

import pg from "pg";

const client = new pg.Client();
await client.connect();
await client.query("CREATE TEMP TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next())");

// pg returns a bigint as a string, which loses nothing.
/** @type {pg.QueryResult<{id: string}>} */
const inserted = await client.query(
  "INSERT INTO orders SELECT FROM generate_series(1, 1000) RETURNING id",
);
console.log("column:", await countIntact(inserted.rows.map((row) => row.id), "value::bigint"));

// JSON that the server builds goes through JSON.parse, which rounds numbers above 2^53.
// Only the js53 layout stays below that.
console.log("number:", await countIntact(await asJson("id"), "value::numeric"));
console.log("string:", await countIntact(await asJson("id::text"), "value::bigint"));
console.log(
  "text form:",
  await countIntact(await asJson("snowflake_to_text(id)"), "snowflake_from_text(value)"),
);

await client.end();

/**
 * @param {string} expression SQL for an order's ID, as it is to appear in JSON
 * @returns {Promise<Array<string | number>>}
 */
async function asJson(expression) {
  const result = await client.query(`SELECT json_agg(${expression}) AS ids FROM orders`);
  return result.rows[0].ids;
}

/**
 * Sends the IDs back as JSON, as a browser would, and counts the orders that they find.
 * @param {Array<string | number>} ids
 * @param {string} expression SQL that turns one JSON `value` into an ID
 * @returns {Promise<string>}
 */
async function countIntact(ids, expression) {
  const result = await client.query(
    `SELECT count(*) FROM orders WHERE id IN (SELECT ${expression} FROM json_array_elements_text($1))`,
    [JSON.stringify(ids)],
  );
  return result.rows[0].count;
}
