// SPDX-License-Identifier: BSD-3-Clause
// The topology as columns from spouts to sinks, with each edge's rate.
import { amount, groupBy, loadTone, percent, svg } from "./elements.js";

const WIDTH = 184, HEIGHT = 78, GAP_X = 112, GAP_Y = 22, MARGIN = 10;

// A component's column is its longest distance from a spout.
function columnsOf(names, edges) {
  const columns = new Map();
  const columnOf = (name) => {
    if (!columns.has(name)) {
      const sources = edges.filter((edge) => edge.to === name);
      columns.set(name, Math.max(-1, ...sources.map((edge) => columnOf(edge.from))) + 1);
    }
    return columns.get(name);
  };
  const last = Math.max(...names.map(columnOf));
  for (const name of names) // the acker shows no edges, so it goes in the last column
    if (!edges.some(({ from, to }) => from === name || to === name)) columns.set(name, last);
  return columns;
}

// An edge that skips columns gets a slot in each, so that it runs between boxes, not through them.
function arrange(names, edges) {
  const columns = columnsOf(names, edges);
  const boxes = new Map(names.map((name) =>
    [name, { column: columns.get(name), height: HEIGHT, sources: [] }]));
  const routes = edges.map((edge) => {
    const route = [boxes.get(edge.from)];
    for (let column = route[0].column + 1; column < columns.get(edge.to); column++)
      route.push({ column, height: 16, sources: [route.at(-1)] });
    boxes.get(edge.to).sources.push(route.at(-1));
    return [...route, boxes.get(edge.to)];
  });
  const slots = [...new Set([...boxes.values(), ...routes.flat()])];
  slots.sort((a, b) => a.column - b.column);
  const stacks = [...groupBy(slots, (slot) => slot.column).values()];
  const heightOf = (stack) => stack.reduce((sum, slot) => sum + slot.height + GAP_Y, -GAP_Y);
  const height = Math.max(...stacks.map(heightOf)) + 2 * MARGIN;
  const meanSourceY = (slot) => slot.sources.reduce((sum, from) => sum + from.y, 0) /
    slot.sources.length || height;
  for (const stack of stacks) {
    let top = (height - heightOf(stack)) / 2;
    for (const slot of stack.sort((a, b) => meanSourceY(a) - meanSourceY(b))) {
      slot.x = MARGIN + slot.column * (WIDTH + GAP_X);
      slot.y = top + slot.height / 2;
      top += slot.height + GAP_Y;
    }
  }
  return { boxes, routes, height, width: stacks.length * (WIDTH + GAP_X) - GAP_X + 2 * MARGIN };
}

function drawEdge(edge, route, measured) {
  const [first, second] = route;
  let d = `M${first.x + WIDTH},${first.y}`;
  route.slice(1).forEach((slot, i) => {
    const middle = slot.x - GAP_X / 2;
    d += `H${slot.x - GAP_X}C${middle},${route[i].y} ${middle},${slot.y} ${slot.x},${slot.y}`;
  });
  const x = second.x - GAP_X / 2, y = (first.y + second.y) / 2;
  const tone = measured.shed ? "bad" : loadTone(edge.ring_fill);
  const grouping = edge.grouping === "local_or_shuffle" ? "" : edge.grouping;
  const caption = measured.shed ? `${amount(measured.shed)} shed` : grouping;
  return svg("g", { class: `edge ${tone}` },
    svg("title", {}, `${edge.from} → ${edge.to}, stream ${edge.stream}, ${edge.grouping}`),
    svg("path", { d, class: "pipe", "stroke-width": 2 + 1.2 * Math.log10(1 + measured.rate) }),
    measured.rate > 0 && svg("path", { d, class: "flow" }),
    svg("rect", { x: x - 27, y: y - 10, width: 54, height: 20, rx: 10 }),
    svg("text", { x, y: y + 4 }, amount(measured.rate)),
    svg("text", { x, y: second.y < first.y ? y - 17 : y + 24, class: "quiet" }, caption));
}

const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function drawNode(name, box, { stats, period, tone }) {
  const component = stats.components[name];
  const tasks = stats.tasks.filter((task) => task.component === name);
  const busy = Math.max(0, ...tasks.map((task) => period(task).busy));
  const isBottleneck = tasks.some((task) => task.name === stats.bottleneck.task);
  const right = { x: WIDTH - 12, "text-anchor": "end", class: "quiet" };
  const track = { x: 12, y: 60, height: 5, rx: 2.5 }, length = WIDTH - 60;
  return svg("g", {
    class: `node ${isBottleneck ? `named ${tone}` : ""}`,
    transform: `translate(${box.x},${box.y - HEIGHT / 2})`,
  },
    svg("title", {}, `${name}: the bar is its busiest task's share of a core`),
    svg("rect", { class: "box", width: WIDTH, height: HEIGHT, rx: 10 }),
    svg("text", { x: 12, y: 24, class: "title" }, shorten(name, 18)),
    svg("text", { ...right, y: 24 }, `×${component.parallelism}`),
    svg("text", { x: 12, y: 43, class: "quiet" }, shorten(component.type, 18)),
    svg("text", { ...right, y: 43 }, `${amount(period(component).rate)}/s`),
    svg("rect", { ...track, class: "track", width: length }),
    svg("rect", { ...track, class: "level", width: length * busy }),
    svg("text", { ...right, y: 66 }, percent(busy)));
}

export function graph(view) {
  const { components, edges } = view.stats;
  const { boxes, routes, width, height } = arrange(Object.keys(components), edges);
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" },
    edges.map((edge, i) => drawEdge(edge, routes[i], view.period(edge))),
    [...boxes].map(([name, box]) => drawNode(name, box, view)));
  drawing.style.maxWidth = `${width * 1.1}px`;
  drawing.style.minWidth = `${width * 0.7}px`;
  return [drawing];
}
