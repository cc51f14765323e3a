/** Waiting for the operator to sign a checkpoint that covers a receipt. */

import type { Deadline } from "./deadline.js";
import { element, elementToHex } from "./encoding.js";
import { Timeout, insist } from "./errors.js";
import type { Http } from "./http.js";
import type { Receipt } from "./receipt.js";
import type { Outcome } from "./request.js";
import type { Service } from "./service.js";

/** How long one question about a receipt's status stays open. */
const POLL_SECONDS = 5;
const POLL_PAUSE_MS = 100;

/** The answer only explains a timeout, so it is asked for once, and a failure is no error. */
async function isProvingPaused(http: Http, deadline: Deadline): Promise<boolean | undefined> {
  const health = await http.once({ path: "/health" }, deadline).catch(() => undefined);
  return health == null ? undefined : (health as { paused?: unknown }).paused === true;
}

export async function waitForCheckpoint<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  { id, report, repeat }: Receipt,
  deadline: Deadline,
): Promise<Receipt<Operation, Result>> {
  const query = { wait: "final", timeout: POLL_SECONDS };
  const call = { path: `/receipts/${elementToHex(element(id))}`, query, silenceMs: 1000 * POLL_SECONDS };
  let isPaused = false;
  try {
    for (;;) {
      isPaused = (await isProvingPaused(service.http, deadline)) ?? isPaused;
      const found = await service.receipt(call, deadline);
      insist(found !== undefined, "the service denies a receipt that it has signed");
      const same = element(found.receipt.report.receipt.leaf) === element(report.receipt.leaf);
      insist(same, "the service has signed two different receipts for one request");
      if (found.receipt.claimedFinal) return { ...found.receipt, repeat };
      await deadline.pause(POLL_PAUSE_MS, "no checkpoint covers the receipt yet");
    }
  } catch (error) {
    if (!(error instanceof Timeout && isPaused)) throw error;
    throw new Timeout("timed out: no checkpoint covers the receipt yet, and the operator has paused proving");
  }
}
