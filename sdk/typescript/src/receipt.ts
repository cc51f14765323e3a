/** From what the operator reports to a receipt that has been checked. */

import { element, elementToHex } from "./encoding.js";
import { checking, insist } from "./errors.js";
import { type InBatch, type SignedReceipt, checkExecuted, checkUnderCheckpoint } from "./evidence.js";
import type { Operator } from "./operator.js";
import { verify } from "./public-key.js";
import { type App, type Content, type Outcome, type Terms, contentOf, requestId } from "./request.js";

/** The API's answer for a request. */
export interface Report<Operation = unknown> {
  /** The status that the operator claims, which may be `proven` or `final`. This package verifies neither. */
  readonly status: string;
  readonly outcome: unknown;
  readonly receipt: SignedReceipt;
  /** The request that ran. A step that the app forces has no signer. */
  readonly request: Terms<Operation> & { readonly signer?: string | null; readonly signature?: string | null };
  readonly batch?: InBatch | null;
  readonly repeat?: boolean;
  /** Whether the service has pruned the request from its store, and has read it from its archive. */
  readonly archived?: boolean;
}

export interface Receipt<Operation = unknown, Result extends Outcome = Outcome> {
  readonly seq: number;
  /** The request's id, in hex. */
  readonly id: string;
  /**
   * Always `executed`, because this package checks only that the operator signed the receipt, and verifies no proof.
   */
  readonly status: "executed";
  /**
   * Whether the operator has signed a checkpoint that covers the receipt, and so claims that it is final. To verify
   * the proofs and the audit behind that claim, give the JSON of `report` to `sumac verify-receipt`.
   */
  readonly claimedFinal: boolean;
  /**
   * Whether the request had already run. If so, this call changed nothing, and a balance in `outcome` is the balance
   * after request `seq` instead of the current one.
   */
  readonly repeat: boolean;
  /** The request's result, read from the response that the operator has signed. */
  readonly outcome: Result;
  /** The service's full answer. Keep its JSON, because it is evidence against the operator. */
  readonly report: Report<Operation>;
}

export interface Checked<Operation, Result extends Outcome> {
  readonly receipt: Receipt<Operation, Result>;
  readonly content: Content;
}

/** A checked report as the state folder keeps it, without members that would make the `sumac` command refuse it. */
export function forKeeping({ outcome, receipt, request }: Report): Report {
  const { version, service, seq, id, response, salt, leaf, signature } = receipt;
  const { operation, nonce, valid_until, reference, memo, signer } = request;
  const terms = { operation, nonce, valid_until, reference, memo: memo ?? undefined };
  return {
    status: "executed",
    outcome,
    receipt: { version, service, seq, id, response, salt, leaf, signature },
    request: { ...terms, signer: signer ?? null, signature: request.signature ?? null },
    batch: null,
  };
}

/** Whether the key that a request names has signed it, or else it has the form of a forced step. */
async function isSigned({ request: { signer, signature, nonce }, receipt }: Report, id: bigint): Promise<boolean> {
  return signer == null && signature == null ? nonce === receipt.seq : verify(signer, id, signature);
}

export function checkReport<Operation, Result extends Outcome>(
  operator: Operator,
  app: App<Operation, Result>,
  answer: unknown,
): Promise<Checked<Operation, Result>> {
  return checking(async () => {
    const report = answer as Report<Operation>;
    const { receipt, request, batch } = report;
    await checkExecuted(operator, receipt);
    const content = await contentOf(app, request);
    const id = requestId(operator.service, content, request);
    insist(id === element(receipt.id), "the receipt is not that of the request beside it");
    insist(await isSigned(report, id), "the request beside the receipt is not signed by the key that it names");

    if (batch?.epoch) await checkUnderCheckpoint(operator, receipt, batch, batch.epoch);
    else insist(report.status !== "final", "the receipt is said to be final, without evidence");
    const standing = { status: "executed", claimedFinal: Boolean(batch?.epoch), repeat: false } as const;
    const outcome = await app.outcome(request.operation, receipt.response.map(element), report.outcome);
    return { receipt: { seq: receipt.seq, id: elementToHex(id), ...standing, outcome, report }, content };
  });
}
