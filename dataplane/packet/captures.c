// SPDX-License-Identifier: BSD-3-Clause
// Divides a spout's captures among its tasks, as numbered chunks. There are three ways to get one:
//
// - From a single uncompressed file, each task reads its own chunk, which is then in its own cache
//   when it decodes it. Only following the chain of records is serial, so no boundary is guessed.
// - Pipes, compressed files and merged files are read ahead by a feed's I/O thread. So is a file
//   that one task must read in order, if there is another core to do that on.
// - With `loop`, the chunks are already in memory.
//
// With `divide`, each task has several slots. It publishes the chunks that it gets in them, and all
// tasks then read all chunks. A task fills a slot only while its next chunk is not there, so the
// one with the least other work does most of the reading.
//
// A task may lose its CPU for a time slice of some milliseconds. The others then load its chunk of
// a file again, and with `divide` they go on ahead in spare slots.
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/declare.h>
#include <gale/feed.h>
#include <gale/memory.h>
#include <gale/value.h>

#include "dataplane/base/memory.h"
#include "dataplane/graph/node.h"
#include "dataplane/packet/loop.h"
#include "dataplane/packet/position.h"
#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/engine.h"

#define NO_CHUNK UINT64_MAX
// A slab loads from the page cache in a tenth of this.
#define LOAD_PATIENCE (200 * GALE_MICROSECOND)

// The read-ahead takes at most a sixteenth of the budget, but enough to read while tasks decode.
enum { MOST_SLABS_AHEAD = 32, LEAST_SLABS_AHEAD = 4, READ_AHEAD_PART = 16 };
// With `divide`, a task can get this many chunks ahead of the slowest, if that part has room.
// The slots beyond the usual ones are spare, and get their slabs only when they are needed.
enum { USUAL_SLOTS_PER_TASK = 8, MOST_SLOTS_PER_TASK = 256 };

// Why a task asks for a chunk. To stop and to settle, the tasks finish the chunks that have been
// claimed and claim no more, so that together they have used exactly a prefix of the input.
enum capture_purpose { TO_READ, TO_STOP, TO_SETTLE };

// One task's chunk. The lock protects it, except that its task fills the slab in SLOT_LOADING.
struct capture_slot {
	gale_task *_Atomic task; // NULL until its first read; the I/O thread loads it to wake it
	enum { SLOT_EMPTY, SLOT_LOADING, SLOT_LOADED, SLOT_PARSED, SLOT_IN_USE } stage;
	int64_t waiting_since; // in SLOT_LOADED: when it first found an earlier chunk missing, or 0
	uint64_t number; // of the chunk, or NO_CHUNK
	gale_chunk chunk;
	struct slab *slab; // for a file
	int error; // the errno from loading it
	gale_parcel *parcel; // from the feed; its owner is a slab

	// These are for `divide`. The slot is filled again once no task has yet to release it.
	// Each release pairs with the acquire in free_slot.
	OWN_CACHE_LINE atomic_uint readers;
	uint16_t *owners;
	uint32_t owner_capacity;
};

// With `divide`, chunk n is found in the entry at n modulo the number of slots.
struct capture_published {
	// The chunk's number plus one. Its release store pairs with the acquire in read_divided.
	OWN_CACHE_LINE _Atomic uint64_t sequence;
	struct capture_slot *slot;
};

// With `divide`, where one task is in the sequence of chunks. Only that task uses it.
struct capture_cursor {
	OWN_CACHE_LINE uint64_t next; // the number of the chunk that it reads next
	struct capture_slot *reading; // any task's slot, whose chunk it has yet to release
	struct capture_slot *filling; // its own slot, which waits to be parsed
	bool ended; // `last` is set, and its number is that of all chunks
	gale_chunk last;
};

struct gale_captures {
	struct capture_inputs inputs;
	struct capture_slot *slots;
	unsigned slot_count, usual_slots; // the spare ones come last
	struct engine *engine; // whose budget has been charged for `slab_count` slabs
	atomic_uint slab_count;
	unsigned task_count; // of those that read; slot i belongs to task i modulo this
	bool ordered;

