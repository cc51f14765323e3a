/** A client of any app. Each app's own client adds its operations and views. */

import type { Deadline } from "./deadline.js";
import { deliver, earlier, referenceOf } from "./delivery.js";
import { counter, element, elementToHex, name, toHex, toJson } from "./encoding.js";
import { InvalidInput, OutcomeUnknown, Refused, checking, insist } from "./errors.js";
import { type Event, type EventOptions, events } from "./events.js";
import { Key, randomBytes } from "./keys.js";
import { Homes, type Lease } from "./nonces.js";
import type { Receipt } from "./receipt.js";
import type { App, Content, Outcome, Sealed, Signed, Terms } from "./request.js";
import { contentOf, seal, unseal } from "./request.js";
import { type CallOptions, type ConnectOptions, Service, orAbsent } from "./service.js";

export interface RequestOptions extends CallOptions {
  /** Your name for the request, which its home record uses once. The default is random. */
  readonly reference?: string | undefined;
  readonly memo?: string | undefined;
  /** The last sequence number at which it may run. */
  readonly validUntil?: number | undefined;
}

/** A request that is yet to be signed. */
export interface Draft<Operation> extends Pick<RequestOptions, "reference" | "memo" | "validUntil"> {
  readonly key: Key;
  readonly operation: Operation;
}

interface Unsigned {
  readonly key: Key;
  readonly reference: string;
  readonly terms: Omit<Terms, "nonce">;
  readonly content: Content;
}

/** An epoch lasts ten minutes unless its operator says otherwise. */
const FINAL_TIMEOUT_MS = 30 * 60_000;
const LONG_POLL_SECONDS = 20;
const POLL_PAUSE_MS = 100;

export function randomName(): string {
  return toHex(randomBytes(16));
}

/** Returns receipts that are all `ok`, or throws with the one that has the reason. */
function unlessRefused<R extends Receipt>(receipts: R[]): R[] {
  const refused = receipts.filter(({ outcome }) => outcome.result !== "ok");
  const cause = refused.find(({ outcome }) => outcome.result !== "group_failed") ?? refused[0];
  if (cause) throw new Refused(cause, receipts);
  return receipts;
}

