// SPDX-License-Identifier: BSD-3-Clause
// The position of `lines` in a checkpoint. Tasks read pieces side by side, so it is not an offset
// but, for each file, the ranges that have been emitted.

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/deal.h>
#include <gale/file.h>
#include <gale/lines.h>

#include "reader.h"

enum { HEAD_BYTES = 1024 };

struct saved_range {
	gale_text path;
	uint32_t mention; // how often the input had named that path before
	uint64_t inode, size, head_size, head_hash;
	uint64_t pass_size; // with `loop`; otherwise 0
	uint64_t start, end;
};

// Blocks come nearly in order, so the search starts at the back.
static void add_range(struct lines_ranges *ranges, struct lines_range range)
{
	size_t end = ranges->count;
	while (end && ranges->items[end - 1].start > range.end)
		end--;
	size_t first = end;
	for (; first && ranges->items[first - 1].end >= range.start; first--) {
		range.start = MIN(range.start, ranges->items[first - 1].start);
		range.end = MAX(range.end, ranges->items[first - 1].end);
	}
	ranges->items = gale_resize(ranges->items, ranges->count + 1, sizeof range);
	memmove(ranges->items + first + 1, ranges->items + end,
		(ranges->count - end) * sizeof range);
	ranges->items[first] = range;
	ranges->count += 1 - (end - first);
}

struct lines_range lines_unread(const struct lines_file *file, uint64_t start)
{
	for (size_t i = 0; i < file->skipped.count; i++) {
		if (file->skipped.items[i].start > start)
			return (struct lines_range){ start, file->skipped.items[i].start };
		start = MAX(start, file->skipped.items[i].end);
	}
	return (struct lines_range){ start, UINT64_MAX };
}

static uint64_t pass_size(const struct lines_plan *plan, const struct lines_file *file)
{
	return plan->options->loop > 1 ? file->size : 0;
}

// A block's tag is the offset of its first byte, and a byte order mark belongs to the first line.
// The line end that was added to a file's last line is not part of the next pass.
void lines_note_block(gale_task *task, const gale_parcel *block)
{
	struct lines_task *self = gale_state(task);
	struct lines_file *file = block->owner;
	const uint64_t pass = pass_size(gale_shared(task), file);
	const uint64_t offset = pass ? block->tag % pass : block->tag;
	const size_t skipped = block->lines.data - block->bytes.data;
	struct lines_range range = { block->tag + skipped,
				     block->tag + skipped + block->lines.size };
	if (!offset && skipped == gale_bom_size(block->bytes.data, block->bytes.size))
		range.start = block->tag;
	if (pass)
		range.end = MIN(range.end, block->tag - offset + pass);
	if (file->regular)
		GALE_APPEND(self->blocks, self->block_count, (struct lines_block){ file, range });
}

static uint32_t mention_of(const struct lines_plan *plan, const struct lines_file *file)
{
	uint32_t count = 0;
	for (const struct lines_file *other = plan->files; other < file; other++)
		count += other->path && strcmp(other->path, file->path) == 0;
	return count;
}

// Each task adds its blocks and then saves all that is known, so the last to do so has everything.
static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct lines_plan *plan = argument;
	struct lines_task *self = gale_state(task);
	if (pthread_mutex_trylock(&plan->lock))
		return GALE_IDLE;
	for (const struct lines_block *block = self->blocks; self->block_count;
	     self->block_count--, block++)
		add_range(&block->file->emitted, block->range);
	for (size_t f = 0; f < plan->options->input.count; f++) {
		const struct lines_file *file = &plan->files[f];
		for (size_t i = 0; i < file->emitted.count; i++)
			GALE_EMIT(out, GALE_UNANCHORED,
				  (struct saved_range){ file->origin, file->mention, file->inode,
							file->size, file->head_size,
							file->head_hash, pass_size(plan, file),
							file->emitted.items[i].start,
							file->emitted.items[i].end });
	}
	pthread_mutex_unlock(&plan->lock);
	return GALE_DONE;
}

