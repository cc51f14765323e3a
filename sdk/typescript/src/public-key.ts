/** Public keys: their text, which carries a checksum, and the check of their signatures. */

import { element, elementToHex, fromHex, sha256, toHex, toInteger, utf8 } from "./encoding.js";
import { InvalidInput } from "./errors.js";
import { type Point, R, commitment, keyPoint } from "./jubjub.js";
import { Tag, poseidon } from "./poseidon.js";

export const SIGNATURE_BYTES = 48;

/** As in EIP-55, digit `i` is a capital if digit `i` of the SHA-256 of the lower-case text is 8 or more. */
export async function withChecksum(key: bigint): Promise<string> {
  const lower = elementToHex(key);
  const hash = toHex(await sha256(utf8(lower)));
  return Array.from(lower, (digit, i) => (hash[i]! >= "8" ? digit.toUpperCase() : digit)).join("");
}

async function readPoint(text: unknown): Promise<Point> {
  if (typeof text !== "string" || !/^(0x)?[0-9a-f]{64}$/i.test(text)) {
    throw new InvalidInput("a public key is 64 hex digits");
  }
  const digits = text.slice(-64);
  const v = toInteger(fromHex(digits, 32));
  if (/[A-F]/.test(digits) && digits !== (await withChecksum(v))) {
    throw new InvalidInput("the public key has a wrong checksum in its capitals, so it was not copied exactly");
  }
  const point = keyPoint(element(digits));
  if (!point) throw new InvalidInput("these digits are not a public key");
  return point;
}

/** A public key as a record stores it. Its text has the right checksum, or is all in lower case. */
export async function publicKey(text: unknown): Promise<bigint> {
  return (await readPoint(text)).v;
}

/** The challenge of a signature, unless the hash is too large to give one. */
export function challenge({ u, v }: Point, key: bigint, message: bigint): bigint | undefined {
  const hash = poseidon(Tag.challenge, [u, v, key, message]);
  return hash >> 254n === 0n ? BigInt.asUintN(128, hash) : undefined;
}

/** What a signature with the challenge `c` multiplies the key by. */
export function multiplier(c: bigint): bigint {
  return (1n << 128n) + 2n * c + 1n;
}

/** Whether `signature` is that of the public key `signer` on `message`. */
export async function verify(signer: unknown, message: bigint, signature: unknown): Promise<boolean> {
  const [key, raw] = [await readPoint(signer), fromHex(signature, SIGNATURE_BYTES)];
  const [c, s] = [toInteger(raw.subarray(0, 16)), toInteger(raw.subarray(16))];
  return s < R && challenge(commitment(s, multiplier(c), key), key.v, message) === c;
}
