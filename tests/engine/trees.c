// SPDX-License-Identifier: BSD-3-Clause
// The acker: each test is a way in which tracking can fail its users.
#include "dataplane/runtime/trees/trees.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/trees/acker.h"
#include "tests/engine/checks.h"
#include "tests/engine/scenarios.h"

Test(trees, random_fails_drops_and_delays_give_one_right_callback_an_id)
{
	for (unsigned seed = 1; seed <= 25; seed++) {
		const char *fault = scenario_random_trees(seed);
		cr_assert_null(fault, "seed %u: %s", seed, fault);
	}
}

Test(trees, holds_follow_moves_and_rebalances)
{
	expect_success(scenario_reshape(200, 20, true));
}

// Each bolt notes the edge id that it is offered, and takes the tuple when let.
static _Atomic uint64_t worked_root, worked_ids[3];

static unsigned note_token(gale_task *task, const struct number *rows, unsigned count)
{
	(void)rows;
	worked_root = task->tokens[0].root;
	worked_ids[gale_component_name(task)[0] - 'B'] = task->tokens[0].value;
	return ((struct probe *)gale_argument(task))->gate ? count : 0;
}

static uint64_t worked_entry(gale_worker *worker)
{
	engine_park(&worker->engine, NEVER);
	const uint64_t entry = acker_entry(task_named(worker, "__acker"), worked_root);
	engine_unpark(&worker->engine);
	return entry;
}

Test(trees, the_worked_tree_goes_r0_then_r1_xor_r2_then_r2_then_zero)
{
	struct feed a = { .count = 1, .tracked = true, .stays = true };
	struct probe b = { .execute = note_token }, c = b, d = b;
	gale_topology *topology = topology_on(2);
	add_feed(topology, "A", &a);
	add_probe(topology, "B", &b, "A");
	add_probe(topology, "C", &c, "B");
	add_probe(topology, "D", &d, "B");
	gale_worker *worker = start(topology);

	cr_assert(EVENTUALLY(worked_ids[0] && worked_entry(worker) == worked_ids[0]));
	b.gate = true;
	cr_assert(EVENTUALLY(worked_ids[1] && worked_ids[2] &&
			     worked_entry(worker) == (worked_ids[1] ^ worked_ids[2])));
	c.gate = true;
	cr_assert(EVENTUALLY(worked_entry(worker) == worked_ids[2]));
	cr_assert_eq(a.acked, 0);
	d.gate = true;
	cr_assert(EVENTUALLY(a.acked == 1));
	cr_assert_eq(worked_entry(worker), 0);
	expect_clean_stop(topology, worker);
}

static unsigned fail_a_third(gale_task *task, const struct number *rows, unsigned count)
{
	(void)rows;
	for (unsigned i = 0; i < count; i++)
		if (random_next(&task->random) % 3 == 0)
			gale_fail_row(task, i);
	return count;
}

Test(trees, only_trees_that_outlast_their_callback_reach_the_acker)
{
	struct feed feed = { .count = 100000, .tracked = true };
	struct probe probe = { .execute = fail_a_third };
	gale_topology *topology = topology_on(1);
	add_feed(topology, "feed", &feed);
	add_probe(topology, "probe", &probe, "feed");
	gale_worker *worker = start(topology);
	cr_assert(gale_wait(worker));
	const struct task_stats *stats = task_named(worker, "probe")->stats;
	cr_assert_eq(feed.failed, gale_counter_get(&stats->failed));
	cr_assert_eq(feed.acked, feed.count - feed.failed);
	// A failed tree takes two updates, and a third of them fail.
	cr_assert_lt(gale_counter_get(&task_named(worker, "__acker")->stats->executed), feed.count);
	gale_worker_free(worker);
	gale_topology_free(topology);
}

Test(trees, a_spout_task_with_an_acker_of_its_own_hears_from_no_other)
{
	struct feed feed = { .count = 100000, .tracked = true };
	struct probe probe = { .execute = fail_a_third };
	gale_topology *topology = topology_on(2);
	gale_set(add_feed(topology, "feed", &feed), "parallelism", "2");
	add_probe(topology, "probe", &probe, "feed");
	gale_worker *worker = start(topology);
	cr_assert(gale_wait(worker));
	cr_assert_eq(feed.failed, gale_counter_get(&task_named(worker, "probe")->stats->failed));
	cr_assert_eq(feed.acked, 2 * feed.count - feed.failed);
	for (unsigned i = 0; i < 2; i++) {
		const gale_task *spout = component_task(
			&worker->engine, graph_find(worker->engine.graph, "feed"), i);
		cr_assert_eq(spout->verdict_count, 2);
		for (unsigned a = 0; a < 2; a++)
			cr_expect_eq(gale_counter_get(&spout->verdicts[a]->sent) > 0,
				     spout->verdicts[a]->producer->index == i);
	}
	gale_worker_free(worker);
	gale_topology_free(topology);
}

