// Calling the daemon, and putting its answers on the page. They only ever go there as text.

/** @param {string} id */
export const element = (id) => document.getElementById(id);

/** The daemon's own refusal, as against a failure to reach it. */
export class Problem extends Error {}

/**
 * @param {string} path from the daemon's root
 * @param {RequestInit} [options]
 */
export async function get(path, options = { signal: AbortSignal.timeout(5000) }) {
  const response = await fetch(`..${path}`, { cache: "no-store", ...options });
  const body = await response.json();
  if (response.ok) return body;
  throw new (body.retryable ? Error : Problem)(`${body.title}: ${body.detail}`);
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {number} value */
export const figure = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });

/** @param {number} seconds */
export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${figure(seconds / size)} ${unit}`;
}

/**
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node|string)} children
 */
export function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @param {string} text @param {string} [tone] */
export const badge = (text, tone = "") => make("span", { className: `badge ${tone}` }, text);

/** Shows `text` in an element, or hides it. @param {string} id @param {?string} text */
export function say(id, text) {
  element(id).hidden = !text;
  if (element(id).textContent !== (text ?? "")) element(id).textContent = text;
}

/**
 * Fills a table. Rows that have not changed stay, and keep the focus and the selection.
 * @param {string} id
 * @param {{cells: (Node|string)[], current?: boolean}[]} rows
 * @param {string} whenEmpty
 */
export function fill(id, rows, whenEmpty) {
  const [heads, body] = [element(id).tHead.rows[0].cells, element(id).tBodies[0]];
  const cell = (content, index) => make("td", { className: heads[index].className }, content);
  const fresh = rows.map(({ cells, current }) => make("tr", { ariaCurrent: current ? "true" : null }, ...cells.map(cell)));
  if (!rows.length) fresh.push(make("tr", {}, make("td", { colSpan: heads.length, className: "quiet" }, whenEmpty)));
  fresh.forEach((row, index) => {
    const old = body.rows[index];
    if (!old) body.append(row);
    else if (!old.isEqualNode(row)) old.replaceWith(row);
  });
  while (body.rows.length > fresh.length) body.deleteRow(-1);
}
