// SPDX-License-Identifier: BSD-3-Clause
// lookup: adds the columns of a CSV file's matching row. A reload builds a new table on an I/O
// thread, swaps one pointer, and frees the old table once no lcore can still be reading it.
#include <stdlib.h>

#include <gale/value.h>

#include "lookup_table.h"
#include "rows.h"

enum { MISS_KEEP, MISS_DROP };

struct lookup_options {
	const char *file, *key, *column, *found;
	gale_list add, types, defaults;
	int miss;

	struct lookup_format format;
	struct lookup_table **current; // read by every task; replaced only by the reloading thread
};

struct lookup_task {
	struct lookup_copy {
		uint32_t from, to, size;
	} copies[GALE_MAX_FIELDS];
	size_t copy_count, row_size;
	uint32_t key_offset;
	const gale_field *found;
	gale_counter *hits, *misses, *rows, *reloads, *failed_reloads;
	gale_io *reloader; // one task in each worker has it
};

struct lookup_shared {
	bool has_reloader;
};

static const char *entry_for(gale_list map, const char *key)
{
	size_t i = index_of(map.keys, map.count, key);
	return i < map.count ? map.items[i] : NULL;
}

// Without the option `add`, every column that has a name is added, except the key's.
static bool add_all(gale_node *node, struct lookup_options *options, struct csv_reader *csv)
{
	size_t key;
	if (!lookup_table_key_column(csv, &options->format, &key))
		return gale_refuse(node, "file", "%s", csv->error);
	const char **names = gale_node_alloc(node, csv->name_count, sizeof(*names));
	options->add = (gale_list){ names, names };
	for (size_t i = 0; i < csv->name_count; i++) {
		if (i == key || csv->names[i][0] == '\0')
			continue;
		if (gale_schema_find(gale_offered(node, 0), csv->names[i]) != NULL)
			return gale_refuse(
				node, "file",
				"its column \"%s\" would hide the input's field; say what "
				"to take, as in add: {new_name: %s}",
				csv->names[i], csv->names[i]);
		names[options->add.count++] = gale_node_sprintf(node, "%s", csv->names[i]);
	}
	return true;
}

static bool check_entries(gale_node *node, const char *option, gale_list map, gale_list add)
{
	for (size_t i = 0; i < map.count; i++) {
		if (entry_for(add, map.keys[i]) != NULL)
			continue;
		gale_speller speller = { .typed = map.keys[i] };
		for (size_t j = 0; j < add.count; j++)
			gale_speller_offer(&speller, add.keys[j]);
		return gale_refuse(node, gale_node_sprintf(node, "%s.%s", option, map.keys[i]),
				   "no field \"%s\" is added from the file%s", map.keys[i],
				   gale_speller_advice(&speller));
	}
	return true;
}

static bool declare_column(gale_node *node, const struct lookup_options *options, const char *field,
			   struct lookup_column *column, char *defaults)
{
	const char *type = entry_for(options->types, field);
	column->kind = GALE_TEXT;
	if (type != NULL && !gale_kind_named(type, &column->kind))
		return gale_refuse(node, gale_node_sprintf(node, "types.%s", field),
				   "expected text, ip, mac, time, bool, double, u8, u16, u32, u64, "
				   "i32 or i64, found \"%s\"",
				   type);
	const char *given = entry_for(options->defaults, field);
	column->has_default = given != NULL;
	if (given == NULL && !gale_kind_is_view(column->kind))
		return true;
	size_t size = given ? strlen(given) : 0;
	char *padded = gale_node_alloc(node, size + GALE_VIEW_PADDING, 1);
	memcpy(padded, given ? given : "", size);
	return gale_parse_value(column->kind, padded, size, defaults + column->offset) ||
	       gale_refuse(node, gale_node_sprintf(node, "defaults.%s", field),
			   "expected %s, found \"%s\"", gale_kind_expects(column->kind), padded);
}

static bool declare_columns(gale_node *node, struct lookup_options *options)
{
	enum { WIDEST = 16, ALIGNMENT = 8 };
	gale_list add = options->add;
	struct lookup_format *format = &options->format;
	struct lookup_column *columns = gale_node_alloc(node, add.count + 1, sizeof(*columns));
	char *defaults = gale_node_alloc(node, add.count + 1, WIDEST);
	format->columns = columns;
	format->defaults = defaults;
	for (size_t i = 0; i < add.count; i++) {
		columns[i].name = add.items[i];
		columns[i].offset = (uint32_t)format->record_size;
		if (!declare_column(node, options, add.keys[i], &columns[i], defaults) ||
		    !gale_declare_field(node, 0, (gale_field){ add.keys[i], columns[i].kind }))
			return false;
		format->record_size +=
			(gale_kind_size(columns[i].kind) + ALIGNMENT - 1) & -ALIGNMENT;
		format->column_count++;
	}
	return check_entries(node, "types", options->types, add) &&
	       check_entries(node, "defaults", options->defaults, add) &&
	       (!options->found ||
		gale_declare_field(node, 0, (gale_field){ options->found, GALE_BOOL }));
}

