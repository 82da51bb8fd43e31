// SPDX-License-Identifier: BSD-3-Clause
// The tail spout: its watches, and the loop that scans, reads and saves them.
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "tail.h"

// Polling works on every file system. Scans and saves are spaced to take a small share of the time.
#define SCAN_PERIOD (20 * GALE_MILLISECOND)
#define SAVE_PERIOD (200 * GALE_MILLISECOND)
#define LONGEST_PERIOD (500 * GALE_MILLISECOND)

enum { CHORE_SHARE = 20 };

static int64_t next_time(int64_t start, int64_t period)
{
	int64_t now = gale_clock();
	return now + MIN(MAX(period, CHORE_SHARE * (now - start)), LONGEST_PERIOD);
}

static void report(struct tail *tail, void (*how)(gale_task *, const char *, ...), char *message)
{
	if (message)
		how(tail->task, "%s", message);
	free(message);
}

static void free_watch(struct watch *watch)
{
	while (!TAILQ_EMPTY(&watch->files))
		file_drop(TAILQ_FIRST(&watch->files));
	TAILQ_REMOVE(&watch->tail->watches, watch, link);
	if (watch->lock >= 0)
		close(watch->lock);
	free(watch->entry);
	free(watch->pattern);
	free(watch->store);
	free(watch);
}

// Positions are kept under the pattern, so it must mean the same from any working folder.
static char *absolute_pattern(const char *entry)
{
	gale_buffer pattern = { 0 };
	char *folder = entry[0] == '/' ? NULL : getcwd(NULL, 0);
	for (const char *letter = folder; letter && *letter; letter++)
		gale_buffer_printf(&pattern, "%s%c", strchr("*?[\\", *letter) ? "\\" : "", *letter);
	if (entry[0] != '/' && pattern.size != 1)
		gale_buffer_add_char(&pattern, '/');
	gale_buffer_add_string(&pattern, entry);
	free(folder);
	return gale_buffer_string(&pattern);
}

static char *add_watch(struct tail *tail, const char *entry)
{
	struct watch *watch = gale_alloc(1, sizeof *watch);
	*watch = (struct watch){ .tail = tail,
				 .entry = gale_strdup(entry),
				 .pattern = absolute_pattern(entry) };
	TAILQ_INIT(&watch->files);
	TAILQ_INSERT_TAIL(&tail->watches, watch, link);
	char *fault = positions_load(watch);
	if (fault)
		free_watch(watch);
	return fault;
}

// Returns the last fault. A dropped watch stays until its lines have settled.
static char *follow_roster(struct tail *tail)
{
	const struct entries *entries = roster_news(tail->roster);
	if (!entries)
		return NULL;
	bool *known = gale_alloc(entries->count + 1, sizeof *known);
	struct watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link) {
		ptrdiff_t index = entries_find(entries, watch->entry);
		watch->dropped = index < 0;
		if (!watch->dropped)
			known[index] = true;
	}
	char *last = NULL;
	for (size_t i = 0; i < entries->count; i++) {
		char *fault = known[i] ? NULL : add_watch(tail, entries->items[i]);
		if (fault) {
			report(tail, gale_warn, last);
			last = fault;
		}
	}
	free(known);
	return last;
}

static bool is_settled(const struct watch *watch)
{
	const struct log_file *file;
	TAILQ_FOREACH(file, &watch->files, link)
		if (!TAILQ_EMPTY(&file->chunks))
			return false;
	return true;
}

