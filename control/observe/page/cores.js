// SPDX-License-Identifier: BSD-3-Clause
// A heat map for each lcore: a column is a second, and a row half an octave of latency.
import { html } from "./elements.js";
import { duration, percent, quantile } from "./formats.js";
import { groupBy } from "./lists.js";

const AXIS_WIDTH = 50, AXIS_HEIGHT = 16, MIN_ROWS = 16, SHADES = 24;

const rowOf = (ns) => 2 * Math.log2(ns);

// All maps share their rows, so that cores can be compared at a glance.
function rowsInUse(lcores) {
  let low = Infinity, high = 0;
  for (const { latency_from: first, latency } of lcores.flatMap((lcore) => lcore.history ?? [])) {
    if (!latency.length) continue;
    low = Math.min(low, first);
    high = Math.max(high, first + latency.length);
  }
  if (low > high) low = high = Math.round(rowOf(1000));
  return { low, high: Math.max(high, low + MIN_ROWS) };
}

function paint(canvas, history, { low, high }) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const style = getComputedStyle(canvas);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const shades = Array.from({ length: SHADES + 1 }, (_, shade) => {
    const level = 3 * shade / SHADES, stop = Math.min(2, Math.floor(level));
    return `color-mix(in oklab, ${colour(`heat-${stop}`)}, ` +
      `${colour(`heat-${stop + 1}`)} ${percent(level - stop)})`;
  });
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const bottom = height - AXIS_HEIGHT;
  const seconds = Math.max(30, history.length); // the axis starts at 30 s and grows to 60
  const cellWidth = (width - AXIS_WIDTH) / seconds, cellHeight = bottom / (high - low);
  const yOf = (row) => bottom - (row - low) * cellHeight;

  context.fillStyle = colour("raised");
  context.fillRect(AXIS_WIDTH, 0, width, bottom);
  context.font = `11px ${style.fontFamily}`;
  context.textAlign = "right";
  context.textBaseline = "middle";
  for (let ns = 10; rowOf(ns) < high; ns *= 10) {
    if (rowOf(ns) < low) continue;
    context.fillStyle = colour("line");
    context.fillRect(AXIS_WIDTH, Math.round(yOf(rowOf(ns))), width, 1);
    context.fillStyle = colour("quiet");
    context.fillText(duration(ns), AXIS_WIDTH - 6, Math.max(6, yOf(rowOf(ns))));
  }
  context.fillText("now", width, height - 5);
  context.textAlign = "center";
  context.fillText(`−${seconds / 2} s`, (width + AXIS_WIDTH) / 2, height - 5);
  context.textAlign = "left";
  context.fillText(`−${seconds} s`, AXIS_WIDTH, height - 5);

  // On a log scale a single slow batch still shows beside a million quick ones.
  const most = Math.max(2, ...history.flatMap((second) => second.latency));
  const cells = history.flatMap(({ latency_from: first, latency }, i) => latency.map((count, row) =>
    ({ count, x: width - (history.length - i) * cellWidth, y: yOf(first + row + 1) })));
  const shadeOf = ({ count }) => Math.round(SHADES * Math.log(count) / Math.log(most));
  // A colour is slow to parse, so each is set only once.
  for (const [shade, alike] of groupBy(cells.filter(({ count }) => count), shadeOf)) {
    context.fillStyle = shades[shade];
    for (const { x, y } of alike) context.fillRect(x, y, cellWidth - 0.6, cellHeight - 0.6);
  }
}

// Call it once the panel's canvases are in the page, where they have a size.
export function paintCores(panel, lcores) {
  const rows = rowsInUse(lcores);
  panel.querySelectorAll("canvas").forEach((canvas, i) => paint(canvas, lcores[i].history ?? [], rows));
}

export function cores({ stats, period, placeOf }) {
  return stats.lcores.map((lcore) => {
    const measured = period(lcore);
    const figure = ([key, label]) =>
      html("span", "", html("small", "", `${label} `), quantile(measured.latency_ns, key));
    return html("div", "core",
      html("div", "",
        html("b", "", `CPU ${placeOf(lcore)}`),
        html("span", "quiet", `${percent(measured.busy)} busy · `,
          html("span", measured.preempted >= 0.1 ? "bad" : "",
            `${percent(measured.preempted)} taken`),
          ` · ${Math.round(measured.cycles_per_tuple)} cycles a tuple`)),
      html("canvas", ""),
      html("div", "",
        Object.entries({ p50: "p50", p99: "p99", p999: "p99.9", max: "max" }).map(figure)));
  });
}
