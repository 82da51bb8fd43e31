// SPDX-License-Identifier: BSD-3-Clause
// A keyed bolt to start from: it remembers each source's TTL, and emits a row when that changes, as
// it does when a route has changed or the address is forged.
//
// Gale checkpoints and rebalances its table with no code here, because the table is made in
// prepare, its key is the fields that the bolt is grouped by, and its values hold no pointers.
#include <gale/gale.h>
#include <gale/loss.h>
#include <gale/table.h>

// The key comes first, so that a batch of rows is also a batch of keys.
struct packet {
	gale_ip src;
	uint8_t ttl;
};

struct source {
	bool seen; // a new key's value is all zeros
	uint8_t ttl;
};

struct change {
	gale_ip src;
	uint8_t was, ttl;
};

// Each task has its own, so it needs no locks.
struct ttl_watch {
	gale_table *sources;
	gale_counter *changes, *untracked;
};

// All packets of one source then reach the same task.
static bool declare(gale_node *node, void *options)
{
	static const char *const key[] = { "src" };
	(void)options;
	return gale_declare_key(node, NULL, (gale_list){ .items = key, .count = GALE_COUNT(key) });
}

static bool prepare(gale_task *task)
{
	*(struct ttl_watch *)gale_state(task) = (struct ttl_watch){
		.sources = gale_table_new(task, sizeof(gale_ip), sizeof(struct source)),
		.changes = gale_counter_new(task, "changes"),
		.untracked = gale_loss_new(task, "untracked", "packet", "no memory for its source"),
	};
	return true;
}

static void cleanup(gale_task *task)
{
	gale_table_free(((struct ttl_watch *)gale_state(task))->sources);
}

// This runs on an lcore for each batch, and must not block.
static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct ttl_watch *watch = gale_state(task);
	const struct packet *packets = rows;
	void *sources[GALE_BATCH_MAX];
	// When --memory is used up, a run on files fails, and a live one goes on without new keys.
	if (!gale_table_add(watch->sources, packets, sizeof(*packets), count, sources) &&
	    !gale_is_live(task))
		return gale_abort_over_budget(task, "watch fewer sources");

	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		struct source *source = sources[i];
		if (source == NULL) {
			gale_count(watch->untracked, 1);
			continue;
		}
		if (source->seen && source->ttl != packets[i].ttl) {
			GALE_EMIT(&out, i,
				  (struct change){ packets[i].src, source->ttl, packets[i].ttl });
			gale_count(watch->changes, 1);
		}
		*source = (struct source){ true, packets[i].ttl };
	}
	gale_out_end(&out);
	return count; // how many rows were consumed
}

GALE_BOLT(ttl_watch, .help = "Emits a row when the TTL of a source's packets changes.",
	  .input = GALE_FIELDS(struct packet, src, ttl),
	  .output = GALE_FIELDS(struct change, src, was, ttl),
	  .state_size = sizeof(struct ttl_watch), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute);
GALE_EXPORT(ttl_watch_bolt)
