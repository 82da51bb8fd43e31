// SPDX-License-Identifier: BSD-3-Clause
// Finds all that a run has lost since it began, as a list of {count, unit, where, cause}.
import { sum } from "./lists.js";

const TOO_LONG = { too_long: ["line", "too long"] };

// The components' own counters that mean loss, by type: [unit, cause].
const LOSS_COUNTERS = new Map(Object.entries({
  alert: { untracked: ["row", "no memory for its key"] },
  collector: {
    lost_datagrams: ["datagram", "did not arrive"],
    lost_records: ["record", "did not arrive"],
    lost_samples: ["sample", "dropped by the exporter"],
    lost_fragments: ["datagram", "lacked a fragment"],
    no_template: ["set", "had no template"],
    too_many_exporters: ["datagram", "beyond max_exporters"],
    truncated: ["datagram", "cut short"],
    bad_set: ["set", "malformed"],
    bad_record: ["record", "malformed"],
    too_large: ["record", "malformed"],
  },
  devices: { ...TOO_LONG, broken_lines: ["line", "cut short by a dropped connection"] },
  ipfix: { send_errors: ["message", "could not be sent"] },
  join: { overflow: ["row", "did not fit in memory"] },
  kafka: { lost: ["message", "deleted before they were read"] },
  parse: { unparsed: ["line", "could not be parsed"] },
  pcap: {
    not_written: ["packet", "could not be written"],
    over_max_size: ["packet", "beyond max_size"],
  },
  redis: { too_long: ["message", "too long"] },
  tail: { ...TOO_LONG, lost_bytes: ["byte", "truncated before they were read"] },
  top: { overflow: ["row", "did not fit in memory"] },
}));

// Splits a total by the port's counters of its causes, such as dropped_ring_full.
function byCause(port, total, where) {
  const causes = Object.entries(port).filter(([key]) => key.startsWith(`${total}_`)).map(
    ([key, count]) => ({ count, cause: key.replace("_", ": ").replaceAll("_", " ") }));
  // The counters are read one after another, so the causes may be ahead of the total or behind it.
  let left = port[total];
  return [...causes, { count: left, cause: total }].map(({ count, cause }) => {
    count = Math.min(count, left);
    left -= count;
    return { count, unit: "packet", where, cause };
  });
}

function ofInput({ ports, packets }) {
  const elsewhere = packets.dropped - sum(ports, (port) => port.dropped);
  return [
    ...ports.flatMap((port) => byCause(port, "dropped", port.name)),
    { count: elsewhere, unit: "packet", where: "input", cause: "dropped before Gale" },
  ];
}

function ofComponent([where, { type, kind, undelivered, counters }], edges) {
  // A stream with a counter's name carries those rows on, as `parse` does, if it has a subscriber.
  const passedOn = (stream) => edges.some((edge) => edge.from === where && edge.stream === stream);
  const own = Object.entries(LOSS_COUNTERS.get(type) ?? {}).filter(([name]) => !passedOn(name))
    .map(([name, [unit, cause]]) => ({ count: counters[name], unit, where, cause }));
  const rejected = kind === "spout" ? counters.rejected : 0;
  return [
    { count: undelivered, unit: "row", where, cause: "undelivered", failsTreesAt: where },
    { count: rejected, unit: "record", where, cause: "rejected", failsTreesAt: where },
    ...own,
  ];
}

function reachableFrom(name, edges) {
  const names = new Set([name]);
  for (const from of names) for (const edge of edges) if (edge.from === from) names.add(edge.to);
  return names;
}

// A tuple that is shed or undelivered fails its tree too, and must not count twice.
function ofTrees({ components, edges }, counted) {
  const unclaimed = new Map(counted.map((loss) => [loss, loss.count]));
  const spouts = Object.entries(components).filter(([, { kind }]) => kind === "spout");
  return spouts.flatMap(([where, { failed, timed_out: timedOut, counters }]) => {
    const downstream = reachableFrom(where, edges);
    let count = failed - timedOut;
    for (const [loss, left] of unclaimed) {
      const claimed = downstream.has(loss.failsTreesAt) ? Math.min(count, left) : 0;
      unclaimed.set(loss, left - claimed);
      count -= claimed;
    }
    const replay = counters.replayed ? ", then replayed" : "";
    return [
      { count, unit: "tree", where, cause: `failed${replay}` },
      { count: timedOut, unit: "tree", where, cause: `timed out${replay}` },
    ];
  });
}

export function lossesOf(stats) {
  const some = (losses) => losses.filter(({ count }) => count > 0);
  const counted = some([
    ...ofInput(stats),
    ...stats.edges.map(({ from, to, shed }) =>
      ({ count: shed, unit: "tuple", where: `${from} → ${to}`, cause: "shed", failsTreesAt: to })),
    ...Object.entries(stats.components).flatMap((entry) => ofComponent(entry, stats.edges)),
    { count: stats.lost_tuples, unit: "tuple", where: "cluster", cause: "lost between workers" },
    { count: stats.lost_workers, unit: "worker", where: "cluster", cause: "ended without draining" },
  ]);
  return some([...counted, ...ofTrees(stats, counted)]).sort((a, b) => b.count - a.count);
}
