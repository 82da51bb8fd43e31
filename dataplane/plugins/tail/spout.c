// SPDX-License-Identifier: BSD-3-Clause
// The tail spout: its watches, and the loop that scans, reads and saves them.
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/deal.h>
#include <gale/loss.h>
#include <gale/time.h>

#include "tail.h"

// Polling works on every file system. Scans and saves are spaced to take a small share of the time.
#define SCAN_PERIOD (20 * GALE_MILLISECOND)
#define SAVE_PERIOD (200 * GALE_MILLISECOND)
#define LONGEST_PERIOD (500 * GALE_MILLISECOND)

enum { PAUSE_FACTOR = 20 }; // the pause is this many times as long as the scan or save took

static int64_t next_time(int64_t start, int64_t period)
{
	int64_t now = gale_clock();
	return now + MIN(MAX(period, PAUSE_FACTOR * (now - start)), LONGEST_PERIOD);
}

static void free_watch(struct tail_watch *watch)
{
	while (!TAILQ_EMPTY(&watch->files))
		file_drop(TAILQ_FIRST(&watch->files));
	TAILQ_REMOVE(&watch->tail->watches, watch, link);
	if (watch->lock >= 0)
		close(watch->lock);
	free(watch->entry);
	free(watch->pattern);
	free(watch->positions_path);
	free(watch);
}

// Positions are kept under the pattern, so it must mean the same from any working folder.
static char *absolute_pattern(const char *entry)
{
	gale_buffer pattern = { 0 };
	GALE_AUTO_FREE char *folder = entry[0] == '/' ? NULL : getcwd(NULL, 0);
	for (const char *letter = folder; letter && *letter; letter++)
		gale_buffer_printf(&pattern, "%s%c", strchr("*?[\\", *letter) ? "\\" : "", *letter);
	if (entry[0] != '/' && pattern.size != 1)
		gale_buffer_add_char(&pattern, '/');
	gale_buffer_add_string(&pattern, entry);
	return gale_buffer_string(&pattern);
}

// A watch that was dropped stays until its lines have settled, so it may still be there.
static void *add_watch(void *state, const char *entry)
{
	struct tail *tail = state;
	struct tail_watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link) {
		if (watch->dropped && strcmp(watch->entry, entry) == 0) {
			watch->dropped = watch->saved_settled = false;
			return watch;
		}
	}
	watch = gale_alloc(1, sizeof *watch);
	*watch = (struct tail_watch){ .tail = tail,
				      .entry = gale_strdup(entry),
				      .pattern = absolute_pattern(entry) };
	TAILQ_INIT(&watch->files);
	TAILQ_INSERT_TAIL(&tail->watches, watch, link);
	char *error = positions_load(watch);
	if (!error)
		return watch;
	if (tail->opening)
		tail->opening = gale_abort(tail->task, "%s", error);
	else
		gale_warn(tail->task, "%s", error);
	free(error);
	free_watch(watch);
	return NULL;
}

static void drop_watch(void *source)
{
	struct tail_watch *watch = source;
	watch->dropped = true;
	gale_request_checkpoint(watch->tail->task);
}

static bool is_settled(const struct tail_watch *watch)
{
	const struct tail_file *file;
	TAILQ_FOREACH(file, &watch->files, link)
		if (!TAILQ_EMPTY(&file->chunks))
			return false;
	return true;
}

static void scan(struct tail *tail)
{
	int64_t start = gale_clock();
	roster_update(tail->roster, add_watch, drop_watch);
	uint64_t open_files = 0;
	for (struct tail_watch *watch = TAILQ_FIRST(&tail->watches), *next; watch; watch = next) {
		next = TAILQ_NEXT(watch, link);
		bool leaving = tail->checkpoints ? watch->saved_settled
						 : watch->dropped && is_settled(watch);
		// The first scan decides which old lines are skipped. That is saved at once, so
		// that a restart does not skip newer ones too.
		bool urgent = watch->dropped ? leaving && !watch->fresh && !tail->checkpoints
					     : watch->fresh;
		if (!watch->dropped)
			watch_scan(watch);
		if (urgent)
			positions_save(watch, gale_warn);
		if (leaving) {
			free_watch(watch);
			continue;
		}
		const struct tail_file *file;
		TAILQ_FOREACH(file, &watch->files, link)
			open_files += file->fd >= 0;
	}
	if (open_files != gale_counter_get(tail->files))
		gale_note(tail->task, "state", open_files ? "reading" : "waiting for files");
	gale_counter_set(tail->files, open_files);
	tail->scan_at = tail->options->follow ? next_time(start, SCAN_PERIOD) : INT64_MAX;
}

