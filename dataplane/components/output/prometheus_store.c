// SPDX-License-Identifier: BSD-3-Clause
// Saves the series of prometheus. Prometheus takes a counter that falls for one that has restarted
// from zero, and counts all of its value again. A restore must therefore never go below a value
// that was scraped, so the page shows each counter as the last durable checkpoint has it.
#include <gale/state.h>

#include "prometheus.h"

enum { SERIES_A_STEP = 64 };

// One sample. The series for overflow is marked, since any text may be a series' labels.
struct prometheus_saved {
	gale_text labels, metric;
	uint64_t bits;
	gale_time gauge_time;
	bool overflow, counter, real;
};

const union prometheus_sample *prometheus_shown(const struct exporter *exporter,
						const struct prometheus_series *series,
						size_t metric)
{
	size_t copy = SAMPLE_LIVE;
	if (exporter->shows_saved && exporter->options->metrics[metric].counter)
		copy = atomic_load(&exporter->committed) ? SAMPLE_SAVED : SAMPLE_BEFORE;
	return &series->samples[copy * exporter->options->metric_count + metric];
}

static void save_series(struct exporter *exporter, struct prometheus_series *series, gale_out *out)
{
	const size_t count = exporter->options->metric_count;
	const bool overflow = series == exporter->overflow;
	for (size_t i = 0; i < count; i++) {
		const struct prometheus_metric *metric = &exporter->options->metrics[i];
		union prometheus_sample *sample = &series->samples[i];
		if (exporter->committed)
			sample[SAMPLE_BEFORE * count] = sample[SAMPLE_SAVED * count];
		sample[SAMPLE_SAVED * count] = *sample;
		if (metric->counter || series->gauge_set)
			GALE_EMIT(out, GALE_UNANCHORED,
				  (struct prometheus_saved){
					  overflow ? (gale_text){ "" }
						   : gale_table_text(exporter->table, series),
					  { metric->name, strlen(metric->name) },
					  sample->integer,
					  { series->gauge_steps == exporter->steps
						    ? series->gauge_time
						    : INT64_MIN },
					  overflow,
					  metric->counter,
					  prometheus_is_real(exporter, i) });
	}
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct exporter *exporter = argument;
	for (unsigned count = SERIES_A_STEP; count == SERIES_A_STEP;) {
		if (gale_out_blocked(out))
			return GALE_BUSY;
		void *some[SERIES_A_STEP];
		count = gale_table_walk(exporter->table, &exporter->save_cursor, some,
					SERIES_A_STEP);
		for (unsigned i = 0; i < count; i++)
			save_series(exporter, some[i], out);
		if (count == SERIES_A_STEP && gale_should_yield(task))
			return GALE_BUSY;
	}
	if (exporter->overflow->updated)
		save_series(exporter, exporter->overflow, out);
	exporter->save_cursor = (gale_table_cursor){ 0 };
	exporter->committed = false;
	return GALE_DONE;
}

// A metric that an edit has added starts from zero, and one that it has removed is dropped.
static void load_sample(struct exporter *exporter, const struct prometheus_saved *saved,
			size_t metric)
{
	void *found = exporter->overflow;
	if (!saved->overflow && !gale_table_add(exporter->table, &saved->labels, 0, 1, &found))
		return;
	struct prometheus_series *series = found;
	series->updated = gale_clock();
	for (size_t copy = 0; copy < SAMPLE_COPIES; copy++)
		series->samples[copy * exporter->options->metric_count + metric].integer =
			saved->bits;
	if (!saved->counter) {
		series->gauge_set = series->updated;
		series->gauge_time = saved->gauge_time.ns;
	}
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)task;
	struct exporter *exporter = argument;
	for (const struct prometheus_saved *saved = rows; count--; saved++) {
		for (size_t i = 0; i < exporter->options->metric_count; i++) {
			const struct prometheus_metric *metric = &exporter->options->metrics[i];
			if (strlen(metric->name) == saved->metric.size &&
			    memcmp(metric->name, saved->metric.data, saved->metric.size) == 0 &&
			    metric->counter == saved->counter &&
			    prometheus_is_real(exporter, i) == saved->real)
				load_sample(exporter, saved, i);
		}
	}
	gale_counter_set(exporter->series_count, gale_table_count(exporter->table));
	return true;
}

static void commit(gale_task *task)
{
	((struct exporter *)gale_state(task))->committed = true;
}

static const gale_store store = {
	"series",
	.schema = GALE_FIELDS(struct prometheus_saved, labels, metric, bits, gauge_time, overflow,
			      counter, real),
	.routing = GALE_TO_ANY,
	.save = save,
	.load = load,
};

void prometheus_keep(gale_task *task)
{
	struct exporter *exporter = gale_state(task);
	gale_store own = store;
	own.meaning = exporter->options->meaning;
	own.argument = exporter;
	gale_keep(task, own);
	gale_hook_state(task,
			(gale_state_hooks){ .commit = commit, .fixed = "it serves one address" });
}
