// SPDX-License-Identifier: BSD-3-Clause
// reliable-wordcount FILE: a word count in which each line is a tuple tree.
//
// The splitter fails some lines to show replay. It does so before it emits their words, so the
// counts come out exact; a line that failed later would be counted twice, which is what "at least
// once" allows.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <gale/gale.h>
#include <gale/lines.h>
#include <gale/table.h>

struct line_row {
	gale_text text;
};

struct word_row {
	gale_text word;
};

// A line's message id is its offset in the text, which is all that a replay needs.
struct loaded_text {
	char *text;
	size_t size, next;
};

static bool open_file(gale_task *task)
{
	struct loaded_text *reader = gale_state(task);
	const char *path = gale_argument(task);
	FILE *file = fopen(path, "re");
	if (!file)
		return gale_abort(task, "%s: %s", path, strerror(errno));
	for (size_t got = 1; got; reader->size += got) {
		reader->text = gale_resize(reader->text, 2 * reader->size + BUFSIZ, 1);
		got = fread(reader->text + reader->size, 1, reader->size + BUFSIZ, file);
	}
	const bool whole = !ferror(file) || gale_abort(task, "%s: %s", path, strerror(errno));
	fclose(file);
	reader->text[reader->size++] = '\n';
	reader->next = gale_bom_size(reader->text, reader->size);
	return whole;
}

static void close_file(gale_task *task)
{
	free(((struct loaded_text *)gale_state(task))->text);
}

// Returns where the next line starts.
static size_t send_line(gale_task *task, gale_out *out, size_t start)
{
	const struct loaded_text *reader = gale_state(task);
	gale_text rest = { reader->text + start, reader->size - start }, line = { 0 };
	gale_cut_line(&rest, &line);
	GALE_EMIT(out, gale_track(task, start), (struct line_row){ line });
	return rest.data - reader->text;
}

static gale_step next(gale_task *task)
{
	struct loaded_text *reader = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < GALE_BATCH_MAX && reader->next < reader->size; i++)
		reader->next = send_line(task, &out, reader->next);
	gale_out_end(&out);
	return reader->next < reader->size ? GALE_BUSY : GALE_DONE;
}

static void replay(gale_task *task, uint64_t start, gale_failure why)
{
	(void)why;
	gale_out out = gale_out_begin(task, 0);
	send_line(task, &out, start);
	gale_out_end(&out);
}

GALE_SPOUT(reader, .traits = GALE_TRACKED, .output = GALE_FIELDS(struct line_row, text),
	   .state_size = sizeof(struct loaded_text), .open = open_file, .close = close_file,
	   .next = next, .fail = replay);

static unsigned split(gale_task *task, const void *rows, unsigned count)
{
	const struct line_row *lines = rows;
	uint64_t *seen = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	unsigned i = 0;
	for (; i < count && !gale_out_blocked(&out); i++) {
		if (++*seen % 100 == 0) {
			gale_fail_row(task, i);
			continue;
		}
		const char *end = lines[i].text.data + lines[i].text.size;
		for (const char *word = lines[i].text.data, *gap; word < end; word = gap + 1) {
			for (gap = word; gap < end && !isspace((uint8_t)*gap);)
				gap++;
			if (gap > word) // anchored to its line
				GALE_EMIT(&out, i, (struct word_row){ { word, gap - word } });
		}
	}
	gale_out_end(&out);
	return i; // these rows are acked, and the rest are offered again
}

GALE_BOLT(split, .traits = GALE_PADDED, .input = GALE_FIELDS(struct line_row, text),
	  .output = GALE_FIELDS(struct word_row, word), .state_size = sizeof(uint64_t),
	  .execute = split);

static unsigned count_words(gale_task *task, const void *rows, unsigned count)
{
	gale_table **table = gale_state(task);
	*table = *table ?: gale_table_new(task, GALE_TEXT_KEY, sizeof(uint64_t));
	void *counts[GALE_BATCH_MAX];
	if (!gale_table_add(*table, rows, sizeof(struct word_row), count, counts))
		return gale_abort(task, "more words than fit in memory");
	for (unsigned i = 0; i < count; i++)
		++*(uint64_t *)counts[i];
	return count;
}

// Cleanup runs on the control thread, so it may block on stdout.
static void print_counts(gale_task *task)
{
	gale_table *table = *(gale_table **)gale_state(task);
	gale_table_cursor cursor = { 0 };
	for (const uint64_t *count; table && (count = gale_table_next(table, &cursor));) {
		const gale_text word = gale_table_text(table, count);
		printf("%" PRIu64 " %.*s\n", *count, (int)word.size, word.data);
	}
	gale_table_free(table);
}

GALE_BOLT(count, .input = GALE_FIELDS(struct word_row, word), .state_size = sizeof(gale_table *),
	  .execute = count_words, .cleanup = print_counts);

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: reliable-wordcount FILE\n", stderr);
		return 2;
	}
	gale_topology *topology = gale_topology_new("reliable-wordcount");
	gale_set_argument(gale_add(topology, "reader", &reader_spout), argv[1]);
	GALE_FROM(gale_add(topology, "split", &split_bolt), "reader");
	GALE_FROM(gale_add(topology, "count", &count_bolt), "split", .fields = "word");
	return gale_run(topology);
}
