/**
 * The nonce that each reference is bound to, in the files that the `sumac` command keeps.
 *
 * Only a nonce is proved to be used once. So a payment runs at most once, whatever the operator says, as long as
 * every signed copy of it has the same nonce.
 *
 * Records are only appended, so processes need no lock. A reference's first record has attempt 0, and each signing
 * on a rival's evidence adds 1. The first record of the highest attempt counts. A record that a crash has cut short
 * lacks its `;`, and nothing was sent under it.
 */

import { bytes, el, toHex, transcript } from "../encoding.js";
import { StateError } from "../errors.js";
import type { StateStore } from "../state.js";

export interface Binding {
  readonly attempt: number;
  readonly nonce: number;
}

/** The 32 hex digits that a home's reference is filed under. */
export async function filingKey(home: bigint, reference: string): Promise<string> {
  return toHex((await transcript("sumac/outbox/reference", el(home), bytes(reference))).subarray(0, 16));
}

const fileOf = (key: string): string => `references/${key.slice(0, 2)}`;

/** The binding that counts, if the reference has been signed. */
export async function recall(state: StateStore, key: string): Promise<Binding | undefined> {
  const records = ((await state.read(fileOf(key))) ?? "").matchAll(new RegExp(`^${key} (\\d+) (\\d+);`, "gm"));
  let binding: Binding | undefined;
  for (const [, attempt, nonce] of records) {
    if (!binding || binding.attempt < Number(attempt)) binding = { attempt: Number(attempt), nonce: Number(nonce) };
  }
  return binding;
}

/**
 * Durably binds a reference to `nonce`, in place of the binding `before`. Returns the binding that counts, which
 * has another nonce if another call came first.
 */
export async function bind(state: StateStore, key: string, nonce: number, before?: Binding): Promise<Binding> {
  const attempt = before ? before.attempt + 1 : 0;
  await state.append(fileOf(key), `\n${key} ${attempt} ${nonce};`);
  const binding = await recall(state, key);
  if (!binding || binding.attempt < attempt) throw new StateError(`${fileOf(key)} has lost a line that was appended`);
  return binding;
}
