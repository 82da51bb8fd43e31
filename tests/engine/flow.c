// SPDX-License-Identifier: BSD-3-Clause
// Groupings, back-pressure, ticks, markers and the life cycle.
#include "dataplane/base/clock.h"
#include "dataplane/runtime/budget.h"
#include "tests/engine/checks.h"
#include "tests/engine/scenarios.h"

Test(engine, random_topologies_agree_with_a_sequential_model)
{
	for (unsigned seed = 1; seed <= 60; seed++) {
		const char *fault = scenario_random_topology(seed);
		cr_assert_null(fault, "seed %u: %s", seed, fault);
	}
}

Test(engine, moves_and_rebalances_keep_counts_and_order)
{
	expect_success(scenario_reshape(1000, 50, false));
}

static unsigned take_few(gale_task *task, const struct number *rows, unsigned count)
{
	(void)task;
	(void)rows;
	return count < 5 ? count : 5;
}

Test(engine, one_input_may_emit_a_hundred_ring_fulls)
{
	for (unsigned lcores = 1; lcores <= 2; lcores++) {
		enum { RING_FULL = 4 * 16, INPUTS = 3 };
		struct feed feed = { .count = INPUTS };
		struct probe burst = { .copies = 100 * RING_FULL - 1 },
			     slow = { .execute = take_few };
		gale_topology *topology = topology_on(lcores);
		gale_configure(topology, "ring", "4");
		gale_configure(topology, "batch", "16");
		add_feed(topology, "feed", &feed);
		add_probe(topology, "burst", &burst, "feed");
		pin(add_probe(topology, "slow", &slow, "burst"), lcores - 1);
		expect_success(run_to_end(topology));
		cr_assert_eq(slow.seen, INPUTS * 100 * RING_FULL);
		cr_assert_eq(slow.sum, (0 + 1 + 2) * 100 * RING_FULL);
		cr_assert_eq(slow.disorder, 0);
	}
}

static unsigned take_when_open(gale_task *task, const struct number *rows, unsigned count)
{
	(void)rows;
	return ((struct probe *)gale_argument(task))->gate ? count : 0;
}

Test(engine, a_stalled_bolt_holds_up_only_its_own_branch)
{
	struct feed stuck_feed = { .count = 1000000 },
		    free_feed = { .count = 1000000, .stays = true };
	struct probe before = { 0 }, stalled = { .execute = take_when_open }, other = { 0 };
	gale_topology *topology = topology_on(1);
	add_feed(topology, "stuck", &stuck_feed);
	gale_set(add_probe(topology, "before", &before, "stuck"), "tick", "1ms");
	add_probe(topology, "stalled", &stalled, "before");
	add_feed(topology, "free", &free_feed);
	gale_set(add_probe(topology, "other", &other, "free"), "tick", "1ms");
	gale_worker *worker = start(topology);

	cr_assert(
		EVENTUALLY(other.seen == free_feed.count && other.ticks > 20 && before.ticks > 20));
	cr_assert_eq(stalled.seen, 0);
	cr_assert_lt(stuck_feed.emitted, 200000, "back-pressure reaches the spout");
	stalled.gate = true;
	cr_assert(EVENTUALLY(stalled.seen == stuck_feed.count));
	cr_assert_eq(stalled.disorder, 0);
	expect_clean_stop(topology, worker);
}

Test(engine, an_edge_that_drops_spares_the_rest_and_counts)
{
	struct feed feed = { .count = 200000, .tracked = true };
	struct probe side = { .execute = take_when_open }, main = { 0 };
	gale_topology *topology = topology_on(2);
	add_feed(topology, "feed", &feed);
	add_probe(topology, "main", &main, "feed");
	GALE_FROM(add_probe(topology, "side", &side, NULL), "feed", .drop = true);
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(main.seen == feed.count));
	side.gate = true;
	cr_assert(gale_wait(worker));

	const gale_task *task = task_named(worker, "side");
	const uint64_t shed = gale_counter_get(&task->inputs[0]->shed);
	cr_assert(shed > 0 && side.seen + shed == feed.count);
	cr_assert(feed.failed == shed && feed.acked == side.seen);
	cr_assert(feed.why.reason == GALE_SHED && feed.why.task == task->id);
	expect_success(finish(topology, worker));
}

