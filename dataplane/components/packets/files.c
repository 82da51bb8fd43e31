// SPDX-License-Identifier: BSD-3-Clause
// The `packets` spout on captures: each task takes a piece, emits it, and takes the next.
#include <stdlib.h>

#include "dataplane/components/packets/source.h"
#include "dataplane/components/packets/supply.h"

enum { PUSH_FRAMES = 2048 };

struct files {
	struct supply supply;
	// Of all tasks. It belongs to the one that holds the earliest piece.
	struct fragments fragments;
};

struct file_task {
	struct hand *hand; // NULL if the task has no part in the reading
	bool ready, spent; // its piece is being emitted, or is to be given back
	bool stopping, ended;
	unsigned last_pieces; // that it may still take, once stopping
	uint32_t emitted; // of the piece
	int64_t paced_since;
	uint64_t paced;
	gale_counter *progress;
};

static bool declare(gale_node *node, struct packets_options *options)
{
	size_t standard = 0;
	for (size_t i = 0; i < options->input.count; i++)
		standard += strcmp(options->input.items[i], "-") == 0;
	gale_declare_traits(node, GALE_PADDED);
	return standard < 2 || gale_refuse(node, "input", "standard input can be read only once");
}

static bool setup(gale_task *task, void *shared)
{
	const struct packets_options *options = gale_options(task);
	struct files *files = shared;
	struct supply *supply = &files->supply;
	files->fragments.task = task;
	pthread_mutex_init(&supply->lock, NULL);
	supply->hand_count = gale_order_matters(task) || options->rate ? 1 : gale_task_count(task);
	supply->hands = gale_alloc(supply->hand_count, sizeof *supply->hands);
	for (unsigned i = 0; i < supply->hand_count; i++)
		supply->hands[i].number = NO_PIECE;
	if (!inputs_find(&supply->inputs, task, options->input))
		return false;
	supply->total = supply->inputs.size;
	if (options->loop)
		supply->supplier = &replay_supplier;
	else if (supply->inputs.count == 1 && supply->inputs.items->plain)
		supply->supplier = &file_supplier;
	else
		supply->supplier = &stream_supplier;
	return supply->supplier->start(supply, task);
}

static void teardown(gale_task *task, void *shared)
{
	(void)task;
	struct files *files = shared;
	struct supply *supply = &files->supply;
	if (supply->supplier)
		supply->supplier->stop(supply);
	for (unsigned i = 0; i < supply->hand_count; i++)
		slab_free(supply->hands[i].slab);
	free(supply->hands);
	inputs_release(&supply->inputs);
	fragments_release(&files->fragments);
	pthread_mutex_destroy(&supply->lock);
}

static struct supply *supply_of(const struct packets_task *self)
{
	return &((struct files *)self->shared)->supply;
}

static bool open_task(struct packets_task *self)
{
	struct supply *supply = supply_of(self);
	struct file_task *state = self->state;
	unsigned index = gale_task_index(self->task);
	state->ended = index >= supply->hand_count;
	if (state->ended)
		return true;
	state->hand = &supply->hands[index];
	__atomic_store_n(&state->hand->task, self->task, __ATOMIC_RELEASE);
	state->progress = gale_counter_new(self->task, "progress.done");
	if (index == 0)
		gale_counter_set(gale_gauge_new(self->task, "progress.total"), supply->total);
	self->emitter.holds_fragments = !gale_order_matters(self->task) && !self->options->rate;
	return true;
}

// One step towards a new piece.
static gale_step deal(struct packets_task *self)
{
	struct supply *supply = supply_of(self);
	struct file_task *state = self->state;
	struct hand *hand = state->hand;
	if (pthread_mutex_trylock(&supply->lock) != 0)
		return GALE_IDLE;
	if (state->spent) {
		hand->stage = HAND_EMPTY;
		hand->number = NO_PIECE;
	} else if (hand->stage == HAND_LOADING) {
		hand->stage = HAND_LOADED;
	}
	uint64_t done = supply->done;
	gale_step step = GALE_BUSY;
	if (hand->stage == HAND_EMPTY && state->stopping && state->last_pieces-- == 0)
		step = GALE_DONE;
	else if (hand->stage != HAND_READY)
		step = supply->supplier->deal(supply, hand);
	if (supply->total)
		gale_count(state->progress, supply->done - done);
	bool loads = step == GALE_BUSY && hand->stage == HAND_LOADING;
	int64_t reached = supply->clock.reached;
	state->ready = hand->stage == HAND_READY;
	pthread_mutex_unlock(&supply->lock);

	state->spent = false;
	state->ended = step == GALE_DONE;
	if (loads)
		supply->supplier->load(supply, hand);
	if (step == GALE_WAITING)
		emitter_advance(&self->emitter, reached);
	if (state->ready) {
		state->emitted = 0;
		self->emitter.clock = hand->piece.clock;
		self->emitter.shift = hand->piece.shift;
	}
	return step;
}

