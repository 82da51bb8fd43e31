// SPDX-License-Identifier: BSD-3-Clause
// Each machine's CPUs, nested by NUMA node, shared cache and core, with the tasks that they run.
import { bar, html } from "./elements.js";
import { percent } from "./formats.js";
import { groupBy, sum } from "./lists.js";

function drawCpu(cpu, lcores, view) {
  if (!lcores.length) return html("div", "cpu", cpu);
  const busy = Math.min(1, sum(lcores, (lcore) => view.period(lcore).busy));
  return html("div", "cpu used",
    html("div", "", html("b", "", `CPU ${cpu}`), html("span", "quiet", percent(busy))),
    bar(busy),
    lcores.flatMap((lcore) => [
      "worker" in lcore && html("div", "quiet", `worker ${lcore.worker}`),
      ...lcore.tasks.map(view.chip),
    ]));
}

export function machines(view) {
  const { stats } = view;
  return stats.machines.map(({ host, cpus }) => {
    const here = (lcore) => (lcore.host ?? host) === host;
    const lcores = groupBy(stats.lcores.filter(here), (lcore) => lcore.cpu);
    const groups = (members, labelOf, inside) => [...groupBy(members, labelOf)].map(
      ([label, part]) => html("div", "group", html("small", "", label), html("div", "", inside(part))));
    const siblings = (members) => [...groupBy(members, (cpu) => cpu.core).values()].map((core) =>
      html("div", "siblings", core.map(({ cpu }) => drawCpu(cpu, lcores.get(cpu) ?? [], view))));
    return html("div", "machine",
      html("h2", "", host, html("small", "", `${cpus.length} CPUs`)),
      groups(cpus, (cpu) => `NUMA node ${cpu.node}`, (node) =>
        groups(node, (cpu) => `Shared cache ${cpu.cache}`, siblings)));
  });
}
