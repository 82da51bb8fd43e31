// SPDX-License-Identifier: BSD-3-Clause
// Saved positions: one JSON file for each watch, so that it does not matter which task has it.
// A checkpoint has the same JSON. The file then only follows the checkpoints, for a run that has
// none to go on from.
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/deal.h>
#include <gale/file.h>
#include <gale/value.h>

#include "tail.h"

// A file's entry may have `crashes`, with a version of its own. A reader that does not know that
// version ignores it, which only costs further crashes. The same holds for `acked`, the ranges
// beyond the offset that need not be read again, which only a stop or a checkpoint saves.
enum { FORMAT_VERSION = 1, CRASHES_VERSION = 1, ACKED_VERSION = 1 };

struct tail_position {
	const char *name, *path;
	json_int_t inode, offset, head_size, head_hash;
	int finished; // rotated, and acked to its end
	json_t *crashes; // {version, ranges: [[start, end, count], ...]}, or NULL
	json_t *acked; // {version, ranges: [[start, end], ...]}, or NULL
};

bool positions_choose_folder(struct tail *tail)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	bool use_state = state && state[0] == '/';
	if (tail->options->positions)
		tail->folder = gale_sprintf("%s/", tail->options->positions);
	else if (use_state || home)
		tail->folder = gale_sprintf("%s%s/gale/%s/%s/", use_state ? state : home,
					    use_state ? "" : "/.local/state",
					    gale_topology_name(tail->task),
					    gale_component_name(tail->task));
	else
		return gale_abort(tail->task,
				  "HOME is not set, so name a folder with the option positions");
	return true;
}

static json_int_t hash_of_head(const struct tail_file *file, size_t size)
{
	// It has 53 bits, so that a JSON reader which uses doubles keeps it exact.
	return (json_int_t)(gale_stable_hash(file->head, size) >> 11);
}

static bool has_head(const struct tail_file *candidate, const void *wanted)
{
	const struct tail_position *position = wanted;
	return candidate->head_size >= (size_t)position->head_size &&
	       hash_of_head(candidate, position->head_size) == position->head_hash &&
	       // Only a copy may lack the last bytes that were read.
	       (candidate->size >= position->offset ||
		is_rotation_of(candidate->path, position->name));
}

static struct tail_file *find(struct tail_watch *watch, const struct tail_position *position)
{
	struct tail_file *file = file_open(watch, position->path, position->name);
	if (file && file->inode == (ino_t)position->inode && has_head(file, position))
		return file;
	file_free(file);
	// A search can miss a file that is just being renamed.
	file = file_search(watch, position->name, position->inode, has_head, position);
	return file ? file
		    : file_search(watch, position->name, position->inode, has_head, position);
}

static void restore_crashes(struct tail_file *file, const json_t *crashes)
{
	size_t index;
	json_t *entry;
	if (json_integer_value(json_object_get(crashes, "version")) != CRASHES_VERSION)
		return;
	json_array_foreach(json_object_get(crashes, "ranges"), index, entry) {
		json_int_t start, end;
		int count;
		if (json_unpack(entry, "[IIi]", &start, &end, &count) == 0 && count > 0)
			GALE_APPEND(file->crashes, file->crash_count,
				    ((struct tail_crash){ start, end, count }));
	}
}

static void restore_acked(struct tail_file *file, const json_t *acked)
{
	size_t index;
	json_t *entry;
	if (json_integer_value(json_object_get(acked, "version")) != ACKED_VERSION)
		return;
	json_array_foreach(json_object_get(acked, "ranges"), index, entry) {
		json_int_t start, end;
		// A file that ends before a range does no longer holds those lines.
		if (json_unpack(entry, "[II]", &start, &end) == 0 && end <= file->size)
			GALE_APPEND(file->acked, file->acked_count,
				    ((struct tail_range){ start, end }));
	}
}

static void seek(struct tail_file *file, const struct tail_position *position)
{
	file->examined = file->offset = MIN(position->offset, file->size);
	file->acked_count = 0;
	restore_acked(file, position->acked);
}

static void restore(struct tail_watch *watch, const struct tail_position *position)
{
	watch->tail->resumed |= position->offset > 0 || position->acked;
	struct tail_file *file = find(watch, position);
	if (file) {
		seek(file, position);
		file->rotated = strcmp(file->path, file->name) != 0;
		restore_crashes(file, position->crashes);
		file_add(file);
	} else if (!position->finished) {
		watch->tail->lost = true;
		gale_warn(watch->tail->task,
			  "the file that was %s is gone or compressed; anything past its byte %lld "
			  "is lost",
			  position->path, position->offset);
	}
}

static struct tail_file *find_restored(struct tail_watch *watch, struct tail_position position)
{
	position.offset = 0;
	struct tail_file *file;
	TAILQ_FOREACH(file, &watch->files, link)
		if (has_head(file, &position) && (file->inode == (ino_t)position.inode ||
						  strcmp(file->name, position.name) == 0))
			break;
	return file;
}

