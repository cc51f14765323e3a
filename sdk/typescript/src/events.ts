/** The service's stream of events, resumed after every break. */

import type { Deadline } from "./deadline.js";
import { counter, element, elementToHex, toHex } from "./encoding.js";
import { checking, insist } from "./errors.js";
import { MAX_ANSWER_CHARACTERS, backOff } from "./http.js";
import type { Receipt } from "./receipt.js";
import type { Outcome } from "./request.js";
import type { CallOptions, Service } from "./service.js";

export interface EventOptions extends CallOptions {
  /** The stream starts after the event with this `cursor`. */
  readonly after?: string | undefined;
  /** Without `after`, the sequence number of the first request to report. The default is 1. */
  readonly since?: number | undefined;
  /** If this is `false`, the stream ends once it has caught up. */
  readonly follow?: boolean | undefined;
}

/** A request has reached a status. Only `executed` is checked: the other two statuses are the operator's word. */
export type Event<Operation = unknown, Result extends Outcome = Outcome> = {
  readonly cursor: string;
  readonly seq: number;
  readonly id: string;
} & (
  | { readonly status: "executed"; readonly receipt: Receipt<Operation, Result> }
  | { readonly status: "claimed_proven" | "claimed_final" }
);

const KEEP_ALIVE_SECONDS = 10;

async function* lines(pieces: AsyncIterable<string>): AsyncGenerator<string> {
  let partial = "";
  for await (const piece of pieces) {
    const whole = piece.split("\n");
    whole[0] = partial + whole[0];
    partial = whole.pop()!;
    insist(partial.length <= MAX_ANSWER_CHARACTERS, "an event is too long");
    yield* whole;
  }
  if (partial) throw new Error("the stream broke off");
}

function readEvent<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  data: string,
  deadline: Deadline,
): Promise<Event<Operation, Result>> {
  return checking(async () => {
    const { cursor, status, seq, id, report } = JSON.parse(data) as Record<string, unknown>;
    insist(typeof cursor === "string", "an event has no cursor");
    const event = { cursor, seq: counter(seq), id: elementToHex(element(id)) };
    if (status === "proven" || status === "final") return { ...event, status: `claimed_${status}` as const };
    const { receipt } = await service.check(report, deadline);
    insist(receipt.seq === event.seq && receipt.id === event.id, "an event has the receipt of another request");
    return { ...event, status: "executed", receipt };
  });
}

/** The timeout is how long the service may stay out of reach. */
export async function* events<Operation, Result extends Outcome>(
  service: Service<Operation, Result>,
  options: EventOptions,
): AsyncGenerator<Event<Operation, Result>> {
  const { since, follow = true } = options;
  let { after } = options;
  let outage: Deadline | undefined;
  for (let failures = 0; ; failures++) {
    try {
      // A proxy can make a stream that was cut look whole, so only this line shows that it has caught up.
      const lastLine = toHex(crypto.getRandomValues(new Uint8Array(16)));
      const start = after === undefined ? { since } : { after };
      const query = { ...start, follow, keep_alive: KEEP_ALIVE_SECONDS, last_line: lastLine };
      const call = { path: "/events", query, silenceMs: 1000 * KEEP_ALIVE_SECONDS };
      for await (const line of lines(service.http.stream(call, (outage ??= service.deadline(options)), false))) {
        if (line === lastLine && !follow) return;
        // A stream that is to catch up, and is always cut before an event, runs out of time.
        if (follow || line.startsWith("data:")) [outage, failures] = [undefined, 0];
        if (!line.startsWith("data:")) continue;
        const event = await readEvent(service, line.slice("data:".length), service.deadline(options));
        after = event.cursor;
        yield event;
      }
      throw new Error("the stream ended");
    } catch (error) {
      await backOff(error, failures, (outage ??= service.deadline(options)));
    }
  }
}
