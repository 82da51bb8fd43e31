// SPDX-License-Identifier: BSD-3-Clause
// Brings a NIC back after a reset: of its firmware, of the physical function under a virtual one,
// or at the request of its driver's watchdog.
//
// Most drivers only raise an event, after which the application must reset and configure the
// device. That can take seconds, so each NIC has a thread for it. A few drivers recover by
// themselves, and forbid control calls meanwhile.
#include <errno.h>
#include <time.h>

#include <rte_errno.h>
#include <rte_timer.h>

#include "dataplane/base/thread.h"
#include "dataplane/port/ethdev.h"
#include "dataplane/runtime/engine.h"

// How often the driver's timers are run, and a failed reset is tried again.
#define PERIOD (250 * GALE_MILLISECOND)

static const enum rte_eth_event_type events[] = {
	RTE_ETH_EVENT_INTR_RESET,
	RTE_ETH_EVENT_ERR_RECOVERING,
	RTE_ETH_EVENT_RECOVERY_SUCCESS,
	RTE_ETH_EVENT_RECOVERY_FAILED,
};

// The driver may call this on any thread, even from inside a control call, so it takes no lock.
static int on_event(uint16_t port_id, enum rte_eth_event_type event, void *argument, void *detail)
{
	(void)port_id, (void)detail;
	struct ethdev_reset *reset = argument;
	if (event == RTE_ETH_EVENT_INTR_RESET) {
		if (atomic_fetch_add(&reset->requested, 1) == atomic_load(&reset->finished))
			atomic_fetch_add(&reset->interruptions, 1);
		sem_post(&reset->wake);
	} else if (event == RTE_ETH_EVENT_RECOVERY_FAILED) {
		atomic_store(&reset->failed, true);
	} else if (event == RTE_ETH_EVENT_RECOVERY_SUCCESS) {
		atomic_store(&reset->recovering, false);
	} else if (!atomic_exchange(&reset->recovering, true)) {
		atomic_fetch_add(&reset->interruptions, 1);
	}
	return 0;
}

static bool is_requested(struct ethdev_reset *reset)
{
	return atomic_load(&reset->requested) != atomic_load(&reset->finished);
}

bool ethdev_is_available(struct ethdev *device)
{
	struct ethdev_reset *reset = &device->reset;
	return !device->shut_down && !atomic_load(&reset->recovering) &&
	       !atomic_load(&reset->failed) && !is_requested(reset);
}

bool ethdev_sample_resets(struct port *port)
{
	struct ethdev *device = port->state;
	struct ethdev_reset *reset = &device->reset;
	const bool available = ethdev_is_available(device);
	const unsigned interruptions = atomic_load(&reset->interruptions);
	const bool began = interruptions != reset->sampled_interruptions;
	if (began) {
		port_total(port, "resets", interruptions);
		gale_warn(port->task,
			  "%s: the device is being reset; what it misses meanwhile cannot be "
			  "counted, and the windows of that time are marked lossy",
			  port->name->label);
	}
	port->lost_uncounted = began || !available || reset->sampled_unavailable;
	reset->sampled_interruptions = interruptions;
	reset->sampled_unavailable = !available;
	if (!available)
		__atomic_store_n(&port->link, atomic_load(&reset->failed) ? PORT_GONE : PORT_DOWN,
				 __ATOMIC_RELAXED);
	return available;
}

// A failure may pass, as when the physical function is still down, so the caller tries again.
static void reset_device(struct port *port)
{
	struct ethdev *device = port->state;
	// The monitor makes no further control calls, but may be in one.
	pthread_mutex_lock(&device->control);
	pthread_mutex_unlock(&device->control);
	poll_gate_close(&device->gate);
	int error = rte_eth_dev_reset(device->id);
	if (error == -ENOTSUP)
		error = rte_eth_dev_stop(device->id);
	// A driver may report the reset that it was asked for, which must not lead to another.
	const unsigned requested = atomic_load(&device->reset.requested);
	error = error ?: ethdev_restart(port);
	if (!error) {
		poll_gate_open(&device->gate);
		atomic_store(&device->reset.finished, requested);
	} else if (rte_eth_dev_is_removed(device->id)) {
		atomic_store(&device->reset.failed, true);
	} else {
		gale_warn(port->task, "%s: not back from its reset yet (%s); trying again",
			  port->name->label, rte_strerror(abs(error)));
	}
}

static void wait_for_event(struct ethdev_reset *reset, bool periodic)
{
	if (!periodic) {
		sem_wait(&reset->wake);
		return;
	}
	struct timespec until;
	clock_gettime(CLOCK_MONOTONIC, &until);
	until.tv_sec += (until.tv_nsec + PERIOD) / GALE_SECOND;
	until.tv_nsec = (until.tv_nsec + PERIOD) % GALE_SECOND;
	sem_clockwait(&reset->wake, CLOCK_MONOTONIC, &until);
}

// A driver arms its timers on the lcore that starts the device, and only that lcore can run them.
static void *run(void *argument)
{
	struct port *port = argument;
	struct ethdev *device = port->state;
	struct ethdev_reset *reset = &device->reset;
	const bool timers = device->quirks->needs_timers && rte_thread_register() == 0;
	if (device->quirks->needs_timers && !timers)
		gale_warn(port->task, "%s: DPDK has no lcore left for the driver's watchdog",
			  port->name->label);
	reset->started = ethdev_start(port);
	sem_post(&reset->start_finished);
	while (reset->started && !atomic_load(&reset->quit) && !atomic_load(&reset->failed)) {
		if (timers)
			rte_timer_manage();
		if (is_requested(reset))
			reset_device(port);
		wait_for_event(reset, timers || is_requested(reset));
	}
	if (timers)
		rte_thread_unregister();
	return NULL;
}

bool ethdev_start_with_resets(struct port *port)
{
	struct ethdev *device = port->state;
	struct ethdev_reset *reset = &device->reset;
	sem_init(&reset->wake, 0, 0);
	sem_init(&reset->start_finished, 0, 0);
	int error = 0;
	for (size_t i = 0; i < GALE_COUNT(events) && !error; i++)
		error = -rte_eth_dev_callback_register(device->id, events[i], on_event, reset);
	error = error
			?: thread_start(&reset->thread, "gale-nic", &port->task->engine->io_cpus,
					run, port);
	if (error)
		return port_fail(port, "cannot follow its resets: %s", strerror(error));
	reset->has_thread = true;
	TEMP_FAILURE_RETRY(sem_wait(&reset->start_finished));
	return reset->started;
}

void ethdev_reset_end(struct port *port)
{
	struct ethdev *device = port->state;
	struct ethdev_reset *reset = &device->reset;
	for (size_t i = 0; i < GALE_COUNT(events); i++)
		while (rte_eth_dev_callback_unregister(device->id, events[i], on_event, reset) ==
		       -EAGAIN)
			sched_yield(); // the callback is running
	if (!reset->has_thread)
		return;
	atomic_store(&reset->quit, true);
	sem_post(&reset->wake);
	pthread_join(reset->thread, NULL);
}
