// SPDX-License-Identifier: BSD-3-Clause
// A tracked spout and a bolt that knows nothing of time, written as a user's plugin would be.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/gale.h>

enum { MAX_LINES = 1 << 14, MAX_LINE = 128, SLOW_LINES = 4 };

struct queue_options {
	const char *input;
	bool slow;
	int64_t kill_after, stop_after;
};

struct queue_row {
	gale_text text;
};

struct queue_position {
	uint32_t line;
	bool failed;
};

struct queue_state {
	int64_t emitted; // in this run
	char lines[MAX_LINES][MAX_LINE];
	unsigned count, next;
	unsigned failed[MAX_LINES], failed_count;
	bool reloaded;
};

// The lines that have failed come first, and then the one after the last that was emitted.
static gale_step save_position(gale_task *task, gale_out *out, void *argument)
{
	(void)argument;
	const struct queue_state *queue = gale_state(task);
	for (unsigned i = 0; i < queue->failed_count; i++)
		GALE_EMIT(out, GALE_UNANCHORED, (struct queue_position){ queue->failed[i], true });
	GALE_EMIT(out, GALE_UNANCHORED, (struct queue_position){ queue->next });
	return GALE_DONE;
}

static bool load_position(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)argument;
	struct queue_state *queue = gale_state(task);
	for (const struct queue_position *position = rows; count--; position++)
		*(position->failed ? &queue->failed[queue->failed_count++] : &queue->next) =
			position->line;
	return true;
}

static const gale_store position_store = { "position",
					   "a line's number",
					   GALE_FIELDS(struct queue_position, line, failed),
					   .routing = GALE_TO_ANY,
					   .save = save_position,
					   .load = load_position };

static bool open_queue(gale_task *task)
{
	gale_keep(task, position_store);
	gale_hook_state(task, (gale_state_hooks){ .replays = true });
	const struct queue_options *options = gale_options(task);
	struct queue_state *queue = gale_state(task);
	FILE *file = fopen(options->input, "r");
	if (!file)
		return gale_abort(task, "cannot open %s", options->input);
	while (queue->count < MAX_LINES && fgets(queue->lines[queue->count], MAX_LINE, file))
		queue->count++;
	fclose(file);
	return true;
}

static gale_step next_lines(gale_task *task)
{
	const struct queue_options *options = gale_options(task);
	struct queue_state *queue = gale_state(task);
	const bool keeps_last = options->slow && !queue->reloaded;
	const bool slow = keeps_last || options->kill_after || options->stop_after;
	if (options->kill_after && queue->emitted >= options->kill_after)
		kill(getpid(), SIGKILL);
	if (options->stop_after && queue->emitted >= options->stop_after)
		gale_request_stop(task);
	gale_out out = gale_out_begin(task, 0);
	for (uint64_t room = MIN(gale_track_room(task), slow ? SLOW_LINES : out.capacity);
	     room && (queue->failed_count || queue->next + keeps_last < queue->count);
	     room--, queue->emitted++) {
		const unsigned id =
			queue->failed_count ? queue->failed[--queue->failed_count] : queue->next++;
		const gale_text text = { queue->lines[id], strcspn(queue->lines[id], "\n") };
		GALE_EMIT(&out, gale_track(task, id), (struct queue_row){ text });
	}
	gale_out_end(&out);
	if (!keeps_last && !queue->failed_count && queue->next == queue->count)
		return GALE_DONE;
	if (!slow)
		return GALE_BUSY;
	gale_wake_after(task, GALE_MILLISECOND);
	return GALE_WAITING;
}

static void fail_line(gale_task *task, uint64_t id, gale_failure why)
{
	struct queue_state *queue = gale_state(task);
	if (why.reason == GALE_TIMED_OUT)
		gale_abort(task, "line %u timed out", (unsigned)id);
	queue->failed[queue->failed_count++] = id;
}

static void speed_up(gale_task *task)
{
	((struct queue_state *)gale_state(task))->reloaded = true;
}

