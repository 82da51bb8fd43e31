// SPDX-License-Identifier: BSD-3-Clause
// prometheus: cumulative counters and gauges, a series for each combination of labels.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>
#include <gale/state.h>

#include "prometheus.h"

#define LINGER_STEP (100 * GALE_MILLISECOND)
#define LEAST_DELAY GALE_SECOND // that is allowed for a window's rows to arrive

enum {
	LABELS_MAX = 4096, // bytes, with their braces; longer ones count as overflow
	SERIES_A_STEP = 256,
};

static void begin_timeline(struct exporter *exporter)
{
	exporter->watermark = exporter->last_time = INT64_MIN;
	exporter->first_time = INT64_MAX;
}

static bool prepare(gale_task *task)
{
	struct exporter *exporter = gale_state(task);
	const struct prometheus_options *options = gale_options(task);
	const gale_schema *input = gale_input(task);
	size_t series_size = sizeof(struct prometheus_series) +
			     (gale_takes_checkpoints(task) ? SAMPLE_COPIES : 1) *
				     options->metric_count * sizeof(union prometheus_sample);
	*exporter = (struct exporter){
		.options = options,
		.labels = gale_alloc(options->labels.count + 1, sizeof(gale_field *)),
		.sources = gale_alloc(options->metric_count, sizeof(gale_field *)),
		.time = options->gauges.count ? gale_schema_event_time(input) : NULL,
		.behind = gale_schema_role(input, GALE_ROLE_BEHIND),
		.late_mark = gale_schema_role(input, GALE_MARK_LATE),
		.overflow_mark = gale_schema_role(input, GALE_MARK_OVERFLOW),
		.table = gale_table_new(task, GALE_TEXT_KEY, series_size),
		.overflow = gale_alloc(1, series_size),
		.series_count = gale_gauge_new(task, "series"),
		.overflowed = gale_counter_new(task, "overflowed"),
		.shows_saved = gale_takes_checkpoints(task),
	};
	exporter->period = exporter->time && options->expire ? exporter->time->period : 0;
	begin_timeline(exporter);

	for (size_t i = 0; i < options->labels.count; i++)
		exporter->labels[i] = gale_schema_find(input, options->labels.items[i]);
	for (size_t i = 0; i < options->metric_count; i++)
		if (options->metrics[i].field)
			exporter->sources[i] = gale_schema_find(input, options->metrics[i].field);
	if (options->expire)
		gale_tick_every(task, options->expire / 4);
	prometheus_keep(task);
	return exposition_start(&exporter->exposition, task, &options->address);
}

static void cleanup(gale_task *task)
{
	struct exporter *exporter = gale_state(task);
	exposition_stop(&exporter->exposition);
	gale_table_free(exporter->table);
	gale_buffer_free(&exporter->keys);
	free(exporter->labels);
	free(exporter->sources);
	free(exporter->overflow);
}

static struct prometheus_series *series_of(struct exporter *exporter, const void *row)
{
	if (exporter->overflow_mark && *(const bool *)gale_field_in(row, exporter->overflow_mark))
		return NULL;
	exporter->keys.size = 0;
	for (const gale_field **label = exporter->labels; *label; label++)
		prometheus_add_label(&exporter->keys, (*label)->name, (*label)->kind,
				     gale_field_in(row, *label));
	gale_text key = { gale_buffer_string(&exporter->keys), exporter->keys.size };
	void *series = NULL;
	if (gale_table_count(exporter->table) >= (size_t)exporter->options->max_series)
		gale_table_find(exporter->table, &key, 0, 1, &series);
	else if (key.size + strlen("{}") <= LABELS_MAX)
		gale_table_add(exporter->table, &key, 0, 1, &series);
	return series;
}

// A counter never falls, so it ignores negative amounts.
static void add_to_counter(union prometheus_sample *sample, const gale_field *source,
			   const void *row)
{
	if (!source) {
		sample->integer++;
		return;
	}
	const void *value = gale_field_in(row, source);
	double amount = gale_load_double(source->kind, value);
	if (amount > 0 && source->kind != GALE_DOUBLE)
		sample->integer += (uint64_t)gale_load_integer(source->kind, value);
	else if (amount > 0 && isfinite(amount))
		sample->real += amount;
}

