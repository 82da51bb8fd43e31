// SPDX-License-Identifier: BSD-3-Clause
// Components written the plain way: a send for each tuple, and views without GALE_PADDED.
#include <sys/mman.h>
#include <sys/param.h>

#include "dataplane/runtime/stream.h"
#include "tests/engine/checks.h"

struct sent_row {
	gale_time time;
	gale_text text;
};

static const gale_field sent_fields[] = {
	GALE_FIELD(struct sent_row, time, .event_time = true),
	GALE_FIELD(struct sent_row, text),
};
#define ROW GALE_SCHEMA(struct sent_row, sent_fields)

// How the spout behaves, and what the sink saw.
static struct {
	int64_t count, next;
	int64_t watermark_every, slow_from, stop_at;
	uint64_t pending, most_pending;
	int64_t seen, batches, wrong, watermark, most_ahead;
} run;

// The texts have every size up to a few hundred bytes, and now and then one of many kilobytes.
static gale_text text_of(int64_t number, char *buffer)
{
	const size_t size = number % 997 ? number % (number % 5 ? 20 : 300) : 9000;
	for (size_t i = 0; i < size; i++)
		buffer[i] = (char)(number * 31 + i);
	return (gale_text){ buffer, size };
}

static gale_step emit_one(gale_task *task)
{
	static char reused[9000];
	if (run.next == run.count)
		return GALE_DONE;
	if (run.slow_from && run.next >= run.slow_from) {
		run.most_ahead = MAX(run.most_ahead, run.next - MAX(run.seen, run.slow_from));
		for (const int64_t start = gale_clock(); gale_clock() - start < CALLBACK_BUDGET;)
			;
	}
	const int64_t number = run.next++;
	run.pending++;
	run.most_pending = MAX(run.most_pending, run.pending);
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, gale_track(task, number),
		  (struct sent_row){ { number }, text_of(number, reused) });
	gale_out_end(&out);
	if (run.watermark_every && run.next % run.watermark_every == 0)
		gale_advance(task, (gale_time){ run.next });
	if (run.next == run.stop_at)
		gale_request_stop(task);
	return GALE_BUSY;
}

static void count_ack(gale_task *task, uint64_t id)
{
	(void)task, (void)id;
	run.pending--;
}

static unsigned forward_singly(gale_task *task, const void *rows, unsigned count)
{
	for (size_t i = 0; i < count; i++) {
		gale_out out = gale_out_begin(task, 0);
		memcpy(gale_emit(&out, i), (const char *)rows + i * out.row_size, out.row_size);
		gale_out_end(&out);
	}
	return count;
}

static unsigned check_rows(gale_task *task, const void *input, unsigned count)
{
	(void)task;
	const struct sent_row *rows = input;
	for (unsigned i = 0; i < count; i++, run.seen++) {
		char buffer[9000];
		const gale_text text = text_of(run.seen, buffer);
		run.wrong += rows[i].time.ns != run.seen || run.seen < run.watermark ||
			     rows[i].text.size != text.size ||
			     (text.size && memcmp(rows[i].text.data, text.data, text.size) != 0);
	}
	run.batches++;
	return count;
}

static void note_watermark(gale_task *task, gale_time time)
{
	(void)task;
	run.watermark = time.ns;
}

GALE_SPOUT(single, .traits = GALE_TRACKED, .output = ROW, .next = emit_one, .ack = count_ack);
GALE_BOLT(singly, .input = ROW, .output = ROW, .execute = forward_singly);
GALE_BOLT(checker, .input = ROW, .execute = check_rows, .watermark = note_watermark);

static void run_singly(gale_topology *topology, unsigned sink_cpu)
{
	pin(gale_add(topology, "spout", &single_spout), 0);
	gale_node *forward = gale_add(topology, "forward", &singly_bolt);
	gale_node *sink = gale_add(topology, "sink", &checker_bolt);
	GALE_FROM(forward, "spout");
	GALE_FROM(sink, "forward");
	pin(forward, 0);
	pin(sink, sink_cpu);
	expect_success(run_to_end(topology));
	cr_assert_eq(run.seen, run.stop_at ?: run.count);
	cr_assert_eq(run.wrong, 0);
	cr_assert_eq(run.pending, 0);
}

Test(sends, single_tuples_keep_their_order_and_texts_and_precede_their_watermarks)
{
	for (unsigned cpu = 0; cpu < 2; cpu++) {
		run = (__typeof__(run)){ .count = 20000, .watermark_every = 37 };
		run_singly(topology_on(2), cpu);
		cr_assert_eq(run.watermark, 20000 / 37 * 37);
	}
}

// It counts the batches of a bolt that is fed full ones, since those of a spout depend on its
// speed.
Test(sends, a_bolt_that_sends_each_tuple_still_makes_batches)
{
	gale_topology *topology = topology_on(1);
	struct feed feed = { .count = 50000 };
	struct probe probe = { 0 };
	gale_type type = singly_bolt;
	type.input = type.output = feed_type.output;
	add_feed(topology, "feed", &feed);
	GALE_FROM(gale_add(topology, "forward", &type), "feed");
	add_probe(topology, "probe", &probe, "forward");
	gale_worker *worker = start(topology);
	cr_assert(gale_wait(worker));
	cr_assert_eq(probe.seen, feed.count);
	cr_assert_eq(probe.disorder, 0);
	cr_assert_lt(gale_counter_get(&task_named(worker, "probe")->stats->batches),
		     feed.count / 20);
	gale_worker_free(worker);
	gale_topology_free(topology);
}

