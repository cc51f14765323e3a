// The bank and the exchange, against the services that sdk/tests has started.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { Bank, Exchange, InvalidInput, Key, OutcomeUnknown, Refused } from "sumac-sdk";

import { all, failure, reach, services } from "./bank.mjs";

test("a debit becomes a note, and a refund repays it once", async () => {
  const [options, admin] = await reach(services.payments);
  const [bank, key, asset, other] = [await Bank.connect(options), await Key.generate(), randomUUID(), "2c".repeat(32)];
  const [owner, amount] = [key.publicKey, 2n ** 64n + 1n];
  await bank.createAsset(admin, { asset, owner, decimals: 2 });
  await bank.openAccount(key, { asset, account: "zoé", owner });
  await bank.issue(key, { asset, to: "zoé", amount });
  await bank.link(key, { asset, bank: other, owner });
  await bank.raiseLimit(key, { asset, bank: other, amount: 42n });
  const [link] = await all(bank.links(asset));
  assert.deepEqual([link.headroom, link.owner], [42n, owner]);

  const { outcome } = await bank.pay(key, { asset, from: "zoé", bank: other, to: "böb", amount });
  const [open, ...more] = await all(bank.openNotes(other));
  assert.deepEqual([outcome.balance, open.hash, open.note.amount, more], [0n, outcome.note, amount, []]);
  const refund = { type: "refund", bank: other, epoch: 1, note: open.note };
  await bank.submit(key, refund);
  assert.equal((await failure(bank.submit(key, refund))).reason, "unknown_note");
  assert.equal((await bank.note(open.hash)).state, "refunded");
  assert.equal((await bank.account(asset, "zoé")).balance, amount);
  assert.equal(await bank.note("00".repeat(32)), undefined);
});

test("a bank's payment whose answer was lost is not made again", async () => {
  const [options, admin] = await reach(services.payments);
  const [bank, key, asset, other] = [await Bank.connect(options), await Key.generate(), randomUUID(), "3d".repeat(32)];
  await bank.createAsset(admin, { asset, owner: key.publicKey, decimals: 0 });
  await bank.openAccount(key, { asset, account: "zoé", owner: key.publicKey });
  await bank.issue(key, { asset, to: "zoé", amount: 100n });
  await bank.link(key, { asset, bank: other, owner: key.publicKey });
  const payment = { asset, from: "zoé", bank: other, to: "böb", amount: 7n };

  await fetch(`${options.url}/v1/_become/revokes`);
  await assert.rejects(bank.pay(key, payment), OutcomeUnknown);
  await fetch(`${options.url}/v1/_become/honest`);
  const finished = await (await Bank.connect(options)).pay(key, payment);
  const another = await bank.pay(key, payment);
  const answers = [finished, another].map(({ repeat, outcome }) => [repeat, outcome.balance]);
  assert.deepEqual(answers, [[true, 93n], [false, 86n]]);
});

test("two traders trade over dropped connections, and each sees only its own", async () => {
  const [options, key] = await reach(services.exchange);
  const admin = await Exchange.connect(options, { admin: true, key });
  const [base, quote, traders] = [`ORE ${randomUUID()}`, `€ ${randomUUID()}`, []];
  let custodian;
  for (const asset of [base, quote]) {
    const [trader, keeper, own] = [`zoé ${randomUUID()}`, await Key.generate(), await Key.generate()];
    await admin.createAsset({ asset, owner: keeper.publicKey });
    await admin.register({ trader, owner: own.publicKey });
    custodian = await Exchange.connect(options, { asset, key: keeper });
    await custodian.deposit({ trader, amount: 2n ** 70n });
    traders.push(await Exchange.connect(options, { trader, key: own }));
  }
  await admin.openMarket({ base, quote });
  assert.ok((await all(admin.markets())).some((market) => market.base === base));

  await fetch(`${options.url}/v1/_become/flaky`);
  const [[seller, buyer], price] = [traders, 2n ** 63n];
  const ask = await seller.place({ base, quote, side: "sell", quantity: 10n, price });
  const bid = await buyer.place({ base, quote, side: "buy", quantity: 4n, price: price + 1n });
  assert.deepEqual([ask.outcome.crossed, bid.outcome.crossed], [false, true]);
  const forced = await all(buyer.events({ since: bid.seq + 1, follow: false }));
  assert.deepEqual(
    forced.map(({ receipt }) => receipt.outcome),
    [
      { result: "ok", trade: { price, quantity: 4n, taker: bid.seq, maker: ask.seq } },
      { result: "ok", balance: 2n ** 70n - 4n * price },
    ],
  );
  const fill = { seq: bid.seq + 1, order: ask.seq, base, quote, side: "sell", role: "maker", price, quantity: 4n };
  assert.deepEqual(await all(seller.fills({ since: ask.seq })), [fill]);
  assert.equal((await all(seller.orders()))[0].open, 6n);
  assert.equal((await all(seller.balances())).find(({ asset }) => asset === base).escrowed, 6n);

  const before = await seller.snapshot();
  assert.equal(await seller.receipt(bid.id), undefined);
  assert.ok((await failure(buyer.cancel({ base, quote, side: "sell", order: ask.seq }))) instanceof Refused);
  assert.ok((await failure(seller.openMarket({ base: quote, quote: base }))) instanceof InvalidInput);
  assert.equal((await seller.cancel({ base, quote, side: "sell", order: ask.seq })).outcome.cancelled, 6n);
  await seller.withdraw({ asset: quote, amount: price });
  assert.equal((await seller.read({ asset: quote })).outcome.balance, 3n * price);
  assert.equal(await custodian.reserve(quote), 2n ** 70n - price);
  assert.deepEqual([(await all(before.orders())).length, (await all(seller.orders())).length], [1, 0]);
  await seller.rotateKey({ owner: key.publicKey });
  assert.equal((await failure(seller.read({ asset: quote }))).code, "bad_signature");
});
