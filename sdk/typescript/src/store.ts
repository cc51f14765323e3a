/** The key-value store: its encoding, and a client of it. */

import { Client, type RequestOptions } from "./client.js";
import {
  type Bytes,
  bytes,
  concat,
  counter,
  fromBase64,
  name,
  nameId,
  toBase64,
  toInteger,
  transcript,
  utf8,
} from "./encoding.js";
import { InvalidInput, insist } from "./errors.js";
import type { Key } from "./keys.js";
import { toWire } from "./operation.js";
import { publicKey } from "./public-key.js";
import type { Receipt } from "./receipt.js";
import { type App, statusName } from "./request.js";
import { type ConnectOptions, Service } from "./service.js";

/** An item's value: text, or any bytes that `binary` has encoded. */
export type Value = string | { base64: string };

export type Access =
  | { op: "get" | "delete"; key: string; if_version?: number }
  | { op: "put"; key: string; value: Value; if_version?: number }
  | { op: "insert"; key: string; value: Value };

export type StoreOperation =
  | { type: "transact"; client: string; accesses: readonly Access[] }
  | { type: "register_client"; client: string; owner: string }
  /** To sign it, give either `client` or `admin`. A receipt shows it without `admin`. */
  | { type: "rotate_key"; client?: string; admin?: true; owner: string };

/** An item as it was before the request. */
export interface Item {
  readonly key: string;
  /** The sequence number of its last write, or 0 if it is absent. */
  readonly version: number;
  /** The item's value. It is set only for a `get` of an item that exists. */
  readonly value?: Uint8Array;
}

const RESULTS = ["ok", "version_conflict", "already_exists"] as const;
const VERBS = ["get", "put", "insert", "delete"];
const MAX_VALUE_BYTES = 32_768;
const INLINE_BYTES = 30;

export interface StoreOutcome {
  readonly result: (typeof RESULTS)[number];
  readonly items: readonly Item[];
}

export function binary(value: Uint8Array): Value {
  return { base64: toBase64(value) };
}

function valueBytes(value: Value): Bytes {
  const raw = typeof value === "string" ? utf8(value) : fromBase64(value.base64);
  if (raw.length > MAX_VALUE_BYTES) throw new InvalidInput(`a value is at most ${MAX_VALUE_BYTES} bytes`);
  return raw;
}

async function dataOf(value: Bytes): Promise<bigint> {
  const spare = INLINE_BYTES - value.length;
  if (spare >= 0) return toInteger(concat(Uint8Array.of(value.length), value, new Uint8Array(spare)));
  const hash = await transcript("sumac/kv/value", bytes(value));
  return toInteger(concat(Uint8Array.of(0xff), hash.subarray(0, INLINE_BYTES)));
}

const clientKey = (client: unknown): Promise<bigint> => nameId("sumac/kv/client", client, 20);

async function accessFields(access: Access): Promise<bigint[]> {
  const verb = VERBS.indexOf(access.op) + 1;
  if (verb === 0) throw new InvalidInput(`an access is one of: ${VERBS.join(", ")}`);
  const condition = access.op === "insert" ? undefined : access.if_version;
  return [
    (BigInt(verb) << 160n) + (await nameId("sumac/kv/item", access.key, 20)),
    condition == null ? 0n : BigInt(counter(condition)) + 1n,
    access.op === "put" || access.op === "insert" ? await dataOf(valueBytes(access.value)) : 0n,
  ];
}

async function row(op: StoreOperation, width: number): Promise<[home: bigint, ...fields: bigint[]]> {
  switch (op.type) {
    case "transact": {
      const keys = new Set(op.accesses.map(({ key }) => name(key)));
      if (keys.size !== op.accesses.length || keys.size < 1 || keys.size > width) {
        throw new InvalidInput(`a transaction has 1 to ${width} accesses, with distinct keys`);
      }
      return [await clientKey(op.client), 0n, ...(await Promise.all(op.accesses.map(accessFields))).flat()];
    }
    case "register_client":
      return [0n, 1n, (3n << 160n) + (await clientKey(op.client)), 0n, await publicKey(op.owner)];
    case "rotate_key":
      return [op.client == null ? 0n : await clientKey(op.client), 2n, 0n, 0n, await publicKey(op.owner)];
    default:
      throw new InvalidInput(`the store has no operation ${String((op as { type: unknown }).type)}`);
  }
}

/** A value comes from the operator's report, and counts only if the signed response has its `data`. */
async function readItem(access: Access, i: number, response: readonly bigint[], reported: unknown): Promise<Item> {
  const item = { key: name(access.key), version: counter(Number(response[1 + 2 * i])) };
  if (access.op !== "get" || item.version === 0) return item;
  const value = valueBytes((reported as { items: { value: Value }[] }).items[i]!.value);
  insist((await dataOf(value)) === response[2 + 2 * i], "a value is not the one that the receipt has");
  return { ...item, value };
}

export const storeApps = Object.entries({ kv: 16, kv4: 4, kv1: 1 }).map(
  ([app, width]): App<StoreOperation, StoreOutcome> => ({
    name: app,

    toWire: (operation) => toWire(operation, [["client"], ["admin"]]),

    async encode(operation) {
      const [home, ...fields] = await row(operation, width);
      return { home, fields: Array.from({ length: 1 + 3 * width }, (_, i) => fields[i] ?? 0n), text: [] };
    },

    async outcome(operation, response, reported) {
      const accesses = operation.type === "transact" ? operation.accesses : [];
      const items = await Promise.all(accesses.map((access, i) => readItem(access, i, response, reported)));
      return { result: statusName(RESULTS, response), items };
    },
  }),
);

/** A client of the key-value store. */
export class Store extends Client<StoreOperation, StoreOutcome> {
  /** Connects to a key-value store, and checks its genesis and upgrades. */
  static async connect(options: ConnectOptions): Promise<Store> {
    return new Store(await Service.open(storeApps, options));
  }

  /** Runs the accesses, so that every write takes effect or none does. Signed by the client. */
  transact(
    key: Key,
    client: string,
    accesses: readonly Access[],
    options?: RequestOptions,
  ): Promise<Receipt<StoreOperation, StoreOutcome>> {
    return this.submit(key, { type: "transact", client, accesses }, options);
  }
}
