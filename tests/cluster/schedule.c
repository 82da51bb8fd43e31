// SPDX-License-Identifier: BSD-3-Clause
// The scheduler's rules, in their order, and its refusals.
#include <criterion/criterion.h>

#include <gale/memory.h>

#include "control/cluster/schedule.h"

// JSON with single quotes, to spare the backslashes.
static json_t *parse(const char *text)
{
	char *copy = gale_strdup(text);
	for (char *quote = copy; (quote = strchr(quote, '\'')) != NULL;)
		*quote = '"';
	json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
	cr_assert_not_null(value, "%s", copy);
	free(copy);
	return value;
}

// `expected` is each task's machine and first CPU, such as "a0 b1", or part of the refusal.
static void expect(const char *machines, const char *components, unsigned workers,
		   const char *previous, const char *expected)
{
	json_t *inputs = json_pack("[o{so}o]", parse(machines), "components", parse(components),
				   parse(previous ?: "null"));
	char *error = NULL;
	json_t *assignment = schedule(json_array_get(inputs, 0), json_array_get(inputs, 1), workers,
				      json_array_get(inputs, 2), &error);
	gale_buffer got = { 0 };
	size_t i;
	json_t *worker;
	json_array_foreach(json_object_get(assignment, "tasks"), i, worker) {
		json_t *slot = json_array_get(json_object_get(assignment, "slots"),
					      json_integer_value(worker));
		gale_buffer_printf(
			&got, "%s%s%d", i ? " " : "", text_at(slot, "machine"),
			(int)json_integer_value(json_array_get(json_object_get(slot, "cpus"), 0)));
	}
	if (assignment != NULL)
		cr_expect_str_eq(gale_buffer_string(&got), expected);
	else
		cr_expect(strstr(error, expected), "refused: %s", error);
	gale_buffer_free(&got);
	json_decref(assignment);
	json_decref(inputs);
	free(error);
}

#define THREE                                                                                      \
	"{'a': {'cpus': [0, 1]}, 'b': {'cpus': [0, 1], 'ports': ['tap0'], 'labels': ['east']},"    \
	" 'c': {'cpus': [0, 1], 'ports': ['tap0'], 'labels': ['west']}}"

Test(schedule, workers_spread_over_machines_on_disjoint_cores)
{
	expect(THREE, "[{'tasks': 3}]", 3, NULL, "a0 b0 c0");
	expect(THREE, "[{'tasks': 6}]", 6, NULL, "a0 b0 c0 a1 b1 c1");
	expect("{'a': {'cpus': [0]}, 'b': {'cpus': [4, 5]}}", "[{'tasks': 1}]", 1, NULL, "b4");
}

Test(schedule, spreading_outranks_load_which_outranks_nearness)
{
	expect(THREE, "[{'tasks': 1}, {'tasks': 3, 'inputs': [0]}]", 2, NULL, "a0 b0 a0 b0");
	expect(THREE, "[{'tasks': 1}, {'tasks': 1}, {'tasks': 1, 'inputs': [1]}]", 2, NULL,
	       "a0 b0 b0");
}

Test(schedule, a_spout_goes_to_its_port_with_its_first_stage)
{
	expect(THREE,
	       "[{'tasks': 2, 'ports': ['tap0'], 'labels': ['west'], 'together': 0},"
	       " {'tasks': 1, 'ports': ['tap0'], 'place': ['east']},"
	       " {'tasks': 3, 'inputs': [0, 1], 'beside': [0, 1]}, {'tasks': 1, 'inputs': [2]}]",
	       3, NULL, "c0 c0 b0 c0 c0 b0 a0");
}

Test(schedule, users_place_tasks_in_turn_or_one_a_machine)
{
	expect(THREE, "[{'tasks': 3, 'place': ['c', 'east']}]", 2, NULL, "c0 b0 c0");
	expect(THREE, "[{'tasks': 3, 'apart': true}, {'tasks': 1}]", 4, NULL, "a0 b0 c0 a1");
}

