// The console: it asks the daemon how it stands once a second, and draws that.

import { draw } from "./chart.js";
import { badge, duration, element, figure, fill, get, make, say, sleep } from "./page.js";
import { follow, forget } from "./receipt.js";

/** The seconds over which a rate is averaged: proofs come a batch at a time. */
const WINDOW = 10;
const ROWS = 6;
const TONES = { proving: "good", benched: "bad", silent: "bad" };

/** What is being looked at. With no `epoch` it is the open one; `pages` are cursors of its batches. */
const fresh = (name) => ({ name, skip: 0, epoch: null, pages: [] });
let view = fresh(location.hash.slice(1));
let shown = { base: "", later: null };
let fleets = [];
let drawing = 0;

/** @param {{at: number}[]} samples @param {string} count @returns {[number, number][]} */
const rates = (samples, count) =>
  samples.slice(1).map((sample, index) => {
    const before = samples[Math.max(0, index + 1 - WINDOW)];
    return [sample.at, (sample[count] - before[count]) / (sample.at - before.at)];
  });

function showService(service, status) {
  const names = status.services.map(({ name }) => name);
  if (names.join() !== [...element("service").options].map(({ value }) => value).join()) {
    element("service").replaceChildren(...names.map((name) => new Option(name)));
  }
  element("service").value = service.name;
  say("identity", `${service.app} · protocol ${service.protocol} · ${service.service.slice(0, 14)}… · version ${status.version} · up ${duration(status.uptime_seconds)}`);
  showState(...(service.halted ? ["halted", "bad"] : service.paused ? ["proving paused", "warn"] : ["running", "good"]));
  const broker = status.broker_connected === false ? "The broker cannot be used, so no proof is being started." : null;
  const wrong = service.proving_again ? `Epoch ${figure(service.proving_again)} had a wrong commitment, and is being proved again: see the log.` : null;
  say("alarm", service.halted ? `Halted: ${service.halted}` : (service.storage_failure ?? broker ?? wrong));

  const history = service.history ?? [];
  const [executed, proven] = ["executed", "proven"].map((count) => rates(history, count));
  say("rate", figure(proven.at(-1)?.[1] ?? 0));
  say("lag", service.proven < service.executed ? duration(service.unproved_age_seconds) : "none");
  ["executed", "proven", "final"].forEach((count) => say(count, figure(service[count])));
  draw(element("throughput"), service.at, { executed, proven });
  draw(element("proof-lag"), service.at, { proven: history.map((sample) => [sample.at, sample.unproved_age_seconds]) });
}

function showState(text, tone) {
  say("state", text);
  element("state").className = `badge ${tone}`;
}

function showWorkers(status) {
  const now = status.uptime_seconds;
  fleets = [...fleets.filter(({ uptime_seconds: at }) => at < now && at >= now - WINDOW), status];
  const rate = ({ name, operations }) => {
    const before = fleets[0].workers.find((worker) => worker.name === name)?.operations ?? 0;
    return fleets.length > 1 ? figure(Math.max(0, operations - before) / (now - fleets[0].uptime_seconds)) : "–";
  };
  const row = (worker) => ({
    cells: [
      worker.name,
      worker.device,
      badge(worker.state, TONES[worker.state]),
      rate(worker),
      ...[worker.proofs, worker.rejected, worker.lost].map(figure),
      worker.memory_bytes === null ? "–" : `${figure(worker.memory_bytes / 2 ** 30)} GiB`,
    ],
  });
  say("fleet", `${status.farm ? "a farm" : "in the daemon"}, with ${figure(status.queued)} ${status.queued === 1 ? "job" : "jobs"} waiting`);
  fill("workers", status.workers.map(row), "No worker has joined: start `sumac worker`.");
}