// A file that the checkpoint does not know is read from its start.
static void add_crashes(struct tail_watch *watch, const struct tail_position *position)
{
	struct tail_position start = *position;
	start.offset = 0;
	start.finished = true;
	struct tail_file *file = find_restored(watch, start);
	if (file)
		restore_crashes(file, position->crashes);
	else if (position->crashes)
		restore(watch, &start);
}

static char *restore_all(struct tail_watch *watch, json_t *root,
			 void (*take)(struct tail_watch *, const struct tail_position *))
{
	json_t *files = json_object_get(root, "files"), *entry;
	json_int_t version = json_integer_value(json_object_get(root, "version"));
	if (version != FORMAT_VERSION || !json_is_array(files))
		return gale_sprintf("%s is not in version %d of the format of positions",
				    watch->positions_path, FORMAT_VERSION);
	size_t index;
	json_array_foreach(files, index, entry) {
		struct tail_position at = { .crashes = json_object_get(entry, "crashes"),
					    .acked = json_object_get(entry, "acked") };
		if (json_unpack(entry, "{ss ss sb sI sI sI sI}", "name", &at.name, "path", &at.path,
				"finished", &at.finished, "inode", &at.inode, "offset", &at.offset,
				"head_size", &at.head_size, "head_hash", &at.head_hash) != 0 ||
		    at.offset < 0 || at.head_size < 1 || at.name[0] != '/')
			return gale_sprintf(
				"%s: entry %zu is damaged; remove the file to start afresh",
				watch->positions_path, index + 1);
		take(watch, &at);
	}
	return NULL;
}

static char *path_of(const struct tail *tail, const char *pattern, const char *ending)
{
	return gale_sprintf("%s%016" PRIx64 ".%s", tail->folder,
			    gale_stable_hash(pattern, strlen(pattern)), ending);
}

static void load_crashes(struct tail_watch *watch)
{
	GALE_AUTO_FREE char *path = path_of(watch->tail, watch->pattern, "crashes");
	json_auto_t *root = json_load_file(path, 0, NULL);
	if (root)
		free(restore_all(watch, root, add_crashes));
}

char *positions_load(struct tail_watch *watch)
{
	watch->positions_path = path_of(watch->tail, watch->pattern, "json");
	char *lock = gale_sprintf("%s.lock", watch->positions_path);
	watch->lock = gale_lock_file(lock);
	free(lock);
	if (watch->lock < 0)
		return gale_sprintf("cannot keep the positions of %s in %s: %s", watch->pattern,
				    watch->tail->folder,
				    errno == EWOULDBLOCK ? "another spout does" : strerror(errno));
	const gale_text saved = gale_feed_position(watch->tail->feed, watch->pattern);
	watch->fresh = !saved.data && access(watch->positions_path, F_OK) != 0;
	if (watch->fresh)
		return NULL;
	json_error_t error;
	json_auto_t *root = saved.data ? json_loadb(saved.data, saved.size, 0, &error)
				       : json_load_file(watch->positions_path, 0, &error);
	char *fault = root ? restore_all(watch, root, restore)
			   : gale_sprintf("%s: %s; remove the file to start afresh",
					  watch->positions_path, error.text);
	if (!fault && watch->tail->checkpoints)
		load_crashes(watch);
	return fault;
}

// Several patterns may have read the file in turn, so the furthest position counts. Those of
// removed patterns stay in the checkpoints, and a file that has gone is only news to a new pattern.
static void adopt(struct tail_watch *watch, const struct tail_position *position)
{
	if (fnmatch(watch->pattern, position->name, FNM_PATHNAME | FNM_PERIOD) != 0)
		return;
	struct tail_position saved = *position;
	saved.finished |= !watch->fresh;
	if (!find_restored(watch, saved))
		restore(watch, &saved);
	struct tail_file *file = find_restored(watch, saved);
	if (!file)
		return;
	file->adopted = true;
	if (saved.offset > file->offset)
		seek(file, &saved);
}

void positions_adopt(struct tail_watch *watch, const char *removed_pattern)
{
	const gale_text saved = gale_feed_position(watch->tail->feed, removed_pattern);
	json_auto_t *root = json_loadb(saved.data, saved.size, 0, NULL);
	free(restore_all(watch, root, adopt));
}

static void add_text(gale_buffer *out, const char *before, const char *text)
{
	gale_buffer_add_string(out, before);
	gale_format_json_string(out, text, strlen(text));
}

static void describe_crashes(const struct tail_file *file, off_t from, gale_buffer *out)
{
	if (!file_crashes(file, from, INT64_MAX))
		return;
	gale_buffer_printf(out, ", \"crashes\": {\"version\": %d, \"ranges\": [", CRASHES_VERSION);
	const char *separator = "";
	for (const struct tail_crash *crash = file->crashes;
	     crash < file->crashes + file->crash_count; crash++) {
		if (crash->end <= from)
			continue;
		gale_buffer_printf(out, "%s[%lld, %lld, %u]", separator, (long long)crash->start,
				   (long long)crash->end, crash->count);
		separator = ", ";
	}
	gale_buffer_add_string(out, "]}");
}

