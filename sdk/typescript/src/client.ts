/** A client of any app. Each app's own client adds its operations and views. */

import { element, elementToHex } from "./encoding.js";
import { Refused, insist } from "./errors.js";
import { type Event, type EventOptions, events } from "./events.js";
import type { Key } from "./keys.js";
import type { Receipt } from "./receipt.js";
import { type App, type Outcome, type Signed, unseal } from "./request.js";
import { type Drafting, Sender, frozen } from "./sender.js";
import { type CallOptions, type ConnectOptions, Service } from "./service.js";
import { Views } from "./views.js";
import { waitForCheckpoint } from "./waiting.js";

export interface RequestOptions extends CallOptions {
  /**
   * Your name for the request. Each home record runs a name once. Without a reference the request is new, unless an
   * earlier call with the same operation and memo ended without a receipt: then this call finishes that one.
   */
  readonly reference?: string | undefined;
  readonly memo?: string | undefined;
  /** The last sequence number at which the request may run. */
  readonly validUntil?: number | undefined;
}

/** An epoch lasts ten minutes unless its operator says otherwise. */
const FINAL_TIMEOUT_MS = 30 * 60_000;

/** Returns receipts that are all `ok`, or throws with the one that has the reason. */
function unlessRefused<R extends Receipt>(receipts: R[]): R[] {
  const refused = receipts.filter(({ outcome }) => outcome.result !== "ok");
  const cause = refused.find(({ outcome }) => outcome.result !== "group_failed") ?? refused[0];
  if (cause) throw new Refused(cause, receipts);
  return receipts;
}

/** A client of one service. It signs requests, sends each once, and checks every receipt. */
export class Client<Operation, Result extends Outcome> {
  #sender: Sender<Operation, Result>;
  protected views: Views;

  protected constructor(protected readonly connection: Service<Operation, Result>) {
    this.#sender = new Sender(connection);
    this.views = new Views(connection);
  }

  /** Connects to a service of an app of your own. */
  static async open<Operation, Result extends Outcome>(
    app: App<Operation, Result>,
    options: ConnectOptions,
  ): Promise<Client<Operation, Result>> {
    return new Client(await Service.open([app], options));
  }

  /** The id of the service that this client has pinned, in hex. */
  get service(): string {
    return elementToHex(this.connection.id);
  }

  /** If this client came from `snapshot`, the number of requests that its views show. */
  get asOf(): number | undefined {
    return this.views.asOf;
  }

  /**
   * Returns a client whose views all show the service as it is now. The service keeps a snapshot for ten minutes after
   * its last use. After that, a view throws `Rejected` with the code `snapshot_expired`.
   */
  async snapshot(options: CallOptions = {}): Promise<this & { readonly asOf: number }> {
    const twin = this.twin();
    twin.#sender = this.#sender;
    twin.views = await this.views.snapshot(options);
    return twin as this & { readonly asOf: number };
  }

  /** A new client of this class on the same connection. */
  protected twin(): this {
    return new (this.constructor as new (connection: Service<Operation, Result>) => this)(this.connection);
  }

  /** Signs and sends an operation, and returns its receipt. Throws `Refused` if the app refuses it. */
  async submit(key: Key, operation: Operation, options: RequestOptions = {}): Promise<Receipt<Operation, Result>> {
    const draft = { ...options, key, operation: frozen(operation) };
    const [receipt] = await this.submitNamed((reference) => [{ ...draft, reference }], options);
    return receipt!;
  }

  /** Signs and sends the requests that `make` builds from the reference in `options`, or from an outbox's name. */
  protected async submitNamed(
    make: Drafting<Operation>,
    options: RequestOptions,
  ): Promise<Receipt<Operation, Result>[]> {
    const deadline = this.connection.deadline(options);
    return unlessRefused(await this.#sender.run(options.reference ?? undefined, make, deadline));
  }

  /**
   * Signs an operation without sending it, so that it can be stored first or handed to another party. A reference that
   * was signed before gets the same nonce again, unless another request has used that nonce.
   */
  async prepare(key: Key, operation: Operation, options: RequestOptions = {}): Promise<Signed> {
    const [draft, deadline] = [{ ...options, key, operation: frozen(operation) }, this.connection.deadline(options)];
    return this.#sender.prepare(options.reference ?? undefined, (reference) => ({ ...draft, reference }), deadline);
  }

  /** Sends a signed request, or the legs of a group. It never signs, so it is always safe to call again. */
  send(signed: Signed, options?: CallOptions): Promise<Receipt<Operation, Result>>;
  send(signed: readonly Signed[], options?: CallOptions): Promise<Receipt<Operation, Result>[]>;
  send(
    signed: Signed | readonly Signed[],
    options?: CallOptions,
  ): Promise<Receipt<Operation, Result> | Receipt<Operation, Result>[]>;
  async send(signed: Signed | readonly Signed[], options: CallOptions = {}): Promise<unknown> {
    const receipts = unlessRefused(await this.#sender.send(signed, this.connection.deadline(options)));
    return typeof signed === "string" ? receipts[0] : receipts;
  }

  /** Fetches the receipt of a signed request, whoever sent it, or `undefined` if the service has none. */
  async lookUp(signed: Signed, options: CallOptions = {}): Promise<Receipt<Operation, Result> | undefined> {
    const { id } = await unseal(this.connection.id, this.connection.app, signed);
    return this.receipt(elementToHex(id), options);
  }

  /** Fetches the receipt of the request `id`, or `undefined` if there is none. A refusal throws `Refused`. */
  async receipt(id: string, options: CallOptions = {}): Promise<Receipt<Operation, Result> | undefined> {
    const wanted = elementToHex(element(id));
    const found = await this.connection.receipt({ path: `/receipts/${wanted}` }, this.connection.deadline(options));
    if (!found) return undefined;
    insist(found.receipt.id === wanted, "the receipt is for another request");
    await this.#sender.acknowledge(found.content.home, found.receipt);
    return unlessRefused([found.receipt])[0];
  }

  /**
   * Waits until the receipt is `claimedFinal`, with a default timeout of 30 minutes. This package verifies no proof and
   * no audit: use `sumac verify-receipt` for that.
   */
  async waitFinal(
    receipt: Receipt,
    { timeoutMs = FINAL_TIMEOUT_MS, signal }: CallOptions = {},
  ): Promise<Receipt<Operation, Result>> {
    return waitForCheckpoint(this.connection, receipt, this.connection.deadline({ timeoutMs, signal }));
  }

  /** Streams every request's receipt, refusals included, and the statuses that the operator later claims for it. */
  events(options: EventOptions = {}): AsyncGenerator<Event<Operation, Result>> {
    return events(this.connection, options);
  }
}
