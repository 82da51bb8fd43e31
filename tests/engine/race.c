// SPDX-License-Identifier: BSD-3-Clause
// The engine's scenarios as a plain program, for ThreadSanitizer.
#include <stdio.h>

#include "tests/engine/scenarios.h"

static unsigned passed, failed;

static void check(const char *scenario, unsigned seed, const char *fault)
{
	if (fault)
		fprintf(stderr, "%s, seed %u: %s\n", scenario, seed, fault);
	passed += !fault;
	failed += !!fault;
}

int main(void)
{
	for (unsigned seed = 1; seed <= 12; seed++) {
		check("topology", seed, scenario_random_topology(seed));
		check("trees", seed, scenario_random_trees(seed));
	}
	check("reshape", 1, scenario_reshape(100, 10, false));
	check("reshape with trees", 1, scenario_reshape(100, 10, true));
	printf("race: %u passed, %u failed\n", passed, failed);
	return failed > 0;
}
