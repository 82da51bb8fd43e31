// SPDX-License-Identifier: BSD-3-Clause
// A line chart over windows of time. The lines stretch to any width, and the labels do not.
import { html, svg } from "./elements.js";
import { clock } from "./formats.js";

export const MOST_LINES = 6; // style.css has a colour for each

// The least of 1, 1.5, 2, 3, 4, 6 and 8 times a power of ten that is not below `value`.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return value > 0 ? power * [1, 1.5, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value) : 0;
}

// A key that is missing from a window has no known value there, so its line breaks.
function drawLine({ points }, index, place, periodMs) {
  const joined = (i) => i > 0 && points[i].ms - points[i - 1].ms <= periodMs + 1;
  const line = points.map((point, i) => `${joined(i) ? "L" : "M"}${place(point)}`).join("");
  const dots = points.map((point) => `M${place(point)}h0`).join("");
  return svg("g", { class: `series-${index}` },
    svg("path", { d: line }), svg("path", { d: dots, class: "dots" }));
}

// Each of `lines` has a `label` and `points` of {ms, value}, in order of time.
export function chart(lines, periodMs, format) {
  const points = lines.flatMap((line) => line.points);
  const [times, values] = [points.map(({ ms }) => ms), points.map(({ value }) => value)];
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const low = -roundUp(-Math.min(...values)) || 0, high = roundUp(Math.max(...values)) || +!low;
  const place = ({ ms, value }) => [
    last > first ? 1000 * (ms - first) / (last - first) : 500, 1000 * (high - value) / (high - low),
  ].map(Math.round);
  const timeLabel = (ms) => {
    const time = new Date(ms).toISOString();
    return last - first >= 86400e3 ? time.slice(0, 10) : periodMs < 1000 ? time.slice(11, 23) : clock(time);
  };
  const labels = (axis, texts) => html("div", axis, texts.map((text) => html("span", "", text)));
  return html("figure", "chart",
    labels("values", [high, (high + low) / 2, low].map(format)),
    svg("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", "aria-hidden": true },
      svg("path", { class: "grid", d: "M0,0H1000M0,500H1000M0,1000H1000" }),
      lines.map((line, i) => drawLine(line, i, place, periodMs))),
    labels("times", [last > first && timeLabel(first), `${timeLabel(last)} UTC`]),
    html("figcaption", "", lines.map(({ label }, i) =>
      html("span", `series-${i}`, html("i", ""), html("bdi", "", label)))));
}
