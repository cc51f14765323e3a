// The package against a bad network and a lying operator.

import assert from "node:assert/strict";
import { test } from "node:test";

import { OutcomeUnknown, Refused, Rejected, Superseded, Unverified } from "sumac-sdk";

import { FUNDS, all, failure, openBank, services } from "./bank.mjs";

test("dropped connections are retried with the same bytes", async () => {
  const { pay, become, control, copies, received } = await openBank();
  await become("flaky");
  assert.equal((await pay(5n)).repeat, false);
  assert.deepEqual([(await control("seen")).length, (await copies()).length, await received()], [4, 1, 5n]);
});

test("a busy service is asked again no sooner than it says", async () => {
  const { pay, become, control, copies, received } = await openBank();
  await become("busy");
  await pay(5n);
  const [, [toldToWait], [cameBack]] = await control("seen");
  assert.ok(cameBack - toldToWait >= 1);
  assert.deepEqual([(await copies()).length, await received()], [1, 5n]);
});

for (const fault of ["deaf", "mute", "revokes", "forges", "replays"]) {
  test(`the outcome is unknown until the same bytes are sent: ${fault}`, async () => {
    const { ledger, pay, become, copies, received } = await openBank();
    await become(fault);
    const unknown = await failure(pay(5n));
    assert.ok(unknown instanceof OutcomeUnknown, unknown);
    assert.deepEqual(await copies(), [unknown.signed]);
    await become("honest");
    const [first, again] = [await ledger.send(unknown.signed), await ledger.send(unknown.signed)];
    assert.deepEqual([again.id, first.repeat, again.repeat], [first.id, fault !== "deaf" && fault !== "replays", true]);
    assert.equal(await received(), 5n);
  });
}

test("a call to a silent service ends at its timeout", async () => {
  const { ledger, zoe, transfer, become } = await openBank();
  const signed = await ledger.prepare(zoe, transfer(5n));
  await become("hangs");
  const unknown = await failure(ledger.send(signed, { timeoutMs: 500 }));
  assert.ok(unknown instanceof OutcomeUnknown, unknown);
  assert.deepEqual([unknown.signed, unknown.cause.name], [signed, "Timeout"]);
});

test("a refusal cannot be passed off as success", async () => {
  const { pay, become } = await openBank();
  await become("flatters");
  await assert.rejects(pay(FUNDS + 1n), Refused);
});

for (const [lie, error] of [
  ["collects", /^Rejected: .*nonce_used/],
  ["collects_after_running", /^OutcomeUnknown: .*this very one/],
  ["collects_with_another_receipt", /^OutcomeUnknown: .*another nonce/],
]) {
  test(`an operator that says the nonce is used gets no second copy: ${lie}`, async () => {
    const { pay, become, copies } = await openBank();
    await pay(1n);
    await become(lie);
    await assert.rejects(pay(5n, { reference: "rent" }), error);
    assert.equal((await copies()).length, 1);
  });
}

test("asking again under the reference signs the same bytes", async () => {
  const { pay, become, control, copies } = await openBank();
  await become("collects");
  await assert.rejects(pay(5n, { reference: "rent" }), Rejected);
  await assert.rejects(pay(5n, { reference: "rent" }), Rejected);
  assert.deepEqual([(await control("seen")).length, (await copies()).length], [2, 1]);
});

test("a caller that trusts the operator signs again on its word", async () => {
  const { pay, become, copies } = await openBank(services.paused, { trustOperator: true });
  await become("collects");
  await pay(5n);
  assert.equal((await copies()).length, 2);
});

test("a leg is signed again on the receipt of the request that took its nonce, and the other is not", async () => {
  const { connect, zoe, pay, transfer, become, copies, received } = await openBank();
  await pay(1n);
  await become("stale");
  await (await connect()).group([[zoe, transfer(5n)], [zoe, transfer(5n)]]);
  const nonces = (await copies()).map((body) => JSON.parse(body).requests.map(({ nonce }) => nonce));
  assert.deepEqual([nonces, await received()], [[[0, 1], [2, 1]], 11n]);
});

test("a request in doubt is settled by a receipt, however many follow it", async () => {
  const { ledger, pay, become, received } = await openBank();
  await become("deaf");
  const { signed } = await failure(pay(1000n));
  await become("honest");
  await Promise.all(Array.from({ length: 70 }, () => pay(1n)));
  await assert.rejects(ledger.send(signed), Superseded);
  assert.deepEqual([await ledger.lookUp(signed), await received()], [undefined, 70n]);
});

test("a forged request cannot choose the nonce of a later one", async () => {
  const { ledger, zoe, pay, transfer } = await openBank();
  const signed = await ledger.prepare(zoe, transfer(1n), { reference: "deal" });
  const forged = JSON.stringify({ ...JSON.parse(signed), nonce: 2 ** 48 - 2 });
  await assert.rejects(ledger.send(forged), { code: "bad_signature" });
  const receipts = [await pay(1n), await pay(1n, { reference: "deal" })];
  assert.deepEqual(receipts.map(({ report }) => report.request.nonce), [1, 0]);
});

test("a client follows the operator to a new key", async () => {
  const { ledger, pay, control } = await openBank();
  const before = await pay(1n);
  await control("rotate");
  assert.equal((await pay(1n)).seq, before.seq + 1);
  assert.equal((await ledger.receipt(before.id)).seq, before.seq);
});

test("events come once each across breaks, and a forged one stops them", async () => {
  const { ledger, pay, become } = await openBank();
  const receipts = [];
  while (receipts.length < 7) receipts.push(await pay(1n));
  const since = receipts[0].seq;
  await become("flaky");
  const events = await all(ledger.events({ since, follow: false }));
  assert.deepEqual(events.map(({ receipt }) => receipt), receipts);
  await become("clips");
  assert.deepEqual(await all(ledger.events({ since, follow: false })), events);
  const resumed = [];
  for await (const event of ledger.events({ after: events[2].cursor })) if (resumed.push(event) === 4) break;
  assert.deepEqual(resumed, events.slice(3));
  await become("forges");
  await assert.rejects(all(ledger.events({ since })), Unverified);
});
