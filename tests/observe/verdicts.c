// SPDX-License-Identifier: BSD-3-Clause
// Naming the bottleneck, merging workers and writing metrics, on statistics that are made up for
// the case.
#include <criterion/criterion.h>

#include <gale/memory.h>

#include "control/observe/fields.h"
#include "control/observe/metrics.h"
#include "control/observe/stats.h"

struct figures {
	int lcore;
	double busy, backpressured, holding_back;
	int stalls;
};

// A chain a:0, b:0, c:0 on two lcores.
static json_t *make_stats(const struct figures tasks[3], double second_preempted)
{
	json_t *stats = json_pack("{ss s[] s[]}", "state", "finished", "tasks", "lcores");
	double busy[2] = { 0 };
	for (int i = 0; i < 3; i++) {
		busy[tasks[i].lcore] += tasks[i].busy;
		json_array_append_new(member(stats, "tasks"),
				      json_pack("{so si si sf sf sf si}", "name",
						json_sprintf("%c:0", 'a' + i), "lcore",
						tasks[i].lcore, "cpu", tasks[i].lcore, "busy",
						tasks[i].busy, "backpressured",
						tasks[i].backpressured, "holding_back",
						tasks[i].holding_back, "stalls", tasks[i].stalls));
		json_object_set_new(json_array_get(member(stats, "tasks"), i), "rate",
				    json_real(1e6));
	}
	for (int i = 0; i < 2; i++)
		json_array_append_new(member(stats, "lcores"),
				      json_pack("{si si sf sf}", "lcore", i, "cpu", i, "busy",
						busy[i], "preempted", i ? second_preempted : 0));
	return stats;
}

Test(observe, the_bottleneck_is_what_holds_the_rest_back)
{
	static const struct {
		const char *kind, *task;
		struct figures tasks[3];
		double preempted;
	} cases[] = {
		{ "none", "", { { 0, 0.3 }, { 1, 0.4 }, { 1, 0.1 } } },
		{ "cpu", "a:0", { { 0, 0.99 }, { 1, 0.4 }, { 1, 0.1 } } },
		{ "cpu", "b:0", { { 0, 0.1, 0.9 }, { 1, 0.95, 0, 1 }, { 0, 0.1 } } },
		// Its ring is full, but only because its neighbour leaves it no time.
		{ "cpu", "c:0", { { 0, 0.1, 0.9 }, { 1, 0.1, 0, 1 }, { 1, 0.85 } } },
		{ "blocked", "c:0", { { 0, 0.1, 0.9 }, { 0, 0.1, 0.9, 1 }, { 1, 0.1, 0, 1 } } },
		{ "preempted", "", { { 0, 0.1, 0.9 }, { 1, 0.9, 0, 1 }, { 1, 0.1 } }, 0.5 },
		{ "stalls",
		  "b:0",
		  { { 0, 0.1 }, { 1, 0.1, .stalls = 9 }, { 1, 0.1, .stalls = 1 } } },
	};
	for (size_t i = 0; i < GALE_COUNT(cases); i++) {
		json_t *stats = make_stats(cases[i].tasks, cases[i].preempted);
		struct snapshot *snapshot = snapshot_from_json(stats);
		snapshot_analyse(snapshot);
		cr_expect_str_eq(snapshot->bottleneck.kind, cases[i].kind, "case %zu", i);
		cr_expect_str_eq(snapshot->bottleneck.task ?: "", cases[i].task, "case %zu", i);
		snapshot_free(snapshot);
		json_decref(stats);
	}
}

static json_t *parse(const char *text)
{
	char *copy = strdup(text);
	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	json_t *value = json_loads(copy, 0, NULL);
	free(copy);
	cr_assert_not_null(value);
	return value;
}

#define LCORES(first, second)                                                                      \
	"'lcores': [{'lcore': 0, 'cpu': 0, 'tasks': ['b:0'], 'last_second': {" first "}},"         \
	"{'lcore': 1, 'cpu': 1, 'last_second': {" second "}}]"
#define TASK_B(figures)                                                                            \
	"'tasks': [{'name': 'b:0', 'component': 'b', 'lcore': 0, 'cpu': 0, 'last_second': "        \
	"{" figures "}}]"
