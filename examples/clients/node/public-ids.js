// Encodes and decodes distid's public IDs, with no database and no package.
//
//   PUBLIC_ID_KEY=<32 hex digits> node public-ids.js ord 1 ord_0k32d6ns5b0yq718xaqmrbx6ey

import { createCipheriv, createDecipheriv } from "node:crypto";

const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";

/** @type {(prefix: string, key: Buffer, id: bigint) => string} */
function encode(prefix, key, id) {
  const block = Buffer.alloc(16);
  block.writeBigInt64BE(id);
  // ECB is plain AES here, because there is exactly one block.
  const aes = createCipheriv("aes-128-ecb", key, null).setAutoPadding(false);
  const digits = BigInt(`0x${aes.update(block).toString("hex")}`).toString(32);
  return `${prefix}_${digits.padStart(26, "0").replace(/./g, (d) => ALPHABET[parseInt(d, 32)])}`;
}

/**
 * The ID, or null for a text that is mistyped, forged or of another prefix.
 * @type {(prefix: string, key: Buffer, text: string) => bigint | null}
 */
function decode(prefix, key, text) {
  const match = new RegExp(`^${prefix}_([0-7][${ALPHABET}]{25})$`, "i").exec(text.trim());
  if (!match) return null;
  const symbols = match[1].toLowerCase().split("");
  const number = symbols.reduce((sum, symbol) => sum * 32n + BigInt(ALPHABET.indexOf(symbol)), 0n);
  const aes = createDecipheriv("aes-128-ecb", key, null).setAutoPadding(false);
  const block = aes.update(number.toString(16).padStart(32, "0"), "hex");
  return block.readBigInt64BE(8) === 0n ? block.readBigInt64BE(0) : null;
}

const key = Buffer.from(process.env.PUBLIC_ID_KEY ?? "", "hex");
const [prefix, ...values] = process.argv.slice(2);
for (const value of values) {
  if (value.includes("_")) {
    console.log(String(decode(prefix, key, value) ?? "invalid"));
  } else {
    console.log(encode(prefix, key, BigInt(value)));
  }
}
