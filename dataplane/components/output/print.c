// SPDX-License-Identifier: BSD-3-Clause
// print: rows as a table, JSON lines or CSV, on standard output or in a file.
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/columns.h>
#include <gale/sink.h>
#include <gale/value.h>

#include "csv.h"
#include "print_store.h"

enum {
	BATCH_BYTES = 256 << 10,
	QUEUE = 8,
	DEFAULT_TABLE_ROWS = 20,
	ROWS_A_STEP = 64, // between checks of the batch's size
	// Windows that wait for earlier ones may take this fraction of the memory budget. Beyond
	// it, they are printed out of order.
	WAITING_FRACTION = 8,
};

enum print_format { FORMAT_TABLE, FORMAT_JSON, FORMAT_CSV };
static const char *const formats[] = { "table", "json", "csv", NULL };

struct print_options {
	int format;
	gale_list fields, between;
	const char *file, *sort, *share, *bits, *time_zone;
	int64_t rotate_size, rotate_every, keep, rows, counted;
	bool append, ordered, numeric;

	// Set by declare.
	gale_calendar *zone; // or NULL
	const gale_calendar *windows; // if the input's follow a calendar
	bool windowed; // it prints the start of each row's window, which is the event time
	bool merges_windows; // and it puts the windows of several senders in order
	bool streaming; // the table is neither ranked nor cut, so rows are drawn as they come
};

struct print_output {
	gale_writer *writer;
	bool terminal;
};

struct printer {
	gale_sink *sink;
	const struct print_options *options;
	gale_schema columns;
	bool terminal;
	size_t step; // how many rows are formatted at a time
	gale_json_writer *json;
	struct report report;

	const gale_field *window; // if windows are put in order
	struct sequencer sequencer;
	struct print_store store;
	int64_t watermark;
	bool begun; // a batch was sent, so that the file is begun even if there are no rows
};

static bool is_printed(const struct print_options *options, const char *name)
{
	for (size_t i = 0; i < options->fields.count; i++)
		if (strcmp(options->fields.items[i], name) == 0)
			return true;
	return !options->fields.count;
}

static bool declare_output(gale_node *node, struct print_options *options)
{
	if (options->file && strcmp(options->file, "-") == 0)
		options->file = NULL;
	bool rotates = options->rotate_size || options->rotate_every;
	if (rotates && !options->file)
		return gale_refuse(node, options->rotate_size ? "rotate_size" : "rotate_every",
				   "only a file can be rotated: set file");
	if (options->keep && !rotates)
		return gale_refuse(node, "keep", "it needs rotate_size or rotate_every");
	// What a live run wrote before a restart cannot be made again.
	if (!gale_option_given(node, "append"))
		options->append = rotates || gale_offered_live(node);
	if (!gale_option_given(node, "format"))
		options->format =
			!options->file && isatty(STDOUT_FILENO) ? FORMAT_TABLE : FORMAT_JSON;
	if (options->file)
		gale_declare_traits(node, GALE_EXTERNAL | GALE_TOGETHER);
	return true;
}

// An aggregate's results come after its key, so the last numeric field is most likely a result.
static const char *default_sort(const gale_schema *offered, const struct print_options *options)
{
	const char *name = NULL;
	for (uint32_t i = 0; i < offered->count; i++) {
		const gale_field *field = &offered->fields[i];
		if (!gale_kind_is_number(field->kind) || field->hidden ||
		    !is_printed(options, field->name))
			continue;
		name = field->name;
		if (strcmp(name, "bytes") == 0 || strcmp(name, "count") == 0)
			break;
	}
	return name;
}

static bool use_number(gale_node *node, const char *option, const char *name)
{
	const gale_field *field = gale_use(node, option, name);
	return field && (gale_kind_is_number(field->kind) ||
			 gale_refuse(node, option, "%s needs a number, but \"%s\" is %s", option,
				     name, gale_kind_name(field->kind)));
}

