// SPDX-License-Identifier: BSD-3-Clause
// The `peak` bolt finds the most traffic that each port had in any interval of a given length,
// wherever that interval starts. Windows cannot do this, since they cut a burst that lies across
// two of them. It is an ordinary plugin, written on the public API.
//
// Packets from several queues arrive out of order, but in a few ascending runs. They wait in those
// runs until the watermark has passed, and are then merged into a sum that slides with each packet.
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/arena.h>
#include <gale/duration.h>
#include <gale/gale.h>
#include <gale/state.h>

enum {
	RUNS_MAX = 64,
	HELD_MAX = 1 << 20, // packets of a port that wait for the watermark
	HELD_FRACTION = 16, // of the budget, if that is less
	FIRST_CAPACITY = 64,
	STEP = 1024, // packets merged at a time
	ROW_COST = 16, // as many packets take as long to merge as a row does to be passed on
};

struct peak_options {
	int64_t slot, window;
	const char *meaning; // of its saved packets
};

struct peak_packet {
	gale_time time;
	uint64_t behind;
	uint32_t line_bytes;
	uint16_t port;
};

// Some successive packets of one port and window, and the busiest slot that ends with one of them.
struct peak_row {
	gale_time time;
	uint64_t behind, bytes, peak_packets, peak_bytes;
	uint16_t port;
};

// A ring that grows. `head` and `tail` run freely, and `capacity` is a power of two or 0.
struct peak_queue {
	struct peak_entry {
		int64_t time;
		uint64_t bytes;
	} * entries;
	size_t head, tail, capacity;
};

struct peak_port {
	struct peak_queue runs[RUNS_MAX]; // each in order of time
	unsigned run_count;
	size_t held; // in all runs
	struct peak_queue slot; // the packets of the slot that ends at `merged`
	uint64_t slot_bytes;
	int64_t merged; // the time of the last packet that left the runs
	uint16_t number;
};

// A packet in a checkpoint or a rebalance. `queue` is the number of its run, or RUNS_MAX for the
// slot.
struct peak_saved {
	gale_time time;
	uint64_t bytes;
	uint16_t port, queue;
};

static const gale_schema saved_schema = GALE_FIELDS(struct peak_saved, time, bytes, port, queue);

struct peak {
	const struct peak_options *options;
	struct peak_port **ports; // by number; NULL for one that has had no packet
	size_t port_count, held_max;
	int64_t watermark;
	bool behind; // packets before the watermark are still to be merged
	gale_account account;
	gale_counter *out_of_order;
	struct peak_cursor {
		size_t port, queue, entry;
	} saving;
};

static inline struct peak_entry *entry_at(const struct peak_queue *queue, size_t index)
{
	return &queue->entries[index & (queue->capacity - 1)];
}

static void grow(struct peak *peak, struct peak_queue *queue)
{
	struct peak_queue larger = *queue;
	larger.capacity = 2 * queue->capacity ?: FIRST_CAPACITY;
	larger.entries = gale_resize(NULL, larger.capacity, sizeof *larger.entries);
	gale_charge(&peak->account, (larger.capacity - queue->capacity) * sizeof *larger.entries);
	for (size_t i = queue->head; i != queue->tail; i++)
		*entry_at(&larger, i) = *entry_at(queue, i);
	free(queue->entries);
	*queue = larger;
}

static inline void push(struct peak *peak, struct peak_queue *queue, struct peak_entry entry)
{
	if (queue->tail - queue->head == queue->capacity)
		grow(peak, queue);
	*entry_at(queue, queue->tail++) = entry;
}

// Slides the port's slot over a run's packets up to the time `last`, but over at most STEP of them,
// and adds them to the row. Returns how many they were.
static size_t slide(struct peak *peak, struct peak_port *port, struct peak_queue *run, int64_t last,
		    struct peak_row *sums)
{
	const int64_t length = peak->options->slot;
	// The copies are local so that the loop can keep them in registers.
	const struct peak_queue from = *run;
	const size_t end = from.head + MIN(from.tail - from.head, (size_t)STEP);
	while (port->slot.capacity - (port->slot.tail - port->slot.head) < end - from.head)
		grow(peak, &port->slot);
	struct peak_queue slot = port->slot;
	struct peak_row row = *sums;
	uint64_t sum = port->slot_bytes;
	size_t next = from.head;
	for (; next != end && entry_at(&from, next)->time <= last; next++) {
		const struct peak_entry entry = *entry_at(&from, next);
		*entry_at(&slot, slot.tail++) = entry;
		sum += entry.bytes;
		while (entry_at(&slot, slot.head)->time <= entry.time - length)
			sum -= entry_at(&slot, slot.head++)->bytes;
		row.bytes += entry.bytes;
		row.peak_bytes = MAX(row.peak_bytes, sum);
		row.peak_packets = MAX(row.peak_packets, slot.tail - slot.head);
	}
	port->slot = slot;
	port->slot_bytes = sum;
	port->merged = entry_at(&from, next - 1)->time;
	port->held -= next - from.head;
	run->head = next;
	*sums = row;
	return next - from.head;
}

