/** A client of the ledger. */

import { Client, type RequestOptions } from "./client.js";
import { Decimals } from "./decimals.js";
import { amount, element, name } from "./encoding.js";
import { InvalidInput, insist } from "./errors.js";
import type { Key } from "./keys.js";
import type { LedgerOperation, LedgerOutcome, Members, Move, Rotation } from "./ledger-app.js";
import { ledgerApp } from "./ledger-app.js";
import { withChecksum } from "./public-key.js";
import type { Receipt } from "./receipt.js";
import type { Outcome, Signed } from "./request.js";
import { type Draft, frozen } from "./sender.js";
import { type CallOptions, type ConnectOptions, Service } from "./service.js";

export type LedgerReceipt = Receipt<LedgerOperation, LedgerOutcome>;

/** The name and legs that a group's parties agree on. The name is used once: leg `i` has the reference `name/i`. */
export interface Group {
  readonly name: string;
  readonly legs: readonly Move[];
}

export interface Asset {
  readonly asset: string;
  /** The asset's decimals, which are checked against the `create_asset` that the admin has signed. */
  readonly decimals: number;
  readonly supply: bigint;
  readonly owner: string;
}

export interface Account {
  readonly asset: string;
  readonly account: string;
  /** The amount that can be spent, which excludes the amount that is held. */
  readonly balance: bigint;
  readonly held: bigint;
  readonly owner: string;
}

export interface Hold {
  /** The hold's number, which is the sequence number of the request that made it. */
  readonly hold: number;
  readonly asset: string;
  readonly from: string;
  readonly to: string;
  readonly amount: bigint;
  readonly expires_after: number | null;
}

export interface Line {
  readonly seq: number;
  readonly id: string;
  readonly operation: Move["type"];
  readonly direction: "in" | "out" | "none";
  readonly amount: bigint;
  /** The account's balance after this line. */
  readonly balance: bigint;
  readonly counterparty: string | null;
  readonly hold: number | null;
  /** On a capture, what the payee took. */
  readonly captured: bigint | null;
  readonly group: string | null;
  readonly reference: string | null;
  readonly memo: string;
}

export interface StatementOptions extends CallOptions {
  readonly order?: "oldest" | "newest";
  readonly direction?: "in" | "out";
  readonly operation?: Move["type"];
  /** The first sequence number to include. */
  readonly since?: number;
  /** The last sequence number to include. */
  readonly until?: number;
  /** The number of lines to fetch at a time. */
  readonly pageSize?: number;
}

/** A view whose `owner` is spelled as a `Key` spells its `publicKey`, so that the two can be compared. */
export async function owned<View extends { readonly owner: string }>(view: View): Promise<View> {
  return { ...view, owner: await withChecksum(element(view.owner)) };
}

const readAsset = (raw: Asset): Promise<Asset> => owned({ ...raw, asset: name(raw.asset), supply: amount(raw.supply) });
const readAccount = (raw: Account): Promise<Account> =>
  owned({ ...raw, balance: amount(raw.balance), held: amount(raw.held) });
const readHold = (raw: Hold): Hold => ({ ...raw, amount: amount(raw.amount) });
const readLine = (raw: Line): Line => ({
  ...raw,
  amount: amount(raw.amount),
  balance: amount(raw.balance),
  captured: raw.captured === null ? null : amount(raw.captured),
});

type LegOptions = Omit<RequestOptions, "reference">;

function legOf(key: Key, { name: group, legs }: Group, index: number, options: LegOptions): Draft<LedgerOperation> {
  return { ...options, key, operation: { type: "leg", group, legs, index }, reference: `${name(group)}/${index}` };
}

/** The views that a ledger and a bank have in common. */
export abstract class Accounts<Operation, Result extends Outcome> extends Client<Operation, Result> {
  readonly #decimals = new Decimals(this.connection);

  /** Fetches an asset, and checks its decimals against what the admin has signed. */
  async asset(asset: string, options: CallOptions = {}): Promise<Asset> {
    const found = await this.views.one("/asset", { asset: name(asset) }, readAsset, options);
    await this.#decimals.check(asset, found.decimals, options);
    insist(found.asset === name(asset), "the answer is about another asset");
    return found;
  }

