/**
 * An asset's decimals, which turn what a person types into what is signed.
 *
 * They are in no record, so no proof covers them. They are taken from the admin's signed `create_asset` and its
 * receipt, and remembered in the files that the `sumac` command keeps.
 */

import { counter, element, elementToHex, name } from "./encoding.js";
import { StateError, checking, insist } from "./errors.js";
import { type Members, assetKey } from "./ledger-app.js";
import { type Report, forKeeping } from "./receipt.js";
import type { Outcome } from "./request.js";
import type { CallOptions, Service } from "./service.js";
import { Views } from "./views.js";

const ADMIN_HOME = 0n;
const PAGE_SIZE = 1000;

type Creation = { type: "create_asset" } & Members["create_asset"];
type Rotation = { type: "rotate_key" } & Members["rotate_key"];

/** What is remembered of an asset. */
interface Known {
  readonly asset: string;
  readonly decimals: number;
  /** The receipts by which the admin's key has changed, in order, and then that of `create_asset`. */
  readonly origin: readonly Report[];
}

/** The admin's requests, with receipts that are not yet checked. */
interface History {
  readonly rotations: Report<Rotation>[];
  /** The first that is said to have succeeded, by the key of the asset's record. */
  readonly creations: Map<bigint, Report<Creation>>;
}

export class Decimals<Operation, Result extends Outcome> {
  /** One reading of the admin's receipts serves every asset that existed by then. */
  #history: History | undefined;

  constructor(private readonly service: Service<Operation, Result>) {}

  /** Throws unless the asset was created under this very name, and with the decimals `claimed`. */
  async check(asset: string, claimed: number, options: CallOptions): Promise<void> {
    const record = await assetKey(asset);
    // Names that share an id share a file, so that the second is noticed.
    const file = `assets/${elementToHex(record)}.json`;
    let known = await this.#recall(file);
    if (!known) {
      known = await checking(() => this.#establish(asset, record, options));
      await this.service.state.write(file, `${JSON.stringify(known)}\n`);
    }
    const collision = `there is no asset "${asset}": the name only shares its 64-bit id with "${known.asset}"`;
    insist(known.asset === name(asset), collision);
    insist(known.decimals === claimed, `"${asset}" has ${known.decimals} decimals, and not ${claimed}`);
  }

  async #recall(file: string): Promise<Known | undefined> {
    const text = await this.service.state.read(file);
    if (text === undefined) return undefined;
    try {
      const known = JSON.parse(text) as Known;
      return { ...known, asset: name(known.asset), decimals: counter(known.decimals) };
    } catch (cause) {
      throw new StateError(`${file} in the client's state is damaged`, { cause });
    }
  }

  async #establish(asset: string, record: bigint, options: CallOptions): Promise<Known> {
    const history = this.#history?.creations.has(record) ? this.#history : await this.#readHistory(options);
    // A history is kept only while it passes its checks.
    this.#history = undefined;
    const unproved = `the service shows no \`create_asset\` for "${asset}" that its admin has signed`;
    const creation = history.creations.get(record);
    insist(creation !== undefined, unproved);
    const rotations = history.rotations.filter(({ receipt }) => receipt.seq < creation.receipt.seq);

    let admin = this.service.firstAdmin;
    for (const report of [...rotations, creation]) {
      const { receipt, content } = await this.service.check(report, this.service.deadline(options));
      const { signer, operation } = report.request;
      insist(content.home === ADMIN_HOME && receipt.outcome.result === "ok", unproved);
      insist(signer != null && element(signer) === admin, unproved);
      if (operation.type === "rotate_key") admin = element(operation.owner);
    }
    this.#history = history;
    const { operation } = creation.request;
    const origin = [...rotations, creation].map((report) => forKeeping(report));
    return { asset: name(operation.asset), decimals: operation.decimals, origin };
  }

  async #readHistory(options: CallOptions): Promise<History> {
    const path = `/homes/${elementToHex(ADMIN_HOME)}/receipts`;
    const all = new Views(this.service).history(path, { limit: PAGE_SIZE }, (report: Report) => report, options);
    const reports = [];
    for await (const report of all) reports.push(report);
    reports.sort((left, right) => left.receipt.seq - right.receipt.seq);

    const history: History = { rotations: [], creations: new Map() };
    for (const report of reports) {
      const operation = report.request.operation as Creation | Rotation;
      if (operation.type === "rotate_key") history.rotations.push(report as Report<Rotation>);
      if (operation.type !== "create_asset" || (report.outcome as Outcome).result !== "ok") continue;
      const record = await assetKey(operation.asset);
      if (!history.creations.has(record)) history.creations.set(record, report as Report<Creation>);
    }
    return history;
  }
}
