// SPDX-License-Identifier: BSD-3-Clause
// Deals a fixed list to a task, or polls a coordinator for its list.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/deal.h>
#include <gale/file.h>
#include <gale/lines.h>
#include <gale/plugin.h>

#include "roster.h"

#define POLL_PERIOD (150 * GALE_MILLISECOND)

enum { FILE_MAX = 16 << 20 };

struct roster_entry {
	char *text;
	void *source;
};

struct roster_list {
	struct roster_entry *entries; // in strcmp order, once published
	size_t count;
};

struct roster {
	gale_task *task;
	const struct roster_options *options;
	gale_io *io;
	struct redis redis;
	gale_buffer in_force, previous; // the coordinator's text as published, and at the last poll
	struct roster_list *published; // publish and roster_update exchange it atomically
	struct roster_list *current;
};

static void free_list(struct roster_list *list)
{
	if (!list)
		return;
	for (size_t i = 0; i < list->count; i++)
		free(list->entries[i].text);
	free(list->entries);
	free(list);
}

static int compare_entries(const void *left, const void *right)
{
	return strcmp(((const struct roster_entry *)left)->text,
		      ((const struct roster_entry *)right)->text);
}

static void publish(struct roster *roster, struct roster_list *list)
{
	if (list->count)
		qsort(list->entries, list->count, sizeof *list->entries, compare_entries);
	free_list(__atomic_exchange_n(&roster->published, list, __ATOMIC_ACQ_REL));
}

// Both lists are sorted, so one pass moves each surviving source from the old to the new.
void roster_update(struct roster *roster, void *(*add)(void *state, const char *entry),
		   void (*remove)(void *source))
{
	struct roster_list *list = __atomic_exchange_n(&roster->published, NULL, __ATOMIC_ACQ_REL);
	struct roster_list *old = roster->current;
	if (!list)
		return;
	for (size_t i = 0, at = 0; i < list->count; i++) {
		struct roster_entry *entry = &list->entries[i];
		if (i && compare_entries(entry - 1, entry) == 0)
			continue;
		while (at < old->count && compare_entries(&old->entries[at], entry) < 0)
			at++;
		if (at < old->count && compare_entries(&old->entries[at], entry) == 0) {
			entry->source = old->entries[at].source;
			old->entries[at].source = NULL;
		}
		entry->source = entry->source ?: add(gale_state(roster->task), entry->text);
	}
	for (size_t i = 0; i < old->count; i++)
		if (old->entries[i].source)
			remove(old->entries[i].source);
	free_list(old);
	roster->current = list;
}

static bool is_blank(char letter)
{
	return letter == ' ' || letter == '\t';
}