// Frames that are due within this time go together; one by one, any rate would fill the lcore.
#define PACE_QUANTUM (20 * GALE_MICROSECOND)

// How many of `count` frames the rate allows just now.
static uint32_t pace(struct packets_task *self, uint32_t count)
{
	struct file_task *state = self->state;
	double rate = (double)self->options->rate / GALE_SECOND;
	double due = 1 + (double)(gale_clock() - state->paced_since) * rate - (double)state->paced;
	double least = MAX(MIN(count, rate * PACE_QUANTUM), 1);
	if (due < least) {
		gale_wake_after(self->task, (int64_t)((least - due) / rate) + 1);
		return 0;
	}
	count = (uint32_t)MIN(count, due);
	state->paced += count;
	return count;
}

// The held fragments of a piece come after those of all earlier pieces.
static bool has_turn(struct supply *supply, const struct hand *hand)
{
	if (pthread_mutex_trylock(&supply->lock) != 0)
		return false;
	bool earliest = true;
	for (unsigned i = 0; i < supply->hand_count; i++)
		earliest &= supply->hands[i].number >= hand->number;
	pthread_mutex_unlock(&supply->lock);
	return earliest;
}

static gale_step emit_piece(struct packets_task *self)
{
	struct files *files = self->shared;
	struct file_task *state = self->state;
	const struct piece *piece = &state->hand->piece;
	for (bool room = true; room && state->emitted < piece->count;) {
		uint32_t count = MIN(piece->count - state->emitted, PUSH_FRAMES);
		if (self->options->rate && !(count = pace(self, count)))
			return GALE_WAITING;
		room = emitter_push(&self->emitter, piece->frames + state->emitted, count) &&
		       !gale_should_yield(self->task);
		state->emitted += count;
	}
	if (state->emitted < piece->count)
		return GALE_BUSY;
	if (self->emitter.held_count) {
		if (!has_turn(&files->supply, state->hand))
			return GALE_IDLE;
		emitter_release(&self->emitter, &files->fragments);
	}
	state->ready = false;
	state->spent = true;
	return GALE_BUSY;
}

static gale_step next(struct packets_task *self)
{
	struct file_task *state = self->state;
	if (state->ended)
		return GALE_DONE;
	gale_step step = GALE_BUSY;
	while (!state->ready && step == GALE_BUSY)
		step = deal(self);
	if (!state->ready)
		return step;
	step = emit_piece(self);
	emitter_advance(&self->emitter, 0);
	return step;
}

static void activate(struct packets_task *self)
{
	struct file_task *state = self->state;
	state->paced_since = gale_clock();
	state->paced = 0;
}

// A stop finishes the piece in hand, so that the result is that of a prefix of the input. It also
// takes what was read ahead from a pipe, since that is nowhere else.
static gale_step flush(struct packets_task *self)
{
	struct file_task *state = self->state;
	if (self->options->rate)
		return GALE_DONE;
	if (!state->stopping)
		state->last_pieces = supply_of(self)->inputs.size ? 0 : READ_AHEAD_SLABS;
	state->stopping = true;
	gale_step step = next(self);
	return step == GALE_WAITING ? GALE_DONE : step;
}

const struct frame_source file_source = {
	.shared_size = sizeof(struct files),
	.state_size = sizeof(struct file_task),
	.declare = declare,
	.setup = setup,
	.teardown = teardown,
	.open = open_task,
	.activate = activate,
	.next = next,
	.flush = flush,
};