static bool declare_bits(gale_node *node, struct print_options *options)
{
	if (!use_number(node, "bits", options->bits))
		return false;
	for (size_t i = 0; i < options->between.count; i++) {
		const gale_field *field = gale_use(node, "between", options->between.items[i]);
		if (!field || field->kind != GALE_TIME || options->between.count != 2)
			return gale_refuse(node, "between",
					   "expected two times, such as [first, last]");
	}
	if (options->between.count)
		return true;
	const gale_field *window = gale_use_role(node, GALE_ROLE_WINDOW);
	options->windows = gale_offered_calendar(node);
	if (!window || !window->period)
		return gale_refuse(node, "bits",
				   "bits a second need rows of windows, or between: [first, last]");
	return window->meaning != GALE_SLIDING_WINDOW ||
	       gale_refuse(node, "bits",
			   "the windows slide, so have the aggregate compute "
			   "bps: rate(bytes * 8) instead");
}

static bool declare_style(gale_node *node, struct print_options *options)
{
	const char *problem;
	if (options->time_zone &&
	    !(options->zone = gale_calendar_new(GALE_DAYS, 1, options->time_zone, &problem)))
		return gale_refuse(node, "time_zone", "time zone \"%s\": %s", options->time_zone,
				   problem);
	if (options->share && gale_offered_order(node) == GALE_RANKS)
		return gale_refuse(node, "share",
				   "a share needs all the rows, and top has left some out; rank "
				   "them with print's sort and rows instead");
	return (!options->share || use_number(node, "share", options->share)) &&
	       (!options->bits || declare_bits(node, options));
}

static bool declare_table(gale_node *node, struct print_options *options)
{
	const gale_schema *offered = gale_offered(node, 0);
	unsigned order = gale_offered_order(node);
	const gale_field *time = gale_schema_event_time(offered);
	// Live rows that are in no window, such as connections, would otherwise wait for the run's
	// end.
	const bool trickles = time && time->role != GALE_ROLE_WINDOW && gale_offered_live(node);
	bool arrives_together = options->windowed || !time || (time->hidden && !trickles);
	if (!options->sort && order == GALE_REORDERS && arrives_together)
		options->sort = default_sort(offered, options);
	if (options->sort && !gale_option_given(node, "rows"))
		options->rows = DEFAULT_TABLE_ROWS;
	options->streaming = !options->sort && !options->share && !options->rows &&
			     !options->windowed && (!order || !arrives_together);
	return !options->sort || gale_use(node, "sort", options->sort);
}

static bool declare(gale_node *node, void *untyped)
{
	struct print_options *options = untyped;
	if (!declare_output(node, options) || !declare_style(node, options) ||
	    !gale_use_columns(node, "fields", options->fields))
		return false;

	const gale_field *time = gale_schema_event_time(gale_offered(node, 0));
	bool many_senders = gale_offered_tasks(node) > 1, table = options->format == FORMAT_TABLE;
	bool order_given = gale_option_given(node, "ordered");
	unsigned order = gale_offered_order(node);
	options->windowed =
		time && time->role == GALE_ROLE_WINDOW && is_printed(options, time->name);
	if (!order_given)
		options->ordered = options->windowed || (!order && !gale_offered_live(node));
	options->merges_windows = options->windowed && (options->ordered || table);

	// Reading a file in one piece would not bring scattered rows here in its order.
	if (order || (order_given ? !options->ordered : !time && gale_offered_scattered(node)))
		gale_declare_traits(node, GALE_UNORDERED);
	else if (options->ordered)
		gale_declare_traits(node, GALE_ORDERED);
	if (many_senders && !options->ordered && !table)
		gale_declare_traits(node, GALE_REPLICATED);
	return !table || declare_table(node, options);
}

static void release(void *options)
{
	gale_calendar_free(((struct print_options *)options)->zone);
}

static gale_write_result write_batch(gale_io *io, gale_sink_batch *batch, void *writer)
{
	return gale_writer_write(writer, io, &batch->data);
}

static bool setup(gale_task *task)
{
	const struct print_options *options = gale_options(task);
	struct print_output *output = gale_shared(task);
	const gale_writer_settings settings = {
		options->file,        options->append ? GALE_FILE_APPEND : GALE_FILE_REPLACE,
		options->rotate_size, options->rotate_every,
		options->keep,        .format = formats[options->format]
	};
	output->writer = gale_writer_open(task, settings);
	if (!output->writer)
		return false;
	output->terminal = isatty(gale_writer_fd(output->writer));
	if (options->format == FORMAT_CSV) {
		gale_schema columns = gale_columns(task, options->fields);
		csv_add_line(gale_writer_header(output->writer), &columns, output->terminal, NULL);
		free((void *)columns.fields);
	}
	return true;
}

