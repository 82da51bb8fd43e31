// SPDX-License-Identifier: BSD-3-Clause
// Starts EAL with arguments made from the devices that a topology names.
#include "dataplane/port/eal.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "dataplane/base/memory.h"
#include "dataplane/base/thread.h"
#include "dataplane/graph/node.h"
#include "dataplane/port/pci.h"

// The size of DPDK's heap, beyond what the devices declare. It has room for a pool of 8,191 mbufs
// for each lcore, and takes memory only as it is used.
enum { HEAP_MEGABYTES = 64, HEAP_MEGABYTES_PER_LCORE = 24 };

// EAL can be started once in a process, so a failure is final.
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static char *start_failure;

struct eal_command {
	char **words;
	int count;
};

static void add_word(struct eal_command *command, char *word)
{
	GALE_APPEND(command->words, command->count, word);
}

static void add_words(struct eal_command *command, const char *text)
{
	static const char blanks[] = " \t\r\n";
	for (size_t size; *(text += strspn(text, blanks)); text += size) {
		size = strcspn(text, blanks);
		add_word(command, gale_sprintf("%.*s", (int)size, text));
	}
}

// Whether one of the words is this option, with or without its value.
static bool has_option(const struct eal_command *command, const char *option)
{
	const size_t size = strcspn(option, "= ");
	const bool is_short = option[1] != '-';
	for (int i = 0; i < command->count; i++)
		if (strncmp(command->words[i], option, size) == 0 &&
		    (is_short || !command->words[i][size] || command->words[i][size] == '='))
			return true;
	return false;
}

// DPDK 25.11 refuses an option that is given twice, so the user's take the place of Gale's own.
GALE_PRINTF(3, 4)
static void add_default(struct eal_command *command, const struct eal_command *user,
			const char *format, ...)
{
	GALE_AUTO_FREE char *option = FORMAT_ARGUMENTS(format);
	if (!has_option(user, option))
		add_words(command, option);
}

// The DPDK devices of the components that have a task in this worker, to be freed.
static gale_device *local_devices(const struct engine *engine, size_t *count)
{
	gale_device *devices = NULL;
	for (unsigned c = 0; c < engine->graph->component_count; c++) {
		const gale_node *node = node_of(engine->graph->components[c]);
		for (size_t i = 0; i < node->device_count; i++)
			if (node->devices[i].bus != GALE_BUS_NONE &&
			    first_local_task(engine, &node->component))
				GALE_APPEND(devices, *count, node->devices[i]);
	}
	return devices;
}

static struct eal_command make_command(const gale_topology *topology, const cpu_set_t *io_cpus,
				       const gale_device *devices, size_t device_count)
{
	struct eal_command command = { 0 }, user = { 0 };
	for (size_t i = 0; i < topology->settings.eal.count; i++)
		add_words(&user, topology->settings.eal.items[i]);
	add_words(&command, "gale --log-level=*:error");
	if (!has_option(&user, "--telemetry"))
		add_default(&command, &user, "--no-telemetry");
	add_default(&command, &user, "--file-prefix=gale-%d", getpid());
	// Left to itself, EAL would pin its main lcore outside the process's affinity mask. Its own
	// threads get the other CPUs of the thread that starts it or, if there is none, this one.
	int cpu = CPU_SETSIZE - 1;
	while (cpu && !CPU_ISSET(cpu, io_cpus))
		cpu--;
	add_default(&command, &user, "--lcores=0@%d", cpu);

	bool any_pci = false;
	size_t memory = (size_t)topology->cpu_count * HEAP_MEGABYTES_PER_LCORE << 20;
	for (const gale_device *device = devices; device < devices + device_count; device++) {
		const bool pci = device->bus == GALE_BUS_PCI;
		const gale_device *first =
			devices; // one that is read and written is declared twice
		while (strcmp(first->name, device->name) != 0)
			first++;
		if (first == device)
			add_word(&command,
				 gale_sprintf("--%s=%s", pci ? "allow" : "vdev", device->dpdk));
		any_pci |= pci;
		memory += device->memory;
	}
	if (!any_pci)
		add_default(&command, &user, "--no-pci");
	// Hugepages are scarce, and only a NIC's DMA gains by them. Their heap grows on demand.
	if (any_pci && hugepages_free(-1) > 0) {
		add_default(&command, &user, "--in-memory");
	} else {
		add_default(&command, &user, "--no-huge");
		add_default(&command, &user, "--no-shconf");
		if (!has_option(&user, "--memory-size"))
			add_default(&command, &user, "-m %zu", HEAP_MEGABYTES + (memory >> 20));
	}
	for (int i = 0; i < user.count; i++)
		add_word(&command, user.words[i]);
	free(user.words);
	return command;
}

// EAL keeps pointers to the words, so they are never freed.
static struct eal_command started_with;

static int call_init(void)
{
	add_word(&started_with, NULL);
	return rte_eal_init(started_with.count - 1, started_with.words);
}

// EAL answers a bad argument by printing its usage on standard output, where the results go. So a
// child process parses the arguments first. It exits with 0 when it gets as far as --help.
static bool arguments_parse(void)
{
	const pid_t child = fork();
	if (child == 0) {
		close(STDOUT_FILENO);
		add_words(&started_with, "--log-level=*:error --help");
		call_init();
		_exit(EXIT_FAILURE);
	}
	int status = 0;
	return child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status == 0;
}

// rte_eal_init pins its caller and makes it the main lcore, so it gets a thread of its own.
static void *initialise(void *error)
{
	*(int *)error = call_init() < 0 ? rte_errno : 0;
	// EAL makes these folders even when it shares nothing. One that is in use is not empty.
	GALE_AUTO_FREE char *folder = gale_strdup(rte_eal_get_runtime_dir());
	if (rmdir(folder) == 0)
		rmdir(dirname(folder));
	return NULL;
}

static char *start(const gale_topology *topology, const cpu_set_t *io_cpus,
		   const gale_device *devices, size_t device_count)
{
	const bool from_user = topology->settings.eal.count > 0;
	started_with = make_command(topology, io_cpus, devices, device_count);
	rte_openlog_stream(stderr);
	int error = from_user && !arguments_parse() ? EINVAL : 0, init_error = 0;
	pthread_t thread;
	if (!error &&
	    !(error = thread_start(&thread, "gale-eal", io_cpus, initialise, &init_error)))
		pthread_join(thread, NULL);
	if (!error && !init_error)
		return NULL;
	return gale_sprintf("DPDK did not start: %s%s", rte_strerror(error ?: init_error),
			    from_user      ? "; check the eal setting"
			    : device_count ? "; check the ports' device strings"
					   : "");
}

bool eal_attach(struct engine *engine)
{
	const gale_topology *topology = node_of(engine->graph->components[0])->topology;
	size_t count = 0;
	gale_device *devices = local_devices(engine, &count);
	pthread_mutex_lock(&start_lock);
	if (!start_failure && !eal_is_up()) {
		start_failure = start(topology, &engine->io_cpus, devices, count);
	} else if (!start_failure && !engine->has_eal) {
		// A device that fails here is reported by the component that looks for it.
		for (size_t i = 0; i < count; i++)
			rte_dev_probe(devices[i].dpdk);
	}
	engine->has_eal = !start_failure;
	pthread_mutex_unlock(&start_lock);
	free(devices);
	if (!engine->has_eal) {
		engine_fail(engine, gale_strdup(start_failure));
		engine_halt(engine);
	}
	return engine->has_eal;
}

bool gale_need_dpdk(gale_task *task)
{
	return eal_attach(task->engine);
}
