// SPDX-License-Identifier: BSD-3-Clause
// The engine's scenarios as a plain program, for ThreadSanitizer.
#include <stdio.h>
#include <stdlib.h>

#include "tests/engine/scenarios.h"

static unsigned passed, failed;

static void check(const char *scenario, unsigned seed, const char *fault)
{
	if (fault)
		fprintf(stderr, "%s, seed %u: %s\n", scenario, seed, fault);
	passed += !fault;
	failed += !!fault;
}

static const char *random_connections(unsigned seed)
{
	static uint8_t script[100000];
	script[0] = seed;
	for (size_t i = 1; i < sizeof script; i++)
		script[i] = rand_r(&seed) >> 8;
	return scenario_connections(script, sizeof script);
}

int main(void)
{
	for (unsigned seed = 1; seed <= 12; seed++) {
		check("topology", seed, scenario_random_topology(seed));
		check("trees", seed, scenario_random_trees(seed));
	}
	for (unsigned seed = 0; seed < 6; seed++)
		check("connections", seed, random_connections(seed));
	check("reshape", 1, scenario_reshape(100, 10, false));
	check("reshape with trees", 1, scenario_reshape(100, 10, true));
	printf("race: %u passed, %u failed\n", passed, failed);
	return failed > 0;
}
