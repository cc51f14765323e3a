/** Sending signed requests, and telling what became of them from what the operator can show. */

import type { Deadline } from "./deadline.js";
import { elementToHex, name } from "./encoding.js";
import { OutcomeUnknown, Rejected, Superseded, checking, insist } from "./errors.js";
import type { Fate } from "./nonces.js";
import type { Receipt } from "./receipt.js";
import { type Content, type Outcome, type Sealed, type Terms, sameContent } from "./request.js";
import type { Service } from "./service.js";

export type Delivery<Operation, Result extends Outcome> = {
  /** What became of each leg's nonce. */
  readonly fate: (leg: number) => Fate;
} & (
  | { readonly receipts: Receipt<Operation, Result>[] }
  | { readonly error: Error; readonly maySignAgain: boolean }
);

const NONCE_GONE = ["nonce_used", "nonce_too_old"];
/** The daemon gives these only after it has looked for an earlier receipt, so they speak for every try. */
const CONCLUSIVE = [...NONCE_GONE, "expired", "reference_conflict"];

export function referenceOf({ reference }: Omit<Terms, "nonce">): string | undefined {
  return reference == null ? undefined : name(reference);
}

/** Sends one request, or the legs of one group. */
export async function deliver<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  legs: readonly Sealed[],
  deadline: Deadline,
): Promise<Delivery<Operation, Result>> {
  const signed = legs.map((leg) => leg.signed);
  const alone = signed.length === 1 ? signed[0] : undefined;
  const call = { path: alone ? "/requests" : "/groups", body: alone ?? `{"requests":[${signed.join()}]}` };
  let retried = false;
  try {
    let answer: unknown;
    try {
      answer = await service.http.json({ ...call, onRetry: () => (retried = true) }, deadline);
    } catch (error) {
      if (!(error instanceof Rejected) || error.status >= 500) throw error;
      if (retried && !CONCLUSIVE.includes(error.code)) throw error;
      if (!NONCE_GONE.includes(error.code)) return { error, maySignAgain: false, fate: () => "unused" };
      return await contest(service, legs, error, deadline);
    }
    const reports = alone ? [answer] : await checking(() => [...(answer as { receipts: unknown[] }).receipts]);
    return await accept(service, legs, reports, deadline);
  } catch (cause) {
    return { error: new OutcomeUnknown(alone ?? signed, cause), maySignAgain: false, fate: () => "unknown" };
  }
}

/** Each receipt must be for its leg, or for an earlier request with the leg's reference and content. */
async function accept<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  legs: readonly Sealed[],
  reports: readonly unknown[],
  deadline: Deadline,
): Promise<Delivery<Operation, Result>> {
  insist(reports.length === legs.length, "the answer does not have a receipt for each leg");
  const receipts: Receipt<Operation, Result>[] = [];
  const own = (leg: number): boolean => receipts[leg]!.id === elementToHex(legs[leg]!.id);
  for (const [i, leg] of legs.entries()) {
    const { receipt, content } = await service.check(reports[i], deadline);
    receipts.push(receipt);
    const repeats = leg.terms.reference != null && sameContent(content, leg.content);
    insist(own(i) || repeats, "the receipt is for another request");
    insist(receipt.seq === receipts[0]!.seq + i, "the legs did not run together");
  }
  return { receipts, fate: (leg) => (own(leg) ? "ran" : "unused") };
}

/**
 * The operator says that a nonce is gone. Were the request signed again on that word, it could run both copies.
 * A receipt for another request with that nonce commits it to a history in which the first copy has no place.
 */
async function contest<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  legs: readonly Sealed[],
  error: Rejected,
  deadline: Deadline,
): Promise<Delivery<Operation, Result>> {
  if (service.trustOperator) return { error, maySignAgain: true, fate: () => "lost" };
  for (const [lost, { id, content, terms }] of legs.entries()) {
    const query = { home: elementToHex(content.home), nonce: terms.nonce };
    const rival = await service.receipt({ path: "/receipts", query }, deadline);
    if (!rival) continue;
    const { request } = rival.receipt.report;
    insist(rival.content.home === content.home && request.nonce === terms.nonce, "the receipt has another nonce");
    const repeats = terms.reference != null && referenceOf(request) === referenceOf(terms);
    insist(!repeats && rival.receipt.id !== elementToHex(id), "the request that took the nonce is this very one");
    const fate = (leg: number): Fate => (leg === lost ? "lost" : "unknown");
    return { error: new Superseded(rival.receipt), maySignAgain: true, fate };
  }
  return { error, maySignAgain: false, fate: () => "unknown" };
}

/**
 * The receipts of requests that have all run under their references. Only nonces are proved to be used once, so
 * not even an honest operator is handed a second signed copy of such a request.
 */
export async function earlier<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  requests: readonly { readonly reference: string; readonly content: Content }[],
  deadline: Deadline,
): Promise<Receipt<Operation, Result>[] | undefined> {
  const receipts = [];
  for (const { reference, content } of requests) {
    const query = { home: elementToHex(content.home), reference };
    const found = await service.receipt({ path: "/receipts", query }, deadline);
    if (!found) return undefined;
    if (!sameContent(found.content, content)) {
      const detail = `request ${found.receipt.seq} has this reference, and another operation or memo`;
      throw new Rejected(409, "reference_conflict", detail);
    }
    receipts.push(found.receipt);
  }
  return receipts;
}
