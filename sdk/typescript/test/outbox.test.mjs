// The outbox: a lost answer never pays twice, and two payments that are alike both run.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFile, mkdir, mkdtemp, readFile, readdir, rm, stat, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { InvalidInput, MemoryStore, OutcomeUnknown, StateError } from "sumac-sdk";

import { failure, newStateDir, openBank, pathsIn, services } from "./bank.mjs";

const PAYER = fileURLToPath(new URL("payer.mjs", import.meta.url));
const run = promisify(execFile);

const payer = ({ url, asset }, ...more) => [PAYER, url, services.paused.secrets, asset, ...more];
const envelopes = async (stateDir) => (await pathsIn(stateDir)).filter((path) => path.endsWith(".jsonl"));

/** Whether each of `count` payments that another process makes at once was a repeat. */
async function payElsewhere(bank, amount, count, env) {
  const { stdout } = await run(process.execPath, payer(bank, amount, count), { env: { ...process.env, ...env } });
  return JSON.parse(stdout);
}

for (const [where, choose] of [
  ["the default folder", () => ({})],
  ["a store of the program's own", () => ({ state: new MemoryStore() })],
]) {
  test(`the same payment again finishes one whose answer was lost, in ${where}`, async () => {
    const { connect, zoe, pay, transfer, become, copies, received } = await openBank(services.paused, choose());
    await become("revokes");
    await assert.rejects(pay(5n), OutcomeUnknown);
    await become("honest");
    assert.equal((await pay(5n, { memo: "another" })).repeat, false);
    await become("honest");
    assert.deepEqual([(await (await connect()).submit(zoe, transfer(5n))).repeat, await copies()], [true, []]);
    assert.deepEqual([(await pay(5n)).repeat, await received()], [false, 15n]);
  });
}

for (const reference of [undefined, "rent"]) {
  const named = reference ? "with a reference" : "without a reference";

  test(`an operator that denies a payment ${named} gets the same bytes again`, async () => {
    const { connect, zoe, pay, transfer, become, copies, received } = await openBank();
    await become("revokes");
    const { signed } = await failure(pay(5n, { reference }));
    await become("denies");
    const { repeat } = await (await connect()).submit(zoe, transfer(5n), { reference });
    assert.deepEqual([repeat, await copies(), await received()], [true, [signed], 5n]);
  });

  test(`an operator that denies a group ${named} gets the same bytes again`, async () => {
    const { connect, ledger, zoe, bob, transfer, become, copies, received } = await openBank();
    const legs = [[zoe, transfer(5n)], [bob, { ...transfer(2n), from: "bob", to: "zoé" }]];
    await become("revokes");
    await assert.rejects(ledger.group(legs, { reference }), OutcomeUnknown);
    const first = await copies();
    await become("denies");
    const repeats = (await (await connect()).group(legs, { reference })).map(({ repeat }) => repeat);
    assert.deepEqual([repeats, await copies(), await received()], [[true, true], first, 3n]);
  });
}

test("a reference keeps its nonce after its answer, and whoever prepares it", async () => {
  const { connect, ledger, zoe, pay, transfer, become } = await openBank();
  const signed = await ledger.prepare(zoe, transfer(5n), { reference: "rent" });
  assert.equal((await pay(5n, { reference: "rent" })).id, (await ledger.lookUp(signed)).id);
  for (const behaviour of ["honest", "denies"]) {
    await become(behaviour);
    assert.equal(await (await connect()).prepare(zoe, transfer(5n), { reference: "rent" }), signed);
  }
});

test("a request is prepared with a new nonce once a rival has taken its own", async () => {
  const { connect, ledger, zoe, transfer } = await openBank();
  const prepare = async () => JSON.parse(await ledger.prepare(zoe, transfer(5n), { reference: "rent" })).nonce;
  assert.equal(await prepare(), 0);
  await (await connect()).submit(zoe, transfer(1n));
  assert.deepEqual([await prepare(), await prepare()], [1, 1]);
});

for (const method of ["send", "lookUp"]) {
  test(`a payment that ${method} has found the receipt of is no longer unanswered`, async () => {
    const { ledger, pay, become, received } = await openBank();
    await become("revokes");
    const { signed } = await failure(pay(5n));
    await become("honest");
    await ledger[method](signed);
    assert.deepEqual([(await pay(5n)).repeat, await received()], [false, 10n]);
  });
}

