// SPDX-License-Identifier: BSD-3-Clause
// `gale peek`: prints a sample of a running component's rows, as `print` would.
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/duration.h>
#include <gale/json.h>
#include <gale/task.h>
#include <gale/value.h>

#include "apps/cli/operate.h"
#include "control/observe/fields.h"
#include "dataplane/base/memory.h"
#include "dataplane/components/output/csv.h"
#include "dataplane/components/output/grid.h"

enum { DEFAULT_COUNT = 10, POLL_US = 50000 };

#define SILENCE_NOTED_AFTER (3 * GALE_SECOND)

struct peek {
	const cli_call *call;
	const char *format;
	bool terminal;
	json_t *first; // the first reply, which holds the names of the fields
	gale_field fields[GALE_MAX_FIELDS];
	gale_schema schema;
	struct grid grid;
	int64_t printed;
	bool noted_silence, noted_skips, noted_cut;
};

static void note_once(bool *noted, const char *text)
{
	if (!*noted)
		fprintf(stderr, "gale peek: %s\n", text);
	*noted = true;
}

static bool read_fields(struct peek *peek)
{
	const json_t *fields = member(peek->first, "fields");
	gale_schema *schema = &peek->schema;
	*schema = (gale_schema){ peek->fields };
	for (size_t i = 0; i < MIN(json_array_size(fields), GALE_MAX_FIELDS); i++) {
		const json_t *given = json_array_get(fields, i);
		gale_field *field = &peek->fields[schema->count++];
		*field = (gale_field){ text_at(given, "name"), .offset = schema->size,
				       .role = (gale_role)integer_at(given, "role"),
				       .meaning = (gale_meaning)integer_at(given, "meaning") };
		if (!gale_kind_named(text_at(given, "kind"), &field->kind))
			return false;
		schema->size += round_up(gale_kind_size(field->kind), sizeof(uint64_t));
	}
	return true;
}

// Returns NULL if there are fewer bytes left.
static const uint8_t *take_bytes(gale_bytes *left, size_t size)
{
	if (size > left->size)
		return NULL;
	*left = (gale_bytes){ left->data + size, left->size - size };
	return left->data - size;
}

// The row's views point into `hex`.
static bool read_row(const gale_schema *schema, json_t *hex, char *row)
{
	gale_bytes left;
	if (!gale_value_from_json(hex, GALE_BYTES, &left))
		return false;
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++) {
		const bool is_view = gale_kind_is_view(field->kind);
		uint32_t size = is_view ? sizeof(size) : gale_kind_size(field->kind);
		const uint8_t *bytes = take_bytes(&left, size);
		if (bytes)
			memcpy(is_view ? (void *)&size : row + field->offset, bytes, size);
		if (bytes && is_view) {
			bytes = take_bytes(&left, size);
			*(gale_bytes *)(row + field->offset) = (gale_bytes){ bytes, size };
		}
		if (!bytes)
			return false;
	}
	return true;
}

static void format_rows(struct peek *peek, gale_buffer *out, void *const *rows, size_t count)
{
	if (strcmp(peek->format, "table") == 0) {
		grid_draw(&peek->grid, out, rows, count, NULL, peek->printed == 0);
	} else if (strcmp(peek->format, "csv") == 0) {
		if (peek->printed == 0)
			csv_add_line(out, &peek->schema, peek->terminal, NULL);
		for (size_t i = 0; i < count; i++)
			csv_add_line(out, &peek->schema, peek->terminal, rows[i]);
	} else {
		GALE_AUTO_FREE gale_json_writer *writer = gale_json_writer_new(&peek->schema);
		gale_json_write(writer, out, rows[0], count);
	}
}

// Returns false if the reply makes no sense.
static bool print_rows(struct peek *peek, const json_t *reply, size_t most)
{
	const size_t count = MIN(json_array_size(member(reply, "rows")), most);
	if (count == 0)
		return true;
	GALE_AUTO_FREE char *bytes = gale_alloc(count * peek->schema.size + GALE_VIEW_PADDING, 1);
	GALE_AUTO_FREE void **rows = gale_alloc(count, sizeof(*rows));
	for (size_t i = 0; i < count; i++) {
		rows[i] = bytes + i * peek->schema.size;
		if (!read_row(&peek->schema, json_array_get(member(reply, "rows"), i), rows[i]))
			return false;
	}
	GALE_AUTO_BUFFER gale_buffer out = { 0 };
	format_rows(peek, &out, rows, count);
	fwrite(out.data, 1, out.size, stdout);
	fflush(stdout);
	if (json_is_true(member(reply, "skips")) && peek->printed > 0)
		note_once(&peek->noted_skips, "rows come faster than they are sampled, so some are "
					      "left out");
	if (json_is_true(member(reply, "cut")))
		note_once(&peek->noted_cut, "values are cut after 64 KiB");
	peek->printed += (int64_t)count;
	return true;
}