static void save(struct tail *tail, void (*complain)(gale_task *, const char *, ...))
{
	int64_t start = gale_clock();
	struct tail_watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link)
		if (watch->dirty && !tail->checkpoints)
			positions_save(watch, complain);
	tail->save_at = next_time(start, SAVE_PERIOD);
	tail->recent_bytes /= 2;
}

static void save_for_checkpoint(gale_feed *feed, void *argument)
{
	(void)feed;
	struct tail *tail = argument;
	struct tail_watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link) {
		if (!watch->fresh)
			positions_checkpoint(watch);
		watch->saved_settled = watch->dropped && is_settled(watch);
	}
}

static void take_returns(gale_feed *feed)
{
	for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));)
		if ((parcel = chunk_returned(parcel, gale_io_stopping(gale_feed_io(feed)))))
			gale_feed_put(feed, parcel);
}

// Reads from the first watch that has something, which then goes to the back. False if none has.
static bool read_next(struct tail *tail, gale_feed *feed)
{
	struct tail_watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link) {
		if (!watch->dropped && watch_read(watch, feed)) {
			TAILQ_REMOVE(&tail->watches, watch, link);
			TAILQ_INSERT_TAIL(&tail->watches, watch, link);
			return true;
		}
	}
	return false;
}

static void store_crash(void *argument, const gale_suspect *suspects, size_t count)
{
	struct tail *tail = argument;
	struct tail_watch *watch;
	for (size_t i = 0; i < count; i++)
		crashes_add(&suspects[i]);
	TAILQ_FOREACH(watch, &tail->watches, link)
		if (tail->checkpoints && watch->dirty)
			positions_save_crashes(watch);
	save(tail, gale_warn);
}

static void follow(gale_feed *feed, void *argument)
{
	struct tail *tail = argument;
	gale_feed_on_crash(feed, store_crash);
	// Scanning waits for activation, by which time every task has claimed the files that its
	// saved positions name.
	while (!gale_feed_active(feed) && gale_feed_wait(feed, SCAN_PERIOD))
		take_returns(feed);
	bool busy = true, ended = false;
	while (gale_feed_wait(feed, busy ? 0 : SCAN_PERIOD)) {
		take_returns(feed);
		if (gale_clock() >= tail->scan_at)
			scan(tail);
		if (gale_clock() >= tail->save_at)
			save(tail, gale_warn);
		bool hungry = gale_feed_hungry(feed) && !ended;
		busy = hungry && read_next(tail, feed);
		if (hungry && !busy && !tail->options->follow && tail->scan_at) {
			gale_feed_end(feed);
			ended = true;
		}
	}
	take_returns(feed);
	tail->stopped = true;
	struct tail_watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link)
		watch->dirty |= !watch->fresh; // only this save has the acked ranges
	save(tail, gale_fault);
}

static bool declare(gale_node *node, void *declared)
{
	struct tail_options *options = declared;
	if (!options->follow &&
	    (options->roster.coordinator_file || options->roster.coordinator_set))
		return gale_refuse(node, "follow", "with a coordinator, files must be followed");
	if (!gale_option_given(node, "retries"))
		options->retries = -1;
	gale_declare_traits(node, (options->follow ? GALE_LIVE : GALE_STORED) |
					  (options->reliable ? GALE_TRACKED : 0));
	return roster_declare(node, &options->roster, "files", options->files);
}

static bool setup(gale_task *task)
{
	struct tail_claims *claims = gale_shared(task);
	pthread_mutex_init(&claims->lock, NULL);
	return true;
}

// The start of a file cuts no window, but a start in its middle does. A coordinator's files are not
// known yet, so they count as cut. A checkpoint has all that came before its positions.
static void report_start(const struct tail *tail)
{
	const struct tail_options *options = tail->options;
	bool cut = tail->resumed || !options->files.count;
	const struct tail_watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link)
		cut |= watch->fresh && options->start == START_AT_END;
	if (gale_is_restored(tail->task))
		cut = tail->lost;
	const gale_time ever = { INT64_MIN };
	gale_report_gap(tail->task, GALE_GAP_UNSEEN, ever, cut ? gale_now() : ever);
}

static bool is_listed(gale_list files, const char *pattern)
{
	for (size_t i = 0; i < files.count; i++) {
		GALE_AUTO_FREE char *listed = absolute_pattern(files.items[i]);
		if (strcmp(listed, pattern) == 0)
			return true;
	}
	return false;
}

// After an edit of `files`, the checkpoint may have counted a file under another pattern.
static void adopt_positions(struct tail *tail)
{
	const gale_list files = tail->options->files;
	const char *pattern;
	for (size_t i = 0; files.count && (pattern = gale_feed_source(tail->feed, i)); i++) {
		if (is_listed(files, pattern))
			continue;
		struct tail_watch *watch;
		TAILQ_FOREACH(watch, &tail->watches, link)
			positions_adopt(watch, pattern);
	}
}

