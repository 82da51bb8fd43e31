// SPDX-License-Identifier: BSD-3-Clause
// A keyed bolt between a feed and a checker, moved and rebalanced while they run. Key k has the
// values k, k + KEYS, ..., so any loss, duplicate, reordering or lost state shows as a gap.
#include <stdio.h>

#include "control/observe/fields.h"
#include "control/observe/observer.h"
#include "tests/engine/probes.h"
#include "tests/engine/scenarios.h"

enum { KEYS = 101 };

struct tally {
	uint64_t counts[KEYS];
	gale_hold hold; // of all since its last tick
};

struct outcome {
	atomic_uint_fast64_t gaps, seen;
};

static unsigned count_keys(gale_task *task, const void *rows, unsigned count)
{
	struct tally *tally = gale_state(task);
	struct outcome *outcome = gale_argument(task);
	const struct number *numbers = rows;
	uint64_t gaps = 0;
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		gaps += numbers[i].value / KEYS != tally->counts[numbers[i].key]++;
		GALE_EMIT(&out, i, numbers[i]);
	}
	gale_out_end(&out);
	gale_hold_rows(task, &tally->hold, 0, count);
	outcome->gaps += gaps;
	outcome->seen += count;
	return count;
}

static void release(gale_task *task)
{
	struct tally *tally = gale_state(task);
	gale_ack(task, tally->hold);
	tally->hold = (gale_hold){ 0 };
}

static bool migrate(gale_task *task)
{
	const struct tally *tally = gale_state(task);
	for (uint64_t key = 0; key < KEYS; key++) {
		gale_task *heir = gale_heir_of(task, &(struct number){ .key = key });
		((struct tally *)gale_state(heir))->counts[key] += tally->counts[key];
	}
	gale_task *heir = gale_heir(task, 0);
	gale_bequeath(task, tally->hold, heir, &((struct tally *)gale_state(heir))->hold);
	return true;
}

GALE_BOLT(tally, .input = GALE_FIELDS(struct number, value, key),
	  .output = GALE_FIELDS(struct number, value, key), .state_size = sizeof(struct tally),
	  .execute = count_keys, .tick = release, .migrate = migrate);

static void add_tally(gale_topology *topology, const char *name, const char *source,
		      struct outcome *outcome)
{
	gale_node *node = gale_add(topology, name, &tally_bolt);
	gale_set_argument(node, outcome);
	gale_set(node, "parallelism", "2");
	gale_set(node, "tick", "1ms");
	GALE_FROM(node, source, .fields = "key");
}

static char *change(gale_worker *worker, uint64_t *random, bool rebalance)
{
	static const char *const tasks[] = { "feed", "first:0", "second:0", "__acker" };
	if (rebalance)
		return worker_rebalance(worker, random_next(random) % 2 ? "first" : "second",
					1 + random_next(random) % 5);
	const size_t known = GALE_COUNT(tasks) - !worker->engine.graph->acker;
	return worker_move(worker, tasks[random_next(random) % known],
			   nth_cpu(random_next(random) % 2));
}

// Keeps the taps open and reads them, as `gale peek` and the page do. Returns how many rows came.
static size_t look(gale_worker *worker, json_t *peek)
{
	json_auto_t *request = json_pack("{ss}", "verb", "results");
	json_decref(observer_handle(worker->observer, request));
	json_auto_t *reply = observer_handle(worker->observer, peek);
	json_object_set(peek, "after", member(reply, "after"));
	return json_array_size(member(reply, "rows"));
}

const char *scenario_reshape(unsigned moves, unsigned rebalances, bool tracked)
{
	static char fault[256];
	struct feed feed = { .count = UINT64_MAX, .keys = KEYS, .tracked = tracked };
	struct outcome first = { 0 }, second = { 0 };
	gale_topology *topology = topology_on(2);
	gale_configure(topology, "ring", "8");
	add_feed(topology, "feed", &feed);
	add_tally(topology, "first", "feed", &first);
	add_tally(topology, "second", "first", &second);
	gale_worker *worker = gale_start(topology);

	uint64_t random = 1;
	char *refusal = NULL;
	json_auto_t *peek =
		json_pack("{ss ss si}", "verb", "peek", "component", "feed", "count", 10);
	size_t peeked = 0;
	for (unsigned i = 0; worker && !refusal && i < moves; i++) {
		const uint64_t seen = second.seen;
		refusal = change(worker, &random, false);
		peeked += look(worker, peek);
		if (!refusal && i % (moves / rebalances) == 0) {
			refusal = change(worker, &random, true);
			EVENTUALLY(second.seen > seen);
		}
	}
	if (worker) {
		EVENTUALLY(peeked += look(worker, peek));
		gale_stop(worker);
	}
	const char *error = finish(topology, worker) ?: refusal;
	if (!error && !peeked)
		error = "peeking gave no rows";
	if (!error && (first.gaps || second.gaps))
		error = "a key's tuples were lost, repeated or out of order";
	if (!error && (!feed.emitted || first.seen != feed.emitted || second.seen != feed.emitted))
		error = "the counts differ";
	if (!error && feed.acked != (tracked ? feed.emitted : 0))
		error = "not every tree was acked";
	snprintf(fault, sizeof fault, "%s", error ?: "");
	free(refusal);
	return error ? fault : NULL;
}
