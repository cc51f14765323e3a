// Another process that pays Bob from Zoé's account, with the default state folder and no references.
//
// Usage: payer URL SECRETS ASSET AMOUNT COUNT [stall]. It prints whether each receipt was a repeat. With `stall`,
// it prints a line once its request has run, and then waits for the answer until it is killed.

import { Ledger } from "sumac-sdk";
import { loadToken, loadWallet } from "sumac-sdk/node";

const [url, secrets, asset, amount, count, stall] = process.argv.slice(2);

async function stalling(url, init) {
  const response = await fetch(url, init);
  if (init.method === "GET") return response;
  console.log("sent");
  return new Promise(() => {});
}

const token = await loadToken(`${secrets}/app.token`);
const ledger = await Ledger.connect({ url, token, timeoutMs: 600_000, fetch: stall && stalling });
const key = await (await loadWallet(`${secrets}/wallet.seed`)).account(asset, "zoé");
const pay = async () => (await ledger.transfer(key, { asset, from: "zoé", to: "bob", amount: BigInt(amount) })).repeat;
console.log(JSON.stringify(await Promise.all(Array.from({ length: Number(count) }, pay))));