	void (*divide)(gale_task *task, const gale_frame *frames, uint32_t count, uint16_t *owners);
	struct capture_published *published;
	struct capture_cursor *cursors;

	// The source is `file` or `feed` if one of them is set, and otherwise `loop`.
	struct capture_reader *file;
	gale_feed *feed;
	struct capture_loop loop;
	uint64_t origin; // where chunk 0 is: an offset in `file`, or a chunk of `loop`

	// An lcore only tries this lock, and does other work if it is taken. It protects the rest.
	pthread_mutex_t lock;
	uint64_t next_number;
	struct capture_slot **claims; // of the chunks yet to be parsed, by number modulo task_count
	uint64_t reclaimed; // the last chunk that was taken from a slow task, or NO_CHUNK
	uint64_t chunks_made; // those before this number have been parsed
	uint64_t total; // of the chunks of `loop`, or else of the bytes of all files; 0 with a pipe
	gale_event_clock clock; // after all the chunks that have been parsed
	gale_counter *progress; // towards that total
	bool stopping; // some task has been told to stop
	unsigned left_after_stop; // the chunks that may still be taken after that
	bool settling; // some task has begun to, and the checkpoint is not saved yet
	struct capture_position position;
	gale_event_clock cut_clock; // before the frames that `position` has as unused
};

static uint64_t offset_of(const gale_captures *captures, uint64_t number)
{
	return captures->origin + number * SLAB_BYTES;
}

static void load_from_file(const gale_captures *captures, struct capture_slot *slot,
			   uint64_t number)
{
	struct slab *slab = slot->slab;
	ssize_t size = 1;
	for (slab->size = 0; slab->size < SLAB_BYTES && size > 0; slab->size += MAX(size, 0))
		size = pread(captures->file->fd, slab->bytes + slab->size, SLAB_BYTES - slab->size,
			     (off_t)(offset_of(captures, number) + slab->size));
	slot->error = size < 0 ? errno : 0;
}

static gale_chunk chunk_of_slab(gale_captures *captures, const struct slab *slab,
				const struct capture_mark *marks, size_t mark_count)
{
	const uint32_t skip = position_advance(&captures->position, marks, mark_count, slab->count);
	captures->chunks_made++;
	if (slab->ascending == slab->count)
		return chunk_make_ascending(slab->frames + skip, slab->count - skip,
					    &captures->clock);
	return chunk_make(slab->frames + skip, slab->count - skip, 0, &captures->clock);
}

// Parses the file's next slab, whichever task loaded it. Returns false if none has.
static bool parse_next_slab(gale_captures *captures)
{
	struct capture_reader *file = captures->file;
	struct capture_slot *slot = captures->claims[captures->chunks_made % captures->task_count];
	if (slot->stage != SLOT_LOADED || file->ended)
		return false;
	gale_counter_set(captures->progress, file->position += slot->slab->size);
	if (!capture_reader_feed(file, slot->slab) || slot->slab->size < SLAB_BYTES) {
		capture_reader_end(file, slot->error);
		input_report(slot->task, captures->inputs.items->path, &file->parser);
		captures->inputs.dropped += capture_parser_dropped(&file->parser);
	}
	const struct capture_mark mark = capture_reader_mark(file);
	slot->chunk = chunk_of_slab(captures, slot->slab, &mark, captures->inputs.makes_marks);
	slot->stage = SLOT_PARSED;
	return true;
}

// Withdraws all claims once the slot has waited long for an earlier chunk. That happens only once
// for a chunk, since it may be the disk that is slow.
static void reclaim_if_stalled(gale_captures *captures, struct capture_slot *slot)
{
	const int64_t now = gale_clock();
	slot->waiting_since = slot->waiting_since ?: now;
	if (now - slot->waiting_since < LOAD_PATIENCE ||
	    captures->reclaimed == captures->chunks_made)
		return;
	captures->reclaimed = captures->chunks_made;
	while (captures->next_number > captures->chunks_made) {
		slot = captures->claims[--captures->next_number % captures->task_count];
		slot->stage = SLOT_EMPTY;
		slot->number = NO_CHUNK;
	}
}

