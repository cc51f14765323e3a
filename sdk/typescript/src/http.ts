/** Calls to the API, each repeated with the same bytes until it is answered or its time runs out. */

import { Deadline, pauseAfter } from "./deadline.js";
import { utf8 } from "./encoding.js";
import { InvalidInput, Rejected, SumacError, Unverified, checking, describe, insist } from "./errors.js";

export type Query = Readonly<Record<string, string | number | boolean | undefined>>;

/** The part of the `fetch` function's signature that this package uses. */
export type Fetch = (url: string, init: Init) => Promise<Response>;

export interface Init {
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly body: string | null;
  readonly redirect: "manual";
  readonly signal: AbortSignal;
}

export interface HttpOptions {
  /** The service's URL, such as `https://sumac.example` or `https://sumac.example/services/eur`, used as given. */
  readonly url: string;
  readonly token?: string | undefined;
  /** Whether the bearer token may go to another host over plain HTTP, where anyone on the way can read it. */
  readonly plainHttp?: boolean | undefined;
  /** A function to use instead of the global `fetch`, for example to trust a private CA. */
  readonly fetch?: Fetch | undefined;
}

export interface Call {
  readonly path: string;
  readonly query?: Query;
  /** With a body, the call is a POST. */
  readonly body?: string;
  /** How long the service may rightly stay silent. */
  readonly silenceMs?: number;
  /** Told of each failure that is retried. */
  readonly onRetry?: () => void;
}

/** The value of `Sumac-Read` for one try of a GET. */
export type ReadSigner = (path: string, query: string) => Promise<string>;

export const MAX_ANSWER_CHARACTERS = 64 << 20;
/** A connection that is silent for this long is dropped, and the call is made again. */
const SILENCE_TIMEOUT_MS = 10_000;
/** `URL` has already put every other spelling of these hosts into this form. */
const LOOPBACK = /^(localhost|127\.\d+\.\d+\.\d+|\[::1\])$/;

/** An answer that says to try again. */
class Busy extends Error {
  constructor(
    readonly afterMs: number,
    message: string,
  ) {
    super(message);
  }
}

async function join(pieces: AsyncIterable<string>): Promise<string> {
  let text = "";
  for await (const piece of pieces) {
    text += piece;
    insist(text.length <= MAX_ANSWER_CHARACTERS, "the answer is too long");
  }
  return text;
}

function failure({ status, headers }: Response, body: string): Error {
  let problem: { code?: unknown; detail?: unknown; retryable?: unknown; leg?: unknown } = {};
  try {
    problem = { ...(JSON.parse(body) as object) };
  } catch {
    // A proxy's error is not JSON.
  }
  const what = typeof problem.detail === "string" ? problem.detail : `the service answered ${status}`;
  const detail = typeof problem.leg === "number" ? `leg ${problem.leg}: ${what}` : what;
  if (problem.retryable ?? (status === 408 || status === 429 || status >= 500)) {
    return new Busy(1000 * (Number(headers.get("retry-after")) || 0), detail);
  }
  return new Rejected(status, typeof problem.code === "string" ? problem.code : "http", detail);
}

/** Node names the faults of a certificate as OpenSSL does. Trying again cannot mend them. */
function isBadCertificate(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  return /CERT|UNABLE_TO_VERIFY/.test(String((error as { code?: unknown }).code)) || isBadCertificate(error.cause);
}

/** Pauses before the next try, or throws if `error` is one that no further try can help. */
export async function backOff(error: unknown, failures: number, deadline: Deadline): Promise<void> {
  deadline.signal?.throwIfAborted();
  if (error instanceof SumacError) throw error;
  if (isBadCertificate(error)) throw new Unverified(`the service is not trusted: ${describe(error)}`, { cause: error });
  const askedMs = error instanceof Busy ? Math.max(error.afterMs, 0) : 0;
  await deadline.pause(pauseAfter(failures) + askedMs, describe(error));
}

export class Http {
  readonly #base: string;
  readonly #headers: Record<string, string> = { "content-type": "application/json" };
  readonly #fetch: Fetch;
  /** Set if the app is confidential. */
  signRead: ReadSigner | undefined;

  constructor({ url, token, plainHttp, fetch: fetcher = (...call) => fetch(...call) }: HttpOptions) {
    if (!/^https?:\/\/[^?#@]+$/.test(url) || !URL.canParse(url)) {
      throw new InvalidInput("a service's URL is http:// or https://, a host, and perhaps a path");
    }
    if (token !== undefined) {
      if (!/^[!-~]+$/.test(token.trim())) throw new InvalidInput("a token is one word of ASCII");
      const { protocol, hostname } = new URL(url);
      if (protocol === "http:" && !LOOPBACK.test(hostname) && plainHttp !== true) {
        throw new InvalidInput(`the token would go to ${hostname} unencrypted: use https://, or \`plainHttp: true\``);
      }
      this.#headers["authorization"] = `Bearer ${token.trim()}`;
    }
    this.#base = `${url.replace(/\/+$/, "")}/v1`;
    this.#fetch = fetcher;
  }

  /** One try: the body as it comes. `deadline` bounds the wait for the headers, or with `whole` for all of it. */
  async *stream(call: Call, deadline: Deadline, whole: boolean): AsyncGenerator<string> {
    const query = Object.entries(call.query ?? {}).filter(([, value]) => value !== undefined);
    // `URLSearchParams` would replace a lone surrogate, and so ask about another name.
    for (const [, value] of query) utf8(String(value));
    const search = new URLSearchParams(query.map(([key, value]) => [key, String(value)])).toString();
    const hangUp = new AbortController();
    const unlessSilent = async <T>(work: Promise<T>, limit: Deadline): Promise<T> => {
      const silence = (): void => hangUp.abort(new Error("the service is silent"));
      const timer = setTimeout(silence, SILENCE_TIMEOUT_MS + (call.silenceMs ?? 0));
      return limit.race(work, "an answer").finally(() => clearTimeout(timer));
    };
    const read = async function* ({ body }: Response, limit: Deadline): AsyncGenerator<string> {
      const [reader, decoder] = [body?.getReader(), new TextDecoder()];
      while (reader) {
        const { done, value } = await unlessSilent(reader.read(), limit);
        if (done) return;
        yield decoder.decode(value, { stream: true });
      }
    };

    try {
      const url = `${this.#base}${call.path}${search && "?"}${search}`;
      const [method, body] = call.body === undefined ? ["GET", null] : ["POST", call.body];
      const signed = method === "GET" && this.signRead && { "sumac-read": await this.signRead(call.path, search) };
      const headers = { ...this.#headers, ...signed };
      const init = { method, body, headers, redirect: "manual", signal: hangUp.signal } as const;
      const response = await unlessSilent(this.#fetch(url, init), deadline);
      if (!response.ok) throw failure(response, await join(read(response, deadline)));
      yield* read(response, whole ? deadline : new Deadline(Infinity, deadline.signal));
    } finally {
      hangUp.abort();
    }
  }

  /** One try of a call whose answer is JSON. */
  async once(call: Call, deadline: Deadline): Promise<unknown> {
    const text = await join(this.stream(call, deadline, true));
    return checking((): unknown => JSON.parse(text));
  }

  async json(call: Call, deadline: Deadline): Promise<unknown> {
    for (let failures = 0; ; failures++) {
      try {
        return await this.once(call, deadline);
      } catch (error) {
        await backOff(error, failures, deadline);
        call.onRetry?.();
      }
    }
  }
}
