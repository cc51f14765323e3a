/** The checks of what the operator has signed: a receipt, and a checkpoint over it. No proof is verified here. */

import {
  type Bytes,
  bytes,
  counter,
  el,
  element,
  fromHex,
  list,
  num,
  sameBytes,
  sha256,
  transcript,
} from "./encoding.js";
import { insist } from "./errors.js";
import type { Operator } from "./operator.js";
import { Tag, poseidon } from "./poseidon.js";

/** What the operator signs for a request, as the API spells it. */
export interface SignedReceipt {
  readonly version: number;
  readonly service: string;
  readonly seq: number;
  readonly id: string;
  readonly response: readonly string[];
  readonly salt: string;
  readonly leaf: string;
  readonly signature: string;
}

interface BatchStatement {
  readonly size: number;
  readonly first: number;
  readonly count: number;
  readonly receipts: string;
  readonly delta: string;
  readonly data: readonly string[];
}

interface InEpoch {
  readonly statement: { number: number; sealed_at: number; batches: number; batches_root: string; audit: string };
  readonly index: number;
  readonly batch_path: readonly string[];
  readonly log_path: readonly string[];
  readonly checkpoint: string;
}

/** A proof's part in the sum of its epoch, under protocol 2. */
export interface Share {
  /** The point with which the proof committed to its data before the epoch's challenges were drawn. */
  readonly commitment: string;
  readonly sum: string;
}

/** A proof, as the API spells it. This package verifies no part of it. */
export interface Proof {
  readonly groth16: string;
  /** Only a proof of protocol 2 has a share. */
  readonly share?: Share;
  readonly backend: string;
}

export interface InBatch {
  readonly statement: BatchStatement;
  readonly proof: Proof;
  readonly path: readonly string[];
  readonly epoch: InEpoch | null;
}

/** A batch has at most 2^16 slots. */
const MAX_TREE_DEPTH = 6;

export async function checkExecuted(operator: Operator, receipt: SignedReceipt): Promise<void> {
  const { version, service, seq, id, response, salt, signature } = receipt;
  insist(version === 1, "the receipt has an unknown version");
  insist(element(service) === operator.service, "the receipt is of another service");
  const leaf = poseidon(Tag.leaf, [BigInt(counter(seq)), ...[id, ...response, salt].map(element)]);
  insist(leaf === element(receipt.leaf), "the receipt does not open its leaf");
  const digest = await transcript("sumac/receipt", num(version), el(operator.service), num(seq), el(leaf));
  const signed = await operator.signedReceipt(seq, digest, fromHex(signature, 64));
  insist(signed, "the receipt is not signed by the operator");
}

/** The root of the receipt tree in which `path` leads from `leaf` at `slot`. */
export function receiptRoot(leaf: bigint, slot: number, path: readonly bigint[]): bigint {
  const depth = path.length / 7;
  const fits = Number.isInteger(depth) && depth >= 1 && depth <= MAX_TREE_DEPTH && slot < 8 ** depth;
  insist(fits, "the receipt's path has the wrong length");
  let node = leaf;
  for (let level = 0; level < depth; level++) {
    const children = path.slice(7 * level, 7 * level + 7);
    children.splice(Math.floor(slot / 8 ** level) % 8, 0, node);
    node = poseidon(Tag.node, children);
  }
  return node;
}

async function logLeaf(label: string, ...items: readonly Uint8Array[]): Promise<Bytes> {
  return sha256(Uint8Array.of(0), await transcript(label, ...items));
}

/** The root of the RFC 6962 tree of `size` leaves in which `path` leads from `leaf` at `index`. */
async function logRoot(leaf: Bytes, index: number, size: number, path: readonly string[]): Promise<Bytes> {
  insist(index < size && (size === 1) === (path.length === 0), "a path in the log has the wrong length");
  if (size === 1) return leaf;
  let left = 1;
  while (2 * left < size) left *= 2;
  const [below, sibling] = [path.slice(0, -1), fromHex(path.at(-1), 32)];
  return index < left
    ? sha256(Uint8Array.of(1), await logRoot(leaf, index, left, below), sibling)
    : sha256(Uint8Array.of(1), sibling, await logRoot(leaf, index - left, size - left, below));
}

/** Checks that a signed checkpoint covers the batch. */
export async function checkInEpoch(operator: Operator, batch: BatchStatement, epoch: InEpoch): Promise<void> {
  const { number, sealed_at, batches, batches_root, audit } = epoch.statement;
  const batchLeaf = await logLeaf(
    "sumac/batch",
    ...[batch.size, batch.first, batch.count].map(num),
    el(element(batch.receipts)),
    el(element(batch.delta)),
    list(batch.data.map((word) => el(element(word)))),
  );
  const batchesRoot = await logRoot(batchLeaf, counter(epoch.index), counter(batches), epoch.batch_path);
  insist(sameBytes(batchesRoot, fromHex(batches_root, 32)), "the batch is not in its epoch");

  const { size, root } = await operator.openCheckpoint(epoch.checkpoint);
  const counts = [number, sealed_at, batches].map(num);
  const epochLeaf = await logLeaf("sumac/epoch", ...counts, bytes(batchesRoot), bytes(fromHex(audit, 32)));
  const covered = size > number && sameBytes(await logRoot(epochLeaf, size - 1, size, epoch.log_path), root);
  insist(covered, "the epoch is not under its checkpoint");
}

/** Checks the way from a receipt that `checkExecuted` has passed up to a signed checkpoint. */
export async function checkUnderCheckpoint(
  operator: Operator,
  receipt: SignedReceipt,
  { statement, path }: InBatch,
  epoch: InEpoch,
): Promise<void> {
  const slot = receipt.seq - counter(statement.first);
  insist(slot >= 0 && slot < counter(statement.count), "the batch does not hold the request");
  const root = receiptRoot(element(receipt.leaf), slot, path.map(element));
  insist(root === element(statement.receipts), "the receipt is not in its batch");
  await checkInEpoch(operator, statement, epoch);
}
