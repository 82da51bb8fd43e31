// SPDX-License-Identifier: BSD-3-Clause
// The steerable spout and bolt.
#include "tests/engine/probes.h"

#include <stdio.h>
#include <sys/param.h>

struct feed_state {
	uint64_t next;
	int64_t started;
};

static bool declare_feed(gale_node *node, void *options)
{
	(void)options;
	const struct feed *feed = node->component.argument;
	gale_declare_traits(node, feed->tracked ? GALE_TRACKED : 0);
	return true;
}

static void emit_number(gale_task *task, gale_out *out, uint64_t value)
{
	const struct feed *feed = gale_argument(task);
	GALE_EMIT(out, feed->tracked ? gale_track(task, value) : GALE_UNANCHORED,
		  (struct number){ value, feed->keys ? value % feed->keys : value });
}

static gale_step next(gale_task *task)
{
	struct feed *feed = gale_argument(task);
	struct feed_state *state = gale_state(task);
	if (state->next == feed->count)
		return feed->stays ? GALE_WAITING : GALE_DONE;
	state->started = state->started ?: gale_clock();

	const uint64_t first = state->next, room = gale_track_room(task);
	gale_out out = gale_out_begin(task, 0);
	while (state->next < feed->count && state->next - first < MIN(room, 700) &&
	       !gale_out_blocked(&out))
		emit_number(task, &out, state->next++);
	feed->emitted += state->next - first;
	gale_out_end(&out);
	return GALE_BUSY;
}

static void ack(gale_task *task, uint64_t id)
{
	(void)id;
	((struct feed *)gale_argument(task))->acked++;
}

static void fail(gale_task *task, uint64_t id, gale_failure why)
{
	struct feed *feed = gale_argument(task);
	if (gale_task_index(task) == 0)
		feed->why = why;
	feed->failed_after = gale_clock() - ((struct feed_state *)gale_state(task))->started;
	feed->failed++;
	if (feed->replays) {
		gale_out out = gale_out_begin(task, 0);
		emit_number(task, &out, id);
		gale_out_end(&out);
	}
}

static bool open_feed(gale_task *task)
{
	((struct feed *)gale_argument(task))->opens++;
	return true;
}

static void close_feed(gale_task *task)
{
	((struct feed *)gale_argument(task))->closes++;
}

static void activate(gale_task *task)
{
	((struct feed *)gale_argument(task))->activations++;
}

static void deactivate(gale_task *task)
{
	((struct feed *)gale_argument(task))->deactivations++;
}

const gale_type feed_type = {
	.name = "feed",
	.output = GALE_FIELDS(struct number, value, key),
	.state_size = sizeof(struct feed_state),
	.declare = declare_feed,
	.open = open_feed,
	.close = close_feed,
	.activate = activate,
	.deactivate = deactivate,
	.next = next,
	.ack = ack,
	.fail = fail,
};

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct probe *probe = gale_argument(task);
	struct probe_state *state = gale_state(task);
	const struct number *numbers = rows;
	if (probe->execute)
		count = probe->execute(task, numbers, count);

	uint64_t sum = 0, disorder = 0;
	uint64_t *expected = &state->next[gale_current_sender(task) % GALE_COUNT(state->next)];
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		sum += numbers[i].value;
		disorder += numbers[i].value < *expected;
		*expected = numbers[i].value;
		for (uint64_t copy = 0; copy <= probe->copies; copy++)
			GALE_EMIT(&out, i, numbers[i]);
	}
	gale_out_end(&out);
	probe->sum += sum;
	probe->disorder += disorder;
	probe->seen_by[gale_task_index(task) % PROBE_TASKS] += count;
	probe->seen += count;
	return count;
}

static void tick(gale_task *task)
{
	struct probe *probe = gale_argument(task);
	if (probe->tick)
		probe->tick(task);
	probe->ticks++;
}

static gale_step flush(gale_task *task)
{
	((struct probe *)gale_argument(task))->flushes++;
	return GALE_DONE;
}

static void cleanup(gale_task *task)
{
	((struct probe *)gale_argument(task))->cleanups++;
}

const gale_type probe_type = {
	.name = "probe",
	.input = GALE_FIELDS(struct number, value, key),
	.output = GALE_FIELDS(struct number, value, key),
	.state_size = sizeof(struct probe_state),
	.execute = execute,
	.tick = tick,
	.flush = flush,
	.cleanup = cleanup,
};

int nth_cpu(unsigned index)
{
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof allowed, &allowed);
	index %= CPU_COUNT(&allowed);
	int cpu = 0;
	while (!CPU_ISSET(cpu, &allowed) || index--)
		cpu++;
	return cpu;
}

gale_topology *topology_on(unsigned lcores)
{
	char cores[256] = "";
	for (unsigned i = 0; i < lcores; i++)
		snprintf(cores + strlen(cores), sizeof cores - strlen(cores), "%s%d", i ? "," : "",
			 nth_cpu(i));
	gale_topology *topology = gale_topology_new("test");
	gale_configure(topology, "cores", cores);
	return topology;
}

gale_node *add_feed(gale_topology *topology, const char *name, struct feed *feed)
{
	gale_node *node = gale_add(topology, name, &feed_type);
	gale_set_argument(node, feed);
	return node;
}

gale_node *add_probe(gale_topology *topology, const char *name, struct probe *probe,
		     const char *source)
{
	gale_node *node = gale_add(topology, name, &probe_type);
	gale_set_argument(node, probe);
	if (source)
		GALE_FROM(node, source);
	return node;
}

const char *finish(gale_topology *topology, gale_worker *worker)
{
	static char error[1024];
	const bool succeeded = worker && gale_wait(worker);
	snprintf(error, sizeof error, "%s", gale_error(topology) ?: "");
	gale_worker_free(worker);
	gale_topology_free(topology);
	return succeeded ? NULL : error;
}

const char *run_to_end(gale_topology *topology)
{
	return finish(topology, gale_start(topology));
}
