// The protocol's test vectors, against the modules of the installed package.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { internal } from "./internal.mjs";

const { P, element, elementToHex, fromHex, toHex } = await internal("encoding.js");
const { permute, poseidon } = await internal("poseidon.js");
const { R, keyPoint, timesGenerator } = await internal("jubjub.js");
const { verify } = await internal("public-key.js");
const { Operator, fingerprints, serviceId, verifyEd25519 } = await internal("operator.js");
const { checkExecuted, checkInEpoch, receiptRoot } = await internal("evidence.js");
const { contentOf, seal } = await internal("request.js");
const { ledgerApp } = await internal("ledger-app.js");
const { bankApp } = await internal("bank-app.js");
const { exchangeApp } = await internal("exchange-app.js");
const { storeApps } = await internal("store.js");
const { Key, Unverified, Wallet } = await import("sumac-sdk");

const vectors = JSON.parse(readFileSync(process.env.SDK_VECTORS, "utf8"));
const upTo = (length, first) => Array.from({ length }, (_, i) => BigInt(first + i));
const flip = (hex) => hex.slice(0, -1) + (hex.endsWith("0") ? "1" : "0");

function each(section, check) {
  test(`the ${section} vectors hold`, async () => {
    assert.ok(vectors[section].length > 0);
    for (const vector of vectors[section]) await check(vector.in, vector.out);
  });
}

each("constants", (_, { generator }) => {
  assert.deepEqual(Object.values(timesGenerator(1n)), generator.map(element));
});

each("permutation", ({ width }, out) => assert.equal(permute(upTo(width, 0))[0], element(out.first_output)));

each("hash", ({ tag, length }, out) => assert.equal(poseidon(tag, upTo(length, 1)), element(out)));

each("signature", async ({ seed, message }, out) => {
  const key = await Key.fromSeed(seed);
  assert.deepEqual({ public_key: key.publicKey.toLowerCase(), signature: await key.sign(element(message)) }, out);

  const { public_key, signature } = out;
  const unreduced = signature.slice(0, 32) + elementToHex(BigInt(`0x${signature.slice(32)}`) + R);
  assert.ok(await verify(public_key, element(message), signature));
  assert.ok(!(await verify(public_key, element(message) ^ 1n, signature)));
  assert.ok(!(await verify((await Key.generate()).publicKey, element(message), signature)));
  for (const wrong of [flip(signature), unreduced]) assert.ok(!(await verify(public_key, element(message), wrong)));
});

test("a key's point is found again from its v, and a point of small order is no key", () => {
  for (const scalar of upTo(40, 1)) {
    const { u, v } = timesGenerator(scalar);
    assert.deepEqual(keyPoint(v), { u: u % 2n === 0n ? u : P - u, v });
  }
  // The first three have the orders 1, 2 and 4, and no point has the last.
  for (const v of [1n, P - 1n, 0n, 2n]) assert.equal(keyPoint(v), undefined);
});

each("wallet", async ({ seed, kind, names }, out) => {
  const key = await Wallet.fromSeed(seed)[kind](...names);
  assert.deepEqual({ public_key: key.publicKey.toLowerCase(), seed: toHex(key.exposeSeed()) }, out);
});

each("service", async ({ charter, requests }, out) => {
  const service = await serviceId(charter);
  assert.equal(service, element(out.service));
  const app = [ledgerApp, bankApp, exchangeApp, ...storeApps].find(({ name }) => name === charter.app);
  for (const [i, { seed, ...terms }] of requests.entries()) {
    const content = await contentOf(app, terms);
    const { id, signed } = await seal(service, await Key.fromSeed(seed), content, terms);
    const { signer, signature } = JSON.parse(signed);
    const fields = content.fields.slice(0, content.fields.findLastIndex(Boolean) + 1).map(elementToHex);
    const [home, text] = [content.home, content.text].map(elementToHex);
    const { response, next_link, ...expected } = out.requests[i];
    assert.deepEqual({ home, fields, text, id: elementToHex(id), signer, signature }, expected);
  }
});

each("receipt", async (_, { receipt }) => {
  const operator = await Operator.of(vectors.statements[0].in.charter);
  await checkExecuted(operator, receipt);
  const changes = ["service", "id", "salt", "leaf", "signature"].map((member) => ({ [member]: flip(receipt[member]) }));
  for (const change of [...changes, { seq: 7 }, { version: 2 }, { response: receipt.response.map(flip) }]) {
    await assert.rejects(checkExecuted(operator, { ...receipt, ...change }), Unverified);
  }
});

each("receipt_tree", ({ slot }, { path, root }) => {
  assert.equal(receiptRoot(BigInt(slot + 1), slot, path.map(element)), element(root));
});

each("statements", async ({ charter, keys, epochs }, out) => {
  const pinned = out.pins.map(({ fingerprint }) => fingerprint);
  assert.deepEqual((await fingerprints(keys)).map(toHex), pinned);
  const operator = await Operator.of(charter);
  for (const [i, { statement, first_batch_path, log_path, checkpoint }] of out.epochs.entries()) {
    const batch = epochs[i].batches[0].statement;
    const evidence = { statement, index: 0, batch_path: first_batch_path, log_path, checkpoint };
    await checkInEpoch(operator, batch, evidence);
    await assert.rejects(checkInEpoch(operator, { ...batch, count: 9 }, evidence), Unverified);
    for (const change of [
      { index: 1 },
      { log_path: log_path.map(flip) },
      { log_path: [] },
      { statement: { ...statement, sealed_at: 0 } },
      { checkpoint: out.epochs[1 - i].checkpoint },
      { checkpoint: checkpoint.replace(/\n\d\n/, "\n9\n") },
    ]) {
      await assert.rejects(checkInEpoch(operator, batch, { ...evidence, ...change }), Unverified);
    }
  }
});

each("upgrade", async ({ keys }, { checkpoint, ...rest }) => {
  const [first, upgrade] = [await Operator.of(vectors.statements[0].in.charter), { ...rest, keys }];
  assert.equal((await (await first.after([upgrade])).openCheckpoint(checkpoint)).size, 3);
  await assert.rejects(first.after([{ ...upgrade, position: 3 }]), Unverified);
});

test("a key that has been replaced counts only for what came before", async () => {
  const upgrade = { ...vectors.upgrade.find(({ out }) => out.operator).out, keys: null };
  const operator = await (await Operator.of(vectors.statements[0].in.charter)).after([upgrade]);
  const [before, after] = vectors.statements[0].out.epochs;
  await operator.openCheckpoint(before.checkpoint);
  await assert.rejects((await operator.after([])).openCheckpoint(after.checkpoint), Unverified);

  const { receipt } = vectors.receipt[0].out;
  await checkExecuted(operator, receipt);
  operator.former[0].lastRequest = receipt.seq - 1;
  await assert.rejects(checkExecuted(operator, receipt), Unverified);
});

test("an Ed25519 key of small order signs nothing", async () => {
  // With the identity as the key, R = B and s = 1 satisfy the equation for every message.
  const identity = fromHex("01".padEnd(64, "0"), 32);
  const signature = fromHex("58".padEnd(64, "6") + "01".padEnd(64, "0"), 64);
  assert.equal(await verifyEd25519(identity, new Uint8Array(32), signature), false);
});
