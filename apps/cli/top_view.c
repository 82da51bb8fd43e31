// SPDX-License-Identifier: BSD-3-Clause
// The tables of `gale top`, each of which fits 80 columns unless names are long.
#include "apps/cli/top_view.h"

#include <ctype.h>
#include <math.h>

#include <gale/memory.h>

enum { METER_WIDTH = 10, STALLS_SHOWN = 5 };

// Writes the text word by word, and continues at `indent` on a new line when it reaches `width`.
static void add_sentence(struct sheet *sheet, enum sheet_style style, const char *text,
			 size_t indent, size_t width)
{
	for (size_t used = indent; *text;) {
		size_t word = strcspn(text, " ");
		if (isdigit((unsigned char)*text) && text[word]) // a number keeps its unit
			word += 1 + strcspn(text + word + 1, " ");
		if (used + 1 + word > width && used > indent) {
			sheet_newline(sheet);
			sheet_write(sheet, PLAIN, "%*s", (int)indent, "");
			used = indent;
		}
		sheet_write(sheet, style, " %.*s", (int)word, text);
		used += 1 + word;
		text += word + (text[word] == ' ');
	}
	sheet_newline(sheet);
}

static void add_p99(struct sheet *sheet, const char *label,
		    const struct snapshot_histogram *latency)
{
	if (latency->count)
		sheet_write(sheet, PLAIN, "  %s p99 %s", label,
			    gale_human_duration(latency->p99).text);
}

static void add_header(struct sheet *sheet, const struct snapshot *snapshot,
		       const struct snapshot_period *period, size_t width)
{
	sheet_write(sheet, STRONG, "%s  ", snapshot->name);
	sheet_write(sheet, strcmp(snapshot->state, "active") ? WARNING : GOOD, "%s",
		    snapshot->state);
	sheet_write(sheet, PLAIN, "  %s  %s", show_uptime(snapshot->uptime).text,
		    gale_human(period->rate, " tuples/s").text);
	add_p99(sheet, "to sink", &period->arrival_to_sink_ns);
	add_p99(sheet, "complete", &period->complete_ns);
	sheet_newline(sheet);

	const bool none = strcmp(snapshot->bottleneck.kind, "none") == 0;
	const bool loss = strcmp(snapshot->bottleneck.kind, "loss") == 0;
	// A run of an earlier version gives no title.
	const char *title = snapshot->bottleneck.title;
	GALE_AUTO_FREE char *label = gale_sprintf("%s:", title[0] ? title : "Verdict");
	sheet_write(sheet, none ? GOOD : loss ? ALARM : WARNING, "%s", label);
	add_sentence(sheet, STRONG, snapshot->bottleneck.summary, strlen(label), width);
	sheet_write(sheet, PLAIN, "%*s", (int)strlen(label), "");
	add_sentence(sheet, QUIET, snapshot->bottleneck.advice, strlen(label), width);
	sheet_newline(sheet);
}

static void add_share(struct sheet *sheet, double share, double warn_from)
{
	sheet_cell(sheet, share >= warn_from ? WARNING : PLAIN, "%.0f%%", 100 * share);
}

static void add_amount(struct sheet *sheet, double amount, bool is_loss)
{
	sheet_cell(sheet, is_loss && amount ? ALARM : PLAIN, "%s", gale_human(amount, "").text);
}

static void add_quantile(struct sheet *sheet, uint64_t samples, uint64_t ns)
{
	sheet_cell(sheet, samples ? PLAIN : QUIET, "%s",
		   samples ? gale_human_duration(ns).text : "-");
}

static void add_place(struct sheet *sheet, const struct snapshot_place *place)
{
	sheet_cell(sheet, PLAIN, "%s%s%s", place->host ?: "", place->host ? ":" : "",
		   place->cpu < 0 ? "-" : gale_show(GALE_I32, &place->cpu).text);
}

