// SPDX-License-Identifier: BSD-3-Clause
// Every statistic: its name and type, how it merges across workers, and its Prometheus metric.
#include "control/observe/members.h"

// clang-format off
#define TYPE_OF(value)                                                                             \
	_Generic(value, uint64_t: MEMBER_COUNT, double: MEMBER_REAL, int: MEMBER_ID,               \
		 bool: MEMBER_FLAG, const char *: MEMBER_TEXT, default: MEMBER_STRUCT)
#define ROW(tag, path, name, ...)                                                                  \
	{ name, offsetof(struct tag, path), TYPE_OF(((struct tag *)0)->path), __VA_ARGS__ }
#define LIST(tag, path, name, type, members, ...)                                                  \
	{ name, offsetof(struct tag, path), type, members,                                         \
	  sizeof(*((struct tag *)0)->path.items), __VA_ARGS__ }

#define VALUE(tag, name, ...) ROW(tag, name, #name, __VA_ARGS__)
#define ARRAY(tag, name, ...) LIST(tag, name, #name, MEMBER_ARRAY, __VA_ARGS__)
#define MAP(tag, name, ...) LIST(tag, name, #name, MEMBER_MAP, __VA_ARGS__)
#define PLACE(tag, name, ...) ROW(tag, place.name, #name, __VA_ARGS__)
#define WORKER(tag, name, ...)                                                                     \
	PLACE(tag, name, .presence = OMITTED_IF_NONE, .of_worker = true, __VA_ARGS__)

// An item shows the whole run's figures as its own members, and repeats them for the other periods.
#define PERIODS(tag, members)                                                                      \
	ROW(tag, period[WHOLE_RUN], "", members),                                                  \
	ROW(tag, period[LAST_SECOND], "last_second", members),                                     \
	ROW(tag, period[LAST_MINUTE], "last_minute", members)
#define TOTAL(name, ...) ROW(snapshot_period, counts.name, #name, __VA_ARGS__)
#define FIGURE(name) VALUE(snapshot_period, name)
#define HISTOGRAM(name, metric, help)                                                              \
	{ #name, offsetof(struct snapshot_period, name), MEMBER_HISTOGRAM, histogram,              \
	  METRIC(metric, "summary", help) }

#define METRIC(name, type, text) .metric = "gale_" name, .metric_type = type, .help = text
#define COUNTER(name, help) METRIC(name "_total", "counter", help)
#define GAUGE(name, help) METRIC(name, "gauge", help)
// clang-format on

// Quantiles cannot be merged. Those of the worst worker are an upper bound.
static const struct snapshot_member histogram[] = {
	VALUE(snapshot_histogram, count),
	VALUE(snapshot_histogram, sum),
	VALUE(snapshot_histogram, mean),
	VALUE(snapshot_histogram, p50, .merge = MERGE_MAX),
	VALUE(snapshot_histogram, p99, .merge = MERGE_MAX),
	VALUE(snapshot_histogram, p999, .merge = MERGE_MAX),
	VALUE(snapshot_histogram, max, .merge = MERGE_MAX),
	{ 0 },
};

const struct snapshot_member snapshot_packet_members[] = {
	VALUE(snapshot_packets, received),
	VALUE(snapshot_packets, malformed),
	VALUE(snapshot_packets, non_ip),
	VALUE(snapshot_packets, filtered),
	VALUE(snapshot_packets, counted),
	VALUE(snapshot_packets, dropped),
	{ 0 },
};

static const struct snapshot_member counter[] = {
	VALUE(snapshot_counter, name, .merge = MERGE_KEY),
	ROW(snapshot_counter, value, ""),
	{ 0 },
};

static const struct snapshot_member note[] = {
	VALUE(snapshot_note, name, .merge = MERGE_KEY),
	ROW(snapshot_note, text, ""),
	{ 0 },
};

static const struct snapshot_member plain_text[] = { { "", 0, MEMBER_TEXT }, { 0 } };
static const struct snapshot_member plain_count[] = { { "", 0, MEMBER_COUNT }, { 0 } };

static const struct snapshot_member component_period[] = {
	TOTAL(executed, COUNTER("component_executed", "Tuples that the component took.")),
	TOTAL(emitted, COUNTER("component_emitted", "Tuples that the component emitted.")),
	TOTAL(acked, COUNTER("component_acked", "A spout's trees or a bolt's tuples, acked.")),
	TOTAL(failed, COUNTER("component_failed", "A spout's trees or a bolt's tuples, failed.")),
	TOTAL(timed_out),
	TOTAL(undelivered),
	FIGURE(rate),
	{ 0 },
};

