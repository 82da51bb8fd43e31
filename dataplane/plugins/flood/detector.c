// SPDX-License-Identifier: BSD-3-Clause
// flood_detector: emits a row for each address or prefix that is attacked in a second. This file
// takes its two inputs, and closes the seconds that are over.
#include "detector.h"

#include <sys/param.h>

#include <gale/memory.h>
#include <gale/value.h>

// A window keeps at most so many samples, and one for every BUDGET_PER_SAMPLE bytes of the budget.
// Judging takes some hundred bytes for each. The totals of all open windows may take
// 1/BUDGET_FRACTION of the budget, and so may their samples. Emptied tables may keep
// 1/POOL_FRACTION of the totals' part.
enum { MAX_SAMPLES = 1 << 16, BUDGET_PER_SAMPLE = 4096, BUDGET_FRACTION = 8, POOL_FRACTION = 8 };

static const gale_field total_fields[] = { { "dst", GALE_IP },
					   { "packets", GALE_U64 },
					   { "bytes", GALE_U64 } };

static const gale_field row_fields[] = {
	GALE_FIELD(struct flood_row, window, .help = "the start of the second", .event_time = true,
		   .role = GALE_ROLE_WINDOW, .period = FLOOD_WINDOW),
	GALE_FIELD(struct flood_row, dst, .help = "the address, or the first of the prefix"),
	GALE_FIELD(struct flood_row, pps, .help = "all packets to it in that second"),
	GALE_FIELD(struct flood_row, bps, .help = "and their bits of IP"),
	GALE_FIELD(struct flood_row, target, .help = "such as 192.0.2.1/32 or 192.0.2.0/24"),
	GALE_FIELD(struct flood_row, hosts, .help = "how many of its addresses got packets"),
	GALE_FIELD(
		struct flood_row, kind,
		.help = "syn_flood, amplification, udp_flood, tcp_flood, icmp_flood or ip_flood"),
	GALE_FIELD(struct flood_row, sports, .help = "the attack's main source ports, or many"),
	GALE_FIELD(struct flood_row, dports, .help = "its main destination ports, or many"),
	GALE_FIELD(struct flood_row, sources,
		   .help = "its five largest sources, with their shares"),
};

// Sets which rows are for addresses that are watched. A prefix map would also find an IPv4 address
// inside an IPv6 one, but traffic to such an address is none to the IPv4 host.
static void find_watched(const struct flood_options *options, const gale_ip *addresses,
			 size_t stride, unsigned count, bool *watched)
{
	uint32_t found[GALE_BATCH_MAX];
	memset(watched, true, count);
	if (options->watched != NULL) {
		gale_prefix_map_find(options->watched, addresses, stride, count, found);
		for (unsigned i = 0; i < count; i++)
			watched[i] = found[i] != GALE_NO_PREFIX &&
				     !gale_ip_is_mapped(
					     (const void *)((const char *)addresses + i * stride));
	}
	if (options->excepted != NULL) {
		gale_prefix_map_find(options->excepted, addresses, stride, count, found);
		for (unsigned i = 0; i < count; i++)
			watched[i] &= found[i] == GALE_NO_PREFIX;
	}
}

// Returns NULL if the row's second is over, or there is no room for it.
static struct flood_window *window_of(struct flood_detector *detector, gale_time time)
{
	const int64_t start = flood_window_of(time.ns);
	struct flood_window *window =
		start < detector->watermark ? NULL : window_at(detector, start);
	gale_count(detector->untracked, window == NULL);
	return window;
}

static void take_samples(struct flood_detector *detector, const gale_schema *input,
			 const char *rows, unsigned count, const bool *watched)
{
	const gale_field *const *from = detector->sample_fields;
	for (unsigned i = 0; i < count; i++, rows += input->size) {
		struct flood_sample sample = { 0 };
		for (size_t f = 0; f < GALE_COUNT(flood_sample_fields); f++)
			memcpy((char *)&sample + flood_sample_fields[f].offset,
			       rows + from[f]->offset, gale_kind_size(from[f]->kind));
		struct flood_window *window = watched[i] ? window_of(detector, sample.time) : NULL;
		if (window != NULL)
			window_add_sample(detector, window, &sample);
	}
}

static bool is_marked(const char *row, const gale_field *mark)
{
	return mark != NULL && row[mark->offset];
}

