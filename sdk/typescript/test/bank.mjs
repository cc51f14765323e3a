// The services that sdk/tests has started. sdk/tests/proxy.py has the behaviours.

import { randomUUID } from "node:crypto";
import { readdir } from "node:fs/promises";

import { Ledger } from "sumac-sdk";
import { loadKey, loadToken, loadWallet } from "sumac-sdk/node";

export const services = JSON.parse(process.env.SDK_SERVICES);
export const FUNDS = 2n ** 70n;
/** It is reached only by a call that hangs. */
export const PATIENCE_MS = 600_000;

/** A new asset, in which Zoé has 2^70 and Bob nothing, and a client that goes by the proxy. */
export async function openBank({ proxy, secrets, id } = services.paused, options = {}) {
  const [url, asset] = [`${proxy}/${randomUUID()}`, `€ ${randomUUID()}`];
  const token = await loadToken(`${secrets}/app.token`);
  const connect = (more) => Ledger.connect({ url, token, service: id, timeoutMs: PATIENCE_MS, ...options, ...more });
  const ledger = await connect();
  const wallet = await loadWallet(`${secrets}/wallet.seed`);
  const issuer = await wallet.asset(asset);
  const [zoe, bob] = [await wallet.account(asset, "zoé"), await wallet.account(asset, "bob")];

  await ledger.createAsset(await loadKey(`${secrets}/admin.key`), { asset, owner: issuer.publicKey, decimals: 2 });
  await ledger.openAccount(issuer, { asset, account: "zoé", owner: zoe.publicKey });
  await ledger.openAccount(issuer, { asset, account: "bob", owner: bob.publicKey });
  await ledger.issue(issuer, { asset, to: "zoé", amount: FUNDS });

  const control = async (route) => (await fetch(`${url}/v1/_${route}`)).json();
  const transfer = (amount) => ({ type: "transfer", asset, from: "zoé", to: "bob", amount });
  return {
    ...{ url, connect, ledger, asset, issuer, zoe, bob, control, transfer },
    pay: (amount, options) => ledger.submit(zoe, transfer(amount), options),
    received: async () => (await ledger.account(asset, "bob")).balance,
    become: (behaviour) => control(`become/${behaviour}`),
    copies: async () => [...new Set((await control("seen")).map(([, body]) => body))],
  };
}

/** What it takes to connect to a service by its proxy, and the key of its admin. */
export async function reach({ proxy, secrets }) {
  const options = { url: `${proxy}/${randomUUID()}`, token: await loadToken(`${secrets}/app.token`) };
  return [{ ...options, timeoutMs: PATIENCE_MS }, await loadKey(`${secrets}/admin.key`)];
}

/** The path of a state folder that no other client has. */
export const newStateDir = () => `${process.env.SUMAC_STATE_DIR}/${randomUUID()}`;

/** The paths of all that is in a folder, at any depth. */
export const pathsIn = async (folder) => (await readdir(folder, { recursive: true })).map((path) => `${folder}/${path}`);

/** A `fetch` that passes each JSON answer whose URL matches `pattern` through `change`, which alters it in place. */
export function altering(pattern, change) {
  return async (url, init) => {
    const response = await fetch(url, init);
    if (!response.ok || !pattern.test(url)) return response;
    const answer = await response.json();
    await change(answer);
    return Response.json(answer);
  };
}

export async function all(items) {
  const gathered = [];
  for await (const item of items) gathered.push(item);
  return gathered;
}

/** The error of a call that must fail. */
export function failure(call) {
  return call.then(
    () => Promise.reject(new Error("the call succeeded")),
    (error) => error,
  );
}
