// SPDX-License-Identifier: BSD-3-Clause
// A saved connection is its entry as it stands, and a view of what the entry points to.
#include "store.h"

#include <gale/state.h>
#include <gale/task.h>

#include "key.h"
#include "tcp.h"

// Raise this with any change to struct connection, its key or struct tcp_trouble.
enum { STORE_VERSION = 1 };

struct saved_connection {
	struct connection connection;
	struct connection_key key;
	// These route the row as the connection's packets are routed.
	gale_ip src, dst;
	uint16_t sport, dport;
	uint8_t proto;
	bool has_trouble;
	gale_bytes details; // its struct tcp_trouble, if it has one, and then its protocol state
};

struct saved_eviction {
	int64_t until;
};

static const gale_schema connection_schema =
	GALE_FIELDS(struct saved_connection, src, dst, sport, dport, proto, has_trouble, details);
static const gale_schema eviction_schema = GALE_FIELDS(struct saved_eviction, until);

static void save_one(struct connections_store *store, const struct connection *connection,
		     struct saved_connection *row)
{
	const struct connection_key *key = gale_table_key(store->tracker->table, connection);
	gale_buffer *details = &store->details;
	details->size = 0;
	if (connection->trouble)
		gale_buffer_add(details, connection->trouble, sizeof *connection->trouble);
	protocols_save(&connection->protocol, details);
	void *copy = gale_scratch(store->tracker->task, details->size);
	*row = (struct saved_connection){
		.connection = *connection,
		.key = *key,
		.src = key->addresses[0],
		.dst = key->addresses[1],
		.sport = is_icmp(key->proto) ? 0 : key->ports[0],
		.dport = is_icmp(key->proto) ? 0 : key->ports[1],
		.proto = key->proto,
		.has_trouble = connection->trouble,
		.details = { memcpy(copy, details->data, details->size), details->size },
	};
	// Pointers mean nothing to the next task, and a file should not reveal them.
	row->connection.trouble = NULL;
	row->connection.timer.slot = NULL;
	row->connection.protocol = (struct protocol_state){ 0 };
}

static gale_step save_connections(gale_task *task, gale_out *out, void *argument)
{
	struct connections_store *store = argument;
	do {
		void *entries[TRACKER_STEP];
		const unsigned count = gale_table_walk(store->tracker->table, &store->cursor,
						       entries, TRACKER_STEP);
		for (unsigned i = 0; i < count; i++)
			save_one(store, entries[i], gale_emit(out, GALE_UNANCHORED));
		if (count < TRACKER_STEP) {
			store->cursor = (gale_table_cursor){ 0 };
			return GALE_DONE;
		}
	} while (!gale_out_blocked(out) && !gale_should_yield(task));
	return GALE_BUSY;
}

static bool load_one(struct tracker *tracker, const struct saved_connection *row,
		     struct connection *connection)
{
	*connection = row->connection;
	gale_bytes details = row->details;
	if (row->has_trouble) {
		if (details.size < sizeof *connection->trouble)
			return false;
		connection->trouble =
			gale_arena_alloc(&tracker->troubles, sizeof *connection->trouble);
		if (connection->trouble)
			memcpy(connection->trouble, details.data, sizeof *connection->trouble);
		details.data += sizeof *connection->trouble;
		details.size -= sizeof *connection->trouble;
	}
	gale_timer_set(tracker->timers, &connection->timer, connection->timer.deadline);
	if (!protocols_load(tracker->protocols, &connection->protocol, &details))
		return false;
	connection->protocol.done |= !tracker->inspects;
	return true;
}

static bool load_rows(struct tracker *tracker, const struct saved_connection *rows, unsigned count)
{
	void *entries[GALE_BATCH_MAX];
	if (!gale_table_add(tracker->table, &rows->key, sizeof *rows, count, entries))
		return gale_abort_over_budget(tracker->task, "start without the saved state");
	for (unsigned i = 0; i < count; i++)
		if (!load_one(tracker, &rows[i], entries[i]))
			return gale_abort(tracker->task, "a saved connection is damaged");
	gale_counter_set(tracker->open, gale_table_count(tracker->table));
	return true;
}

// A load may not emit, so it cannot evict. A table that was full may exceed its share when the keys
// are spread anew, and in a rebalance the old tasks still have their memory too. Either way the
// table then takes no new key without making room.
static bool load_connections(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct tracker *tracker = ((struct connections_store *)argument)->tracker;
	const size_t limit = tracker->account.limit;
	tracker->account.limit = 0;
	tracker->account.overdraw = tracker->details.overdraw = gale_is_rebalancing(task);
	const bool loaded = load_rows(tracker, rows, count);
	tracker->account.overdraw = tracker->details.overdraw = false;
	tracker->account.limit = limit;
	return loaded;
}

static gale_step save_eviction(gale_task *task, gale_out *out, void *tracker)
{
	(void)task;
	GALE_EMIT(out, GALE_UNANCHORED,
		  (struct saved_eviction){ ((const struct tracker *)tracker)->evicted_until });
	return GALE_DONE;
}

static bool load_eviction(gale_task *task, const void *untyped, unsigned count, void *argument)
{
	(void)task;
	struct tracker *tracker = argument;
	const struct saved_eviction *rows = untyped;
	for (unsigned i = 0; i < count; i++)
		tracker->evicted_until = MAX(tracker->evicted_until, rows[i].until);
	return true;
}

void connections_store_open(struct connections_store *store, struct tracker *tracker)
{
	*store = (struct connections_store){ tracker };
	gale_keep(tracker->task, (gale_store){ .name = "eviction",
					       .schema = eviction_schema,
					       .routing = GALE_TO_ALL,
					       .save = save_eviction,
					       .load = load_eviction,
					       .argument = tracker });
	gale_keep(tracker->task,
		  (gale_store){ .name = "connections",
				.meaning = "open connections",
				.schema = connection_schema,
				.opaque_size = offsetof(struct saved_connection, src),
				.version = STORE_VERSION,
				.routing = GALE_TO_OWNER,
				.key = input_key,
				.save = save_connections,
				.load = load_connections,
				.argument = store });
}

void connections_store_close(struct connections_store *store)
{
	gale_buffer_free(&store->details);
}
