// SPDX-License-Identifier: BSD-3-Clause
// The sink helper, through a sink that uses only the public headers, as a plugin would.
#include <criterion/criterion.h>
#include <stdatomic.h>

#include <gale/gale.h>
#include <gale/sink.h>

enum { ROWS = 1000, BATCH_ROWS = 10, QUEUE = 2 };

struct row {
	uint64_t n;
};

static gale_write_result (*server)(gale_io *io, gale_sink_batch *batch);
static unsigned emitted, acked, acked_early, failed, starts, stops;
static atomic_uint taken;
static atomic_bool written[ROWS], was_full;
static uint64_t order[ROWS];
static unsigned order_count;

static gale_step next(gale_task *task)
{
	if (emitted == ROWS)
		return GALE_DONE;
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, gale_track(task, emitted), (struct row){ emitted });
	gale_out_end(&out);
	emitted++;
	return GALE_BUSY;
}

static void ack(gale_task *task, uint64_t id)
{
	(void)task;
	acked++;
	acked_early += !written[id];
}

static void fail(gale_task *task, uint64_t id, gale_failure why)
{
	(void)task, (void)id, (void)why;
	failed++;
}

GALE_SPOUT(numbers, .traits = GALE_TRACKED, .output = GALE_FIELDS(struct row, n), .next = next,
	   .ack = ack, .fail = fail);

static gale_write_result write_batch(gale_io *io, gale_sink_batch *batch, void *argument)
{
	(void)argument;
	const gale_write_result result = server(io, batch);
	const struct row *rows = (const struct row *)batch->data.data;
	for (unsigned i = 0; result == GALE_WRITE_DONE && i < batch->rows; i++)
		written[order[order_count++] = rows[i].n] = true;
	return result;
}

static void start(gale_io *io, void *argument)
{
	(void)io, (void)argument;
	starts += !order_count;
}

static void stop(gale_io *io, void *argument)
{
	(void)argument;
	stops += gale_io_stopping(io);
}

static bool prepare(gale_task *task)
{
	gale_sink **sink = gale_state(task);
	*sink = gale_sink_open(task, (gale_sink_settings){ write_batch, start, stop,
							   .batch_rows = BATCH_ROWS, .queue = QUEUE,
							   .first_backoff = GALE_MILLISECOND,
							   .max_backoff = GALE_MILLISECOND });
	return *sink;
}

static void cleanup(gale_task *task)
{
	gale_sink_close(*(gale_sink **)gale_state(task));
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	gale_sink *sink = *(gale_sink **)gale_state(task);
	unsigned i = 0;
	for (; i < count && !gale_sink_full(sink); i++, taken++) {
		gale_buffer_add(gale_sink_buffer(sink), (const struct row *)rows + i,
				sizeof(struct row));
		gale_sink_commit(sink, i, 1);
	}
	if (i < count)
		was_full = true;
	return i;
}

GALE_BOLT(store, .input = GALE_FIELDS(struct row, n), .state_size = sizeof(gale_sink *),
	  .prepare = prepare, .cleanup = cleanup, .execute = execute, GALE_SINK_CALLBACKS);

static bool run_against(gale_write_result (*behaviour)(gale_io *, gale_sink_batch *),
			const char *timeout)
{
	server = behaviour;
	gale_topology *topology = gale_topology_new("sink");
	gale_configure(topology, "timeout", timeout);
	gale_add(topology, "numbers", &numbers_spout);
	GALE_FROM(gale_add(topology, "store", &store_bolt), "numbers");
	gale_worker *worker = gale_start(topology);
	cr_assert_not_null(worker, "%s", gale_error(topology));
	const bool succeeded = gale_wait(worker);
	gale_worker_free(worker);
	gale_topology_free(topology);
	cr_assert(starts == 1 && stops == 1);
	cr_assert_eq(acked_early, 0);
	return succeeded;
}

static uint64_t last_number;
static unsigned out_of_turn, oversized;

static gale_write_result busy_twice(gale_io *io, gale_sink_batch *batch)
{
	(void)io;
	out_of_turn += batch->number != last_number + !batch->retries;
	oversized += batch->rows > BATCH_ROWS;
	last_number = batch->number;
	return batch->number % 7 == 1 && batch->retries < 2 ? GALE_WRITE_RETRY : GALE_WRITE_DONE;
}

Test(sink, retries_keep_the_order_and_the_number_of_a_batch)
{
	cr_assert(run_against(busy_twice, "1m"));
	cr_assert(acked == ROWS && order_count == ROWS && !out_of_turn && !oversized);
	for (unsigned i = 0; i < ROWS; i++)
		cr_assert_eq(order[i], i);
}

static unsigned refused;

static gale_write_result refuses_the_third(gale_io *io, gale_sink_batch *batch)
{
	(void)io;
	if (batch->number != 3)
		return GALE_WRITE_DONE;
	refused = batch->rows;
	return GALE_WRITE_FAILED;
}

Test(sink, a_failed_batch_fails_only_its_own_rows)
{
	run_against(refuses_the_third, "1m");
	cr_assert(refused > 0 && failed == refused && acked == ROWS - refused);
}

static unsigned taken_while_stalled;

static gale_write_result stalls_until_full(gale_io *io, gale_sink_batch *batch)
{
	if (batch->number == 1) {
		while (!was_full)
			gale_io_wait(io, -1, 0, GALE_MILLISECOND);
		taken_while_stalled = taken;
	}
	return GALE_WRITE_DONE;
}

Test(sink, a_stalled_write_holds_the_input_back)
{
	cr_assert(run_against(stalls_until_full, "1m"));
	cr_assert_leq(taken_while_stalled, (QUEUE + 1) * BATCH_ROWS);
	cr_assert_eq(acked, ROWS);
}

static gale_write_result delays_the_last(gale_io *io, gale_sink_batch *batch)
{
	(void)io;
	batch->retry_after = 2500 * GALE_MILLISECOND;
	return order_count + batch->rows == ROWS && !batch->retries ? GALE_WRITE_RETRY
								    : GALE_WRITE_DONE;
}

Test(sink, queued_rows_do_not_time_out)
{
	const int64_t began = gale_clock();
	cr_assert(run_against(delays_the_last, "1s"));
	cr_assert(acked == ROWS && failed == 0);
	cr_assert_geq(gale_clock() - began, 2 * GALE_SECOND);
}

static gale_write_result aborts_and_asks_to_wait(gale_io *io, gale_sink_batch *batch)
{
	gale_abort(gale_io_task(io), "the server is gone");
	batch->retry_after = 3600 * GALE_SECOND;
	return GALE_WRITE_RETRY;
}

Test(sink, a_back_off_does_not_delay_the_end_of_a_failed_run)
{
	cr_assert_not(run_against(aborts_and_asks_to_wait, "1m"));
	cr_assert_eq(acked, 0);
}
