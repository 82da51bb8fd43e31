// SPDX-License-Identifier: BSD-3-Clause
// Follows one topology: asks the server for its view each second, and works out how it ended.

const POLL_MS = 1000, PATIENCE_MS = 5000, TOKEN_KEY = "gale-token";
const ENDED = ["finished", "failed", "killed"];

// All that is known. `stats` and `results` are the last that came, even if the run has since gone.
export const run = {
  name: new URLSearchParams(location.search).get("name"),
  stats: null,
  results: null,
  topologies: [],
  refusal: null, // why the server gives no results
  takesToken: false,
  end: null, // {state, time, why?, abrupt?}
  previousEnd: null, // of an earlier run of this name, which the page was showing
  trouble: null, // {state, why}, while there are no new figures and no known end
};

let onChange = () => {};
let waiting = null; // aborts this tab's request for the end
let cutAt = null; // when that request lost its connection

// A browser opens only six connections to a server, so just one of its tabs waits for the end. It
// posts null when it takes over, and later what it has learnt.
const tabs = new BroadcastChannel("end");

// JSON's numbers are doubles in a browser, which would round a 64-bit hash or count.
function keepDigits(_, value, { source } = { source: "" }) {
  return /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
}

function parse(text) {
  const view = JSON.parse(text);
  if (view.results && /:-?\d{16}/.test(text)) view.results = JSON.parse(text, keepDigits).results;
  return view;
}

function ask(path, signal) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  return fetch(path, { signal, headers: token ? { "Gale-Token": token } : {} });
}

// A cluster keeps the state of a topology that has ended. One machine's server gives `end` instead.
function endOf({ end, stats }) {
  if (end || !ENDED.includes(stats?.state)) return end ?? null;
  const time = stats.time || run.end?.time || new Date().toISOString();
  return { state: stats.state, time, why: stats.note };
}

function accept(view) {
  const { stats } = view, end = endOf(view);
  const restarted = stats && run.stats && (stats.pid !== run.stats.pid ||
    (run.end && !run.end.abrupt && !end));
  if (restarted)
    run.previousEnd = view.previous_end ?? run.end ?? { state: "ended", time: run.stats.time };
  // A cluster's results go with its workers, so the last that were seen stay beside the error.
  const results = view.results?.error && !restarted ? { ...run.results, ...view.results } : view.results;
  if (stats) Object.assign(run, { stats, results });
  Object.assign(run, { end, trouble: null });
  // From here on the page stays with this topology, also when it is reloaded.
  if (stats && run.name === null) {
    run.name = stats.name;
    history.replaceState(null, "", `?${new URLSearchParams({ name: run.name })}`);
  }
}

function acceptEnd(news) {
  cutAt = news.cutAt ?? null;
  if (!cutAt) accept(news);
  onChange();
}

async function awaitEnd() {
  const request = waiting = new AbortController();
  let news = null;
  try {
    const reply = await ask("end.json", request.signal);
    if (reply.ok) {
      tabs.postMessage(null);
      const text = await reply.text().catch(() => "");
      news = text.trim() ? parse(text) : { cutAt: new Date().toISOString() };
    }
  } catch {
    // The next poll finds out what is wrong, and tries again.
  }
  if (waiting === request) waiting = null;
  if (!news || request.signal.aborted) return;
  tabs.postMessage(news);
  acceptEnd(news);
}

function stopWaiting() {
  waiting?.abort();
  waiting = null;
}

function noteSilence(error) {
  if (run.end) return;
  if (error.name === "TimeoutError")
    run.trouble = { state: "not answering", why: "The server does not answer." };
  else if (cutAt && navigator.onLine)
    run.end = { state: "killed", time: cutAt, abrupt: true };
  else
    run.trouble = { state: "disconnected", why: "The server cannot be reached." };
}

function noteAbsence({ error, topologies }) {
  const gone = topologies?.every(({ name }) => name !== run.name);
  const state = !gone ? "not answering" : run.stats ? "ended" : "not running";
  if (!run.end) run.trouble = { state, why: `${error[0].toUpperCase()}${error.slice(1)}.` };
}

async function refresh() {
  const query = new URLSearchParams(run.name === null ? {} : { name: run.name });
  const endBefore = run.end, cutBefore = cutAt;
  try {
    // @ts-ignore: Debian 12's TypeScript is older than AbortSignal.timeout.
    const reply = await ask(`view.json?${query}`, AbortSignal.timeout(PATIENCE_MS));
    const view = parse(await reply.text());
    if (run.end !== endBefore) return; // the last reply has overtaken this one
    if (cutAt === cutBefore) cutAt = null; // else this reply may be from before the cut
    run.topologies = view.topologies ?? [];
    run.refusal = view.refusal;
    run.takesToken = view.takes_token;
    if (view.error) noteAbsence(view);
    else accept(view);
    if (view.own_server && !waiting) awaitEnd();
  } catch (error) {
    noteSilence(error);
  } finally {
    onChange();
  }
}

// The token lasts as long as the tab, and is never part of a URL.
export function useToken(token) {
  // No token has other characters than these, and fetch would refuse them in a header.
  sessionStorage.setItem(TOKEN_KEY, token.trim().replace(/[^!-~]/g, "?"));
  stopWaiting();
  refresh();
}

export async function follow(listener) {
  onChange = listener;
  tabs.onmessage = ({ data }) => (data ? acceptEnd(data) : stopWaiting());
  for (;;) {
    if (!document.hidden || !run.stats) await refresh().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
