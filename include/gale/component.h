// SPDX-License-Identifier: BSD-3-Clause
// A spout produces tuples and a bolt processes them, in batches of rows. Much like an rte_graph
// node, each type is a constant table of callbacks. A spout needs `next` and a bolt `execute`; the
// rest are optional. A type in a topology is a component, and runs as one or more tasks.
//
// `declare` and `release` run on the thread that builds the topology. They must have no side
// effects, since `gale check` runs them too. setup, open/prepare, migrate, close/cleanup and
// teardown run on the control thread while no lcore runs the task: they may block, and must not
// emit. All other callbacks run on the task's lcore, one at a time, and must never block.
#pragma once

#include <gale/option.h>
#include <gale/schema.h>

// The most rows that execute is given, and that gale_out_rows offers.
enum { GALE_BATCH_MAX = 1024 };

// What next, resume and flush return.
typedef enum {
	GALE_BUSY, // it did some work: call it again at once
	GALE_IDLE, // it had no work: poll it again within a millisecond
	GALE_WAITING, // it has no work until gale_wake, or the task's next message or tick
	GALE_DONE, // it has finished; a spout's `next` is called again only after a `fail`
} gale_step;

typedef struct {
	enum { GALE_FAILED, GALE_TIMED_OUT, GALE_SHED } reason;
	uint32_t task; // the task that failed the tuple, or whose full input dropped it
} gale_failure;

typedef enum {
	// Any number of tasks gives the same result, so the engine may run one on each lcore.
	GALE_REPLICATED = 1 << 0,
	// The order of input does not matter, so a source may be read in parallel parts.
	GALE_UNORDERED = 1 << 1,
	// Each input arrives in its own layout (see gale_current_input).
	GALE_MIXED_INPUTS = 1 << 2,
	// The tasks share memory, so a cluster keeps them in one worker.
	GALE_TOGETHER = 1 << 3,
	// It has side effects (it sends, writes or consumes), so `gale tune` must not run it.
	GALE_EXTERNAL = 1 << 4,
	// A spout that calls gale_track. A topology without one has no acker.
	GALE_TRACKED = 1 << 5,
	// A spout whose input does not end (see gale_is_live).
	GALE_LIVE = 1 << 6,
	// Every view that it emits is followed by GALE_VIEW_PADDING readable bytes, as parts of
	// input views and of gale_scratch are. A bolt on the same lcore then needs no copy.
	GALE_PADDED = 1 << 7,
	// Output rows are cut off after the last field in use, so it must not write beyond that.
	GALE_TRIMMED = 1 << 8,
	// Its output order is unrelated to its input order (see gale_offered_order).
	GALE_REORDERS = 1 << 9,
	// Like GALE_REORDERS, but it emits the most important rows first.
	GALE_RANKS = 1 << 10,
	// A spout that reads regular files to their end, so the time at which it emits a row means
	// nothing.
	GALE_STORED = 1 << 11,
	// A bolt whose output has an event time that is unrelated to that of its input.
	GALE_SETS_TIME = 1 << 12,
	// Its rows must keep their order, so a rebalance upstream that would change it is refused.
	// That also holds for any bolt without GALE_UNORDERED whose input has event time. Where its
	// inputs are merged by time, one batch may hold rows of several senders, unless it has
	// GALE_MIXED_INPUTS. With GALE_UNORDERED too, only the order in which the nearest bolt with
	// GALE_REORDERS emits each of its keys is kept, so files may still be read in parallel.
	GALE_ORDERED = 1 << 13,
	// A bolt with GALE_UNORDERED that keeps rows until all its inputs have reached their time,
	// as a join does. An input that is ahead in event time waits, so that few rows are kept.
	GALE_ALIGNS = 1 << 14,
	// A bolt that needs only the packets of each two-way flow in order, or a spout that can
	// give it that from several tasks (see gale_flow_order_matters). Directly after one such
	// spout, the bolt counts as GALE_UNORDERED. After anything else, all its rows are in order.
	GALE_FLOW_ORDERED = 1 << 15,
	// Once it has emitted a row on its first stream, or sent the row's frame on a port, it
	// neither reads the row's views nor emits them again. Along a chain of such components, a
	// DPDK port that sends a frame takes its mbuf over, which is faster than sharing it.
	GALE_LEAVES_VIEWS = 1 << 16,
	// With GALE_ALIGNS: its senders are kept level even if their time is from one source, so
	// that it does not keep all that their edges hold. Their watermarks must step alike.
	GALE_LOCKSTEP = 1 << 17,
} gale_trait;

