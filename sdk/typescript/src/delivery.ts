/** Sending signed requests, and telling what became of them from what the operator can show. */

import type { Deadline } from "./deadline.js";
import { elementToHex } from "./encoding.js";
import { OutcomeUnknown, Rejected, Superseded, checking, insist } from "./errors.js";
import { findRival } from "./nonce-evidence.js";
import type { Fate } from "./nonces.js";
import type { Receipt } from "./receipt.js";
import { type Content, type Outcome, type Sealed, sameContent } from "./request.js";
import type { Service } from "./service.js";

export type Delivery<Operation, Result extends Outcome> = {
  /** What became of each leg's nonce. A leg may be signed again only if its nonce is `lost`. */
  readonly fate: (leg: number) => Fate;
} & ({ readonly receipts: Receipt<Operation, Result>[] } | { readonly error: Error });

/** What the outbox knows of requests that the call itself has signed. */
export interface Signing {
  /** The keys that have signed each leg. An earlier copy may be under a key that has since been replaced. */
  signers(): Promise<bigint[][]>;
}

const NONCE_GONE = ["nonce_used", "nonce_too_old"];
/** The daemon gives these only after it has looked for an earlier receipt, so they speak for every try. */
const CONCLUSIVE = [...NONCE_GONE, "expired", "reference_conflict"];

const UNPROVED =
  "the service says that the nonce is gone, but shows no receipt for it. The request may have " +
  "run, so it is not signed again. If you find that it has not, use a new reference";

/** Sends one request, or the legs of one group. `signing` is absent if they came to the call already signed. */
export async function deliver<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  legs: readonly Sealed[],
  deadline: Deadline,
  signing?: Signing,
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
      // It has run, under this nonce or another.
      if (error.code === "pruned") return { error, fate: () => "unknown" };
      if (retried && !CONCLUSIVE.includes(error.code)) throw error;
      if (!NONCE_GONE.includes(error.code)) return { error, fate: () => "unused" };
      if (service.trustOperator) return { error, fate: () => "lost" };
      const found = await findRival(service, legs, (await signing?.signers()) ?? [], deadline);
      insist(found !== "itself", "the request that took the nonce is this very one");
      if (!found) return { error: new Rejected(error.status, error.code, UNPROVED), fate: () => "unknown" };
      return { error: new Superseded(found.rival), fate: (leg) => (leg === found.leg ? "lost" : "unknown") };
    }
    const reports = alone ? [answer] : await checking(() => [...(answer as { receipts: unknown[] }).receipts]);
    // A request that ran at an earlier try of the call that signed it is no repeat to that call's caller.
    return await accept(service, legs, reports, retried && signing !== undefined, deadline);
  } catch (cause) {
    return { error: new OutcomeUnknown(alone ?? signed, cause), fate: () => "unknown" };
  }
}

/** Each receipt must be for its leg, or for an earlier request with the leg's reference and content. */
async function accept<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  legs: readonly Sealed[],
  reports: readonly unknown[],
  isOwnRetry: boolean,
  deadline: Deadline,
): Promise<Delivery<Operation, Result>> {
  insist(reports.length === legs.length, "the answer does not have a receipt for each leg");
  const receipts: Receipt<Operation, Result>[] = [];
  for (const [i, leg] of legs.entries()) {
    const { receipt, content } = await service.check(reports[i], deadline);
    const isOwn = receipt.id === elementToHex(leg.id);
    const isEarlierCopy = leg.terms.reference != null && sameContent(content, leg.content);
    insist(isOwn || isEarlierCopy, "the receipt is for another request");
    receipts.push({ ...receipt, repeat: !isOwn || (receipt.report.repeat === true && !isOwnRetry) });
    insist(receipt.seq === receipts[0]!.seq + i, "the legs did not run together");
  }
  const hasRun = (leg: number): boolean => receipts[leg]!.report.request.nonce === legs[leg]!.terms.nonce;
  return { receipts, fate: (leg) => (hasRun(leg) ? "ran" : "unused") };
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
    receipts.push({ ...found.receipt, repeat: true });
  }
  return receipts;
}
