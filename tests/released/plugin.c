// SPDX-License-Identifier: BSD-3-Clause
// A user's plugin, written on the released headers and always built on them. Do not port it.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <gale/deal.h>
#include <gale/feed.h>
#include <gale/gale.h>

// A test sets these to the names of built-in types.
#ifndef ENTRIES
#define ENTRIES "entries"
#endif
#ifndef SHOUT
#define SHOUT "shout"
#endif

// The spout emits each source's name once, with the index of the task that was dealt it.
struct entries_options {
	gale_list sources;
};

struct entries {
	gale_feed *feed;
	gale_list hand;
	gale_counter *confirmed;
	unsigned index;
};

static void entries_run(gale_feed *feed, void *argument)
{
	struct entries *state = argument;
	char *origin = gale_sprintf("task %u", state->index);
	size_t next = 0;
	do {
		for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));) {
			gale_count(state->confirmed, gale_parcel_fate(parcel, 0) == GALE_ACKED);
			gale_parcel_free(parcel);
		}
		while (next < state->hand.count && gale_feed_hungry(feed)) {
			const char *item = state->hand.items[next++];
			gale_parcel *parcel = gale_parcel_new(origin);
			gale_parcel_add(parcel, item, strlen(item));
			gale_feed_put(feed, parcel);
			if (next == state->hand.count)
				gale_feed_end(feed);
		}
	} while (gale_feed_wait(feed, GALE_MILLISECOND));
	free(origin);
}

static bool entries_declare(gale_node *node, void *options)
{
	return gale_declare_deal(node, "sources", ((struct entries_options *)options)->sources);
}

static bool entries_open(gale_task *task)
{
	const struct entries_options *options = gale_options(task);
	struct entries *state = gale_state(task);
	state->confirmed = gale_counter_new(task, "confirmed");
	state->index = gale_task_index(task);
	if (!gale_deal(task, options->sources, &state->hand))
		return false;
	state->feed = gale_feed_open(task, (gale_feed_settings){ entries_run, state, true, 3 });
	return state->feed != NULL;
}

static void entries_close(gale_task *task)
{
	struct entries *state = gale_state(task);
	gale_feed_close(state->feed);
	gale_hand_free(&state->hand);
}

static const gale_option entries_table[] = {
	GALE_OPTION(struct entries_options, sources, LIST, "the names to emit"),
};

static const gale_type entries_spout = {
	.name = ENTRIES,
	.traits = GALE_TRACKED,
	.options = GALE_OPTIONS(struct entries_options, entries_table),
	.output = GALE_FIELDS(gale_feed_row, record, origin),
	.state_size = sizeof(struct entries),
	.declare = entries_declare,
	.open = entries_open,
	.close = entries_close,
	GALE_FEED_CALLBACKS,
};
GALE_EXPORT(entries_spout)

// The bolt shout has an I/O thread put each record in capitals, and holds its tree meanwhile.
struct shout_options {
	int64_t stall;
};

struct record {
	gale_text record;
};

struct shouted {
	gale_text text;
	uint32_t task;
};

struct job {
	gale_hold hold;
	char text[32];
};

struct shout {
	gale_io *io;
	gale_counter *letters;
	unsigned away;
};

static void shout_run(gale_io *io, void *argument)
{
	(void)argument;
	for (struct job *job; (job = gale_io_take(io));) {
		for (char *letter = job->text; *letter; letter++)
			*letter = (char)toupper(*letter);
		if (!gale_io_put(io, job))
			free(job);
	}
}

static bool shout_prepare(gale_task *task)
{
	struct shout *state = gale_state(task);
	state->letters = gale_counter_new(task, "letters");
	gale_note(task, "voice", "%s", "loud");
	state->io = gale_io_start(task, 64, shout_run, NULL);
	return state->io != NULL;
}

static void shout_cleanup(gale_task *task)
{
	gale_io_stop(((struct shout *)gale_state(task))->io, free);
}

static unsigned shout_execute(gale_task *task, const void *rows, unsigned count)
{
	const struct shout_options *options = gale_options(task);
	struct shout *state = gale_state(task);
	for (int64_t end = gale_clock() + options->stall; gale_clock() < end;)
		continue;
	for (unsigned i = 0; i < count; i++, state->away++) {
		gale_text text = ((const struct record *)rows)[i].record;
		struct job *job = gale_alloc(1, sizeof(*job));
		memcpy(job->text, text.data, text.size < 31 ? text.size : 31);
		gale_hold_rows(task, &job->hold, i, 1);
		gale_count(state->letters, text.size);
		if (!gale_io_send(state->io, job)) {
			free(job);
			return gale_abort(task, "more rows at once than any test sends");
		}
	}
	return count;
}