Test(schedule, components_that_share_memory_share_a_worker)
{
	expect(THREE,
	       "[{'tasks': 1, 'together': 0}, {'tasks': 1}, {'tasks': 2, 'together': 0, 'place': "
	       "['c']}]",
	       2, NULL, "c0 a0 c0 c0");
}

// Otherwise the tasks of a print would overwrite each other's rows in its file.
Test(schedule, sharing_a_worker_outranks_following_a_source)
{
	expect(THREE, "[{'tasks': 3}, {'tasks': 3, 'inputs': [0], 'beside': [0], 'together': 1}]",
	       3, NULL, "a0 b0 c0 a0 a0 a0");
}

Test(schedule, the_previous_placement_holds_but_yields_to_the_user)
{
	const char *previous =
		"{'slots': [{'machine': 'c', 'cpus': [1]}, {'machine': 'gone', 'cpus': [7]}],"
		" 'tasks': [1, 0, 0]}";
	expect(THREE, "[{'tasks': 3}]", 2, previous, "a0 c1 c1");
	expect(THREE, "[{'tasks': 1, 'place': ['b']}, {'tasks': 2}]", 2, previous, "b0 c1 c1");
	expect(THREE, "[{'tasks': 1}, {'tasks': 2, 'place': ['b']}]", 2, previous, "b0 b0 b0");
}

Test(schedule, refusals_give_the_reason)
{
	expect("{}", "[{'tasks': 1}]", 1, NULL, "no supervisor is running");
	expect(THREE, "[{'tasks': 9}]", 7, NULL,
	       "7 workers of 1 core, and there are free cores for 6");
	expect(THREE, "[{'name': 'wire', 'tasks': 1, 'ports': ['eth9']}]", 1, NULL,
	       "wire needs a machine with port eth9, and the cluster has 0");
	expect(THREE, "[{'name': 'x', 'tasks': 4, 'apart': true}]", 4, NULL,
	       "x needs 4 machines, and the cluster has 3");
	expect(THREE, "[{'tasks': 2, 'place': ['a', 'b']}]", 1, NULL, "raise --workers");
	expect(THREE, "[{'tasks': 2, 'place': ['a', 'b'], 'together': 0}]", 2, NULL,
	       "share one worker");
	expect("{'a': {'cpus': []}, 'b': {'cpus': [0]}}", "[{'tasks': 1, 'place': ['a']}]", 1, NULL,
	       "too few cores are free");
	expect(THREE, "[{'tasks': -1}]", 1, NULL, "may have");
}

Test(schedule, random_topologies_are_even_and_stable)
{
	unsigned seed = 8;
	for (int round = 0; round < 200; round++) {
		json_t *machines = json_object(), *components = json_array();
		unsigned machine_count = 1 + rand_r(&seed) % 9,
			 workers = 1 + rand_r(&seed) % (2 * machine_count);
		for (unsigned i = 0; i < machine_count; i++)
			json_object_set_new(machines, (char[]){ (char)('a' + i), 0 },
					    parse("{'cpus': [0, 1]}"));
		json_array_append_new(components, json_pack("{si}", "tasks", workers));
		for (int i = 0; i < 4; i++)
			json_array_append_new(components,
					      json_pack("{si s[i]}", "tasks",
							1 + rand_r(&seed) % 40, "inputs", i));
		json_t *plan = json_pack("{so}", "components", components), *component;
		char *error = NULL;
		json_t *first = schedule(machines, plan, workers, NULL, &error);
		json_t *again = schedule(machines, plan, workers, first, &error);
		cr_assert(json_equal(first, again), "round %d: %s", round, error);

		size_t i, task = 0;
		json_array_foreach(components, i, component) {
			int64_t on[18] = { 0 }, tasks = integer_at(component, "tasks");
			for (int64_t k = 0; k < tasks; k++)
				on[json_integer_value(
					json_array_get(json_object_get(first, "tasks"), task++))]++;
			for (unsigned worker = 0; worker < workers; worker++)
				cr_assert(on[worker] == tasks / workers ||
					  on[worker] == tasks / workers + 1);
		}
		json_decref(json_pack("[oooo]", machines, plan, first, again));
	}
}
