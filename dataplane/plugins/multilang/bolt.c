// SPDX-License-Identifier: BSD-3-Clause
// The shell_bolt: sends tuples to a child, and holds their trees until it acks them.
//
// A pipe cannot slow the child's input, since Storm's libraries read ahead without limit while they
// wait for task ids. So heartbeats go between the tuples, and their answers show how far the child
// has come. The window follows its speed, so that tuples do not time out in its queue.
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/state.h>
#include <gale/value.h>

#include "shell.h"

#define HEARTBEAT_PERIOD GALE_SECOND
#define WAIT_WITHOUT_ACKS (2 * GALE_SECOND)
#define QUICK_ROUND (10 * GALE_MILLISECOND)
#define SLOW_ROUND (100 * GALE_MILLISECOND)
#define SYSTEM_TUPLE "{\"id\":\"-1\",\"task\":-1,\"comp\":"
#define TICK_SETTING "topology.tick.tuple.freq.secs"

enum {
	WINDOW_MIN = 4,
	WINDOW_MAX = 4096,
	BEATS_PER_WINDOW = 4,
	BEATS_MAX = 16,
	OUTGOING_MAX = 1 << 20,
	UNSETTLED_MAX = 1 << 20, // the span of ids that may await their ack
};

struct shell_tuple {
	gale_hold hold;
	bool open, tracked;
};

struct shell_heartbeat {
	uint64_t tuples; // how many went before this heartbeat
	int64_t sent_at;
	bool full; // it was sent because enough tuples were, and not by the clock
};

struct shell_bolt_task {
	struct shell shell;
	struct shell_tuple *tuples; // a ring, by id
	uint64_t capacity, oldest, sent;
	uint64_t passed; // the child has processed at least this many tuples
	uint64_t settled, untracked; // tuples acked or failed; open ones that have no tree
	struct shell_heartbeat beats[BEATS_MAX], last_beat;
	uint64_t beats_sent, beats_answered, window;
	int64_t progress_at;
	uint64_t aged, aging; // see age_tuples
	int64_t aged_at;
	bool acks; // the child has acked or failed at least one tuple
	bool flushing;
	gale_counter *failed, *unknown_ids;
};

static struct shell_tuple *tuple_at(const struct shell_bolt_task *bolt, uint64_t id)
{
	return &bolt->tuples[id & (bolt->capacity - 1)];
}

// NULL for a tick, and for an id that is not open.
static struct shell_tuple *find_tuple(struct shell_bolt_task *bolt, const json_t *json)
{
	int64_t id = json_is_integer(json) ? json_integer_value(json) : INT64_MAX;
	if (json_is_string(json))
		gale_parse_value(GALE_I64, json_string_value(json), json_string_length(json), &id);
	if (id < 0)
		return NULL;
	if ((uint64_t)id >= bolt->oldest && (uint64_t)id < bolt->sent && tuple_at(bolt, id)->open)
		return tuple_at(bolt, id);
	gale_count(bolt->unknown_ids, 1);
	gale_warn(bolt->shell.task, "%s used the id of a tuple that it does not hold",
		  bolt->shell.options->name);
	return NULL;
}

static void release(struct shell_bolt_task *bolt, struct shell_tuple *tuple, bool acked)
{
	(acked ? gale_ack : gale_fail)(bolt->shell.task, tuple->hold);
	bolt->untracked -= !tuple->tracked;
	bolt->settled++;
	bolt->passed = MAX(bolt->passed, bolt->settled);
	tuple->open = false;
	gale_set_in_flight(bolt->shell.task, bolt->settled < bolt->sent);
	while (bolt->oldest < bolt->sent && !tuple_at(bolt, bolt->oldest)->open)
		bolt->oldest++;
}

static void settled(struct shell *shell, const json_t *id, bool acked)
{
	struct shell_bolt_task *bolt = (struct shell_bolt_task *)shell;
	struct shell_tuple *tuple = find_tuple(bolt, id);
	if (!tuple)
		return;
	release(bolt, tuple, acked);
	gale_count(bolt->failed, !acked);
	bolt->acks = true;
	bolt->progress_at = shell->read_at;
}

