// The package against honest services.

import assert from "node:assert/strict";
import { chmod, mkdtemp, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { inspect } from "node:util";

import { InvalidInput, Key, Ledger, Refused, Store, Timeout, Unverified, Wallet, binary } from "sumac-sdk";
import { loadKey, loadToken, loadWallet, save, trusting } from "sumac-sdk/node";

import { FUNDS, all, failure, openBank, services } from "./bank.mjs";

test("a secret is saved privately and never shown", async (t) => {
  const folder = await mkdtemp(`${tmpdir()}/sumac-`);
  t.after(() => rm(folder, { recursive: true }));
  for (const [secret, load] of [[await Key.generate(), loadKey], [Wallet.generate(), loadWallet]]) {
    const path = `${folder}/${load.name}`;
    await save(secret, path);
    assert.equal((await stat(path)).mode & 0o777, 0o600);
    assert.deepEqual((await load(path)).exposeSeed(), secret.exposeSeed());
    assert.deepEqual(Object.keys(JSON.parse(JSON.stringify(secret))), secret.publicKey ? ["publicKey"] : []);
    assert.doesNotMatch(inspect(secret, { showHidden: true }), /seed|scalar/);
    await assert.rejects(save(secret, path), { code: "EEXIST" });
    await chmod(path, 0o644);
    await assert.rejects(load(path), /chmod 600/);
  }
});

test("another service or app is refused at connection", async () => {
  await assert.rejects(Ledger.connect({ url: services.paused.url, service: services.proving.id }), Unverified);
  await assert.rejects(Store.connect({ url: services.paused.url }), InvalidInput);
});

test("a large payment between names in any normal form is exact", async () => {
  const { ledger, asset, zoe, bob } = await openBank();
  const [amount, words] = [2n ** 64n + 1n, { reference: "loyer n°3", memo: "家賃" }];
  const receipt = await ledger.transfer(zoe, { asset, from: "zoe\u0301", to: "bob", amount }, words);
  assert.deepEqual(receipt.outcome, { result: "ok", balance: FUNDS - amount });
  assert.deepEqual(await ledger.receipt(receipt.id), receipt);
  assert.equal((await ledger.read(bob, { asset, account: "bob" })).outcome.balance, amount);

  await ledger.retire(bob, { asset, from: "bob", amount: 1n });
  assert.equal((await ledger.asset(asset)).supply, FUNDS - 1n);
  assert.ok((await all(ledger.assets())).some((each) => each.asset === asset));
  const balances = (await all(ledger.accounts(asset))).map(({ account, balance }) => [account, balance]);
  assert.deepEqual(Object.fromEntries(balances), { zoé: FUNDS - amount, bob: 2n ** 64n });
  const [newest, oldest] = await all(ledger.statement(asset, "zoé", { order: "newest", pageSize: 1 }));
  assert.deepEqual(newest, { ...newest, ...words, amount });
  assert.deepEqual([oldest.operation, oldest.balance], ["issue", FUNDS]);
});

test("bad input is never sent", async () => {
  const { ledger, asset, bob, pay, become, copies } = await openBank();
  await become("honest");
  for (const amount of [1, 1.5, "1.0", -1n, 2n ** 128n, undefined]) await assert.rejects(pay(amount), InvalidInput);
  for (const options of [{ reference: "" }, { reference: "\ud800" }, { memo: "é".repeat(513) }, { validUntil: -1 }]) {
    await assert.rejects(pay(1n, options), InvalidInput);
  }
  await assert.rejects(ledger.capture(bob, { asset, hold: 1, from: "zoé", to: "bob", amount: NaN }), InvalidInput);
  await assert.rejects(ledger.group([]), InvalidInput);
  assert.deepEqual(await copies(), []);
});

test("a refusal throws every time, and keeps its receipt", async () => {
  const { ledger, pay } = await openBank();
  const first = await failure(pay(FUNDS + 1n, { reference: "too much" }));
  assert.ok(first instanceof Refused);
  assert.deepEqual([first.reason, first.receipt.outcome.balance], ["insufficient_funds", FUNDS]);
  await assert.rejects(pay(FUNDS + 1n, { reference: "too much" }), { receipt: first.receipt });
  await assert.rejects(ledger.receipt(first.receipt.id), Refused);
});

test("a reference runs once, and is not signed again", async () => {
  const { pay, become, copies, received } = await openBank();
  const [first, twin] = await Promise.all([pay(5n, { reference: "rent" }), pay(5n, { reference: "rent" })]);
  await become("honest");
  assert.deepEqual([twin, await pay(5n, { reference: "rent" })], [first, first]);
  await assert.rejects(pay(6n, { reference: "rent" }), { code: "reference_conflict" });
  assert.deepEqual([await received(), await copies()], [5n, []]);
});

test("a key that was rotated away is rejected, and its nonce goes to the next request", async () => {
  const { ledger, asset, zoe, pay, transfer } = await openBank();
  const key = await Key.generate();
  await ledger.rotateKey(zoe, { asset, account: "zoé", owner: key.publicKey });
  await assert.rejects(pay(1n), { name: "Rejected", code: "bad_signature" });
  assert.equal((await ledger.submit(key, transfer(1n))).report.request.nonce, 1);
});

test("a group runs whole, or names the leg that was refused", async () => {
  const { ledger, zoe, bob, transfer, received } = await openBank();
  const [first, second] = await ledger.group([[zoe, transfer(7n)], [zoe, transfer(1n)]]);
  assert.equal(second.seq, first.seq + 1);
  const back = { ...transfer(19n), from: "bob", to: "zoé" };
  const { reason, receipts } = await failure(ledger.group([[zoe, transfer(10n)], [bob, back]]));
  assert.deepEqual([receipts[0].outcome.result, reason, await received()], ["group_failed", "insufficient_funds", 8n]);
});

test("holds are captured, voided and released", async () => {
  const { ledger, asset, zoe, bob } = await openBank();
  const parties = { asset, from: "zoé", to: "bob" };
  const hold = async (more) => (await ledger.hold(zoe, { ...parties, amount: 100n, ...more })).seq;
  const [whole, voided] = [await hold(), await hold()];
  const brief = await hold({ expires_after: voided + 1 });
  assert.equal((await ledger.account(asset, "zoé")).held, 300n);
  const open = await all(ledger.holds(asset, "bob", { role: "payee" }));
  assert.deepEqual(open.map((each) => each.hold), [whole, voided, brief]);
  await ledger.capture(bob, { ...parties, hold: whole });
  await ledger.void(bob, { ...parties, hold: voided });
  assert.equal((await ledger.release(zoe, { ...parties, hold: brief })).outcome.balance, FUNDS - 100n);
});

test("more promises than the window has nonces each sign once, even if the first is slow", async () => {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  const slowly = async (url, init) => {
    if (/"transfer".*"nonce":0\b/.test(init.body)) await held;
    if (/"transfer".*"nonce":31\b/.test(init.body)) setTimeout(release, 1000);
    return fetch(url, init);
  };
  const { pay, become, copies, received } = await openBank(services.paused, { fetch: slowly, timeoutMs: 120_000 });
  await become("honest");
  const receipts = await Promise.all(Array.from({ length: 100 }, () => pay(1n)));
  const seqOf = (nonce) => receipts.find(({ report }) => report.request.nonce === nonce).seq;
  assert.ok(seqOf(1) < seqOf(0) && seqOf(0) < seqOf(32));
  assert.deepEqual([await received(), (await copies()).length], [100n, 100]);
});

test("a wait ends at its timeout, or when it is aborted", async () => {
  const { ledger, pay } = await openBank();
  const receipt = await pay(1n);
  await assert.rejects(ledger.waitFinal(receipt, { timeoutMs: 200 }), Timeout);
  await assert.rejects(ledger.waitFinal(receipt, { signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
  const events = ledger.events({ since: receipt.seq, signal: AbortSignal.timeout(200) });
  await assert.rejects(all(events), { name: "TimeoutError" });
});

test("a receipt becomes final only on evidence", async () => {
  const { ledger, pay, become } = await openBank(services.proving);
  const receipt = await pay(1n);
  assert.deepEqual([receipt.status, (await ledger.waitFinal(receipt)).status], ["executed", "final"]);
  for (const lie of ["hurries", "misplaces"]) {
    await become(lie);
    await assert.rejects(ledger.waitFinal(receipt), Unverified);
  }
});

test("the store is reached through a private CA, and its values are checked", async () => {
  const { url, secrets, ca } = services.store;
  await assert.rejects(Store.connect({ url }), Unverified);
  const [token, secure] = [await loadToken(`${secrets}/app.token`), await trusting(ca)];
  const [store, key] = [await Store.connect({ url, token, fetch: secure }), await Key.generate()];
  const admin = await loadKey(`${secrets}/admin.key`);
  await store.submit(admin, { type: "register_client", client: "ts", owner: key.publicKey });

  const value = Uint8Array.from({ length: 256 }, (_, i) => i);
  const { seq } = await store.transact(key, "ts", [{ op: "insert", key: "clé ts", value: binary(value) }]);
  const read = await store.transact(key, "ts", [{ op: "get", key: "clé ts" }]);
  assert.deepEqual(read.outcome.items, [{ key: "clé ts", version: seq, value }]);
  await assert.rejects(store.transact(key, "ts", [{ op: "delete", key: "clé ts", if_version: 0 }]), Refused);

  const lying = async (...call) => new Response((await (await secure(...call)).text()).replace('"AAEC', '"BAEC'));
  await assert.rejects((await Store.connect({ url, token, fetch: lying })).receipt(read.id), /not the one/);
});