static uint64_t hash_head(const struct lines_file *file, size_t size)
{
	GALE_AUTO_BUFFER gale_buffer head = { 0 };
	gale_read_file(file->path, size, &head);
	return gale_stable_hash(head.data, MIN(head.size, size));
}

// A last line that lacks its line end is emitted, and its range reaches one byte beyond the file.
static bool line_has_grown(const struct lines_file *file, const struct saved_range *saved)
{
	if (saved->pass_size || saved->end <= saved->size || saved->end > file->size)
		return false;
	char next = '\n';
	const int fd = open(file->path, O_RDONLY | O_CLOEXEC);
	const bool read = fd >= 0 && pread(fd, &next, 1, (off_t)saved->end - 1) == 1;
	if (fd >= 0)
		close(fd);
	return read && next != '\n' && next != '\r';
}

static bool load_range(gale_task *task, struct lines_file *file, const struct saved_range *saved)
{
	const struct lines_plan *plan = gale_shared(task);
	const uint64_t pass = pass_size(plan, file);
	if (hash_head(file, saved->head_size) != saved->head_hash ||
	    (saved->pass_size ? saved->pass_size != file->size : saved->end > file->size + 1))
		return gale_abort(
			task,
			"%s is not the file that the checkpoint has read from; to read it "
			"from its start, add --forget %s",
			file->path, gale_component_name(task));
	if (line_has_grown(file, saved))
		gale_warn(task,
			  "%s: the last run took an unfinished line as whole, so its rest from "
			  "byte %" PRIu64 " is left out; use tail for a file that is being written",
			  file->path, saved->end - 1);
	const struct lines_range range = { saved->start, pass && !saved->pass_size
								 ? MIN(saved->end, pass)
								 : saved->end };
	add_range(&file->skipped, range);
	add_range(&file->emitted, range);
	return true;
}

// Returns the file that has the saved one's inode and first bytes, or else its name; or NULL.
static struct lines_file *find_file(const struct lines_plan *plan, const struct saved_range *saved)
{
	struct lines_file *namesake = NULL, *renamed = NULL;
	for (size_t f = 0; f < plan->options->input.count; f++) {
		struct lines_file *file = &plan->files[f];
		if (!file->regular || file->mention != saved->mention)
			continue;
		if (file->origin.size == saved->path.size &&
		    memcmp(file->origin.data, saved->path.data, saved->path.size) == 0)
			namesake = file;
		else if (file->inode == saved->inode &&
			 hash_head(file, saved->head_size) == saved->head_hash)
			renamed = file;
	}
	return namesake && namesake->inode == saved->inode ? namesake : renamed ?: namesake;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	for (const struct saved_range *saved = rows; !gale_task_index(task) && count--; saved++) {
		struct lines_file *file = find_file(argument, saved);
		if (file && !load_range(task, file, saved))
			return false;
	}
	return true;
}

static const gale_store store = {
	"ranges",
	"the lines that it has read",
	GALE_FIELDS(struct saved_range, path, mention, inode, size, head_size, head_hash, pass_size,
		    start, end),
	.routing = GALE_TO_ALL,
	.save = save,
	.load = load,
};

void lines_keep_progress(gale_task *task, bool (*loaded)(gale_task *task))
{
	struct lines_plan *plan = gale_shared(task);
	for (size_t f = 0; !gale_task_index(task) && f < plan->options->input.count; f++) {
		struct lines_file *file = &plan->files[f];
		if (!file->regular)
			continue;
		file->mention = mention_of(plan, file);
		file->head_size = MIN(file->size, HEAD_BYTES);
		file->head_hash = hash_head(file, file->head_size);
	}
	gale_store own = store;
	own.argument = plan;
	gale_keep(task, own);
	gale_hook_state(task, (gale_state_hooks){ .settle = gale_feed_settle,
						  .loaded = loaded,
						  .together = true,
						  .replays = !plan->has_pipe });
}
