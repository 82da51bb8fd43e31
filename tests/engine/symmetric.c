// SPDX-License-Identifier: BSD-3-Clause
// The symmetric grouping.
#include "tests/engine/checks.h"

enum { CALLS = 3000, TASKS = 3 };

struct symmetric_row {
	uint32_t src, dst;
	uint16_t sport, dport;
	uint8_t proto;
	gale_time call;
};

#define ROW GALE_FIELDS(struct symmetric_row, src, dst, sport, dport, proto, call)

static atomic_uint task_of[CALLS][2]; // 1 + its index, by direction

static gale_step emit_calls(gale_task *task)
{
	gale_out out = gale_out_begin(task, 0);
	for (uint32_t i = 0; i < CALLS; i++) {
		GALE_EMIT(&out, GALE_UNANCHORED,
			  (struct symmetric_row){ i % 7, 100, i, 443, 6, { i } });
		GALE_EMIT(&out, GALE_UNANCHORED,
			  (struct symmetric_row){ 100, i % 7, 443, i, 6, { i } });
	}
	gale_out_end(&out);
	return GALE_DONE;
}

static bool declare_ends(gale_node *node, void *options)
{
	(void)options;
	static const char *const key[] = { "src", "dst", "sport", "dport", "proto" };
	gale_declare_parallelism(node, TASKS);
	return gale_declare_symmetric_key(node, NULL, (gale_list){ key, NULL, GALE_COUNT(key) });
}

static unsigned note_task(gale_task *task, const void *input, unsigned count)
{
	const struct symmetric_row *rows = input;
	for (unsigned i = 0; i < count; i++)
		task_of[rows[i].call.ns][rows[i].src == 100] = 1 + gale_task_index(task);
	return count;
}

GALE_SPOUT(calls, .output = ROW, .next = emit_calls);
GALE_BOLT(ends, .input = ROW, .declare = declare_ends, .execute = note_task);

static const char *run_grouped(const char *grouping, const char *fields)
{
	gale_topology *topology = topology_on(2);
	gale_add(topology, "calls", &calls_spout);
	GALE_FROM(gale_add(topology, "ends", &ends_bolt), "calls", .grouping = grouping,
		  .fields = fields);
	return run_to_end(topology);
}

static void expect_together(void)
{
	unsigned calls[TASKS + 1] = { 0 };
	for (unsigned i = 0; i < CALLS; i++) {
		cr_assert_eq(task_of[i][0], task_of[i][1], "call %u", i);
		calls[task_of[i][0]]++;
	}
	for (unsigned task = 1; task <= TASKS; task++)
		cr_assert_gt(calls[task], CALLS / TASKS * 3 / 4);
}

Test(symmetric, both_directions_reach_one_task)
{
	expect_success(run_grouped(NULL, NULL));
	expect_together();
	expect_success(run_grouped("symmetric", "sport, dport, proto"));
	expect_together();
}

Test(symmetric, a_grouping_that_parts_the_directions_is_refused)
{
	expect_error(run_grouped("fields", "src, dst"), "would spread one key");
	expect_error(run_grouped("symmetric", "src, sport"), "would spread one key");
	expect_error(run_grouped("symmetric", "src, dst, sport"), "would spread one key");
	expect_error(run_grouped("symmetric", "src"), "needs pairs of fields");
	expect_error(run_grouped("symmetric", "src, call"), "pairs \"src\" (u32) with \"call\"");
}