// Returns the run with the earliest packet before `limit`, or NULL. *second gets the time up to
// which its packets come before those of the others.
static struct peak_queue *earliest_run(struct peak_port *port, int64_t limit, int64_t *second)
{
	struct peak_queue *earliest = NULL;
	int64_t first = *second = limit;
	for (struct peak_queue *run = port->runs; run < port->runs + port->run_count; run++) {
		const int64_t time =
			run->head == run->tail ? INT64_MAX : entry_at(run, run->head)->time;
		*second = MIN(*second, MAX(time, first));
		earliest = time < first ? run : earliest;
		first = MIN(first, time);
	}
	return earliest;
}

// Emits a row for about STEP of a port's packets that are earlier than `limit`, and all in one
// window. Returns how many they were.
static size_t merge(struct peak *peak, gale_out *out, struct peak_port *port, int64_t limit)
{
	const int64_t window = peak->options->window;
	int64_t second;
	struct peak_queue *run = earliest_run(port, limit, &second);
	if (!run)
		return 0;
	struct peak_row row = { { entry_at(run, run->head)->time }, .port = port->number };
	limit = MIN(limit, gale_after(row.time.ns, window - row.time.ns % window));
	size_t done = 0;
	for (; run && done < STEP; run = earliest_run(port, limit, &second))
		done += slide(peak, port, run, MIN(second, limit - 1), &row);
	GALE_EMIT(out, GALE_UNANCHORED, row);
	return done;
}

static struct peak_port *port_of(struct peak *peak, uint16_t number)
{
	while (peak->port_count <= number)
		GALE_APPEND(peak->ports, peak->port_count, NULL);
	if (!peak->ports[number]) {
		gale_charge(&peak->account, sizeof(struct peak_port));
		peak->ports[number] = gale_alloc(1, sizeof(struct peak_port));
		peak->ports[number]->number = number;
		peak->ports[number]->merged = INT64_MIN;
	}
	return peak->ports[number];
}

// Returns the first run that a packet can continue, or NULL if the port has too many.
static inline struct peak_queue *run_for(struct peak_port *port, int64_t time)
{
	struct peak_queue *run = port->runs;
	for (; run < port->runs + port->run_count; run++)
		if (run->head == run->tail || entry_at(run, run->tail - 1)->time <= time)
			return run;
	if (port->run_count == RUNS_MAX)
		return NULL;
	port->run_count++;
	return run;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct peak *peak = gale_state(task);
	// If packets came faster than they are merged, the watermark would never be passed on.
	if (peak->behind)
		return 0;
	gale_out out = gale_out_begin(task, 0);
	struct peak_port *port = NULL;
	for (const struct peak_packet *packet = rows, *end = packet + count; packet < end;
	     packet++) {
		if (!port || port->number != packet->port)
			port = port_of(peak, packet->port);
		const bool too_late = packet->behind || packet->time.ns < port->merged;
		struct peak_queue *run = too_late ? NULL : run_for(port, packet->time.ns);
		if (!run) { // it counts towards the mean, and is a burst of its own
			gale_count(peak->out_of_order, 1);
			GALE_EMIT(&out, GALE_UNANCHORED,
				  (struct peak_row){ packet->time, packet->behind,
						     packet->line_bytes, 1, packet->line_bytes,
						     packet->port });
			continue;
		}
		push(peak, run, (struct peak_entry){ packet->time.ns, packet->line_bytes });
		if (++port->held >= peak->held_max)
			merge(peak, &out, port, INT64_MAX);
	}
	gale_out_end(&out);
	return count;
}

// Merges all packets before `limit`. Returns false if it had to yield first.
static bool merge_ports(gale_task *task, int64_t limit)
{
	struct peak *peak = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	size_t i = 0;
	for (size_t cost = 0; i < peak->port_count;) {
		const size_t merged = peak->ports[i] ? merge(peak, &out, peak->ports[i], limit) : 0;
		i += !merged;
		if (!merged || (cost += merged + ROW_COST) < STEP)
			continue;
		if (gale_out_blocked(&out) || gale_should_yield(task))
			break;
		cost = 0;
	}
	gale_out_end(&out);
	return i == peak->port_count;
}

static gale_step resume(gale_task *task)
{
	struct peak *peak = gale_state(task);
	peak->behind = !merge_ports(task, peak->watermark);
	if (peak->behind)
		return GALE_BUSY;
	gale_advance(task, (gale_time){ peak->watermark });
	return GALE_WAITING;
}

static void watermark(gale_task *task, gale_time time)
{
	((struct peak *)gale_state(task))->watermark = time.ns;
	if (resume(task) == GALE_BUSY)
		gale_wake(task);
}

