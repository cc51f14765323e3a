// A line chart of the last few minutes.

import { figure } from "./page.js";

const MARGIN = { left: 48, right: 6, top: 8, bottom: 20 };

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.textContent = text;
  return node;
}

/** The least round number, with a round half, that is at least `value`. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].map((digit) => digit * power).find((round) => round >= value);
}

/**
 * @param {SVGElement} svg
 * @param {number} now the time at the right edge, in seconds
 * @param {Record<string, [number, number][]>} lines the times and values of each, by its class
 */
export function draw(svg, now, lines) {
  const points = Object.values(lines).flat();
  const top = roundUp(Math.max(1, ...points.map(([, value]) => value)));
  const minutes = Math.min(5, Math.max(1, ...points.map(([at]) => Math.ceil((now - at) / 60))));
  const [right, bottom] = [svg.clientWidth - MARGIN.right, svg.clientHeight - MARGIN.bottom];
  const x = (at) => right - ((right - MARGIN.left) * (now - at)) / (60 * minutes);
  const y = (value) => bottom - ((bottom - MARGIN.top) * value) / top;

  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, figure(value)),
  ]);
  const times = [
    shape("text", { x: MARGIN.left, y: bottom + 16 }, `${minutes} min ago`),
    shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, "now"),
  ];
  const curves = Object.entries(lines).map(([name, line]) => {
    const shown = line.filter(([at]) => x(at) >= MARGIN.left);
    return shape("polyline", { class: name, points: shown.map(([at, value]) => `${x(at)},${y(value)}`).join(" ") });
  });
  svg.replaceChildren(...grid, ...times, ...curves);
}
