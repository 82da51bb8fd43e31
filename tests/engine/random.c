// SPDX-License-Identifier: BSD-3-Clause
// Random topologies. A tuple's children depend only on its value, so what each component must see
// can be worked out by plain recursion.
#include <stdio.h>

#include "tests/engine/probes.h"
#include "tests/engine/scenarios.h"

enum { MOST_NODES = 7, MOST_TASKS = 3, MESSAGES = 600, KEYS = 13, DELAYED = 16 };
enum { NO_TREE = MOST_NODES * MOST_TASKS * MESSAGES };

struct tuple {
	uint64_t value, serial; // serial: counts what its sender has emitted
	gale_text key;
	uint32_t tree, other_tree;
};

// Other bolts take it in this layout, so that edges convert.
struct turned {
	uint32_t other_tree;
	gale_text key;
	uint32_t tree;
	uint64_t serial, value;
};

static const char *const groupings[] = { "shuffle", "fields",           "all",         "global",
					 "none",    "local_or_shuffle", "partial_key", "twice" };
enum { BY_FIELDS = 1, TO_ALL = 2, TO_FIRST = 3, BY_PARTIAL_KEY = 6, TWICE = 7 };

struct node {
	struct run *run;
	unsigned index, tasks;
	bool spout, turned, direct;
	bool from[MOST_NODES];
	unsigned grouping;
	uint64_t expected_count, expected_sum;
	atomic_uint_fast64_t count, sum;
	atomic_uint key_tasks[KEYS]; // a bit for each task that saw the key
};

struct run {
	struct node nodes[MOST_NODES];
	unsigned count;
	bool tracked;
	uint64_t seed;
	_Atomic(const char *) fault;
	struct {
		atomic_int open; // tuples that have yet to be processed
		atomic_bool doomed;
		atomic_uint callbacks;
	} trees[NO_TREE + 1];
};

struct state {
	uint64_t random, serial, next;
	uint64_t last_serial[MOST_NODES * MOST_TASKS + 1]; // by sender
	struct {
		gale_hold hold;
		struct tuple tuple;
	} delayed[DELAYED];
	unsigned delayed_count;
};

static uint64_t mix(uint64_t value, uint64_t salt)
{
	value += salt * 0x9e3779b97f4a7c15;
	return random_next(&value);
}

static void require(struct run *run, bool condition, const char *fault)
{
	if (!condition)
		run->fault = fault;
}

// How many of a bolt's tasks get each tuple of a source.
static unsigned copies_for(const struct node *source, const struct node *bolt)
{
	if (!bolt->from[source->index] || source->direct)
		return bolt->from[source->index];
	return bolt->grouping == TO_ALL ? bolt->tasks : bolt->grouping == TWICE ? 2 : 1;
}

static unsigned children_of(const struct node *node, uint64_t value)
{
	static const unsigned children[] = { 0, 0, 1, 1, 1, 2 };
	return children[mix(value, node->index) % GALE_COUNT(children)];
}

static void model(struct run *run, const struct node *source, uint64_t value, uint64_t times)
{
	for (struct node *bolt = run->nodes; bolt < run->nodes + run->count; bolt++) {
		const uint64_t copies = times * copies_for(source, bolt);
		bolt->expected_count += copies;
		bolt->expected_sum += copies * value;
		for (unsigned i = 0; copies && i < children_of(bolt, value); i++)
			model(run, bolt, mix(value, 100 + i), copies);
	}
}

static gale_text key_of(gale_task *task, uint64_t value)
{
	const size_t size = value % KEYS * 5;
	return (gale_text){ memset(gale_scratch(task, size), 'a' + (int)(value % KEYS), size),
			    size };
}

