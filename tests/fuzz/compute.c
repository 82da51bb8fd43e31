// SPDX-License-Identifier: BSD-3-Clause
// Any text is either a function that an aggregate computes, or gets a message; and any bytes can be
// merged into a sketch, as those from another worker are.
#include <assert.h>
#include <stdlib.h>

#include <gale/gale.h>
#include <gale/sketch.h>

struct row {
	uint32_t n;
	double x;
	gale_text s;
};

static gale_step next(gale_task *task)
{
	(void)task;
	return GALE_DONE;
}

GALE_SPOUT(rows, .output = GALE_FIELDS(struct row, n, x, s), .next = next);

static void check_function(const char *text)
{
	gale_topology *topology = gale_topology_new("fuzz");
	gale_add(topology, "rows", &rows_spout);
	gale_node *aggregate = gale_add_named(topology, "totals", "aggregate");
	GALE_FROM(aggregate, "rows");
	gale_set(aggregate, "window", "1s");
	gale_set_entry(aggregate, "compute", "result", text);
	bool valid = gale_check(topology);
	assert(valid == (gale_error(topology) == NULL));
	gale_topology_free(topology);
}

static void merge_sketches(gale_bytes bytes)
{
	gale_account account = { 0 };
	gale_arena arena = { &account };
	gale_sketch distinct = { 0 }, quantiles = { 0 };
	gale_distinct_merge(&distinct, &arena, bytes);
	gale_distinct_count(&distinct);
	gale_quantile_merge(&quantiles, &arena, bytes);
	gale_quantile(&quantiles, 0.5);
	gale_arena_clear(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	check_function(text);
	free(text);
	merge_sketches((gale_bytes){ data, size });
	return 0;
}
