// SPDX-License-Identifier: BSD-3-Clause
// A spout without a feed, whose sources are dealt. Of n sources, the one named i counts i, i + n
// and so on, a number each millisecond.
#include <gale/deal.h>
#include <gale/gale.h>
#include <gale/state.h>

struct counting_options {
	gale_list sources;
	int64_t until;
};

struct counting_row {
	uint64_t n;
};

struct counting_task {
	gale_list share;
	struct counting_row *next; // of each source in the share
};

static gale_step next(gale_task *task)
{
	const struct counting_options *options = gale_options(task);
	struct counting_task *self = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	for (size_t i = 0; i < self->share.count; i++) {
		if (self->next[i].n >= (uint64_t)options->until)
			continue;
		GALE_EMIT(&out, GALE_UNANCHORED, self->next[i]);
		self->next[i].n += options->sources.count;
	}
	gale_out_end(&out);
	gale_wake_after(task, GALE_MILLISECOND);
	return GALE_WAITING;
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	(void)task;
	const struct counting_task *self = argument;
	for (size_t i = 0; i < self->share.count; i++)
		GALE_EMIT(out, GALE_UNANCHORED, self->next[i]);
	return GALE_DONE;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	const size_t sources = ((const struct counting_options *)gale_options(task))->sources.count;
	struct counting_task *self = argument;
	for (const struct counting_row *row = rows; count--; row++)
		for (size_t i = 0; i < self->share.count; i++)
			if (self->next[i].n % sources == row->n % sources)
				self->next[i] = *row;
	return true;
}

static const gale_schema schema = GALE_FIELDS(struct counting_row, n);

static bool declare(gale_node *node, void *options)
{
	return gale_declare_deal(node, "sources", ((struct counting_options *)options)->sources);
}

static bool open_task(gale_task *task)
{
	const struct counting_options *options = gale_options(task);
	struct counting_task *self = gale_state(task);
	if (!gale_deal(task, options->sources, &self->share))
		return false;
	self->next = gale_alloc(self->share.count, sizeof *self->next);
	for (size_t i = 0; i < self->share.count; i++)
		self->next[i].n = strtoull(self->share.items[i], NULL, 10);
	gale_keep(task, (gale_store){ "next", "its numbers", schema, .routing = GALE_TO_ALL,
				      .save = save, .load = load, .argument = self });
	gale_hook_state(task, (gale_state_hooks){ .replays = true });
	return true;
}

static void close_task(gale_task *task)
{
	struct counting_task *self = gale_state(task);
	gale_hand_free(&self->share);
	free(self->next);
}

static const gale_option options[] = {
	GALE_OPTION(struct counting_options, sources, LIST, "the first number of each"),
	GALE_OPTION(struct counting_options, until, INTEGER, "the first number to leave out"),
};

GALE_SPOUT(counting, .traits = GALE_LIVE, .options = GALE_OPTIONS(struct counting_options, options),
	   .output = GALE_FIELDS(struct counting_row, n),
	   .state_size = sizeof(struct counting_task), .declare = declare, .open = open_task,
	   .close = close_task, .next = next);
GALE_EXPORT(counting_spout)