test("the signed bytes are in a private folder before they are sent, and until they are answered", async () => {
  const stateDir = newStateDir();
  const kept = [];
  const watching = async (url, init) => {
    if (init.body) kept.push((await readFile((await envelopes(stateDir))[0], "utf8")) === `\n[${init.body}]`);
    return fetch(url, init);
  };
  const { pay } = await openBank(services.paused, { stateDir, fetch: watching });
  await pay(5n, { reference: "rent" });
  assert.deepEqual([kept, await envelopes(stateDir)], [Array(5).fill(true), []]);
  assert.deepEqual(await readdir(`${stateDir}/locks-node`), []);
  for (const path of [stateDir, ...(await pathsIn(stateDir))]) assert.equal((await stat(path)).mode & 0o077, 0, path);
});

test("lines that a crash has cut short are harmless", async () => {
  const stateDir = newStateDir();
  const { connect, zoe, pay, transfer, become, received } = await openBank(services.paused, { stateDir });
  await become("revokes");
  const { signed } = await failure(pay(5n));
  await appendFile((await envelopes(stateDir))[0], `\n[${signed.slice(0, 50)}`);
  for (const path of (await pathsIn(stateDir)).filter((path) => path.includes("/references/"))) {
    const records = await readFile(path, "utf8");
    await appendFile(path, records.replace(/ 0 \d+;/g, " 1 4"));
  }
  await become("denies");
  assert.equal((await (await connect()).submit(zoe, transfer(5n))).report.request.nonce, 0);
  await become("honest");
  await Promise.all(Array.from({ length: 20 }, () => pay(1n)));
  assert.equal(await received(), 25n);
});

test("nothing is sent if the state cannot be written", async () => {
  const { connect, zoe, transfer, become, copies } = await openBank();
  const file = newStateDir();
  await writeFile(file, "");
  const full = Object.assign(new MemoryStore(), { append: () => Promise.reject(new Error("the disk is full")) });
  await become("honest");
  for (const options of [{ stateDir: file }, { state: full }]) {
    await assert.rejects((await connect(options)).submit(zoe, transfer(5n)), StateError);
  }
  for (const options of [{ stateDir: "" }, { stateDir: file, state: full }]) {
    await assert.rejects(connect(options), InvalidInput);
  }
  assert.deepEqual(await copies(), []);
});

for (const [length, makeFolder] of [
  ["short", () => mkdtemp("/tmp/sumac-")],
  ["too long for a socket", async () => `${newStateDir()}/${"deep".repeat(30)}`],
]) {
  test(`a running process keeps its payment and a killed one leaves it, under a path that is ${length}`, async (t) => {
    const [bank, env] = [await openBank(), { SUMAC_STATE_DIR: await makeFolder() }];
    const options = { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "inherit"] };
    const stalled = spawn(process.execPath, payer(bank, 5, 1, "stall"), options);
    t.after(() => stalled.kill("SIGKILL"));
    t.after(() => rm(env.SUMAC_STATE_DIR, { recursive: true }));
    await once(stalled.stdout, "data");
    // A process that is stopped answers nothing, and has still not given up its call.
    stalled.kill("SIGSTOP");
    assert.deepEqual([await payElsewhere(bank, 5, 1, env), await bank.received()], [[false], 10n]);

    stalled.kill("SIGKILL");
    await once(stalled, "exit");
    const repeats = await Promise.all([1, 2, 3].map(() => payElsewhere(bank, 5, 1, env)));
    assert.deepEqual([repeats.flat().sort(), await bank.received()], [[false, false, true], 20n]);
    assert.deepEqual(await readdir(`${env.SUMAC_STATE_DIR}/locks-node`), []);
  });
}

test("processes that pay alike from one account at once all succeed", async () => {
  const bank = await openBank();
  const repeats = await Promise.all([1, 2, 3, 4].map(() => payElsewhere(bank, 1, 25)));
  assert.deepEqual([repeats.flat(), await bank.received()], [Array(100).fill(false), 100n]);
});

test("the default folder is the command's, and an empty variable is unset", async () => {
  const [bank, home] = [await openBank(), newStateDir()];
  await mkdir(home);
  await payElsewhere(bank, 1, 1, { SUMAC_STATE_DIR: "", XDG_STATE_HOME: `${home}/xdg`, HOME: home });
  await payElsewhere(bank, 1, 1, { SUMAC_STATE_DIR: "", XDG_STATE_HOME: "", HOME: home });
  for (const folder of ["xdg", ".local/state"]) {
    assert.equal((await readdir(`${home}/${folder}/sumac/${services.paused.id}/references`)).length, 1);
  }
});