// After a flush, time may begin again from an earlier value.
static gale_step flush(gale_task *task)
{
	struct peak *peak = gale_state(task);
	if (gale_flush_reason(task) == GALE_FLUSH_SAVED)
		return GALE_DONE;
	if (!merge_ports(task, INT64_MAX))
		return GALE_BUSY;
	gale_advance(task, (gale_time){ peak->watermark });
	peak->watermark = INT64_MIN;
	peak->behind = false;
	for (size_t i = 0; i < peak->port_count; i++) {
		struct peak_port *port = peak->ports[i];
		if (port) {
			port->slot.head = port->slot.tail;
			port->slot_bytes = 0;
			port->merged = INT64_MIN;
		}
	}
	return GALE_DONE;
}

static struct peak_queue *queue_of(struct peak_port *port, size_t number)
{
	return number < RUNS_MAX ? &port->runs[number] : &port->slot;
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct peak *peak = gale_state(task);
	struct peak_cursor *at = &peak->saving;
	(void)argument;
	for (; at->port < peak->port_count; at->port++, at->queue = 0) {
		struct peak_port *port = peak->ports[at->port];
		for (; port && at->queue <= RUNS_MAX; at->queue++, at->entry = 0) {
			const struct peak_queue *queue = queue_of(port, at->queue);
			while (at->entry < queue->tail - queue->head) {
				const struct peak_entry *entry =
					entry_at(queue, queue->head + at->entry++);
				GALE_EMIT(out, GALE_UNANCHORED,
					  (struct peak_saved){ { entry->time },
							       entry->bytes,
							       port->number,
							       at->queue });
				if (at->entry % STEP == 0 &&
				    (gale_out_blocked(out) || gale_should_yield(task)))
					return GALE_BUSY;
			}
		}
	}
	*at = (struct peak_cursor){ 0 };
	return GALE_DONE;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct peak *peak = gale_state(task);
	(void)argument;
	for (const struct peak_saved *saved = rows, *end = saved + count; saved < end; saved++) {
		struct peak_port *port = port_of(peak, saved->port);
		push(peak, queue_of(port, saved->queue),
		     (struct peak_entry){ saved->time.ns, saved->bytes });
		if (saved->queue < RUNS_MAX) {
			port->run_count = MAX(port->run_count, saved->queue + 1u);
			port->held++;
		} else {
			port->slot_bytes += saved->bytes;
			port->merged = saved->time.ns;
		}
	}
	return true;
}

static const char *const key_names[] = { "port" };
static const gale_list key = { .items = key_names, .count = GALE_COUNT(key_names) };

static bool declare(gale_node *node, void *own_options)
{
	struct peak_options *options = own_options;
	options->meaning =
		gale_node_sprintf(node, "packets in a slot of %" PRId64 " ns", options->slot);
	return gale_declare_key(node, NULL, key);
}

static bool prepare(gale_task *task)
{
	const struct peak_options *options = gale_options(task);
	*(struct peak *)gale_state(task) = (struct peak){
		.options = options,
		.held_max = MIN(gale_budget(task) / HELD_FRACTION / sizeof(struct peak_entry),
				(size_t)HELD_MAX),
		.watermark = INT64_MIN,
		.account = { task, .overdraw = true },
		.out_of_order = gale_counter_new(task, "out_of_order"),
	};
	gale_keep(task, (gale_store){ "packets", options->meaning, saved_schema, .key = key,
				      .save = save, .load = load });
	return true;
}

static void cleanup(gale_task *task)
{
	struct peak *peak = gale_state(task);
	for (size_t i = 0; i < peak->port_count; i++) {
		struct peak_port *port = peak->ports[i];
		for (unsigned run = 0; port && run < port->run_count; run++)
			free(port->runs[run].entries);
		if (port)
			free(port->slot.entries);
		free(port);
	}
	free(peak->ports);
	gale_refund(&peak->account, peak->account.used);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct peak_options, slot, DURATION, "the length of the interval",
		    .fallback = "100us", .min = 1),
	GALE_OPTION(struct peak_options, window, DURATION,
		    "of the aggregate that follows; no row spans two", .fallback = "1s", .min = 1),
};

static const gale_field row_fields[] = {
	GALE_FIELD(struct peak_row, time, .help = "of its first packet", .event_time = true),
	GALE_FIELD(struct peak_row, behind, .help = "as in packets", .role = GALE_ROLE_BEHIND),
	GALE_FIELD(struct peak_row, bytes, .help = "the line bytes of its packets"),
	GALE_FIELD(struct peak_row, peak_packets, .help = "the most in a slot that ends in it"),
	GALE_FIELD(struct peak_row, peak_bytes, .help = "the same, in line bytes"),
	GALE_FIELD(struct peak_row, port),
};

GALE_BOLT(peak,
	  .help = "Finds each port's busiest interval, wherever it starts. A row stands for some "
		  "successive packets; give them to an aggregate.",
	  .options = GALE_OPTIONS(struct peak_options, option_table),
	  .input = GALE_FIELDS(struct peak_packet, time, behind, line_bytes, port),
	  .output = GALE_SCHEMA(struct peak_row, row_fields), .state_size = sizeof(struct peak),
	  .declare = declare, .prepare = prepare, .cleanup = cleanup, .execute = execute,
	  .watermark = watermark, .resume = resume, .flush = flush);
GALE_EXPORT(peak_bolt)
