// SPDX-License-Identifier: BSD-3-Clause
// Look-ups. One cannot be interrupted, so whichever side lets go of it last frees it.
#include <pthread.h>
#include <stdlib.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "lookup.h"

struct lookup {
	gale_address address;
	unsigned attempt;
	gale_endpoint endpoint;
	const char *why;
	unsigned holders; // the thread's release publishes the result
};

void lookup_release(struct lookup *lookup)
{
	if (lookup && __atomic_sub_fetch(&lookup->holders, 1, __ATOMIC_ACQ_REL) == 0)
		free(lookup);
}

static void *resolve(void *argument)
{
	struct lookup *lookup = argument;
	lookup->why = gale_resolve(&lookup->address, lookup->attempt, &lookup->endpoint);
	lookup_release(lookup);
	return NULL;
}

struct lookup *lookup_start(const gale_address *address, unsigned attempt)
{
	struct lookup *lookup = gale_alloc(1, sizeof *lookup);
	*lookup = (struct lookup){ .address = *address, .attempt = attempt, .holders = 2 };
	gale_ip numeric;
	pthread_t thread;
	if (gale_parse_value(GALE_IP, address->host, strlen(address->host), &numeric) ||
	    pthread_create(&thread, NULL, resolve, lookup) != 0) {
		lookup->why = gale_resolve(address, attempt, &lookup->endpoint);
		lookup->holders = 1;
	} else {
		pthread_detach(thread);
	}
	return lookup;
}

bool lookup_result(const struct lookup *lookup, gale_endpoint *endpoint, const char **why)
{
	if (__atomic_load_n(&lookup->holders, __ATOMIC_ACQUIRE) > 1)
		return false;
	*endpoint = lookup->endpoint;
	*why = lookup->why;
	return true;
}
