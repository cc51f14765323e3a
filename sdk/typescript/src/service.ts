/** A connection to a pinned service, and the checking of its receipts. */

import { Deadline } from "./deadline.js";
import { bytes, el, element, elementToHex, num, transcriptElement } from "./encoding.js";
import { InvalidInput, Rejected, Unverified, checking, insist } from "./errors.js";
import { type Call, Http, type HttpOptions } from "./http.js";
import type { Key } from "./keys.js";
import { type Charter, Operator, type Upgrade } from "./operator.js";
import { type Checked, checkReport } from "./receipt.js";
import type { App, Outcome } from "./request.js";
import { type StateOptions, type StateStore, chooseStore, folderOf } from "./state.js";

export interface CallOptions {
  /** The timeout of the whole call, including retries. */
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface ConnectOptions extends HttpOptions, StateOptions {
  /** The id that the service must have. Without an id, the service that answers now is pinned. */
  readonly service?: string | undefined;
  /** The timeout of each call that sets none of its own. The default is 30 seconds. */
  readonly timeoutMs?: number | undefined;
  /** Whether to sign again when the operator says that a nonce is gone, without a receipt as evidence. */
  readonly trustOperator?: boolean | undefined;
}

const DEFAULT_TIMEOUT_MS = 30_000;
/** Half of the longest that a read may hold, so that the two clocks may differ as much either way. */
const READ_SECONDS = 150;

export class Service<Operation, Result extends Outcome> {
  #operator: Operator;
  /** In a confidential app, the one home whose records this client may read. */
  reader: bigint | undefined;

  private constructor(
    readonly http: Http,
    readonly app: App<Operation, Result>,
    readonly timeoutMs: number,
    readonly trustOperator: boolean,
    /** This service's folder in the client's state. */
    readonly state: StateStore,
    /** The admin's key at genesis. */
    readonly firstAdmin: bigint,
    operator: Operator,
  ) {
    this.#operator = operator;
  }

  /** `apps` are those that the caller can speak to. */
  static async open<Operation, Result extends Outcome>(
    apps: readonly App<Operation, Result>[],
    options: ConnectOptions,
  ): Promise<Service<Operation, Result>> {
    const { service, timeoutMs = DEFAULT_TIMEOUT_MS, trustOperator = false } = options;
    const pinned = service === undefined ? undefined : element(service);
    const [http, store, deadline] = [new Http(options), chooseStore(options), new Deadline(timeoutMs)];
    const genesis = (await http.json({ path: "/genesis" }, deadline)) as { charter: Charter };
    const operator = await checking(() => Operator.of(genesis.charter));
    const found = operator.service;
    insist(found === (pinned ?? found), `this is the service ${elementToHex(found)}, and not the pinned one`);
    const app = apps.find(({ name }) => name === genesis.charter.app);
    if (!app) throw new InvalidInput(`this service runs the app ${genesis.charter.app}`);
    const [state, admin] = [folderOf(store, found), element(genesis.charter.admin)];
    const opened = new Service(http, app, timeoutMs, trustOperator, state, admin, operator);
    await opened.#learnUpgrades(deadline);
    return opened;
  }

  get id(): bigint {
    return this.#operator.service;
  }

  /** From now on, signs every read as the owner of `home`. */
  readAs(home: bigint, key: Key): void {
    this.reader = home;
    this.http.signRead = async (path, query) => {
      const expires = Math.floor(Date.now() / 1000) + READ_SECONDS;
      const items = [el(this.id), el(home), num(expires), bytes(path), bytes(query)];
      const signature = await key.sign(await transcriptElement("sumac/read/1", ...items));
      return JSON.stringify({ home: elementToHex(home), expires, signer: key.publicKey.toLowerCase(), signature });
    };
  }

  deadline({ timeoutMs = this.timeoutMs, signal }: CallOptions): Deadline {
    return new Deadline(timeoutMs, signal);
  }

  async #learnUpgrades(deadline: Deadline): Promise<void> {
    const upgrades = (await this.http.json({ path: "/upgrades" }, deadline)) as Upgrade[];
    const later = await checking(() => this.#operator.after(upgrades));
    if (later.logSize > this.#operator.logSize) this.#operator = later;
  }

  /** Checks a report. One that fails gets a second try, since the operator may have a new key. */
  async check(report: unknown, deadline: Deadline): Promise<Checked<Operation, Result>> {
    try {
      return await checkReport(this.#operator, this.app, report);
    } catch (error) {
      if (!(error instanceof Unverified)) throw error;
      await this.#learnUpgrades(deadline);
      return checkReport(this.#operator, this.app, report);
    }
  }

  /** The checked receipt that a call gets, or `undefined` if the service has none. */
  async receipt(call: Call, deadline: Deadline): Promise<Checked<Operation, Result> | undefined> {
    const report = await orAbsent(this.http.json(call, deadline));
    return report === undefined ? undefined : this.check(report, deadline);
  }
}

/** `undefined` in place of a 404. */
export async function orAbsent<T>(answer: Promise<T>): Promise<T | undefined> {
  try {
    return await answer;
  } catch (error) {
    if (error instanceof Rejected && error.code === "not_found") return undefined;
    throw error;
  }
}