static void teardown(gale_task *task)
{
	const struct print_output *output = gale_shared(task);
	gale_writer_close(output->writer, task);
}

static struct grid_rate rate_of(const gale_task *task, const struct print_options *options)
{
	const gale_schema *input = gale_input(task);
	const gale_list between = options->between;
	if (!options->bits)
		return (struct grid_rate){ 0 };
	return (struct grid_rate){
		.bytes = gale_schema_find(input, options->bits),
		.first = between.count ? gale_schema_find(input, between.items[0])
				       : gale_schema_role(input, GALE_ROLE_WINDOW),
		.last = between.count ? gale_schema_find(input, between.items[1]) : NULL,
		.windows = options->windows,
		.task = task,
	};
}

// The two times of a rate would make a table wider than a terminal, so they need asking for.
static void hide_between(struct printer *printer)
{
	const struct print_options *options = printer->options;
	for (size_t i = 0; options->bits && !options->fields.count && i < options->between.count;
	     i++) {
		gale_field *column = (gale_field *)gale_schema_find(&printer->columns,
								    options->between.items[i]);
		column->unused = !options->sort || strcmp(options->sort, column->name) != 0;
	}
}

static void prepare_report(gale_task *task, struct printer *printer)
{
	const struct print_options *options = printer->options;
	const gale_schema *input = gale_input(task);
	const gale_field *sort = options->sort ? gale_schema_find(input, options->sort) : NULL;
	hide_between(printer);
	printer->report = (struct report){
		.sink = printer->sink,
		.window = printer->window,
		.streaming = options->streaming,
		.grid = { .columns = &printer->columns,
			  .human = printer->terminal,
			  .numeric = options->numeric,
			  .zone = options->zone,
			  .rate = rate_of(task, options),
			  .share =
				  options->share ? gale_schema_find(input, options->share) : NULL },
		.order = { input, &printer->columns, { sort }, sort != NULL, .has_views = true },
		.counted = (unsigned)options->counted,
		.limit = options->rows ? (size_t)options->rows : SIZE_MAX,
		// Only a table that gathers all of its rows grows with the input.
		.account = { task, .overdraw = options->rows || options->streaming },
		.start = { INT64_MIN },
	};
}

// The least time between writes that are not full. Each one wakes the I/O thread.
static int64_t write_delay(const gale_task *task)
{
	if (!gale_is_live(task))
		return GALE_MILLISECOND;
	return gale_busy_polls(task) ? 0 : 250 * GALE_MICROSECOND;
}

static int sync_file(gale_task *task)
{
	return gale_writer_sync(((struct print_output *)gale_shared(task))->writer);
}

static void keep_state(gale_task *task, struct printer *printer, gale_writer *writer)
{
	printer->store = (struct print_store){ &printer->sequencer, &printer->report,
					       printer->options->file };
	print_store_keep(&printer->store, task);
	// A file's saved length must cover all rows so far, so a checkpoint waits for its writes.
	const bool exact = gale_writer_keep(writer, task);
	if (!exact)
		gale_sink_keep(printer->sink);
	gale_hook_state(task, (gale_state_hooks){ .settle = exact ? NULL : gale_sink_settle,
						  .sync = sync_file,
						  .together = true });
}