// An anchor also gives a row its event time. Where there are no trees, a child has no other reason
// to anchor, so its row gets the time of the tuple that it is working on.
static gale_anchor implied_anchor(struct shell_bolt_task *bolt)
{
	const struct shell_tuple *tuple = tuple_at(bolt, bolt->oldest);
	return bolt->oldest < bolt->sent && bolt->oldest >= bolt->passed && !tuple->tracked
		       ? gale_anchor_to(bolt->shell.task, &tuple->hold, 1)
		       : GALE_UNANCHORED;
}

static gale_anchor anchor(struct shell *shell, const struct multilang_message *emit)
{
	struct shell_bolt_task *bolt = (struct shell_bolt_task *)shell;
	bolt->progress_at = shell->read_at;
	bool many = json_is_array(emit->anchors);
	size_t count = many ? json_array_size(emit->anchors) : emit->anchors != NULL;
	if (!count)
		return implied_anchor(bolt);
	gale_hold *holds = gale_scratch(shell->task, count * sizeof *holds);
	for (size_t i = 0; i < count; i++) {
		const json_t *id = many ? json_array_get(emit->anchors, i) : emit->anchors;
		struct shell_tuple *tuple = find_tuple(bolt, id);
		holds[i] = tuple ? tuple->hold : (gale_hold){ 0 };
	}
	return gale_anchor_to(shell->task, holds, count);
}

static void set_window(struct shell_bolt_task *bolt, uint64_t window)
{
	bolt->window = MAX(MIN(window, WINDOW_MAX), WINDOW_MIN);
	gale_pace(bolt->shell.task, bolt->window / BEATS_PER_WINDOW);
}

// An open tuple holds the watermark back, and one without a tree never times out. So a child that
// does not ack would stop all windows behind it. Tuples below `aged` no longer hold the watermark,
// and those below `aging` follow once `timeout` has passed.
static void age_tuples(struct shell_bolt_task *bolt)
{
	const struct shell *shell = &bolt->shell;
	if (shell->read_at - bolt->aged_at < shell->options->timeout)
		return;
	for (uint64_t id = MAX(bolt->aged, bolt->oldest); id < bolt->aging; id++)
		if (tuple_at(bolt, id)->open && !tuple_at(bolt, id)->tracked)
			gale_hold_patiently(shell->task, tuple_at(bolt, id)->hold);
	bolt->aged = bolt->aging;
	bolt->aging = bolt->passed;
	bolt->aged_at = shell->read_at;
}

static void synced(struct shell *shell)
{
	struct shell_bolt_task *bolt = (struct shell_bolt_task *)shell;
	if (bolt->beats_answered == bolt->beats_sent)
		return;
	const struct shell_heartbeat *beat = &bolt->beats[bolt->beats_answered++ % BEATS_MAX];
	if (beat->tuples > bolt->passed)
		bolt->progress_at = shell->read_at;
	bolt->passed = MAX(bolt->passed, beat->tuples);
	age_tuples(bolt);
	int64_t round = shell->read_at - beat->sent_at;
	if (round > SLOW_ROUND)
		set_window(bolt, bolt->window / 2);
	else if (beat->full && round < QUICK_ROUND)
		set_window(bolt, bolt->window + bolt->window / BEATS_PER_WINDOW);
}

static void fill_output(struct shell *shell)
{
	struct shell_bolt_task *bolt = (struct shell_bolt_task *)shell;
	int64_t now = gale_clock(), due = bolt->last_beat.sent_at + HEARTBEAT_PERIOD;
	uint64_t since_beat = bolt->sent - bolt->last_beat.tuples;
	bool full = since_beat >= bolt->window / BEATS_PER_WINDOW;
	if (bolt->beats_sent - bolt->beats_answered == BEATS_MAX)
		return;
	if (full || (since_beat && bolt->flushing) || now >= due) {
		gale_buffer_add_string(
			&shell->outgoing,
			SYSTEM_TUPLE "null,\"stream\":\"__heartbeat\",\"tuple\":[]}" MULTILANG_END);
		bolt->last_beat = (struct shell_heartbeat){ bolt->sent, now, full };
		bolt->beats[bolt->beats_sent++ % BEATS_MAX] = bolt->last_beat;
		due = now + HEARTBEAT_PERIOD;
	}
	gale_wake_after(shell->task, due - now);
}

