// The package against honest services.

import assert from "node:assert/strict";
import { chmod, mkdtemp, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { inspect } from "node:util";

import { InvalidInput, Key, Ledger, Refused, Store, Unverified, Wallet, binary } from "sumac-sdk";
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

test("a file's byte-order mark is honoured", async (t) => {
  const folder = await mkdtemp(`${tmpdir()}/sumac-`);
  t.after(() => rm(folder, { recursive: true }));
  const { url, secrets, ca } = services.store;
  const [token, admin] = [await loadToken(`${secrets}/app.token`), await loadKey(`${secrets}/admin.key`)];
  const wide = (text) => Buffer.from(text, "utf16le");
  for (const encode of [(text) => Buffer.from(text), wide, (text) => wide(text).swap16()]) {
    const marked = async (path) => {
      await writeFile(`${folder}/marked`, encode(`\ufeff${await readFile(path, "utf8")}`), { mode: 0o600 });
      return `${folder}/marked`;
    };
    assert.equal(await loadToken(await marked(`${secrets}/app.token`)), token);
    assert.equal((await loadKey(await marked(`${secrets}/admin.key`))).publicKey, admin.publicKey);
    await assert.doesNotReject(Store.connect({ url, fetch: await trusting(await marked(ca)) }));
  }
});

test("a token goes over plain HTTP only to loopback, unless that is asked for", async () => {
  // Whatever host is named, this reaches the test's own daemon.
  const asked = [];
  const fetch = (url, init) => {
    asked.push(url);
    return globalThis.fetch(`${services.paused.url}/v1/${url.split("/").at(-1)}`, init);
  };
  for (const host of ["sumac.invalid", "192.0.2.1", "127.0.0.1.invalid", "localhost.invalid", "[2001:db8::1]"]) {
    const options = { url: `http://${host}:7370`, token: "secret", fetch };
    await assert.rejects(Ledger.connect(options), { name: "InvalidInput", message: /plainHttp/ });
    await assert.rejects(Ledger.connect({ ...options, plainHttp: "false" }), InvalidInput);
  }
  assert.deepEqual(asked, []);
  for (const options of [
    ...["127.8.9.10", "LOCALHOST", "[0:0:0:0:0:0:0:1]"].map((host) => ({ url: `http://${host}`, token: "secret" })),
    { url: "https://sumac.invalid", token: "secret" },
    { url: "http://sumac.invalid", token: "secret", plainHttp: true },
    { url: "http://sumac.invalid" },
  ]) {
    assert.equal((await Ledger.connect({ ...options, fetch })).service, services.paused.id);
  }
  await Ledger.connect({ url: "https://sumac.invalid/api/v1/eur/", fetch });
  assert.equal(asked.at(-1), "https://sumac.invalid/api/v1/eur/v1/upgrades");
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

test("a memo may be any text, and half a character is a clear error", async () => {
  const { ledger, asset, pay } = await openBank();
  for (const memo of ["\ufeff-5 \0\r\n\t\"\\ \u2028 e\u0301 🧾", "--help", " "]) {
    const { seq } = await pay(1n, { memo });
    assert.equal((await all(ledger.statement(asset, "bob", { since: seq })))[0].memo, memo);
    assert.equal((await all(ledger.events({ since: seq, follow: false })))[0].receipt.report.request.memo, memo);
  }
  const error = { name: "InvalidInput", message: /lone surrogate at index 1/ };
  await assert.rejects(pay(1n, { memo: "a🧾".slice(0, 2) }), error);
  await assert.rejects(ledger.account(asset, "a🧾".slice(0, 2)), error);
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
  await assert.rejects(pay(FUNDS + 1n, { reference: "too much" }), { receipt: { ...first.receipt, repeat: true } });
  await assert.rejects(ledger.receipt(first.receipt.id), Refused);
});

test("a reference runs once, and is not signed again", async () => {
  const { pay, become, copies, received } = await openBank();
  const [first, twin] = await Promise.all([pay(5n, { reference: "rent" }), pay(5n, { reference: "rent" })]);
  await become("honest");
  const later = await pay(5n, { reference: "rent" });
  assert.deepEqual([twin.id, later.id], [first.id, first.id]);
  assert.deepEqual([[first.repeat, twin.repeat].sort(), later.repeat], [[false, true], true]);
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
  let answered = 0;
  const held = new Promise((resolve) => (release = resolve));
  const slowly = async (url, init) => {
    if (/"transfer".*"nonce":0\b/.test(init.body)) await held;
    const response = await fetch(url, init);
    // Once the rest of the window has run, a client that would go past it gets a second to do so.
    if (/"transfer"/.test(init.body) && ++answered === 31) setTimeout(release, 1000);
    return response;
  };
  const { pay, become, copies, received } = await openBank(services.paused, { fetch: slowly });
  await become("honest");
  const receipts = await Promise.all(Array.from({ length: 100 }, () => pay(1n)));
  const seqOf = (nonce) => receipts.find(({ report }) => report.request.nonce === nonce).seq;
  assert.ok(seqOf(1) < seqOf(0) && seqOf(0) < seqOf(32));
  assert.deepEqual([await received(), (await copies()).length], [100n, 100]);
});

test("a wait ends at its timeout and says that proving is paused, or ends when it is aborted", async () => {
  const { ledger, pay } = await openBank();
  const receipt = await pay(1n);
  // A wait that ends before the service has answered cannot know of the pause.
  for (let timeoutMs = 500; ; timeoutMs *= 2) {
    const { name, message } = await failure(ledger.waitFinal(receipt, { timeoutMs }));
    assert.equal(name, "Timeout");
    if (/paused proving/.test(message)) break;
    assert.ok(timeoutMs < 60_000, message);
  }
  await assert.rejects(ledger.waitFinal(receipt, { signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
  const events = ledger.events({ since: receipt.seq, signal: AbortSignal.timeout(200) });
  await assert.rejects(all(events), { name: "TimeoutError" });
});

test("a receipt is claimed final only under a signed checkpoint, and is never called verified", async () => {
  const { ledger, pay, become } = await openBank(services.proving);
  const receipt = await pay(1n);
  const standings = [receipt, await ledger.waitFinal(receipt)].map(({ status, claimedFinal }) => [status, claimedFinal]);
  assert.deepEqual(standings, [["executed", false], ["executed", true]]);
  assert.equal((await ledger.waitFinal({ ...receipt, repeat: true })).repeat, true);
  const events = await all(ledger.events({ since: receipt.seq, follow: false }));
  assert.deepEqual(events.map(({ status }) => status), ["executed", "claimed_proven", "claimed_final"]);
  for (const lie of ["hurries", "misplaces"]) {
    await become(lie);
    await assert.rejects(ledger.waitFinal(receipt), Unverified);
  }
});

test("under protocol 2 an upgrade is followed, and a receipt is claimed final with its share", async () => {
  const { ledger, pay } = await openBank(services.summing);
  const { claimedFinal, report } = await ledger.waitFinal(await pay(1n));
  assert.deepEqual([claimedFinal, Object.keys(report.batch.proof.share)], [true, ["commitment", "sum"]]);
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