// A host or a prefix that finds no room is judged by its samples alone.
static void add_totals(struct flood_detector *detector, struct flood_window *window,
		       gale_table *table, const gale_ip *addresses,
		       const struct flood_total *totals, unsigned count)
{
	if (!window_add_totals(window, table, addresses, totals, count))
		flood_note_shortage(detector, SHORT_OF_TOTALS);
}

// Every total adds to its prefix, so these are gathered, and their cache misses overlap.
struct prefix_batch {
	gale_ip prefixes[GALE_BATCH_MAX];
	struct flood_total totals[GALE_BATCH_MAX];
	unsigned count;
};

static void add_prefixes(struct flood_detector *detector, struct flood_window *window,
			 struct prefix_batch *batch)
{
	if (window != NULL && batch->count > 0)
		add_totals(detector, window, window->prefixes, batch->prefixes, batch->totals,
			   batch->count);
	batch->count = 0;
}

// A few stragglers are usual, and could not hide an attack.
static void note_late(struct flood_detector *detector, uint64_t packets)
{
	enum { MANY = 1000 };
	if (detector->late_packets < MANY && detector->late_packets + packets >= MANY)
		gale_warn(detector->task,
			  "many packets came after their second had been judged, so attacks among "
			  "them are missed; sort the capture by time");
	detector->late_packets += packets;
}

static void take_totals(struct flood_detector *detector, const gale_schema *input, const char *rows,
			unsigned count, const bool *watched)
{
	const gale_field *time = gale_schema_event_time(input),
			 *dst = gale_schema_find(input, "dst");
	const gale_field *packets = gale_schema_find(input, "packets");
	const gale_field *bytes = gale_schema_find(input, "bytes");
	const gale_field *late = gale_schema_role(input, GALE_MARK_LATE);
	const gale_field *overflow = gale_schema_role(input, GALE_MARK_OVERFLOW);
	const gale_field *marks[FLOOD_MARKS];
	for (size_t m = 0; m < FLOOD_MARKS; m++)
		marks[m] = gale_schema_role(input, GALE_MARK_PARTIAL + m);
	const struct flood_options *options = detector->options;
	struct flood_window *window = NULL;
	struct prefix_batch batch;
	batch.count = 0;
	for (unsigned i = 0; i < count; i++, rows += input->size) {
		const gale_time start = *(const gale_time *)gale_field_in(rows, time);
		if (!watched[i] && !is_marked(rows, overflow))
			continue;
		if (is_marked(rows, late)) {
			note_late(detector, *(const uint64_t *)gale_field_in(rows, packets));
			continue;
		}
		if (window == NULL || window->start != start.ns) {
			add_prefixes(detector, window, &batch);
			if ((window = window_of(detector, start)) == NULL)
				continue;
		}
		for (size_t m = 0; m < FLOOD_MARKS; m++)
			window->marks[m] |= is_marked(rows, marks[m]);
		const struct flood_total total = {
			{ *(const uint64_t *)gale_field_in(rows, packets),
			  *(const uint64_t *)gale_field_in(rows, bytes) },
			.hosts = 1
		};
		const gale_ip *address = gale_field_in(rows, dst);
		if (is_marked(rows, overflow)) {
			window->incomplete = true;
			flood_note_shortage(detector, SHORT_OF_TOTALS);
			continue;
		}
		if (flood_is_busy(&options->limits, total.amount))
			add_totals(detector, window, window->hosts, address, &total, 1);
		batch.prefixes[batch.count] = flood_prefix_of(options, address).ip;
		batch.totals[batch.count] = total;
		batch.count += options->spread > 0;
	}
	add_prefixes(detector, window, &batch);
}

// Judges the windows that start before `limit`. Returns false if it had to yield first.
static bool close_windows(struct flood_detector *detector, int64_t limit)
{
	for (;; detector->judge = NULL) {
		if (detector->judge == NULL) {
			if (detector->window_count == 0 || detector->windows[0]->start >= limit)
				return true;
			if (gale_should_yield(detector->task))
				return false;
			detector->judge = judge_new(detector, window_take_first(detector));
		}
		if (!judge_step(detector->judge))
			return false;
	}
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct flood_detector *detector = gale_state(task);
	// Input waits while seconds are due to be judged, or they would pile up without bound.
	if (!close_windows(detector, detector->watermark))
		return 0;
	const unsigned number = gale_current_input(task);
	const gale_schema *input = gale_input_link(task, number)->schema;
	bool watched[GALE_BATCH_MAX];
	find_watched(detector->options, gale_field_in(rows, gale_schema_find(input, "dst")),
		     input->size, count, watched);
	if (number == detector->options->samples_input)
		take_samples(detector, input, rows, count, watched);
	else
		take_totals(detector, input, rows, count, watched);
	return count;
}

