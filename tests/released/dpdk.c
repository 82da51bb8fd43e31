// SPDX-License-Identifier: BSD-3-Clause
// A user's spout that calls DPDK from open. It is apart from plugin.c so that the other tests load
// none of DPDK's libraries through their plugin.
#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>

#include <gale/gale.h>

struct options {
	bool pool;
};

struct room {
	uint64_t bytes;
};

static bool measure_block(gale_task *task, struct room *room)
{
	size_t size = 0;
	void *block = rte_malloc(NULL, 4096, 0);
	if (block == NULL || rte_malloc_validate(block, &size) != 0)
		return gale_abort(task, "rte_malloc gave no block");
	room->bytes = size;
	rte_free(block);
	return true;
}

static bool measure_mbuf(gale_task *task, struct room *room)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		"plugin", 63, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	struct rte_mbuf *mbuf = pool ? rte_pktmbuf_alloc(pool) : NULL;
	if (mbuf == NULL)
		return gale_abort(task, "no mbuf: %s", rte_strerror(rte_errno));
	room->bytes = rte_pktmbuf_tailroom(mbuf);
	rte_pktmbuf_free(mbuf);
	rte_mempool_free(pool);
	return true;
}

static bool open_task(gale_task *task)
{
	const struct options *options = gale_options(task);
	return gale_need_dpdk(task) &&
	       (options->pool ? measure_mbuf : measure_block)(task, gale_state(task));
}

static gale_step next(gale_task *task)
{
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, GALE_UNANCHORED, *(struct room *)gale_state(task));
	gale_out_end(&out);
	return GALE_DONE;
}

static const gale_option table[] = {
	GALE_OPTION(struct options, pool, BOOL, "take an mbuf, not a block of the heap"),
};

GALE_SPOUT(room, .options = GALE_OPTIONS(struct options, table),
	   .output = GALE_FIELDS(struct room, bytes), .state_size = sizeof(struct room),
	   .open = open_task, .next = next);
GALE_EXPORT(room_spout)
