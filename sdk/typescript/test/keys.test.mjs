// Keys change only on purpose, and one that was miscopied is refused.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { Bank, Exchange, InvalidInput, Key, Ledger, Store } from "sumac-sdk";
import { loadKey, loadToken, trusting } from "sumac-sdk/node";

import { all, openBank, reach, services } from "./bank.mjs";

const key = await Key.fromSeed("07".repeat(32));
const owner = key.publicKey;
const miscopied = owner.replace(/[A-F]/, (capital) => capital.toLowerCase());

async function openStore() {
  const { url, secrets, ca } = services.store;
  const options = { url, token: await loadToken(`${secrets}/app.token`), fetch: await trusting(ca) };
  return [await Store.connect(options), await loadKey(`${secrets}/admin.key`)];
}

/** The operation that a client signs for a change of key. */
const rotation = async (client, signer, target) =>
  JSON.parse(await client.prepare(signer, { type: "rotate_key", owner, ...target })).operation;

for (const [App, service] of [[Ledger, services.paused], [Bank, services.payments]]) {
  test(`a ${App.name} changes a key only for an explicit target`, async () => {
    const [options, admin] = await reach(service);
    const [client, first, asset] = [await App.connect(options), await Key.generate(), randomUUID()];
    await client.createAsset(admin, { asset, owner: first.publicKey, decimals: 0 });
    await client.openAccount(first, { asset, account: "zoé", owner: first.publicKey });
    for (const target of [
      {},
      { asset },
      { asset, account: undefined },
      { asset, account: null },
      { asset, acount: "zoé" },
      { account: "zoé" },
      { issuer: true },
      { asset, issuer: false },
      { asset, account: "zoé", issuer: true },
      { asset, admin: true },
      { admin: "yes" },
    ]) {
      await assert.rejects(client.rotateKey(first, { ...target, owner }), InvalidInput);
      await assert.rejects(rotation(client, first, target), InvalidInput);
    }
    const owners = async () => [(await client.asset(asset)).owner, (await all(client.accounts(asset)))[0].owner];
    await client.rotateKey(first, { asset, account: "zoé", owner });
    assert.deepEqual(await owners(), [first.publicKey, owner]);
    await client.rotateKey(first, { asset, issuer: true, owner });
    assert.deepEqual(await owners(), [owner, owner]);
    await client.rotateKey(admin, { admin: true, owner: admin.publicKey });
  });
}

test("the exchange changes a key only for an explicit party", async () => {
  const [options, admin] = await reach(services.exchange);
  for (const party of [{}, { admin: false }, { trader: undefined }, { trader: "ann", asset: "ORE" }]) {
    await assert.rejects(Exchange.connect(options, { ...party, key: admin }), InvalidInput);
  }
  const [exchange, asset] = [await Exchange.connect(options, { admin: true, key: admin }), randomUUID()];
  for (const target of [{}, { trader: undefined }, { admin: true, asset }]) {
    await assert.rejects(rotation(exchange, admin, target), InvalidInput);
  }
  await exchange.rotateKey({ owner: admin.publicKey });
  await exchange.createAsset({ asset, owner });
  const { report } = await (await Exchange.connect(options, { asset, key })).rotateKey({ owner: admin.publicKey });
  assert.equal(report.request.operation.asset, asset);
});

test("the store changes a key only for an explicit target", async () => {
  const [[store, admin], client] = [await openStore(), randomUUID()];
  for (const target of [{}, { client: undefined }, { client, admin: true }]) {
    await assert.rejects(rotation(store, admin, target), InvalidInput);
  }
  await store.submit(admin, { type: "rotate_key", admin: true, owner: admin.publicKey });
  await store.submit(admin, { type: "register_client", client, owner: admin.publicKey });
  await store.submit(admin, { type: "rotate_key", client, owner });
  assert.equal((await store.transact(key, client, [{ op: "get", key: client }])).outcome.result, "ok");
});

test("a key is taken with its checksum or in lower case, and is sent in lower case", async () => {
  const { ledger, asset, issuer, become, copies } = await openBank();
  await become("honest");
  for (const [account, text] of Object.entries({ a: owner, b: owner.toLowerCase(), c: `0x${owner}` })) {
    await ledger.openAccount(issuer, { asset, account, owner: text });
    assert.equal((await ledger.account(asset, account)).owner, owner);
  }
  const sent = (await copies()).map((body) => JSON.parse(body)).map((each) => [each.operation.owner, each.signer]);
  assert.deepEqual(sent, Array(3).fill([owner.toLowerCase(), issuer.publicKey.toLowerCase()]));
});

test("a miscopied key is refused wherever a key is taken", async () => {
  const ledger = await Ledger.connect((await reach(services.paused))[0]);
  const bank = await Bank.connect((await reach(services.payments))[0]);
  const exchange = await Exchange.connect((await reach(services.exchange))[0], { admin: true, key });
  const [[store], asset] = [await openStore(), "EUR"];
  const common = [
    { type: "create_asset", asset, decimals: 2 },
    { type: "open_account", asset, account: "zoé" },
    { type: "rotate_key", admin: true },
  ];
  for (const [client, ...operations] of [
    [ledger, ...common],
    [bank, ...common, { type: "appoint_relay" }, { type: "link", asset, bank: "2c".repeat(32) }],
    [exchange, { type: "create_asset", asset }, { type: "register", trader: "ann" }, common[2]],
    [store, { type: "register_client", client: "ann" }, common[2]],
  ]) {
    for (const operation of operations) {
      for (const text of [miscopied, owner.toUpperCase()]) {
        await assert.rejects(client.submit(key, { ...operation, owner: text }), /InvalidInput: .*checksum/);
      }
      await assert.rejects(client.submit(key, { ...operation, owner: "00".repeat(32) }), /not a public key/);
    }
  }
  const signed = await ledger.prepare(key, { ...common[1], owner });
  for (const member of ["owner", "signer"]) {
    const altered = signed.replace(`"${member}":"${owner.toLowerCase()}"`, `"${member}":"${miscopied}"`);
    await assert.rejects(ledger.send(altered), /InvalidInput: .*checksum/);
  }
});
