/** Everything that this package throws. */

import type { Receipt } from "./receipt.js";
import type { Signed } from "./request.js";

/** The base class of this package's errors. */
export class SumacError extends Error {
  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** An argument is invalid, so nothing was sent. */
export class InvalidInput extends SumacError {}

/** The app refused the request, for example for lack of funds. It has a receipt, and moved nothing. */
export class Refused extends SumacError {
  /** The app's name for the refusal, such as `insufficient_funds`. */
  readonly reason: string;
  /** The receipt that names the reason. */
  readonly receipt: Receipt;
  /** The receipt of every leg, if the request was a group. */
  readonly receipts: readonly Receipt[];

  constructor(receipt: Receipt, receipts: readonly Receipt[]) {
    super(`request ${receipt.seq} was refused: ${receipt.outcome.result}`);
    this.reason = receipt.outcome.result;
    this.receipt = receipt;
    this.receipts = receipts;
  }
}

/** The service answered with an error. Only the operator's word says that nothing ran. */
export class Rejected extends SumacError {
  constructor(
    readonly status: number,
    readonly code: string,
    detail: string,
  ) {
    super(`${detail} (${code})`);
  }
}

/** The request may have run, or may still run. Pass `signed` to `send`: it cannot run twice. */
export class OutcomeUnknown extends SumacError {
  constructor(
    readonly signed: Signed | readonly Signed[],
    cause: unknown,
  ) {
    super(`the outcome is unknown, so send the same request again: ${describe(cause)}`, { cause });
  }
}

/** The request never ran and never can, because the request with the receipt `by` used its nonce. */
export class Superseded extends SumacError {
  constructor(readonly by: Receipt) {
    super(`request ${by.seq} took this request's nonce, so it is safe to sign again`);
  }
}

/** An answer failed a check of a signature or a Merkle path, or is not the answer to what was asked. */
export class Unverified extends SumacError {}

/** The state folder, or the store in its place, cannot be read or written. No request of this call can run. */
export class StateError extends SumacError {}

/** The time ran out, and no request of this call can run. */
export class Timeout extends SumacError {}

export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const nested = error.cause !== undefined && !(error instanceof SumacError);
  return nested ? `${error.message}: ${describe(error.cause)}` : error.message;
}

/** Throws `Unverified` unless a condition on the operator's answer holds. */
export function insist(condition: boolean, complaint: string): asserts condition {
  if (!condition) throw new Unverified(complaint);
}

/** Runs a check of the operator's answer, in which a malformed member is the operator's fault. */
export async function checking<T>(check: () => T | Promise<T>): Promise<T> {
  try {
    return await check();
  } catch (cause) {
    if (cause instanceof SumacError && !(cause instanceof InvalidInput)) throw cause;
    throw new Unverified(`the answer is malformed: ${describe(cause)}`, { cause });
  }
}