Test(engine, shuffle_gives_equal_counts_and_partial_key_halves_a_hot_key)
{
	struct feed feed = { .count = 10001, .keys = 1 };
	struct probe shuffled = { 0 }, halved = { 0 };
	gale_topology *topology = topology_on(3);
	add_feed(topology, "feed", &feed);
	gale_node *bolts[] = { add_probe(topology, "shuffled", &shuffled, NULL),
			       add_probe(topology, "halved", &halved, NULL) };
	GALE_FROM(bolts[0], "feed", .grouping = "shuffle");
	GALE_FROM(bolts[1], "feed", .grouping = "partial_key", .fields = "key");
	gale_set(bolts[0], "parallelism", "5");
	gale_set(bolts[1], "parallelism", "5");
	expect_success(run_to_end(topology));
	cr_assert_eq(halved.seen, feed.count);
	for (unsigned i = 0; i < 5; i++) {
		cr_assert(shuffled.seen_by[i] == 2000 || shuffled.seen_by[i] == 2001);
		cr_assert(halved.seen_by[i] == 0 || halved.seen_by[i] / 2 == 2500);
	}
}

Test(engine, several_senders_shuffle_equally_within_a_batch)
{
	struct feed feed = { .count = 700000 };
	struct probe probe = { 0 };
	gale_topology *topology = topology_on(2);
	gale_configure(topology, "batch", "100");
	gale_set(add_feed(topology, "feed", &feed), "parallelism", "2");
	gale_node *bolt = add_probe(topology, "probe", &probe, NULL);
	gale_set(bolt, "parallelism", "3");
	GALE_FROM(bolt, "feed", .grouping = "shuffle");
	expect_success(run_to_end(topology));
	cr_assert(probe.seen == 2 * feed.count && probe.disorder == 0);
	for (unsigned i = 0; i < 3; i++)
		cr_assert_leq(probe.seen_by[i], probe.seen_by[(i + 1) % 3] + 100 + 2);
}

Test(engine, deactivate_pauses_spouts_and_stop_drains)
{
	struct feed feed = { .count = UINT64_MAX, .tracked = true };
	struct probe probe = { 0 };
	gale_topology *topology = topology_on(2);
	add_feed(topology, "feed", &feed);
	gale_set(add_probe(topology, "probe", &probe, "feed"), "parallelism", "2");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(feed.acked > 0));

	gale_deactivate(worker);
	cr_assert(EVENTUALLY(feed.deactivations == 1 && feed.acked == feed.emitted));
	const uint64_t paused_at = feed.emitted;
	usleep(20000);
	cr_assert_eq(feed.emitted, paused_at);
	gale_activate(worker);
	cr_assert(EVENTUALLY(feed.emitted > paused_at));

	expect_clean_stop(topology, worker);
	cr_assert(feed.acked == feed.emitted && probe.seen == feed.emitted);
	cr_assert(feed.opens == 1 && feed.closes == 1 && feed.activations == 2 &&
		  feed.deactivations == 2);
	cr_assert(probe.flushes == 2 && probe.cleanups == 2);
}

Test(engine, a_drain_that_cannot_finish_fails_the_run)
{
	struct feed feed = { .count = 10, .stays = true };
	struct probe stalled = { .execute = take_when_open };
	gale_topology *topology = topology_on(1);
	gale_configure(topology, "drain", "50ms");
	add_feed(topology, "feed", &feed);
	add_probe(topology, "stalled", &stalled, "feed");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(feed.emitted == 10));
	gale_stop(worker);
	expect_error(finish(topology, worker), "did not drain within 0.05 s");
	cr_assert(feed.closes == 1 && stalled.cleanups == 1);
}

static gale_step next_from_first(gale_task *task)
{
	return gale_task_index(task) ? GALE_DONE : feed_type.next(task);
}

static bool keep_nothing(gale_task *task)
{
	return task != NULL;
}