// Draws the table and an empty line, unless the table has no rows.
static void end_table(struct sheet *sheet)
{
	if (sheet_end_table(sheet))
		sheet_newline(sheet);
}

static void add_lcores(struct sheet *sheet, const struct snapshot *snapshot,
		       enum snapshot_span span)
{
	sheet_table(sheet, GALE_CHOICES("CPU", "<BUSY", "TAKEN", "CYCLES", "BATCH", "    p50",
					"    p99", "  p99.9", "    MAX"));
	SNAPSHOT_FOREACH(lcore, snapshot->lcores) {
		const struct snapshot_period *period = &lcore->period[span];
		const struct snapshot_histogram *latency = &period->latency_ns;
		add_place(sheet, &lcore->place);
		sheet_cell(sheet, period->busy >= 0.9 ? WARNING : GOOD, "[%-*.*s] %3.0f%%",
			   METER_WIDTH, (int)lround(period->busy * METER_WIDTH), "||||||||||",
			   100 * period->busy);
		add_share(sheet, period->preempted, 0.1);
		sheet_cell(sheet, PLAIN, "%.0f", period->cycles_per_tuple);
		sheet_cell(sheet, PLAIN, "%.0f", period->batch_size.mean);
		add_quantile(sheet, latency->count, latency->p50);
		add_quantile(sheet, latency->count, latency->p99);
		add_quantile(sheet, latency->count, latency->p999);
		add_quantile(sheet, latency->count, latency->max);
	}
	end_table(sheet);
}

static void add_tasks(struct sheet *sheet, const struct snapshot *snapshot, enum snapshot_span span)
{
	sheet_table(sheet, GALE_CHOICES("<TASK", "CPU", "TUPLES/S", "BUSY", "HELD", "RING",
					"WAIT p99", "SERVICE p99", "    MAX"));
	SNAPSHOT_FOREACH(task, snapshot->tasks) {
		const struct snapshot_period *period = &task->period[span];
		const bool is_bottleneck = strcmp(task->name, snapshot->bottleneck.task ?: "") == 0;
		sheet_cell(sheet, is_bottleneck ? WARNING : PLAIN, "%s", task->name);
		add_place(sheet, &task->place);
		add_amount(sheet, period->rate, false);
		add_share(sheet, period->busy, 0.9);
		add_share(sheet, period->backpressured, INFINITY);
		add_share(sheet, task->ring_fill, 0.9);
		add_quantile(sheet, period->queue_wait_ns.count, period->queue_wait_ns.p99);
		add_quantile(sheet, period->service_ns.count, period->service_ns.p99);
		add_quantile(sheet, period->service_ns.count, period->service_ns.max);
	}
	end_table(sheet);
}

static void add_ring_wait(struct sheet *sheet, const struct snapshot_port *port,
			  enum snapshot_span span)
{
	const struct snapshot_counter *stamps = SNAPSHOT_FIND(port->counters, "arrival_stamps");
	const struct snapshot_histogram *wait = &port->period[span].ring_wait_ns;
	if (!stamps || stamps->value)
		add_quantile(sheet, wait->count, wait->p99);
	else
		sheet_cell(sheet, QUIET, "no stamps");
}