static bool prepare(gale_task *task)
{
	struct printer *printer = gale_state(task);
	struct print_output *output = gale_shared(task);
	const struct print_options *options = gale_options(task);
	// Files are rotated between batches, so a batch must be much smaller than a file.
	bool small_files = options->rotate_size && options->rotate_size / 16 < BATCH_BYTES;
	*printer = (struct printer){
		.options = options,
		.columns = gale_columns(task, options->fields),
		.terminal = output->terminal,
		.step = small_files ? 1 : ROWS_A_STEP,
		.watermark = INT64_MIN,
		.sequencer.account = { task, gale_budget(task) / WAITING_FRACTION,
				       .overdraw = true },
	};
	const gale_sink_settings settings = {
		.write = write_batch,
		.argument = output->writer,
		.batch_bytes = small_files ? (size_t)options->rotate_size / 16 : BATCH_BYTES,
		.delay = write_delay(task),
		.queue = QUEUE,
		.lines = true,
	};
	printer->sink = gale_sink_open(task, settings);
	if (options->merges_windows)
		printer->window = gale_schema_role(&printer->columns, GALE_ROLE_WINDOW);
	if (options->format == FORMAT_JSON)
		printer->json = gale_json_writer_new(&printer->columns);
	if (options->format == FORMAT_TABLE)
		prepare_report(task, printer);
	if (options->rotate_every)
		gale_tick_every(task, GALE_SECOND / 4);
	keep_state(task, printer, output->writer);
	return printer->sink;
}

static void cleanup(gale_task *task)
{
	struct printer *printer = gale_state(task);
	gale_sink_close(printer->sink);
	sequencer_free(&printer->sequencer);
	report_free(&printer->report);
	free(printer->json);
	free((void *)printer->store.schema.fields);
	free((void *)printer->columns.fields);
}

static void add_lines(struct printer *printer, const char *rows, size_t count)
{
	const size_t row_size = printer->columns.size;
	for (size_t done = 0; done < count; done += printer->step) {
		gale_buffer *out = gale_sink_buffer(printer->sink);
		const size_t step = MIN(count - done, printer->step);
		if (printer->json)
			gale_json_write(printer->json, out, rows + done * row_size, step);
		for (size_t i = done; !printer->json && i < done + step; i++)
			csv_add_line(out, &printer->columns, printer->terminal,
				     rows + i * row_size);
	}
}

static void print_held(struct printer *printer, const char *rows, size_t count, gale_hold hold)
{
	if (printer->options->format == FORMAT_TABLE) {
		report_add(&printer->report, rows, count, hold);
	} else {
		add_lines(printer, rows, count);
		gale_sink_commit_hold(printer->sink, hold);
	}
}

// Prints the windows that wait, up to `until`. Anything but GALE_DONE means that some remain.
static gale_step print_waiting(gale_task *task, struct printer *printer, int64_t until)
{
	for (;;) {
		if (gale_sink_full(printer->sink))
			return GALE_WAITING;
		bool over_budget = gale_is_overdrawn(&printer->sequencer.account);
		struct sequencer_run *run =
			sequencer_take(&printer->sequencer, over_budget ? INT64_MAX : until);
		if (!run)
			break;
		print_held(printer, run->rows, run->count, run->hold);
		free(run);
		if (gale_should_yield(task)) {
			gale_wake(task);
			return GALE_BUSY;
		}
	}
	report_watermark(&printer->report, (gale_time){ printer->watermark });
	return GALE_DONE;
}

static int64_t window_of(const struct printer *printer, const char *rows, unsigned row)
{
	const char *start = rows + (size_t)row * printer->columns.size;
	return printer->window ? *(const int64_t *)gale_field_in(start, printer->window)
			       : INT64_MIN;
}

static unsigned execute(gale_task *task, const void *untyped, unsigned count)
{
	struct printer *printer = gale_state(task);
	const char *rows = untyped;
	const bool table = printer->options->format == FORMAT_TABLE;
	if (print_waiting(task, printer, printer->watermark) != GALE_DONE)
		return 0;
	for (unsigned first = 0, end; first < count; first = end) {
		int64_t window = window_of(printer, rows, first);
		for (end = printer->window ? first + 1 : count; end < count; end++)
			if (window_of(printer, rows, end) != window)
				break;
		const char *run = rows + (size_t)first * printer->columns.size;
		if (window <= printer->watermark && !table) {
			add_lines(printer, run, end - first);
			gale_sink_commit(printer->sink, first, end - first);
			continue;
		}
		gale_hold hold = { 0 };
		gale_hold_rows(task, &hold, first, end - first);
		gale_hold_patiently(task, hold);
		if (window > printer->watermark)
			sequencer_keep(&printer->sequencer, task, gale_current_sender(task), window,
				       run, end - first, hold);
		else
			print_held(printer, run, end - first, hold);
	}
	if (table)
		gale_sink_resume(task); // sends a table that was drawn just now
	return count;
}