typedef struct {
	const char *name;
	const char *help;
	unsigned traits; // gale_trait bits; declare may add more
	gale_option_table options;
	gale_schema input; // the struct that execute wants; if empty, rows keep the source's layout
	gale_schema output; // stream 0, "default"; declare may add more
	size_t state_size; // bytes of zeroed memory for each task (gale_state)
	size_t shared_size; // bytes that its tasks in one worker share (gale_shared)

	// Checks options against the input and declares output (gale/declare.h).
	bool (*declare)(gale_node *node, void *options);
	void (*release)(void *options); // frees what declare made, even if it failed

	// These run once in each worker, on the first task: before any open, and after every close.
	bool (*setup)(gale_task *task);
	void (*teardown)(gale_task *task);

	// To fail, return gale_abort(...). close is called for every open, even one that failed.
	union {
		bool (*open)(gale_task *task);
		bool (*prepare)(gale_task *task);
	};
	union {
		void (*close)(gale_task *task);
		void (*cleanup)(gale_task *task);
	};

	// For spouts. `next` is polled while the topology is active and the output is not blocked.
	void (*activate)(gale_task *task);
	void (*deactivate)(gale_task *task); // also called on a stop; it may still emit
	gale_step (*next)(gale_task *task);
	void (*ack)(gale_task *task, uint64_t id);
	void (*fail)(gale_task *task, uint64_t id, gale_failure why);

	// For bolts. It returns how many rows it took: those are acked, and the rest come again.
	unsigned (*execute)(gale_task *task, const void *rows, unsigned count);
	// Reports that no input older than `time` is expected. A bolt with this callback must
	// forward the watermark itself, with gale_advance.
	void (*watermark)(gale_task *task, gale_time time);
	// Emits whatever is pending, and is called until it returns GALE_DONE. See
	// gale_flush_reason for when that happens.
	gale_step (*flush)(gale_task *task);
	// Moves the state of a task that `gale rebalance` replaces to the new ones
	// (gale/migrate.h). A bolt that keeps state and lacks this callback cannot be rebalanced.
	bool (*migrate)(gale_task *task);

	// For both. `resume` does background work after gale_wake, between batches of input. It is
	// called for as long as it returns GALE_BUSY or GALE_IDLE and the output is not blocked.
	gale_step (*resume)(gale_task *task);
	void (*tick)(gale_task *task); // see gale_tick_every; it runs even if output is blocked
	void (*reload)(gale_task *task); // called on `gale reload` or SIGHUP
} gale_type;

// GALE_BOLT(split, .execute = ...) defines split_bolt, and GALE_SPOUT(lines, ...) lines_spout.
#define GALE_BOLT(name_, ...) static const gale_type name_##_bolt = { .name = #name_, __VA_ARGS__ }
#define GALE_SPOUT(name_, ...)                                                                     \
	static const gale_type name_##_spout = { .name = #name_, __VA_ARGS__ }

// Registers a type when the program or plugin is loaded, so that topology files can name it.
#define GALE_EXPORT(type)                                                                          \
	__attribute__((constructor)) static void gale_export_##type(void)                          \
	{                                                                                          \
		gale_register_type(GALE_ABI, &(type));                                             \
	}

GALE_API void gale_register_type(unsigned abi, const gale_type *type);
