/**
 * The nonces of home records, shared among concurrent calls.
 *
 * A request that is signed but has no receipt may be in the operator's hands, so the outbox binds its reference to
 * its nonce. That nonce is given to another request before the window can pass it, so that there is always a
 * receipt to settle it.
 */

import type { Deadline } from "./deadline.js";

/** How many nonces below its next one a home record still takes. */
export const WINDOW = 64;
/** How far apart this client's outstanding nonces may be. The rest of the window is left to other signers. */
const SPAN = WINDOW / 2;
/** Past this many homes, those that are idle are forgotten. */
const MAX_HOMES = 4096;

/** A request that needs a nonce, or room for the one that it has. */
export interface Claim {
  readonly home: bigint;
  readonly signer: bigint;
  /** The nonce that the outbox has bound its reference to. */
  readonly bound?: number;
  /** The nonce that it came signed with. It may be anyone's forgery, so it has no say in later nonces. */
  readonly signed?: number;
  /** The nonce that it has lost to a rival. Its new one is higher, so that no rival serves twice. */
  readonly above?: number;
}

export type Fate =
  /** It has a receipt. */
  | "ran"
  /** Another signer has used its nonce, or left it behind. */
  | "lost"
  /** The operator says that its nonce is still fresh. */
  | "unused"
  /** Nobody has said. */
  | "unknown"
  /** It was not sent, and may be later. */
  | "kept";

/** Gets a home's next nonce from the service, given the highest that is believed so far. */
type Ask = (claim: Claim, known: number, deadline: Deadline) => Promise<number>;

/** The nonces of one home record. */
class Nonces {
  #next = 0;
  #stale = true;
  /** One past the highest nonce of a request that was prepared and has no receipt yet, or 0. */
  #kept = 0;
  readonly #flying: number[] = [];
  readonly #gaps = new Map<number, "unused" | "unknown">();
  #queue: Promise<unknown> = Promise.resolve();
  #queued = 0;
  #landed = (): void => {};

  /** Whether it holds nothing that the service cannot tell again. */
  get idle(): boolean {
    return this.#queued + this.#flying.length + this.#kept + this.#gaps.size === 0;
  }

  /** A nonce for each claim, once there is room. Callers are served in turn, and `settle` each nonce. */
  async take(claims: readonly Claim[], ask: Ask, deadline: Deadline): Promise<number[]> {
    const ahead = this.#queue;
    let leave = (): void => {};
    const left = new Promise<void>((resolve) => (leave = resolve));
    this.#queue = ahead.then(() => left);
    this.#queued++;
    try {
      await deadline.race(ahead, "a nonce");
      const needy = claims.find(({ bound, signed }) => (bound ?? signed) === undefined);
      const lacksRoom = (claim: Claim): boolean =>
        this.#flying.some((nonce) => nonce <= (claim.bound ?? claim.signed ?? this.#next) - SPAN);
      for (let hasAsked = false; ; hasAsked = true) {
        if (needy && (this.#stale || (!hasAsked && this.#flying.length === 0))) {
          const next = await ask(needy, this.#next, deadline);
          [this.#next, this.#stale] = [Math.max(this.#next, next), false];
        }
        if (!claims.some(lacksRoom)) return claims.map((claim) => this.#choose(claim));
        await deadline.race(new Promise<void>((resolve) => (this.#landed = resolve)), "a nonce");
      }
    } finally {
      this.#queued--;
      leave();
    }
  }

  #choose({ bound, signed, above = -1 }: Claim): number {
    const nonce = bound ?? signed ?? this.#gap(above) ?? Math.max(this.#next, above + 1);
    this.#gaps.delete(nonce);
    this.#flying.push(nonce);
    if (signed === undefined) this.#next = Math.max(this.#next, nonce + 1);
    return nonce;
  }

  /** A nonce to use again: at once if it is said to be unused, and otherwise at the last moment. */
  #gap(above: number): number | undefined {
    const edge = this.#next - SPAN;
    for (const nonce of this.#gaps.keys()) if (nonce < edge) this.#gaps.delete(nonce);
    if (edge > above && this.#gaps.has(edge)) return edge;
    return [...this.#gaps].find(([nonce, fate]) => nonce > above && fate === "unused")?.[0];
  }

  settle(nonce: number, fate: Fate): void {
    this.#flying.splice(this.#flying.indexOf(nonce), 1);
    if ((fate === "unused" || fate === "unknown") && nonce < this.#next) this.#gaps.set(nonce, fate);
    else this.#gaps.delete(nonce);
    if (fate === "kept") this.#kept = Math.max(this.#kept, nonce + 1);
    if (fate === "ran" && nonce + 1 >= this.#kept) this.#kept = 0;
    this.#stale ||= fate === "lost";
    this.#landed();
  }
}

/** The nonces that one request or one group holds, in the order of its legs. */
export interface Lease {
  readonly nonces: readonly number[];
  settle(fate: (leg: number) => Fate): void;
}

export class Homes {
  readonly #homes = new Map<bigint, Nonces>();
  #sweepAt = MAX_HOMES;

  constructor(private readonly ask: Ask) {}

  /** Homes are taken in the order of their keys, so that two groups never wait for each other. */
  async lease(claims: readonly Claim[], deadline: Deadline): Promise<Lease> {
    const nonces: number[] = [];
    const settle = (fate: (leg: number) => Fate): void => {
      nonces.forEach((nonce, leg) => this.#homes.get(claims[leg]!.home)!.settle(nonce, fate(leg)));
      if (this.#homes.size > this.#sweepAt) this.#sweep();
    };
    try {
      for (const home of new Set(claims.map(({ home }) => home).sort((a, b) => (a < b ? -1 : 1)))) {
        const own = claims.filter((claim) => claim.home === home);
        const state = this.#homes.get(home) ?? new Nonces();
        this.#homes.set(home, state);
        const taken = await state.take(own, this.ask, deadline);
        own.forEach((claim, i) => (nonces[claims.indexOf(claim)] = taken[i]!));
      }
    } catch (error) {
      settle(() => "unknown");
      throw error;
    }
    return { nonces, settle };
  }

  #sweep(): void {
    for (const [home, state] of this.#homes) if (state.idle) this.#homes.delete(home);
    this.#sweepAt = Math.max(MAX_HOMES, 2 * this.#homes.size);
  }
}