static uint64_t owed(const struct shell *shell)
{
	const struct shell_bolt_task *bolt = (const struct shell_bolt_task *)shell;
	return bolt->sent - bolt->passed + bolt->beats_sent - bolt->beats_answered;
}

static void greeted(struct shell *shell)
{
	struct shell_bolt_task *bolt = (struct shell_bolt_task *)shell;
	set_window(bolt, WINDOW_MIN);
	bolt->beats_answered = bolt->beats_sent;
	bolt->last_beat = (struct shell_heartbeat){ bolt->sent, gale_clock() };
}

// Nothing replays an untracked tuple, so a run over files would end with a wrong result.
static void lost(struct shell *shell)
{
	struct shell_bolt_task *bolt = (struct shell_bolt_task *)shell;
	if (bolt->untracked)
		(gale_is_live(shell->task) ? gale_warn : gale_fault)(
			shell->task,
			"%s died with %" PRIu64 " tuples that their spout cannot replay",
			shell->options->name, bolt->untracked);
	gale_count(bolt->failed, bolt->sent - bolt->settled);
	while (bolt->oldest < bolt->sent)
		release(bolt, tuple_at(bolt, bolt->oldest), false);
}

static void make_room(struct shell_bolt_task *bolt)
{
	if (bolt->sent - bolt->oldest < bolt->capacity)
		return;
	if (bolt->capacity == UNSETTLED_MAX) {
		release(bolt, tuple_at(bolt, bolt->oldest), false);
		return;
	}
	// With both halves alike, every open id finds its tuple under the wider mask.
	bolt->tuples = gale_resize(bolt->tuples, 2 * bolt->capacity, sizeof *bolt->tuples);
	memcpy(bolt->tuples + bolt->capacity, bolt->tuples, bolt->capacity * sizeof *bolt->tuples);
	bolt->capacity *= 2;
}

static void add_tuple(gale_buffer *out, uint64_t id, const gale_buffer *origin,
		      const gale_schema *schema, const void *row)
{
	gale_buffer_add_string(out, "{\"id\":\"");
	gale_format_text(out, GALE_U64, &id);
	gale_buffer_add(out, origin->data, origin->size);
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++) {
		if (field > schema->fields)
			gale_buffer_add_char(out, ',');
		gale_format_json(out, field->kind, gale_field_in(row, field));
	}
	gale_buffer_add_string(out, "]}" MULTILANG_END);
}

static bool has_room(const struct shell_bolt_task *bolt)
{
	return bolt->shell.state == SHELL_READY && bolt->sent - bolt->passed < bolt->window &&
	       bolt->shell.outgoing.size < OUTGOING_MAX;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct shell_bolt_task *bolt = gale_state(task);
	struct shell *shell = &bolt->shell;
	// It waits for room for a whole run between two heartbeats, or each ack would cost a write.
	if (!has_room(bolt) ||
	    bolt->sent - bolt->passed > bolt->window - bolt->window / BEATS_PER_WINDOW)
		return 0;
	const gale_link *link = gale_input_link(task, gale_current_input(task));
	GALE_AUTO_BUFFER gale_buffer origin = { 0 };
	gale_buffer_add_string(&origin, "\",\"comp\":");
	gale_format_json_string(&origin, link->source, strlen(link->source));
	gale_buffer_add_string(&origin, ",\"stream\":");
	gale_format_json_string(&origin, link->stream, strlen(link->stream));
	gale_buffer_printf(&origin, ",\"task\":%" PRIu32 ",\"tuple\":[", gale_current_sender(task));

	unsigned taken = 0;
	for (; taken < count && has_room(bolt); taken++) {
		make_room(bolt);
		struct shell_tuple *tuple = tuple_at(bolt, bolt->sent);
		*tuple = (struct shell_tuple){ .open = true };
		gale_hold_rows(task, &tuple->hold, taken, 1);
		tuple->tracked = gale_hold_is_tracked(task, tuple->hold);
		bolt->untracked += !tuple->tracked;
		add_tuple(&shell->outgoing, bolt->sent++, &origin, link->schema,
			  (const char *)rows + (size_t)taken * link->schema->size);
		if (bolt->sent - bolt->last_beat.tuples >= bolt->window / BEATS_PER_WINDOW)
			fill_output(shell);
	}
	bolt->flushing = false;
	gale_set_in_flight(task, true);
	gale_wake(task);
	return taken;
}