#define BOLT_B(members) "'components': {'b': {'kind': 'bolt', " members "}}"
#define SPOUT_B(members) "'components': {'b': {'kind': 'spout', " members "}}"
#define DROPS(members) "'ports': [{'name': 'eth0', 'last_minute': {'dropped': 70}, " members "}]"
#define DROPS_NOW DROPS("'last_second': {'dropped': 7}")
#define BUSY_B(other) LCORES("'busy': 1.0", other) "," TASK_B("'busy': 1.0, 'rate': 1.0")

Test(observe, the_verdict_does_not_mislead)
{
	static const struct {
		const char *stats, *kind, *said, *not_said;
	} cases[] = {
		{ DROPS_NOW, "loss", "eth0 dropped 70 packets in the last minute" },
		{ DROPS_NOW, "loss", "--busy-poll" },
		{ DROPS_NOW ", 'busy_poll': true", "loss", "Bursts", "--busy-poll" },
		{ DROPS("'dropped': 70, 'dropped_errors': 70"), "loss", "cable", "Bursts" },
		{ DROPS("'dropped': 70"), "loss", "shows no loss", "Bursts" },
		{ DROPS_NOW ", 'state': 'inactive'", "loss", "paused" },
		{ DROPS_NOW "," BUSY_B("") "," SPOUT_B("'pending': 0"), "loss", "b:0 takes 100%",
		  "keep up" },
		{ DROPS_NOW "," LCORES("'busy': 0.02, 'preempted': 0.5", ""), "loss",
		  "CPU 0 is shared" },
		{ BOLT_B("'last_minute': {'undelivered': 1}"), "loss",
		  "b could not deliver 1 row " },
		{ TASK_B("'holding_back': 1.0") ", 'edges': [{'from': 'a', 'to': 'b', "
						"'overflow': 'drop', 'last_minute': {'shed': 5}}]",
		  "loss", "a -> b shed 5", "overflow" },
		{ TASK_B("'holding_back': 1.0") ", 'edges': [{'from': 'a', 'to': 'b'}]", "blocked",
		  "overflow: drop" },
		// The lcore has time to spare, so it is not what keeps the ring full.
		{ LCORES("'busy': 0.6", "") "," TASK_B("'holding_back': 1.0, 'rate': 1.0"),
		  "blocked", "outside" },
		{ TASK_B("'backpressured': 0.9"), "blocked", "could not deliver" },
		{ "'state': 'inactive'," BUSY_B(""), "paused", "gale activate" },
		{ "'checkpoints': {'interval_ns': 1, 'age_ns': 40000000000}", "checkpoint",
		  "for 40" },
		{ "'state': 'draining'", "draining", "stopping" },
		{ "'state': 'failed'", "failed", "failed" },
		{ "'workers': [{'worker': 2, 'state': 'absent'}]", "degraded",
		  "Worker 2 is absent" },
		{ TASK_B("'throttled': 1.0"), "throttled", "b:0 is stalled" },
		{ SPOUT_B("'notes': {'state': 'reconnecting to x'}"), "disconnected",
		  "reconnecting to x" },
		{ SPOUT_B("'notes': {'state': 'connected to x'}"), "none", "emitted nothing" },
		{ SPOUT_B("'notes': {'port.eth0.link': 'down'}") ", 'ports': [{'name': 'eth0'}]",
		  "disconnected", "eth0 is down" },
		{ TASK_B("'holding_back': 1.0") "," BOLT_B(
			  "'notes': {'port.eth0.link': 'down'}") ", 'ports': [{'name': 'eth0'}]",
		  "blocked", "eth0 is down", "overflow" },
		{ BOLT_B("'undelivered': 9, 'last_minute': {'undelivered': 9}") ", 'ports': "
										"[{'name': 'eth0', "
										"'unsent_too_long':"
										" 8}]",
		  "loss", "MTU" },
		{ SPOUT_B("'last_second': {'acked': 6, 'failed': 4, 'timed_out': 4}"), "failing",
		  "4 of 10" },
		{ "'last_second': {'paused': 0.6, 'paused_ns': 9}," BUSY_B(""), "stalls",
		  "whole process" },
		{ LCORES("'busy': 0.02, 'preempted': 0.95", ""), "none", "2%" },
		{ BUSY_B("") "," BOLT_B("'rebalanceable': true"), "cpu", "gale rebalance" },
		{ BUSY_B("") "," BOLT_B("'rebalanceable': false"), "cpu", "parallelism",
		  "rebalance" },
		{ BUSY_B("'busy': 0.9") "," BOLT_B("'rebalanceable': true"), "cpu", "more cores",
		  "rebalance" },
		{ LCORES("'busy': 1.0", "") "," TASK_B("'busy': 0.5") "," BOLT_B(
			  "'pending': 0") ", 'auto_pin': true",
		  "cpu", "Auto-pin", "gale tune" },
	};
	for (size_t i = 0; i < GALE_COUNT(cases); i++) {
		GALE_AUTO_FREE char *text = gale_sprintf("{%s}", cases[i].stats);
		json_auto_t *stats = parse(text);
		stats_renew_verdict(stats);
		const json_t *verdict = member(stats, "bottleneck");
		GALE_AUTO_FREE char *words = gale_sprintf("%s %s", text_at(verdict, "summary"),
							  text_at(verdict, "advice"));
		cr_expect_str_eq(text_at(verdict, "kind"), cases[i].kind, "case %zu: %s", i, words);
		cr_expect(strstr(words, cases[i].said), "case %zu: %s", i, words);
		cr_expect(!cases[i].not_said || !strstr(words, cases[i].not_said), "case %zu: %s",
			  i, words);
	}
}

