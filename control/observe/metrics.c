// SPDX-License-Identifier: BSD-3-Clause
// Writes each member that members.c gives a metric. Prometheus wants a metric's samples together,
// so the outer loop is over the members, and the inner ones over topologies and their items.
#include "control/observe/metrics.h"

#include <math.h>

#include "control/observe/members.h"
#include "dataplane/components/output/prometheus_text.h"

struct metrics_writer {
	gale_buffer *out, labels;
	struct snapshot *const *snapshots;
	size_t count;
};

static void add_label(gale_buffer *labels, const char *name, const char *text)
{
	prometheus_add_label(labels, name, GALE_TEXT, &(gale_text){ text, strlen(text) });
}

static void add_labels(gale_buffer *labels, const struct snapshot_member *members, const char *item)
{
	for (const struct snapshot_member *row = members; row->name; row++) {
		const void *value = item + row->offset;
		if (row->label && row->type == MEMBER_TEXT && *(const char **)value)
			add_label(labels, row->label, *(const char **)value);
		else if (row->label && row->type == MEMBER_ID && *(const int *)value >= 0)
			prometheus_add_label(labels, row->label, GALE_I32, value);
	}
}

static void write_sample(struct metrics_writer *writer, const struct snapshot_member *row,
			 const char *suffix, gale_kind kind, const void *value)
{
	prometheus_add_sample(writer->out, row->metric, suffix,
			      (gale_text){ writer->labels.data, writer->labels.size }, kind, value);
}

static void write_count(struct metrics_writer *writer, const struct snapshot_member *row,
			const char *suffix, uint64_t count)
{
	if (strstr(row->name, "_ns"))
		write_sample(writer, row, suffix, GALE_DOUBLE,
			     &(double){ (double)count / GALE_SECOND });
	else
		write_sample(writer, row, suffix, GALE_U64, &count);
}

// As is usual for a summary, the quantiles are recent and the totals are those of the whole run.
static void write_summary(struct metrics_writer *writer, const struct snapshot_member *row,
			  const struct snapshot_histogram *run)
{
	const struct snapshot_histogram *minute =
		(const void *)((const char *)run + LAST_MINUTE * sizeof(struct snapshot_period));
	static const char *const quantiles[] = { "0.5", "0.99", "0.999", "1" };
	const uint64_t values[] = { minute->p50, minute->p99, minute->p999, minute->max };
	const size_t shared = writer->labels.size;
	for (size_t i = 0; i < GALE_COUNT(quantiles); i++) {
		add_label(&writer->labels, "quantile", quantiles[i]);
		if (minute->count)
			write_count(writer, row, "", values[i]);
		else
			write_sample(writer, row, "", GALE_DOUBLE, &(double){ NAN });
		writer->labels.size = shared;
	}
	write_count(writer, row, "_sum", run->sum);
	write_sample(writer, row, "_count", GALE_U64, &run->count);
}

static void write_value(struct metrics_writer *writer, const struct snapshot_member *row,
			const void *value)
{
	if (row->type == MEMBER_HISTOGRAM) {
		write_summary(writer, row, value);
	} else if (row->type == MEMBER_COUNT) {
		write_count(writer, row, "", *(const uint64_t *)value);
	} else if (row->type == MEMBER_STRUCT) {
		add_labels(&writer->labels, row->members, value);
		write_count(writer, row, "", 1);
	} else if (row->type == MEMBER_MAP) {
		const SNAPSHOT_LIST(struct snapshot_counter) *counters = value;
		const size_t shared = writer->labels.size;
		SNAPSHOT_FOREACH(counter, *counters) {
			add_label(&writer->labels, row->label, counter->name);
			write_count(writer, row, "", counter->value);
			writer->labels.size = shared;
		}
	} else if (row->type == MEMBER_REAL || *(const int *)value >= 0) {
		write_sample(writer, row, "", row->type == MEMBER_ID ? GALE_I32 : GALE_DOUBLE,
			     value);
	}
}

// The value lies at `offset` in each item of the snapshot's member `outer`, if that is a list. It
// lies in the snapshot itself if `outer` is a struct or NULL.
static void write_metric(struct metrics_writer *writer, const struct snapshot_member *outer,
			 const struct snapshot_member *row, size_t offset)
{
	const struct snapshot_member *list = outer && outer->item_size ? outer : NULL;
	prometheus_add_heading(writer->out, row->metric, row->metric_type, row->help);
	for (size_t s = 0; s < writer->count; s++) {
		const char *snapshot = (const char *)writer->snapshots[s];
		if (outer && member_is_absent(outer, snapshot + outer->offset))
			continue;
		const member_list *items = list ? (const void *)(snapshot + list->offset) : NULL;
		for (size_t i = 0; i < (list ? items->count : 1); i++) {
			const char *item = list ? items->items + i * list->item_size : snapshot;
			writer->labels.size = 0;
			add_labels(&writer->labels, snapshot_members, snapshot);
			if (list)
				add_labels(&writer->labels, list->members, item);
			write_value(writer, row, item + offset);
		}
	}
}

static void write_members(struct metrics_writer *writer, const struct snapshot_member *outer,
			  const struct snapshot_member *members, size_t offset)
{
	for (const struct snapshot_member *row = members; row->name; row++) {
		if (row->metric)
			write_metric(writer, outer, row, offset + row->offset);
		else if (row->item_size && outer == NULL)
			write_members(writer, row, row->members, 0);
		else if (row->type == MEMBER_STRUCT && !row->name[0]) // the whole run's figures
			write_members(writer, outer, row->members, offset + row->offset);
		else if (row->type == MEMBER_STRUCT && row->presence == OMITTED_IF_NONE)
			write_members(writer, row, row->members, row->offset);
	}
}

void metrics_write(gale_buffer *out, struct snapshot *const *snapshots, size_t count)
{
	struct metrics_writer writer = { .out = out, .snapshots = snapshots, .count = count };
	write_members(&writer, NULL, snapshot_members, 0);
	gale_buffer_free(&writer.labels);
}