static gale_step take_from_file(gale_captures *captures, struct capture_slot *slot)
{
	if (slot->stage == SLOT_EMPTY) {
		slot->number = captures->next_number++;
		slot->stage = SLOT_LOADING;
		slot->waiting_since = 0;
		captures->claims[slot->number % captures->task_count] = slot;
		return captures->file->ended ? GALE_DONE : GALE_BUSY;
	}
	if (slot->stage == SLOT_LOADING)
		slot->stage = SLOT_LOADED;
	// A task parses the slabs before its own too, since their tasks may be busy or have no CPU.
	while (slot->stage != SLOT_PARSED && parse_next_slab(captures))
		;
	if (slot->stage == SLOT_PARSED)
		return GALE_BUSY;
	if (captures->file->ended)
		return GALE_DONE;
	reclaim_if_stalled(captures, slot);
	return GALE_IDLE;
}

static void wake_tasks(const gale_captures *captures)
{
	for (unsigned i = 0; i < captures->task_count; i++) {
		gale_task *task = captures->slots[i].task;
		if (task)
			gale_wake(task);
	}
}

// This runs on the feed's thread. The feed wakes only the task that opened it.
static void read_slabs(gale_feed *feed, void *argument)
{
	gale_captures *captures = argument;
	captures->inputs.io = gale_feed_io(feed);
	gale_parcel *parcel;
	for (bool more = true; more && (parcel = gale_feed_acquire(feed));) {
		struct slab *slab = parcel->owner = parcel->owner ?: slab_new();
		more = inputs_read(&captures->inputs, slab);
		if (!more && !slab->marks.size)
			break;
		parcel->tag = captures->total ? captures->inputs.position : 0;
		gale_feed_put(feed, parcel);
		wake_tasks(captures);
	}
	gale_feed_end(feed);
	wake_tasks(captures);
}

static gale_step take_from_feed(gale_captures *captures, struct capture_slot *slot)
{
	if (slot->parcel)
		gale_feed_release(captures->feed, slot->parcel);
	slot->parcel = gale_feed_take(captures->feed);
	if (!slot->parcel)
		return gale_feed_ended(captures->feed) ? GALE_DONE : GALE_WAITING;
	slot->number = captures->next_number++;
	const struct slab *slab = slot->parcel->owner;
	slot->chunk = chunk_of_slab(captures, slab, (const struct capture_mark *)slab->marks.data,
				    slab->marks.size / sizeof(struct capture_mark));
	gale_counter_set(captures->progress, slot->parcel->tag);
	wake_tasks(captures); // so that those which wait pass on the new time
	return GALE_BUSY;
}

static gale_step take_from_loop(gale_captures *captures, struct capture_slot *slot)
{
	struct capture_loop *loop = &captures->loop;
	const uint64_t number = captures->origin + captures->next_number;
	if (number >= captures->total)
		return GALE_DONE;
	slot->number = captures->next_number++;
	captures->chunks_made++;
	const uint32_t skip = position_advance(&captures->position, NULL, 0,
					       loop->chunks[number % loop->chunk_count].count);
	slot->chunk = capture_loop_chunk(loop, number, skip, &captures->clock);
	gale_counter_set(captures->progress, number + 1);
	return GALE_BUSY;
}

static bool has_ended(const gale_captures *captures)
{
	if (captures->file)
		return captures->file->ended || captures->file->position == captures->total;
	return captures->feed ? gale_feed_ended(captures->feed)
			      : captures->origin + captures->next_number >= captures->total;
}

// To stop or to settle, every task ends with the clock of the last chunk that any of them has
// taken.
static gale_step wait_for_last_chunk(gale_captures *captures)
{
	struct capture_reader *file = captures->file;
	while (file && !file->ended && captures->chunks_made < captures->next_number)
		if (!parse_next_slab(captures))
			return GALE_IDLE;
	return GALE_DONE;
}

