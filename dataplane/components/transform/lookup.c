// SPDX-License-Identifier: BSD-3-Clause
// lookup: adds the columns of a table's matching row. A reload builds a new table on an I/O
// thread, swaps one pointer, and frees the old table once no lcore can still be reading it.
#include <stdatomic.h>
#include <stdlib.h>

#include <gale/load.h>
#include <gale/value.h>

#include "lookup_table.h"
#include "rows.h"

enum { MISS_KEEP, MISS_DROP };

// A live run warns once it has looked up this many keys without finding any.
enum { MISSES_BEFORE_WARNING = 1000000 };

struct lookup_options {
	struct lookup_format format; // first, so that the offsets of its options hold here too
	const char *found, *field_prefix, *time_format, *time_zone;
	gale_list add, types, defaults;
	int miss;

	gale_time_format *times;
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
	uint64_t unmatched; // rows that it had before any task found one
	const struct lookup_shared *shared;
	gale_io *reloader; // one task in each worker has it
};

struct lookup_shared {
	bool has_reloader;
	// These tell whether any task has matched a row. They order nothing, so they are relaxed.
	atomic_bool missed, settled; // `settled` once a row has matched, or the warning is given
};

static const char *entry_for(gale_list map, const char *key)
{
	size_t i = index_of(map.keys, map.count, key);
	return i < map.count ? map.items[i] : NULL;
}

static const struct lookup_source *source_for(const struct lookup_format *format)
{
	return lookup_is_mmdb(format->file) ? &lookup_mmdb : &lookup_csv;
}

