// Following one receipt from executed until its epoch is closed. The token stays in its field, and is stored nowhere.

import { Problem, element, figure, get, say, sleep } from "./page.js";
import { plainHttp } from "./settings.js";

const STEPS = ["executed", "proven", "final"];

let following = new AbortController();

export function forget() {
  following.abort();
  element("journey").hidden = true;
  say("trouble", null);
  say("contents", null);
}

function show({ status, receipt, batch, request, outcome }) {
  const details = [
    `Request ${figure(receipt.seq)} is durable, and signed for`,
    batch ? `In the batch from request ${figure(batch.statement.first)}, on ${batch.proof.backend}` : "Waiting for its batch's proof",
    batch?.epoch ? `The daemon has closed epoch ${figure(batch.epoch.statement.number)}. This page checks no proof, and no audit` : "Waiting for its epoch to close",
  ];
  STEPS.forEach((step, index) => {
    element(`step-${step}`).classList.toggle("done", index <= STEPS.indexOf(status));
    element(`step-${step}`).lastElementChild.textContent = details[index];
  });
  element("journey").hidden = false;
  const { operation, reference, memo } = request;
  say("contents", `${JSON.stringify({ ...operation, reference, memo })}\n→ ${JSON.stringify(outcome)}`);
}

/** @param {string} base the service's path @param {string} id @param {string} token */
export async function follow(base, id, token) {
  forget();
  const { signal } = (following = new AbortController());
  if (!/^(0x)?[0-9a-f]{64}$/i.test(id)) return say("trouble", "A request's id is 64 hex digits.");
  if (!/^(0x)?[0-9a-f]{64}$/i.test(token)) return say("trouble", "A token is 64 hex digits: see `sumac token show app`.");
  // A page is secure if it came over HTTPS or from loopback.
  if (!isSecureContext && !plainHttp) return say("trouble", "No token is sent to another host over plain HTTP: start the daemon with --https.");
  for (let wanted = STEPS[0]; wanted && !signal.aborted; await sleep(500)) {
    try {
      const headers = { Authorization: `Bearer ${token}` };
      const report = await get(`${base}/v1/receipts/${id}?wait=${wanted}`, { headers, signal });
      say("trouble", null);
      show(report);
      wanted = STEPS[STEPS.indexOf(report.status) + 1];
    } catch (error) {
      if (signal.aborted) return;
      say("trouble", error.message);
      if (error instanceof Problem) return;
    }
  }
}