// Returns GALE_BUSY if the slot now has a chunk, or is in SLOT_LOADING.
static gale_step take(gale_captures *captures, struct capture_slot *slot,
		      enum capture_purpose purpose)
{
	captures->stopping |= purpose == TO_STOP;
	captures->settling |= purpose == TO_SETTLE;
	if (slot->stage == SLOT_IN_USE) {
		slot->stage = SLOT_EMPTY;
		slot->number = NO_CHUNK;
		captures->position.unused = 0;
	}
	if (captures->settling && slot->stage == SLOT_EMPTY)
		return purpose == TO_SETTLE ? wait_for_last_chunk(captures) : GALE_IDLE;
	if (captures->stopping && slot->stage == SLOT_EMPTY) {
		const gale_step step =
			captures->left_after_stop ? take_from_feed(captures, slot) : GALE_DONE;
		captures->left_after_stop = step == GALE_BUSY ? captures->left_after_stop - 1 : 0;
		return step == GALE_BUSY ? step : wait_for_last_chunk(captures);
	}
	if (captures->file)
		return take_from_file(captures, slot);
	return captures->feed ? take_from_feed(captures, slot) : take_from_loop(captures, slot);
}

static gale_chunk empty_chunk(gale_event_clock clock, bool stopped)
{
	return (gale_chunk){ .clock = clock, .after = clock, .on_time = true, .stopped = stopped };
}

static gale_chunk timeless_chunk(void)
{
	return empty_chunk(gale_event_clock_new(0), false);
}

static gale_step fill_slot(gale_captures *captures, struct capture_slot *slot, gale_task *task,
			   enum capture_purpose purpose, gale_chunk *chunk)
{
	if (!slot->task)
		slot->task = task;
	while (pthread_mutex_trylock(&captures->lock) == 0) {
		const gale_step step = take(captures, slot, purpose);
		const bool must_load = step == GALE_BUSY && slot->stage == SLOT_LOADING;
		const uint64_t number = slot->number;
		if (step != GALE_BUSY) {
			// All that has been parsed comes before this task's next chunk.
			*chunk = empty_chunk(captures->clock,
					     step == GALE_DONE && !has_ended(captures));
			chunk->number = captures->chunks_made;
		} else if (!must_load) {
			slot->stage = SLOT_IN_USE;
			*chunk = slot->chunk;
			chunk->number = number;
		}
		pthread_mutex_unlock(&captures->lock);
		if (!must_load)
			return step;
		load_from_file(captures, slot, number);
	}
	*chunk = timeless_chunk();
	return GALE_IDLE;
}

// Returns false if a spare slot needs a slab, and the budget has no room for it.
static bool provide_slab(gale_captures *captures, struct capture_slot *slot)
{
	if (slot->slab || !captures->file)
		return true;
	budget_add_buffer(captures->engine, SLAB_MEMORY);
	if (budget_is_exceeded(captures->engine)) {
		budget_remove_buffer(captures->engine, SLAB_MEMORY);
		return false;
	}
	captures->slab_count++;
	slot->slab = slab_new();
	return true;
}

// The first free slot is taken, since it is the most likely to be in the core's cache.
static struct capture_slot *free_slot(gale_captures *captures, const gale_task *task)
{
	for (unsigned i = gale_task_index(task); i < captures->slot_count;
	     i += captures->task_count)
		if (!atomic_load_explicit(&captures->slots[i].readers, memory_order_acquire))
			return provide_slab(captures, &captures->slots[i]) ? &captures->slots[i]
									   : NULL;
	return NULL;
}

static void publish(gale_captures *captures, struct capture_slot *slot, gale_chunk chunk)
{
	if (chunk.count > slot->owner_capacity) {
		slot->owner_capacity = chunk.count;
		slot->owners = gale_resize(slot->owners, chunk.count, sizeof *slot->owners);
	}
	captures->divide(slot->task, chunk.frames, chunk.count, slot->owners);
	slot->chunk.number = chunk.number;
	slot->chunk.owners = slot->owners;
	atomic_store_explicit(&slot->readers, captures->task_count, memory_order_relaxed);
	struct capture_published *entry = &captures->published[chunk.number % captures->slot_count];
	entry->slot = slot;
	atomic_store_explicit(&entry->sequence, chunk.number + 1, memory_order_release);
	wake_tasks(captures);
}