// A window's gauges hold until the next window has closed. Input that has fallen silent may close
// no window, so the clock also ends them, once that window's rows are overdue.
static bool has_gauges(const struct exporter *exporter, const struct prometheus_series *series,
		       int64_t now)
{
	const int64_t period = exporter->period;
	if (!series->gauge_set || !period)
		return series->gauge_set;
	const int64_t next = series->gauge_steps == exporter->steps
				     ? gale_after(series->gauge_time, period)
				     : exporter->first_time;
	const int64_t age = (exporter->ended_at ?: now) - series->gauge_set;
	return exporter->watermark <= next &&
	       age <= gale_after(period, MAX(period / 2, LEAST_DELAY));
}

static bool sets_gauges(const struct exporter *exporter, const struct prometheus_series *series,
			const void *row, int64_t time, int64_t now)
{
	if (exporter->late_mark && *(const bool *)gale_field_in(row, exporter->late_mark))
		return false;
	if (time >= series->gauge_time || series->gauge_steps != exporter->steps ||
	    !has_gauges(exporter, series, now))
		return true;
	// A row that is on time, and yet far before the last, shows that the last had a stray
	// stamp.
	return exporter->options->in_order &&
	       gale_after(time, GALE_FAR_STAMP) < series->gauge_time &&
	       !(exporter->behind && *(const uint64_t *)gale_field_in(row, exporter->behind));
}

static void update(struct exporter *exporter, struct prometheus_series *series, const void *row,
		   int64_t now)
{
	int64_t time = exporter->time ? *(const int64_t *)gale_field_in(row, exporter->time) : 0;
	const bool latest = sets_gauges(exporter, series, row, time, now);
	series->updated = now;
	if (latest) {
		series->gauge_set = now;
		series->gauge_time = time;
		series->gauge_steps = exporter->steps;
		exporter->first_time = MIN(exporter->first_time, time);
		exporter->last_time = MAX(exporter->last_time, time);
	}
	for (size_t i = 0; i < exporter->options->metric_count; i++) {
		const gale_field *source = exporter->sources[i];
		if (exporter->options->metrics[i].counter)
			add_to_counter(&series->samples[i], source, row);
		else if (latest)
			series->samples[i].real =
				gale_load_double(source->kind, gale_field_in(row, source)) /
				(source->kind == GALE_TIME ? GALE_SECOND : 1);
	}
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct exporter *exporter = gale_state(task);
	size_t row_size = gale_input(task)->size;
	int64_t now = gale_clock();
	for (unsigned i = 0; i < count; i++) {
		const char *row = (const char *)rows + i * row_size;
		struct prometheus_series *series = series_of(exporter, row);
		gale_count(exporter->overflowed, !series);
		update(exporter, series ? series : exporter->overflow, row, now);
	}
	gale_counter_set(exporter->series_count, gale_table_count(exporter->table));
	return count;
}

static void add_sample(struct exporter *exporter, gale_text labels,
		       const struct prometheus_series *series)
{
	const struct prometheus_metric *metric = &exporter->options->metrics[exporter->metric];
	prometheus_add_sample(exporter->page, metric->name, "", labels,
			      prometheus_is_real(exporter, exporter->metric) ? GALE_DOUBLE
									     : GALE_U64,
			      prometheus_shown(exporter, series, exporter->metric));
}

static void begin_metric(struct exporter *exporter)
{
	const struct prometheus_metric *metric = &exporter->options->metrics[exporter->metric];
	prometheus_add_heading(exporter->page, metric->name, metric->counter ? "counter" : "gauge",
			       metric->help);
}

static void continue_page(struct exporter *exporter)
{
	const struct prometheus_metric *metrics = exporter->options->metrics;
	void *some[SERIES_A_STEP];
	unsigned count =
		gale_table_walk(exporter->table, &exporter->page_cursor, some, SERIES_A_STEP);
	const int64_t now = gale_clock();
	for (unsigned i = 0; i < count; i++)
		if (metrics[exporter->metric].counter || has_gauges(exporter, some[i], now))
			add_sample(exporter, gale_table_text(exporter->table, some[i]), some[i]);
	if (count == SERIES_A_STEP)
		return;

	const char *overflow = exporter->options->overflow_labels;
	if (metrics[exporter->metric].counter && exporter->overflow->updated)
		add_sample(exporter, (gale_text){ overflow, strlen(overflow) }, exporter->overflow);
	exporter->page_cursor = (gale_table_cursor){ 0 };
	if (++exporter->metric < exporter->options->metric_count) {
		begin_metric(exporter);
	} else {
		gale_io_send(exporter->exposition.io, exporter->page);
		exporter->page = NULL;
	}
}