export class Client<Operation, Result extends Outcome> {
  readonly #homes = new Homes(async (home, deadline) => {
    const answer = await orAbsent(this.connection.http.json({ path: `/homes/${elementToHex(home)}` }, deadline));
    return answer === undefined ? 0 : checking(() => counter((answer as { next_nonce: unknown }).next_nonce));
  });

  protected constructor(protected readonly connection: Service<Operation, Result>) {}

  /** Connects to a service of an app of your own. */
  static async open<Operation, Result extends Outcome>(
    app: App<Operation, Result>,
    options: ConnectOptions,
  ): Promise<Client<Operation, Result>> {
    return new Client(await Service.open([app], options));
  }

  /** The pinned id, in hex. */
  get service(): string {
    return elementToHex(this.connection.id);
  }

  /** Signs and sends an operation. Anything but success throws. */
  async submit(key: Key, operation: Operation, options: RequestOptions = {}): Promise<Receipt<Operation, Result>> {
    const [receipt] = await this.submitAll([{ ...options, key, operation }], options);
    return receipt!;
  }

  /** Signs and sends one request, or the legs of one group. */
  protected async submitAll(
    drafts: readonly Draft<Operation>[],
    options: CallOptions,
  ): Promise<Receipt<Operation, Result>[]> {
    const deadline = this.connection.deadline(options);
    const unsigned = await Promise.all(drafts.map((draft) => this.#hash(draft)));
    if (drafts.every(({ reference }) => reference !== undefined)) {
      const receipts = await earlier(this.connection, unsigned, deadline);
      if (receipts) return unlessRefused(receipts);
    }
    for (;;) {
      const { legs, lease } = await this.#sign(unsigned, deadline);
      const delivery = await deliver(this.connection, legs, deadline);
      lease.settle(delivery.fate);
      if ("receipts" in delivery) return unlessRefused(delivery.receipts);
      if (!delivery.maySignAgain) throw delivery.error;
    }
  }

  /** Finds any fault of a draft before it takes a nonce. */
  async #hash(draft: Draft<Operation>): Promise<Unsigned> {
    const { key, memo, validUntil } = draft;
    if (!(key instanceof Key)) throw new InvalidInput("a request is signed with a Key");
    // A copy, so that what is sent is what was hashed, whatever the caller does to its object.
    const operation = JSON.parse(toJson(draft.operation)) as Operation;
    const reference = name(draft.reference ?? randomName());
    const expiry = validUntil === undefined ? undefined : counter(validUntil);
    const terms = { operation, reference, memo, valid_until: expiry };
    const content = await contentOf(this.connection.app, terms);
    const { reader = content.home } = this.connection;
    if (reader !== content.home) throw new InvalidInput("this operation is for another party to sign");
    return { key, reference, terms, content };
  }

  async #sign(unsigned: readonly Unsigned[], deadline: Deadline): Promise<{ legs: Sealed[]; lease: Lease }> {
    const claims = unsigned.map(({ content, reference }) => ({ home: content.home, reference }));
    const lease = await this.#homes.lease(claims, deadline);
    const legs = unsigned.map(({ key, content, terms }, leg) =>
      seal(this.connection.id, key, content, { ...terms, nonce: lease.nonces[leg]! }),
    );
    try {
      return { legs: await Promise.all(legs), lease };
    } catch (error) {
      lease.settle(() => "unknown");
      throw error;
    }
  }

  /** Signs an operation without sending it, so that it can be stored first or handed to another party. */
  async prepare(key: Key, operation: Operation, options: RequestOptions = {}): Promise<Signed> {
    const unsigned = await this.#hash({ ...options, key, operation });
    const { legs, lease } = await this.#sign([unsigned], this.connection.deadline(options));
    lease.settle(() => "kept");
    return legs[0]!.signed;
  }

  /** Sends a signed request, or the legs of a group. It never signs, so it is always safe to call again. */
  send(signed: Signed, options?: CallOptions): Promise<Receipt<Operation, Result>>;
  send(signed: readonly Signed[], options?: CallOptions): Promise<Receipt<Operation, Result>[]>;
  send(
    signed: Signed | readonly Signed[],
    options?: CallOptions,
  ): Promise<Receipt<Operation, Result> | Receipt<Operation, Result>[]>;
  async send(signed: Signed | readonly Signed[], options: CallOptions = {}): Promise<unknown> {
    const { app, id } = this.connection;
    const deadline = this.connection.deadline(options);
    const legs = await Promise.all([signed].flat().map((leg) => unseal(id, app, leg)));
    if (legs.length === 0) throw new InvalidInput("there is nothing to send");
    const claims = legs.map(({ content, terms }) => ({
      home: content.home,
      reference: referenceOf(terms),
      nonce: terms.nonce,
    }));
    const lease = await this.#homes.lease(claims, deadline).catch((cause: unknown) => {
      throw new OutcomeUnknown(signed, cause);
    });
    const delivery = await deliver(this.connection, legs, deadline);
    // The caller still has these bytes, so their nonces are not handed straight on.
    lease.settle((leg) => (delivery.fate(leg) === "unused" ? "unknown" : delivery.fate(leg)));
    if ("error" in delivery) throw delivery.error;
    const receipts = unlessRefused(delivery.receipts);
    return typeof signed === "string" ? receipts[0] : receipts;
  }

  /** The receipt of a request that someone else may have sent, or `undefined` if the service knows of none. */
  async lookUp(signed: Signed, options: CallOptions = {}): Promise<Receipt<Operation, Result> | undefined> {
    const { id } = await unseal(this.connection.id, this.connection.app, signed);
    return this.receipt(elementToHex(id), options);
  }

  /** The same, by the request's id. A refusal throws here too. */
  async receipt(id: string, options: CallOptions = {}): Promise<Receipt<Operation, Result> | undefined> {
    const wanted = elementToHex(element(id));
    const found = await this.connection.receipt({ path: `/receipts/${wanted}` }, this.connection.deadline(options));
    insist(!found || found.receipt.id === wanted, "the receipt is for another request");
    return found && unlessRefused([found.receipt])[0];
  }

  /** Waits until a signed checkpoint covers the receipt, for 30 minutes unless told otherwise. */
  async waitFinal(
    { id, report }: Receipt,
    { timeoutMs = FINAL_TIMEOUT_MS, signal }: CallOptions = {},
  ): Promise<Receipt<Operation, Result>> {
    const deadline = this.connection.deadline({ timeoutMs, signal });
    const query = { wait: "final", timeout: LONG_POLL_SECONDS };
    const call = { path: `/receipts/${elementToHex(element(id))}`, query, silenceMs: 1000 * LONG_POLL_SECONDS };
    for (;;) {
      const found = await this.connection.receipt(call, deadline);
      insist(found !== undefined, "the service denies a receipt that it has signed");
      const same = element(found.receipt.report.receipt.leaf) === element(report.receipt.leaf);
      insist(same, "the service has signed two different receipts for one request");
      if (found.receipt.status === "final") return found.receipt;
      await deadline.pause(POLL_PAUSE_MS, "the receipt is not yet final");
    }
  }

  /** Every request's receipt, refusals included, and its changes of status. */
  events(options: EventOptions = {}): AsyncGenerator<Event<Operation, Result>> {
    return events(this.connection, options);
  }
}