static struct csv_reader *open_file(const struct lookup_options *options)
{
	const char *wanted[GALE_MAX_FIELDS + 1] = { options->column };
	size_t count = options->column != NULL;
	for (size_t i = 0; i < options->add.count && count < GALE_COUNT(wanted); i++)
		wanted[count++] = options->add.items[i];
	return csv_reader_open(options->file, (gale_list){ .items = wanted, .count = count });
}

// The table is read here, so that `gale check` finds a bad one.
static bool declare(gale_node *node, void *values)
{
	struct lookup_options *options = values;
	const gale_field *key = gale_use(node, "key", options->key);
	if (key == NULL)
		return false;
	options->format = (struct lookup_format){ options->column, key->kind };
	options->current = gale_node_alloc(node, 1, sizeof(struct lookup_table *));
	gale_declare_passthrough(node, "default");

	struct csv_reader *csv = open_file(options);
	if ((options->add.count > 0 || add_all(node, options, csv)) &&
	    declare_columns(node, options)) {
		*options->current = lookup_table_read(csv, &options->format);
		if (*options->current == NULL)
			gale_refuse(node, "file", "%s", csv->error);
	}
	csv_reader_close(csv);
	return *options->current != NULL;
}

static void release(void *values)
{
	const struct lookup_options *options = values;
	if (options->current != NULL)
		lookup_table_free(*options->current);
}

static bool setup(gale_task *task)
{
	const struct lookup_options *options = gale_options(task);
	size_t bytes = (*options->current)->bytes;
	return gale_reserve(task, bytes) ||
	       gale_abort(task, "%s needs %s, which the state budget lacks; raise --memory",
			  options->file, gale_human((double)bytes, "B").text);
}

static void teardown(gale_task *task)
{
	const struct lookup_options *options = gale_options(task);
	gale_unreserve(task, (*options->current)->bytes);
}

static void replace_table(gale_task *task, const struct lookup_task *lookup)
{
	const struct lookup_options *options = gale_options(task);
	struct csv_reader *csv = open_file(options);
	struct lookup_table *fresh = lookup_table_read(csv, &options->format), *unused = fresh;
	if (fresh != NULL && !gale_reserve(task, fresh->bytes))
		csv_reader_refuse(csv, "the state budget has no room for it beside the old table");
	if (fresh == NULL || csv->error != NULL) {
		gale_warn(task, "%s; the old table stays", csv->error);
		gale_count(lookup->failed_reloads, 1);
	} else {
		// Pairs with the acquire in execute.
		unused = __atomic_exchange_n(options->current, fresh, __ATOMIC_RELEASE);
		gale_synchronize();
		gale_unreserve(task, unused->bytes);
		gale_counter_set(lookup->rows, fresh->rows);
		gale_count(lookup->reloads, 1);
	}
	lookup_table_free(unused);
	csv_reader_close(csv);
}

static void serve_reloads(gale_io *io, void *lookup)
{
	while (gale_io_take(io) != NULL && !gale_io_stopping(io))
		replace_table(gale_io_task(io), lookup);
}

static void reload(gale_task *task)
{
	struct lookup_task *lookup = gale_state(task);
	// If the ring is full, a reload that has not begun yet will read the file as it is now.
	if (lookup->reloader != NULL)
		gale_io_send(lookup->reloader, lookup);
}

