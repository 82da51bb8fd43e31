// SPDX-License-Identifier: BSD-3-Clause
// The whole `connections` bolt, with its table, timers, fragments and logs, in a running topology.
#include <stdio.h>
#include <stdlib.h>

#include "tests/engine/scenarios.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *fault = size ? scenario_connections(data, size) : NULL;
	if (fault) {
		fprintf(stderr, "%s\n", fault);
		abort();
	}
	return 0;
}
