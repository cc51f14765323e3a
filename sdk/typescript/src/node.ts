/** What needs Node: secrets in files, in the `sumac` command's format, and a private CA. */

import { open, readFile } from "node:fs/promises";
import { Agent, request } from "node:https";
import { Readable } from "node:stream";

import { toHex } from "./encoding.js";
import { InvalidInput } from "./errors.js";
import type { Fetch } from "./http.js";
import { Key, Wallet } from "./keys.js";

/** Others may not read or write the file, nor its group write it. */
const LOOSE = 0o027;

/** The text of a file, which is UTF-8 unless a byte-order mark says UTF-16. The decoder drops the mark. */
function decode(content: Uint8Array): string {
  const mark = toHex(content.subarray(0, 2));
  return new TextDecoder(mark === "fffe" ? "utf-16le" : mark === "feff" ? "utf-16be" : "utf-8").decode(content);
}

/** Reads a bearer token from a file. Fails if other users can read the file. */
export async function loadToken(path: string): Promise<string> {
  const file = await open(path, "r");
  try {
    if ((await file.stat()).mode & LOOSE) {
      throw new InvalidInput(`${path} holds a secret, and its mode lets others in: run \`chmod 600\` on it`);
    }
    return decode(await file.readFile()).trim();
  } finally {
    await file.close();
  }
}

/** Reads a key file in the format of `sumac keygen`. Fails if other users can read the file. */
export async function loadKey(path: string): Promise<Key> {
  return Key.fromSeed(await loadToken(path));
}

/** Reads a seed file such as `wallet.seed`. Fails if other users can read the file. */
export async function loadWallet(path: string): Promise<Wallet> {
  return Wallet.fromSeed(await loadToken(path));
}

/** Writes a key or a wallet to a file that only its owner can read. Never overwrites a file. */
export async function save(secret: Key | Wallet, path: string): Promise<void> {
  const file = await open(path, "wx", 0o600);
  try {
    await file.writeFile(`${toHex(secret.exposeSeed())}\n`);
    await file.sync();
  } finally {
    await file.close();
  }
}

/** Returns a function for the option `fetch` that trusts the certificates in a PEM file, and no others. */
export async function trusting(caFile: string): Promise<Fetch> {
  const ca = decode(await readFile(caFile));
  if (!ca.includes("-----BEGIN CERTIFICATE-----")) throw new InvalidInput(`${caFile} holds no certificate in PEM`);
  const agent = new Agent({ ca, keepAlive: true });
  return async (url, { method, headers, body, signal }) => {
    if (!url.startsWith("https:")) throw new InvalidInput("a CA is for an https:// URL");
    const answer = await new Promise<Readable>((resolve, reject) => {
      const call = request(url, { agent, method, headers, signal }, resolve);
      call.on("error", reject);
      call.end(body ?? undefined);
    });
    return new Response(Readable.toWeb(answer), { status: answer.statusCode, headers: answer.headers });
  };
}
