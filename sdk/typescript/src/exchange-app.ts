/** The exchange's operations, and their encoding. */

import { amount, counter, name, nameId } from "./encoding.js";
import { InvalidInput } from "./errors.js";
import { toWire } from "./operation.js";
import { publicKey } from "./public-key.js";
import { type App, type Encoded, statusName } from "./request.js";

export type Side = "buy" | "sell";

export interface Market {
  readonly base: string;
  readonly quote: string;
}

/** The members of each operation. The last three are forced, and are never sent. */
export interface ExchangeMembers<Amount = bigint> {
  create_asset: { asset: string; owner: string };
  register: { trader: string; owner: string };
  open_market: Market;
  read: { trader: string; asset: string };
  deposit: { trader: string; asset: string; amount: Amount };
  withdraw: { trader: string; asset: string; amount: Amount };
  place: Market & { trader: string; side: Side; price: Amount; quantity: Amount };
  cancel: Market & { trader: string; side: Side; order: number };
  /** To sign it, give exactly one of `trader`, `asset` and `admin`. A receipt shows it without `admin`. */
  rotate_key: { owner: string; trader?: string; asset?: string; admin?: true };
  match: Market & { side: Side };
  refund: Market & { trader: string; order: number };
  stop: Market & { trader: string; side: Side; order: number };
}

export type ExchangeOperation = {
  [T in keyof ExchangeMembers]: { type: T } & ExchangeMembers<bigint | string>[T];
}[keyof ExchangeMembers];

const RESULTS = [
  "ok",
  "insufficient_funds",
  "already_exists",
  "unknown_asset",
  "unknown_trader",
  "unknown_market",
  "unknown_order",
  "same_asset",
  "zero_order",
] as const;

/** What a match traded. `taker` and `maker` are the numbers of the newer and the older order. */
export interface Trade {
  readonly price: bigint;
  readonly quantity: bigint;
  readonly taker: number;
  readonly maker: number;
}

export interface ExchangeOutcome {
  readonly result: (typeof RESULTS)[number];
  /** The free balance after this step, in the asset that the step reads or that its order pays with. */
  readonly balance?: bigint;
  /** For a new order, whether matches follow it. */
  readonly crossed?: boolean;
  readonly cancelled?: bigint;
  readonly trade?: Trade;
}

export const PARTIES = [["trader"], ["asset"], ["admin"]];

const assetId = (asset: unknown): Promise<bigint> => nameId("sumac/exchange/asset", asset, 8);
const traderId = (trader: unknown): Promise<bigint> => nameId("sumac/exchange/trader", trader, 16);
export const assetKey = async (asset: unknown): Promise<bigint> => (1n << 192n) + ((await assetId(asset)) << 128n);
export const traderKey = async (trader: unknown): Promise<bigint> => (2n << 192n) + (await traderId(trader));

function word(what: string, value: unknown): bigint {
  if (amount(value) >> 64n !== 0n) throw new InvalidInput(`${what} must be below 2^64`);
  return amount(value);
}

async function row(op: ExchangeOperation): Promise<[code: bigint, home: bigint, amount: bigint]> {
  switch (op.type) {
    case "create_asset":
      return [0n, 0n, 0n];
    case "register":
      return [1n, 0n, 0n];
    case "open_market":
      return [2n, 0n, 0n];
    case "read":
      return [3n, await traderKey(op.trader), 0n];
    case "deposit":
      return [4n, await assetKey(op.asset), amount(op.amount)];
    case "withdraw":
      return [5n, await traderKey(op.trader), amount(op.amount)];
    case "place":
      return [6n, await traderKey(op.trader), (word("a price", op.price) << 64n) + word("a quantity", op.quantity)];
    case "cancel":
      return [7n, await traderKey(op.trader), BigInt(counter(op.order))];
    case "rotate_key":
      if (op.asset != null && op.trader != null) throw new InvalidInput("name an asset or a trader, and not both");
      if (op.asset != null) return [9n, await assetKey(op.asset), 0n];
      return op.trader != null ? [10n, await traderKey(op.trader), 0n] : [8n, 0n, 0n];
    case "match":
      return [11n, 0n, 0n];
    case "refund":
      return [12n, 0n, BigInt(counter(op.order))];
    case "stop":
      return [13n, 0n, BigInt(counter(op.order))];
    default:
      throw new InvalidInput(`the exchange has no operation ${String((op as { type: unknown }).type)}`);
  }
}

async function encode(op: ExchangeOperation): Promise<Encoded> {
  const [code, home, value] = await row(op);
  const { asset, base = asset, quote, trader, side, owner } = op as Partial<Record<string, unknown>>;
  const id = async (hash: typeof assetId, text: unknown): Promise<bigint> => (text == null ? 0n : hash(text));
  const buys = side === "buy" || op.type === "refund" ? 1n : 0n;
  const head = code + (buys << 4n) + ((await id(assetId, base)) << 5n) + ((await id(assetId, quote)) << 69n);
  const fields = [head, await id(traderId, trader), value, owner == null ? 0n : await publicKey(owner)];
  return { home, fields, text: [base, quote, trader].filter((text) => text != null).map(name) };
}

export const exchangeApp: App<ExchangeOperation, ExchangeOutcome> = {
  name: "exchange",
  toWire: (operation) => toWire(operation, PARTIES),
  encode,
  outcome({ type }, response) {
    const [result, balance] = [statusName(RESULTS, response), amount(response[1])];
    const limb = (index: bigint): bigint => BigInt.asUintN(64, response[2]! >> (64n * index));
    switch (type) {
      case "read":
      case "refund":
        return { result, balance };
      case "place":
        return { result, balance, crossed: limb(0n) === 1n };
      case "cancel":
      case "stop":
        return { result, balance, cancelled: limb(0n) };
      case "match":
        return { result, trade: { price: limb(0n), quantity: limb(1n), taker: Number(limb(2n)), maker: Number(limb(3n)) } };
      default:
        return { result };
    }
  },
};
