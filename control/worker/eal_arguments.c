// SPDX-License-Identifier: BSD-3-Clause
// Writes EAL's arguments from the devices that a topology names.
#include "control/worker/eal_arguments.h"

#include <unistd.h>

#include "dataplane/base/memory.h"
#include "dataplane/runtime/engine.h"

enum { HEAP_MEGABYTES = 64 }; // for all but the devices

struct needs {
	bool pci;
	size_t memory;
};

static void add(struct eal_arguments *arguments, char *word)
{
	GALE_APPEND(arguments->words, arguments->count, word);
}

static void add_words(struct eal_arguments *arguments, const char *text)
{
	static const char blanks[] = " \t\r\n";
	for (size_t size; *(text += strspn(text, blanks)); text += size) {
		size = strcspn(text, blanks);
		add(arguments, gale_sprintf("%.*s", (int)size, text));
	}
}

static bool runs_here(const gale_node *node, const struct share *share)
{
	const gale_task_range tasks = node->component.tasks;
	for (uint32_t id = tasks.first; id < tasks.first + tasks.count; id++)
		if (!share || !share->worker_of || share->worker_of[id] == share->worker)
			return true;
	return false;
}

static void add_devices(struct eal_arguments *arguments, const gale_node *node, struct needs *needs)
{
	for (size_t i = 0; i < node->device_count; i++) {
		const gale_device *device = &node->devices[i];
		if (device->bus == GALE_BUS_NONE)
			continue;
		const bool pci = device->bus == GALE_BUS_PCI;
		add(arguments, gale_sprintf("--%s=%s", pci ? "allow" : "vdev", device->dpdk));
		arguments->with_devices = true;
		needs->pci |= pci;
		needs->memory += device->memory;
	}
}

struct eal_arguments eal_arguments(const gale_topology *topology, const struct share *share,
				   bool hugepages_are_free)
{
	struct eal_arguments arguments = { .from_user = topology->settings.eal.count > 0 };
	add_words(&arguments, "gale --no-telemetry --log-level=*:error");
	add(&arguments, gale_sprintf("--file-prefix=gale-%d", getpid()));
	// EAL's main lcore is only this thread, which it would otherwise pin outside the affinity.
	const struct machine *machine = &topology->machine;
	add(&arguments, gale_sprintf("--lcores=0@%d", machine->cpus[machine->count - 1].id));

	struct needs needs = { 0 };
	for (size_t i = 0; i < topology->node_count; i++)
		if (runs_here(topology->nodes[i], share))
			add_devices(&arguments, topology->nodes[i], &needs);
	if (!needs.pci)
		add_words(&arguments, "--no-pci");
	// Hugepages are scarce, and only a NIC's DMA gains by them. Their heap grows on demand.
	if (needs.pci && hugepages_are_free) {
		add_words(&arguments, "--in-memory");
	} else {
		add_words(&arguments, "--no-huge --no-shconf -m");
		add(&arguments, gale_sprintf("%zu", HEAP_MEGABYTES + (needs.memory >> 20)));
	}

	for (size_t i = 0; i < topology->settings.eal.count; i++)
		add_words(&arguments, topology->settings.eal.items[i]);
	return arguments;
}