static const struct snapshot_member own_loss[] = {
	VALUE(snapshot_own_loss, cause, .merge = MERGE_KEY),
	VALUE(snapshot_own_loss, unit, .merge = MERGE_KEY),
	ROW(snapshot_own_loss, counts[WHOLE_RUN], "count"),
	ROW(snapshot_own_loss, counts[LAST_SECOND], "last_second"),
	ROW(snapshot_own_loss, counts[LAST_MINUTE], "last_minute"),
	{ 0 },
};

// It is a gauge because a count can move to another cause, once that is known.
static const struct snapshot_member loss[] = {
	VALUE(snapshot_loss, where, .merge = MERGE_KEY, .label = "where"),
	VALUE(snapshot_loss, cause, .merge = MERGE_KEY, .label = "cause"),
	VALUE(snapshot_loss, unit, .merge = MERGE_KEY, .label = "unit"),
	VALUE(snapshot_loss, count, GAUGE("lost", "What the run has lost, by place and cause.")),
	{ 0 },
};

static const struct snapshot_member component[] = {
	VALUE(snapshot_component, name, .merge = MERGE_KEY, .label = "component"),
	VALUE(snapshot_component, type, .presence = NULL_IF_NONE),
	VALUE(snapshot_component, kind),
	VALUE(snapshot_component, parallelism, .merge = MERGE_MAX),
	VALUE(snapshot_component, rebalanceable),
	VALUE(snapshot_component, pending),
	MAP(snapshot_component, counters, counter, .label = "name",
	    METRIC("component_value", "untyped", "The component's own counters and gauges.")),
	MAP(snapshot_component, notes, note),
	ARRAY(snapshot_component, losses, own_loss, .presence = OMITTED_IF_NONE),
	PERIODS(snapshot_component, component_period),
	{ 0 },
};

static const struct snapshot_member lcore_period[] = {
	FIGURE(busy),
	TOTAL(busy_ns, COUNTER("lcore_busy_seconds", "Time in callbacks that did work.")),
	FIGURE(preempted),
	TOTAL(preempted_ns, COUNTER("lcore_preempted_seconds", "Time lost to other threads.")),
	TOTAL(involuntary_switches,
	      COUNTER("lcore_involuntary_switches", "Times that the kernel took the CPU.")),
	TOTAL(stalls),
	TOTAL(tuples, COUNTER("lcore_tuples", "Tuples executed by bolts and emitted by spouts.")),
	FIGURE(cycles_per_tuple),
	HISTOGRAM(batch_size, "lcore_batch_size", "Tuples in a batch."),
	HISTOGRAM(latency_ns, "lcore_latency_seconds", "A batch's queue wait plus its service."),
	{ 0 },
};

static const struct snapshot_member lcore_second[] = {
	VALUE(snapshot_second, busy),
	VALUE(snapshot_second, latency_from),
	ARRAY(snapshot_second, latency, plain_count),
	{ 0 },
};

static const struct snapshot_member lcore[] = {
	WORKER(snapshot_lcore, worker, .label = "worker"),
	WORKER(snapshot_lcore, host),
	PLACE(snapshot_lcore, lcore, .label = "lcore"),
	PLACE(snapshot_lcore, cpu, .label = "cpu"),
	ARRAY(snapshot_lcore, tasks, plain_text),
	PERIODS(snapshot_lcore, lcore_period),
	ARRAY(snapshot_lcore, history, lcore_second, .presence = OMITTED_IF_NONE),
	{ 0 },
};

static const struct snapshot_member task_period[] = {
	TOTAL(executed, COUNTER("task_executed", "Tuples that the task took.")),
	TOTAL(emitted, COUNTER("task_emitted", "Tuples that the task emitted.")),
	TOTAL(acked),
	TOTAL(failed),
	TOTAL(timed_out),
	FIGURE(rate),
	TOTAL(batches),
	FIGURE(busy),
	TOTAL(busy_ns, COUNTER("task_busy_seconds", "Time in the task's callbacks that did work.")),
	FIGURE(backpressured),
	TOTAL(backpressured_ns,
	      COUNTER("task_backpressured_seconds", "Time with output that could not be sent.")),
	FIGURE(holding_back),
	FIGURE(throttled),
	TOTAL(stalls, COUNTER("task_stalls", "Stalls that the task caused.")),
	HISTOGRAM(queue_wait_ns, "task_queue_wait_seconds", "A batch's wait in the task's ring."),
	HISTOGRAM(service_ns, "task_service_seconds", "The callback's own time for a batch."),
	{ 0 },
};