Test(trees, replays_from_inside_fail_all_resolve_through_tiny_rings)
{
	for (unsigned lcores = 1; lcores <= 3; lcores++) {
		struct feed feed = { .count = 3000, .tracked = true, .replays = true };
		struct probe relay = { 0 }, flaky = { .execute = fail_a_third };
		gale_topology *topology = topology_on(lcores);
		gale_configure(topology, "ring", "1");
		gale_configure(topology, "batch", "4");
		add_feed(topology, "feed", &feed);
		gale_set(add_probe(topology, "relay", &relay, "feed"), "parallelism", "2");
		add_probe(topology, "flaky", &flaky, "relay");
		expect_success(run_to_end(topology));
		cr_assert(feed.acked == feed.count && feed.failed > feed.count / 4);
		cr_assert(feed.why.reason == GALE_FAILED && feed.why.task == 4);
		cr_assert_eq(flaky.flushes, 1, "a bolt that holds nothing is flushed once");
	}
}

static unsigned hold_all(gale_task *task, const struct number *rows, unsigned count)
{
	(void)rows;
	struct probe_state *state = gale_state(task);
	state->since = state->since ?: gale_clock();
	gale_hold_rows(task, &state->hold, 0, count);
	return count;
}

static int64_t ack_after;

static void ack_when_due(gale_task *task)
{
	struct probe_state *state = gale_state(task);
	if (state->since && gale_clock() - state->since >= ack_after) {
		gale_ack(task, state->hold);
		state->hold = (gale_hold){ 0 };
	}
}

static void run_holder(struct feed *feed, struct probe *holder, const char *timeout,
		       const char *spouts)
{
	gale_topology *topology = topology_on(1);
	gale_configure(topology, "timeout", timeout);
	gale_set(add_feed(topology, "feed", feed), "parallelism", spouts);
	gale_set(add_probe(topology, "holder", holder, "feed"), "tick", "1ms");
	expect_success(run_to_end(topology));
}

// The timeouts are long so that a tenth of one outlasts any pause of a loaded machine.
Test(trees, four_spout_tasks_on_one_lcore_wait_nine_tenths_of_the_timeout)
{
	struct feed feed = { .count = 100, .tracked = true };
	ack_after = 4500 * GALE_MILLISECOND;
	run_holder(&feed, &(struct probe){ .execute = hold_all, .tick = ack_when_due }, "5s", "4");
	cr_assert(feed.acked == 400 && feed.failed == 0);
}

Test(trees, an_unacked_tree_fails_on_time_while_its_spout_is_idle)
{
	struct feed feed = { .count = 1, .tracked = true };
	run_holder(&feed, &(struct probe){ .execute = hold_all }, "5s", "1");
	cr_assert(feed.failed == 1 && feed.why.reason == GALE_TIMED_OUT);
	cr_assert(feed.failed_after > 4999 * GALE_MILLISECOND &&
		  feed.failed_after < 5500 * GALE_MILLISECOND);
}

Test(trees, with_timeouts_off_a_late_ack_arrives)
{
	struct feed feed = { .count = 10, .tracked = true };
	ack_after = GALE_SECOND;
	run_holder(&feed, &(struct probe){ .execute = hold_all, .tick = ack_when_due }, "0", "1");
	cr_assert(feed.acked == 10 && feed.failed == 0);
}

static unsigned hold_patiently(gale_task *task, const struct number *rows, unsigned count)
{
	hold_all(task, rows, count);
	gale_hold_patiently(task, ((struct probe_state *)gale_state(task))->hold);
	return count;
}

static void renew_until_due(gale_task *task)
{
	gale_renew(task, ((struct probe_state *)gale_state(task))->hold);
	ack_when_due(task);
}

Test(trees, a_patient_or_renewed_hold_outlasts_the_timeout)
{
	struct feed feed = { .count = 10, .tracked = true };
	ack_after = 1500 * GALE_MILLISECOND;
	run_holder(&feed, &(struct probe){ .execute = hold_patiently, .tick = ack_when_due }, "1s",
		   "1");
	run_holder(&feed, &(struct probe){ .execute = hold_all, .tick = renew_until_due }, "1s",
		   "1");
	cr_assert(feed.acked == 20 && feed.failed == 0);
}

