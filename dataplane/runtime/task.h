// SPDX-License-Identifier: BSD-3-Clause
// A task is one running instance of a component. It belongs to the lcore that runs it, or to the
// control thread while no lcore does. Other threads may touch only the atomics, the statistics, and
// what report_lock guards.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "dataplane/base/histogram.h"
#include "dataplane/runtime/arena.h"
#include "dataplane/runtime/edge.h"
#include "dataplane/runtime/timeline.h"

#define CALLBACK_BUDGET (200 * GALE_MICROSECOND)

struct task_stats {
	gale_counter executed, emitted; // rows
	gale_counter acked, failed; // a spout's trees, or a bolt's rows
	gale_counter timed_out, pending; // trees
	gale_counter batches; // calls of execute, or of next that emitted
	gale_counter busy_ns; // in callbacks that did work, less the time of nested callbacks
	gale_counter blocked_ns; // back-pressured, up to the last round
	gale_counter throttled_ns; // a spout could start no more trees, up to the last round
	gale_counter first_at, last_at; // gale_clock of its first and last work on tuples, or 0
	struct histogram wait, service; // one sample for each batch
	struct histogram arrival; // sinks: a sample for each row; see arrival.h
	struct histogram complete; // spouts: one sample for each acked tree
};

enum task_phase {
	TASK_RUNNING,
	TASK_FLUSHING,
	TASK_REPLACED, // by a rebalance; it stays until its trees have settled
	TASK_ENDING, // its end marker is waiting for room on an edge
	TASK_FINISHED,
};

struct gale_task {
	// Read by other threads, and rarely written.
	void *state; // first; see gale_state
	struct engine *engine;
	const struct component *component;
	const gale_type *type;
	uint32_t id;
	unsigned index;
	gale_task_range peers;
	bool remote; // it stands for a task of another worker, and nothing below is set
	_Atomic(struct lcore *) lcore; // written by that lcore; NULL while the task moves
	atomic_uint slice; // the most rows to give one execute
	uint32_t fixed_us; // what an execute may cost however few its rows; see adjust_slice
	bool paced, in_flight; // see gale_pace and gale_set_in_flight
	atomic_bool held_back; // takes no input, so that its outputs drain

	OWN_CACHE_LINE atomic_bool woken;

	OWN_CACHE_LINE enum task_phase phase;
	gale_step next, resume, flush; // what each last returned
	bool set_timer; // the current callback has called gale_wake_after
	bool waits_for_fd; // the current callback has called lcore_wait_for
	bool next_set_timer; // the last call of next did
	bool opened, active;
	bool replaced; // by a rebalance, so no longer among its component's tasks
	bool sink; // nothing subscribes to it
	bool writes_later; // on an I/O thread, so its rows' latency does not end with execute
	bool worked; // since its last poll
	bool opening; // its open or prepare is running
	bool frozen; // it takes no input, because it is being saved or loaded
	bool hurried; // live input is held in memory for it; see task_budget
	bool keeps_rows; // the next checkpoint has its input's effects, so it holds no trees
	bool defers_acks; // see barrier_defer_ack
	bool ignores_barrier; // in a merge or a step, an input at a barrier is not waited for
	bool markers_pending; // an input has brought a step or an ending that has not been acted on
	unsigned ending; // the stage of MARKERS_OF_ENDING that all its inputs have reached, or 0
	unsigned ending_sent; // the last stage that it sent, or 0 if it has emitted since
	gale_flush_kind flush_reason;
	int64_t waiting_since; // for its other inputs to reach a step, or for its own holds; or 0
	int64_t watermark_at; // the gale_clock when an input last brought a watermark
	unsigned reloads;
	int64_t wake_at, tick_at, tick_period;
	gale_time watermark, promised; // the least of its inputs', and the last it sent

	struct timeline timeline;
	struct stores *stores;
	struct carry *carry; // if its input rows have a row_context
	struct merge *merge; // if its inputs are merged by time