static void scan(struct tail *tail)
{
	int64_t start = gale_clock();
	report(tail, gale_warn, follow_roster(tail));
	uint64_t open_files = 0;
	for (struct watch *watch = TAILQ_FIRST(&tail->watches), *next; watch; watch = next) {
		next = TAILQ_NEXT(watch, link);
		bool leaving = watch->dropped && is_settled(watch);
		// The first look decides what is passed over, which a restart must not decide
		// again.
		bool urgent = watch->dropped ? leaving && !watch->fresh : watch->fresh;
		if (!watch->dropped)
			watch_scan(watch);
		if (urgent)
			report(tail, gale_warn, positions_save(watch));
		if (leaving) {
			free_watch(watch);
			continue;
		}
		const struct log_file *file;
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
	struct watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link)
		if (watch->dirty)
			report(tail, complain, positions_save(watch));
	tail->save_at = next_time(start, SAVE_PERIOD);
	tail->recent_bytes /= 2;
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
	struct watch *watch;
	TAILQ_FOREACH(watch, &tail->watches, link) {
		bool busy = false;
		gale_parcel *parcel = watch->dropped ? NULL : watch_read(watch, &busy);
		if (parcel)
			gale_feed_put(feed, parcel);
		if (busy) {
			TAILQ_REMOVE(&tail->watches, watch, link);
			TAILQ_INSERT_TAIL(&tail->watches, watch, link);
			return true;
		}
	}
	return false;
}

static void follow(gale_feed *feed, void *argument)
{
	struct tail *tail = argument;
	// By then every task has claimed the files of its saved positions.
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
	save(tail, gale_fault);
}

static bool declare(gale_node *node, void *declared)
{
	struct tail_options *options = declared;
	if (!options->follow && roster_is_coordinated(&options->roster))
		return gale_refuse(node, "follow", "with a coordinator, files must be followed");
	for (size_t i = 0; i < options->files.count; i++)
		for (size_t j = 0; j < i; j++)
			if (strcmp(options->files.items[i], options->files.items[j]) == 0)
				return gale_refuse(node, "files", "%s is named twice",
						   options->files.items[i]);
	if (!gale_option_given(node, "retries"))
		options->retries = -1;
	gale_declare_traits(node, (options->follow ? GALE_LIVE : 0) |
					  (options->reliable ? GALE_TRACKED : 0));
	return roster_declare(node, &options->roster, "files", options->files);
}

static bool setup(gale_task *task)
{
	struct claims *claims = gale_shared(task);
	pthread_mutex_init(&claims->lock, NULL);
	return true;
}

static bool open_tail(gale_task *task)
{
	const struct tail_options *options = gale_options(task);
	struct tail *tail = gale_state(task);
	*tail = (struct tail){ .task = task,
			       .options = options,
			       .files = gale_gauge_new(task, "open_files"),
			       .bytes = gale_counter_new(task, "bytes"),
			       .too_long = gale_counter_new(task, "too_long"),
			       .truncations = gale_counter_new(task, "truncations"),
			       .lost_bytes = gale_counter_new(task, "lost_bytes") };
	TAILQ_INIT(&tail->watches);
	gale_note(task, "state", "waiting for files");
	if (!(tail->roster = roster_open(task, options->files)))
		return false;
	char *fault = positions_folder(tail);
	if (fault || (fault = follow_roster(tail))) {
		gale_abort(task, "%s", fault);
		free(fault);
		return false;
	}
	gale_note(task, "positions", "%s", tail->folder);
	// Reading a failed chunk again is the first replay; the feed counts the rest.
	tail->feed = gale_feed_open(task, (gale_feed_settings){ .run = follow,
								.argument = tail,
								.reliable = options->reliable,
								.retries = options->retries - 1 });
	return tail->feed;
}

static void close_tail(gale_task *task)
{
	struct tail *tail = gale_state(task);
	gale_feed_close(tail->feed);
	roster_close(tail->roster);
	for (struct watch *watch = TAILQ_FIRST(&tail->watches), *next; watch; watch = next) {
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
	GALE_FEED_FIELD(origin, "file", "the path at which it was written"),
};

GALE_SPOUT(tail, .help = "follows log files through rotation, and remembers its place",
	   .traits = GALE_EXTERNAL | GALE_TOGETHER | GALE_PADDED,
	   .options = GALE_OPTIONS(struct tail_options, option_table),
	   .output = GALE_SCHEMA(gale_feed_row, fields), .state_size = sizeof(struct tail),
	   .shared_size = sizeof(struct claims), .declare = declare, .setup = setup,
	   .open = open_tail, .close = close_tail, GALE_FEED_CALLBACKS);
GALE_EXPORT(tail_spout)
