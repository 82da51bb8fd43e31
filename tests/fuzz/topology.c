// SPDX-License-Identifier: BSD-3-Clause
// Any file either becomes a checked topology, or gets a message.
#include <assert.h>

#include "control/topology/topology.h"
#include "control/topology/yaml/load.h"

// The files that a topology names are outside this input. An escape could spell a path or a key.
static bool names_a_file(const uint8_t *data, size_t size)
{
	return memchr(data, '/', size) || memchr(data, '\\', size) || memchr(data, '\0', size) ||
	       memmem(data, size, "plugins", strlen("plugins"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (names_a_file(data, size))
		return -1;
	const char *sets[] = { "input=one", "input=two" };
	load_options options = { .sets = { .items = sets, .count = size % 3 } };
	gale_topology *topology =
		topology_load_text("fuzz.yaml", (const char *)data, size, &options);
	bool valid = gale_check(topology);
	assert(valid == (gale_error(topology) == NULL));
	gale_topology_free(topology);
	return 0;
}