// Tracked tuples keep the run open until they are acked. For untracked ones this waits, since the
// child may still be working on them. A child that has emitted but never acked probably never will,
// so it gets a shorter wait.
static gale_step flush(gale_task *task)
{
	struct shell_bolt_task *bolt = gale_state(task);
	const struct shell *shell = &bolt->shell;
	if (!bolt->flushing)
		gale_wake(task);
	bolt->flushing = true;
	int64_t limit = !bolt->acks && shell->emits ? WAIT_WITHOUT_ACKS : shell->options->timeout;
	if (bolt->passed < bolt->sent ||
	    (bolt->untracked && gale_clock() - bolt->progress_at < limit))
		return GALE_IDLE;
	if (bolt->untracked)
		gale_warn(task, "%s never acked %" PRIu64 " tuples; taking them as done",
			  shell->options->name, bolt->untracked);
	return GALE_DONE;
}

static void tick(gale_task *task)
{
	struct shell_bolt_task *bolt = gale_state(task);
	if (bolt->shell.state != SHELL_READY || bolt->shell.outgoing.size >= OUTGOING_MAX)
		return;
	double seconds = (double)gale_tick_period(task) / GALE_SECOND;
	gale_buffer_printf(&bolt->shell.outgoing,
			   SYSTEM_TUPLE
			   "\"__system\",\"stream\":\"__tick\",\"tuple\":[%s]}" MULTILANG_END,
			   gale_show(GALE_DOUBLE, &seconds).text);
	gale_wake(task);
}

static bool prepare(gale_task *task)
{
	static const struct shell_role role = { greeted, lost,        anchor, settled,
						synced,  fill_output, owed };
	struct shell_bolt_task *bolt = gale_state(task);
	bolt->capacity = WINDOW_MAX;
	bolt->tuples = gale_alloc(bolt->capacity, sizeof *bolt->tuples);
	bolt->failed = gale_counter_new(task, "failed_tuples");
	bolt->unknown_ids = gale_counter_new(task, "unknown_ids");
	// As in Storm, what a child keeps in memory neither moves nor is saved.
	gale_keep_nothing(task);
	bool opened = shell_open(task, &role);
	set_window(bolt, WINDOW_MIN);
	json_t *conf = json_object_get(bolt->shell.setup, "conf");
	double seconds = json_number_value(json_object_get(conf, TICK_SETTING));
	if (seconds > 0 && seconds < INT32_MAX)
		gale_tick_every(task, (int64_t)(seconds * GALE_SECOND));
	return opened;
}

static void cleanup(gale_task *task)
{
	struct shell_bolt_task *bolt = gale_state(task);
	shell_close(task);
	free(bolt->tuples);
}

GALE_BOLT(shell_bolt, .help = "runs a bolt in any language, over Storm's multilang protocol",
	  .traits = GALE_MIXED_INPUTS | GALE_EXTERNAL,
	  .options = GALE_OPTIONS(struct shell_options, shell_option_table),
	  .state_size = sizeof(struct shell_bolt_task), .declare = shell_declare,
	  .prepare = prepare, .cleanup = cleanup, .execute = execute, .resume = shell_resume,
	  .reload = shell_reload, .flush = flush, .tick = tick);
GALE_EXPORT(shell_bolt_bolt)
