// SPDX-License-Identifier: BSD-3-Clause
// The header and the notices: which run this is, its state, and how and when it ended.
import { byId, html, patch } from "./elements.js";
import { counted, moment, uptime, visible } from "./formats.js";

const TONES = {
  active: "good", finished: "good", connecting: "",
  failed: "bad", killed: "bad", degraded: "bad", disconnected: "bad", "not answering": "bad",
};

const notice = (tone, title, ...content) =>
  html("div", `banner ${tone}`, html("strong", "", title), html("span", "", content));

function explainEnd({ state, why, abrupt }, { refusal, stats }) {
  if (why) return visible(why);
  if (abrupt) {
    return "It did not drain: its process was killed outright or crashed, or the way to it was " +
      `cut.${stats ? ` These figures are from ${moment(stats.time)}.` : ""}`;
  }
  if (state === "killed") return "It was told to stop, by gale kill or a signal.";
  return state === "failed" && refusal ? "The cause is shown only where results are." : "";
}

const endWords = ({ state, time }) =>
  `${state === "killed" ? "was killed" : state} at ${moment(time)}.`;

function notices(run, tone) {
  const { end, previousEnd, trouble, stats } = run;
  return [
    end && notice(tone, end.state, `The run ${endWords(end)} `, explainEnd(end, run)),
    trouble && notice(tone, trouble.state, trouble.why,
      stats?.time && ` These figures are from ${moment(stats.time)}.`),
    previousEnd && notice("warn", "restarted",
      `This is a new run. The one before ${endWords(previousEnd)} `, visible(previousEnd.why ?? "")),
    stats?.note && !end && notice("warn", "note", stats.note),
  ];
}

// Each link is kept while its topology is listed, so that the focus never slips to another.
function showTopologies({ topologies, name: current }) {
  const nav = byId("others");
  const names = new Set(topologies.map(({ name }) => name).filter((name) => name !== current));
  for (const link of [...nav.children]) if (!names.delete(link.textContent)) link.remove();
  nav.append(...[...names].map((name) =>
    html("a", { href: `?${new URLSearchParams({ name })}` }, name)));
}

export function showStatus(run) {
  const { stats } = run, name = stats?.name ?? run.name ?? "";
  const state = (run.end ?? run.trouble ?? stats)?.state ?? "connecting";
  const tone = TONES[state] ?? "warn";
  document.title = [state !== "active" && state, name, "Gale"].filter(Boolean).join(" · ");
  byId("state").className = `pill ${tone}`;
  byId("json").setAttribute("href", `stats.json?${new URLSearchParams({ name })}`);
  patch(byId("name"), [name]);
  patch(byId("state"), [state]);
  patch(byId("where"), [stats && [
    stats.workers ? counted(stats.workers.length, "worker") : stats.host,
    `${run.end ? "ran" : "up"} ${uptime(stats.uptime)}`,
  ].join(" · ")]);
  patch(byId("notices"), notices(run, tone));
  showTopologies(run);
}