static void emit(gale_task *task, gale_out *out, gale_anchor anchor, struct tuple tuple)
{
	const struct node *node = gale_argument(task);
	struct run *run = node->run;
	tuple.key = key_of(task, tuple.value);
	tuple.serial = ++((struct state *)gale_state(task))->serial;
	const gale_link *link;
	for (unsigned i = 0; (link = gale_output_link(task, i)); i++) {
		const struct node *bolt = &run->nodes[link->target[1] - '0'];
		run->trees[tuple.tree].open += (int)copies_for(node, bolt);
		run->trees[tuple.other_tree].open += (int)copies_for(node, bolt);
		const gale_task_range tasks = gale_tasks_of(task, link->target);
		if (node->direct)
			*(struct tuple *)gale_emit_to(out, tasks.first + tuple.value % tasks.count,
						      anchor) = tuple;
	}
	if (!node->direct)
		GALE_EMIT(out, anchor, tuple);
}

static bool prepare(gale_task *task)
{
	const struct node *node = gale_argument(task);
	((struct state *)gale_state(task))->random = mix(node->run->seed, gale_task_id(task));
	gale_tick_every(task, node->spout ? 0 : GALE_MILLISECOND);
	return true;
}

static gale_step next(gale_task *task)
{
	const struct node *node = gale_argument(task);
	struct state *state = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	for (uint64_t burst = random_next(&state->random) % 50; burst && state->next < MESSAGES;
	     burst--) {
		const uint32_t id = (node->index * MOST_TASKS + gale_task_index(task)) * MESSAGES +
				    state->next++;
		const gale_anchor anchor =
			node->run->tracked ? gale_track(task, id) : GALE_UNANCHORED;
		for (unsigned i = 0; i < children_of(node, id); i++)
			emit(task, &out, anchor,
			     (struct tuple){ mix(id, i), .tree = id, .other_tree = NO_TREE });
	}
	gale_out_end(&out);
	return state->next < MESSAGES ? GALE_BUSY : GALE_DONE;
}

static void ack(gale_task *task, uint64_t id)
{
	struct run *run = ((struct node *)gale_argument(task))->run;
	require(run, run->trees[id].open == 0, "acked before every descendant was processed");
	require(run, !run->trees[id].doomed, "acked though a descendant was failed or dropped");
	run->trees[id].callbacks++;
}

static void fail(gale_task *task, uint64_t id, gale_failure why)
{
	struct run *run = ((struct node *)gale_argument(task))->run;
	require(run, run->trees[id].doomed || why.reason == GALE_TIMED_OUT, "failed without cause");
	run->trees[id].callbacks++;
}

static void close_tuple(struct run *run, struct tuple tuple, bool doomed)
{
	run->trees[tuple.tree].doomed |= doomed;
	run->trees[tuple.other_tree].doomed |= doomed;
	run->trees[tuple.tree].open--;
	run->trees[tuple.other_tree].open--;
}

static void inspect(gale_task *task, struct tuple tuple)
{
	struct node *node = gale_argument(task);
	struct run *run = node->run;
	uint64_t *last =
		&((struct state *)gale_state(task))->last_serial[gale_current_sender(task)];
	require(run, tuple.serial >= *last, "an edge reordered tuples");
	*last = tuple.serial;
	const gale_text key = key_of(task, tuple.value);
	require(run, key.size == tuple.key.size && memcmp(key.data, tuple.key.data, key.size) == 0,
		"a view was damaged");
	if (strcmp(gale_input_link(task, gale_current_input(task))->grouping, "direct") == 0)
		require(run, tuple.value % node->tasks == gale_task_index(task),
			"direct went astray");
	else
		node->key_tasks[tuple.value % KEYS] |= 1 << gale_task_index(task);
	node->count++;
	node->sum += tuple.value;
}

