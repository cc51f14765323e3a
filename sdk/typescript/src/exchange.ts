/** A client of the exchange. It acts for one party, and can read nobody else's records. */

import { Client, type RequestOptions } from "./client.js";
import { amount } from "./encoding.js";
import type { ExchangeMembers, ExchangeOperation, ExchangeOutcome, Market, Side } from "./exchange-app.js";
import { PARTIES, assetKey, exchangeApp, traderKey } from "./exchange-app.js";
import type { Key } from "./keys.js";
import { requireTarget } from "./operation.js";
import type { Receipt } from "./receipt.js";
import { type CallOptions, type ConnectOptions, Service } from "./service.js";

export type ExchangeReceipt = Receipt<ExchangeOperation, ExchangeOutcome>;

/** A trader, the custodian of an asset, or the admin. */
export type Party = { readonly key: Key } & (
  | { readonly trader: string }
  | { readonly asset: string }
  | { readonly admin: true }
);

export interface Balance {
  readonly asset: string;
  readonly free: bigint;
  readonly escrowed: bigint;
}

export interface OpenOrder extends Market {
  readonly order: number;
  readonly side: Side;
  readonly price: bigint;
  readonly quantity: bigint;
  /** The part of `quantity` that has not yet been filled. */
  readonly open: bigint;
}

/** One order's part in the match with the sequence number `seq`. */
export interface Fill extends Market {
  readonly seq: number;
  readonly order: number;
  readonly side: Side;
  readonly role: "taker" | "maker";
  readonly price: bigint;
  readonly quantity: bigint;
}

const readBalance = (raw: Balance): Balance => ({ ...raw, free: amount(raw.free), escrowed: amount(raw.escrowed) });
const readFill = <T extends Fill | OpenOrder>(raw: T): T => ({
  ...raw,
  price: amount(raw.price),
  quantity: amount(raw.quantity),
});
const readOrder = (raw: OpenOrder): OpenOrder => ({ ...readFill(raw), open: amount(raw.open) });

/** A client of an exchange. It acts for one party, and can read only that party's records. */
export class Exchange extends Client<ExchangeOperation, ExchangeOutcome> {
  private constructor(
    connection: Service<ExchangeOperation, ExchangeOutcome>,
    private readonly party: Party,
  ) {
    super(connection);
  }

  /** Connects to an exchange as `party`, whose key signs every request and every read. */
  static async connect(options: ConnectOptions, party: Party): Promise<Exchange> {
    requireTarget(party, ["key"], PARTIES);
    const { trader, asset } = party as { trader?: string; asset?: string };
    const home = trader !== undefined ? traderKey(trader) : asset !== undefined ? assetKey(asset) : 0n;
    const [service, reader] = await Promise.all([Service.open([exchangeApp], options), home]);
    service.readAs(reader, party.key);
    return new Exchange(service, party);
  }

  protected override twin(): this {
    return new Exchange(this.connection, this.party) as this;
  }

  /** The party's own name stands for the member `Own`. */
  #method<Type extends keyof ExchangeMembers, Own extends string = never>(type: Type) {
    return (members: Omit<ExchangeMembers[Type], Own>, options?: RequestOptions): Promise<ExchangeReceipt> => {
      const { key, admin: _, ...own } = { admin: true, ...this.party };
      return this.submit(key, { ...own, ...members, type } as unknown as ExchangeOperation, options);
    };
  }

  /** Creates an asset, whose deposits the custodian's key `owner` signs. The party must be the admin. */
  readonly createAsset = this.#method("create_asset");
  /** Registers a trader. The party must be the admin. */
  readonly register = this.#method("register");
  /** Opens a market. The party must be the admin. */
  readonly openMarket = this.#method("open_market");
  /** Adds to a trader's balance. The party must be the asset's custodian. */
  readonly deposit = this.#method<"deposit", "asset">("deposit");
  /** Withdraws from the trader's balance. */
  readonly withdraw = this.#method<"withdraw", "trader">("withdraw");
  /** Reads the trader's free balance with a receipt, whereas `balances` gives only the operator's word. */
  readonly read = this.#method<"read", "trader">("read");
  /** Places a limit order, whose number is its receipt's `seq`. */
  readonly place = this.#method<"place", "trader">("place");
  /** Takes what is left of one of the trader's orders out of the book. */
  readonly cancel = this.#method<"cancel", "trader">("cancel");

  /** Replaces the key of the party that this client was connected as. Connect again with the new one. */
  rotateKey(members: { owner: string }, options?: RequestOptions): Promise<ExchangeReceipt> {
    const { key, ...target } = this.party;
    return this.submit(key, { ...target, ...members, type: "rotate_key" }, options);
  }

  /** Lists every market. */
  markets(options: CallOptions = {}): AsyncGenerator<Market> {
    return this.views.list("/markets", {}, (raw: Market) => raw, options);
  }

  /** Lists the trader's balance of each asset. */
  balances(options: CallOptions = {}): AsyncGenerator<Balance> {
    return this.views.list("/balances", {}, readBalance, options);
  }

  /** Lists the trader's open orders, oldest first. */
  orders(options: CallOptions = {}): AsyncGenerator<OpenOrder> {
    return this.views.list("/orders", {}, readOrder, options);
  }

  /** Lists the trader's fills from the sequence number `since` onwards, oldest first. */
  fills(options: CallOptions & { readonly since?: number } = {}): AsyncGenerator<Fill> {
    return this.views.history("/fills", { since: options.since }, readFill<Fill>, options);
  }

  /** Fetches how much of an asset is on deposit. The party must be the asset's custodian. */
  reserve(asset: string, options: CallOptions = {}): Promise<bigint> {
    return this.views.one("/reserve", { asset }, (raw: { deposited: unknown }) => amount(raw.deposited), options);
  }
}
