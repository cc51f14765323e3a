// The package as a runtime without Node's modules gets it.

import assert from "node:assert/strict";
import { readFile, readdir } from "node:fs/promises";
import { test } from "node:test";

const manifest = new URL("../package.json", import.meta.resolve("sumac-sdk/node"));
const entry = new URL(JSON.parse(await readFile(manifest, "utf8")).exports["."].default, manifest);

test("the default entry point imports nothing but the package's own files", async () => {
  const modules = new Set([entry.href]);
  for (const module of modules) {
    for (const [, path] of (await readFile(new URL(module), "utf8")).matchAll(/^(?:import|export)\b[^;(=]*"(.+)";$/gm)) {
      assert.match(path, /^\.\.?\//, module);
      modules.add(new URL(path, module).href);
    }
  }
  assert.ok([...modules].some((module) => module.endsWith("/outbox/envelope.js")));
});

test("without files, a program's clients share an outbox in memory", async () => {
  const { InvalidInput, Key, Ledger, OutcomeUnknown } = await import(entry);
  const { proxy, secrets } = JSON.parse(process.env.SDK_SERVICES).paused;
  const secret = async (file) => (await readFile(`${secrets}/${file}`, "utf8")).trim();
  const options = { url: `${proxy}/browser`, token: await secret("app.token") };
  const admin = await Key.fromSeed(await secret("admin.key"));
  const creation = { asset: "browser", owner: admin.publicKey, decimals: 2 };

  await fetch(`${options.url}/v1/_become/revokes`);
  await assert.rejects((await Ledger.connect(options)).createAsset(admin, creation), OutcomeUnknown);
  await fetch(`${options.url}/v1/_become/honest`);
  assert.equal((await (await Ledger.connect(options)).createAsset(admin, creation)).repeat, true);
  assert.deepEqual(await readdir(process.env.SUMAC_STATE_DIR), []);
  await assert.rejects(Ledger.connect({ ...options, stateDir: "state" }), InvalidInput);
});