static void publish_text(struct roster *roster, const gale_buffer *text)
{
	roster->in_force.size = 0;
	gale_buffer_add(&roster->in_force, text->data, text->size);
	struct roster_list *list = gale_alloc(1, sizeof *list);
	size_t mark = gale_bom_size(text->data, text->size);
	for (gale_text rest = { text->data + mark, text->size - mark }, line;
	     gale_cut_line(&rest, &line);) {
		while (line.size && is_blank(line.data[line.size - 1]))
			line.size--;
		while (line.size && is_blank(line.data[0]))
			line = (gale_text){ line.data + 1, line.size - 1 };
		char *entry = gale_sprintf("%.*s", (int)line.size, line.data);
		if (entry[0] && entry[0] != '#' &&
		    (roster->options->all_tasks || gale_dealt_by_name(roster->task, entry)))
			GALE_APPEND(list->entries, list->count, (struct roster_entry){ entry });
		else
			free(entry);
	}
	publish(roster, list);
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

// Returns whether `text` can be trusted. A file that is rewritten in place is briefly empty, so its
// text must be the same at two polls in a row.
static bool poll_file(struct roster *roster, gale_buffer *text)
{
	const char *path = roster->options->coordinator_file, *why = read_file(path, text);
	if (why) {
		gale_warn(roster->task, "cannot read %s: %s; the last list stands", path, why);
		return false;
	}
	if (same_text(text, &roster->previous))
		return true;
	roster->previous.size = 0;
	gale_buffer_add(&roster->previous, text->data, text->size);
	return false;
}

static void poll_coordinator(gale_io *io, void *argument)
{
	struct roster *roster = argument;
	const struct roster_set_reader *set = roster->options->set_reader;
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	roster->redis.io = io;
	do {
		text.size = 0;
		const bool good =
			set ? set->read(&roster->redis, roster->options->coordinator_set, &text)
			    : poll_file(roster, &text);
		if (good && !same_text(&text, &roster->in_force))
			publish_text(roster, &text);
	} while (gale_io_wait(io, -1, 0, POLL_PERIOD) >= 0);
	if (set)
		set->free(&roster->redis);
}

bool roster_declare(gale_node *node, struct roster_options *options, const char *option,
		    gale_list fixed)
{
	if ((fixed.count != 0) + !!options->coordinator_file + !!options->coordinator_set != 1)
		return gale_refuse(node, fixed.count ? option : NULL,
				   "give one of %s, coordinator_file and coordinator_set", option);
	// The message has no entry's text, which may hold a password.
	for (size_t i = 0; i < fixed.count; i++)
		for (size_t j = 0; j < i; j++)
			if (strcmp(fixed.items[i], fixed.items[j]) == 0)
				return gale_refuse(node, option,
						   "entry %zu is named twice: it is also entry %zu",
						   i + 1, j + 1);
	if (options->coordinator_set) {
		options->set_reader = gale_plugin_symbol("redis", "gale_redis_set_reader");
		if (!options->set_reader)
			return gale_refuse(node, "coordinator_set",
					   "it needs the plugin gale-redis.so");
		if (!options->set_reader->declare(node, &options->server, true))
			return false;
	}
	return fixed.count && !options->all_tasks ? gale_declare_deal(node, option, fixed)
						  : gale_declare_parallelism(node, 1);
}

static bool publish_fixed(struct roster *roster, gale_list fixed)
{
	gale_list share = { 0 };
	if (!roster->options->all_tasks && !gale_deal(roster->task, fixed, &share))
		return false;
	const gale_list mine = share.count ? share : fixed;
	struct roster_list *list = gale_alloc(1, sizeof *list);
	for (size_t i = 0; i < mine.count; i++)
		GALE_APPEND(list->entries, list->count,
			    (struct roster_entry){ gale_strdup(mine.items[i]) });
	gale_hand_free(&share);
	publish(roster, list);
	return true;
}

static bool start_polling(struct roster *roster)
{
	const char *path = roster->options->coordinator_file;
	if (path) {
		const char *why = read_file(path, &roster->previous);
		if (why)
			return gale_abort(roster->task, "cannot read %s: %s", path, why);
		publish_text(roster, &roster->previous);
	} else {
		roster->options->set_reader->init(&roster->redis, roster->task, "coordinator");
	}
	roster->io = gale_io_start(roster->task, 2, poll_coordinator, roster);
	return roster->io;
}

struct roster *roster_open(gale_task *task, gale_list fixed)
{
	struct roster *roster = gale_alloc(1, sizeof *roster);
	roster->task = task;
	roster->options = gale_options(task);
	roster->current = gale_alloc(1, sizeof *roster->current);
	if (fixed.count ? publish_fixed(roster, fixed) : start_polling(roster))
		return roster;
	roster_close(roster);
	return NULL;
}

void roster_close(struct roster *roster)
{
	if (!roster)
		return;
	gale_io_stop(roster->io, NULL);
	free_list(roster->published);
	free_list(roster->current);
	gale_buffer_free(&roster->in_force);
	gale_buffer_free(&roster->previous);
	free(roster);
}

void roster_migrate(struct roster *roster, gale_list fixed,
		    struct roster *(*move)(void *source, gale_task *heir))
{
	gale_io_stop(roster->io, NULL);
	free_list(roster->published);
	roster->io = NULL;
	roster->published = NULL;
	for (size_t i = 0; i < roster->current->count; i++) {
		struct roster_entry *entry = &roster->current->entries[i];
		if (!entry->source)
			continue;
		struct roster_list *list =
			move(entry->source, gale_dealt_heir(roster->task, fixed, entry->text))
				->current;
		GALE_APPEND(list->entries, list->count, *entry);
		qsort(list->entries, list->count, sizeof *list->entries, compare_entries);
		*entry = (struct roster_entry){ 0 };
	}
}
