// SPDX-License-Identifier: BSD-3-Clause
// Places a graph's boxes, edges and labels in a given width. dagre puts them in ranks and orders
// each rank. A graph that is too long is then folded into bands, as text is into lines.
import { groupBy, sum } from "./lists.js";

const dagre = globalThis["dagre"]; // index.html loads it
const MARGIN = 4, SPACING = 14, BAND_GAP = 28;
const LANE = 7, MOST_LANES = 5, GUTTER = LANE * (MOST_LANES + 1); // for edges between bands
export const NARROW = 640; // below this width, a graph runs downwards if it can

// Returns the ranks in order: boxes and labels by turns. A rank has a `length` along the flow, and
// `slots`: its boxes, and a point of each edge that passes. Each is `size` wide across the flow,
// with its middle `at`.
function rank(boxes, edges, downwards) {
  const turn = ({ width, height }) =>
    (downwards ? { width, height } : { width: height, height: width });
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ nodesep: SPACING, edgesep: SPACING });
  boxes.forEach((box, i) => graph.setNode(i, turn(box)));
  edges.forEach((edge, i) => graph.setEdge(edge.from, edge.to, { ...turn(edge), labelpos: "c" }, `${i}`));
  dagre.layout(graph);

  const slot = ({ x, y }, { width, height }) => ({ at: x, depth: y, size: width, length: height });
  const boxSlots = boxes.map((_, i) => slot(graph.node(i), graph.node(i)));
  const routes = edges.map(({ from, to }, i) => {
    const label = graph.edge(from, to, `${i}`);
    const between = label.points.slice(1, -1).map((point) => (point.y === label.y
      ? { ...slot(point, label), isLabel: true } : slot(point, { width: 0, height: 0 })));
    return [boxSlots[from], ...between, boxSlots[to]];
  });
  const slots = [...new Set([...boxSlots, ...routes.flat()])].sort((a, b) => a.depth - b.depth);
  const ranks = [...groupBy(slots, ({ depth }) => depth).values()].map((members) =>
    ({ slots: members, length: Math.max(...members.map(({ length }) => length)) }));
  return { ranks, boxSlots, routes };
}

// A band may begin at a rank of labels, where few enough edges cross.
function fold(ranks, gap, room) {
  const lengthOf = (band) => sum(band, ({ length }) => length + gap);
  if (lengthOf(ranks) - gap <= room) return [ranks];
  const bands = [[ranks[0]]];
  for (let i = 1; i < ranks.length; i += 2) {
    const pair = ranks.slice(i, i + 2), band = bands.at(-1);
    const isFull = lengthOf([...band, ...pair]) - gap > room - 2 * GUTTER;
    if (isFull && pair[0].slots.length <= MOST_LANES) bands.push(pair);
    else band.push(...pair);
  }
  return bands;
}

// Gives each slot its `band`, and where its rank begins and ends. Returns the size of it all.
function place(bands, gap) {
  const gutter = bands.length > 1 ? GUTTER : 0;
  let across = MARGIN, longest = 0;
  for (const ranks of bands) {
    const slots = ranks.flatMap((members) => members.slots);
    const first = Math.min(...slots.map(({ at, size }) => at - size / 2));
    if (ranks !== bands[0]) across += BAND_GAP + LANE * ranks[0].slots.length;
    const band = { top: across, begin: MARGIN + gutter, end: MARGIN + gutter - gap };
    for (const { slots: members, length } of ranks) {
      const begin = band.end + gap;
      band.end = begin + length;
      members.sort((a, b) => a.at - b.at).forEach((slot, order) => Object.assign(slot, {
        band, begin, end: band.end, at: band.top + slot.at - first, order, siblings: members.length,
      }));
    }
    across = Math.max(...slots.map(({ at, size }) => at + size / 2));
    longest = Math.max(longest, band.end);
  }
  return [longest + gutter + MARGIN, across + MARGIN];
}

const middleOf = ({ begin, end }) => (begin + end) / 2;

// Leads an edge from the end of one band round to the start of the next. The edges that do so take
// the lanes in the order in which they arrive, so that they do not cross there.
function pathBetweenBands(from, to) {
  const right = from.band.end + LANE * (to.siblings - to.order + 1);
  const under = to.band.top - BAND_GAP / 2 - LANE * (to.order + 0.5);
  const left = to.band.begin - LANE * (to.order + 2), r = LANE;
  return `H${right - r}q${r},0 ${r},${r}V${under - r}q0,${r} ${-r},${r}` +
    `H${left + r}q${-r},0 ${-r},${r}V${to.at - r}q0,${r} ${r},${r}`;
}

// An edge runs straight through each rank and bends only between them, so it never meets a box.
function pathOf(route, point) {
  const [first, last] = [route[0], route.at(-1)];
  const steps = route.slice(1).map((to, i) => {
    const from = route[i], bend = (from.end + to.begin) / 2;
    return from.band !== to.band ? pathBetweenBands(from, to) : `L${point(from.end, from.at)}` +
      `C${point(bend, from.at)} ${point(bend, to.at)} ${point(to.begin, to.at)}`;
  });
  return `M${point(middleOf(first) + first.length / 2, first.at)}${steps.join("")}` +
    `L${point(middleOf(last) - last.length / 2, last.at)}`;
}

function arrange(boxes, edges, width, downwards) {
  const { ranks, boxSlots, routes } = rank(boxes, edges, downwards);
  const gap = downwards ? 16 : width < NARROW ? 12 : 24;
  const point = (along, across) => (downwards ? [across, along] : [along, across]);
  const centre = (slot) => point(middleOf(slot), slot.at);
  const [along, across] = place(fold(ranks, gap, downwards ? Infinity : width - 2 * MARGIN), gap);
  const [totalWidth, totalHeight] = point(along, across);
  return {
    width: totalWidth,
    height: totalHeight,
    boxes: boxSlots.map(centre),
    edges: routes.map((route) =>
      ({ path: pathOf(route, point), label: centre(route.find(({ isLabel }) => isLabel)) })),
  };
}

// `boxes` have a width and a height. So do `edges`, for their labels, whose `from` and `to` are
// indexes of boxes. Returns the centre of each box and label, each edge's path, and the whole size.
export function layOut(boxes, edges, width) {
  const usual = arrange(boxes, edges, width, width < NARROW);
  if (usual.width <= width) return usual;
  const turned = arrange(boxes, edges, width, width >= NARROW);
  return turned.width < usual.width ? turned : usual;
}