static void add_range(gale_buffer *ranges, off_t start, off_t end)
{
	if (start < end)
		gale_buffer_printf(ranges, "%s[%lld, %lld]", ranges->size ? ", " : "",
				   (long long)start, (long long)end);
}

// All that lies between the unfinished ranges is acked, and so is what lies between the last and
// the offset.
static void describe_acked(const struct tail_file *file, struct tail_ranges unfinished,
			   gale_buffer *out)
{
	GALE_AUTO_BUFFER gale_buffer ranges = { 0 };
	for (size_t i = 0; i < unfinished.count; i++)
		add_range(&ranges, unfinished.items[i].end,
			  i + 1 < unfinished.count ? unfinished.items[i + 1].start : file->offset);
	for (size_t i = file->next_acked; i < file->acked_count; i++)
		add_range(&ranges, file->acked[i].start, file->acked[i].end);
	if (ranges.size)
		gale_buffer_printf(out, ", \"acked\": {\"version\": %d, \"ranges\": [%s]}",
				   ACKED_VERSION, gale_buffer_string(&ranges));
}

// Between checkpoints, lines before the offset may come again, so all their crashes count.
static void describe(const struct tail_watch *watch, tail_is_done *is_done, gale_buffer *out)
{
	gale_buffer_printf(out, "{\"version\": %d", FORMAT_VERSION);
	add_text(out, ", \"pattern\": ", watch->pattern);
	gale_buffer_add_string(out, ", \"files\": [");
	const char *separator = "";
	const struct tail_file *file;
	TAILQ_FOREACH(file, &watch->files, link) {
		if (file->gone || !file->head_size)
			continue;
		struct tail_ranges unfinished = { 0 };
		const struct tail_chunk *chunk;
		TAILQ_FOREACH(chunk, &file->chunks, link)
			chunk_add_unfinished(chunk, is_done, &unfinished);
		const off_t acked = unfinished.count ? unfinished.items[0].start : file->offset;
		gale_buffer_add_string(out, separator);
		add_text(out, "\n{\"name\": ", file->name);
		add_text(out, ", \"path\": ", file->path);
		gale_buffer_printf(out,
				   ", \"finished\": %s, \"inode\": %lld, \"offset\": %lld, "
				   "\"head_size\": %zu, \"head_hash\": %lld",
				   file->rotated && acked >= file->size ? "true" : "false",
				   (long long)file->inode, (long long)acked, file->head_size,
				   hash_of_head(file, file->head_size));
		describe_crashes(file, watch->tail->checkpoints && !is_done ? 0 : acked, out);
		if (watch->tail->stopped || is_done)
			describe_acked(file, unfinished, out);
		free(unfinished.items);
		gale_buffer_add_char(out, '}');
		separator = ",";
	}
	gale_buffer_add_string(out, "\n]}\n");
}

static bool write_file(const struct tail *tail, const char *path, gale_text text,
		       void (*complain)(gale_task *, const char *, ...))
{
	const int error = gale_replace_file(path, text.data, text.size);
	if (error)
		complain(tail->task, "cannot save positions in %s: %s", path, strerror(error));
	return !error;
}

static bool save_as(const struct tail_watch *watch, const char *path,
		    void (*complain)(gale_task *, const char *, ...))
{
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	describe(watch, NULL, &text);
	return write_file(watch->tail, path, (gale_text){ text.data, text.size }, complain);
}

void positions_save(struct tail_watch *watch, void (*complain)(gale_task *, const char *, ...))
{
	watch->dirty = !save_as(watch, watch->positions_path, complain);
}

void positions_save_crashes(const struct tail_watch *watch)
{
	GALE_AUTO_FREE char *path = path_of(watch->tail, watch->pattern, "crashes");
	save_as(watch, path, gale_warn);
}

static bool is_in_checkpoint(const gale_parcel *parcel, unsigned record)
{
	return gale_parcel_saved_fate(parcel, record) != GALE_UNSETTLED;
}

static bool was_settled(const gale_parcel *parcel, unsigned record)
{
	return is_in_checkpoint(parcel, record) &&
	       gale_parcel_saved_fate(parcel, record) != GALE_COVERED;
}

void positions_checkpoint(const struct tail_watch *watch)
{
	GALE_AUTO_BUFFER gale_buffer position = { 0 };
	GALE_AUTO_BUFFER gale_buffer receipt = { 0 };
	describe(watch, is_in_checkpoint, &position);
	describe(watch, was_settled, &receipt);
	gale_feed_set_position(watch->tail->feed, watch->pattern,
			       (gale_text){ position.data, position.size },
			       (gale_text){ receipt.data, receipt.size });
}

// The checkpoints of this run have the crashes of earlier ones.
bool positions_confirm(void *tail, const char *pattern, gale_text receipt)
{
	GALE_AUTO_FREE char *path = path_of(tail, pattern, "json");
	GALE_AUTO_FREE char *crashes = path_of(tail, pattern, "crashes");
	unlink(crashes);
	return write_file(tail, path, receipt, gale_warn);
}