static bool start(gale_feed *feed, void *argument)
{
	(void)feed;
	struct tail *tail = argument;
	tail->opening = true;
	roster_update(tail->roster, add_watch, drop_watch);
	if (!tail->opening)
		return false;
	tail->opening = false;
	adopt_positions(tail);
	report_start(tail);
	return true;
}

static bool open_tail(gale_task *task)
{
	const struct tail_options *options = gale_options(task);
	struct tail *tail = gale_state(task);
	*tail = (struct tail){ .task = task,
			       .options = options,
			       .checkpoints = gale_takes_checkpoints(task),
			       .files = gale_gauge_new(task, "open_files"),
			       .bytes = gale_counter_new(task, "bytes"),
			       .too_long = gale_loss_new(task, "too_long", "line", "too long"),
			       .truncations = gale_counter_new(task, "truncations"),
			       .lost_bytes = gale_loss_new(task, "lost_bytes", "byte",
							   "truncated before they were read") };
	TAILQ_INIT(&tail->watches);
	gale_note(task, "state", "waiting for files");
	if (!positions_choose_folder(tail) || !(tail->roster = roster_open(task, options->files)))
		return false;
	gale_note(task, "positions", "%s", tail->folder);
	// Reading a failed chunk again is the first replay; the feed counts the rest.
	const gale_feed_settings settings = { follow, tail, options->reliable,
					      options->retries - 1 };
	return gale_feed_open_seekable(
		task, settings, NULL,
		(gale_feed_seeking){ start, save_for_checkpoint, positions_confirm });
}

static struct roster *move_watch(void *source, gale_task *heir)
{
	struct tail_watch *watch = source;
	TAILQ_REMOVE(&watch->tail->watches, watch, link);
	watch->tail = gale_state(heir);
	TAILQ_INSERT_TAIL(&watch->tail->watches, watch, link);
	return watch->tail->roster;
}

static gale_task *heir_of(gale_task *task, const gale_parcel *parcel, const char *origin)
{
	(void)task, (void)origin;
	return ((const struct tail_chunk *)parcel->owner)->file->watch->tail->task;
}

static bool migrate(gale_task *task)
{
	struct tail *tail = gale_state(task);
	const gale_list files = tail->options->files;
	roster_migrate(tail->roster, files, move_watch);
	for (struct tail_watch *dropped; (dropped = TAILQ_FIRST(&tail->watches));)
		move_watch(dropped, gale_dealt_heir(task, files, dropped->entry));
	return gale_feed_migrate(task, heir_of);
}

static void close_tail(gale_task *task)
{
	struct tail *tail = gale_state(task);
	gale_feed_close(tail->feed);
	roster_close(tail->roster);
	for (struct tail_watch *watch = TAILQ_FIRST(&tail->watches), *next; watch; watch = next) {
		next = TAILQ_NEXT(watch, link);
		free_watch(watch);
	}
	free(tail->folder);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct tail_options, files, LIST, "paths or globs, dealt to the tasks",
		    .reads = true),
	GALE_OPTION(
		struct tail_options, positions, TEXT,
		"the folder for saved positions; default ~/.local/state/gale/TOPOLOGY/COMPONENT"),
	GALE_OPTION(struct tail_options, start, CHOICE, "where to begin when no position is saved",
		    .choices = GALE_CHOICES("beginning", "end"), .fallback = "beginning"),
	GALE_OPTION(struct tail_options, follow, BOOL, "wait for more; if not, end with the files",
		    .fallback = "true"),
	GALE_OPTION(struct tail_options, reliable, BOOL, "save positions only up to what was acked",
		    .fallback = "true"),
	GALE_OPTION(struct tail_options, retries, INTEGER,
		    "replays before a line is given up; default no limit", .min = 1),
	GALE_OPTION(struct tail_options, max_line, SIZE, "a longer line is left out, and counted",
		    .fallback = "16MiB", .min = 1, .max = 64 << 20),
	ROSTER_OPTIONS,
};

static const gale_field fields[] = {
	GALE_FEED_FIELD(record, "text", "a line, without its end"),
	GALE_FEED_FIELD(origin, "file", "the path at which it was written",
			.role = GALE_ROLE_ORIGIN),
};

GALE_SPOUT(tail, .help = "follows log files through rotation, and remembers its place",
	   .traits = GALE_EXTERNAL | GALE_TOGETHER | GALE_PADDED,
	   .options = GALE_OPTIONS(struct tail_options, option_table),
	   .output = GALE_SCHEMA(gale_feed_row, fields), .state_size = sizeof(struct tail),
	   .shared_size = sizeof(struct tail_claims), .declare = declare, .setup = setup,
	   .open = open_tail, .close = close_tail, .migrate = migrate, GALE_FEED_CALLBACKS);
GALE_EXPORT(tail_spout)
