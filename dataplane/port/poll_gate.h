// SPDX-License-Identifier: BSD-3-Clause
// Lets a control thread keep the lcores out of a device's rx_burst and tx_burst, as it must while
// the driver replaces its rings.
//
// An lcore pays no lock and no fence for this. The thread that closes the gate calls membarrier(2)
// instead, which runs the fence on every CPU that the process is using. The engine's RCU would do
// too, but its grace period waits for every lcore, and the device would stand still meanwhile.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

// One for each queue. Only the thread that is using the queue writes it.
struct poll_gate_flag {
	_Alignas(64) atomic_bool inside;
};

struct poll_gate {
	atomic_bool closed;
	struct poll_gate_flag *flags;
	unsigned count;
};

// The gate starts open. False sets errno; free it in either case.
bool poll_gate_init(struct poll_gate *gate, unsigned queues);
void poll_gate_free(struct poll_gate *gate);

// close returns once no lcore is inside. Only one thread may use these two.
void poll_gate_close(struct poll_gate *gate);
void poll_gate_open(struct poll_gate *gate);

// Its partner is the load of `inside` in poll_gate_close.
static inline void poll_gate_leave(struct poll_gate_flag *flag)
{
	atomic_store_explicit(&flag->inside, false, memory_order_release);
}

// Never blocks. If it returns true, the device may be called until poll_gate_leave.
static inline bool poll_gate_enter(const struct poll_gate *gate, struct poll_gate_flag *flag)
{
	atomic_store_explicit(&flag->inside, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst); // its partner is the membarrier
	if (!atomic_load_explicit(&gate->closed, memory_order_acquire))
		return true;
	poll_gate_leave(flag);
	return false;
}