static gale_step resume(gale_task *task)
{
	struct printer *printer = gale_state(task);
	if (print_waiting(task, printer, printer->watermark) == GALE_BUSY)
		return GALE_BUSY;
	return gale_sink_resume(task);
}

static void watermark(gale_task *task, gale_time time)
{
	struct printer *printer = gale_state(task);
	printer->watermark = time.ns;
	if (printer->window)
		resume(task);
}

static gale_step flush(gale_task *task)
{
	struct printer *printer = gale_state(task);
	const bool steps_back = gale_flush_reason(task) == GALE_FLUSH_STEP;
	if (steps_back && !printer->window)
		return GALE_DONE;
	// The next run prints the windows that a stop has saved.
	const bool saved =
		gale_flush_reason(task) == GALE_FLUSH_SAVED && printer->options->windowed;
	gale_step step = print_waiting(task, printer, saved ? printer->watermark : INT64_MAX);
	if (step != GALE_DONE)
		return step;
	if (printer->options->format == FORMAT_TABLE && !saved)
		report_draw(&printer->report);
	if (steps_back) {
		printer->watermark = printer->report.start.ns = INT64_MIN;
		gale_sink_submit(printer->sink);
		return GALE_DONE;
	}
	if (!printer->begun)
		gale_sink_buffer(printer->sink);
	printer->begun = true;
	return gale_sink_flush(task);
}

// An empty batch makes the I/O thread check whether the file must be rotated or reopened.
static void tick(gale_task *task)
{
	struct printer *printer = gale_state(task);
	gale_sink_buffer(printer->sink);
	gale_sink_resume(task);
}

static void reload(gale_task *task)
{
	struct print_output *output = gale_shared(task);
	gale_writer_reopen(output->writer);
	tick(task);
}

#define OPTION(...) GALE_OPTION(struct print_options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(format, CHOICE, "a table on a terminal, else JSON lines, unless given",
	       .choices = formats),
	OPTION(fields, LIST, "the fields to print, in order; all unless given"),
	OPTION(file, TEXT, "the file to write instead of standard output", .writes = true),
	OPTION(append, BOOL, "add to the file; true if the input is live or the file is rotated"),
	OPTION(rotate_size, SIZE, "begin a new file rather than grow past this", .min = 1024),
	OPTION(rotate_every, DURATION, "begin a new file this often", .min = GALE_SECOND),
	OPTION(keep, INTEGER, "how many rotated files to keep; all unless given", .min = 1),
	OPTION(sort, TEXT, "the field that a table is ranked by, greatest first"),
	OPTION(rows, INTEGER, "the most rows in a table, 0 for all; 20 if it is ranked"),
	OPTION(share, TEXT, "a table shows each row's share of this field's total"),
	OPTION(counted, INTEGER, "for share: in how many rows each part of the whole is counted",
	       .fallback = "1", .min = 1, .max = UINT16_MAX),
	OPTION(bits, TEXT, "a table shows this field of bytes as bits a second of the window too"),
	OPTION(between, LIST, "for bits: the two fields with a row's first and last time"),
	OPTION(time_zone, TEXT,
	       "a table shows times in this zone, such as local; UTC unless given"),
	OPTION(numeric, BOOL, "a table shows protocols, TCP flags and EtherTypes as numbers"),
	OPTION(ordered, BOOL, "keep lines and windows in order; false lets every core print"),
};

GALE_BOLT(print, .help = "Writes rows as a table, JSON lines or CSV",
	  .options = GALE_OPTIONS(struct print_options, options),
	  .state_size = sizeof(struct printer), .shared_size = sizeof(struct print_output),
	  .declare = declare, .release = release, .setup = setup, .teardown = teardown,
	  .prepare = prepare, .cleanup = cleanup, .execute = execute, .watermark = watermark,
	  .flush = flush, .resume = resume, .tick = tick, .reload = reload);
GALE_EXPORT(print_bolt)
