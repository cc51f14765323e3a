/** The time that one call has left. */

import { InvalidInput, Timeout } from "./errors.js";

/** Timers take no more than this. */
const MAX_TIMER_MS = 2 ** 31 - 1;
const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 2_000;

/** A pause of random length, in milliseconds, which doubles with each earlier failure up to a limit. */
export function pauseAfter(failures: number): number {
  return Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
}

export class Deadline {
  readonly #at: number;

  constructor(
    timeoutMs: number,
    readonly signal?: AbortSignal,
  ) {
    if (!(timeoutMs > 0)) throw new InvalidInput("a timeout is a positive number of milliseconds");
    this.#at = performance.now() + timeoutMs;
  }

  get leftMs(): number {
    return Math.max(0, this.#at - performance.now());
  }

  /** Waits for `work`, unless the time runs out or the caller aborts. `what` says what is waited for. */
  race<T>(work: Promise<T>, what: string): Promise<T> {
    let cleanUp = (): void => {};
    return new Promise<T>((resolve, reject) => {
      const abort = (): void => reject(this.signal?.reason);
      const expire = (): void => reject(new Timeout(`timed out waiting for ${what}`));
      const timer = this.leftMs > MAX_TIMER_MS ? undefined : setTimeout(expire, this.leftMs);
      this.signal?.addEventListener("abort", abort);
      cleanUp = () => {
        clearTimeout(timer);
        this.signal?.removeEventListener("abort", abort);
      };
      if (this.signal?.aborted) abort();
      work.then(resolve, reject);
    }).finally(() => cleanUp());
  }

  /** Sleeps, or throws at once if there is no time to sleep that long. */
  async pause(ms: number, why: string): Promise<void> {
    if (ms >= this.leftMs) throw new Timeout(`timed out: ${why}`);
    let timer: ReturnType<typeof setTimeout> | undefined;
    const slept = new Promise((resolve) => (timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS))));
    await this.race(slept, "a retry").finally(() => clearTimeout(timer));
  }
}
