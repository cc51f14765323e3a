/**
 * The signed bytes of a request or a group that has no answer yet.
 *
 * A request that its user did not name gets a name here: `auto-`, a hash of what it asks, and some random digits.
 * The call holds a lock on the envelope while it runs. So an envelope that is not locked was left without an
 * answer, and the next call that asks the same takes it over. The `sumac` command cannot see these locks, so the
 * envelopes are in another folder than its own.
 */

import { concat, el, element, list, toHex, transcript } from "../encoding.js";
import { randomHex } from "../keys.js";
import type { Content, Signed, SignedRequest } from "../request.js";
import type { StateStore, Unlock } from "../state.js";
import { filingKey } from "./bindings.js";

const AUTOMATIC = /^auto-([0-9a-f]{40})(?:\/|$)/;
const EXTENSION = ".jsonl";
const INTENT_BYTES = 12;
const RANDOM_BYTES = 8;

const folderOf = (digits: string): string => `outbox-node/${digits.slice(0, 2)}`;

export class Envelope {
  readonly #path: string;
  #unlock: Unlock | undefined;

  private constructor(
    private readonly state: StateStore,
    digits: string,
  ) {
    this.#path = `${folderOf(digits)}/${digits}${EXTENSION}`;
  }

  /** The envelope of the request, or of the group that begins with the leg, under this reference. */
  static async of(state: StateStore, home: bigint, reference: string): Promise<Envelope> {
    return new Envelope(state, AUTOMATIC.exec(reference)?.[1] ?? (await filingKey(home, reference)));
  }

  /** A name and a locked envelope for these requests. They are an earlier call's, if one got no answer. */
  static async forIntent(state: StateStore, asked: readonly Content[]): Promise<[name: string, Envelope]> {
    const items = asked.map(({ home, text, fields }) => concat(el(home), el(text), list(fields.map(el))));
    const intent = toHex((await transcript("sumac/outbox/intent", list(items))).subarray(0, INTENT_BYTES));
    const files = await state.list(folderOf(intent));
    const left = files.filter((file) => file.startsWith(intent) && file.endsWith(EXTENSION));
    for (;;) {
      const earlier = left.pop()?.slice(0, -EXTENSION.length);
      const digits = earlier ?? intent + randomHex(RANDOM_BYTES);
      const envelope = new Envelope(state, digits);
      if (await envelope.#lock(earlier !== undefined)) return [`auto-${digits}`, envelope];
    }
  }

  /** Takes the lock, unless another call has it, or has removed an envelope that `mustExist`. */
  async #lock(mustExist: boolean): Promise<boolean> {
    this.#unlock = await this.state.lock(this.#path);
    if (!this.#unlock || !mustExist) return this.#unlock !== undefined;
    let exists = false;
    try {
      exists = (await this.state.read(this.#path)) !== undefined;
    } finally {
      if (!exists) await this.release();
    }
    return exists;
  }

  /** Adds one signing, durably. */
  add(requests: readonly Signed[]): Promise<void> {
    return this.state.append(this.#path, `\n[${requests.join()}]`);
  }

  /** The keys that have signed each leg of what is in it. */
  async signers(): Promise<bigint[][]> {
    const signers: bigint[][] = [];
    for (const line of ((await this.state.read(this.#path)) ?? "").split("\n")) {
      try {
        (JSON.parse(line) as SignedRequest[]).forEach(({ signer }, leg) => (signers[leg] ??= []).push(element(signer)));
      } catch {
        // A crash has cut this line short, and it was never sent.
      }
    }
    return signers;
  }

  /**
   * Removes it, now that its answer has arrived, unless another call is still waiting for that. A failure must not
   * hide the receipt, and only means that the next call that asks the same is told that it is a repeat.
   */
  async close(): Promise<void> {
    try {
      const isOurs = this.#unlock || ((await this.state.read(this.#path)) !== undefined && (await this.#lock(false)));
      if (isOurs) await this.state.remove(this.#path);
    } catch {
      // The envelope stays.
    }
    await this.release();
  }

  /** Leaves it to the next call that asks the same. */
  async release(): Promise<void> {
    const unlock = this.#unlock;
    this.#unlock = undefined;
    await unlock?.().catch(() => {});
  }
}
