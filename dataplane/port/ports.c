// SPDX-License-Identifier: BSD-3-Clause
// Declares, opens and closes the ports of a spout.
#include "dataplane/port/ports.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/declare.h>
#include <gale/device.h>
#include <gale/memory.h>

#include "dataplane/port/uses.h"

struct gale_port_list {
	struct port_list ports;
};

const gale_port_list *gale_ports_declare(gale_node *node, const char *option, gale_list names)
{
	gale_port_list *list = gale_node_alloc(node, 1, sizeof(*list));
	if (!port_list_declare(&list->ports, node, option, names, true))
		return NULL;
	unsigned useful = 0, near = 0;
	for (unsigned i = 0; i < list->ports.count; i++) {
		useful += list->ports.uses[i]->useful_readers;
		near = MAX(near, gale_width_near(node, list->ports.uses[i]->numa_node));
	}
	const unsigned tasks = gale_declare_parallelism(node, MIN(useful, near));
	gale_declare_traits(node, GALE_LIVE | GALE_EXTERNAL | GALE_TOGETHER);
	port_list_declare_devices(&list->ports, node, tasks);
	return list;
}

gale_ports *gale_ports_open(gale_task *task, const gale_port_list *list, gale_port_depth depth)
{
	gale_ports *ports = gale_alloc(1, sizeof(*ports));
	struct port_use *const *uses = list->ports.uses;
	ports->items = gale_alloc(list->ports.count, sizeof(*ports->items));
	ports->wake_fd = -1;
	bool opened = true;
	for (; ports->count < list->ports.count && opened; ports->count++) {
		opened = port_open(&ports->items[ports->count], uses[ports->count], task,
				   ports->count, depth);
		ports->first_opened_at = ports->first_opened_at ?: gale_now().ns;
	}
	if (opened) {
		ports->offset = port_clock_offset();
		ports->opened_at = ports->sampled_at = port_monotonic() + ports->offset;
		port_readers_open(ports);
	}
	if (!opened || !port_monitor_start(ports)) {
		gale_ports_close(ports);
		return NULL;
	}
	for (unsigned i = 0; i < ports->count; i++)
		uses[i]->port = &ports->items[i];
	return ports;
}

void gale_ports_close(gale_ports *ports)
{
	if (!ports)
		return;
	port_monitor_stop(ports);
	port_readers_close(ports);
	port_stop_senders(ports->items->task);
	for (unsigned i = 0; i < ports->count; i++)
		port_close(&ports->items[i]);
	free(ports->items);
	free(ports);
}
