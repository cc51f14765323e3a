/** Sumac's client, for any runtime with `fetch` and WebCrypto. `sumac-sdk/node` adds key files and private CAs. */

export type { BankMembers, BankOperation, BankOutcome, Note } from "./bank-app.js";
export { Bank, type BankReceipt, type Link, type Payment } from "./bank.js";
export { Client, type RequestOptions } from "./client.js";
export {
  InvalidInput,
  OutcomeUnknown,
  Refused,
  Rejected,
  StateError,
  SumacError,
  Superseded,
  Timeout,
  Unverified,
} from "./errors.js";
export type { Event, EventOptions } from "./events.js";
export type { Proof, Share } from "./evidence.js";
export type { ExchangeMembers, ExchangeOperation, ExchangeOutcome, Market, Side, Trade } from "./exchange-app.js";
export { type Balance, Exchange, type ExchangeReceipt, type Fill, type OpenOrder, type Party } from "./exchange.js";
export type { Fetch } from "./http.js";
export { Key, Wallet } from "./keys.js";
export type { LedgerOperation, LedgerOutcome, Members, Move, Rotation } from "./ledger-app.js";
export { Ledger } from "./ledger.js";
export type { Account, Asset, Group, Hold, LedgerReceipt, Line, StatementOptions } from "./ledger.js";
export { MemoryStore } from "./memory-store.js";
export type { Receipt, Report } from "./receipt.js";
export type { App, Encoded, Outcome, Signed } from "./request.js";
export type { CallOptions, ConnectOptions } from "./service.js";
export type { StateStore, Unlock } from "./state.js";
export { Store, binary } from "./store.js";
export type { Access, Item, StoreOperation, StoreOutcome, Value } from "./store.js";

// For the encoding of an app of your own.
export { amount, element, name, nameId } from "./encoding.js";
export { publicKey } from "./public-key.js";
