/** What an app tells the client, and how a request is hashed and signed. */

import {
  MAX_COUNTER,
  bytes,
  counter,
  element,
  elementToHex,
  list,
  name,
  toJson,
  transcriptElement,
  utf8,
} from "./encoding.js";
import { InvalidInput, insist } from "./errors.js";
import type { Key } from "./keys.js";
import { Tag, poseidon } from "./poseidon.js";
import { publicKey } from "./public-key.js";

/** A signed request: the JSON text that is sent. Any of the SDKs can send what another has signed. */
export type Signed = string;

/** An operation as the app's circuit sees it. */
export interface Encoded {
  readonly home: bigint;
  readonly fields: readonly bigint[];
  readonly text: readonly string[];
}

export interface Outcome {
  /** `ok`, or the app's name for a refusal. */
  readonly result: string;
}

/** All that `Client` needs to know of an app. Implement it to use an app of your own. */
export interface App<Operation = unknown, Result extends Outcome = Outcome> {
  /** The app's name, as the charters of its services give it. */
  readonly name: string;
  /** Turns a caller's operation into the one that is signed and sent, if the two can differ. */
  toWire?(operation: Operation): Promise<Operation>;
  /** Encodes an operation for the circuit. It may have been through JSON, where a `bigint` becomes a decimal string. */
  encode(operation: Operation): Promise<Encoded>;
  /** Decodes a signed response. `reported` is the operator's own decoding, which nothing signs. */
  outcome(operation: Operation, response: readonly bigint[], reported: unknown): Result | Promise<Result>;
}

export interface Terms<Operation = unknown> {
  readonly operation: Operation;
  readonly nonce: number;
  readonly valid_until?: number | null | undefined;
  readonly reference?: string | null | undefined;
  readonly memo?: string | null | undefined;
}

export interface SignedRequest<Operation = unknown> extends Terms<Operation> {
  readonly signer: string;
  readonly signature: string;
}

/** What a request asks for. A reference stands for this, whatever the nonce and the expiry. */
export interface Content {
  readonly home: bigint;
  readonly fields: readonly bigint[];
  readonly text: bigint;
}

const MAX_MEMO_BYTES = 1024;

/** The name of the status that starts a response. */
export function statusName<Name extends string>(names: readonly Name[], response: readonly bigint[]): Name {
  const status = names[Number(response[0])];
  insist(status !== undefined, "the receipt has an unknown status");
  return status;
}

export function referenceOf({ reference }: Omit<Terms, "nonce">): string | undefined {
  return reference == null ? undefined : name(reference);
}

export async function contentOf<Operation>(
  app: App<Operation>,
  { operation, reference, memo }: Omit<Terms<Operation>, "nonce">,
): Promise<Content> {
  if (utf8(memo ?? "").length > MAX_MEMO_BYTES) throw new InvalidInput(`a memo is at most ${MAX_MEMO_BYTES} bytes`);
  const { home, fields, text } = await app.encode(operation);
  const free = [bytes(reference == null ? "" : name(reference)), bytes(memo ?? ""), list(text.map(bytes))];
  return { home, fields, text: await transcriptElement("sumac/text", ...free) };
}

export function sameContent(left: Content, right: Content): boolean {
  return left.home === right.home && left.text === right.text && left.fields.join() === right.fields.join();
}

export function requestId(service: bigint, { home, fields, text }: Content, terms: Terms): bigint {
  const counters = [terms.nonce, terms.valid_until ?? MAX_COUNTER].map((value) => BigInt(counter(value)));
  return poseidon(Tag.message, [service, home, ...counters, ...fields, text]);
}

/** A signed request, with what a client has worked out from it. */
export interface Sealed {
  readonly signed: Signed;
  readonly terms: Terms;
  readonly content: Content;
  readonly id: bigint;
  readonly signer: bigint;
}

export async function seal(service: bigint, key: Key, content: Content, terms: Terms): Promise<Sealed> {
  const [id, signer] = [requestId(service, content, terms), element(key.publicKey)];
  const signed = toJson({ ...terms, signer: elementToHex(signer), signature: await key.sign(id) });
  return { signed, terms, content, id, signer };
}

export async function unseal<Operation>(service: bigint, app: App<Operation>, signed: Signed): Promise<Sealed> {
  let terms: SignedRequest<Operation> | null;
  try {
    terms = JSON.parse(signed) as SignedRequest<Operation> | null;
  } catch (cause) {
    throw new InvalidInput("a signed request is JSON text", { cause });
  }
  if (!terms?.operation) throw new InvalidInput("a signed request has an operation");
  const content = await contentOf(app, terms);
  return { signed, terms, content, id: requestId(service, content, terms), signer: await publicKey(terms.signer) };
}