Test(trees, max_pending_caps_a_spout_and_no_ackers_ack_at_once)
{
	struct feed capped = { .count = 100, .tracked = true }, unchecked = capped;
	struct probe holder = { .execute = hold_all };
	gale_topology *topology = topology_on(1);
	gale_configure(topology, "max_pending", "7");
	add_feed(topology, "feed", &capped);
	gale_set(add_probe(topology, "holder", &holder, "feed"), "tick", "1ms");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(holder.seen && holder.ticks > 20));
	cr_assert_eq(capped.emitted, 7);
	gale_worker_free(worker);
	gale_topology_free(topology);

	topology = topology_on(1);
	gale_configure(topology, "ackers", "0");
	add_feed(topology, "feed", &unchecked);
	add_probe(topology, "holder", &holder, "feed");
	expect_success(run_to_end(topology));
	cr_assert_eq(unchecked.acked, 100);
}

// The pages of the feed and of the acker, which must agree.
static size_t pages_in_use(gale_worker *worker)
{
	engine_park(&worker->engine, NEVER);
	const size_t acker = acker_page_count(task_named(worker, "__acker"));
	const size_t owner = task_named(worker, "feed")->trees->roots.pages.count;
	engine_unpark(&worker->engine);
	return acker == owner ? acker : SIZE_MAX;
}

static unsigned fail_all(gale_task *task, const struct number *rows, unsigned count)
{
	(void)rows;
	for (unsigned i = 0; i < count; i++)
		gale_fail_row(task, i);
	return count;
}

Test(trees, a_million_failed_fanned_out_trees_leave_nothing_behind)
{
	struct feed feed = { .count = 1000000, .tracked = true, .stays = true };
	struct probe fan = { .copies = 2 }, failing = { .execute = fail_all }, sibling = { 0 };
	gale_topology *topology = topology_on(2);
	add_feed(topology, "feed", &feed);
	add_probe(topology, "fan", &fan, "feed");
	add_probe(topology, "failing", &failing, "fan");
	pin(add_probe(topology, "sibling", &sibling, "fan"), 1);
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(feed.failed == feed.count && sibling.seen == 3 * feed.count));
	cr_assert(EVENTUALLY(pages_in_use(worker) == 0));
	cr_assert(worker->engine.reserved == 0 && feed.acked == 0);
	expect_clean_stop(topology, worker);
}

static unsigned hold_the_first(gale_task *task, const struct number *rows, unsigned count)
{
	if (rows[0].value == 0)
		hold_all(task, rows, 1);
	return count;
}

Test(trees, one_stuck_tree_costs_its_own_page)
{
	// Sanitizers would take minutes over the hundred million.
	const uint64_t good = SANITIZED ? 1000000 : 100000000;
	struct feed feed = { .count = 1 + good, .tracked = true, .stays = true };
	struct probe probe = { .execute = hold_the_first };
	gale_topology *topology = topology_on(1);
	gale_configure(topology, "timeout", "0");
	gale_configure(topology, "memory", "4M");
	add_feed(topology, "feed", &feed);
	add_probe(topology, "probe", &probe, "feed");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(feed.acked == good));
	cr_assert(EVENTUALLY(pages_in_use(worker) == 1));
	gale_worker_free(worker);
	gale_topology_free(topology);
}

static void ack_twice(gale_task *task)
{
	gale_ack(task, ((struct probe_state *)gale_state(task))->hold);
}

static void anchor_after_ack(gale_task *task)
{
	const gale_hold hold = ((struct probe_state *)gale_state(task))->hold;
	gale_ack(task, hold);
	gale_anchor_to(task, &hold, 1);
}

static void anchor_to_an_old_row(gale_task *task)
{
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, 0, (struct number){ 0 });
	gale_out_end(&out);
}

Test(trees, misuse_is_reported)
{
	static const struct {
		void (*tick)(gale_task *task);
		const char *error;
	} misuses[] = {
		{ ack_twice, "holder: acked a tuple that it had already acked" },
		{ anchor_after_ack, "holder: anchored to a tuple that it had already acked" },
		{ anchor_to_an_old_row, "holder: anchored a tuple to 0, which is not in hand" },
	};
	for (size_t i = 0; i < GALE_COUNT(misuses); i++) {
		struct feed feed = { .count = 1, .tracked = true, .stays = true };
		struct probe holder = { .execute = hold_all, .tick = misuses[i].tick },
			     last = { 0 };
		gale_topology *topology = topology_on(1);
		add_feed(topology, "feed", &feed);
		gale_set(add_probe(topology, "holder", &holder, "feed"), "tick", "1ms");
		add_probe(topology, "last", &last, "holder");
		expect_error(run_to_end(topology), misuses[i].error);
	}
}