static bool prepare(gale_task *task)
{
	const struct lookup_options *options = gale_options(task);
	const gale_schema *output = gale_output(task, 0);
	struct lookup_task *lookup = gale_state(task);
	lookup->row_size = gale_input(task)->size;
	lookup->key_offset = gale_schema_find(gale_input(task), options->key)->offset;
	for (size_t i = 0; i < options->add.count; i++) {
		const gale_field *field = gale_schema_find(output, options->add.keys[i]);
		if (field != NULL && !field->unused)
			lookup->copies[lookup->copy_count++] =
				(struct lookup_copy){ options->format.columns[i].offset,
						      field->offset,
						      (uint32_t)gale_kind_size(field->kind) };
	}
	const gale_field *found = options->found ? gale_schema_find(output, options->found) : NULL;
	lookup->found = found != NULL && !found->unused ? found : NULL;
	lookup->hits = gale_counter_new(task, "hits");
	lookup->misses = gale_counter_new(task, "misses");
	struct lookup_shared *shared = gale_shared(task);
	if (shared->has_reloader && gale_task_index(task) > 0)
		return true;

	shared->has_reloader = true;
	lookup->rows = gale_gauge_new(task, "table_rows");
	lookup->reloads = gale_counter_new(task, "reloads");
	lookup->failed_reloads = gale_counter_new(task, "failed_reloads");
	gale_counter_set(lookup->rows, (*options->current)->rows);
	lookup->reloader = gale_io_start(task, 2, serve_reloads, lookup);
	return lookup->reloader != NULL;
}

static void cleanup(gale_task *task)
{
	struct lookup_task *lookup = gale_state(task);
	gale_io_stop(lookup->reloader, NULL);
}

static void add_fields(const struct lookup_task *lookup, char *rows, size_t stride,
		       const void *const *records, unsigned count, const void *missing)
{
	for (size_t c = 0; c < lookup->copy_count; c++) {
		const struct lookup_copy copy = lookup->copies[c];
		for (unsigned i = 0; i < count; i++)
			copy_short(rows + i * stride + copy.to,
				   (const char *)records[i] + copy.from, copy.size);
	}
	for (unsigned i = 0; lookup->found != NULL && i < count; i++)
		rows[i * stride + lookup->found->offset] = (char)(records[i] != missing);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct lookup_options *options = gale_options(task);
	const struct lookup_task *lookup = gale_state(task);
	const void *records[GALE_BATCH_MAX], *missing = options->format.defaults;
	lookup_table_find(__atomic_load_n(options->current, __ATOMIC_ACQUIRE),
			  (const char *)rows + lookup->key_offset, lookup->row_size, count,
			  records);

	uint16_t chosen[GALE_BATCH_MAX];
	unsigned chosen_count = 0, hits = 0, keeps = options->miss == MISS_KEEP;
	for (unsigned i = 0; i < count; i++) {
		unsigned hit = records[i] != missing;
		chosen[chosen_count] = (uint16_t)i;
		records[chosen_count] = records[i];
		chosen_count += hit | keeps;
		hits += hit;
	}
	gale_count(lookup->hits, hits);
	gale_count(lookup->misses, count - hits);

	gale_out out = gale_out_begin(task, 0);
	for (unsigned done = 0, room; done < chosen_count; done += room) {
		char *made = pass_rows(&out, rows, lookup->row_size, chosen + done,
				       chosen_count - done, &room);
		add_fields(lookup, made, out.row_size, records + done, room, missing);
	}
	gale_out_end(&out);
	return count;
}

static const gale_option option_table[] = {
	GALE_OPTION(struct lookup_options, file, TEXT, "the CSV file; `gale reload` reads it again",
		    .required = true, .resource = true),
	GALE_OPTION(struct lookup_options, key, TEXT,
		    "the input field to look up: an address by longest prefix, any other exactly",
		    .required = true),
	GALE_OPTION(struct lookup_options, column, TEXT,
		    "the column of keys; without it the first, or the first with an address"),
	GALE_OPTION(struct lookup_options, add, MAP,
		    "the fields to add, and the column of each; without it all other columns"),
	GALE_OPTION(struct lookup_options, types, MAP,
		    "the kinds of added fields that are not text"),
	GALE_OPTION(struct lookup_options, defaults, MAP,
		    "values of added fields for a miss or an empty cell; otherwise zero or empty"),
	GALE_OPTION(struct lookup_options, miss, CHOICE,
		    "what becomes of a row that matches nothing",
		    .choices = GALE_CHOICES("keep", "drop"), .fallback = "keep"),
	GALE_OPTION(struct lookup_options, found, TEXT,
		    "adds a bool field of this name: true for a match"),
};

GALE_BOLT(lookup, .help = "Adds the columns of a CSV file's row, by longest prefix or exact match.",
	  .traits = GALE_REPLICATED | GALE_UNORDERED | GALE_PADDED,
	  .options = GALE_OPTIONS(struct lookup_options, option_table),
	  .state_size = sizeof(struct lookup_task), .shared_size = sizeof(struct lookup_shared),
	  .declare = declare, .release = release, .setup = setup, .teardown = teardown,
	  .prepare = prepare, .cleanup = cleanup, .execute = execute, .reload = reload);
GALE_EXPORT(lookup_bolt)
