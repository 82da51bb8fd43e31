// SPDX-License-Identifier: BSD-3-Clause
// A DPDK program that embeds Gale. It starts EAL itself, keeps its main lcore, and lends Gale the
// worker lcores that are named after the EAL arguments:
//
//	embed --no-huge --no-pci -l 0-2 -- 1-2 CAPTURE
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_lcore.h>
#include <rte_memory.h>

#include <gale/gale.h>

struct embed_packet {
	uint32_t bytes;
};

// Callbacks run on EAL's own lcores, so the program's per-lcore data works in them as usual.
static struct {
	uint64_t packets, bytes;
} __rte_cache_aligned totals[RTE_MAX_LCORE];

static unsigned count(gale_task *task, const void *rows, unsigned row_count)
{
	(void)task;
	const struct embed_packet *packets = rows;
	totals[rte_lcore_id()].packets += row_count;
	for (unsigned i = 0; i < row_count; i++)
		totals[rte_lcore_id()].bytes += packets[i].bytes;
	return row_count;
}

GALE_BOLT(count, .traits = GALE_REPLICATED | GALE_UNORDERED, .execute = count,
	  .input = GALE_FIELDS(struct embed_packet, bytes));

int main(int argc, char **argv)
{
	const int used = rte_eal_init(argc, argv);
	if (used < 0 || argc != used + 3) {
		fputs("usage: embed EAL_ARGUMENTS -- LCORES CAPTURE\n", stderr);
		return 2;
	}

	gale_topology *topology = gale_topology_new("embed");
	gale_configure(topology, "lcores", argv[used + 1]);
	gale_set(gale_add_named(topology, "wire", "packets"), "input", argv[used + 2]);
	GALE_FROM(gale_add(topology, "count", &count_bolt), "wire");

	// Unlike gale_run, these leave the program's signals alone. Between them the main lcore is
	// free, and after gale_wait the others are the program's again.
	gale_worker *worker = gale_start(topology);
	const bool succeeded = worker && gale_wait(worker);
	if (!succeeded)
		fprintf(stderr, "embed: %s\n", gale_error(topology));
	gale_worker_free(worker);
	gale_topology_free(topology);

	for (unsigned id = 0; succeeded && id < RTE_MAX_LCORE; id++)
		if (rte_lcore_is_enabled(id))
			printf("lcore %u: %" PRIu64 " packets, %" PRIu64 " bytes\n", id,
			       totals[id].packets, totals[id].bytes);
	rte_eal_cleanup();
	return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
