// SPDX-License-Identifier: BSD-3-Clause
// A plugin for the cluster's tests, which reaches the workers only through its package.
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <gale/gale.h>
#include <gale/state.h>

struct number {
	uint64_t n;
	gale_text text; // n % 100 letters
	uint32_t rest; // n % 7
};

struct numbers_options {
	int64_t count;
	const char *direct;
	bool live;
};

static const gale_option numbers_table[] = {
	GALE_OPTION(struct numbers_options, count, INTEGER, "emits 0 to count - 1"),
	GALE_OPTION(struct numbers_options, direct, TEXT, "sends n to task n % tasks of this bolt"),
	GALE_OPTION(struct numbers_options, live, BOOL, "never ends, and tracks nothing"),
};

static bool declare_numbers(gale_node *node, void *options)
{
	gale_declare_traits(node,
			    ((struct numbers_options *)options)->live ? GALE_LIVE : GALE_TRACKED);
	return true;
}

static gale_step emit_numbers(gale_task *task)
{
	static const char letters[100] = { [0 ... 99] = 'x' };
	const struct numbers_options *options = gale_options(task);
	uint64_t *next = gale_state(task);
	gale_task_range targets = gale_tasks_of(task, options->direct ?: "");
	gale_out out = gale_out_begin(task, 0);
	for (int i = 0; i < 100 && *next < (uint64_t)options->count; i++, ++*next) {
		gale_anchor tree = options->live ? GALE_UNANCHORED : gale_track(task, *next);
		struct number *row =
			targets.count
				? gale_emit_to(&out, targets.first + *next % targets.count, tree)
				: gale_emit(&out, tree);
		*row = (struct number){ *next, { letters, *next % 100 }, *next % 7 };
	}
	gale_out_end(&out);
	return *next < (uint64_t)options->count ? GALE_BUSY
	       : options->live                  ? GALE_WAITING
						: GALE_DONE;
}

static void refuse_failure(gale_task *task, uint64_t id, gale_failure why)
{
	gale_abort(task, "tree %llu failed for reason %d", (unsigned long long)id, why.reason);
}

GALE_SPOUT(numbers, .declare = declare_numbers,
	   .options = GALE_OPTIONS(struct numbers_options, numbers_table),
	   .output = GALE_FIELDS(struct number, n, text, rest), .state_size = sizeof(uint64_t),
	   .next = emit_numbers, .fail = refuse_failure);
GALE_EXPORT(numbers_spout)

struct tick {
	gale_time time;
};

static const gale_field tick_fields[] = { GALE_FIELD(struct tick, time, .event_time = true) };

static bool declare_ticks(gale_node *node, void *options)
{
	(void)options;
	gale_declare_traits(node, GALE_LIVE);
	return true;
}

#define TICK (10 * GALE_MILLISECOND)

// Gives one time for every 10 ms of the clock, so the count of a whole window is known.
static bool take_tick(gale_task *task, int64_t now, int64_t *time)
{
	int64_t *next = gale_state(task);
	*time = *next = *next ?: now - now % TICK + TICK;
	*next += *time <= now ? TICK : 0;
	gale_wake_after(task, TICK);
	return *time <= now;
}

static gale_step emit_ticks(gale_task *task)
{
	const int64_t now = gale_now().ns;
	gale_out out = gale_out_begin(task, 0);
	for (int64_t time; take_tick(task, now, &time);)
		GALE_EMIT(&out, GALE_UNANCHORED, (struct tick){ { time } });
	gale_out_end(&out);
	gale_advance(task, (gale_time){ now - now % TICK });
	return GALE_WAITING;
}

GALE_SPOUT(ticks, .declare = declare_ticks, .output = GALE_SCHEMA(struct tick, tick_fields),
	   .state_size = sizeof(int64_t), .next = emit_ticks);
GALE_EXPORT(ticks_spout)

struct tick_line {
	gale_text text;
};

struct tick_lines_options {
	bool late, quiet, tracked;
};

