// Views: decimals that are checked, and lists that are of one snapshot.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";

import { Bank, Key, Ledger, Refused, StateError, Unverified } from "sumac-sdk";

import { FUNDS, all, altering, newStateDir, openBank, pathsIn, reach, services } from "./bank.mjs";

const HISTORY = /\/homes\/.*\/receipts/;

for (const [App, service] of [[Ledger, services.paused], [Bank, services.payments]]) {
  /** A new asset with two decimals, and a way to connect as a user who has never seen it. */
  async function create() {
    const [[options, admin], asset] = [await reach(service), randomUUID()];
    const connect = (more) => App.connect({ ...options, stateDir: newStateDir(), ...more });
    const creation = { asset, owner: admin.publicKey, decimals: 2 };
    await (await connect()).createAsset(admin, creation);
    return { admin, asset, creation, connect, become: (lie) => fetch(`${options.url}/v1/_become/${lie}`) };
  }

  /** An operator that shows five decimals in its view, and makes `change` to the admin's receipts to match. */
  const lying = (change) =>
    altering(/\/asset\?|\/homes\/.*\/receipts/, (answer) => (answer.items ? change(answer) : (answer.decimals = 5)));

  test(`a ${App.name} refuses decimals that the admin did not sign`, async () => {
    const { asset, connect, become } = await create();
    await become("rescales");
    await assert.rejects((await connect()).asset(asset), /Unverified: .* has 2 decimals, and not 5/);
    await assert.rejects(all((await connect()).assets()), /Unverified: .* and not 5/);
    const rewrite = ({ items }) => items.forEach(({ request }) => (request.operation.decimals = 5));
    for (const change of [rewrite, (page) => (page.items = [])]) {
      await assert.rejects((await connect({ fetch: lying(change) })).asset(asset), Unverified);
    }
  });

  test(`a ${App.name} takes no decimals from a create_asset that was refused`, async () => {
    const { admin, asset, creation, connect } = await create();
    await assert.rejects((await connect()).createAsset(admin, { ...creation, decimals: 5 }), Refused);
    const promote = (page) => {
      page.items = page.items.filter(({ request }) => request.operation.decimals !== 2);
      for (const { outcome } of page.items) outcome.result = "ok";
    };
    await assert.rejects((await connect({ fetch: lying(promote) })).asset(asset), /no `create_asset`/);
    assert.equal((await (await connect()).asset(asset)).decimals, 2);
  });

  test(`a ${App.name} follows the admin's key from genesis, and believes no other`, async (t) => {
    const { admin, connect } = await create();
    const [client, heir, asset] = [await connect(), await Key.generate(), randomUUID()];
    await client.rotateKey(admin, { admin: true, owner: heir.publicKey });
    t.after(() => client.rotateKey(heir, { admin: true, owner: admin.publicKey }));
    await client.createAsset(heir, { asset, owner: heir.publicKey, decimals: 3 });
    assert.equal((await client.asset(asset)).decimals, 3);
    const hide = (page) => (page.items = page.items.filter(({ request }) => request.operation.type !== "rotate_key"));
    await assert.rejects((await connect({ fetch: altering(HISTORY, hide) })).asset(asset), /no `create_asset`/);
  });

  test(`a ${App.name} remembers decimals, and refuses a change or another name for the same id`, async () => {
    const { asset, connect, become } = await create();
    const stateDir = newStateDir();
    await (await connect({ stateDir })).asset(asset);
    const later = await connect({ stateDir, fetch: altering(HISTORY, (page) => (page.items = [])) });
    assert.equal((await later.asset(asset)).decimals, 2);
    await become("rescales");
    await assert.rejects(later.asset(asset), /has 2 decimals, and not 5/);
    await become("honest");

    // Two names with one id take billions of hashes to find, so the test renames what is remembered.
    const file = (await pathsIn(stateDir)).find((path) => path.includes("/assets/"));
    await writeFile(file, JSON.stringify({ ...JSON.parse(await readFile(file, "utf8")), asset: "twin" }));
    await assert.rejects(later.asset(asset), /only shares its 64-bit id with "twin"/);
    await writeFile(file, "{");
    await assert.rejects(later.asset(asset), StateError);
  });
}

test("a list is as of its first page, and a statement needs no snapshot", async () => {
  const { connect, asset, pay } = await openBank();
  const asked = [];
  const paying = async (url, init) => {
    if (!url.includes("/accounts")) return asked.push(url) && fetch(url, init);
    const response = await fetch(`${url}&limit=1`, init);
    await pay(1n);
    return response;
  };
  const ledger = await connect({ fetch: paying });
  const balances = (await all(ledger.accounts(asset))).map(({ account, balance }) => [account, balance]);
  assert.deepEqual(Object.fromEntries(balances), { zoé: FUNDS, bob: 0n });
  assert.equal((await all(ledger.statement(asset, "bob", { pageSize: 1 }))).length, 2);
  assert.deepEqual(asked.filter((url) => url.includes("as_of")), []);
});

test("the views of a snapshot agree, whatever runs later", async () => {
  const { ledger, asset, zoe, bob, pay } = await openBank();
  const { seq } = await pay(5n);
  const then = await ledger.snapshot();
  assert.deepEqual([then instanceof Ledger, then.asOf, ledger.asOf], [true, seq, undefined]);
  await then.hold(zoe, { asset, from: "zoé", to: "bob", amount: 7n });
  await ledger.retire(bob, { asset, from: "bob", amount: 2n });

  const seen = async (client) => [
    (await client.asset(asset)).supply,
    (await client.account(asset, "zoé")).held,
    (await all(client.accounts(asset))).reduce((sum, { balance }) => sum + balance, 0n),
    (await all(client.holds(asset, "zoé"))).length,
    (await all(client.statement(asset, "zoé"))).length,
  ];
  assert.deepEqual(await seen(then), [FUNDS, 0n, FUNDS, 0, 2]);
  assert.deepEqual(await seen(ledger), [FUNDS - 2n, 7n, FUNDS - 9n, 1, 3]);
});

test("a snapshot that the service has lost is an error, and never the present", async () => {
  const { ledger, asset, pay, control } = await openBank();
  const then = await ledger.snapshot();
  await pay(1n);
  await control("rotate");
  await assert.rejects(then.account(asset, "bob"), { name: "Rejected", code: "snapshot_expired" });
});
