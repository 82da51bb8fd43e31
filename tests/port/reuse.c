// SPDX-License-Identifier: BSD-3-Clause
// A DPDK program that runs one topology for each port that is named after the EAL arguments, and
// prints after each whether it received packets and how many ports DPDK has.
#include <stdio.h>

#include <rte_eal.h>
#include <rte_ethdev.h>

#include <gale/gale.h>

static bool received;

static unsigned stop(gale_task *task, const void *rows, unsigned count)
{
	(void)rows;
	received = true;
	gale_request_stop(task);
	return count;
}

GALE_BOLT(stop, .execute = stop);

int main(int argc, char **argv)
{
	const int used = rte_eal_init(argc, argv);
	for (int i = used + 1; used >= 0 && i < argc; i++) {
		gale_topology *topology = gale_topology_new("reuse");
		gale_set(gale_add_named(topology, "wire", "packets"), "ports", argv[i]);
		GALE_FROM(gale_add(topology, "stop", &stop_bolt), "wire");
		received = false;
		const int status = gale_run(topology);
		printf("status %d, received %d, ports %d\n", status, received,
		       rte_eth_dev_count_avail());
	}
	return used < 0 || rte_eal_cleanup() != 0;
}
