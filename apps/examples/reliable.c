// SPDX-License-Identifier: BSD-3-Clause
// reliable MESSAGES [WORK [FAIL_ONE_IN [second]]]: numbered messages, each replayed until acked.
//
//	reliable 1000000 200ns 1000 second
//
// spends 200 ns on each message, fails one in a thousand, and passes the rest to a second bolt.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <gale/gale.h>

struct message {
	uint64_t number;
};

struct numbers_options {
	int64_t messages;
};

struct numbers {
	uint64_t sent, acked, replayed;
};

static void send_message(gale_task *task, gale_out *out, uint64_t number)
{
	GALE_EMIT(out, gale_track(task, number), (struct message){ number });
}

static gale_step next(gale_task *task)
{
	const uint64_t messages = ((const struct numbers_options *)gale_options(task))->messages;
	struct numbers *numbers = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0;
	     i < GALE_BATCH_MAX && numbers->sent < messages && gale_track_room(task); i++)
		send_message(task, &out, numbers->sent++);
	gale_out_end(&out);
	return numbers->sent < messages ? GALE_BUSY : GALE_DONE;
}

static void ack(gale_task *task, uint64_t number)
{
	(void)number;
	((struct numbers *)gale_state(task))->acked++;
}

// The engine never replays: that is the spout's choice.
static void fail(gale_task *task, uint64_t number, gale_failure why)
{
	(void)why;
	((struct numbers *)gale_state(task))->replayed++;
	gale_out out = gale_out_begin(task, 0);
	send_message(task, &out, number);
	gale_out_end(&out);
}

static void report(gale_task *task)
{
	const struct numbers *numbers = gale_state(task);
	printf("%" PRIu64 " acked, %" PRIu64 " replayed\n", numbers->acked, numbers->replayed);
}

static const gale_option numbers_options[] = {
	GALE_OPTION(struct numbers_options, messages, INTEGER, "how many to send",
		    .required = true),
};

GALE_SPOUT(numbers, .traits = GALE_TRACKED, .output = GALE_FIELDS(struct message, number),
	   .options = GALE_OPTIONS(struct numbers_options, numbers_options),
	   .state_size = sizeof(struct numbers), .next = next, .ack = ack, .fail = fail,
	   .close = report);

struct work_options {
	int64_t work, fail_one_in;
};

static unsigned work(gale_task *task, const void *rows, unsigned count)
{
	const struct work_options *options = gale_options(task);
	const struct message *messages = rows;
	uint64_t *seen = gale_state(task);
	const int64_t busy_until = gale_clock() + count * options->work;

	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		if (options->fail_one_in && ++*seen % options->fail_one_in == 0)
			gale_fail_row(task, i);
		else
			GALE_EMIT(&out, i, messages[i]);
	}
	while (gale_clock() < busy_until)
		;
	gale_out_end(&out);
	return count;
}

static const gale_option work_options[] = {
	GALE_OPTION(struct work_options, work, DURATION, "time spent on each message"),
	GALE_OPTION(struct work_options, fail_one_in, INTEGER,
		    "how rarely to fail one; 0 for never"),
};

GALE_BOLT(work, .input = GALE_FIELDS(struct message, number),
	  .output = GALE_FIELDS(struct message, number),
	  .options = GALE_OPTIONS(struct work_options, work_options),
	  .state_size = sizeof(uint64_t), .execute = work);

int main(int argc, char **argv)
{
	if (argc < 2 || argc > 5) {
		fputs("usage: reliable MESSAGES [WORK [FAIL_ONE_IN [second]]]\n", stderr);
		return 2;
	}
	gale_topology *topology = gale_topology_new("reliable");
	gale_set(gale_add(topology, "numbers", &numbers_spout), "messages", argv[1]);
	gale_node *first = gale_add(topology, "first", &work_bolt);
	gale_set(first, "work", argc > 2 ? argv[2] : "0");
	gale_set(first, "fail_one_in", argc > 3 ? argv[3] : "0");
	GALE_FROM(first, "numbers", .grouping = "shuffle");
	if (argc > 4)
		GALE_FROM(gale_add(topology, "second", &work_bolt), "first", .fields = "number");
	return gale_run(topology);
}