static void add_ports(struct sheet *sheet, const struct snapshot *snapshot, enum snapshot_span span)
{
	sheet_table(sheet, GALE_CHOICES("<PORT", "PACKETS/S", "RING WAIT p99", "DROPPED",
					"ALL RECEIVED", "ALL DROPPED"));
	SNAPSHOT_FOREACH(port, snapshot->ports) {
		if (SNAPSHOT_FIND(port->counters, "sent") &&
		    !SNAPSHOT_FIND(port->counters, "queues"))
			continue;
		sheet_cell(sheet, PLAIN, "%s", port->name);
		add_amount(sheet, port->period[span].rate, false);
		add_ring_wait(sheet, port, span);
		add_amount(sheet, port->period[span].counts.packets.dropped, true);
		add_amount(sheet, port->period[WHOLE_RUN].counts.packets.received, false);
		add_amount(sheet, port->period[WHOLE_RUN].counts.packets.dropped, true);
	}
	end_table(sheet);

	sheet_table(sheet, GALE_CHOICES("<PORT", "ALL SENT", "ALL UNSENT"));
	SNAPSHOT_FOREACH(port, snapshot->ports) {
		const struct snapshot_counter *sent = SNAPSHOT_FIND(port->counters, "sent");
		const struct snapshot_counter *unsent = SNAPSHOT_FIND(port->counters, "unsent");
		if (!sent || !unsent)
			continue;
		sheet_cell(sheet, PLAIN, "%s", port->name);
		add_amount(sheet, sent->value, false);
		add_amount(sheet, unsent->value, true);
	}
	end_table(sheet);
}

static void add_losses(struct sheet *sheet, const struct snapshot *snapshot)
{
	sheet_table(sheet, GALE_CHOICES("<LOST AT", "<CAUSE", "ALL LOST", "<UNIT"));
	SNAPSHOT_FOREACH(loss, snapshot->losses) {
		sheet_cell(sheet, PLAIN, "%s", loss->where);
		sheet_cell(sheet, PLAIN, "%s", loss->cause);
		add_amount(sheet, loss->count, true);
		sheet_cell(sheet, PLAIN, "%ss", loss->unit);
	}
	end_table(sheet);
}

static void add_checkpoints(struct sheet *sheet, const struct snapshot_checkpoints *checkpoints)
{
	if (!checkpoints->interval_ns)
		return;
	sheet_table(sheet, GALE_CHOICES("CHECKPOINTS", "FAILED", "LAST SIZE", "TOOK", "AGE"));
	add_amount(sheet, checkpoints->taken, false);
	add_amount(sheet, checkpoints->failed, true);
	sheet_cell(sheet, PLAIN, "%s", gale_human(checkpoints->bytes, "B").text);
	add_quantile(sheet, checkpoints->taken, checkpoints->duration_ns);
	add_quantile(sheet, checkpoints->taken, checkpoints->age_ns);
	end_table(sheet);
}

void top_view(struct sheet *sheet, const struct snapshot *snapshot, enum snapshot_span span,
	      size_t width)
{
	add_header(sheet, snapshot, &snapshot->period[span], width);
	add_lcores(sheet, snapshot, span);
	add_tasks(sheet, snapshot, span);
	add_ports(sheet, snapshot, span);
	add_losses(sheet, snapshot);
	add_checkpoints(sheet, &snapshot->checkpoints);

	sheet_table(sheet, GALE_CHOICES("WORKER", "<MACHINE", "<STATE", "RESTARTS", "<LAST ERROR"));
	SNAPSHOT_FOREACH(worker, snapshot->workers) {
		sheet_cell(sheet, PLAIN, "%d", worker->worker);
		sheet_cell(sheet, PLAIN, "%s", worker->machine);
		sheet_cell(sheet, PLAIN, "%s", worker->state);
		add_amount(sheet, worker->restarts, true);
		sheet_cell(sheet, PLAIN, "%s", worker->last_error);
	}
	end_table(sheet);

	sheet_table(sheet, GALE_CHOICES("<WORST STALLS", "<TASK", "CPU", "LENGTH", "<CAUSE"));
	for (size_t i = 0; i < snapshot->stalls.count && i < STALLS_SHOWN; i++) {
		const struct snapshot_stall *stall = &snapshot->stalls.items[i];
		sheet_cell(sheet, PLAIN, "%.19sZ", stall->time);
		sheet_cell(sheet, PLAIN, "%s", stall->task ?: "");
		add_place(sheet, &stall->place);
		sheet_cell(sheet, PLAIN, "%s", gale_human_duration(stall->duration_ns).text);
		sheet_cell(sheet, PLAIN, "%s", stall->cause);
	}
	end_table(sheet);
}
