// SPDX-License-Identifier: BSD-3-Clause
// Divides a spout's captures among its tasks, as numbered chunks. There are three ways to get one:
//
// - From a single uncompressed file, each task reads its own chunk, which is then in its own cache
//   when it decodes it. Only following the chain of records is serial, so no boundary is guessed.
// - Pipes, compressed files and merged files are read by an I/O thread.
// - With `loop`, the chunks are already in memory.
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/memory.h>

#include "dataplane/packet/loop.h"

#define NO_CHUNK UINT64_MAX
enum { READ_AHEAD_SLABS = 32 };

// One task's chunk. The lock protects it, except that its task fills the slab in SLOT_LOADING.
struct capture_slot {
	gale_task *_Atomic task; // NULL until its first read; the I/O thread loads it to wake it
	enum { SLOT_EMPTY, SLOT_LOADING, SLOT_LOADED, SLOT_PARSED, SLOT_IN_USE } stage;
	uint64_t number; // of the chunk, or NO_CHUNK
	gale_chunk chunk;
	struct slab *slab;
	int error; // the errno from loading
	unsigned taken_after_stop;
};

struct gale_captures {
	struct capture_inputs inputs;
	struct capture_slot *slots;
	unsigned slot_count;

	// The source is `file` or `io` if one of them is set, and otherwise `loop`.
	struct capture_reader *file;
	gale_io *io;
	struct capture_loop loop;

	// An lcore only tries this lock, and does other work if it is taken. It protects the rest.
	pthread_mutex_t lock;
	uint64_t next_number, end_number;
	gale_frame_clock clock; // after all the chunks that have been parsed
	gale_counter *progress; // with `io`, it is that thread's to write
};

static void load_from_file(int fd, struct capture_slot *slot)
{
	struct slab *slab = slot->slab;
	ssize_t size = 1;
	for (slab->size = 0; slab->size < SLAB_BYTES && size > 0; slab->size += MAX(size, 0))
		size = pread(fd, slab->bytes + slab->size, SLAB_BYTES - slab->size,
			     (off_t)(slot->number * SLAB_BYTES + slab->size));
	slot->error = size < 0 ? errno : 0;
}

// Parses the file's next slab, whichever task loaded it. Returns false if none has.
static bool parse_next_slab(gale_captures *captures)
{
	struct capture_reader *file = captures->file;
	struct capture_slot *slot = captures->slots, *end = slot + captures->slot_count;
	while (slot < end &&
	       (slot->stage != SLOT_LOADED || slot->number != file->position / SLAB_BYTES))
		slot++;
	if (slot == end || file->ended)
		return false;
	gale_counter_set(captures->progress, file->position += slot->slab->size);
	if (!capture_parser_feed(&file->parser, slot->slab) || slot->slab->size < SLAB_BYTES) {
		capture_reader_end(file, slot->error);
		input_report(slot->task, captures->inputs.items->path, &file->parser);
	}
	slot->chunk = chunk_of_slab(slot->slab, &captures->clock);
	slot->stage = SLOT_PARSED;
	return true;
}

static gale_step take_from_file(gale_captures *captures, struct capture_slot *slot)
{
	if (slot->stage == SLOT_EMPTY) {
		slot->number = captures->next_number++;
		slot->stage = SLOT_LOADING;
		return captures->file->ended ? GALE_DONE : GALE_BUSY;
	}
	if (slot->stage == SLOT_LOADING)
		slot->stage = SLOT_LOADED;
	// A task parses the slabs before its own too, since their tasks may be busy or have no CPU.
	while (slot->stage != SLOT_PARSED)
		if (!parse_next_slab(captures))
			return captures->file->ended ? GALE_DONE : GALE_IDLE;
	return GALE_BUSY;
}

static void wake_tasks(const gale_captures *captures)
{
	for (unsigned i = 0; i < captures->slot_count; i++) {
		gale_task *task = captures->slots[i].task;
		if (task)
			gale_wake(task);
	}
}

// The I/O thread. Its last slab is empty. The tasks send back the slabs that they have used.
static void read_slabs(gale_io *io, void *argument)
{
	gale_captures *captures = argument;
	captures->inputs.io = io;
	for (bool more = true; more;) {
		struct slab *slab = gale_io_try_take(io) ?: slab_new();
		more = inputs_read(&captures->inputs, slab);
		if (captures->inputs.size)
			gale_counter_set(captures->progress, captures->inputs.position);
		if (!gale_io_put(io, slab)) {
			slab_free(slab);
			return;
		}
		wake_tasks(captures);
	}
}

static gale_step take_from_thread(gale_captures *captures, struct capture_slot *slot)
{
	if (slot->slab && !gale_io_send(captures->io, slot->slab))
		slab_free(slot->slab);
	slot->slab = gale_io_receive(captures->io);
	if (!slot->slab) {
		slot->chunk = (gale_chunk){ .clock = captures->clock };
		return GALE_WAITING;
	}
	slot->number = captures->next_number++;
	slot->chunk = chunk_of_slab(slot->slab, &captures->clock);
	if (slot->chunk.count == 0)
		captures->end_number = captures->next_number;
	// The other tasks must pass on the new time, or learn that the input has ended.
	wake_tasks(captures);
	return GALE_BUSY;
}