static gale_step resume(gale_task *task)
{
	struct flood_detector *detector = gale_state(task);
	if (!close_windows(detector, detector->watermark))
		return GALE_BUSY;
	gale_advance(task, (gale_time){ detector->watermark });
	return GALE_WAITING;
}

static void watermark(gale_task *task, gale_time time)
{
	((struct flood_detector *)gale_state(task))->watermark = flood_window_of(time.ns);
	if (resume(task) == GALE_BUSY)
		gale_wake(task);
}

static gale_step flush(gale_task *task)
{
	struct flood_detector *detector = gale_state(task);
	const gale_flush_kind reason = gale_flush_reason(task);
	if (reason == GALE_FLUSH_SAVED || reason == GALE_FLUSH_TREES)
		return GALE_DONE;
	if (!close_windows(detector, INT64_MAX))
		return GALE_BUSY;
	gale_advance(task, (gale_time){ detector->watermark });
	detector->watermark = INT64_MIN;
	return GALE_DONE;
}

static bool read_prefixes(gale_node *node, const char *option, gale_list items,
			  gale_prefix_map **map)
{
	GALE_AUTO_FREE gale_prefix *prefixes = NULL;
	size_t count = 0;
	for (size_t i = 0; i < items.count; i++) {
		gale_prefix prefix;
		const char *text = items.items[i],
			   *problem = gale_parse_prefix(text, strlen(text), &prefix);
		if (problem != NULL)
			return gale_refuse(node, option, "%s: \"%s\": %s%s", option, text, problem,
					   strchr(text, ',') ? "; give each prefix apart" : "");
		GALE_APPEND(prefixes, count, prefix);
	}
	*map = count > 0 ? gale_prefix_map_new(prefixes, count, SIZE_MAX) : NULL;
	return true;
}

static bool use_fields(gale_node *node, unsigned input, const gale_field *fields, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const gale_field *field = gale_use_in(node, "from", input, fields[i].name);
		if (field == NULL)
			return false;
		if (field->kind != fields[i].kind)
			return gale_refuse(node, "from", "the field \"%s\" must be of kind %s",
					   field->name, gale_kind_name(fields[i].kind));
	}
	return true;
}

// Its rows have the marks of the totals, except that late and overflow rows are never judged.
static void declare_output(gale_node *node, unsigned input)
{
	const gale_schema *totals = gale_offered(node, input);
	gale_field *fields =
		gale_node_alloc(node, GALE_COUNT(row_fields) + FLOOD_MARKS, sizeof *fields);
	gale_schema *schema = gale_node_alloc(node, 1, sizeof *schema);
	*schema = (gale_schema){ memcpy(fields, row_fields, sizeof row_fields),
				 GALE_COUNT(row_fields), sizeof(struct flood_row) };
	for (const gale_field *field = totals->fields; field < totals->fields + totals->count;
	     field++) {
		if (gale_field_is_mark(field) || field->event_time)
			gale_use_in(node, NULL, input, field->name);
		if (gale_field_is_mark(field) && field->role >= GALE_MARK_PARTIAL) {
			fields[schema->count] = *field;
			fields[schema->count++].offset =
				offsetof(struct flood_row, marks) + field->role - GALE_MARK_PARTIAL;
		}
	}
	gale_declare_stream(node, "default", schema);
}