// True if the row was failed, dropped or put off.
static bool mistreat(gale_task *task, unsigned row, struct tuple tuple)
{
	struct run *run = ((struct node *)gale_argument(task))->run;
	struct state *state = gale_state(task);
	const uint64_t fate = random_next(&state->random) % 200;
	if (fate < 3) {
		close_tuple(run, tuple, true);
		gale_fail_row(task, row);
	} else if (fate == 3) {
		close_tuple(run, tuple, true);
		gale_hold_rows(task, &(gale_hold){ 0 }, row, 1);
	} else if (fate < 60 && state->delayed_count < DELAYED) {
		state->delayed[state->delayed_count].tuple = tuple;
		state->delayed[state->delayed_count].hold = (gale_hold){ 0 };
		gale_hold_rows(task, &state->delayed[state->delayed_count++].hold, row, 1);
	} else {
		return false;
	}
	return true;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct node *node = gale_argument(task);
	struct state *state = gale_state(task);
	if (random_next(&state->random) % 4 == 0)
		count = random_next(&state->random) % (count + 1);

	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		const struct turned *turned = (const struct turned *)rows + i;
		struct tuple tuple =
			node->turned ? (struct tuple){ turned->value, turned->serial, turned->key,
						       turned->tree, turned->other_tree }
				     : ((const struct tuple *)rows)[i];
		inspect(task, tuple);
		if (node->run->tracked && mistreat(task, i, tuple))
			continue;
		for (unsigned child = 0; child < children_of(node, tuple.value); child++)
			emit(task, &out, i,
			     (struct tuple){ mix(tuple.value, 100 + child), .tree = tuple.tree,
					     .other_tree = tuple.other_tree });
		close_tuple(node->run, tuple, false);
		if (count % 3 == 0)
			gale_out_end(&out);
	}
	gale_out_end(&out);
	return count;
}

// Releases what was put off, two at a time under one child where they can share it.
static void tick(gale_task *task)
{
	struct run *run = ((struct node *)gale_argument(task))->run;
	struct state *state = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0, parents; i < state->delayed_count; i += parents) {
		struct tuple child = state->delayed[i].tuple;
		const bool pair = i + 1 < state->delayed_count && child.other_tree == NO_TREE &&
				  state->delayed[i + 1].tuple.other_tree == NO_TREE;
		const gale_hold holds[] = { state->delayed[i].hold, state->delayed[i + pair].hold };
		parents = 1 + pair;
		if (pair)
			child.other_tree = state->delayed[i + 1].tuple.tree;
		emit(task, &out, gale_anchor_to(task, holds, parents), child);
		for (unsigned p = 0; p < parents; p++) {
			const bool failing = random_next(&state->random) % 30 == 0;
			close_tuple(run, state->delayed[i + p].tuple, failing);
			(failing ? gale_fail : gale_ack)(task, holds[p]);
		}
	}
	gale_out_end(&out);
	state->delayed_count = 0;
}

static bool count_targets(void *state, const gale_schema *schema, gale_list fields,
			  unsigned targets)
{
	*(unsigned *)state = targets;
	return gale_schema_find(schema, "value") && !fields.count && targets > 1;
}

static void choose_twice(void *state, const void *rows, unsigned count, gale_choices *choices)
{
	for (unsigned i = 0; i < count; i++)
		for (unsigned copy = 0; copy < 2; copy++)
			gale_choose(choices, i,
				    (((const struct tuple *)rows)[i].value % 7 + copy) %
					    *(unsigned *)state);
}

static const gale_grouping twice = { "twice", sizeof(unsigned), count_targets, choose_twice };

#define COMMON(row)                                                                                \
	.output = GALE_FIELDS(struct tuple, value, serial, key, tree, other_tree),                 \
	.input = GALE_FIELDS(row, value, serial, key, tree, other_tree),                           \
	.state_size = sizeof(struct state), .prepare = prepare

GALE_SPOUT(plain, COMMON(struct tuple), .next = next);
GALE_SPOUT(tracked, COMMON(struct tuple), .traits = GALE_TRACKED | GALE_PADDED, .next = next,
	   .ack = ack, .fail = fail);
GALE_BOLT(straight, COMMON(struct tuple), .traits = GALE_PADDED, .execute = execute, .tick = tick);
GALE_BOLT(turned, COMMON(struct turned), .execute = execute, .tick = tick);

static const char *number(uint64_t value)
{
	static char text[24];
	snprintf(text, sizeof text, "%u", (unsigned)value);
	return text;
}

