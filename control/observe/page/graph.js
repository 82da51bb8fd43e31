// SPDX-License-Identifier: BSD-3-Clause
// The topology as a graph, with each component's load and each edge's rate.
import { byId, loadTone, svg } from "./elements.js";
import { amount, percent } from "./formats.js";
import { layOut, NARROW } from "./layout.js";

const PADDING = 10, LINE = 17, PILL = { width: 56, height: 20 };
const SMALLEST_UNASKED = 0.9; // a wider graph scrolls, so that its text stays readable
const ZOOM_STEP = 1.25, ZOOM_LIMITS = [0.1, 3];

const ruler = document.createElement("canvas").getContext("2d");
let cached = { key: "", layout: null };
let chosenScale = null, shownScale = 1; // the first is a number, "fit", or null for the default

function widthOf(text, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(ruler.measureText(text).width);
}

// Names often differ only at their ends, so a long one is wrapped and never cut.
function linesOf(name, room) {
  const columns = room < NARROW ? 12 : 28;
  return name.match(new RegExp(`.{1,${columns}}$|.{1,${columns - 1}}[_.-]|.{${columns}}`, "gsu"));
}

function boxOf([name, { type, kind }], room) {
  const lines = linesOf(name, room);
  const title = Math.max(...lines.map((line) => widthOf(line, "600 13px"))) + widthOf(" ×00", "12px");
  const subtitle = widthOf(`${type ?? kind}  88.8 M/s`, "12px");
  return { lines, width: Math.max(title, subtitle) + 2 * PADDING, height: 42 + LINE * lines.length };
}

const captionOf = ({ stream, grouping }) =>
  [stream !== "default" && stream, grouping !== "local_or_shuffle" && grouping]
    .filter(Boolean).join(" · ");

// A caption hangs below its pill, which has to stay in the middle of the label.
function labelSize(edge) {
  const caption = captionOf(edge);
  const width = Math.max(PILL.width, widthOf(caption, "12px"));
  return { width, height: PILL.height + (caption ? 2 * 15 : 0) };
}

// The layout is worked out again only when the topology's shape or the page's width changes.
function layoutOf({ components, edges }, room) {
  const names = Object.keys(components);
  const key = JSON.stringify([room, names, edges.map((edge) => [edge.from, edge.to, captionOf(edge)])]);
  if (key !== cached.key) {
    const sizes = Object.entries(components).map((entry) => boxOf(entry, room));
    const links = edges.map((edge) =>
      ({ from: names.indexOf(edge.from), to: names.indexOf(edge.to), ...labelSize(edge) }));
    cached = { key, layout: { sizes, ...layOut(sizes, links, room / SMALLEST_UNASKED) } };
  }
  return cached.layout;
}

// The dots move a step with each update. An animation would double what the page costs the browser,
// which may share Gale's CPUs.
function drawEdge(edge, { path: d, label: [x, y] }, { stats, period }) {
  const { width, height } = PILL, { rate, shed } = period(edge);
  const step = -3 * (Math.round(stats.uptime) % 10);
  return svg("g", { class: `edge ${shed ? "bad" : loadTone(edge.ring_fill)}` },
    svg("title", {}, `${edge.from} → ${edge.to}, stream ${edge.stream}, ${edge.grouping}`,
      shed > 0 && `, ${amount(shed)} shed`),
    svg("path", { d, class: "pipe", "stroke-width": Math.min(6, 2 + Math.log10(1 + rate) / 2) }),
    svg("path", { d, class: rate > 0 ? "flow" : "still", "stroke-dashoffset": step }),
    svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: height / 2 }),
    svg("text", { x, y: y + 4, class: "rate" }, amount(rate)),
    svg("text", { x, y: y + 23, class: "quiet" }, captionOf(edge)));
}

function drawNode([name, component], [x, y], { lines, width, height }, { stats, period, tone }) {
  const tasks = stats.tasks.filter((task) => task.component === name);
  const busy = Math.min(1, Math.max(0, ...tasks.map((task) => period(task).busy)));
  const isBottleneck = tasks.some((task) => task.name === stats.bottleneck.task);
  const right = { x: width - PADDING, "text-anchor": "end", class: "quiet" };
  const track = { x: PADDING, y: height - 14, height: 5, rx: 2.5 }, length = width - 58;
  return svg("g", {
    class: `node ${isBottleneck ? `named ${tone}` : ""}`,
    transform: `translate(${x - width / 2},${y - height / 2})`,
  },
    svg("title", {}, `${name}: the bar is its busiest task's share of a core`),
    svg("rect", { class: "box", width, height, rx: 9 }),
    svg("text", { class: "title" },
      lines.map((line, i) => svg("tspan", { x: PADDING, y: 19 + LINE * i }, line))),
    svg("text", { ...right, y: 19 }, `×${component.parallelism}`),
    svg("text", { x: PADDING, y: height - 24, class: "quiet" }, component.type ?? component.kind),
    svg("text", { ...right, y: height - 24 }, `${amount(period(component).rate)}/s`),
    svg("rect", { ...track, class: "track", width: length }),
    svg("rect", { ...track, class: "level", width: length * busy }),
    svg("text", { ...right, y: height - 7 }, percent(busy)));
}

// `how` is in, out, fit or reset.
export function zoom(how) {
  const by = (factor) => Math.min(ZOOM_LIMITS[1], Math.max(ZOOM_LIMITS[0], shownScale * factor));
  chosenScale = { in: by(ZOOM_STEP), out: by(1 / ZOOM_STEP), fit: "fit", reset: null }[how];
}

function scaleOf({ width, height }, room) {
  if (chosenScale === "fit") return Math.min(1, room / width, 0.85 * innerHeight / height);
  return chosenScale ?? Math.max(SMALLEST_UNASKED, Math.min(1, room / width));
}

export function graph(view) {
  const { components, edges } = view.stats, room = byId("graph").clientWidth;
  if (!Object.keys(components).length) return [];
  const layout = layoutOf(view.stats, room), { width, height } = layout;
  shownScale = scaleOf(layout, room);
  return [svg("svg", {
    viewBox: `0 0 ${width} ${height}`,
    width: Math.floor(width * shownScale),
    height: Math.floor(height * shownScale),
    role: "img",
    "aria-label": "The topology's graph",
  },
    edges.map((edge, i) => drawEdge(edge, layout.edges[i], view)),
    Object.entries(components).map((entry, i) =>
      drawNode(entry, layout.boxes[i], layout.sizes[i], view)))];
}
