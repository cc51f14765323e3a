/** The ledger's operations, and their encoding. */

import { MAX_COUNTER, amount, bytes, counter, list, name, nameId, transcriptElement } from "./encoding.js";
import { InvalidInput } from "./errors.js";
import { toWire } from "./operation.js";
import { Tag, poseidon } from "./poseidon.js";
import { publicKey } from "./public-key.js";
import { type App, type Encoded, statusName } from "./request.js";

/** The members of each operation. `Amount` is `bigint`, or `string` in an operation that has been through JSON. */
export interface Members<Amount = bigint> {
  read: { asset: string; account: string };
  create_asset: { asset: string; owner: string; decimals: number };
  open_account: { asset: string; account: string; owner: string };
  issue: { asset: string; to: string; amount: Amount };
  transfer: { asset: string; from: string; to: string; amount: Amount };
  retire: { asset: string; from: string; amount: Amount };
  /** To sign it, give the members of a `Rotation`. A receipt shows it without `issuer` and `admin`. */
  rotate_key: { owner: string; asset?: string; account?: string; issuer?: true; admin?: true };
  hold: { asset: string; from: string; to: string; amount: Amount; expires_after?: number };
  capture: { asset: string; hold: number; from: string; to: string; amount?: Amount };
  void: { asset: string; hold: number; from: string; to: string };
  release: { asset: string; hold: number; from: string; to: string };
}

/** A new key, and whose it is to be: an account's, an asset's issuer's, or the admin's. */
export type Rotation = { owner: string } & (
  | { asset: string; account: string }
  | { asset: string; issuer: true }
  | { admin: true }
);

export const ROTATION_TARGETS = [["asset", "account"], ["asset", "issuer"], ["admin"]];

export type Typed<Type extends keyof Members> = { [T in Type]: { type: T } & Members<bigint | string>[T] }[Type];

const MOVES = ["issue", "transfer", "retire", "hold", "capture", "void", "release"] as const;

/** An operation that can be a leg of a group. */
export type Move = Typed<(typeof MOVES)[number]>;

export type LedgerOperation =
  | Typed<keyof Members>
  | { type: "leg"; group: string; legs: readonly Move[]; index: number };

const RESULTS = [
  "ok",
  "insufficient_funds",
  "unknown_recipient",
  "already_exists",
  "unknown_hold",
  "hold_expired",
  "hold_not_expired",
  "exceeds_hold",
  "group_failed",
] as const;

export interface LedgerOutcome {
  readonly result: (typeof RESULTS)[number];
  /** What the signer can spend afterwards. For an asset's owner it is what can still be issued. */
  readonly balance: bigint;
}

const MAX_DECIMALS = 38;
const MAX_LEGS = 8;

export const assetId = (asset: unknown): Promise<bigint> => nameId("sumac/ledger/asset", asset, 8);
export const accountId = (account: unknown): Promise<bigint> => nameId("sumac/ledger/account", account, 16);
export const assetKey = async (asset: unknown): Promise<bigint> => (1n << 192n) + ((await assetId(asset)) << 128n);
export const accountKey = async (asset: unknown, account: unknown): Promise<bigint> =>
  (2n << 192n) + ((await assetId(asset)) << 128n) + (await accountId(account));

const head = (code: bigint, count: unknown): bigint => code + (BigInt(counter(count)) << 7n);

type Row = [home: bigint, head: bigint, target: bigint, amount: bigint, last: bigint];

async function row(op: Typed<keyof Members>): Promise<Row> {
  const account = (holder: unknown): Promise<bigint> => accountKey(op.asset, holder);
  switch (op.type) {
    case "read":
      return [await account(op.account), 0n, 0n, 0n, 0n];
    case "create_asset":
      if (counter(op.decimals) > MAX_DECIMALS) throw new InvalidInput(`an asset has at most ${MAX_DECIMALS} decimals`);
      return [0n, 1n, await assetId(op.asset), 0n, await publicKey(op.owner)];
    case "open_account":
      return [await assetKey(op.asset), 2n, await accountId(op.account), 0n, await publicKey(op.owner)];
    case "issue":
      return [await assetKey(op.asset), 3n, await accountId(op.to), amount(op.amount), 0n];
    case "transfer":
      return [await account(op.from), 4n, await accountId(op.to), amount(op.amount), 0n];
    case "retire":
      return [await account(op.from), 5n, 0n, amount(op.amount), 0n];
    case "rotate_key": {
      const home = op.account != null ? await account(op.account) : op.asset != null ? await assetKey(op.asset) : 0n;
      return [home, 6n, 0n, 0n, await publicKey(op.owner)];
    }
    case "hold": {
      const expiring = head(7n, op.expires_after ?? MAX_COUNTER);
      return [await account(op.from), expiring, await accountId(op.to), amount(op.amount), 0n];
    }
    case "capture": {
      const [code, part] = op.amount == null ? [9n, 0n] : [8n, amount(op.amount)];
      return [await account(op.to), head(code, op.hold), await accountId(op.from), part, 0n];
    }
    case "void":
      return [await account(op.to), head(10n, op.hold), await accountId(op.from), 0n, 0n];
    case "release":
      return [await account(op.from), head(11n, op.hold), await accountId(op.to), 0n, 0n];
    default:
      throw new InvalidInput(`the ledger has no operation ${String((op as { type: unknown }).type)}`);
  }
}

/** A leg signs its own row, and in its last field a chain of hashes over all the rows. */
async function encodeLeg(group: string, legs: readonly Move[], index: number): Promise<Encoded> {
  const own = legs[counter(index)];
  if (legs.length < 2 || legs.length > MAX_LEGS || !own || !legs.every(({ type }) => MOVES.includes(type))) {
    throw new InvalidInput(`a leg is one of 2 to ${MAX_LEGS} operations, each of which is one of: ${MOVES.join(", ")}`);
  }
  const rows = await Promise.all(legs.map(row));
  rows.forEach((entry, i) => (entry[1] += BigInt(legs.length - 1 - i) << 4n));
  const assets = list(legs.map(({ asset }) => bytes(name(asset))));
  const link = rows.reduceRight(
    (next, [home, first, target, value]) => poseidon(Tag.leg, [(home << 55n) + first, target, value, next]),
    await transcriptElement("sumac/ledger/group", bytes(name(group)), assets),
  );
  const [home, first, target, value] = rows[index]!;
  return { home, fields: [first, target, value, link], text: [name(own.asset)] };
}

export const ledgerApp: App<LedgerOperation, LedgerOutcome> = {
  name: "ledger",

  toWire: (operation) => toWire(operation, ROTATION_TARGETS),

  async encode(operation) {
    if (operation.type === "leg") return encodeLeg(operation.group, operation.legs, operation.index);
    const [home, ...fields] = await row(operation);
    const text = operation.asset == null ? [] : [name(operation.asset)];
    return { home, fields, text: operation.type === "create_asset" ? [...text, String(operation.decimals)] : text };
  },

  outcome: (_, response) => ({ result: statusName(RESULTS, response), balance: amount(response[1]) }),
};
