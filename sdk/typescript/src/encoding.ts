/** The protocol's encodings and transcripts. Every reader here refuses what the protocol refuses. */

import { InvalidInput } from "./errors.js";

/** The order of the field `F`. */
export const P = 0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001n;
export const MAX_COUNTER = 2 ** 48 - 1;

export type Bytes = Uint8Array<ArrayBuffer>;

export function concat(...parts: readonly Uint8Array[]): Bytes {
  const joined = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    joined.set(part, offset);
    offset += part.length;
  }
  return joined;
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Decodes hex of a fixed length. The error leaves the text out, because it may be a secret. */
export function fromHex(hex: unknown, length: number): Bytes {
  const digits = typeof hex === "string" ? hex.replace(/^0x/i, "") : "";
  if (digits.length !== 2 * length || !/^[0-9a-f]*$/i.test(digits)) {
    throw new InvalidInput(`expected ${length} bytes in hex`);
  }
  return Uint8Array.from({ length }, (_, i) => parseInt(digits.slice(2 * i, 2 * i + 2), 16));
}

export function toBase64(bytes: Uint8Array): string {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

export function fromBase64(text: string): Bytes {
  if (text.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(text)) throw new InvalidInput("expected base64");
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

export function toInteger(bigEndian: Uint8Array): bigint {
  return bigEndian.reduce((integer, byte) => (integer << 8n) | BigInt(byte), 0n);
}

export function toBytes(integer: bigint, length: number): Bytes {
  return fromHex(integer.toString(16).padStart(2 * length, "0"), length);
}

export function sameBytes(left: Uint8Array, right: Uint8Array): boolean {
  return left.length === right.length && left.every((byte, i) => byte === right[i]);
}

export function element(hex: unknown): bigint {
  const value = toInteger(fromHex(hex, 32));
  if (value >= P) throw new InvalidInput("a field element is out of range");
  return value;
}

export function elementToHex(value: bigint): string {
  return toHex(el(value));
}

export function counter(value: unknown): number {
  if (typeof value !== "number" || !Number.isInteger(value) || value < 0 || value > MAX_COUNTER) {
    throw new InvalidInput(`expected a whole number below 2^48, not ${String(value)}`);
  }
  return value;
}

/** Reads an amount from a `bigint` or its JSON. A `number` is rejected, because it may have been rounded. */
export function amount(value: unknown): bigint {
  const integer = typeof value === "string" && /^[0-9]{1,39}$/.test(value) ? BigInt(value) : value;
  if (typeof integer !== "bigint" || integer < 0n || integer >> 128n !== 0n) {
    throw new InvalidInput(`an amount is a bigint from 0 to 2^128 - 1, not the ${typeof value} ${String(value)}`);
  }
  return integer;
}

export function utf8(text: unknown): Bytes {
  if (typeof text !== "string") throw new InvalidInput(`expected text, not a value of the type ${typeof text}`);
  const half = text.search(/\p{Surrogate}/u);
  if (half >= 0) throw new InvalidInput(`the text has a lone surrogate at index ${half}, which UTF-8 cannot hold`);
  return new TextEncoder().encode(text);
}

/** Checks that `text` is a valid name, and returns it in NFC. */
export function name(text: unknown): string {
  const normal = typeof text === "string" ? text.normalize("NFC") : "";
  const { length } = utf8(normal);
  if (length < 1 || length > 255 || /\p{Control}/u.test(normal)) {
    throw new InvalidInput("a name is 1 to 255 bytes of text, with no control character");
  }
  return normal;
}

/** JSON, in which a `bigint` is a decimal string. A `NaN` would become `null`, and so mean "all" or "never". */
export function toJson(value: unknown): string {
  return JSON.stringify(value, (key, member: unknown) => {
    if (typeof member === "number" && !Number.isSafeInteger(member)) throw new InvalidInput(`${key} is ${member}`);
    return typeof member === "bigint" ? member.toString() : member;
  });
}

export function num(value: number): Bytes {
  if (!Number.isSafeInteger(value) || value < 0) throw new InvalidInput("expected a whole number");
  return toBytes(BigInt(value), 8);
}

export function el(value: bigint): Bytes {
  return toBytes(value, 32);
}

export function bytes(content: string | Uint8Array): Bytes {
  const raw = content instanceof Uint8Array ? content : utf8(content);
  return concat(num(raw.length), raw);
}

export function list(items: readonly Uint8Array[]): Bytes {
  return concat(num(items.length), ...items);
}

export async function sha256(...parts: readonly Uint8Array[]): Promise<Bytes> {
  return new Uint8Array(await crypto.subtle.digest("SHA-256", concat(...parts)));
}

/** The protocol's `T(label, item, …)`. */
export function transcript(label: string, ...items: readonly Uint8Array[]): Promise<Bytes> {
  return sha256(bytes(label), ...items);
}

/** The protocol's `TF(label, item, …)`. */
export async function transcriptElement(label: string, ...items: readonly Uint8Array[]): Promise<bigint> {
  return toInteger((await transcript(label, ...items)).subarray(0, 31));
}

/** Computes `T(label, bytes(name))[..length]`, which is how the apps turn names into record keys. */
export async function nameId(label: string, text: unknown, length: number): Promise<bigint> {
  return toInteger((await transcript(label, bytes(name(text)))).subarray(0, length));
}
