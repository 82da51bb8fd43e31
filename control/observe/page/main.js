// SPDX-License-Identifier: BSD-3-Clause
// Fetches the statistics once a second and redraws every panel from them.
import { cores } from "./cores.js";
import { html } from "./elements.js";
import { graph } from "./graph.js";
import { machines } from "./machines.js";
import * as tables from "./panels.js";

// Each function returns the content of the element whose id is its name.
const panels = { ...tables, cores, graph, machines };
const BOTTLENECK_TONES = {
  none: "good", loss: "bad", degraded: "bad", stuck: "bad", preempted: "bad", failed: "bad",
};

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const buttons = [...byId("periods").children];
let chosenPeriod = "last_second", latest;

function showState(text, tone) {
  byId("state").textContent = text;
  byId("state").className = `pill ${tone}`;
}

function uptime(seconds) {
  const clock = new Date(1000 * seconds).toISOString().slice(11, 19);
  return seconds < 86400 ? clock : `${Math.floor(seconds / 86400)} d ${clock}`;
}

function draw() {
  if (!latest) return;
  const stats = latest, tone = BOTTLENECK_TONES[stats.bottleneck.kind] ?? "warn";
  const view = {
    stats,
    tone,
    afterLayout: [],
    period: (item) => item[chosenPeriod] ?? item,
    placeOf: ({ cpu, host }) => (stats.machines.length > 1 ? `${cpu} of ${host}` : `${cpu}`),
    chip: (task) => html("span", `chip ${task === stats.bottleneck.task ? tone : ""}`, task),
  };
  document.title = `${stats.name} · Gale`;
  byId("name").textContent = stats.name;
  byId("where").textContent = [
    stats.workers ? `${stats.workers.length} workers` : stats.host,
    `up ${uptime(stats.uptime)}`,
  ].join(" · ");
  byId("bottleneck").className = `wide ${tone}`;
  main.hidden = false;
  for (const [id, panel] of Object.entries(panels)) {
    // All of a cluster's workers may be down.
    const hasData = stats.lcores.length || id === "workers" || id === "bottleneck";
    byId(id).replaceChildren(...(hasData ? panel(view) : []));
  }
  view.afterLayout.forEach((paint) => paint());
}

async function get(path) {
  const reply = await (await fetch(path, { signal: AbortSignal.timeout(10000) })).json();
  if (reply.error) throw new Error(reply.error);
  return reply;
}

const link = (name) => Object.assign(html("a", "", name), { href: `?${new URLSearchParams({ name })}` });

async function refresh() {
  const names = (await get("topologies.json")).topologies.map((topology) => topology.name);
  const name = new URLSearchParams(location.search).get("name") ?? names[0];
  if (name === undefined) throw new Error("no topology is running");
  byId("others").replaceChildren(...names.filter((other) => other !== name).map(link));
  const path = `stats.json?${new URLSearchParams({ name })}`;
  byId("json").href = path;
  latest = await get(`${path}&history=1`);
  showState(latest.state, latest.state === "active" ? "good" : "warn");
  main.classList.remove("stale");
  if (getSelection().isCollapsed) draw(); // a redraw would clear the user's selection
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    showState(error instanceof TypeError ? "disconnected" : error.message, "bad");
    main.classList.add("stale");
  }
  setTimeout(poll, 1000);
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    chosenPeriod = button.dataset.period;
    buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
    draw();
  });
}
addEventListener("resize", draw);
poll();
