// SPDX-License-Identifier: BSD-3-Clause
// Resolves names. The resolver cannot be interrupted, so a look-up has a reference count, and the
// last of its thread and its device to release it frees it.
#include <pthread.h>
#include <stdlib.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "device.h"

struct devices_lookup {
	gale_address address;
	unsigned attempt;
	gale_endpoint endpoint;
	const char *why;
	unsigned references; // the thread's release publishes the result
};

void lookup_release(struct devices_lookup *lookup)
{
	if (lookup && __atomic_sub_fetch(&lookup->references, 1, __ATOMIC_ACQ_REL) == 0)
		free(lookup);
}

static void *resolve(void *argument)
{
	struct devices_lookup *lookup = argument;
	lookup->why = gale_resolve(&lookup->address, lookup->attempt, &lookup->endpoint);
	lookup_release(lookup);
	return NULL;
}

struct devices_lookup *lookup_start(const gale_address *address, unsigned attempt)
{
	struct devices_lookup *lookup = gale_alloc(1, sizeof *lookup);
	*lookup =
		(struct devices_lookup){ .address = *address, .attempt = attempt, .references = 2 };
	gale_ip numeric;
	pthread_t thread;
	if (gale_parse_value(GALE_IP, address->host, strlen(address->host), &numeric) ||
	    pthread_create(&thread, NULL, resolve, lookup) != 0) {
		lookup->why = gale_resolve(address, attempt, &lookup->endpoint);
		lookup->references = 1;
	} else {
		pthread_detach(thread);
	}
	return lookup;
}

bool lookup_result(const struct devices_lookup *lookup, gale_endpoint *endpoint, const char **why)
{
	if (__atomic_load_n(&lookup->references, __ATOMIC_ACQUIRE) > 1)
		return false;
	*endpoint = lookup->endpoint;
	*why = lookup->why;
	return true;
}
