/** What a client has to see before it believes the operator about a nonce. */

import type { Deadline } from "./deadline.js";
import { counter, element, elementToHex } from "./encoding.js";
import { checking, insist } from "./errors.js";
import { WINDOW } from "./nonces.js";
import { type Receipt, forKeeping } from "./receipt.js";
import { type Outcome, type Sealed, referenceOf } from "./request.js";
import { type Service, orAbsent } from "./service.js";

/**
 * The highest next nonce that is believed without the signer's own signature on the nonce before. It covers nonces
 * that count milliseconds, and leaves a home fifteen sixteenths of its nonces.
 */
const MAX_PLAUSIBLE_NONCE = 2 ** 44;

async function receiptByNonce<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  home: bigint,
  nonce: number,
  deadline: Deadline,
): Promise<Receipt<Operation, Result> | undefined> {
  const found = await service.receipt({ path: "/receipts", query: { home: elementToHex(home), nonce } }, deadline);
  if (!found) return undefined;
  insist(found.content.home === home && found.receipt.report.request.nonce === nonce, "the receipt has another nonce");
  return found.receipt;
}

/** The file that says that this user has signed a request to replace `key`. */
export function formerKeyFile(key: bigint): string {
  return `former-keys/${elementToHex(key)}.json`;
}

function isSignedBy({ report }: Receipt, signers: readonly bigint[]): boolean {
  return report.request.signer != null && signers.includes(element(report.request.signer));
}

/**
 * The next nonce of a home record that `signer` owns, for a client that already believes in the nonce `known`.
 * A request with a very high nonce would leave the home none to use, so a jump needs a receipt for the nonce before.
 */
export async function nextNonce<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  { home, signer }: { readonly home: bigint; readonly signer: bigint },
  known: number,
  deadline: Deadline,
): Promise<number> {
  const answer = await orAbsent(service.http.json({ path: `/homes/${elementToHex(home)}` }, deadline));
  if (answer === undefined) return 0;
  const next = await checking(() => counter((answer as { next_nonce: unknown }).next_nonce));
  if (next <= known + WINDOW) return next;
  const last = await receiptByNonce(service, home, next - 1, deadline);
  // The key may have been replaced since that request.
  const isBelieved = last !== undefined && (next <= MAX_PLAUSIBLE_NONCE || isSignedBy(last, [signer]));
  insist(isBelieved, `the service says that the next nonce is ${next}, but shows no request of this key before it`);
  return next;
}

/**
 * The first of `legs` whose nonce another request has taken, and the receipt of that rival. It is `"itself"` if the
 * request that has the nonce is a copy of the leg.
 *
 * A request that was signed again on the operator's word could run twice. A receipt for a rival commits the operator
 * to a history in which the first copy has no place, so it is kept. The rival has to be signed by the leg's key or
 * by one of its `formerSigners`, or the operator could make it up.
 */
export async function findRival<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  legs: readonly Sealed[],
  formerSigners: readonly (readonly bigint[])[],
  deadline: Deadline,
): Promise<{ leg: number; rival: Receipt<Operation, Result> } | "itself" | undefined> {
  for (const [leg, { id, content, terms, signer }] of legs.entries()) {
    const rival = await receiptByNonce(service, content.home, terms.nonce, deadline);
    if (!rival) continue;
    const hasReference = terms.reference != null && referenceOf(rival.report.request) === referenceOf(terms);
    if (hasReference || rival.id === elementToHex(id)) return "itself";
    const rivalKey = rival.report.request.signer;
    const isReplaced = rivalKey != null && (await service.state.read(formerKeyFile(element(rivalKey)))) !== undefined;
    const isOwn = isReplaced || isSignedBy(rival, [signer, ...(formerSigners[leg] ?? [])]);
    insist(isOwn, `request ${rival.seq} is said to have taken the nonce, but this key did not sign it`);
    await service.state.write(`rivals/${rival.id}.json`, `${JSON.stringify(forKeeping(rival.report))}\n`);
    return { leg, rival };
  }
  return undefined;
}
