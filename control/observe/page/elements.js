// SPDX-License-Identifier: BSD-3-Clause
// Builds and updates elements. Strings only ever become text nodes, never markup.
import { percent } from "./formats.js";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

// `attributes` is an object, or just the classes.
export const html = (tag, attributes, ...children) => fill(document.createElement(tag),
  typeof attributes === "string" ? attributes && { class: attributes } : attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

function patchAttributes(element, model) {
  if (element.classList.contains("stacked")) model.classList.add("stacked");
  for (const name of element.getAttributeNames())
    if (!model.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) === value) continue;
    // The Content-Security-Policy allows a style to be set only this way.
    if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value);
  }
}

// Makes the parent's children equal to `models` by changing only what differs, so that the focus,
// tooltips and scroll positions survive an update.
export function patch(parent, models) {
  const nodes = [...parent.childNodes];
  models = models.filter(Boolean).map((model) => (model instanceof Node ? model : new Text(model)));
  models.forEach((model, i) => {
    const node = nodes[i];
    if (!node) {
      parent.append(model);
    } else if (node.nodeName !== model.nodeName) {
      node.replaceWith(model);
    } else if (node instanceof Element) {
      patchAttributes(node, model);
      patch(node, [...model.childNodes]);
    } else if (node.data !== model.data) {
      node.data = model.data;
    }
  });
  nodes.slice(models.length).forEach((node) => node.remove());
}

export const loadTone = (share) => (share >= 0.9 ? "warn" : "");

export function bar(share) {
  const level = html("i", "");
  level.style.width = percent(share);
  return html("span", `bar ${loadTone(share)}`, level);
}

export const meter = (share) => html("span", "meter", bar(share), html("span", "", percent(share)));
export const empty = (text) => html("p", "empty", text);

// Columns are aligned to the right, except for the first, or those that `isText` picks by index.
export function table(headings, rows, isText = (column) => column === 0) {
  const row = (tag, cells) => html("tr", "", cells.map((cell, column) =>
    html(tag, { class: isText(column) ? "text" : "", "data-heading": headings[column] }, cell)));
  return html("table", "",
    html("thead", "", row("th", headings)),
    html("tbody", "", rows.map((cells) => row("td", cells))));
}

// Gives the class `stacked` to each scrolling box in the panel whose table is too wide for it.
export function stackWideTables(panel) {
  const boxes = [panel, ...panel.querySelectorAll(".scroll")].filter((box) => box.matches(".scroll"));
  for (const box of boxes) {
    const { scrollTop } = box;
    box.classList.remove("stacked");
    box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
    box.scrollTop = scrollTop;
  }
}