// A merged object has every member, also those that the made-up workers leave out.
static bool includes(const json_t *found, json_t *expected)
{
	bool same = json_array_size(found) == json_array_size(expected);
	const char *key;
	json_t *part;
	size_t i;
	json_array_foreach(expected, i, part)
		same &= includes(json_array_get(found, i), part);
	json_object_foreach(expected, key, part)
		same &= includes(member(found, key), part);
	return json_is_array(expected) || json_is_object(expected) ? same
								   : json_equal(found, expected);
}

static void expect_member(const json_t *stats, const char *key, const char *text)
{
	json_t *expected = parse(text);
	cr_expect(includes(member(stats, key), expected), "%s differs", key);
	json_decref(expected);
}

Test(observe, each_loss_counts_once_across_workers)
{
	json_auto_t *workers = parse(
		"[{'packets': {'dropped': 1000},"
		"  'ports': [{'name': 'eth1', 'dropped': 900, 'dropped_ring_full': 600,"
		"             'dropped_missed': 400, 'dropped_errors': 0}],"
		"  'components': {'s': {'kind': 'spout', 'failed': 40, 'timed_out': 2},"
		"   'other': {'kind': 'spout', 'failed': 9},"
		"   'b': {'losses': [{'cause': 'too long', 'unit': 'line', 'count': 3}]}},"
		"  'edges': [{'from': 's', 'to': 'b', 'shed': 20}, {'from': 'b', 'to': 'c'}]},"
		" {'components': {'c': {'undelivered': 11},"
		"   'b': {'losses': [{'cause': 'too long', 'unit': 'line', 'count': 1}]}}}]");
	json_auto_t *stats = stats_merge(workers);
	json_object_set_new(stats, "lost_workers", json_integer(1));
	stats_renew_verdict(stats);
	expect_member(stats, "losses",
		      "[{'where': 'eth1', 'cause': 'dropped: ring full', 'count': 600},"
		      " {'where': 'eth1', 'cause': 'dropped: missed', 'count': 300},"
		      " {'where': 'input', 'count': 100, 'unit': 'packet'},"
		      " {'where': 's -> b', 'cause': 'shed', 'count': 20},"
		      " {'where': 'c', 'cause': 'undelivered', 'count': 11},"
		      " {'where': 'other', 'cause': 'failed', 'count': 9},"
		      " {'where': 's', 'cause': 'failed', 'count': 7},"
		      " {'where': 'b', 'cause': 'too long', 'count': 4},"
		      " {'where': 's', 'cause': 'timed out', 'count': 2},"
		      " {'where': 'cluster', 'unit': 'worker', 'count': 1}]");
	cr_expect_eq(integer_at(stats, "lost"), 1054);
}

