/** Running a request exactly once: choosing its nonce, keeping it in the outbox, and sending it. */

import { type Deadline, pauseAfter } from "./deadline.js";
import { deliver, earlier } from "./delivery.js";
import { counter, element, name, toJson } from "./encoding.js";
import { InvalidInput, OutcomeUnknown } from "./errors.js";
import { Key, randomHex } from "./keys.js";
import { findRival, formerKeyFile, nextNonce } from "./nonce-evidence.js";
import { type Claim, Homes, type Lease } from "./nonces.js";
import { type Binding, bind, filingKey, recall } from "./outbox/bindings.js";
import { Envelope } from "./outbox/envelope.js";
import type { Receipt } from "./receipt.js";
import type { Content, Outcome, Sealed, Signed, Terms } from "./request.js";
import { contentOf, referenceOf, seal, unseal } from "./request.js";
import type { Service } from "./service.js";

/** The name that drafts are first made with, to find out what they ask, if their user gave none. */
export const UNNAMED = "auto";

/** The most times that one call signs a request, each time on the evidence of a new rival. */
const MAX_SIGNINGS = 24;

/** A request that is yet to be signed. */
export interface Draft<Operation> {
  readonly key: Key;
  readonly operation: Operation;
  readonly reference: string;
  readonly memo?: string | undefined;
  readonly validUntil?: number | undefined;
}

/** Makes one request, or the legs of one group, under a name. The same name has to give the same drafts. */
export type Drafting<Operation> = (name: string) => readonly Draft<Operation>[] | Promise<readonly Draft<Operation>[]>;

/** A draft that has no fault, and what the outbox says of its reference. */
interface Unsigned {
  readonly key: Key;
  readonly reference: string;
  readonly terms: Omit<Terms, "nonce">;
  readonly content: Content;
  readonly filingKey: string;
  binding?: Binding | undefined;
  /** Whether a rival has taken the nonce in `binding`. */
  isLost: boolean;
}

/** A copy through JSON, so that what is sent is what was hashed, whatever the caller does to its object. */
export function frozen<Operation>(operation: Operation): Operation {
  if (operation === undefined || operation === null) throw new InvalidInput("a request has an operation");
  return JSON.parse(toJson(operation)) as Operation;
}

function claimOf({ key, content, binding, isLost }: Unsigned): Claim {
  const claim = { home: content.home, signer: element(key.publicKey) };
  if (!binding) return claim;
  return isLost ? { ...claim, above: binding.nonce } : { ...claim, bound: binding.nonce };
}

export class Sender<Operation, Result extends Outcome> {
  readonly #homes = new Homes((claim, known, deadline) => nextNonce(this.service, claim, known, deadline));

  constructor(private readonly service: Service<Operation, Result>) {}

