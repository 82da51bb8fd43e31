// SPDX-License-Identifier: BSD-3-Clause
// Closes and opens the gate before a device.
#include "dataplane/port/poll_gate.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/membarrier.h>

#include "dataplane/base/memory.h"

bool poll_gate_init(struct poll_gate *gate, unsigned queues)
{
	*gate = (struct poll_gate){ .flags = alloc_lines(queues * sizeof(*gate->flags)),
				    .count = queues };
	return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void poll_gate_free(struct poll_gate *gate)
{
	free(gate->flags);
}

void poll_gate_close(struct poll_gate *gate)
{
	enum { WAIT_US = 10 }; // it sleeps, since it may have preempted the lcore that it waits for
	atomic_store(&gate->closed, true);
	// Once the process has registered, this cannot fail.
	syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
	for (unsigned i = 0; i < gate->count; i++)
		while (atomic_load_explicit(&gate->flags[i].inside, memory_order_acquire))
			usleep(WAIT_US);
}

void poll_gate_open(struct poll_gate *gate)
{
	atomic_store_explicit(&gate->closed, false, memory_order_release);
}