	struct edge **inputs, **verdicts, **outputs;
	unsigned input_count, verdict_count, output_count;
	unsigned next_input;
	char *inbox; // where a direct call gathers rows that differ in layout
	size_t inbox_size;
	struct gale_stream *streams; // one for each output of the component, then updates
	bool emitted_in_call; // the current callback has begun a gale_out
	bool coalesces; // small sends may wait for others; see struct coalesced
	struct gale_stream *discard; // see discarding_cursor
	unsigned open_edges, backlogged_edges, blocked_edges;
	int64_t opened_at; // when the oldest open batch was begun
	int64_t throttled_at; // the last round, if the spout could start no more trees then, or 0
	int64_t blocked_ns, blocked_at; // time spent back-pressured, counted up to blocked_at

	// The current callback.
	bool in_callback; // on an lcore
	int64_t began;
	const struct edge *current_edge;
	const char *current_input; // the rows of execute, as they were delivered
	struct token *tokens;
	unsigned current_rows, rows_failed;
	struct arena scratch;

	int64_t kept_since; // with writes_later: the origin of the oldest row in no write, or 0
	int64_t move_pause; // how long its last move left it without an lcore
	struct trees *trees; // if its tuples may be tracked
	struct successors *successors; // during migrate
	uint64_t random;
	struct task_stats *stats;

	pthread_mutex_t report_lock; // guards these four, and the texts of the notes
	struct named_counter *counters;
	struct note *notes;
	struct arrival_port *ports;
	int64_t warned_at;
};

gale_task *task_new(struct engine *engine, const struct component *component, gale_task_range peers,
		    unsigned index, bool remote);
bool task_open(gale_task *task);
void task_close(gale_task *task); // does nothing unless it was opened
void task_free(gale_task *task);

// One turn on its lcore.
void task_poll(gale_task *task);

// Wakes the task's lcore, or the link thread for a remote task. Any thread.
void task_notify(gale_task *task);

static inline struct lcore *task_lcore(const gale_task *task)
{
	return atomic_load_explicit(&task->lcore, memory_order_acquire);
}

static inline bool task_has_ended(const gale_task *task)
{
	return task->phase >= TASK_ENDING;
}

static inline bool task_takes_input(const gale_task *task)
{
	return task->phase == TASK_RUNNING && !task->blocked_edges && !task->frozen &&
	       !atomic_load_explicit(&task->held_back, memory_order_relaxed);
}

// How long a callback may run. While a task is saved, and while it catches up afterwards, it always
// has work. Shorter turns then leave a port on the same lcore enough of its own.
static inline int64_t task_budget(const gale_task *task)
{
	return task->hurried ? CALLBACK_BUDGET / 10 : CALLBACK_BUDGET;
}

// After a message or a tick, a callback that returned GALE_WAITING is called again.
static inline void task_unwait(gale_task *task)
{
	gale_step *steps[] = { &task->next, &task->resume, &task->flush };
	for (size_t i = 0; i < GALE_COUNT(steps); i++)
		if (*steps[i] == GALE_WAITING)
			*steps[i] = GALE_BUSY;
}

// Calls next, resume or flush and stores the result in `step`, unless that is GALE_WAITING or
// GALE_DONE or the output is blocked. Returns true once the step is GALE_DONE.
bool task_step(gale_task *task, gale_step *step, gale_step (*callback)(gale_task *task));

// Runs a callback that takes and returns nothing, if there is one.
void task_call(gale_task *task, void (*callback)(gale_task *task));

// Sends a marker on every stream. An ending is sent only if it is news to the subscribers.
void task_mark(gale_task *task, enum marker marker);
void task_end(gale_task *task);

void spout_poll(gale_task *task);

// wyrand: one multiplication, and no linear relation between its outputs for XOR to cancel.
static inline uint64_t random_next(uint64_t *state)
{
	*state += 0xa0761d6478bd642f;
	const __uint128_t product = (__uint128_t)*state * (*state ^ 0xe7037ed1a0b428db);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}