static const gale_option tick_lines_table[] = {
	GALE_OPTION(struct tick_lines_options, late, BOOL,
		    "opens 200 ms into the second after next"),
	GALE_OPTION(struct tick_lines_options, quiet, BOOL, "emits nothing"),
	GALE_OPTION(struct tick_lines_options, tracked, BOOL, "its rows do not count as lost"),
};

static bool declare_tick_lines(gale_node *node, void *options)
{
	gale_declare_traits(node,
			    ((struct tick_lines_options *)options)->tracked ? GALE_TRACKED : 0);
	return declare_ticks(node, NULL);
}

static bool open_tick_lines(gale_task *task)
{
	const struct tick_lines_options *options = gale_options(task);
	const struct timespec until = { gale_now().ns / GALE_SECOND + 2, 200 * GALE_MILLISECOND };
	gale_keep_nothing(task);
	return !options->late || clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL) == 0;
}

// The same ticks as lines of JSON, with no event time.
static gale_step emit_tick_lines(gale_task *task)
{
	const struct tick_lines_options *options = gale_options(task);
	for (int64_t time, now = gale_now().ns; !options->quiet && take_tick(task, now, &time);) {
		char line[64];
		const int size = snprintf(line, sizeof line, "{\"time\": %lld}",
					  (long long)(time / GALE_MILLISECOND));
		gale_out out = gale_out_begin(task, 0);
		GALE_EMIT(&out, GALE_UNANCHORED, (struct tick_line){ { line, size } });
		gale_out_end(&out);
	}
	return GALE_WAITING;
}

GALE_SPOUT(tick_lines, .declare = declare_tick_lines, .output = GALE_FIELDS(struct tick_line, text),
	   .state_size = sizeof(int64_t),
	   .options = GALE_OPTIONS(struct tick_lines_options, tick_lines_table),
	   .open = open_tick_lines, .next = emit_tick_lines);
GALE_EXPORT(tick_lines_spout)

struct event {
	gale_time time;
	uint64_t key, n;
};

static const gale_field event_fields[] = { GALE_FIELD(struct event, time, .event_time = true),
					   GALE_FIELD(struct event, key),
					   GALE_FIELD(struct event, n) };

struct events_options {
	const char *limit;
	int64_t first, count;
	bool live;
};

static const gale_option events_table[] = {
	GALE_OPTION(struct events_options, first, INTEGER, "the first event"),
	GALE_OPTION(struct events_options, count, INTEGER, "emits up to count - 1"),
	GALE_OPTION(struct events_options, limit, TEXT, "but no more than this file has bytes"),
	GALE_OPTION(struct events_options, live, BOOL, "never ends"),
};

struct events_position {
	uint64_t next;
};

static bool declare_events(gale_node *node, void *options)
{
	gale_declare_traits(node, ((struct events_options *)options)->live ? GALE_LIVE : 0);
	return true;
}

static gale_step save_position(gale_task *task, gale_out *out, void *position)
{
	(void)task;
	GALE_EMIT(out, GALE_UNANCHORED, *(struct events_position *)position);
	return GALE_DONE;
}

static bool load_position(gale_task *task, const void *rows, unsigned count, void *position)
{
	(void)task;
	*(struct events_position *)position = ((const struct events_position *)rows)[count - 1];
	return true;
}

static const gale_store position_store = { "position",
					   "the next event",
					   GALE_FIELDS(struct events_position, next),
					   .routing = GALE_TO_ANY,
					   .save = save_position,
					   .load = load_position };

static bool open_events(gale_task *task)
{
	gale_store store = position_store;
	store.argument = gale_state(task);
	gale_keep(task, store);
	gale_hook_state(task, (gale_state_hooks){ .replays = true });
	return true;
}

