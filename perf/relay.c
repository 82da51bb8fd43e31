// SPDX-License-Identifier: BSD-3-Clause
// The components of relay.yaml, which do next to nothing and so measure the engine.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/gale.h>

struct pair {
	uint64_t key, value;
};

struct total {
	uint64_t tuples, sum;
};

struct numbers_options {
	int64_t tuples, rate;
	bool reliable;
};

// Task i of n emits the ith of n equal ranges.
struct numbers {
	uint64_t first, next, end;
	int64_t started;
	int64_t *latencies; // with a rate: from when each tuple was due to its ack
	size_t latency_count;
};

static bool declare_numbers(gale_node *node, void *given)
{
	const struct numbers_options *options = given;
	gale_declare_traits(node, options->reliable ? GALE_TRACKED : 0);
	return true;
}

static bool open_numbers(gale_task *task)
{
	const struct numbers_options *options = gale_options(task);
	struct numbers *numbers = gale_state(task);
	const __uint128_t tuples = options->tuples;
	numbers->first = numbers->next = tuples * gale_task_index(task) / gale_task_count(task);
	numbers->end = tuples * (gale_task_index(task) + 1) / gale_task_count(task);
	const size_t count = numbers->end - numbers->first;
	if (options->rate && options->reliable && count < gale_budget(task) / sizeof(int64_t))
		numbers->latencies = memset(gale_resize(NULL, count, sizeof(int64_t)), 0,
					    count * sizeof(int64_t));
	return true;
}

static int64_t due_at(gale_task *task, uint64_t number)
{
	const struct numbers_options *options = gale_options(task);
	const struct numbers *numbers = gale_state(task);
	const double seconds =
		(double)(number - numbers->first) * gale_task_count(task) / (double)options->rate;
	return numbers->started + (int64_t)(seconds * GALE_SECOND);
}

static unsigned count_due(gale_task *task, unsigned most)
{
	struct numbers *numbers = gale_state(task);
	const int64_t now = gale_clock();
	numbers->started = numbers->started ?: now;
	unsigned due = 0;
	while (due < most && due_at(task, numbers->next + due) <= now)
		due++;
	if (!due)
		gale_wake_after(task, due_at(task, numbers->next) - now);
	return due;
}

static gale_step next(gale_task *task)
{
	const struct numbers_options *options = gale_options(task);
	struct numbers *numbers = gale_state(task);
	if (numbers->next == numbers->end)
		return GALE_DONE;
	unsigned count =
		MIN(MIN(numbers->end - numbers->next, gale_track_room(task)), GALE_BATCH_MAX);
	if (options->rate && !(count = count_due(task, count)))
		return GALE_WAITING;

	const uint64_t first = numbers->next, end = numbers->next += count;
	gale_out out = gale_out_begin(task, 0);
	gale_anchor anchor =
		options->reliable ? gale_track_many(task, first, count) : GALE_UNANCHORED;
	for (uint64_t i = first, step = options->reliable; i < end; i++, anchor += step)
		GALE_EMIT(&out, anchor, (struct pair){ i, i });
	gale_out_end(&out);
	return GALE_BUSY;
}

static void ack(gale_task *task, uint64_t number)
{
	struct numbers *numbers = gale_state(task);
	if (numbers->latencies)
		numbers->latencies[numbers->latency_count++] = gale_clock() - due_at(task, number);
}

static void fail(gale_task *task, uint64_t number, gale_failure why)
{
	(void)why;
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, gale_track(task, number), (struct pair){ number, number });
	gale_out_end(&out);
}

static int compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static void close_numbers(gale_task *task)
{
	struct numbers *numbers = gale_state(task);
	const size_t count = numbers->latency_count;
	if (count) {
		qsort(numbers->latencies, count, sizeof *numbers->latencies, compare);
		gale_counter_set(gale_counter_new(task, "due_to_ack_p50_ns"),
				 numbers->latencies[count / 2]);
		gale_counter_set(gale_counter_new(task, "due_to_ack_p99_ns"),
				 numbers->latencies[count * 99 / 100]);
	}
	free(numbers->latencies);
}

static const gale_option numbers_options[] = {
	GALE_OPTION(struct numbers_options, tuples, INTEGER, "how many to emit", .required = true),
	GALE_OPTION(struct numbers_options, reliable, BOOL, "give each a message id"),
	GALE_OPTION(struct numbers_options, rate, INTEGER, "tuples a second; 0 for no limit"),
};

GALE_SPOUT(relay_numbers, .help = "Benchmark: emits (i, i) for i from 0", .traits = GALE_REPLICATED,
	   .options = GALE_OPTIONS(struct numbers_options, numbers_options),
	   .output = GALE_FIELDS(struct pair, key, value), .state_size = sizeof(struct numbers),
	   .declare = declare_numbers, .open = open_numbers, .close = close_numbers, .next = next,
	   .ack = ack, .fail = fail);
GALE_EXPORT(relay_numbers_spout)

static unsigned forward(gale_task *task, const void *rows, unsigned count)
{
	const struct pair *pairs = rows;
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++)
		GALE_EMIT(&out, i, pairs[i]);
	gale_out_end(&out);
	return count;
}

GALE_BOLT(relay_forward, .help = "Benchmark: emits each tuple again",
	  .traits = GALE_REPLICATED | GALE_UNORDERED, .input = GALE_FIELDS(struct pair, key, value),
	  .output = GALE_FIELDS(struct pair, key, value), .execute = forward);
GALE_EXPORT(relay_forward_bolt)

static unsigned add_up(gale_task *task, const void *rows, unsigned count)
{
	const struct pair *pairs = rows;
	uint64_t sum = 0;
	for (unsigned i = 0; i < count; i++)
		sum += pairs[i].value;
	struct total *total = gale_state(task);
	*total = (struct total){ total->tuples + count, total->sum + sum };
	return count;
}

static gale_step emit_total(gale_task *task)
{
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, GALE_UNANCHORED, *(struct total *)gale_state(task));
	gale_out_end(&out);
	return GALE_DONE;
}

static bool pass_total_on(gale_task *task)
{
	const struct total *total = gale_state(task);
	struct total *heir = gale_state(gale_heir(task, 0));
	*heir = (struct total){ heir->tuples + total->tuples, heir->sum + total->sum };
	return true;
}

GALE_BOLT(relay_sum, .help = "Benchmark: counts tuples and sums their values",
	  .traits = GALE_UNORDERED, .input = GALE_FIELDS(struct pair, key, value),
	  .output = GALE_FIELDS(struct total, tuples, sum), .state_size = sizeof(struct total),
	  .execute = add_up, .flush = emit_total, .migrate = pass_total_on);
GALE_EXPORT(relay_sum_bolt)