static gale_step shout_resume(gale_task *task)
{
	struct shout *state = gale_state(task);
	for (struct job *job; (job = gale_io_receive(state->io)); state->away--) {
		gale_out out = gale_out_begin(task, 0);
		GALE_EMIT(&out, gale_anchor_to(task, &job->hold, 1),
			  (struct shouted){ { job->text, strlen(job->text) },
					    gale_task_index(task) });
		gale_out_end(&out);
		gale_ack(task, job->hold);
		free(job);
	}
	return GALE_WAITING;
}

static gale_step shout_flush(gale_task *task)
{
	shout_resume(task);
	return ((struct shout *)gale_state(task))->away ? GALE_WAITING : GALE_DONE;
}

static const gale_option shout_table[] = {
	GALE_OPTION(struct shout_options, stall, DURATION, "how long to spin for each batch"),
};

static const gale_type shout_bolt = {
	.name = SHOUT,
	.options = GALE_OPTIONS(struct shout_options, shout_table),
	.input = GALE_FIELDS(struct record, record),
	.output = GALE_FIELDS(struct shouted, text, task),
	.state_size = sizeof(struct shout),
	.prepare = shout_prepare,
	.cleanup = shout_cleanup,
	.execute = shout_execute,
	.resume = shout_resume,
	.flush = shout_flush,
};
GALE_EXPORT(shout_bolt)

// The bolt tally counts messages of one letter, and holds their trees until it emits the counts.
struct message {
	gale_text message;
};

struct total {
	gale_text letter;
	uint64_t count;
	uint32_t task;
};

static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz";
enum { LETTERS = sizeof(alphabet) - 1 };

struct tally {
	uint64_t counts[LETTERS];
	gale_hold holds[LETTERS];
};

static bool tally_declare(gale_node *node, void *options)
{
	(void)options;
	static const char *const key[] = { "message" };
	return gale_declare_key(node, NULL, (gale_list){ key, NULL, 1 });
}

static unsigned tally_execute(gale_task *task, const void *rows, unsigned count)
{
	struct tally *state = gale_state(task);
	for (unsigned i = 0; i < count; i++) {
		unsigned letter = ((const struct message *)rows)[i].message.data[0] - 'a';
		state->counts[letter]++;
		gale_hold_rows(task, &state->holds[letter], i, 1);
	}
	return count;
}

static gale_step tally_flush(gale_task *task)
{
	struct tally *state = gale_state(task);
	for (unsigned i = 0; i < LETTERS; i++) {
		if (state->counts[i] == 0)
			continue;
		struct total total = { { &alphabet[i], 1 },
				       state->counts[i],
				       gale_task_index(task) };
		gale_out out = gale_out_begin(task, 0);
		GALE_EMIT(&out, gale_anchor_to(task, &state->holds[i], 1), total);
		gale_out_end(&out);
		gale_ack(task, state->holds[i]);
	}
	*state = (struct tally){ 0 };
	return GALE_DONE;
}

static bool tally_migrate(gale_task *task)
{
	struct tally *state = gale_state(task);
	for (unsigned i = 0; i < LETTERS; i++) {
		if (state->counts[i] == 0)
			continue;
		gale_task *heir = gale_heir_of(task, &(struct message){ { &alphabet[i], 1 } });
		struct tally *next = gale_state(heir);
		next->counts[i] += state->counts[i];
		gale_bequeath(task, state->holds[i], heir, &next->holds[i]);
	}
	return true;
}

GALE_BOLT(tally, .input = GALE_FIELDS(struct message, message),
	  .output = GALE_FIELDS(struct total, letter, count, task),
	  .state_size = sizeof(struct tally), .declare = tally_declare, .execute = tally_execute,
	  .flush = tally_flush, .migrate = tally_migrate);
GALE_EXPORT(tally_bolt)

// The grouping sends a row to the task whose index is the length of a field, modulo their number.
struct by_length {
	size_t row_size, offset;
	unsigned targets;
};

static bool by_length_prepare(void *state, const gale_schema *schema, gale_list fields,
			      unsigned targets)
{
	const gale_field *field = fields.count ? gale_schema_find(schema, fields.items[0]) : NULL;
	if (field == NULL || field->kind != GALE_TEXT)
		return false;
	*(struct by_length *)state = (struct by_length){ schema->size, field->offset, targets };
	return true;
}

static void by_length_choose(void *state, const void *rows, unsigned count, gale_choices *choices)
{
	const struct by_length *by = state;
	for (unsigned i = 0; i < count; i++) {
		gale_text text;
		memcpy(&text, (const char *)rows + i * by->row_size + by->offset, sizeof(text));
		gale_choose(choices, i, text.size % by->targets);
	}
}

static const gale_grouping by_length = { "by_length", sizeof(struct by_length), by_length_prepare,
					 by_length_choose };
GALE_EXPORT_GROUPING(by_length)