// Names the fields to add. Without the option `add`, they are the source's default columns.
static bool choose_fields(gale_node *node, struct lookup_options *options,
			  const struct lookup_source *source, void *handle)
{
	const gale_list given = options->add;
	const char **names = gale_node_alloc(node, given.count + GALE_MAX_FIELDS, sizeof(*names));
	const char **columns =
		gale_node_alloc(node, given.count + GALE_MAX_FIELDS, sizeof(*columns));
	options->add = (gale_list){ columns, names };
	for (size_t i = 0; i < (given.count ?: GALE_MAX_FIELDS); i++) {
		const char *column =
			given.count ? given.items[i] : source->default_column(handle, i);
		if (column == NULL)
			break;
		columns[i] = gale_node_sprintf(node, "%s", column);
		names[i] = gale_node_sprintf(node, "%s%s", options->field_prefix ?: "",
					     given.count ? given.keys[i] : column);
		// The engine renames a hidden field or a mark that is in a column's way.
		const gale_field *clash = gale_schema_find(gale_offered(node, 0), names[i]);
		if (given.count == 0 && clash != NULL && !clash->hidden &&
		    !gale_field_is_mark(clash))
			return gale_refuse(
				node, "file",
				"its column \"%s\" would hide the input's field; say what "
				"to take, as in add: {new_name: %s}, or set field_prefix",
				column, column);
		options->add.count++;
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
	if (type != NULL && !gale_kind_named(type, &column->kind))
		return gale_refuse(node, gale_node_sprintf(node, "types.%s", field),
				   "expected text, ip, mac, time, bool, double, u8, u16, u32, u64, "
				   "i32 or i64, found \"%s\"",
				   type);
	const char *given = entry_for(options->defaults, field);
	if (given == NULL && !gale_kind_is_view(column->kind))
		return true;
	size_t size = given ? strlen(given) : 0;
	char *padded = gale_node_alloc(node, size + GALE_VIEW_PADDING, 1);
	memcpy(padded, given ? given : "", size);
	return gale_parse_value(column->kind, padded, size, defaults + column->offset) ||
	       gale_refuse(node, gale_node_sprintf(node, "defaults.%s", field),
			   "expected %s, found \"%s\"", gale_kind_expects(column->kind), padded);
}

static bool declare_columns(gale_node *node, struct lookup_options *options,
			    const struct lookup_source *source, void *handle)
{
	enum { WIDEST = 16, ALIGNMENT = 8 };
	gale_list add = options->add;
	struct lookup_format *format = &options->format;
	struct lookup_column *columns = gale_node_alloc(node, add.count + 1, sizeof(*columns));
	char *defaults = gale_node_alloc(node, add.count + 1, WIDEST);
	format->added = columns;
	format->defaults = defaults;
	for (size_t i = 0; i < add.count; i++) {
		columns[i].name = add.items[i];
		columns[i].kind = source->kind_of(handle, add.items[i]);
		columns[i].offset = (uint32_t)format->record_size;
		if (!declare_column(node, options, add.keys[i], &columns[i], defaults) ||
		    !gale_declare_field(node, 0, (gale_field){ add.keys[i], columns[i].kind }))
			return false;
		format->record_size +=
			(gale_kind_size(columns[i].kind) + ALIGNMENT - 1) & -ALIGNMENT;
		format->added_count++;
	}
	return check_entries(node, "types", options->types, add) &&
	       check_entries(node, "defaults", options->defaults, add) &&
	       (!options->found ||
		gale_declare_field(node, 0, (gale_field){ options->found, GALE_BOOL }));
}

static bool check_format(gale_node *node, struct lookup_options *options)
{
	struct lookup_format *format = &options->format;
	const char *separator = format->separator, *option, *problem;
	if (separator && (strlen(separator) != 1 || strchr("\"\r\n", *separator)) &&
	    strcmp(separator, "tab") != 0 && strcmp(separator, "blank") != 0)
		return gale_refuse(node, "separator", "expected one character, tab or blank");
	if (format->layout != LAYOUT_AUTO && format->key_kind != GALE_IP)
		return gale_refuse(node, "layout", "it applies only to keys that are addresses");
	if (format->second_column != NULL && format->layout <= LAYOUT_PREFIX)
		return gale_refuse(node, "second_column", "it needs layout: range, mask or count");
	format->times = options->times = gale_time_format_new(
		&(gale_time_options){ options->time_format, options->time_zone }, &option,
		&problem);
	return options->times != NULL || gale_refuse(node, option, "%s", problem);
}

// The table is read here, so that `gale check` finds a bad one.
static bool declare(gale_node *node, void *values)
{
	struct lookup_options *options = values;
	struct lookup_format *format = &options->format;
	const gale_field *key = gale_use(node, "key", format->key);
	if (key == NULL)
		return false;
	format->key_kind = key->kind;
	format->wanted = options->add;
	if (!check_format(node, options))
		return false;
	gale_declare_passthrough(node, "default");

	struct lookup_table *table = lookup_table_new(format, gale_node_account(node));
	options->current = gale_node_alloc(node, 1, sizeof(struct lookup_table *));
	*options->current = table;
	const struct lookup_source *source = source_for(format);
	void *handle = source->open(table);
	const bool declared = table->error == NULL &&
			      choose_fields(node, options, source, handle) &&
			      declare_columns(node, options, source, handle);
	if (declared && table->error == NULL)
		source->read(handle);
	source->close(handle);
	if (!lookup_table_finish(table))
		return gale_refuse(node, "file", "%s", table->error);
	if (declared && table->warning != NULL)
		gale_node_warn(node, "%s", table->warning);
	if (declared && table->rows == 0)
		gale_node_warn(node, "%s has no rows, so nothing will match", format->file);
	return declared;
}

static void release(void *values)
{
	const struct lookup_options *options = values;
	if (options->current != NULL)
		lookup_table_free(*options->current);
	gale_time_format_free(options->times);
}

// While the worker runs, the table's account belongs to its budget.
static bool setup(gale_task *task)
{
	const struct lookup_options *options = gale_options(task);
	gale_account *account = &(*options->current)->account;
	if (!gale_reserve(task, account->used))
		return gale_abort(task, "%s needs %s, which the state budget lacks; raise --memory",
				  options->format.file,
				  gale_human((double)account->used, "B").text);
	account->task = task;
	account->reserved = account->used;
	return true;
}

static void warn_of_no_match(gale_task *task, const struct lookup_table *table)
{
	struct lookup_shared *shared = gale_shared(task);
	if (!atomic_exchange_explicit(&shared->settled, true, memory_order_relaxed) &&
	    table->rows > 0)
		gale_warn(task, "no %s has matched a row of %s%s", table->format->key,
			  table->format->file, table->keys_from);
}

static void teardown(gale_task *task)
{
	const struct lookup_options *options = gale_options(task);
	struct lookup_table *table = *options->current;
	struct lookup_shared *shared = gale_shared(task);
	if (atomic_load_explicit(&shared->missed, memory_order_relaxed))
		warn_of_no_match(task, table);
	if (table->account.task != NULL)
		gale_unreserve(task, table->account.reserved);
	table->account.task = NULL;
}

static void replace_table(gale_task *task, const struct lookup_task *lookup)
{
	const struct lookup_options *options = gale_options(task);
	const struct lookup_source *source = source_for(&options->format);
	struct lookup_table *table = lookup_table_new(&options->format, (gale_account){ task });
	void *handle = source->open(table);
	if (table->error == NULL)
		source->read(handle);
	source->close(handle);
	GALE_AUTO_FREE char *failure = NULL;
	if (lookup_table_finish(table)) {
		if (table->warning != NULL)
			gale_warn(task, "%s", table->warning);
		if (table->rows == 0)
			gale_warn(task, "%s has no rows, so nothing will match",
				  options->format.file);
		gale_counter_set(lookup->rows, table->rows);
		// Pairs with the acquire in execute.
		table = __atomic_exchange_n(options->current, table, __ATOMIC_RELEASE);
		gale_synchronize();
	} else {
		failure = gale_sprintf("%s; the old table stays", table->error);
	}
	// A rebalance may have replaced the task that loaded the old table.
	table->account.task = task;
	lookup_table_free(table);
	gale_count(failure ? lookup->failed_reloads : lookup->reloads, 1);
	gale_reload_end(task, failure);
}

static void serve_reloads(gale_io *io, void *lookup)
{
	while (gale_io_take(io) != NULL) {
		if (gale_io_stopping(io))
			gale_reload_end(gale_io_task(io),
					"it was stopped before it read the table");
		else
			replace_table(gale_io_task(io), lookup);
	}
}

static void reload(gale_task *task)
{
	struct lookup_task *lookup = gale_state(task);
	if (lookup->reloader == NULL)
		return;
	gale_reload_begin(task);
	// If the ring is full, a reload that has not begun yet will read the file as it is now.
	if (!gale_io_send(lookup->reloader, lookup))
		gale_reload_end(task, NULL);
}

static bool prepare(gale_task *task)
{
	const struct lookup_options *options = gale_options(task);
	const gale_schema *output = gale_output(task, 0);
	struct lookup_task *lookup = gale_state(task);
	gale_keep_nothing(task);
	lookup->row_size = gale_input(task)->size;
	lookup->key_offset = gale_schema_find(gale_input(task), options->format.key)->offset;
	for (size_t i = 0; i < options->add.count; i++) {
		const gale_field *field = gale_schema_find(output, options->add.keys[i]);
		if (field != NULL && !field->unused)
			lookup->copies[lookup->copy_count++] =
				(struct lookup_copy){ options->format.added[i].offset,
						      field->offset,
						      (uint32_t)gale_kind_size(field->kind) };
	}
	const gale_field *found = options->found ? gale_schema_find(output, options->found) : NULL;
	lookup->found = found != NULL && !found->unused ? found : NULL;
	lookup->hits = gale_counter_new(task, "hits");
	lookup->misses = gale_counter_new(task, "misses");
	struct lookup_shared *shared = gale_shared(task);
	lookup->shared = shared;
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

static void add_fields(const struct lookup_task *lookup, const struct lookup_table *table,
		       char *rows, size_t stride, const uint32_t *records, unsigned count)
{
	const size_t record_size = table->format->record_size;
	for (size_t c = 0; c < lookup->copy_count; c++) {
		const struct lookup_copy copy = lookup->copies[c];
		const char *column = table->records.data + copy.from;
#define ADD(piece)                                                                                 \
	for (size_t i = 0; i < count; i++)                                                         \
	copy_pieces(rows + i * stride + copy.to, column + records[i] * record_size, copy.size,     \
		    piece)
		WITH_PIECE(copy.size, ADD)
	}
	for (unsigned i = 0; lookup->found != NULL && i < count; i++)
		rows[i * stride + lookup->found->offset] = (char)(records[i] != table->missing);
}

// A table that never matches usually has its keys in another column than the one that was read.
static void note_unmatched(gale_task *task, const struct lookup_table *table, unsigned hits,
			   unsigned count)
{
	struct lookup_task *lookup = gale_state(task);
	struct lookup_shared *shared = gale_shared(task);
	if (hits > 0)
		atomic_store_explicit(&shared->settled, true, memory_order_relaxed);
	else if (lookup->unmatched == 0)
		atomic_store_explicit(&shared->missed, true, memory_order_relaxed);
	lookup->unmatched += count;
	if (lookup->unmatched >= MISSES_BEFORE_WARNING && gale_is_live(task))
		warn_of_no_match(task, table);
}

static unsigned choose_all(unsigned count, uint16_t *chosen)
{
	for (size_t i = 0; i < count; i++)
		chosen[i] = (uint16_t)i;
	return count;
}

// Also moves the records of those rows to the front.
static unsigned choose_hits(const struct lookup_table *table, uint32_t *records, unsigned count,
			    uint16_t *chosen)
{
	const uint32_t missing = table->missing;
	unsigned kept = 0;
	for (unsigned i = 0; i < count; i++) {
		const uint32_t record = records[i];
		chosen[kept] = (uint16_t)i;
		records[kept] = record;
		kept += record != missing;
	}
	return kept;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct lookup_options *options = gale_options(task);
	const struct lookup_task *lookup = gale_state(task);
	const struct lookup_table *table = __atomic_load_n(options->current, __ATOMIC_ACQUIRE);
	uint32_t records[GALE_BATCH_MAX];
	const unsigned hits = lookup_table_find(table, (const char *)rows + lookup->key_offset,
						lookup->row_size, count, records);

	uint16_t chosen[GALE_BATCH_MAX];
	const unsigned chosen_count = options->miss == MISS_KEEP || hits == count
					      ? choose_all(count, chosen)
					      : choose_hits(table, records, count, chosen);
	gale_count(lookup->hits, hits);
	gale_count(lookup->misses, count - hits);
	if (!atomic_load_explicit(&lookup->shared->settled, memory_order_relaxed))
		note_unmatched(task, table, hits, count);

	gale_out out = gale_out_begin(task, 0);
	for (unsigned done = 0, room; done < chosen_count; done += room) {
		char *made = pass_rows(&out, rows, lookup->row_size, chosen + done,
				       chosen_count - done, &room);
		add_fields(lookup, table, made, out.row_size, records + done, room);
	}
	gale_out_end(&out);
	return count;
}

#define FORMAT_OPTION(...) GALE_OPTION(struct lookup_format, __VA_ARGS__)

static const gale_option option_table[] = {
	FORMAT_OPTION(
		file, TEXT,
		"a table, a list of prefixes or a MaxMind database; `gale reload` reads it again",
		.required = true, .resource = true),
	FORMAT_OPTION(key, TEXT,
		      "the input field to look up: an address by longest prefix, any other exactly",
		      .required = true),
	FORMAT_OPTION(column, TEXT,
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
	GALE_OPTION(struct lookup_options, field_prefix, TEXT,
		    "put before the name of each added field"),
	FORMAT_OPTION(columns, LIST, "names for the columns of a file without a header"),
	FORMAT_OPTION(layout, CHOICE,
		      "what the column after the addresses holds: a range's end, a mask or length, "
		      "a count, or with prefix none of these",
		      .choices = GALE_CHOICES("auto", "prefix", "range", "mask", "count"),
		      .fallback = "auto"),
	FORMAT_OPTION(second_column, TEXT,
		      "the column that layout describes, if it is not the next"),
	FORMAT_OPTION(repeats, CHOICE,
		      "for a key that is listed again with other values; auto refuses it below a "
		      "header, and joins it elsewhere",
		      .choices = GALE_CHOICES("auto", "refuse", "first", "last", "join"),
		      .fallback = "auto"),
	FORMAT_OPTION(separator, TEXT, "what stands between cells: a character, tab or blank"),
	FORMAT_OPTION(comment, TEXT, "characters that start a comment anywhere outside quotes"),
	FORMAT_OPTION(decimal, CHOICE,
		      "the decimal mark; the other one may stand between thousands",
		      .choices = GALE_CHOICES("auto", "point", "comma"), .fallback = "auto"),
	GALE_OPTION(struct lookup_options, time_format, TEXT,
		    "how columns of the kind time are written, as for parse"),
	GALE_OPTION(struct lookup_options, time_zone, TEXT,
		    "the zone of times that name none; else UTC"),
};

GALE_BOLT(lookup, .help = "Adds the columns of a table's row, by longest prefix or exact match.",
	  .traits = GALE_REPLICATED | GALE_UNORDERED | GALE_PADDED,
	  .options = GALE_OPTIONS(struct lookup_options, option_table),
	  .state_size = sizeof(struct lookup_task), .shared_size = sizeof(struct lookup_shared),
	  .declare = declare, .release = release, .setup = setup, .teardown = teardown,
	  .prepare = prepare, .cleanup = cleanup, .execute = execute, .reload = reload);
GALE_EXPORT(lookup_bolt)
