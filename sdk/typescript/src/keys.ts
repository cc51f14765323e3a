/** Signing keys. Their secrets are private fields, which neither print nor serialise. */

import {
  type Bytes,
  bytes,
  concat,
  el,
  fromHex,
  list,
  name,
  toBytes,
  toHex,
  toInteger,
  transcript,
  utf8,
} from "./encoding.js";
import { type Point, R, timesGenerator } from "./jubjub.js";
import { challenge, multiplier, withChecksum } from "./public-key.js";

/** The protocol's `S(bytes)`. */
async function hashToScalar(...parts: readonly Uint8Array[]): Promise<bigint> {
  const digest = await crypto.subtle.digest("SHA-512", concat(...parts));
  return toInteger(new Uint8Array(digest).reverse()) % R;
}

/** A copy of a seed, which is 32 bytes or their hex. */
function readSeed(seed: Uint8Array | string): Bytes {
  return fromHex(seed instanceof Uint8Array ? toHex(seed) : seed, 32);
}

function randomBytes(length: number): Bytes {
  return crypto.getRandomValues(new Uint8Array(length));
}

export function randomHex(byteCount: number): string {
  return toHex(randomBytes(byteCount));
}

/** A signing key. Its secret neither prints nor serialises. */
export class Key {
  /** The public key in hex, with a checksum in the case of its letters. An operation's `owner` takes it. */
  readonly publicKey: string;
  readonly #seed: Bytes;
  readonly #scalar: bigint;
  readonly #v: bigint;

  private constructor(seed: Bytes, scalar: bigint, { u, v }: Point, publicKey: string) {
    this.#seed = seed;
    this.#scalar = u % 2n === 0n ? scalar : R - scalar;
    this.#v = v;
    this.publicKey = publicKey;
  }

  /** Generates a fresh random key. */
  static generate(): Promise<Key> {
    return Key.fromSeed(randomBytes(32));
  }

  /** Derives a key from a secret seed, which is 32 bytes or their hex. */
  static async fromSeed(seed: Uint8Array | string): Promise<Key> {
    const copy = readSeed(seed);
    const scalar = await hashToScalar(utf8("sumac/key"), copy);
    const point = timesGenerator(scalar);
    return new Key(copy, scalar, point, await withChecksum(point.v));
  }

  /** Returns the key's secret seed, for callers who store keys themselves. */
  exposeSeed(): Uint8Array {
    return this.#seed.slice();
  }

  /** Signs a request's id, and returns the signature in hex. The same id always gets the same signature. */
  async sign(message: bigint): Promise<string> {
    const prefix = concat(utf8("sumac/nonce"), toBytes(this.#scalar, 32).reverse(), el(message));
    for (let attempt = 0n; ; attempt++) {
      const k = await hashToScalar(prefix, toBytes(attempt, 4));
      const c = challenge(timesGenerator(k), this.#v, message);
      if (c === undefined) continue;
      const s = (k + multiplier(c) * this.#scalar) % R;
      return toHex(concat(toBytes(c, 16), toBytes(s, 32)));
    }
  }
}

/** Derives a key for each asset, account and client from one seed, as the `sumac` command does. */
export class Wallet {
  readonly #seed: Bytes;

  private constructor(seed: Bytes) {
    this.#seed = seed;
  }

  /** Generates a wallet with a fresh random seed. */
  static generate(): Wallet {
    return new Wallet(randomBytes(32));
  }

  /** Makes a wallet from a secret seed, which is 32 bytes or their hex. */
  static fromSeed(seed: Uint8Array | string): Wallet {
    return new Wallet(readSeed(seed));
  }

  /** Returns the wallet's secret seed, for callers who store it themselves. */
  exposeSeed(): Uint8Array {
    return this.#seed.slice();
  }

  /** Derives the key of an asset's owner. */
  asset(asset: string): Promise<Key> {
    return this.#derive("asset", asset);
  }

  /** Derives the key of an account's owner. */
  account(asset: string, account: string): Promise<Key> {
    return this.#derive("account", asset, account);
  }

  /** Derives the key of a client of the key-value store. */
  client(client: string): Promise<Key> {
    return this.#derive("client", client);
  }

  async #derive(kind: string, ...names: string[]): Promise<Key> {
    const path = list(names.map((part) => bytes(name(part))));
    return Key.fromSeed(await transcript("sumac/wallet", bytes(this.#seed), bytes(kind), path));
  }
}