Test(observe, workers_merge)
{
	json_t *workers = parse(
		"[{'host': 'm', 'state': 'finished', 'history': [{'rate': 1.0}],"
		"  'components': {'c': {'parallelism': 2, 'executed': 5, 'counters': {'max': 1}}},"
		"  'complete_ns': {'count': 1, 'sum': 10, 'mean': 10.0, 'p99': 10},"
		"  'edges': [{'from': 's', 'to': 'c', 'tuples': 5}],"
		"  'machines': [{'cpus': [{'cpu': 0}]}],"
		"  'lcores': [{'lcore': 0, 'cpu': 0, 'busy': 0.1}],"
		"  'tasks': [{'name': 'c:0', 'lcore': 0, 'busy': 0.1}]},"
		" {'host': 'm', 'state': 'finished', 'history': [{'rate': 4.0}, {'rate': 2.0}],"
		"  'components': {'c': {'parallelism': 2, 'executed': 7, 'counters': {'max': 2}}},"
		"  'complete_ns': {'count': 3, 'sum': 90, 'mean': 30.0, 'p99': 50},"
		"  'edges': [{'from': 's', 'to': 'c', 'tuples': 7}],"
		"  'machines': [{'cpus': [{'cpu': 1}]}],"
		"  'lcores': [{'lcore': 0, 'cpu': 1, 'busy': 1.0}],"
		"  'tasks': [{'name': 'c:1', 'lcore': 0, 'busy': 1.0}]}]");
	json_t *total = stats_merge(workers);
	expect_member(total, "components",
		      "{'c': {'parallelism': 2, 'executed': 12, 'counters': {'max': 3}}}");
	expect_member(total, "complete_ns", "{'count': 4, 'sum': 100, 'mean': 25.0, 'p99': 50}");
	expect_member(total, "edges", "[{'from': 's', 'to': 'c', 'tuples': 12}]");
	expect_member(total, "history", "[{'rate': 4.0}, {'rate': 3.0}]");
	expect_member(total, "machines", "[{'host': 'm', 'cpus': [{'cpu': 0}, {'cpu': 1}]}]");
	cr_expect_str_eq(text_at(member(total, "bottleneck"), "task"), "c:1");
	cr_expect_eq(integer_at(member(total, "bottleneck"), "worker"), 1);
	json_decref(total);
	json_decref(workers);
}

Test(observe, metrics_carry_labels_units_and_the_last_minute)
{
	json_t *workers = parse(
		"[{'name': 'a\\nb', 'host': 'm', 'worker': 3, 'packets': {'received': 4, 'own': 2},"
		"  'checkpoints': {'interval_ns': 1, 'age_ns': 2500000000},"
		"  'ports': [{'name': 'eth0.5', 'received': 9, 'mtu': 1500}],"
		"  'tasks': [{'name': 'c:0', 'component': 'c', 'lcore': null, 'cpu': null,"
		"    'busy_ns': 1500000000, 'service_ns': {'count': 7, 'sum': 500000000, 'p50': 1},"
		"    'last_minute': {'service_ns': {'count': 1, 'p50': 250000000}}}]}]");
	json_t *total = stats_merge(workers);
	expect_member(total, "packets", "{'received': 4, 'own': 2}");
	expect_member(total, "ports",
		      "[{'name': 'eth0.5', 'host': 'm', 'worker': 3, 'mtu': 1500}]");
	expect_member(total, "tasks", "[{'cpu': null}]");

	struct snapshot *snapshot = snapshot_from_json(total);
	gale_buffer text = { 0 };
	metrics_write(&text, &snapshot, 1);
#define TOPOLOGY "{topology=\"a\\nb\""
#define TASK TOPOLOGY ",task=\"c:0\",component=\"c\""
	static const char *const lines[] = {
		"gale_packets_total" TOPOLOGY ",term=\"own\"} 2\n",
		"gale_port_received_total" TOPOLOGY ",port=\"eth0.5\",worker=\"3\"} 9\n",
		"gale_checkpoint_age_seconds" TOPOLOGY "} 2.5\n",
		"gale_bottleneck" TOPOLOGY ",kind=\"none\"} 1\n",
		"gale_task_busy_seconds_total" TASK "} 1.5\n",
		"gale_task_service_seconds" TASK ",quantile=\"0.5\"} 0.25\n",
		"gale_task_service_seconds_sum" TASK "} 0.5\n",
		"gale_task_service_seconds_count" TASK "} 7\n",
		"gale_task_queue_wait_seconds" TASK ",quantile=\"1\"} NaN\n",
	};
	for (size_t i = 0; i < GALE_COUNT(lines); i++)
		cr_expect(strstr(gale_buffer_string(&text), lines[i]), "no %s", lines[i]);
	cr_expect_null(strstr(text.data, "gale_task_cpu{"), "a task that is moving has no CPU");
	gale_buffer_free(&text);
	snapshot_free(snapshot);
	json_decref(total);
	json_decref(workers);
}