// Event n is at n milliseconds. The test decides how far the input has come, and it replays.
static gale_step emit_events(gale_task *task)
{
	const struct events_options *options = gale_options(task);
	struct events_position *at = gale_state(task);
	at->next = MAX(at->next, (uint64_t)options->first);
	struct stat status = { .st_size = options->count };
	if (options->limit != NULL)
		stat(options->limit, &status);
	const uint64_t end = MIN(MIN(status.st_size, options->count), (int64_t)at->next + 100);
	gale_out out = gale_out_begin(task, 0);
	for (; at->next < end; at->next++)
		GALE_EMIT(&out, GALE_UNANCHORED,
			  (struct event){ { (int64_t)at->next * GALE_MILLISECOND },
					  at->next % 37,
					  at->next });
	gale_out_end(&out);
	gale_advance(task, (gale_time){ (int64_t)at->next * GALE_MILLISECOND });
	if (at->next >= (uint64_t)options->count && !options->live)
		return GALE_DONE;
	gale_wake_after(task, GALE_MILLISECOND);
	return GALE_WAITING;
}

GALE_SPOUT(events, .declare = declare_events, .open = open_events,
	   .options = GALE_OPTIONS(struct events_options, events_table),
	   .output = GALE_SCHEMA(struct event, event_fields),
	   .state_size = sizeof(struct events_position), .next = emit_events);
GALE_EXPORT(events_spout)

struct tally {
	uint32_t task, rests; // a bit for each that was seen
	uint64_t rows, sum, letters;
};

static unsigned add_up(gale_task *task, const void *rows, unsigned count)
{
	struct tally *tally = gale_state(task);
	for (const struct number *row = rows; row < (const struct number *)rows + count; row++) {
		tally->rows++;
		tally->sum += row->n;
		tally->rests |= 1U << row->rest;
		for (size_t i = 0; i < row->text.size; i++)
			tally->letters += row->text.data[i] == 'x';
	}
	return count;
}

static gale_step emit_tally(gale_task *task)
{
	struct tally *tally = gale_state(task);
	tally->task = gale_task_index(task);
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, GALE_UNANCHORED, *tally);
	gale_out_end(&out);
	*tally = (struct tally){ 0 };
	return GALE_DONE;
}

GALE_BOLT(tally, .input = GALE_FIELDS(struct number, n, text, rest),
	  .output = GALE_FIELDS(struct tally, task, rests, rows, sum, letters),
	  .state_size = sizeof(struct tally), .execute = add_up, .flush = emit_tally);
GALE_EXPORT(tally_bolt)

struct throttle_options {
	int64_t rate;
	const char *gate;
};

static const gale_option throttle_table[] = {
	GALE_OPTION(struct throttle_options, rate, INTEGER, "rows a second", .required = true),
	GALE_OPTION(struct throttle_options, gate, TEXT,
		    "stops after one batch until this file exists"),
};

static bool declare_throttle(gale_node *node, void *options)
{
	(void)options;
	gale_declare_passthrough(node, "default");
	return true;
}

static unsigned pass_slowly(gale_task *task, const void *rows, unsigned count)
{
	const struct throttle_options *options = gale_options(task);
	int64_t *due = gale_state(task), now = gale_clock();
	if (*due != 0 && options->gate != NULL && access(options->gate, F_OK) != 0)
		*due = now + GALE_MILLISECOND;
	if (now < *due) {
		gale_wake_after(task, *due - now);
		return 0;
	}
	*due = now + count * GALE_SECOND / options->rate;
	const size_t size = gale_input(task)->size;
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++)
		memcpy(gale_emit(&out, i), (const char *)rows + i * size, size);
	gale_out_end(&out);
	return count;
}

static bool prepare_throttle(gale_task *task)
{
	gale_keep_nothing(task);
	return true;
}

GALE_BOLT(throttle, .prepare = prepare_throttle,
	  .options = GALE_OPTIONS(struct throttle_options, throttle_table),
	  .state_size = sizeof(int64_t), .declare = declare_throttle, .execute = pass_slowly);
GALE_EXPORT(throttle_bolt)

static void choose_last(void *state, const void *rows, unsigned count, gale_choices *choices)
{
	(void)rows;
	for (unsigned i = 0; i < count; i++)
		gale_choose(choices, i, *(unsigned *)state);
}

static bool find_last(void *state, const gale_schema *schema, gale_list fields, unsigned targets)
{
	(void)schema, (void)fields;
	*(unsigned *)state = targets - 1;
	return true;
}

static const gale_grouping last = { "last", sizeof(unsigned), find_last, choose_last };
GALE_EXPORT_GROUPING(last)
