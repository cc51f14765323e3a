/** From what the operator reports to a receipt that has been checked. */

import { element, elementToHex } from "./encoding.js";
import { checking, insist } from "./errors.js";
import { type InBatch, type SignedReceipt, checkExecuted, checkFinal } from "./evidence.js";
import type { Operator } from "./operator.js";
import { type App, type Content, type Outcome, type SignedRequest, contentOf, requestId } from "./request.js";

/** The API's answer for a request. */
export interface Report<Operation = unknown> {
  readonly status: string;
  readonly outcome: unknown;
  readonly receipt: SignedReceipt;
  readonly request: SignedRequest<Operation>;
  readonly batch?: InBatch | null;
}

export interface Receipt<Operation = unknown, Result extends Outcome = Outcome> {
  readonly seq: number;
  /** The request's id, in hex. */
  readonly id: string;
  /** As far as has been checked here. A `proven` receipt counts as `executed`, since no proof is verified. */
  readonly status: "executed" | "final";
  /** Read from the response that the operator has signed. */
  readonly outcome: Result;
  /** The answer as it came. Keep its JSON: it is evidence against the operator. */
  readonly report: Report<Operation>;
}

export interface Checked<Operation, Result extends Outcome> {
  readonly receipt: Receipt<Operation, Result>;
  readonly content: Content;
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

    if (batch?.epoch) await checkFinal(operator, receipt, batch, batch.epoch);
    else insist(report.status !== "final", "the receipt is said to be final, without evidence");
    const status = batch?.epoch ? "final" : "executed";
    const outcome = await app.outcome(request.operation, receipt.response.map(element), report.outcome);
    return { receipt: { seq: receipt.seq, id: elementToHex(id), status, outcome, report }, content };
  });
}
