// SPDX-License-Identifier: BSD-3-Clause
// Small elements and number formats. Strings only ever become text nodes, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const html = (tag, classes, ...children) =>
  fill(document.createElement(tag), classes ? { class: classes } : {}, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  return `${Number(value.toPrecision(3))}${units[unit]}`;
}

export const amount = (value) => scaled(value ?? 0, ["", " k", " M", " G", " T"]);
export const exact = (value) => value.toLocaleString("en-US");
export const duration = (ns) => scaled(ns, [" ns", " µs", " ms", " s"]);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const quantile = (histogram, key) => (histogram?.count ? duration(histogram[key]) : "–");

export const loadTone = (share) => (share >= 0.9 ? "warn" : "");

export function bar(share) {
  const level = html("i");
  level.style.width = percent(share);
  return html("span", `bar ${loadTone(share)}`, level);
}

export const meter = (share) => html("span", "meter", bar(share), html("span", "", percent(share)));
export const empty = (text) => html("p", "empty", text);

export function table(headings, rows) {
  const row = (tag, cells) => html("tr", "", cells.map((cell) => html(tag, "", cell)));
  return html("table", "",
    html("thead", "", row("th", headings)),
    html("tbody", "", rows.map((cells) => row("td", cells))));
}

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
