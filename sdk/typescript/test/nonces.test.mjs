// What a client believes about nonces: rivals, and the next nonce.

import assert from "node:assert/strict";
import { readFile, readdir } from "node:fs/promises";
import { test } from "node:test";

import { Key, OutcomeUnknown, Superseded, Unverified } from "sumac-sdk";

import { altering, failure, newStateDir, openBank, services } from "./bank.mjs";
import { internal } from "./internal.mjs";

const { Deadline } = await internal("deadline.js");
const { ledgerApp } = await internal("ledger-app.js");
const { contentOf, seal } = await internal("request.js");

const nonces = (bodies) => bodies.map((body) => JSON.parse(body).nonce);

async function signedWith(nonce, key, operation) {
  const terms = { operation, nonce };
  return (await seal(BigInt(`0x${services.paused.id}`), key, await contentOf(ledgerApp, terms), terms)).signed;
}

test("a rival's receipt is kept, without what the operator has added to spoil it", async () => {
  const { connect, zoe, pay, transfer, become, copies } = await openBank();
  const [rival, stateDir] = [await pay(1n), newStateDir()];
  const fetch = altering(/nonce=/, (report) => (report.request.extra = report.receipt.extra = 1));
  await become("stale");
  await (await connect({ stateDir, fetch })).submit(zoe, transfer(5n));
  const kept = await readFile(`${stateDir}/${services.paused.id}/rivals/${rival.id}.json`, "utf8");
  assert.deepEqual([JSON.parse(kept), nonces(await copies())], [rival.report, [0, 1]]);
});

for (const [lie, change, complaint] of [
  ["another key", () => {}, /this key did not sign it/],
  ["another key, with this key's name", (request, key) => (request.signer = key.publicKey), /not signed by the key/],
  ["nobody", (request) => (request.signer = request.signature = null), /not signed by the key/],
]) {
  test(`a rival that is signed by ${lie} gets no second copy`, async () => {
    const { connect, ledger, asset, zoe, transfer, become, copies } = await openBank();
    const key = await Key.generate();
    await ledger.rotateKey(zoe, { asset, account: "zoé", owner: key.publicKey });
    // This client is on another machine, so it does not know that the old key was its user's.
    const fetch = altering(/nonce=/, ({ request }) => change(request, key));
    const client = await connect({ fetch, stateDir: newStateDir() });
    await become("stale");
    for (const _ of [1, 2]) await assert.rejects(client.submit(key, transfer(5n)), complaint);
    assert.deepEqual(nonces(await copies()), [0]);
  });
}

test("a rival that is signed by a key which this user has replaced counts", async () => {
  const { connect, ledger, asset, zoe, transfer, become, copies } = await openBank();
  const key = await Key.generate();
  await ledger.rotateKey(zoe, { asset, account: "zoé", owner: key.publicKey });
  const client = await connect();
  await become("stale");
  await client.submit(key, transfer(5n));
  assert.deepEqual(nonces(await copies()), [0, 1]);
});

test("a payment in doubt is signed again with a new key if the old one has used its nonce", async () => {
  const { connect, ledger, asset, zoe, pay, transfer, become, received } = await openBank();
  const key = await Key.generate();
  await become("collects");
  await assert.rejects(pay(5n), { code: "nonce_used", message: /may have run/ });
  await become("honest");
  await (await connect()).rotateKey(zoe, { asset, account: "zoé", owner: key.publicKey });
  assert.deepEqual([(await ledger.submit(key, transfer(5n))).report.request.nonce, await received()], [1, 5n]);
});

test("every receipt needs its request's own signature", async () => {
  const { connect, zoe, pay, transfer } = await openBank();
  const { id, report } = await pay(1n);
  const spoil = ({ request }) => (request.signature = request.signature.replace(/^./, (c) => (c === "0" ? "1" : "0")));
  const client = await connect({ fetch: altering(/\/re(ceipts|quests)/, spoil) });
  await assert.rejects(client.receipt(id), Unverified);
  await assert.rejects(client.submit(zoe, transfer(1n), { reference: report.request.reference }), Unverified);
  await assert.rejects(client.submit(zoe, transfer(1n)), OutcomeUnknown);
});

test("a call that keeps losing its nonce signs 24 times, each higher and on a new rival", async (t) => {
  t.mock.method(Deadline.prototype, "pause", async () => {});
  const { connect, zoe, pay, transfer, received } = await openBank();
  const [sent, stateDir] = [[], newStateDir()];
  const overtaken = async (url, init) => {
    if (init.body && sent.push(init.body)) await pay(1n);
    return fetch(url, init);
  };
  const client = await connect({ stateDir, fetch: overtaken });
  await assert.rejects(client.submit(zoe, transfer(1000n)), Superseded);
  assert.deepEqual(nonces(sent), Array.from({ length: 24 }, (_, i) => i));
  assert.deepEqual([(await readdir(`${stateDir}/${services.paused.id}/rivals`)).length, await received()], [24, 24n]);
});

test("a request is not signed again with a lower nonce, even if one is free", async () => {
  const { connect, ledger, zoe, bob, transfer } = await openBank();
  const [prepared, other] = [await ledger.prepare(zoe, transfer(1n)), await connect()];
  await ledger.prepare(zoe, transfer(2n));
  await ledger.prepare(zoe, transfer(5n), { reference: "rent" });
  await other.send(await signedWith(2, zoe, transfer(1n)));
  await assert.rejects(ledger.submit(bob, transfer(1n), { reference: JSON.parse(prepared).reference }), /bad_signature/);
  assert.equal((await ledger.submit(zoe, transfer(5n), { reference: "rent" })).report.request.nonce, 3);
});

test("an absurd next nonce is not believed, and nothing is signed", async () => {
  const { pay, become, copies } = await openBank();
  await become("inflates");
  const error = await failure(pay(5n));
  assert.deepEqual([error.name, /next nonce/.test(error.message), await copies()], ["Unverified", true, []]);
  await become("honest");
  assert.equal((await pay(5n)).report.request.nonce, 0);
});

test("a jump needs a receipt for the nonce before it, and a huge one a receipt of the same key", async () => {
  const { connect, ledger, asset, zoe, transfer } = await openBank();
  const key = await Key.generate();
  const nonceOf = async (signer) => JSON.parse(await (await connect()).prepare(signer, transfer(1n))).nonce;
  const rotation = (to) => ({ type: "rotate_key", asset, account: "zoé", owner: to.publicKey });

  await ledger.send(await signedWith(1000, zoe, rotation(key)));
  assert.equal(await nonceOf(key), 1001);
  await ledger.send(await signedWith(2 ** 45, key, transfer(1n)));
  assert.equal(await nonceOf(key), 2 ** 45 + 1);
  await assert.rejects(nonceOf(zoe), Unverified);
});
