// SPDX-License-Identifier: BSD-3-Clause
// What the topology finds: raised alerts, each output's latest rows, and its top keys over time.
import { chart, MOST_LINES } from "./chart.js";
import { empty, html, table } from "./elements.js";
import { amount, counted, duration, exact, moment, visible } from "./formats.js";
import { groupBy, sum } from "./lists.js";

const MOST_ROWS = 100;

let chosenOutput = "";
const charted = new Map(); // the field that the user chose, by output

export const chooseOutput = (id) => (chosenOutput = id);

export function chooseCharted(choice) {
  const [output, field] = JSON.parse(choice);
  charted.set(output, field);
}

const isNumber = ({ kind }) => /^[iuf]\d+$/.test(kind);

// Small integers are ports, protocols and flags, which are neither summed nor grouped in thousands.
const isAmount = (field, keys) =>
  isNumber(field) && !/^u(8|16)$/.test(field.kind) && !keys.includes(field.name);

// A field may have any name, even that of a method of Object.
const valueOf = (row, name) => (Object.hasOwn(row, name) ? row[name] : null);

function textOf(row, field, keys) {
  const value = valueOf(row, field.name);
  if (value === null) return "–";
  if (typeof value === "string")
    return field.kind === "time" ? value.replace("T", " ").replace(/(\.0+)?Z$/, "") : visible(value);
  if (field.duration) return duration(Number(value));
  if (!isAmount(field, keys)) return `${value}`;
  return exact(typeof value === "number" && value % 1 ? Number(value.toPrecision(7)) : value);
}

function rowsTable({ fields, keys }, rows, leftOut = []) {
  const columns = fields.filter(({ mark, name }) => !mark && !leftOut.includes(name));
  const marksOf = (row) => fields.filter(({ mark, name }) => mark && valueOf(row, name))
    .map(({ name }) => html("span", "pill warn", name));
  const marked = rows.some((row) => marksOf(row).length);
  return html("div", { class: "scroll rows", tabindex: 0 }, table(
    [...columns.map(({ name }) => name), ...(marked ? ["mark"] : [])],
    rows.map((row) => [
      ...columns.map((field) => html("bdi", "", textOf(row, field, keys))),
      ...(marked ? [marksOf(row)] : []),
    ]),
    (i) => !columns[i] || !isNumber(columns[i])));
}

// A late or overflow row holds only a part of a key's input, so it is no point of that key's line.
const isExtra = (row, fields) => fields.some(({ mark, name }) =>
  mark && /^_?(late|overflow)$/.test(name) && valueOf(row, name));

// Returns the fields that tell a window's rows apart, or undefined if none do. The aggregate's key
// is not enough where the rows of several aggregates are merged.
function identifyingFields({ windows, fields, keys, window }) {
  const named = fields.filter(({ name }) => keys.includes(name));
  const labels = fields.filter((field) =>
    !field.mark && field.name !== window && field.kind !== "time" && !isAmount(field, keys));
  const isKey = (candidate) => windows.every(({ rows }) => {
    const ids = rows.filter((row) => !isExtra(row, fields))
      .map((row) => candidate.map(({ name }) => valueOf(row, name)).join("\0"));
    return new Set(ids).size === ids.length;
  });
  return [named, labels].find(isKey);
}

function topLines({ windows, fields, keys }, keyFields, field) {
  const points = windows.flatMap(({ start, rows }) => rows
    .filter((row) => !isExtra(row, fields) && valueOf(row, field.name) !== null)
    .map((row) => ({
      key: keyFields.map((keyField) => textOf(row, keyField, keys)),
      ms: Date.parse(start),
      value: Number(row[field.name]),
    }))).filter(({ value }) => Number.isFinite(value)).sort((a, b) => a.ms - b.ms);
  const weight = (line) => sum(line.points, ({ value }) => Math.abs(value));
  // In order of their labels, the lines keep their colours when they change places.
  return [...groupBy(points, ({ key }) => JSON.stringify(key)).values()]
    .map((own) => ({ label: own[0].key.join(" · ") || field.name, points: own }))
    .sort((a, b) => weight(b) - weight(a)).slice(0, MOST_LINES)
    .sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }));
}