static void continue_sweep(struct exporter *exporter)
{
	void *some[SERIES_A_STEP];
	unsigned count =
		gale_table_walk(exporter->table, &exporter->sweep_cursor, some, SERIES_A_STEP);
	int64_t oldest = gale_clock() - exporter->options->expire;
	for (unsigned i = 0; i < count; i++)
		if (((struct prometheus_series *)some[i])->updated < oldest)
			gale_table_remove(exporter->table, some[i]);
	gale_counter_set(exporter->series_count, gale_table_count(exporter->table));
	exporter->sweeping = count == SERIES_A_STEP;
	if (!exporter->sweeping)
		exporter->sweep_cursor = (gale_table_cursor){ 0 };
}

// Expired series are not removed while a page is being made, because one that was removed and then
// added again could appear on the page twice.
static gale_step resume(gale_task *task)
{
	struct exporter *exporter = gale_state(task);
	if (!exporter->page && (exporter->page = gale_io_receive(exporter->exposition.io))) {
		exporter->exposition.last_page = exporter->linger_until != 0;
		exporter->page->size = exporter->metric = 0;
		begin_metric(exporter);
	}
	if (exporter->page)
		continue_page(exporter);
	else if (exporter->sweeping)
		continue_sweep(exporter);
	else
		return GALE_WAITING;
	return GALE_BUSY;
}

static void tick(gale_task *task)
{
	struct exporter *exporter = gale_state(task);
	exporter->sweeping = !exporter->linger_until;
	gale_wake(task);
}

static void watermark(gale_task *task, gale_time time)
{
	((struct exporter *)gale_state(task))->watermark = time.ns;
}

static gale_step flush(gale_task *task)
{
	struct exporter *exporter = gale_state(task);
	const struct prometheus_options *options = exporter->options;
	if (gale_flush_reason(task) == GALE_FLUSH_STEP) {
		exporter->steps++;
		begin_timeline(exporter);
		return GALE_DONE;
	}
	if (__atomic_load_n(&exporter->exposition.answered, __ATOMIC_RELAXED) ||
	    (options->awaits_scrape && gale_stop_requested(task)))
		return GALE_DONE;
	if (!exporter->linger_until) {
		// The last page shows the gauges of the last window, however long it is awaited.
		// The window of a stray stamp, far beyond the watermark, is not the last.
		const int64_t near = gale_after(exporter->watermark,
						gale_after(exporter->period, GALE_FAR_STAMP));
		if (exporter->last_time <= near)
			exporter->watermark =
				MAX(exporter->watermark, gale_after(exporter->last_time, 1));
		exporter->shows_saved &= gale_flush_reason(task) == GALE_FLUSH_SAVED;
		exporter->ended_at = gale_clock();
		exporter->linger_until = exporter->ended_at + options->linger;
		if (options->awaits_scrape)
			gale_warn(task, "the input has ended; waiting for a scrape of %s",
				  options->address.text);
	}
	if (gale_clock() >= exporter->linger_until) {
		if (options->awaits_scrape)
			gale_fault(task, "nothing scraped the results; set linger to wait longer");
		return GALE_DONE;
	}
	gale_wake_after(task, LINGER_STEP);
	return resume(task);
}

#define OPTION(...) GALE_OPTION(struct prometheus_options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(listen, TEXT, "ADDRESS:PORT of /metrics; a bare port means loopback",
	       .required = true),
	OPTION(labels, LIST, "the fields that tell series apart"),
	OPTION(counters, MAP, "a metric's name, and the field that it adds up, or count for rows"),
	OPTION(gauges, MAP, "a metric's name, and the field whose latest value it shows"),
	OPTION(help, MAP, "a metric's name, and its description"),
	OPTION(expire, DURATION, "drop a series that has had no row for this long; 0 never does",
	       .fallback = "1h"),
	OPTION(max_series, INTEGER, "further label sets add up in one series, overflow=\"true\"",
	       .fallback = "10000", .min = 1, .max = 10000000),
	OPTION(linger, DURATION, "at the end, wait this long for a last scrape; 2m after files"),
};

GALE_BOLT(prometheus, .help = "Serves counters and gauges for Prometheus to scrape",
	  .traits = GALE_EXTERNAL, .options = GALE_OPTIONS(struct prometheus_options, options),
	  .state_size = sizeof(struct exporter), .declare = prometheus_declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, .resume = resume, .tick = tick,
	  .watermark = watermark, .flush = flush);
GALE_EXPORT(prometheus_bolt)
