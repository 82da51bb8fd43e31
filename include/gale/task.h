// SPDX-License-Identifier: BSD-3-Clause
// What a running task can ask of the engine. Unless a function says "any thread", call it from
// the task's own callbacks.
#pragma once

#include <gale/component.h>
#include <gale/counter.h>

// A task begins with this pointer, since callbacks such as ack ask for it once a tuple.
static inline void *gale_state(gale_task *task)
{
	return *(void **)task;
}

GALE_API void *gale_shared(gale_task *task);
GALE_API const void *gale_options(const gale_task *task);
GALE_API void *gale_argument(const gale_task *task); // see gale_set_argument

// Task ids start at 1, and those of a component are consecutive.
typedef struct {
	uint32_t first, count;
} gale_task_range;

GALE_API uint32_t gale_task_id(const gale_task *task);
GALE_API unsigned gale_task_index(const gale_task *task);
GALE_API unsigned gale_task_count(const gale_task *task);
GALE_API unsigned gale_local_task_count(const gale_task *task); // those of them in this worker
GALE_API int gale_task_cpu(const gale_task *task);
GALE_API const char *gale_component_name(const gale_task *task);
GALE_API const char *gale_topology_name(const gale_task *task);
GALE_API gale_task_range gale_tasks_of(const gale_task *task, const char *component); // or count 0
GALE_API const char *gale_component_of(const gale_task *task, uint32_t id); // or NULL

// One subscription, from either end.
typedef struct {
	const char *source, *stream, *target;
	const char *grouping;
	gale_list fields; // of the grouping
	const gale_schema *schema; // of the rows as the target gets them
} gale_link;

// These return NULL past the last one.
GALE_API const gale_link *gale_input_link(const gale_task *task, unsigned input);
GALE_API const gale_link *gale_output_link(const gale_task *task, unsigned index);
GALE_API const char *gale_stream_name(const gale_task *task, unsigned stream);

// The layout of the rows that execute gets (from input 0, with GALE_MIXED_INPUTS), and emits.
GALE_API const gale_schema *gale_input(const gale_task *task);
GALE_API const gale_schema *gale_output(const gale_task *task, unsigned stream);
GALE_API bool gale_subscribed(const gale_task *task, unsigned stream);

// In execute: where the rows in hand came from.
GALE_API unsigned gale_current_input(const gale_task *task);
GALE_API uint32_t gale_current_sender(const gale_task *task);

GALE_API bool gale_order_matters(const gale_task *task); // a bolt downstream lacks GALE_UNORDERED
GALE_API bool gale_is_live(const gale_task *task); // it or a spout upstream has GALE_LIVE
GALE_API bool gale_is_tracked(const gale_task *task); // its tuples may belong to trees
GALE_API bool gale_busy_polls(const gale_task *task);

// Any thread.
GALE_API int64_t gale_clock(void); // monotonic nanoseconds, from the TSC
GALE_API gale_time gale_now(void);

// True once this callback has had its share of the lcore (200 us). It reads the clock, so ask
// every few hundred items.
GALE_API bool gale_should_yield(const gale_task *task);

// For a bolt whose work goes on after execute, where the engine cannot time it. gale_pace cuts its
// batches to so many rows, a few milliseconds' worth, so that no tuple times out in its queue. A
// rebalance waits until nothing is in flight.
GALE_API void gale_pace(gale_task *task, unsigned rows);
GALE_API void gale_set_in_flight(gale_task *task, bool in_flight);

// Has next, resume, flush or an execute that took nothing called again soon. Any thread.
GALE_API void gale_wake(gale_task *task);
GALE_API void gale_wake_after(gale_task *task, int64_t ns); // the earliest request stands
GALE_API void gale_tick_every(gale_task *task, int64_t ns); // 0 stops the ticks
GALE_API int64_t gale_tick_period(const gale_task *task); // as set by that, or by the option tick

// Memory that lasts until the callback returns, with GALE_VIEW_PADDING readable bytes after it.
GALE_API void *gale_scratch(gale_task *task, size_t size);

// Reporting, from any thread. These format text and take a lock: not for every tuple.

// A named line of text in the statistics, such as "state": "connected".
GALE_API void gale_note(gale_task *task, const char *name, const char *format, ...)
	GALE_PRINTF(3, 4);
// Something the task survives: a line on stderr (rate-limited) and its "last_error" note.
GALE_API void gale_warn(gale_task *task, const char *format, ...) GALE_PRINTF(2, 3);
// The run goes on to its end, and then fails with this message.
GALE_API void gale_fault(gale_task *task, const char *format, ...) GALE_PRINTF(2, 3);
// The run stops now, without draining, and fails with this message. Returns false.
GALE_API bool gale_abort(gale_task *task, const char *format, ...) GALE_PRINTF(2, 3);
// Asks the whole topology to drain and stop, as SIGINT does.
GALE_API void gale_request_stop(gale_task *task);
// True once a stop was asked for; the end of input is none.
GALE_API bool gale_stop_requested(const gale_task *task);

// EAL starts beside the topology. This waits for it, so that open or prepare can go on to call
// DPDK. False after gale_abort.
GALE_API bool gale_need_dpdk(gale_task *task);
