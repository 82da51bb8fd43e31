// SPDX-License-Identifier: BSD-3-Clause
// A task is one running instance of a component. It belongs to one lcore, so its state needs no
// locks. These functions give it its state, options, neighbours, timers and error reporting. Call
// them from the task's own callbacks, unless a comment allows any thread.
#pragma once

#include <gale/component.h>
#include <gale/counter.h>

// Returns the task's `state_size` bytes. It is inline because `ack` needs it for every tuple.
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
// the component's tasks in this worker
GALE_API unsigned gale_local_task_count(const gale_task *task);
GALE_API int gale_task_cpu(const gale_task *task);
GALE_API const char *gale_component_name(const gale_task *task);
GALE_API const char *gale_topology_name(const gale_task *task);
GALE_API gale_task_range gale_tasks_of(const gale_task *task, const char *component); // or count 0
GALE_API const char *gale_component_of(const gale_task *task, uint32_t id); // or NULL

// Describes one subscription, which joins a stream of a source to a target bolt.
typedef struct {
	const char *source, *stream, *target;
	const char *grouping;
	gale_list fields; // of the grouping
	const gale_schema *schema; // of the rows as the target gets them
} gale_link;

// These return NULL if the index is past the last.
GALE_API const gale_link *gale_input_link(const gale_task *task, unsigned input);
GALE_API const gale_link *gale_output_link(const gale_task *task, unsigned index);
GALE_API const char *gale_stream_name(const gale_task *task, unsigned stream);

// These give the layout of input rows (of input 0, with GALE_MIXED_INPUTS) and of output rows.
GALE_API const gale_schema *gale_input(const gale_task *task);
GALE_API const gale_schema *gale_output(const gale_task *task, unsigned stream);
GALE_API bool gale_subscribed(const gale_task *task, unsigned stream);

// In execute, these return the input and the task that the current batch came from.
GALE_API unsigned gale_current_input(const gale_task *task);
GALE_API uint32_t gale_current_sender(const gale_task *task);
GALE_API bool gale_current_is_tracked(const gale_task *task); // its rows may belong to trees

GALE_API bool gale_order_matters(const gale_task *task); // a bolt downstream lacks GALE_UNORDERED
// In a spout: a subscriber has GALE_FLOW_ORDERED, so each two-way flow must come from one task.
GALE_API bool gale_flow_order_matters(const gale_task *task);
GALE_API bool gale_is_live(const gale_task *task); // it or a spout upstream has GALE_LIVE
GALE_API bool gale_is_tracked(const gale_task *task); // its tuples may belong to trees
GALE_API bool gale_busy_polls(const gale_task *task);

// Any thread may call these.
GALE_API int64_t gale_clock(void); // monotonic nanoseconds, from the TSC if that is reliable
GALE_API gale_time gale_now(void); // the wall clock

// Returns true once this callback has run for its share of the lcore, 200 us. It reads the clock,
// so call it only every few hundred items.
GALE_API bool gale_should_yield(const gale_task *task);

// These are for a bolt whose work continues after execute, where the engine cannot time it.
// gale_pace limits its batches to `rows`; choose a few milliseconds' worth, so that no tuple times
// out in a queue. A rebalance waits until the bolt has nothing in flight.
GALE_API void gale_pace(gale_task *task, unsigned rows);
GALE_API void gale_set_in_flight(gale_task *task, bool in_flight);

// Schedules another call of next, resume, flush or an execute that took no rows. Any thread.
GALE_API void gale_wake(gale_task *task);
GALE_API void gale_wake_after(gale_task *task, int64_t ns); // the earliest pending request wins
GALE_API void gale_tick_every(gale_task *task, int64_t ns); // 0 stops the ticks
GALE_API int64_t gale_tick_period(const gale_task *task); // as set by that, or by the option tick

// Allocates memory for the rest of this callback, followed by GALE_VIEW_PADDING readable bytes.
GALE_API void *gale_scratch(gale_task *task, size_t size);

// Any thread may report with these. They format text and take a lock, so keep them off hot paths.

// Sets a named line of text in the statistics, such as "state": "connected".
GALE_API void gale_note(gale_task *task, const char *name, const char *format, ...)
	GALE_PRINTF(3, 4);
// Reports an error that the task survives, on stderr (rate-limited) and as its "last_error" note.
GALE_API void gale_warn(gale_task *task, const char *format, ...) GALE_PRINTF(2, 3);
// Lets the run continue to its end, and then fail with this message.
GALE_API void gale_fault(gale_task *task, const char *format, ...) GALE_PRINTF(2, 3);
// Stops the run now, without draining, and fails it with this message. Returns false.
GALE_API bool gale_abort(gale_task *task, const char *format, ...) GALE_PRINTF(2, 3);
// Asks the whole topology to drain and stop, as SIGINT does.
GALE_API void gale_request_stop(gale_task *task);
// Returns true once a stop has been requested. Reaching the end of input does not count.
GALE_API bool gale_stop_requested(const gale_task *task);
// Returns false while the spouts are paused, as by `gale deactivate`.
GALE_API bool gale_is_active(const gale_task *task);

// Starts EAL if it is not running. Call it in open or prepare, before using DPDK's mempools, heap
// or devices. If EAL cannot start, it aborts the run and returns false.
GALE_API bool gale_need_dpdk(gale_task *task);

typedef enum {
	GALE_FLUSH_END, // the input has ended, or the run is stopping
	// The spouts have finished and wait for trees that this bolt holds. More rows follow only
	// if a tree fails. A bolt that holds patiently gets this only once no other row is on its
	// way.
	GALE_FLUSH_TREES,
	// Time has stepped back (gale/time.h): close all windows, since watermarks start afresh.
	// Only a bolt with a watermark callback gets this.
	GALE_FLUSH_STEP,
	// The run is stopping, and a checkpoint has the bolt's state (gale/state.h). The next run
	// will finish what is open, so emit only what has no end of its own, such as totals.
	GALE_FLUSH_SAVED,
} gale_flush_kind;

// In a bolt's flush: why it is called.
GALE_API gale_flush_kind gale_flush_reason(const gale_task *task);
