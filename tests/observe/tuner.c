// SPDX-License-Identifier: BSD-3-Clause
// The tuner's search on machines that hwloc makes up, and its test for noise.
#include <criterion/criterion.h>

#include <gale/gale.h>

#include "control/tune/search.h"

struct row {
	uint64_t value;
};

static gale_step next(gale_task *task)
{
	(void)task;
	return GALE_DONE;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	(void)task, (void)rows;
	return count;
}

#define ROWS .input = GALE_FIELDS(struct row, value), .output = GALE_FIELDS(struct row, value)

GALE_SPOUT(source, .output = GALE_FIELDS(struct row, value), .next = next);
GALE_BOLT(stateless, ROWS, .traits = GALE_UNORDERED, .execute = execute);
GALE_BOLT(stateful, ROWS, .traits = GALE_UNORDERED, .state_size = 8, .execute = execute);
GALE_BOLT(ordered, ROWS, .state_size = 8, .execute = execute);

static char cores[16];

static gale_topology *load(const void *types)
{
	const gale_type *const *type = types;
	gale_topology *topology = gale_topology_new("test");
	gale_add(topology, "source", &source_spout);
	GALE_FROM(gale_add(topology, "heavy", type[0]), "source");
	GALE_FROM(gale_add(topology, "sink", type[1]), "heavy");
	gale_configure(topology, "cores", cores);
	return topology;
}

// The model's favourite, where the source and the sink cost 10 ns a tuple and `heavy` 1,000.
static json_t *best_placement(const char *description, const gale_type *heavy,
			      const gale_type *sink)
{
	struct machine machine = { 0 };
	cr_assert(machine_load(&machine, description));
	const gale_type *types[] = { heavy, sink };
	const struct tune_request request = { load, types };
	snprintf(cores, sizeof cores, "0-%u", machine.count - 1);
	struct trial *together = gale_alloc(1, sizeof *together + 2 * sizeof(double));
	together->topology = trial_load(&request, NULL, &machine);
	cr_assert_eq(together->topology->subscription_count, 2);
	memcpy(together->work_ns, (double[]){ 0, 10, 1000, 10 }, 4 * sizeof(double));
	together->traffic[0] = together->traffic[1] = 1;
	const struct tune_model model = {
		.costs.cpus = machine.cpus,
		.costs.cpu_count = machine.count,
		.costs.latency_ns = { 0, 10, 40, 80, 200 },
		.costs.byte_cost = 0.001,
		.together = together,
	};
	struct tune_candidate best;
	cr_assert_eq(search_placements(&request, &model, together->topology, &best, 1), 1);
	gale_topology_free(together->topology);
	free(together);
	machine_free(&machine);
	return best.placement;
}

static json_int_t cpu_of(const json_t *placement, const char *component, size_t index)
{
	return json_integer_value(json_array_get(json_object_get(placement, component), index));
}

Test(observe, the_tuner_spreads_a_heavy_bolt_over_every_core)
{
	json_t *best = best_placement("pack:2 l3:1 core:4 pu:1", &stateless_bolt, &stateful_bolt);
	unsigned used = 0;
	for (size_t i = 0; i < json_array_size(json_object_get(best, "heavy")); i++)
		used |= 1U << cpu_of(best, "heavy", i);
	cr_assert_eq(used, 0xff);
	cr_assert_eq(json_array_size(json_object_get(best, "sink")), 1);
	json_decref(best);
}

Test(observe, the_tuner_gives_a_lone_heavy_task_a_whole_core_near_its_source)
{
	json_t *best = best_placement("pack:2 l3:1 core:2 pu:2", &stateful_bolt, &stateful_bolt);
	const json_int_t heavy = cpu_of(best, "heavy", 0), source = cpu_of(best, "source", 0);
	cr_assert_eq(json_array_size(json_object_get(best, "heavy")), 1);
	cr_assert_neq(source / 2, heavy / 2);
	cr_assert_eq(source / 4, heavy / 4);
	json_decref(best);
}

Test(observe, the_tuner_keeps_an_order_that_matters)
{
	json_t *best = best_placement("l3:1 core:4 pu:1", &stateless_bolt, &ordered_bolt);
	cr_assert_eq(json_array_size(json_object_get(best, "heavy")), 1);
	json_decref(best);
}

Test(observe, a_gain_must_exceed_the_noise)
{
	const struct tune_samples before = { .samples = { 90, 99, 100, 101, 120 } };
	const struct tune_samples lucky = { .samples = { 95, 100, 110, 115, 130 } };
	const struct tune_samples faster = { .samples = { 115, 150, 160, 161, 170 } };
	cr_assert_not(tune_is_better(GOAL_THROUGHPUT, &before, &lucky));
	cr_assert(tune_is_better(GOAL_THROUGHPUT, &before, &faster));
	cr_assert_not(tune_is_better(GOAL_P999, &before, &faster));
	cr_assert(tune_is_better(GOAL_P999, &faster, &before));

	const struct tune_samples shifting = { .samples = { 130, 240, 150, 240, 140 } };
	const struct tune_samples always_ahead = { .samples = { 210, 590, 220, 580, 215 } };
	cr_assert(tune_is_better(GOAL_THROUGHPUT, &shifting, &always_ahead));
}

static gale_step emit_hundred(gale_task *task)
{
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < 100; i++)
		*(struct row *)gale_emit(&out, GALE_UNANCHORED) = (struct row){ i };
	gale_out_end(&out);
	return GALE_DONE;
}

// Passes on one row in four, and takes at least 100 us for each row.
static unsigned thin_slowly(gale_task *task, const void *rows, unsigned count)
{
	const struct row *row = rows;
	for (const int64_t end = gale_clock() + count * 100 * GALE_MICROSECOND; gale_clock() < end;)
		continue;
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++)
		if (row[i].value % 4 == 0)
			*(struct row *)gale_emit(&out, i) = row[i];
	gale_out_end(&out);
	return count;
}

GALE_SPOUT(hundred, .output = GALE_FIELDS(struct row, value), .next = emit_hundred);
GALE_BOLT(thin, ROWS, .execute = thin_slowly);

static gale_topology *load_thinning(const void *context)
{
	(void)context;
	gale_topology *topology = gale_topology_new("test");
	gale_add(topology, "source", &hundred_spout);
	GALE_FROM(gale_add(topology, "thin", &thin_bolt), "source");
	GALE_FROM(gale_add(topology, "sink", &ordered_bolt), "thin");
	return topology;
}

Test(observe, a_trial_reports_work_by_task_and_traffic_by_edge)
{
	char *error;
	const struct tune_request request = { load_thinning, .trial_ns = 60 * GALE_SECOND };
	struct trial *trial = trial_run(&request, NULL, NULL, &error);
	cr_assert_not_null(trial, "%s", error);
	cr_expect(trial->tuples == 100 && trial->traffic[0] == 1 && trial->traffic[1] == 0.25);
	cr_expect_geq(trial->work_ns[2], 50 * GALE_MICROSECOND);
	trial_free(trial);
}