static const struct snapshot_member task[] = {
	VALUE(snapshot_task, name, .label = "task"),
	VALUE(snapshot_task, component, .label = "component"),
	WORKER(snapshot_task, worker),
	WORKER(snapshot_task, host),
	PLACE(snapshot_task, lcore),
	PLACE(snapshot_task, cpu, GAUGE("task_cpu", "The CPU that runs the task.")),
	VALUE(snapshot_task, ring_fill, GAUGE("task_ring_fill_ratio", "Its fullest input ring.")),
	VALUE(snapshot_task, stuck_ns,
	      GAUGE("task_stuck_seconds", "How long a callback has not returned, from 1 s on.")),
	PERIODS(snapshot_task, task_period),
	{ 0 },
};

static const struct snapshot_member edge_period[] = {
	TOTAL(tuples, COUNTER("edge_tuples", "Tuples sent along the edge.")),
	TOTAL(shed, COUNTER("edge_shed", "Tuples discarded by overflow: drop.")),
	FIGURE(rate),
	{ 0 },
};

static const struct snapshot_member edge[] = {
	VALUE(snapshot_edge, from, .merge = MERGE_KEY, .label = "from"),
	VALUE(snapshot_edge, to, .merge = MERGE_KEY, .label = "to"),
	VALUE(snapshot_edge, stream, .merge = MERGE_KEY, .label = "stream"),
	VALUE(snapshot_edge, grouping),
	VALUE(snapshot_edge, overflow),
	VALUE(snapshot_edge, ring_fill, .merge = MERGE_MAX),
	PERIODS(snapshot_edge, edge_period),
	{ 0 },
};

static const struct snapshot_member port_period[] = {
	ROW(snapshot_period, counts.packets.received, "received",
	    COUNTER("port_received", "Packets received from the port.")),
	ROW(snapshot_period, counts.packets.dropped, "dropped",
	    COUNTER("port_dropped", "Packets lost before Gale could read them.")),
	FIGURE(rate),
	HISTOGRAM(ring_wait_ns, "port_ring_wait_seconds",
		  "From a packet's stamp until Gale read it."),
	{ 0 },
};

static const struct snapshot_member port[] = {
	VALUE(snapshot_port, name, .label = "port"),
	WORKER(snapshot_port, worker, .label = "worker"),
	WORKER(snapshot_port, host),
	PERIODS(snapshot_port, port_period),
	LIST(snapshot_port, counters, "", MEMBER_MAP, counter),
	{ 0 },
};

static const struct snapshot_member stall[] = {
	VALUE(snapshot_stall, time),
	WORKER(snapshot_stall, worker),
	WORKER(snapshot_stall, host),
	PLACE(snapshot_stall, cpu),
	VALUE(snapshot_stall, task, .presence = NULL_IF_NONE),
	VALUE(snapshot_stall, duration_ns),
	VALUE(snapshot_stall, cause),
	{ 0 },
};

// A worker lists only the CPUs that it may use, so a machine's are the union of its workers'.
static const struct snapshot_member cpu[] = {
	VALUE(snapshot_cpu, cpu, .merge = MERGE_KEY),
	VALUE(snapshot_cpu, core),
	VALUE(snapshot_cpu, cache),
	VALUE(snapshot_cpu, node),
	{ 0 },
};

static const struct snapshot_member machine[] = {
	VALUE(snapshot_machine, host, .merge = MERGE_KEY, .of_worker = true),
	ARRAY(snapshot_machine, cpus, cpu),
	{ 0 },
};

static const struct snapshot_member worker[] = {
	VALUE(snapshot_worker, worker),     VALUE(snapshot_worker, machine),
	VALUE(snapshot_worker, state),      VALUE(snapshot_worker, restarts),
	VALUE(snapshot_worker, last_error), { 0 },
};

