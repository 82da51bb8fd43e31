// SPDX-License-Identifier: BSD-3-Clause
// Redraws the page whenever there is news of the run, and handles its controls.
import { cores, paintCores } from "./cores.js";
import { byId, html, patch, stackWideTables } from "./elements.js";
import { follow, run, useToken } from "./follow.js";
import { graph, zoom } from "./graph.js";
import { machines } from "./machines.js";
import * as tables from "./panels.js";
import { alerts, chooseCharted, chooseOutput, outputs } from "./results.js";
import { showStatus } from "./status.js";

// Each function returns the content of the element whose id is its name.
const panels = { ...tables, alerts, cores, graph, machines, outputs };
const BOTTLENECK_TONES = {
  none: "good", loss: "bad", degraded: "bad", stuck: "bad", preempted: "bad", failed: "bad",
};

const main = document.querySelector("main");
let chosenPeriod = null; // until the user chooses: the last second, or all of a run that has ended
let lastEra = "";

function makeView(periodName) {
  const { stats, results } = run, tone = BOTTLENECK_TONES[stats.bottleneck.kind] ?? "warn";
  return {
    stats,
    results,
    tone,
    period: (item) => item[periodName] ?? item,
    placeOf: ({ cpu, host }) => (stats.machines.length > 1 ? `${cpu} of ${host}` : `${cpu}`),
    chip: (task) => html("span", `chip ${task === stats.bottleneck.task ? tone : ""}`, task),
  };
}

// Text that is being copied must hold still, so its panel pauses, and says so. The others go on.
function isSelected(element) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(element, true) && element.hasChildNodes();
}

function drawPanels(view) {
  // No panel may go on showing a run that has ended or been replaced as if it were live.
  const era = `${view.stats.pid} ${run.end?.time}`, mayPause = era === lastEra;
  lastEra = era;
  for (const [id, panel] of Object.entries(panels)) {
    const element = byId(id);
    if (element.classList.toggle("paused", mayPause && isSelected(element))) continue;
    patch(element, panel(view));
    stackWideTables(element);
    if (panel === cores) paintCores(element, view.stats.lcores);
  }
  byId("paused").hidden = !main.querySelector(".paused");
}

function draw() {
  showStatus(run);
  main.hidden = !run.stats;
  if (!run.stats) return;
  const periodName = chosenPeriod ?? (run.end ? "run" : "last_second");
  for (const button of byId("periods").children)
    button.setAttribute("aria-pressed", `${button.getAttribute("value") === periodName}`);
  main.classList.toggle("live", !run.end && !run.trouble);
  byId("locked").hidden = !run.refusal;
  byId("unlock").hidden = !run.takesToken;
  patch(byId("refusal"), [run.refusal]);
  drawPanels(makeView(periodName));
}

// Panels are patched, so their buttons cannot have listeners of their own.
const actions = {
  period: (value) => (chosenPeriod = value), zoom, chart: chooseCharted, output: chooseOutput,
};
addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement && target.name in actions)) return;
  getSelection().removeAllRanges();
  actions[target.name](target.value);
  draw();
});
byId("unlock").addEventListener("submit", (event) => {
  const input = document.querySelector("input");
  event.preventDefault();
  useToken(input.value);
  input.value = "";
});
addEventListener("resize", draw);
follow(draw);