  /** Lists every asset, and checks their decimals against what the admin has signed. */
  async *assets(options: CallOptions = {}): AsyncGenerator<Asset> {
    for await (const found of this.views.list("/assets", {}, readAsset, options)) {
      await this.#decimals.check(found.asset, found.decimals, options);
      yield found;
    }
  }

  /** Fetches an account. No proof covers the answer. */
  account(asset: string, account: string, options: CallOptions = {}): Promise<Account> {
    return this.views.one("/account", { asset, account }, readAccount, options);
  }

  /** Lists every account of an asset. No proof covers the answer. */
  accounts(asset: string, options: CallOptions = {}): AsyncGenerator<Account> {
    return this.views.list("/accounts", { asset }, readAccount, options);
  }
}

/** A client of a ledger. */
export class Ledger extends Accounts<LedgerOperation, LedgerOutcome> {
  /** Connects to a ledger, and checks its genesis and upgrades. */
  static async connect(options: ConnectOptions): Promise<Ledger> {
    return new Ledger(await Service.open([ledgerApp], options));
  }

  #method<Type extends keyof Members>(type: Type) {
    return (key: Key, members: Members[Type], options?: RequestOptions): Promise<LedgerReceipt> =>
      this.submit(key, { ...members, type } as LedgerOperation, options);
  }

  /** Creates an asset. Signed by the admin. */
  readonly createAsset = this.#method("create_asset");
  /** Opens an account. Signed by the asset's owner. */
  readonly openAccount = this.#method("open_account");
  /** Issues new funds to the account `to`. Signed by the asset's owner. */
  readonly issue = this.#method("issue");
  /** Moves funds between two accounts. Signed by the owner of `from`. */
  readonly transfer = this.#method("transfer");
  /** Takes funds out of circulation. Signed by the owner of `from`. */
  readonly retire = this.#method("retire");
  /** Reads an account's balance with a receipt, whereas `account` gives only the operator's word. */
  readonly read = this.#method("read");
  /** Replaces the key of an account, of an asset's issuer or of the admin. Signed by the old key. */
  readonly rotateKey: (key: Key, rotation: Rotation, options?: RequestOptions) => Promise<LedgerReceipt> =
    this.#method("rotate_key");
  /** Sets funds of `from` aside for `to`. Signed by the payer. The receipt's `seq` is the hold's number. */
  readonly hold = this.#method("hold");
  /** Pays a hold's payee `amount`, or by default all of it, and returns the rest. Signed by the payee. */
  readonly capture = this.#method("capture");
  /** Returns all of a hold to the payer. Signed by the payee. */
  readonly void = this.#method("void");
  /** Returns an expired hold to the payer. Signed by the payer. */
  readonly release = this.#method("release");

  /** Runs a group, so that all of its legs take effect or none does. `options.reference` names the group. */
  async group(legs: readonly (readonly [Key, Move])[], options: RequestOptions = {}): Promise<LedgerReceipt[]> {
    if (legs.length === 0) throw new InvalidInput("a group has legs");
    const [keys, moves] = [legs.map(([key]) => key), legs.map(([, move]) => frozen(move))];
    return this.submitNamed((name) => keys.map((key, i) => legOf(key, { name, legs: moves }, i, options)), options);
  }

  /** Signs one leg of a group that others sign too. Whoever collects all legs passes them to `send`, in order. */
  async prepareLeg(key: Key, group: Group, index: number, options: LegOptions = {}): Promise<Signed> {
    const draft = legOf(key, group, index, options);
    return this.prepare(key, draft.operation, draft);
  }

  /** Lists the open holds in which an account has this `role`, oldest first. The default role is the payer. */
  holds(
    asset: string,
    account: string,
    options: CallOptions & { readonly role?: "payer" | "payee" } = {},
  ): AsyncGenerator<Hold> {
    return this.views.list("/holds", { asset, account, role: options.role }, readHold, options);
  }

  /** Lists the lines of an account's statement. */
  statement(asset: string, account: string, options: StatementOptions = {}): AsyncGenerator<Line> {
    const { order, direction, operation, since, until, pageSize: limit } = options;
    const query = { asset, account, order, direction, operation, since, until, limit };
    return this.views.history("/statement", query, readLine, options);
  }
}