function topChart(output, id) {
  const amounts = output.fields.filter((field) => isAmount(field, output.keys));
  const wanted = charted.get(id) ?? output.ranked_by[0];
  const field = amounts.find(({ name }) => name === wanted) ?? amounts[0];
  const keyFields = identifyingFields(output);
  const lines = field && keyFields ? topLines(output, keyFields, field) : [];
  if (!lines.length) return null;
  const button = ({ name }) => html("button",
    { name: "chart", value: JSON.stringify([id, name]), "aria-pressed": name === field.name }, name);
  const sampled = output.windows.slice(1).some(({ whole }) => !whole);
  return html("div", "",
    html("div", "caption",
      html("span", "quiet", keyFields.length ? "Top keys" : "Total",
        sampled && " of the sampled rows", ` in each ${duration(output.period)}`),
      html("span", { class: "switch", role: "group", "aria-label": "Field" }, amounts.map(button))),
    chart(lines, output.period / 1e6, field.duration ? duration : amount));
}

const captioned = (caption, content) =>
  html("div", "", html("div", "caption quiet", caption), content);

// Windows are listed as they came. Time may have stepped back, and a late row reopens no window.
function latestWindow(output) {
  const { windows, fields } = output;
  const closed = windows.filter(({ rows }) => !rows.every((row) => isExtra(row, fields)));
  const { start, whole, rows } = closed.at(-1) ?? windows.at(-1);
  const shown = rows.slice(0, MOST_ROWS);
  const count = whole && rows.length <= MOST_ROWS
    ? counted(rows.length, "row") : `a sample of ${counted(shown.length, "row")}`;
  return captioned(`Window of ${moment(start)}: ${count}`, rowsTable(output, shown, [output.window]));
}

// A ranking of the whole input comes once, with its best row first.
function latestRows(output) {
  const ranked = output.ranked_by.length > 0, rows = output.rows.slice(-MOST_ROWS);
  const order = ranked ? "in rank order" : "newest first";
  const count = `${counted(rows.length, "row")}${output.skips ? " of a sample" : ""}`;
  return captioned(`The latest ${count}, ${order}`, rowsTable(output, ranked ? rows : rows.reverse()));
}

const sourceOf = ({ source, stream }) => (stream === "default" ? source : `${source}, stream ${stream}`);
const idOf = (output) => `${output.component} from ${sourceOf(output)}`;

function drawOutput(output) {
  const { windows, rows } = output;
  return html("div", "parts", windows?.length ? [latestWindow(output), topChart(output, idOf(output))]
    : rows?.length ? latestRows(output) : empty("No rows yet."));
}

// One output is shown at a time, so that thirty of them do not push all else off the screen.
export function outputs({ results }) {
  const all = (results?.outputs ?? []).filter(({ fields }) => fields.length);
  const shown = all.find((output) => idOf(output) === chosenOutput) ?? all[0];
  const trouble = results?.error && empty(`No new results: ${results.error}.`);
  if (!shown) return trouble ? [trouble] : [];
  const tab = (output) => {
    const hasTwin = all.some((other) => other !== output && other.component === output.component);
    return html("button", { name: "output", value: idOf(output), "aria-pressed": output === shown },
      hasTwin ? idOf(output) : output.component);
  };
  return [
    html("h2", "", "Results", html("small", "", `${sourceOf(shown)} → ${shown.component}`),
      all.length > 1 && html("span", { class: "switch", role: "group", "aria-label": "Output" }, all.map(tab))),
    trouble,
    drawOutput(shown),
  ];
}

export function alerts({ results }) {
  return (results?.alerts ?? []).map((alert) => {
    const { component, raised, rows } = alert;
    return html("section", `card alert ${raised ? "bad" : "good"}`,
      html("h2", "", component, html("span", "pill", raised ? `${exact(raised)} raised` : "none raised"),
        rows.length < raised && html("small", "", `${rows.length} of them are shown`)),
      rows.length > 0 && rowsTable(alert, rows));
  });
}
