// SPDX-License-Identifier: BSD-3-Clause
// The panels that are plain figures and tables.
import { empty, html, meter, svg, table } from "./elements.js";
import { amount, bytes, clock, counted, duration, exact, percent, quantile, visible } from "./formats.js";
import { groupBy, sum } from "./lists.js";

export function bottleneck({ stats: { bottleneck: { kind, title, summary, advice } }, tone }) {
  if (kind === "failed") return []; // the notice above says more
  return [html("div", `banner ${tone}`,
    html("strong", "", title ?? "Verdict"),
    html("span", "", summary),
    html("span", "quiet",
      advice.split("`").map((part, i) => (i % 2 ? html("code", "chip", part) : part))))];
}

function sparkline(values) {
  if (values.length < 2) return null;
  const most = Math.max(...values) || 1, last = values.length - 1;
  const d = `M${values.map((value, i) => `${i},${1.1 - value / most}`).join("L")}`;
  return svg("svg", { viewBox: `0 0 ${last} 1.15`, preserveAspectRatio: "none" },
    svg("path", { class: "area", d: `${d}V2H0Z` }), svg("path", { class: "trace", d }));
}

const tile = (title, value, caption, { tone = "", trend = [] } = {}) =>
  html("div", "tile", sparkline(trend),
    html("div", "quiet", title), html("b", tone, value), html("div", "quiet", caption));

const latencyTile = (title, histogram) => tile(`${title}, p99`, quantile(histogram, "p99"),
  histogram.count
    ? [html("span", "whole", `p50 ${duration(histogram.p50)}`), " · ",
      html("span", "whole", `max ${duration(histogram.max)}`)]
    : "none in this period");

function lostTile({ lost, losses }) {
  const total = (some) => sum(some, ({ count }) => count);
  const kinds = [...groupBy(losses, ({ cause }) => cause.split(":")[0])]
    .map(([kind, some]) => `${amount(total(some))} ${kind}`);
  return tile("Lost in the whole run", amount(lost), kinds.join(" · ") || "nothing",
    { tone: losses.length ? "bad" : "" });
}

export function tiles({ stats, period, placeOf }) {
  if (!stats.lcores.length) return [lostTile(stats)]; // all of a cluster's workers may be down
  const measured = period(stats);
  const unstamped = stats.ports.some((port) => port.arrival_stamps === 0);
  const busiest = stats.lcores.reduce((a, b) => (period(b).busy > period(a).busy ? b : a));
  return [
    tile("Throughput", amount(measured.rate), "tuples a second",
      { trend: stats.history?.map((second) => second.rate) }),
    tile("Busiest core", percent(period(busiest).busy), `CPU ${placeOf(busiest)}`,
      { trend: busiest.history?.map((second) => second.busy) }),
    latencyTile(unstamped ? "Read to sink" : "Arrival to sink", measured.arrival_to_sink_ns),
    stats.complete_ns.count && latencyTile("Complete latency", measured.complete_ns),
    stats.checkpoints?.taken && tile("Checkpoint age", duration(stats.checkpoints.age_ns),
      `${bytes(stats.checkpoints.bytes)} · ${amount(stats.checkpoints.failed)} failed`),
    lostTile(stats),
  ];
}

export function losses({ stats }) {
  const rows = stats.losses.map(({ where, cause, count, unit }) =>
    [where, cause, html("span", "bad", counted(count, unit))]);
  return rows.length ? [table(["Where", "Cause", "Lost"], rows, (column) => column < 2)] : [];
}

export function tasks({ stats, period, placeOf, chip }) {
  const headings = ["Task", "CPU", "Tuples/s", "Busy", "Held back", "Ring", "Wait p99",
    "Service p50", "p99", "max"];
  return [table(headings, stats.tasks.map((task) => {
    const measured = period(task);
    return [chip(task.name), placeOf(task), amount(measured.rate), meter(measured.busy),
      percent(measured.backpressured), percent(task.ring_fill),
      quantile(measured.queue_wait_ns, "p99"),
      ...["p50", "p99", "max"].map((key) => quantile(measured.service_ns, key))];
  }))];
}

export function stalls({ stats, placeOf, chip }) {
  if (!stats.stalls.length) return [empty("No callback has stalled.")];
  return [table(["Task", "CPU", "At (UTC)", "Length", "Cause"], stats.stalls.map((stall) => [
    stall.task ? chip(stall.task) : "–", placeOf(stall), clock(stall.time),
    duration(stall.duration_ns),
    html("span", stall.cause === "core taken" ? "pill" : "pill warn", stall.cause),
  ]))];
}

export function packets({ stats, period }) {
  const loss = (count = 0) => html("span", count ? "bad" : "", amount(count));
  const terms = period(stats).packets;
  const sending = stats.ports.filter((port) => "sent" in port);
  const receiving = stats.ports.filter((port) => "queues" in port || !("sent" in port));
  return [
    stats.packets.received + stats.packets.dropped > 0 && table(
      ["Received", "Counted", "Filtered", "Not IP", "Malformed", "Dropped"],
      [[...["received", "counted", "filtered", "non_ip", "malformed"].map((term) =>
        amount(terms[term])), loss(terms.dropped)]]),
    receiving.length && table(["Port", "Received", "Dropped", "Ring wait p99"],
      receiving.map((port) => [port.name, amount(period(port).received), loss(period(port).dropped),
        port.arrival_stamps === 0 ? "no stamps" : quantile(period(port).ring_wait_ns, "p99")])),
    sending.length && table(["Port", "All sent", "All unsent"],
      sending.map((port) => [port.name, amount(port.sent), loss(port.unsent)])),
  ];
}

export function details({ stats }) {
  return Object.entries(stats.components).flatMap(([name, { counters, notes }]) => {
    const entries = [
      ...Object.entries(counters).map(([key, value]) => [key, exact(value)]),
      ...Object.entries(notes).map(([key, text]) => [key, visible(text)]),
    ];
    const terms = entries.flatMap(([key, value]) => [html("dt", "", key), html("dd", "", value)]);
    return terms.length ? [html("div", "", html("b", "", name), html("dl", "", terms))] : [];
  });
}

export function workers({ stats }) {
  const headings = ["Worker", "Machine", "Address", "State", "Tasks", "Links up", "Sent",
    "Lost tuples", "Restarts", "Last error"];
  const rows = (stats.workers ?? []).map((worker) => {
    const links = worker.links ?? [];
    const total = (key) => sum(links, (link) => link[key]);
    return [worker.worker, worker.machine, worker.address, worker.state, worker.tasks?.length,
      `${total("connected")} of ${links.length}`, bytes(total("sent_bytes")),
      amount(total("lost_tuples")), worker.restarts, worker.last_error];
  });
  return rows.length ? [table(headings, rows)] : [];
}
