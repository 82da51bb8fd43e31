// SPDX-License-Identifier: BSD-3-Clause
// What the engine does about spouts that pace themselves, slow bolts and a forgotten gale_out_end.
#include "checks.h"

static unsigned forget_to_end(gale_task *task, const struct number *rows, unsigned count)
{
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, 0, rows[0]);
	return count;
}

Test(engine, rows_without_gale_out_end_fail_the_run_and_are_not_acked)
{
	struct feed feed = { .count = 10, .tracked = true };
	struct probe careless = { .execute = forget_to_end }, sink = { 0 };
	gale_topology *topology = topology_on(1);
	add_feed(topology, "feed", &feed);
	add_probe(topology, "careless", &careless, "feed");
	add_probe(topology, "sink", &sink, "careless");
	const char *error = run_to_end(topology);
	cr_assert(error && strstr(error, "careless: ") && strstr(error, "gale_out_end"), "%s",
		  error);
	cr_assert_eq(feed.acked, 0);
}

static gale_step next_hourly(gale_task *task)
{
	struct feed *feed = gale_argument(task);
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, gale_track(task, feed->emitted++), (struct number){ 0 });
	gale_out_end(&out);
	gale_wake_after(task, 3600 * GALE_SECOND);
	return GALE_WAITING;
}

Test(engine, an_ack_does_not_wake_a_spout_that_waits_for_its_timer)
{
	gale_type hourly = feed_type;
	hourly.next = next_hourly;
	struct feed feed = { .tracked = true };
	struct probe sink = { 0 };
	gale_topology *topology = topology_on(1);
	gale_set_argument(gale_add(topology, "feed", &hourly), &feed);
	gale_set(add_probe(topology, "sink", &sink, "feed"), "tick", "1ms");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(feed.acked && sink.ticks > 20));
	expect_clean_stop(topology, worker);
	cr_assert_eq(feed.emitted, 1);
}

static unsigned take_once_open(gale_task *task, const struct number *rows, unsigned count)
{
	(void)rows;
	return ((struct probe *)gale_argument(task))->gate ? count : 0;
}

Test(trees, rows_that_wait_in_a_queue_do_not_time_out)
{
	struct feed feed = { .count = 3000, .tracked = true };
	struct probe slow = { .execute = take_once_open };
	gale_topology *topology = topology_on(1);
	gale_configure(topology, "timeout", "1s");
	add_feed(topology, "feed", &feed);
	gale_set(add_probe(topology, "slow", &slow, "feed"), "tick", "100ms");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(slow.ticks >= 15));
	slow.gate = true;
	expect_success(finish(topology, worker));
	cr_assert(feed.acked == 3000 && feed.failed == 0);
}

// The first batch is slow enough to leave one row for the next. Each then costs `copies`
// milliseconds, and the gate opens once one has many rows again.
static unsigned take_at_a_fixed_cost(gale_task *task, const struct number *rows, unsigned count)
{
	(void)rows;
	struct probe *probe = gale_argument(task);
	const bool first = !probe->seen;
	if (!probe->gate)
		usleep(first ? 150000 : probe->copies * 1000);
	probe->gate = probe->gate || (!first && count >= 16);
	return count;
}

Test(engine, a_bolt_whose_cost_is_for_each_batch_gets_long_batches_again)
{
	for (unsigned milliseconds = 2; milliseconds <= 8; milliseconds *= 4) {
		struct feed feed = { .count = 1 << 30 };
		struct probe fixed = { .execute = take_at_a_fixed_cost, .copies = milliseconds };
		gale_topology *topology = topology_on(1);
		add_feed(topology, "feed", &feed);
		add_probe(topology, "fixed", &fixed, "feed");
		gale_worker *worker = start(topology);
		cr_assert(EVENTUALLY(fixed.gate), "at %u ms a batch", milliseconds);
		expect_clean_stop(topology, worker);
	}
}

static unsigned hold_as_a_window(gale_task *task, const struct number *rows, unsigned count)
{
	(void)rows;
	gale_hold *hold = &((struct probe_state *)gale_state(task))->hold;
	gale_hold_rows(task, hold, 0, count);
	gale_hold_patiently(task, *hold);
	return count;
}

Test(trees, what_a_window_holds_does_not_count_against_max_pending)
{
	struct feed feed = { .count = 5000, .tracked = true, .stays = true };
	struct probe window = { .execute = hold_as_a_window };
	gale_topology *topology = topology_on(2);
	gale_configure(topology, "max_pending", "3");
	add_feed(topology, "feed", &feed);
	add_probe(topology, "window", &window, "feed");
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(window.seen == 5000));
	cr_assert(feed.acked == 0 && feed.failed == 0);
	gale_worker_free(worker);
	gale_topology_free(topology);
}