// Gets one more chunk for all tasks. Returns GALE_BUSY if it has published one.
static gale_step read_for_all(gale_captures *captures, struct capture_cursor *cursor,
			      gale_task *task, enum capture_purpose purpose)
{
	struct capture_slot *slot = cursor->filling ?: free_slot(captures, task);
	if (!slot || cursor->ended)
		return GALE_IDLE;
	const gale_step step = fill_slot(captures, slot, task, purpose, &cursor->last);
	cursor->filling = step == GALE_IDLE ? slot : NULL;
	cursor->ended = step == GALE_DONE;
	if (step == GALE_BUSY)
		publish(captures, slot, cursor->last);
	return cursor->ended ? GALE_IDLE : step;
}

static gale_step read_divided(gale_captures *captures, gale_task *task,
			      enum capture_purpose purpose, gale_chunk *chunk)
{
	struct capture_cursor *cursor = &captures->cursors[gale_task_index(task)];
	if (cursor->reading)
		atomic_fetch_sub_explicit(&cursor->reading->readers, 1, memory_order_release);
	cursor->reading = NULL;
	const struct capture_published *entry =
		&captures->published[cursor->next % captures->slot_count];
	// Other tasks may be waiting for the slot that is half filled, and a stop or a checkpoint
	// must be seen even by a task that always finds its next chunk.
	gale_step step = cursor->filling || purpose != TO_READ
				 ? read_for_all(captures, cursor, task, purpose)
				 : GALE_BUSY;
	while (atomic_load_explicit(&entry->sequence, memory_order_acquire) != cursor->next + 1) {
		if (step != GALE_BUSY) {
			const bool done = cursor->ended && cursor->next == cursor->last.number;
			*chunk = done ? cursor->last : timeless_chunk();
			cursor->ended &= !(done && purpose == TO_SETTLE);
			return done ? GALE_DONE : step;
		}
		step = read_for_all(captures, cursor, task, purpose);
	}
	cursor->reading = entry->slot;
	cursor->next++;
	*chunk = cursor->reading->chunk;
	return GALE_BUSY;
}

static gale_step read_chunk(gale_captures *captures, gale_task *task, enum capture_purpose purpose,
			    gale_chunk *chunk)
{
	if (captures->divide)
		return read_divided(captures, task, purpose, chunk);
	if (gale_task_index(task) < captures->task_count)
		return fill_slot(captures, &captures->slots[gale_task_index(task)], task, purpose,
				 chunk);
	*chunk = timeless_chunk();
	return GALE_DONE;
}

gale_step gale_captures_read(gale_captures *captures, gale_task *task, bool stopping,
			     gale_chunk *chunk)
{
	return read_chunk(captures, task, stopping ? TO_STOP : TO_READ, chunk);
}

gale_step gale_captures_settle(gale_captures *captures, gale_task *task, gale_chunk *chunk)
{
	return read_chunk(captures, task, TO_SETTLE, chunk);
}