Test(engine, a_rebalance_passes_over_pipelines_that_have_ended)
{
	gale_type lopsided = feed_type, movable = probe_type;
	lopsided.next = next_from_first;
	movable.migrate = keep_nothing;
	struct feed feed = { .count = UINT64_MAX };
	struct probe middle = { 0 }, last = { 0 };
	gale_topology *topology = topology_on(2);
	gale_node *nodes[] = { gale_add(topology, "feed", &lopsided),
			       gale_add(topology, "middle", &movable),
			       add_probe(topology, "last", &last, "middle") };
	gale_set_argument(nodes[0], &feed);
	gale_set_argument(nodes[1], &middle);
	GALE_FROM(nodes[1], "feed");
	for (size_t i = 0; i < GALE_COUNT(nodes); i++)
		gale_set(nodes[i], "parallelism", "2");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(last.flushes == 1));
	for (unsigned tasks = 1; tasks <= 4; tasks++) {
		expect_success(worker_rebalance(worker, "middle", tasks));
		const uint64_t seen = middle.seen;
		cr_assert(EVENTUALLY(last.seen > seen));
	}
	expect_clean_stop(topology, worker);
	cr_assert_eq(last.seen, feed.emitted);
}

// Task i emits the times i, 10 + i, ... and promises each next one, task 1 only half as far.
struct timed {
	gale_time time;
};

static gale_step next_time(gale_task *task)
{
	int64_t *step = gale_state(task);
	if (*step == (gale_task_index(task) ? 500 : 1000))
		return GALE_WAITING;
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, GALE_UNANCHORED, (struct timed){ { *step * 10 + gale_task_index(task) } });
	gale_out_end(&out);
	gale_advance(task, (gale_time){ ++*step * 10 });
	return GALE_BUSY;
}

static _Atomic int64_t last_watermark, late_rows;

static unsigned count_late(gale_task *task, const void *rows, unsigned count)
{
	(void)task;
	for (unsigned i = 0; i < count; i++)
		late_rows += ((const struct timed *)rows)[i].time.ns < last_watermark;
	return count;
}

static void keep_watermark(gale_task *task, gale_time time)
{
	(void)task;
	last_watermark = time.ns;
}

GALE_SPOUT(clock, .output = GALE_FIELDS(struct timed, time), .state_size = sizeof(int64_t),
	   .next = next_time);
GALE_BOLT(window, .input = GALE_FIELDS(struct timed, time), .execute = count_late,
	  .watermark = keep_watermark);

Test(engine, a_watermark_is_the_least_of_its_sources_and_behind_their_rows)
{
	gale_topology *topology = topology_on(2);
	gale_configure(topology, "ring", "2");
	gale_set(gale_add(topology, "clock", &clock_spout), "parallelism", "2");
	GALE_FROM(gale_add(topology, "window", &window_bolt), "clock");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(gale_counter_get(&task_named(worker, "window")->stats->executed) ==
			     1500));
	cr_assert(EVENTUALLY(last_watermark == 5000));
	cr_assert_eq(late_rows, 0);
	expect_clean_stop(topology, worker);
}

static unsigned take_few_once_open(gale_task *task, const struct number *rows, unsigned count)
{
	const struct probe *probe = gale_argument(task);
	return probe->gate ? take_few(task, rows, count) : 0;
}

Test(engine, an_edge_holds_one_batch_and_goes_on_when_the_budget_is_used_up)
{
	enum { ROWS = 20000, OTHER_BUFFERS = 1 << 30 };
	struct feed feed = { .count = ROWS, .tracked = true };
	struct probe slow = { .execute = take_few_once_open };
	gale_topology *topology = topology_on(2);
	gale_configure(topology, "memory", "64M");
	pin(add_feed(topology, "feed", &feed), 0);
	pin(add_probe(topology, "slow", &slow, "feed"), 1);
	gale_worker *worker = worker_create(topology, NULL);
	struct engine *engine = &worker->engine;
	budget_add_buffer(engine, OTHER_BUFFERS);
	cr_assert(worker_open(worker) && worker_start_lcores(worker));

	cr_assert(EVENTUALLY(gale_counter_get(&engine->tasks[1]->stats->blocked_ns) > 0));
	cr_expect_leq(edge_fill(engine->tasks[2]->inputs[0]), 1);
	slow.gate = true;
	while (!worker_await_end(worker, NEVER))
		;
	worker_join_lcores(worker);
	worker_close(worker);
	cr_expect(slow.seen == ROWS && slow.disorder == 0 && feed.acked == ROWS);
	worker_destroy(worker);
	gale_topology_free(topology);
}