// Returns GALE_BUSY if the slot now has a chunk, or is in SLOT_LOADING.
static gale_step take(gale_captures *captures, struct capture_slot *slot, bool stopping)
{
	if (slot->stage == SLOT_IN_USE) {
		slot->stage = SLOT_EMPTY;
		slot->number = NO_CHUNK;
	}
	// What was read ahead from a pipe exists nowhere else, so a stop takes that much more.
	const unsigned allowed = captures->inputs.size ? 0 : READ_AHEAD_SLABS;
	if (captures->next_number == captures->end_number ||
	    (stopping && slot->stage == SLOT_EMPTY && slot->taken_after_stop++ >= allowed))
		return GALE_DONE;
	if (captures->file)
		return take_from_file(captures, slot);
	if (captures->io)
		return take_from_thread(captures, slot);
	slot->number = captures->next_number++;
	slot->chunk = capture_loop_chunk(&captures->loop, slot->number);
	gale_counter_set(captures->progress, captures->next_number);
	return GALE_BUSY;
}

gale_step gale_captures_read(gale_captures *captures, gale_task *task, bool stopping,
			     gale_chunk *chunk)
{
	if (gale_task_index(task) >= captures->slot_count)
		return GALE_DONE;
	struct capture_slot *slot = &captures->slots[gale_task_index(task)];
	if (!slot->task)
		slot->task = task;
	while (pthread_mutex_trylock(&captures->lock) == 0) {
		const gale_step step = take(captures, slot, stopping);
		const bool must_load = step == GALE_BUSY && slot->stage == SLOT_LOADING;
		if (step == GALE_BUSY && !must_load)
			slot->stage = SLOT_IN_USE;
		*chunk = slot->chunk;
		pthread_mutex_unlock(&captures->lock);
		if (!must_load)
			return stopping && step == GALE_WAITING ? GALE_DONE : step;
		load_from_file(captures->file->fd, slot);
	}
	return GALE_IDLE;
}

bool gale_captures_has_turn(gale_captures *captures, const gale_task *task)
{
	if (pthread_mutex_trylock(&captures->lock) != 0)
		return false;
	bool earliest = true;
	for (unsigned i = 0; i < captures->slot_count; i++)
		earliest &=
			captures->slots[i].number >= captures->slots[gale_task_index(task)].number;
	pthread_mutex_unlock(&captures->lock);
	return earliest;
}

static bool start(gale_captures *captures, gale_task *task, int64_t passes)
{
	struct capture_inputs *inputs = &captures->inputs;
	gale_counter *total = gale_gauge_new(task, "progress.total");
	captures->progress = gale_gauge_new(task, "progress.done");
	if (passes) {
		const bool loaded = capture_loop_load(&captures->loop, inputs, passes);
		captures->end_number = captures->loop.chunk_count * passes;
		gale_counter_set(total, captures->end_number);
		return loaded;
	}
	gale_counter_set(total, inputs->size);
	if (inputs->count > 1 || !inputs->items->plain)
		return (captures->io = gale_io_start(task, READ_AHEAD_SLABS, read_slabs, captures));
	captures->file = capture_reader_open(inputs->items->path, NULL);
	for (unsigned i = 0; i < captures->slot_count; i++)
		captures->slots[i].slab = slab_new();
	return input_report(task, inputs->items->path, &captures->file->parser);
}

gale_captures *gale_captures_open(gale_task *task, gale_capture_settings settings)
{
	gale_captures *captures = gale_alloc(1, sizeof *captures);
	pthread_mutex_init(&captures->lock, NULL);
	captures->end_number = NO_CHUNK;
	captures->slot_count = settings.ordered ? 1 : gale_task_count(task);
	captures->slots = gale_alloc(captures->slot_count, sizeof *captures->slots);
	for (unsigned i = 0; i < captures->slot_count; i++)
		captures->slots[i].number = NO_CHUNK;
	if (inputs_find(&captures->inputs, task, settings.paths) &&
	    start(captures, task, settings.loop))
		return captures;
	gale_captures_close(captures);
	return NULL;
}

static void discard(void *slab)
{
	slab_free(slab);
}

void gale_captures_close(gale_captures *captures)
{
	if (!captures)
		return;
	gale_io_stop(captures->io, discard);
	capture_reader_close(captures->file);
	capture_loop_release(&captures->loop);
	for (unsigned i = 0; i < captures->slot_count; i++)
		slab_free(captures->slots[i].slab);
	inputs_release(&captures->inputs);
	pthread_mutex_destroy(&captures->lock);
	free(captures->slots);
	free(captures);
}