// No lock is needed, since only the first task reads ordered captures.
void gale_captures_cut(gale_captures *captures, const gale_chunk *rest)
{
	captures->position.unused = rest->count;
	captures->cut_clock = rest->clock;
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

static void free_slab(void *slab)
{
	slab_free(slab);
}

// A clock believes the first stamps that it sees. Where those are known to be stray, it is first
// shown a second of input that leads up to the true time.
static void start_clock(gale_event_clock *clock, int64_t time)
{
	const gale_time stamps[] = { { time - GALE_SECOND }, { time }, { time } };
	for (size_t i = 0; i < GALE_COUNT(stamps); i++)
		gale_event_clock_see(clock, stamps[i]);
}

static size_t slabs_that_fit(const gale_task *task)
{
	return gale_budget(task) / READ_AHEAD_PART / SLAB_MEMORY;
}

static bool charge_for_slabs(gale_captures *captures, gale_task *task, unsigned count)
{
	captures->slab_count = count;
	budget_add_buffer(captures->engine, (size_t)count * SLAB_MEMORY);
	return !budget_is_exceeded(captures->engine) ||
	       gale_abort(task,
			  "the buffers of its %u tasks do not fit the memory budget of %s; raise "
			  "--memory, or use fewer cores",
			  captures->task_count, gale_human((double)gale_budget(task), "B").text);
}

static bool reads_ahead(const gale_captures *captures)
{
	const struct engine *engine = captures->engine;
	return captures->inputs.count > 1 || !captures->inputs.items->plain ||
	       (captures->ordered && engine->lcore_count > 1 && !engine->crowded);
}

// In a restored run, this waits until the position has been loaded.
static bool start_reading(gale_captures *captures, gale_task *task)
{
	struct capture_inputs *inputs = &captures->inputs;
	struct capture_position *position = &captures->position;
	if (position->loops) {
		captures->origin =
			capture_loop_find(&captures->loop, position->skip, &position->played);
		position->skip -= position->played;
		return true;
	}
	inputs->makes_marks = gale_takes_checkpoints(task);
	if (reads_ahead(captures)) {
		const gale_feed_format pool = { .pool_size = captures->slab_count,
						.free_owner = free_slab };
		// What was read ahead from a pipe exists nowhere else, so a stop takes that much
		// more.
		captures->left_after_stop = inputs->size ? 0 : pool.pool_size;
		captures->feed = gale_feed_open_with(
			task, (gale_feed_settings){ read_slabs, captures }, &pool);
		return captures->feed;
	}
	captures->file = capture_reader_open(inputs->items->path, NULL);
	capture_reader_resume(captures->file, &inputs->items->resume);
	captures->origin = captures->file->position;
	for (unsigned i = 0; i < captures->usual_slots; i++)
		captures->slots[i].slab = slab_new();
	return input_report(task, inputs->items->path, &captures->file->parser);
}

struct captures_saved {
	gale_event_clock clock;
	uint64_t frames; // after the marks of the files
};

// All tasks have settled, and none goes on until all are saved, so no lock is needed.
static gale_step save_clock(gale_task *task, gale_out *out, void *argument)
{
	gale_captures *captures = argument;
	if (gale_task_index(task) > 0)
		return GALE_DONE;
	captures->settling = false;
	GALE_EMIT(out, GALE_UNANCHORED,
		  (struct captures_saved){ captures->position.unused ? captures->cut_clock
								     : captures->clock,
					   position_frames_after_marks(&captures->position) });
	return GALE_DONE;
}

static bool load_clock(gale_task *task, const void *rows, unsigned count, void *argument)
{
	gale_captures *captures = argument;
	const struct captures_saved *saved = rows;
	(void)count;
	captures->clock = chunk_restore_clock(saved->clock, &captures->clock);
	return position_restore(&captures->position, task, saved->frames) &&
	       start_reading(captures, task);
}

void gale_captures_keep(gale_captures *captures, gale_task *task,
			gale_step (*settle)(gale_task *task))
{
	position_keep_files(&captures->position, task);
	gale_keep(task, (gale_store){ "clock of captures",
				      "the time of captures",
				      { .size = sizeof(struct captures_saved) },
				      sizeof(struct captures_saved),
				      GALE_EVENT_CLOCK_VERSION,
				      GALE_TO_ANY,
				      .save = save_clock,
				      .load = load_clock,
				      .argument = captures });
	gale_hook_state(task, (gale_state_hooks){ .settle = settle,
						  .together = true,
						  .replays = !captures->inputs.has_pipe });
}

static bool start(gale_captures *captures, gale_task *task, int64_t passes)
{
	struct capture_inputs *inputs = &captures->inputs;
	position_init(&captures->position, inputs, passes);
	if (inputs->items->strays)
		start_clock(&captures->clock, inputs->items->due);
	if (passes && !capture_loop_load(&captures->loop, inputs, passes, captures->clock))
		return false;
	captures->total = passes ? captures->loop.chunk_count * passes : inputs->size;
	gale_counter_set(gale_gauge_new(task, "progress.total"), captures->total);
	captures->progress = gale_gauge_new(task, "progress.done");
	const size_t fitting = slabs_that_fit(task);
	// A feed's slabs are made beforehand, so it has no use for spare slots.
	if (!passes && reads_ahead(captures))
		captures->slot_count = captures->usual_slots;
	const unsigned ahead =
		reads_ahead(captures) ? MAX(MIN(fitting, MOST_SLABS_AHEAD), LEAST_SLABS_AHEAD) : 0;
	return (passes || charge_for_slabs(captures, task, ahead + captures->usual_slots)) &&
	       (gale_is_restored(task) || start_reading(captures, task));
}

// A path that cannot be looked at is reported when the topology starts.
static bool is_stored(const char *path)
{
	struct stat status;
	if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status)) != 0)
		return true;
	return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
}