static const struct snapshot_member bottleneck[] = {
	VALUE(snapshot_bottleneck, kind, .label = "kind"),
	VALUE(snapshot_bottleneck, task, .presence = OMITTED_IF_NONE, .label = "task"),
	VALUE(snapshot_bottleneck, cpu, .presence = OMITTED_IF_NONE, .label = "cpu"),
	VALUE(snapshot_bottleneck, worker, .presence = OMITTED_IF_NONE, .label = "worker"),
	VALUE(snapshot_bottleneck, title),
	VALUE(snapshot_bottleneck, summary),
	VALUE(snapshot_bottleneck, advice),
	{ 0 },
};

static const struct snapshot_member memory[] = {
	VALUE(snapshot_memory, state),
	VALUE(snapshot_memory, buffers),
	VALUE(snapshot_memory, budget),
	VALUE(snapshot_memory, heap),
	{ 0 },
};

static const struct snapshot_member checkpoints[] = {
	VALUE(snapshot_checkpoints, interval_ns, .merge = MERGE_MAX),
	VALUE(snapshot_checkpoints, taken, .merge = MERGE_MAX,
	      COUNTER("checkpoints_taken", "Checkpoints that were written.")),
	VALUE(snapshot_checkpoints, failed, .merge = MERGE_MAX,
	      COUNTER("checkpoints_failed", "Checkpoints that could not be written.")),
	VALUE(snapshot_checkpoints, bytes,
	      GAUGE("checkpoint_bytes", "The size of the last checkpoint.")),
	VALUE(snapshot_checkpoints, duration_ns, .merge = MERGE_MAX,
	      GAUGE("checkpoint_duration_seconds", "How long the last checkpoint took.")),
	VALUE(snapshot_checkpoints, age_ns, .merge = MERGE_MAX,
	      GAUGE("checkpoint_age_seconds",
		    "Time since the last checkpoint, or the run, began.")),
	{ 0 },
};

static const struct snapshot_member topology_period[] = {
	TOTAL(packets, snapshot_packet_members),
	TOTAL(tuples),
	FIGURE(rate),
	VALUE(snapshot_period, paused, .merge = MERGE_MAX),
	TOTAL(paused_ns, .merge = MERGE_MAX,
	      COUNTER("paused_seconds", "Time that the whole process was paused.")),
	HISTOGRAM(arrival_to_sink_ns, "arrival_to_sink_seconds",
		  "From a packet's stamp, or else the spout's callback, to the finished write."),
	HISTOGRAM(complete_ns, "complete_seconds", "From the start of a tuple tree to its ack."),
	{ 0 },
};

static const struct snapshot_member topology_second[] = { VALUE(snapshot_second, rate), { 0 } };

const struct snapshot_member snapshot_members[] = {
	VALUE(snapshot, version),
	VALUE(snapshot, name, .label = "topology"),
	VALUE(snapshot, state),
	VALUE(snapshot, pid, .presence = OMITTED_IF_NONE),
	VALUE(snapshot, uptime, .merge = MERGE_MAX,
	      GAUGE("uptime_seconds", "Time since the lcores started.")),
	VALUE(snapshot, host, .presence = OMITTED_IF_NONE),
	VALUE(snapshot, time),
	VALUE(snapshot, seconds, .merge = MERGE_MAX),
	VALUE(snapshot, busy_poll),
	VALUE(snapshot, auto_pin),
	VALUE(snapshot, bottleneck, bottleneck,
	      GAUGE("bottleneck", "The verdict, in its labels; always 1.")),
	MAP(snapshot, packets, counter, .label = "term",
	    COUNTER("packets", "Packets, by what became of them.")),
	PERIODS(snapshot, topology_period),
	ARRAY(snapshot, history, topology_second, .presence = OMITTED_IF_NONE,
	      .merge = MERGE_BY_AGE),
	VALUE(snapshot, lost),
	ARRAY(snapshot, losses, loss),
	VALUE(snapshot, lost_workers, .presence = OMITTED_IF_NONE),
	VALUE(snapshot, lost_tuples, .presence = OMITTED_IF_NONE),
	VALUE(snapshot, memory, memory),
	VALUE(snapshot, checkpoints, checkpoints, .presence = OMITTED_IF_NONE),
	MAP(snapshot, components, component),
	ARRAY(snapshot, lcores, lcore),
	ARRAY(snapshot, tasks, task),
	ARRAY(snapshot, edges, edge),
	ARRAY(snapshot, ports, port),
	ARRAY(snapshot, stalls, stall),
	ARRAY(snapshot, machines, machine),
	ARRAY(snapshot, workers, worker, .presence = OMITTED_IF_NONE),
	{ 0 },
};
