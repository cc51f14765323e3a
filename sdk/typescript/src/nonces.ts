/**
 * The nonces of one home record, shared among concurrent calls.
 *
 * A request that is signed but has no receipt may be in the operator's hands. Two rules keep it from running
 * beside a second copy. Its reference keeps its nonce, so that asking again signs the same bytes. And its nonce
 * is given to another request before the window can pass it, so that there is always a receipt to settle it.
 */

import type { Deadline } from "./deadline.js";

/** How far apart this client's outstanding nonces may be: half the window, with the rest left to other signers. */
const SPAN = 32;
const MAX_REMEMBERED = 4096;

export interface Claim {
  readonly reference: string | undefined;
  /** Set if the request is signed already. */
  readonly nonce?: number;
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

export class Nonces {
  #next = 0;
  #stale = true;
  #flying: number[] = [];
  readonly #remembered = new Map<string, number>();
  readonly #gaps = new Map<number, "unused" | "unknown">();
  #queue: Promise<unknown> = Promise.resolve();
  #queued = 0;
  #landed = (): void => {};

  /** Whether it holds nothing that the service cannot tell again. */
  get idle(): boolean {
    return this.#queued + this.#flying.length + this.#remembered.size + this.#gaps.size === 0;
  }

  /** A nonce for each claim, once there is room. Callers are served in turn, and `settle` each nonce. */
  async take(claims: readonly Claim[], ask: () => Promise<number>, deadline: Deadline): Promise<number[]> {
    const ahead = this.#queue;
    let leave = (): void => {};
    const left = new Promise<void>((resolve) => (leave = resolve));
    this.#queue = ahead.then(() => left);
    this.#queued++;
    try {
      await deadline.race(ahead, "a nonce");
      const unsigned = claims.some(({ nonce }) => nonce === undefined);
      if (unsigned && (this.#stale || this.#flying.length === 0)) {
        const next = await ask();
        this.#next = Math.max(this.#next, next);
        this.#stale = false;
      }
      const nonces = await this.#choose(claims, deadline);
      this.#flying.push(...nonces);
      return nonces;
    } finally {
      this.#queued--;
      leave();
    }
  }

  async #choose(claims: readonly Claim[], deadline: Deadline): Promise<number[]> {
    const nonces = [];
    for (const { reference, nonce: signedWith } of claims) {
      const known = signedWith ?? (reference === undefined ? undefined : this.#remembered.get(reference));
      while (this.#flying.some((nonce) => nonce <= (known ?? this.#next) - SPAN)) {
        await deadline.race(new Promise<void>((resolve) => (this.#landed = resolve)), "a nonce");
      }
      const nonce = known ?? this.#gap() ?? this.#next;
      this.#gaps.delete(nonce);
      nonces.push(nonce);
      // A request that comes signed may be anyone's forgery, so it has no say in later nonces.
      if (signedWith !== undefined) continue;
      this.#next = Math.max(this.#next, nonce + 1);
      if (reference !== undefined) this.#remembered.set(reference, nonce);
      if (this.#remembered.size > MAX_REMEMBERED) this.#remembered.delete(this.#remembered.keys().next().value!);
    }
    return nonces;
  }

  /** A nonce to use again: at once if it is said to be unused, and otherwise at the last moment. */
  #gap(): number | undefined {
    const edge = this.#next - SPAN;
    for (const nonce of this.#gaps.keys()) if (nonce < edge) this.#gaps.delete(nonce);
    return this.#gaps.has(edge) ? edge : [...this.#gaps].find(([, fate]) => fate === "unused")?.[0];
  }

  settle({ reference }: Claim, nonce: number, fate: Fate): void {
    this.#flying.splice(this.#flying.indexOf(nonce), 1);
    if ((fate === "unused" || fate === "unknown") && nonce < this.#next) this.#gaps.set(nonce, fate);
    if (fate === "ran" || fate === "lost") {
      this.#gaps.delete(nonce);
      if (reference !== undefined && this.#remembered.get(reference) === nonce) this.#remembered.delete(reference);
    }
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

  constructor(private readonly ask: (home: bigint, deadline: Deadline) => Promise<number>) {}

  /** Homes are taken in the order of their keys, so that two groups never wait for each other. */
  async lease(claims: readonly (Claim & { readonly home: bigint })[], deadline: Deadline): Promise<Lease> {
    const nonces: number[] = [];
    const settle = (fate: (leg: number) => Fate): void => {
      nonces.forEach((nonce, leg) => this.#homes.get(claims[leg]!.home)!.settle(claims[leg]!, nonce, fate(leg)));
      for (const { home } of claims) if (this.#homes.get(home)?.idle) this.#homes.delete(home);
    };
    try {
      for (const home of new Set(claims.map(({ home }) => home).sort((a, b) => (a < b ? -1 : 1)))) {
        const own = claims.filter((claim) => claim.home === home);
        const state = this.#homes.get(home) ?? new Nonces();
        this.#homes.set(home, state);
        const taken = await state.take(own, () => this.ask(home, deadline), deadline);
        own.forEach((claim, i) => (nonces[claims.indexOf(claim)] = taken[i]!));
      }
    } catch (error) {
      settle(() => "unknown");
      throw error;
    }
    return { nonces, settle };
  }
}