static void add_node(struct run *run, gale_topology *topology, uint64_t *random)
{
	const unsigned index = run->count++;
	struct node *node = &run->nodes[index];
	node->run = run;
	node->index = index;
	node->spout = index == 0 || random_next(random) % 6 == 0;
	node->turned = random_next(random) % 2;
	node->direct = random_next(random) % 6 == 0;
	node->grouping = random_next(random) % GALE_COUNT(groupings);
	node->tasks = 1 + random_next(random) % MOST_TASKS;
	node->tasks += node->grouping == TWICE && node->tasks == 1;

	const gale_type *type = node->spout ? (run->tracked ? &tracked_spout : &plain_spout)
					    : (node->turned ? &turned_bolt : &straight_bolt);
	gale_node *added = gale_add(topology, (char[]){ 'n', '0' + index, 0 }, type);
	gale_set_argument(added, node);
	gale_set(added, "parallelism", number(node->tasks));
	if (random_next(random) % 2)
		gale_set(added, "pin", number(nth_cpu(0)));

	for (unsigned tries = node->spout ? 0 : 1 + random_next(random) % 2; tries; tries--) {
		const unsigned source = random_next(random) % index;
		const bool direct = run->nodes[source].direct;
		const bool keyed = node->grouping == BY_FIELDS || node->grouping == BY_PARTIAL_KEY;
		if (!node->from[source])
			GALE_FROM(added, (char[]){ 'n', '0' + source, 0 },
				  .grouping = direct ? "direct" : groupings[node->grouping],
				  .custom = !direct && node->grouping == TWICE ? &twice : NULL,
				  .fields = !direct && keyed ? "key" : NULL);
		node->from[source] = true;
	}
}

static void check_spout(struct run *run, const struct node *spout)
{
	const uint32_t first = spout->index * MOST_TASKS * MESSAGES;
	for (uint32_t id = first; id < first + spout->tasks * MESSAGES; id++) {
		require(run, run->trees[id].callbacks == run->tracked,
			"not exactly one callback an id");
		for (unsigned i = 0; i < children_of(spout, id); i++)
			model(run, spout, mix(id, i), 1);
	}
}

static void check_bolt(struct run *run, const struct node *bolt)
{
	require(run,
		run->tracked ||
			(bolt->count == bolt->expected_count && bolt->sum == bolt->expected_sum),
		"a bolt saw other tuples than the model");
	for (unsigned key = 0; key < KEYS; key++) {
		const int tasks = __builtin_popcount(bolt->key_tasks[key]);
		require(run, bolt->grouping != BY_FIELDS || tasks <= 1, "a key reached two tasks");
		require(run, bolt->grouping != BY_PARTIAL_KEY || tasks <= 2,
			"a key reached three tasks");
		require(run, bolt->grouping != TO_FIRST || bolt->key_tasks[key] <= 1,
			"global went astray");
	}
}

static const char *scenario(uint64_t seed, bool tracked)
{
	struct run *run = gale_alloc(1, sizeof *run);
	uint64_t random = run->seed = seed;
	run->tracked = tracked;
	gale_topology *topology = topology_on(1 + random_next(&random) % 4);
	gale_configure(topology, "ring", number(1 + random_next(&random) % 4));
	gale_configure(topology, "batch", number(1 + random_next(&random) % 40));
	gale_configure(topology, "ackers", number(1 + random_next(&random) % 3));
	gale_configure(topology, "timeout", "100ms");
	for (unsigned nodes = 2 + random_next(&random) % (MOST_NODES - 1); nodes; nodes--)
		add_node(run, topology, &random);

	const char *error = run_to_end(topology);
	for (unsigned i = 0; i < run->count; i++)
		(run->nodes[i].spout ? check_spout : check_bolt)(run, &run->nodes[i]);
	error = error ?: run->fault;
	free(run);
	return error;
}

const char *scenario_random_topology(uint64_t seed)
{
	return scenario(seed, false);
}

const char *scenario_random_trees(uint64_t seed)
{
	return scenario(seed, true);
}