/** A page of epochs, newest first, and a page of the batches of the chosen one. */
async function loadEpochs({ base, epochs_sealed: sealed, executed }) {
  const list = async (after, limit) => (await get(`${base}/v1/epochs?cursor=${after}&limit=${limit}`)).items;
  const newest = sealed + 1 - view.skip;
  const after = Math.max(0, newest - ROWS);
  const epochs = (await list(after, ROWS)).filter(({ number }) => number <= Math.min(newest, sealed));
  const [last] = sealed ? await list(sealed - 1, 1) : [];
  const open = { number: sealed + 1, first: (last?.last ?? 0) + 1, last: executed };
  const chosen = view.epoch && view.epoch <= sealed ? (await list(view.epoch - 1, 1))[0] : open;

  const page = await get(`${base}/v1/batches?cursor=${view.pages.at(-1) ?? chosen.first - 1}&limit=${ROWS + 1}`);
  const batches = page.items.filter(({ epoch }) => epoch === chosen.number);
  return { epochs: (view.skip ? epochs : [...epochs, open]).reverse(), chosen, batches };
}

function showEpochs({ epochs, chosen, batches }) {
  const epochRow = ({ number, first, last, sealed_at: at, closed }) => ({
    current: number === chosen.number,
    cells: [
      make("button", { value: number }, `Epoch ${figure(number)}`),
      figure(Math.max(0, last + 1 - first)),
      at ? new Date(1000 * at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }) : "–",
      closed ? badge("final", "good") : at ? badge("closing", "warn") : badge("open"),
    ],
  });
  fill("epochs", epochs.map(epochRow), "");
  element("newer-epochs").disabled = !view.skip;
  element("older-epochs").disabled = !(epochs.at(-1)?.number > 1);

  const batchRow = ({ first, count, size, proven }) => ({
    cells: [
      `${figure(first)} – ${figure(first + count - 1)}`,
      figure(count),
      make("span", {}, "2", make("sup", {}, size)),
      proven ? badge(`proven on ${proven.proof.backend}`, "good") : badge("waiting", "warn"),
    ],
  });
  say("batches-title", `Batches of epoch ${figure(chosen.number)}`);
  fill("batches", batches.slice(0, ROWS).map(batchRow), "None has been cut yet.");
  shown.later = batches.length > ROWS ? { epoch: chosen.number, cursor: batches[ROWS].first - 1 } : null;
  element("earlier-batches").disabled = !view.pages.length;
  element("later-batches").disabled = !shown.later;
}

/** Looks at something else, or at the same again. An answer that a later one has overtaken is dropped. */
async function look(change = {}) {
  Object.assign(view, change);
  const turn = ++drawing;
  try {
    const status = await get("/status?history=true");
    if (turn !== drawing) return;
    const service = status.services.find(({ name }) => name === view.name) ?? status.services[0];
    shown.base = service.base;
    showService(service, status);
    showWorkers(status);
    // A halted service may be unable to read its own epochs, and its reason is the thing to show.
    const epochs = await loadEpochs(service).catch((error) => (service.halted ? null : Promise.reject(error)));
    if (epochs && turn === drawing) showEpochs(epochs);
  } catch (error) {
    if (turn !== drawing) return;
    showState("no answer", "bad");
    say("alarm", `The daemon does not answer, so these figures are old. ${error.message}`);
  }
}

const on = (id, event, act) => element(id).addEventListener(event, act);
on("service", "change", ({ target }) => (location.hash = target.value));
addEventListener("hashchange", () => {
  forget();
  look(fresh(location.hash.slice(1)));
});
on("epochs", "click", ({ target }) => target.value && look({ epoch: Number(target.value), pages: [] }));
on("newer-epochs", "click", () => look({ skip: Math.max(0, view.skip - ROWS) }));
on("older-epochs", "click", ({ target }) => {
  target.disabled = true;
  look({ skip: view.skip + ROWS });
});
on("earlier-batches", "click", () => look({ pages: view.pages.slice(0, -1) }));
on("later-batches", "click", ({ target }) => {
  target.disabled = true;
  look({ epoch: shown.later.epoch, pages: [...view.pages, shown.later.cursor] });
});
on("follow", "submit", (event) => {
  event.preventDefault();
  follow(shown.base, element("request").value.trim(), element("token").value.trim());
});

for (;;) {
  await look();
  await sleep(1000);
}
