// SPDX-License-Identifier: BSD-3-Clause
// A plugin of components whose cost is known, for checking what Gale measures and tunes.
#include <sys/param.h>
#include <unistd.h>

#include <gale/gale.h>

struct number {
	uint64_t value;
};

struct counter_options {
	int64_t tuples, rate, batch;
	bool reliable;
};

struct counter {
	uint64_t next;
	int64_t due;
};

static bool declare_counter(gale_node *node, void *options)
{
	if (((const struct counter_options *)options)->reliable)
		gale_declare_traits(node, GALE_TRACKED);
	return true;
}

static gale_step count_on(gale_task *task)
{
	const struct counter_options *options = gale_options(task);
	struct counter *counter = gale_state(task);
	const uint64_t left = options->tuples ? options->tuples - counter->next : UINT64_MAX;
	if (left == 0)
		return GALE_DONE;
	if (options->rate) {
		const int64_t now = gale_clock();
		if (now < counter->due) {
			gale_wake_after(task, counter->due - now);
			return GALE_WAITING;
		}
		// It catches up after a delay, but not after a pause.
		counter->due = MAX(counter->due ?: now, now - GALE_SECOND / 10) +
			       options->batch * GALE_SECOND / options->rate;
	}
	gale_out out = gale_out_begin(task, 0);
	const gale_anchor anchor =
		options->reliable ? gale_track(task, counter->next) : GALE_UNANCHORED;
	for (uint64_t count = MIN(left, (uint64_t)options->batch); count; count--)
		GALE_EMIT(&out, anchor, (struct number){ counter->next++ });
	gale_out_end(&out);
	return GALE_BUSY;
}

static const gale_option counter_options[] = {
	GALE_OPTION(struct counter_options, tuples, INTEGER, "how many (default: no end)"),
	GALE_OPTION(struct counter_options, rate, INTEGER, "tuples a second", .min = 1),
	GALE_OPTION(struct counter_options, batch, INTEGER, "tuples at a time", .fallback = "256",
		    .min = 1),
	GALE_OPTION(struct counter_options, reliable, BOOL, "track each batch"),
};

GALE_SPOUT(counter, .help = "Emits 0, 1, 2, ...",
	   .options = GALE_OPTIONS(struct counter_options, counter_options),
	   .output = GALE_FIELDS(struct number, value), .state_size = sizeof(struct counter),
	   .declare = declare_counter, .next = count_on);
GALE_EXPORT(counter_spout)

struct load_options {
	int64_t steps, delay, every;
	bool sleep, refuse, fail, replicated;
	const char *hang_while, *note;
};

struct load {
	uint64_t batches;
	gale_counter *reloads;
};

static bool declare_load(gale_node *node, void *options)
{
	if (((const struct load_options *)options)->replicated)
		gale_declare_traits(node, GALE_REPLICATED);
	return true;
}

static bool prepare_load(gale_task *task)
{
	((struct load *)gale_state(task))->reloads = gale_counter_new(task, "reloads");
	const struct load_options *options = gale_options(task);
	if (options->note)
		gale_note(task, "note", "%s", options->note);
	return true;
}

static void reload_load(gale_task *task)
{
	gale_count(((struct load *)gale_state(task))->reloads, 1);
}

static void delay(const struct load_options *options)
{
	for (const int64_t end = gale_clock() + options->delay; gale_clock() < end;)
		if (options->sleep)
			usleep(options->delay / GALE_MICROSECOND);
}

static unsigned apply_load(gale_task *task, const void *rows, unsigned count)
{
	const struct load_options *options = gale_options(task);
	struct load *load = gale_state(task);
	const struct number *numbers = rows;
	while (options->hang_while && access(options->hang_while, F_OK) == 0) {
		if (options->refuse)
			return 0;
		usleep(1000);
	}
	for (unsigned i = 0; options->fail && i < count; i++)
		gale_fail_row(task, i);
	if (options->fail)
		return count;
	if (options->delay && ++load->batches % options->every == 0)
		delay(options);

	// Each step needs the last, so the time is in proportion to their number.
	uint64_t noise = load->batches;
	for (int64_t step = options->steps * count; step; step--) {
		noise = noise * 6364136223846793005 + 1;
		__asm__ volatile("" : "+r"(noise));
	}
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++)
		GALE_EMIT(&out, i, (struct number){ numbers[i].value });
	gale_out_end(&out);
	return count;
}

#define LOAD_OPTION(...) GALE_OPTION(struct load_options, __VA_ARGS__)

static const gale_option load_options[] = {
	LOAD_OPTION(steps, INTEGER, "multiplications a tuple"),
	LOAD_OPTION(delay, DURATION, "how long a batch is held up"),
	LOAD_OPTION(every, INTEGER, "of so many batches, one is", .fallback = "1", .min = 1),
	LOAD_OPTION(sleep, BOOL, "sleep through the delay instead of spinning"),
	LOAD_OPTION(hang_while, TEXT, "do not return while this file exists"),
	LOAD_OPTION(refuse, BOOL, "take no input then, instead"),
	LOAD_OPTION(fail, BOOL, "fail every tuple"),
	LOAD_OPTION(note, TEXT, "a text for the statistics"),
	LOAD_OPTION(replicated, BOOL, "any number of tasks will do"),
};

GALE_BOLT(load, .help = "Passes numbers on, at a given cost", .traits = GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct load_options, load_options),
	  .input = GALE_FIELDS(struct number, value), .output = GALE_FIELDS(struct number, value),
	  .state_size = sizeof(struct load), .declare = declare_load, .prepare = prepare_load,
	  .execute = apply_load, .reload = reload_load);
GALE_EXPORT(load_bolt)
