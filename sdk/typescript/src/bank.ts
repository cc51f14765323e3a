/** A client of a bank of the payment network. */

import { type BankMembers, type BankOperation, type BankOutcome, type Note, bankApp } from "./bank-app.js";
import type { RequestOptions } from "./client.js";
import { amount, bytes, el, elementToHex, fromHex, name, transcriptElement } from "./encoding.js";
import type { Key } from "./keys.js";
import type { Rotation } from "./ledger-app.js";
import { Accounts, owned } from "./ledger.js";
import { SIGNATURE_BYTES } from "./public-key.js";
import type { Receipt } from "./receipt.js";
import { UNNAMED, frozen } from "./sender.js";
import { type CallOptions, type ConnectOptions, Service, orAbsent } from "./service.js";

export type BankReceipt = Receipt<BankOperation, BankOutcome>;

export interface Link {
  readonly asset: string;
  readonly bank: string;
  /** The amount that the other bank can still pay in. */
  readonly headroom: bigint;
  readonly credited: bigint;
  readonly settled: bigint;
  readonly owner: string;
}

/** A note, and the last thing that this bank has done with it, in the request `seq`. */
export interface Payment {
  readonly hash: string;
  readonly bank: string;
  readonly from: string | null;
  readonly note: Note;
  readonly state: "debited" | "credited" | "returned" | "refunded" | "settled";
  readonly seq: number;
  readonly id: string;
}

const readLink = (raw: Link): Promise<Link> =>
  owned({ ...raw, headroom: amount(raw.headroom), credited: amount(raw.credited), settled: amount(raw.settled) });
const readPayment = (raw: Payment): Payment => ({ ...raw, note: { ...raw.note, amount: amount(raw.note.amount) } });

/** A client of a bank of the payment network. */
export class Bank extends Accounts<BankOperation, BankOutcome> {
  /** Connects to a bank, and checks its genesis and upgrades. */
  static async connect(options: ConnectOptions): Promise<Bank> {
    return new Bank(await Service.open([bankApp], options));
  }

  #method<Type extends keyof BankMembers>(type: Type) {
    return (key: Key, members: BankMembers[Type], options?: RequestOptions): Promise<BankReceipt> =>
      this.submit(key, { ...members, type } as BankOperation, options);
  }

  /** Creates an asset. Signed by the admin. */
  readonly createAsset = this.#method("create_asset");
  /** Opens an account. Signed by the asset's owner. */
  readonly openAccount = this.#method("open_account");
  /** Issues new funds to the account `to`. Signed by the asset's owner. */
  readonly issue = this.#method("issue");
  /** Moves funds between two accounts of this bank. Signed by the owner of `from`. */
  readonly transfer = this.#method("transfer");
  /** Takes funds out of circulation. Signed by the owner of `from`. */
  readonly retire = this.#method("retire");
  /** Reads an account's balance, with a receipt. Signed by the account's owner. */
  readonly read = this.#method("read");
  /** Replaces the key of an account, of an asset's issuer or of the admin. Signed by the old key. */
  readonly rotateKey: (key: Key, rotation: Rotation, options?: RequestOptions) => Promise<BankReceipt> =
    this.#method("rotate_key");
  /** Names the key that returns notes for which there is no link. Signed by the admin. */
  readonly appointRelay = this.#method("appoint_relay");
  /** Links an asset to another bank, or changes the link's key. Signed by the asset's owner. */
  readonly link = this.#method("link");
  /** Raises the amount that the other bank may pay in. Signed by the asset's owner. */
  readonly raiseLimit = this.#method("raise_limit");
  /** Lowers the amount that the other bank may pay in. Signed by the asset's owner. */
  readonly lowerLimit = this.#method("lower_limit");

  /**
   * Pays the account `to` at another bank. The outcome has the hash of the payment's note. The note's salt is derived
   * from `key` and the reference, so repeating the call does not pay twice.
   */
  async pay(key: Key, payment: Omit<BankMembers["debit"], "salt">, options: RequestOptions = {}): Promise<BankReceipt> {
    const terms = frozen(payment);
    const debit = async (reference: string) => {
      const names = [terms.asset, terms.from, reference].map((text) => bytes(name(text)));
      const message = await transcriptElement("sumac/payments/salt message", el(this.connection.id), ...names);
      const signature = fromHex(await key.sign(message), SIGNATURE_BYTES);
      // What is asked must not depend on the key, which may change before a retry.
      const isUnnamed = options.reference == null && reference === UNNAMED;
      const salt = elementToHex(isUnnamed ? 1n << 128n : await transcriptElement("sumac/payments/salt", bytes(signature)));
      return [{ ...options, key, operation: { ...terms, type: "debit", salt } as const, reference }];
    };
    const [receipt] = await this.submitNamed(debit, options);
    return receipt!;
  }

  /** Lists an asset's links to other banks. */
  links(asset: string, options: CallOptions = {}): AsyncGenerator<Link> {
    return this.views.list("/links", { asset }, readLink, options);
  }

  /** Fetches what this bank has done with a note, or `undefined` if it has neither sent nor received it. */
  note(hash: string, options: CallOptions = {}): Promise<Payment | undefined> {
    return orAbsent(this.views.one("/note", { note: hash }, readPayment, options));
  }

  /** Lists the notes to `bank` that are not yet settled or refunded, oldest first. */
  openNotes(bank: string, options: CallOptions = {}): AsyncGenerator<Payment> {
    return this.views.list("/notes", { bank }, readPayment, options);
  }
}