Test(sends, a_spout_that_turns_slow_has_few_rows_waiting)
{
	for (int64_t slow_from = 5000; slow_from < 5004; slow_from++) {
		run = (__typeof__(run)){ .count = slow_from + 20, .slow_from = slow_from };
		run_singly(topology_on(1), 0);
		cr_assert_leq(run.most_ahead, 3);
	}
}

Test(sends, a_turn_ends_at_max_pending_and_at_a_stop)
{
	run = (__typeof__(run)){ .count = 9000, .stop_at = 3003 };
	gale_topology *topology = topology_on(2);
	gale_configure(topology, "max_pending", "7");
	run_singly(topology, 1);
	cr_assert_eq(run.most_pending, 7);
}

static bool declare_ends(gale_node *node, void *options)
{
	(void)options;
	gale_declare_stream(node, "ends", &single_spout.output);
	return true;
}

// Every fifth row is on the second stream.
static gale_step emit_in_groups(gale_task *task)
{
	char buffer[9000];
	gale_out out = gale_out_begin(task, run.next % 5 == 4);
	const gale_text text = text_of(run.next, buffer);
	GALE_EMIT(&out, GALE_UNANCHORED,
		  (struct sent_row){
			  { run.next },
			  { memcpy(gale_scratch(task, text.size + 1), text.data, text.size),
			    text.size } });
	gale_out_end(&out);
	return ++run.next < run.count ? GALE_BUSY : GALE_DONE;
}

GALE_SPOUT(grouped, .traits = GALE_PADDED, .output = ROW, .declare = declare_ends,
	   .next = emit_in_groups);

Test(sends, streams_that_meet_again_on_one_lcore_keep_the_order_of_their_sends)
{
	// These traits spare the bolts a merge by event time, which would hide any disorder.
	gale_type forward = singly_bolt, sink = checker_bolt;
	forward.traits = sink.traits = GALE_UNORDERED;
	for (int detour = 0; detour < 2; detour++) {
		run = (__typeof__(run)){ .count = 5000 };
		gale_topology *topology = topology_on(1);
		gale_add(topology, "spout", &grouped_spout);
		if (detour)
			GALE_FROM(gale_add(topology, "forward", &forward), "spout");
		gale_node *node = gale_add(topology, "sink", &sink);
		GALE_FROM(node, detour ? "forward" : "spout");
		GALE_FROM(node, "spout", .stream = "ends");
		expect_success(run_to_end(topology));
		cr_assert_eq(run.seen, run.count);
		cr_assert_eq(run.wrong, 0);
	}
}

enum { PIECES = 20000 };

// Ends at an unreadable page.
static char *edge_of_memory;
static struct {
	unsigned targets;
	atomic_uint seen, astray, bytes;
} pieces;

// Emits parts of its input. In some batches, one row is instead a text that has no padding.
static unsigned cut_pieces(gale_task *task, const void *input, unsigned count)
{
	const struct sent_row *rows = input;
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		struct sent_row row = rows[i];
		row.text.size = MIN(row.text.size, (size_t)row.time.ns % 41);
		if (row.time.ns % 3001 == 7)
			row.text = (gale_text){ edge_of_memory - 3, 3 };
		GALE_EMIT(&out, i, row);
	}
	gale_out_end(&out);
	return count;
}

static unsigned check_target(gale_task *task, const void *input, unsigned count)
{
	const struct sent_row *rows = input;
	for (unsigned i = 0; i < count; i++) {
		const gale_text text = rows[i].text;
		pieces.astray += grouping_target(&sent_fields[1], 1, false, &rows[i],
						 pieces.targets) != gale_task_index(task);
		if (text.size)
			pieces.bytes += text.data[text.size + GALE_VIEW_PADDING - 1];
	}
	pieces.seen += count;
	return count;
}

GALE_BOLT(cutter, .input = ROW, .output = ROW, .execute = cut_pieces);
GALE_BOLT(owner, .input = ROW, .execute = check_target);

Test(sends, a_text_key_reaches_one_task_padded_whatever_its_source_and_the_number_of_tasks)
{
	const size_t page = getpagesize();
	char *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	cr_assert_eq(mprotect(edge_of_memory = pages + page, page, PROT_NONE), 0);
	const unsigned targets[] = { 1, 2, 3, 5, 24, 25 };
	for (size_t i = 0; i < GALE_COUNT(targets); i++) {
		run = (__typeof__(run)){ .count = PIECES };
		pieces.targets = targets[i];
		pieces.seen = 0;
		gale_topology *topology = topology_on(2);
		gale_add(topology, "spout", &single_spout);
		GALE_FROM(gale_add(topology, "cutter", &cutter_bolt), "spout");
		gale_node *owner = gale_add(topology, "owner", &owner_bolt);
		gale_set(owner, "parallelism", gale_node_sprintf(owner, "%u", targets[i]));
		GALE_FROM(owner, "cutter", .grouping = "fields", .fields = "text");
		expect_success(run_to_end(topology));
		cr_assert_eq(pieces.seen, PIECES);
		cr_assert_eq(pieces.astray, 0, "%u tasks", targets[i]);
	}
	munmap(pages, 2 * page);
}
