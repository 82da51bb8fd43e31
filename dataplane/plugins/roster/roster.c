// SPDX-License-Identifier: BSD-3-Clause
// Rosters, and the coordinators behind them.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/deal.h>
#include <gale/file.h>
#include <gale/lines.h>

#include "roster.h"

#define LOOK_PERIOD (150 * GALE_MILLISECOND)

enum { FILE_MAX = 16 << 20 };

struct roster {
	gale_task *task;
	const struct roster_options *options;
	gale_io *io;
	struct redis redis;
	gale_buffer standing, previous; // the coordinator's text: in force, and at the last look
	struct entries *news; // exchanged atomically
	struct entries *current;
};

static void free_entries(struct entries *entries)
{
	if (!entries)
		return;
	for (size_t i = 0; i < entries->count; i++)
		free(entries->items[i]);
	free(entries->items);
	free(entries);
}

static int compare_entries(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

ptrdiff_t entries_find(const struct entries *entries, const char *entry)
{
	char **found = entries->count ? bsearch(&entry, entries->items, entries->count,
						sizeof entry, compare_entries)
				      : NULL;
	return found ? found - entries->items : -1;
}

static void publish(struct roster *roster, struct entries *entries)
{
	if (entries->count)
		qsort(entries->items, entries->count, sizeof *entries->items, compare_entries);
	size_t kept = 0;
	for (size_t i = 0; i < entries->count; i++) {
		if (kept && strcmp(entries->items[kept - 1], entries->items[i]) == 0)
			free(entries->items[i]);
		else
			entries->items[kept++] = entries->items[i];
	}
	entries->count = kept;
	free_entries(__atomic_exchange_n(&roster->news, entries, __ATOMIC_ACQ_REL));
}

const struct entries *roster_news(struct roster *roster)
{
	struct entries *news = __atomic_exchange_n(&roster->news, NULL, __ATOMIC_ACQ_REL);
	if (news) {
		free_entries(roster->current);
		roster->current = news;
	}
	return news;
}

static bool is_blank(char letter)
{
	return letter == ' ' || letter == '\t';
}

static void enact(struct roster *roster, const gale_buffer *text)
{
	roster->standing.size = 0;
	gale_buffer_add(&roster->standing, text->data, text->size);
	struct entries *entries = gale_alloc(1, sizeof *entries);
	size_t mark = gale_bom_size(text->data, text->size);
	for (gale_text rest = { text->data + mark, text->size - mark }, line;
	     gale_cut_line(&rest, &line);) {
		while (line.size && is_blank(line.data[line.size - 1]))
			line.size--;
		while (line.size && is_blank(line.data[0]))
			line = (gale_text){ line.data + 1, line.size - 1 };
		char *entry = gale_sprintf("%.*s", (int)line.size, line.data);
		if (entry[0] && entry[0] != '#' &&
		    (roster->options->undealt || gale_dealt_by_name(roster->task, entry)))
			GALE_APPEND(entries->items, entries->count, entry);
		else
			free(entry);
	}
	publish(roster, entries);
}

// Returns NULL, or why it cannot be used.
static const char *read_file(const char *path, gale_buffer *text)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return strerror(errno);
	int error = gale_read_all(fd, FILE_MAX, text);
	const char *why = error == EFBIG ? "it is larger than 16 MiB"
			  : error        ? strerror(error)
					 : NULL;
	close(fd);
	if (!why && memchr(text->data, '\0', text->size))
		why = "it has NUL bytes, as UTF-16 does; save it as UTF-8";
	gale_buffer_add_char(text, '\n');
	return why;
}

static bool same_text(const gale_buffer *left, const gale_buffer *right)
{
	return left->size == right->size &&
	       (!left->size || memcmp(left->data, right->data, left->size) == 0);
}

// A change counts once it has been seen twice: a file that is rewritten in place is briefly empty.
static void look_at_file(struct roster *roster, gale_buffer *text)
{
	const char *path = roster->options->coordinator_file, *why = read_file(path, text);
	if (why) {
		gale_warn(roster->task, "cannot read %s: %s; the last list stands", path, why);
		return;
	}
	if (same_text(text, &roster->previous) && !same_text(text, &roster->standing))
		enact(roster, text);
	gale_buffer older = roster->previous;
	roster->previous = *text;
	*text = older;
}

static void look_at_set(struct roster *roster, gale_buffer *text)
{
	if (!redis_connect(&roster->redis))
		return;
	redis_send(&roster->redis, "SMEMBERS %s", roster->options->coordinator_set);
	redisReply *members = redis_receive(&roster->redis);
	if (!members)
		return;
	redis_succeeded(&roster->redis);
	gale_buffer_add_char(text, '\n');
	for (size_t i = 0; i < members->elements; i++)
		gale_buffer_printf(text, "%s\n", redis_element(members, i).data);
	freeReplyObject(members);
	if (!same_text(text, &roster->standing))
		enact(roster, text);
}

static void watch(gale_io *io, void *argument)
{
	struct roster *roster = argument;
	gale_buffer text = { 0 };
	roster->redis.io = io;
	do {
		text.size = 0;
		(roster->options->coordinator_file ? look_at_file : look_at_set)(roster, &text);
	} while (gale_io_wait(io, -1, 0, LOOK_PERIOD) >= 0);
	gale_buffer_free(&text);
	redis_free(&roster->redis);
}

bool roster_declare(gale_node *node, struct roster_options *options, const char *option,
		    gale_list fixed)
{
	if ((fixed.count != 0) + !!options->coordinator_file + !!options->coordinator_set != 1)
		return gale_refuse(node, fixed.count ? option : NULL,
				   "give one of %s, coordinator_file and coordinator_set", option);
	if (!redis_declare(node, &options->server, true))
		return false;
	return fixed.count && !options->undealt ? gale_declare_deal(node, option, fixed)
						: gale_declare_parallelism(node, 1);
}

static bool deal(struct roster *roster, gale_list fixed)
{
	gale_list hand = { 0 };
	if (!roster->options->undealt && !gale_deal(roster->task, fixed, &hand))
		return false;
	gale_list mine = hand.count ? hand : fixed;
	struct entries *entries = gale_alloc(1, sizeof *entries);
	for (size_t i = 0; i < mine.count; i++)
		GALE_APPEND(entries->items, entries->count, gale_strdup(mine.items[i]));
	gale_hand_free(&hand);
	publish(roster, entries);
	return true;
}

static bool start_watching(struct roster *roster)
{
	const char *path = roster->options->coordinator_file;
	if (path) {
		const char *why = read_file(path, &roster->previous);
		if (why)
			return gale_abort(roster->task, "cannot read %s: %s", path, why);
		enact(roster, &roster->previous);
	} else {
		redis_init(&roster->redis, roster->task, "coordinator");
	}
	roster->io = gale_io_start(roster->task, 2, watch, roster);
	return roster->io;
}

struct roster *roster_open(gale_task *task, gale_list fixed)
{
	struct roster *roster = gale_alloc(1, sizeof *roster);
	roster->task = task;
	roster->options = gale_options(task);
	if (roster_is_coordinated(roster->options) ? start_watching(roster) : deal(roster, fixed))
		return roster;
	roster_close(roster);
	return NULL;
}

void roster_close(struct roster *roster)
{
	if (!roster)
		return;
	gale_io_stop(roster->io, NULL);
	free_entries(roster->news);
	free_entries(roster->current);
	gale_buffer_free(&roster->standing);
	gale_buffer_free(&roster->previous);
	free(roster);
}