static void note_what_is_shown(const struct peek *peek)
{
	const char *asked = peek->call->arguments.items[1];
	if (!text_is(peek->first, "component", asked))
		fprintf(stderr, "gale peek: %s emits no rows; these are what it gets from %s\n",
			asked, text_at(peek->first, "component"));
	GALE_AUTO_BUFFER gale_buffer names = { 0 };
	size_t i;
	json_t *name;
	json_array_foreach(member(peek->first, "unused"), i, name) {
		gale_buffer_add_string(&names, i ? ", " : "");
		gale_format_printable(&names, json_string_value(name), json_string_length(name));
	}
	if (names.size)
		fprintf(stderr, "gale peek: not carried, because nothing reads them: %s\n",
			gale_buffer_string(&names));
}

// Asks until it has printed `count` rows, or until the gale_clock reaches `deadline`.
static int follow(struct peek *peek, struct client *client, json_t *request, int64_t count,
		  int64_t deadline)
{
	const int64_t began = gale_clock();
	json_object_set(request, "after", member(peek->first, "after"));
	while (peek->printed < count && gale_clock() < deadline && !ferror(stdout)) {
		usleep(POLL_US);
		json_object_set_new(request, "count", json_integer(count - peek->printed));
		json_auto_t *reply = client->call(client, request);
		if (reply_error(reply))
			return cli_fail(peek->call, "after %" PRId64 " row%s: %s", peek->printed,
					peek->printed == 1 ? "" : "s", reply_error(reply));
		if (!json_equal(member(reply, "fields"), member(peek->first, "fields")) ||
		    !print_rows(peek, reply, count - peek->printed))
			return cli_fail(peek->call, "another topology has taken that name");
		json_object_update(member(request, "after"), member(reply, "after"));
		if (peek->printed == 0 && gale_clock() - began > SILENCE_NOTED_AFTER)
			note_once(&peek->noted_silence,
				  "no row so far; a component with windows emits when one closes");
	}
	return CLI_OK;
}

static int run(const cli_call *call)
{
	int64_t count = cli_flag(call, "duration") ? 0 : DEFAULT_COUNT, duration = 0;
	if (!cli_integer(call, "count", 0, INT64_MAX, &count) ||
	    !cli_duration(call, "duration", &duration))
		return CLI_USAGE;
	struct client *client;
	int status = operate_connect(call, &client);
	if (status != CLI_OK)
		return status;

	json_auto_t *request = json_pack("{ss so so so}", "verb", "peek", "name",
					 lenient_string(call->arguments.items[0]), "component",
					 lenient_string(call->arguments.items[1]), "stream",
					 lenient_string(cli_value(call, "stream") ?: ""));
	json_auto_t *first = client->call(client, request);
	const bool terminal = isatty(STDOUT_FILENO);
	struct peek peek = { call,
			     cli_value(call, "format")
				     ?: terminal ? "table"
						 : "json",
			     terminal, first, .grid = { &peek.schema, .human = terminal } };
	status = operate_check(call, first);
	if (status == CLI_OK && !read_fields(&peek))
		status = cli_fail(call, "the topology runs another version of Gale");
	if (status == CLI_OK) {
		note_what_is_shown(&peek);
		status = follow(&peek, client, request, count ?: INT64_MAX,
				duration ? gale_after(gale_clock(), duration) : INT64_MAX);
	}
	gale_buffer_free(&peek.grid.cell);
	client_close(client);
	return status;
}

static const cli_option options[] = {
	{ "count", "N", "stop after this many rows, or never with 0; 10 unless --duration is given",
	  .letter = 'n' },
	{ "duration", "DURATION", "stop after this long" },
	{ "stream", "STREAM", "the stream to sample; the first that is read, unless given" },
	{ "format", NULL, "a table on a terminal, else JSON lines, unless given",
	  .choices = GALE_CHOICES("table", "json", "csv") },
	{ 0 },
};

CLI_VERB(peek, .section = CLI_OPERATE, .summary = "print a sample of a running component's rows",
	 .arguments = "NAME COMPONENT", .min_arguments = 2, .max_arguments = 2,
	 .description = "Prints the next rows that the component emits, or that a sink receives. "
			"The topology never waits for it, so a fast stream is only sampled. "
			"Fields that no later component reads are not computed, and are left out.",
	 .options = CLI_OPTIONS(options, operate_options),
	 .examples = CLI_EXAMPLES({ "peek talkers wire", "ten packets, as the topology sees them" },
				  { "peek talkers totals -n 0 | jq .bytes", "follow one field" }),
	 .run = run);