static bool declare(gale_node *node, void *untyped)
{
	struct flood_options *options = untyped;
	const gale_field *time = NULL;
	if (gale_offered_inputs(node) == 2) {
		options->samples_input = gale_schema_find(gale_offered(node, 1), "chance") != NULL;
		time = gale_schema_event_time(gale_offered(node, !options->samples_input));
	}
	if (time == NULL || time->period != FLOOD_WINDOW)
		return gale_refuse(
			node, "from",
			"it needs two inputs: a flood_sampler, and an aggregate of packets "
			"and bytes by dst with a window of 1s");
	if (options->spread == 1)
		return gale_refuse(node, "spread",
				   "spread must be at least 2, or 0 for no prefixes");
	for (unsigned is4 = 0; is4 < 2; is4++) {
		const gale_ip ones = gale_ip_from_number(~(gale_ip_number)0, is4);
		options->masks[is4] =
			gale_ip_mask(&ones, is4 ? options->ipv4_prefix : options->ipv6_prefix);
	}
	// A file's samples would otherwise run many seconds ahead of its totals, and use the memory
	// up.
	if (!gale_offered_live(node))
		gale_declare_traits(node, GALE_ALIGNS | GALE_LOCKSTEP);
	declare_output(node, !options->samples_input);
	return use_fields(node, options->samples_input, flood_sample_fields,
			  GALE_COUNT(flood_sample_fields)) &&
	       use_fields(node, !options->samples_input, total_fields, GALE_COUNT(total_fields)) &&
	       flood_limits_declare(node, &options->limits) &&
	       read_prefixes(node, "prefixes", options->prefixes, &options->watched) &&
	       read_prefixes(node, "except", options->except, &options->excepted) &&
	       gale_declare_key(node, NULL, (gale_list){ 0 });
}

static void release(void *untyped)
{
	struct flood_options *options = untyped;
	gale_prefix_map_free(options->watched);
	gale_prefix_map_free(options->excepted);
}

static bool prepare(gale_task *task)
{
	struct flood_detector *detector = gale_state(task);
	*detector = (struct flood_detector){
		.task = task,
		.options = gale_options(task),
		.account = { task, .limit = gale_budget(task) / BUDGET_FRACTION },
		.sample_account = { task, .limit = gale_budget(task) / BUDGET_FRACTION },
		.max_samples = MIN(gale_budget(task) / BUDGET_PER_SAMPLE, (size_t)MAX_SAMPLES),
		.watermark = INT64_MIN,
		.untracked = gale_counter_new(task, "untracked"),
	};
	detector->prefix_tables =
		(gale_table_pool){ &detector->account, sizeof(gale_ip), sizeof(struct flood_total),
				   detector->account.limit / POOL_FRACTION };
	const gale_schema *samples =
		gale_input_link(task, detector->options->samples_input)->schema;
	for (size_t f = 0; f < GALE_COUNT(flood_sample_fields); f++)
		detector->sample_fields[f] = gale_schema_find(samples, flood_sample_fields[f].name);
	flood_keep_state(detector);
	return true;
}

static void cleanup(gale_task *task)
{
	struct flood_detector *detector = gale_state(task);
	judge_cancel(detector->judge);
	for (size_t i = 0; i < detector->window_count; i++)
		while (!window_dismantle(detector, detector->windows[i]))
			continue;
	while (!gale_table_pool_dismantle(&detector->prefix_tables))
		continue;
	free(detector->slots);
}

#define OPTION(...) GALE_OPTION(struct flood_options, __VA_ARGS__)

static const gale_option option_table[] = {
	FLOOD_LIMIT_OPTIONS,
	OPTION(prefixes, LIST, "watch only the addresses in these"),
	OPTION(except, LIST, "never watch the addresses in these prefixes"),
	OPTION(spread, INTEGER,
	       "the fewest addresses that make an attack one on their prefix; 0 for never",
	       .fallback = "8", .max = 4096),
	OPTION(ipv4_prefix, INTEGER, "the length of such a prefix", .fallback = "24", .max = 31),
	OPTION(ipv6_prefix, INTEGER, "the same for IPv6", .fallback = "48", .max = 127),
};

GALE_BOLT(flood_detector,
	  .help = "Emits a row for each address or prefix that is attacked in a second, with the "
		  "attack's kind, ports and sources. Give its rows to an alert.",
	  .traits = GALE_MIXED_INPUTS | GALE_UNORDERED | GALE_REORDERS,
	  .options = GALE_OPTIONS(struct flood_options, option_table),
	  .state_size = sizeof(struct flood_detector), .declare = declare, .release = release,
	  .prepare = prepare, .cleanup = cleanup, .execute = execute, .watermark = watermark,
	  .resume = resume, .flush = flush);
GALE_EXPORT(flood_detector_bolt)