// The middle half of the first frames is timed, which leaves stray stamps aside.
static double sample_rate(const char *path)
{
	// A smaller file takes no time anyway. In a larger one, a wrong guess would cost seconds.
	enum { LEAST_BYTES = 1 << 20, MOST_BYTES = 1 << 30, LEAST_FRAMES = 64 };
	struct stat status;
	if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
	    status.st_size < LEAST_BYTES || status.st_size > MOST_BYTES)
		return 0;
	struct capture_reader *reader = capture_reader_open(path, NULL);
	struct slab *slab = slab_new();
	const size_t quarter = capture_reader_next(reader, slab) && slab->count >= LEAST_FRAMES
				       ? slab->count / 4
				       : 0;
	const int64_t span =
		quarter ? slab->frames[3 * quarter].time - slab->frames[quarter].time : 0;
	slab_free(slab);
	capture_reader_close(reader);
	return span > 0 ? 2.0 * (double)quarter * GALE_SECOND / (double)span : 0;
}

bool gale_captures_declare(gale_node *node, const char *option, gale_list paths)
{
	size_t standard = 0;
	bool stored = true;
	for (size_t i = 0; i < paths.count; i++) {
		standard += strcmp(paths.items[i], "-") == 0;
		stored &= is_stored(paths.items[i]);
	}
	gale_declare_traits(node, stored ? GALE_STORED : 0);
	if (paths.count == 1) {
		node->sampled_path = paths.items[0];
		node->sample_rate = sample_rate;
	}
	return standard < 2 || gale_refuse(node, option, "standard input can be read only once");
}

gale_captures *gale_captures_open(gale_task *task, gale_capture_settings settings)
{
	gale_captures *captures = gale_alloc(1, sizeof *captures);
	pthread_mutex_init(&captures->lock, NULL);
	captures->engine = task->engine;
	captures->divide = settings.divide;
	captures->ordered = settings.ordered;
	captures->task_count = settings.ordered ? 1 : gale_task_count(task);
	const size_t fitting =
		settings.divide ? MAX(slabs_that_fit(task) / captures->task_count, 1) : 1;
	captures->usual_slots = captures->task_count * MIN(fitting, USUAL_SLOTS_PER_TASK);
	captures->slot_count = captures->task_count * MIN(fitting, MOST_SLOTS_PER_TASK);
	captures->claims = gale_alloc(captures->task_count, sizeof(struct capture_slot *));
	captures->reclaimed = NO_CHUNK;
	captures->slots = alloc_lines(captures->slot_count * sizeof *captures->slots);
	captures->published = alloc_lines(captures->slot_count * sizeof *captures->published);
	captures->cursors = alloc_lines(captures->task_count * sizeof *captures->cursors);
	for (unsigned i = 0; i < captures->slot_count; i++)
		captures->slots[i].number = NO_CHUNK;
	captures->clock = gale_event_clock_new(settings.lateness);
	if (inputs_find(&captures->inputs, task, settings.paths, settings.lateness) &&
	    start(captures, task, settings.loop))
		return captures;
	gale_captures_close(captures);
	return NULL;
}

void gale_captures_close(gale_captures *captures)
{
	if (!captures)
		return;
	gale_feed_close(captures->feed);
	capture_reader_close(captures->file);
	capture_loop_release(&captures->loop);
	for (unsigned i = 0; i < captures->slot_count; i++) {
		slab_free(captures->slots[i].slab);
		free(captures->slots[i].owners);
	}
	budget_remove_buffer(captures->engine, (size_t)captures->slab_count * SLAB_MEMORY);
	position_release(&captures->position);
	inputs_release(&captures->inputs);
	pthread_mutex_destroy(&captures->lock);
	free(captures->slots);
	free(captures->claims);
	free(captures->published);
	free(captures->cursors);
	free(captures);
}

uint64_t gale_captures_take_dropped(gale_captures *captures)
{
	return captures->inputs.dropped ? atomic_exchange(&captures->inputs.dropped, 0) : 0;
}
