/** Who speaks for a service: the key in its charter, and each key that the one before has signed for. */

import {
  type Bytes,
  bytes,
  concat,
  el,
  element,
  elementToHex,
  fromBase64,
  fromHex,
  list,
  num,
  sameBytes,
  sha256,
  toInteger,
  transcript,
  transcriptElement,
  utf8,
} from "./encoding.js";
import { insist } from "./errors.js";
import { Tag, poseidon } from "./poseidon.js";

export interface Charter {
  readonly app: string;
  readonly version: number;
  readonly mode: string;
  readonly admin: string;
  readonly parameters: readonly string[];
  readonly operator: string;
  readonly random: string;
}

interface KeySet {
  readonly app: string;
  readonly version: number;
  readonly mode: string;
  readonly circuits: readonly {
    readonly role: string;
    readonly size: number;
    readonly capacity: number;
    /** Only the keys of protocol 2 have `eta`. */
    readonly key: { alpha: string; beta: string; gamma: string; delta: string; eta?: string; ic: readonly string[] };
  }[];
}

export interface Upgrade {
  readonly position: number;
  readonly keys: KeySet | null;
  readonly operator: { readonly key: string; readonly last_request: number } | null;
  readonly signature: string;
}

export async function serviceId(charter: Charter): Promise<bigint> {
  const rest = await transcriptElement(
    "sumac/service",
    bytes(charter.app),
    num(charter.version),
    bytes(charter.mode),
    list(charter.parameters.map((parameter) => el(element(parameter)))),
    bytes(fromHex(charter.operator, 32)),
    bytes(fromHex(charter.random, 32)),
  );
  return poseidon(Tag.service, [element(charter.admin), rest]);
}

export function fingerprints({ app, version, mode, circuits }: KeySet): Promise<Bytes[]> {
  const g1 = (hex: string): Bytes => bytes(fromHex(hex, 48));
  const g2 = (hex: string): Bytes => bytes(fromHex(hex, 96));
  return Promise.all(
    circuits.map(({ role, size, capacity, key }) => {
      const circuit = [bytes(app), num(version), bytes(mode), bytes(role), num(size), num(capacity)];
      const points = [g1(key.alpha), g2(key.beta), g2(key.gamma), g2(key.delta), list(key.ic.map(g1))];
      if (key.eta != null) points.push(g2(key.eta));
      return transcript("sumac/key fingerprint", ...circuit, ...points);
    }),
  );
}

/**
 * Whether an encoded Ed25519 point has an order that divides 8. Orders 1, 2 and 4 have y = 1, -1 and 0.
 * A point of order 8 doubles to y = 0, so that d·y⁴ + 2y² − 1 = 0, with d = −121665/121666.
 */
function hasSmallOrder(point: Uint8Array): boolean {
  const y = BigInt.asUintN(255, toInteger(point.slice().reverse()));
  const orderEight = 121666n * (2n * y ** 2n - 1n) - 121665n * y ** 4n;
  return (y * (y ** 2n - 1n) * orderEight) % (2n ** 255n - 19n) === 0n;
}

export async function verifyEd25519(key: Bytes, message: Bytes, signature: Bytes): Promise<boolean> {
  if (signature.length !== 64 || hasSmallOrder(key) || hasSmallOrder(signature.subarray(0, 32))) return false;
  const imported = await crypto.subtle.importKey("raw", key, "Ed25519", false, ["verify"]);
  return crypto.subtle.verify("Ed25519", imported, signature, message);
}

/** A key, with the last request and the largest log that it may sign for. */
interface Tenure {
  readonly key: Bytes;
  readonly lastRequest: number;
  readonly lastSize: number;
}

const CHECKPOINT = /^(([^\n]+)\n([1-9][0-9]{0,14})\n([^\n]+)\n)\n((?:— [^\s]+ [^\s]+\n){1,100})$/u;

export class Operator {
  private constructor(
    readonly service: bigint,
    /** The log's size after the last upgrade that is known. */
    readonly logSize: number,
    private readonly former: readonly Tenure[],
    private readonly key: Bytes,
  ) {}

  static async of(charter: Charter): Promise<Operator> {
    return new Operator(await serviceId(charter), 1, [], fromHex(charter.operator, 32));
  }

  /** The operator after those of `upgrades` that are new. One that is known can never be taken back. */
  async after(upgrades: readonly Upgrade[]): Promise<Operator> {
    let operator: Operator = this;
    for (const upgrade of upgrades) {
      if (upgrade.position >= operator.logSize) operator = await operator.#upgraded(upgrade);
    }
    return operator;
  }

  async #upgraded({ position, keys, operator, signature }: Upgrade): Promise<Operator> {
    const digest = await transcript(
      "sumac/upgrade",
      el(this.service),
      num(position),
      list(keys ? [list((await fingerprints(keys)).map(bytes))] : []),
      list(operator ? [concat(bytes(fromHex(operator.key, 32)), num(operator.last_request))] : []),
    );
    insist(await verifyEd25519(this.key, digest, fromHex(signature, 64)), "an upgrade is not signed by the operator");
    if (!operator) return new Operator(this.service, position + 1, this.former, this.key);
    const retired = { key: this.key, lastRequest: operator.last_request, lastSize: position };
    return new Operator(this.service, position + 1, [...this.former, retired], fromHex(operator.key, 32));
  }

  #keys(counts: (tenure: Tenure) => boolean): Bytes[] {
    return [this.key, ...this.former.filter(counts).map(({ key }) => key)];
  }

  async signedReceipt(seq: number, digest: Bytes, signature: Bytes): Promise<boolean> {
    for (const key of this.#keys(({ lastRequest }) => seq <= lastRequest)) {
      if (await verifyEd25519(key, digest, signature)) return true;
    }
    return false;
  }

  /** The log's size and root, from a checkpoint that the operator has signed. */
  async openCheckpoint(note: string): Promise<{ size: number; root: Bytes }> {
    const origin = `sumac/${elementToHex(this.service)}`;
    const [, body = "", name, digits, root = "", lines = ""] = CHECKPOINT.exec(note) ?? [];
    insist(name === origin, "the checkpoint is not one of this service");
    const size = Number(digits);
    const prefix = `— ${origin} `;
    const stamps = lines.split("\n").filter((line) => line.startsWith(prefix));

    for (const key of this.#keys(({ lastSize }) => size <= lastSize)) {
      const keyId = (await sha256(utf8(`${origin}\n\x01`), key)).subarray(0, 4);
      const stamp = stamps
        .map((line) => fromBase64(line.slice(prefix.length)))
        .find((candidate) => sameBytes(candidate.subarray(0, 4), keyId));
      if (stamp && (await verifyEd25519(key, utf8(body), stamp.slice(4)))) return { size, root: fromBase64(root) };
    }
    insist(false, "the checkpoint is not signed by the operator");
  }
}