  /**
   * Runs what `make` makes of a name, unless that has run. The name is `given`, or else the outbox chooses it, so
   * that two alike both run. But if an earlier call that asked the same got no receipt, this call finishes that one.
   */
  async run(
    given: string | undefined,
    make: Drafting<Operation>,
    deadline: Deadline,
  ): Promise<Receipt<Operation, Result>[]> {
    const { state } = this.service;
    const hash = async (chosen: string) => Promise.all((await make(chosen)).map((draft) => this.#hash(draft)));
    const asked = await hash(given ?? UNNAMED);
    const [chosen, envelope] =
      given === undefined
        ? await Envelope.forIntent(state, asked.map(({ content }) => content))
        : [given, await Envelope.of(state, asked[0]!.content.home, asked[0]!.reference)];
    try {
      const legs = given === undefined ? await hash(chosen) : asked;
      for (const leg of legs) leg.binding = await recall(state, leg.filingKey);
      const mayHaveRun = given !== undefined || legs[0]!.binding !== undefined;
      const old = mayHaveRun ? await earlier(this.service, legs, deadline) : undefined;
      const receipts = old ?? (await this.#signAndSend(legs, envelope, deadline));
      await envelope.close();
      return receipts;
    } finally {
      await envelope.release();
    }
  }

  /** Signs a request and does not send it. Under the same reference it gets the same nonce again. */
  async prepare(
    given: string | undefined,
    make: (name: string) => Draft<Operation>,
    deadline: Deadline,
  ): Promise<Signed> {
    const leg = await this.#hash(make(given ?? `auto-${randomHex(16)}`));
    leg.binding = await recall(this.service.state, leg.filingKey);
    for (let mayHaveRival = leg.binding !== undefined; ; mayHaveRival = false) {
      const { sealed, lease } = await this.#sign([leg], deadline);
      try {
        leg.isLost = mayHaveRival && typeof (await findRival(this.service, sealed, [], deadline)) === "object";
      } finally {
        lease.settle(() => (leg.isLost ? "lost" : "kept"));
      }
      if (!leg.isLost) return sealed[0]!.signed;
    }
  }

  /** Sends a signed request, or the legs of a group, and never signs. */
  async send(signed: Signed | readonly Signed[], deadline: Deadline): Promise<Receipt<Operation, Result>[]> {
    const { app, id } = this.service;
    const legs = await Promise.all([signed].flat().map((leg) => unseal(id, app, leg)));
    if (legs.length === 0) throw new InvalidInput("there is nothing to send");
    const claims = legs.map(({ content, signer, terms }) => ({ home: content.home, signer, signed: terms.nonce }));
    const lease = await this.#homes.lease(claims, deadline).catch((cause: unknown) => {
      throw new OutcomeUnknown(signed, cause);
    });
    const delivery = await deliver(this.service, legs, deadline);
    // The caller still has these bytes, so their nonces are not handed straight on.
    lease.settle((leg) => (delivery.fate(leg) === "unused" ? "unknown" : delivery.fate(leg)));
    if ("error" in delivery) throw delivery.error;
    await this.acknowledge(legs[0]!.content.home, delivery.receipts[0]!);
    return delivery.receipts;
  }

  /** Takes a request out of the outbox, because its user has asked for its receipt and got it. */
  async acknowledge(home: bigint, { report }: Receipt): Promise<void> {
    const reference = referenceOf(report.request);
    if (reference !== undefined) await (await Envelope.of(this.service.state, home, reference)).close();
  }

  /** Finds any fault of a draft before it takes a nonce. */
  async #hash(draft: Draft<Operation>): Promise<Unsigned> {
    const { key, memo, validUntil } = draft;
    const { app } = this.service;
    if (!(key instanceof Key)) throw new InvalidInput("a request is signed with a Key");
    const operation = app.toWire ? await app.toWire(draft.operation) : draft.operation;
    const reference = name(draft.reference);
    const expiry = validUntil === undefined ? undefined : counter(validUntil);
    const terms = { operation, reference, memo, valid_until: expiry };
    const content = await contentOf(app, terms);
    const { reader = content.home } = this.service;
    if (reader !== content.home) throw new InvalidInput("this operation is for another party to sign");
    return { key, reference, terms, content, filingKey: await filingKey(content.home, reference), isLost: false };
  }

  async #signAndSend(
    legs: readonly Unsigned[],
    envelope: Envelope,
    deadline: Deadline,
  ): Promise<Receipt<Operation, Result>[]> {
    // A request that replaces its key may become the rival of one that the new key signed too early.
    const { key, terms } = legs[0]!;
    if ((terms.operation as { type?: unknown }).type === "rotate_key") {
      const replaced = key.publicKey.toLowerCase();
      await this.service.state.write(formerKeyFile(element(replaced)), `${JSON.stringify(replaced)}\n`);
    }
    for (let signings = 1; ; signings++) {
      const { sealed, lease } = await this.#sign(legs, deadline);
      await envelope.add(sealed.map(({ signed }) => signed)).catch((error: unknown) => {
        lease.settle(() => "unknown");
        throw error;
      });
      const delivery = await deliver(this.service, sealed, deadline, envelope);
      lease.settle(delivery.fate);
      if ("receipts" in delivery) return delivery.receipts;
      legs.forEach((leg, i) => (leg.isLost = delivery.fate(i) === "lost"));
      if (signings === MAX_SIGNINGS || !legs.some(({ isLost }) => isLost)) throw delivery.error;
      // Without a pause, several processes would keep choosing the same nonce.
      await deadline.pause(pauseAfter(signings - 1), "other signers keep taking the nonce");
    }
  }

  /** Signs the legs, once the outbox has bound each reference to its nonce. The caller settles the lease. */
  async #sign(legs: readonly Unsigned[], deadline: Deadline): Promise<{ sealed: Sealed[]; lease: Lease }> {
    const { id, state } = this.service;
    for (;;) {
      const lease = await this.#homes.lease(legs.map(claimOf), deadline);
      const { nonces } = lease;
      try {
        for (const [i, leg] of legs.entries()) {
          if (!leg.binding || leg.isLost) leg.binding = await bind(state, leg.filingKey, nonces[i]!, leg.binding);
          leg.isLost = false;
        }
        if (legs.every(({ binding }, i) => binding!.nonce === nonces[i])) {
          const sealed = legs.map((leg, i) => seal(id, leg.key, leg.content, { ...leg.terms, nonce: nonces[i]! }));
          return { sealed: await Promise.all(sealed), lease };
        }
      } catch (error) {
        lease.settle(() => "unknown");
        throw error;
      }
      // Another call has bound one of the references first, so its nonce counts.
      lease.settle((i) => (legs[i]!.binding!.nonce === nonces[i] ? "unknown" : "unused"));
    }
  }
}