static const gale_option queue_options[] = {
	GALE_OPTION(struct queue_options, input, TEXT, "the file", .required = true),
	GALE_OPTION(struct queue_options, slow, BOOL,
		    "until a reload, emit slowly and keep the last line back"),
	GALE_OPTION(struct queue_options, kill_after, INTEGER,
		    "emit slowly, and kill the run after so many lines"),
	GALE_OPTION(struct queue_options, stop_after, INTEGER, "the same, but stop the run"),
};

GALE_SPOUT(queue, .help = "Emits the lines of a file as trees, and replays those that fail",
	   .traits = GALE_TRACKED | GALE_STORED,
	   .options = GALE_OPTIONS(struct queue_options, queue_options),
	   .output = GALE_FIELDS(struct queue_row, text), .state_size = sizeof(struct queue_state),
	   .open = open_queue, .next = next_lines, .fail = fail_line, .reload = speed_up);
GALE_EXPORT(queue_spout)

enum relay_answer { ANSWER_ANCHORED, ANSWER_UNANCHORED, ANSWER_LATER };

struct relay_options {
	int answer;
	int64_t fail_every, forget;
};

struct relay_row {
	uint64_t id, key, value;
};

struct relay_state {
	struct relay_request {
		struct relay_row row;
		gale_hold hold;
	} requests[GALE_BATCH_MAX];
	unsigned waiting;
	bool has_failed[MAX_LINES];
};

static unsigned relay_rows(gale_task *task, const void *untyped, unsigned count)
{
	const struct relay_options *options = gale_options(task);
	struct relay_state *relay = gale_state(task);
	const struct relay_row *rows = untyped;
	count = MIN(count, GALE_BATCH_MAX - relay->waiting);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		bool *has_failed = &relay->has_failed[rows[i].id % MAX_LINES];
		if (options->fail_every && rows[i].id % options->fail_every == 0 && !*has_failed) {
			*has_failed = true;
			gale_fail_row(task, i);
		} else if (options->forget && rows[i].id == (uint64_t)options->forget) {
			gale_hold_rows(task, &(gale_hold){ 0 }, i, 1);
		} else if (options->answer == ANSWER_LATER) {
			struct relay_request *request = &relay->requests[relay->waiting++];
			*request = (struct relay_request){ rows[i] };
			gale_hold_rows(task, &request->hold, i, 1);
			gale_set_in_flight(task, true);
			gale_wake_after(task, 100 * GALE_MICROSECOND);
		} else {
			GALE_EMIT(&out, options->answer == ANSWER_ANCHORED ? i : GALE_UNANCHORED,
				  rows[i]);
		}
	}
	gale_out_end(&out);
	return count;
}

static gale_step answer_requests(gale_task *task)
{
	struct relay_state *relay = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < relay->waiting; i++) {
		const struct relay_request *request = &relay->requests[i];
		GALE_EMIT(&out, gale_anchor_to(task, &request->hold, 1), request->row);
		gale_ack(task, request->hold);
	}
	gale_out_end(&out);
	relay->waiting = 0;
	gale_set_in_flight(task, false);
	return GALE_WAITING;
}

// Before the end, it is for the engine to wait for the answers.
static gale_step finish_requests(gale_task *task)
{
	const struct relay_state *relay = gale_state(task);
	return relay->waiting && gale_flush_reason(task) == GALE_FLUSH_END ? GALE_WAITING
									   : GALE_DONE;
}

static bool prepare_relay(gale_task *task)
{
	gale_keep_nothing(task);
	return true;
}

static const gale_option relay_options[] = {
	GALE_OPTION(struct relay_options, answer, CHOICE, "how it emits each row",
		    .choices = GALE_CHOICES("anchored", "unanchored", "later")),
	GALE_OPTION(struct relay_options, fail_every, INTEGER,
		    "fail a row once if its id is a multiple of this"),
	GALE_OPTION(struct relay_options, forget, INTEGER, "hold the row with this id for ever"),
};

GALE_BOLT(relay, .help = "Passes on id, key and value, but not the time",
	  .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct relay_options, relay_options),
	  .input = GALE_FIELDS(struct relay_row, id, key, value),
	  .output = GALE_FIELDS(struct relay_row, id, key, value),
	  .state_size = sizeof(struct relay_state), .execute = relay_rows,
	  .resume = answer_requests, .flush = finish_requests, .prepare = prepare_relay);
GALE_EXPORT(relay_bolt)
