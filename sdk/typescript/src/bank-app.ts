/** The operations of a bank of the payment network, and their encoding. */

import { amount, counter, element, elementToHex, name } from "./encoding.js";
import { InvalidInput } from "./errors.js";
import type { Members, Typed } from "./ledger-app.js";
import { ROTATION_TARGETS, accountId, accountKey, assetId, assetKey, ledgerApp } from "./ledger-app.js";
import { toWire } from "./operation.js";
import { publicKey } from "./public-key.js";
import { type App, type Encoded, statusName } from "./request.js";

const INSIDE = ["read", "create_asset", "open_account", "issue", "transfer", "retire", "rotate_key"] as const;

/** A payment between two banks. `seq` is the sequence number of its debit. */
export interface Note<Amount = bigint> {
  readonly seq: number;
  readonly to: string;
  readonly asset: string;
  readonly amount: Amount;
  readonly salt: string;
}

/** The members that a relay signs. `epoch` is the other bank's epoch in which the relay has seen the note. */
interface Carried<Amount> {
  bank: string;
  epoch: number;
  note: Note<Amount>;
}

/** The members of each operation. `bank` is always the other bank's service id. */
export interface BankMembers<Amount = bigint> extends Pick<Members<Amount>, (typeof INSIDE)[number]> {
  appoint_relay: { owner: string };
  link: { asset: string; bank: string; owner: string };
  raise_limit: { asset: string; bank: string; amount: Amount };
  lower_limit: { asset: string; bank: string; amount: Amount };
  debit: { asset: string; from: string; bank: string; to: string; amount: Amount; salt: string };
  credit: Carried<Amount>;
  return: Carried<Amount>;
  refund: Carried<Amount>;
  settle: Carried<Amount>;
}

export type BankOperation = { [T in keyof BankMembers]: { type: T } & BankMembers<bigint | string>[T] }[keyof BankMembers];

const RESULTS = [
  "ok",
  "insufficient_funds",
  "unknown_recipient",
  "already_exists",
  "unknown_bank",
  "over_limit",
  "duplicate_note",
  "unknown_note",
] as const;

export interface BankOutcome {
  readonly result: (typeof RESULTS)[number];
  /** What the signer can spend afterwards. */
  readonly balance: bigint;
  /** The hash of the note that the request handled. */
  readonly note: string | null;
}

const CODES = { link: 8n, raise_limit: 9n, lower_limit: 10n, debit: 11n, credit: 12n, return: 13n, refund: 14n, settle: 15n };

const tag = (bank: bigint): bigint => BigInt.asUintN(96, bank);

async function encode(op: BankOperation): Promise<Encoded> {
  switch (op.type) {
    case "appoint_relay":
      return { home: 0n, fields: [7n, 0n, 0n, 0n, 0n, await publicKey(op.owner)], text: [] };
    case "link":
    case "raise_limit":
    case "lower_limit": {
      const bank = element(op.bank);
      const [value, last] = op.type === "link" ? [0n, await publicKey(op.owner)] : [amount(op.amount), 0n];
      const fields = [CODES[op.type] + (tag(bank) << 4n), 0n, value, bank, 0n, last];
      return { home: await assetKey(op.asset), fields, text: [name(op.asset)] };
    }
    case "debit": {
      const [bank, salt] = [element(op.bank), element(op.salt)];
      if (salt >> 128n === 0n) throw new InvalidInput("a salt has to be random, and so at least 2^128");
      const fields = [CODES.debit + (tag(bank) << 4n), await accountId(op.to), amount(op.amount), bank, 0n, salt];
      return { home: await accountKey(op.asset, op.from), fields, text: [name(op.asset)] };
    }
    case "credit":
    case "return":
    case "refund":
    case "settle": {
      const { note } = op;
      const [bank, asset] = [element(op.bank), await assetId(note.asset)];
      const head = CODES[op.type] + (BigInt(counter(note.seq)) << 4n) + (BigInt(counter(op.epoch)) << 52n);
      const [home, named] = op.type === "return" ? [4n << 192n, asset] : [(3n << 192n) + (asset << 128n) + tag(bank), 0n];
      const fields = [head, await accountId(note.to), amount(note.amount), bank, named, element(note.salt)];
      return { home, fields, text: [name(note.asset)] };
    }
    default: {
      if (!INSIDE.includes(op.type)) throw new InvalidInput(`a bank has no operation ${String(op.type)}`);
      const { home, fields, text } = await ledgerApp.encode(op satisfies Typed<(typeof INSIDE)[number]>);
      return { home, fields: [...fields.slice(0, 3), 0n, 0n, ...fields.slice(3)], text };
    }
  }
}

export const bankApp: App<BankOperation, BankOutcome> = {
  name: "payments",
  toWire: (operation) => toWire(operation, ROTATION_TARGETS),
  encode,
  outcome: (_, response) => ({
    result: statusName(RESULTS, response),
    balance: amount(response[1]),
    note: response[2] ? elementToHex(response[2]) : null,
  }),
};
