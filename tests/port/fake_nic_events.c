// SPDX-License-Identifier: BSD-3-Clause
// The fake NIC's resets (fake_nic.h). The file `event` holds one of these words:
//
//   reset       the device stops, and its driver asks for a reset, which fails at the first attempt
//   hang        it stops, and only the driver's watchdog can notice
//   recovering  the driver begins to recover by itself; `recovered` or `failed` ends that
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_timer.h>

#include "fake_nic.h"

static struct {
	rte_eth_dev_cb_fn function;
	void *argument;
} callbacks[RTE_ETH_EVENT_MAX];

static pthread_mutex_t callbacks_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool dead, resetting, refuses_reset;
static struct rte_timer watchdog;

int rte_eth_dev_callback_register(uint16_t port_id, enum rte_eth_event_type event,
				  rte_eth_dev_cb_fn cb_fn, void *cb_arg)
{
	(void)port_id;
	pthread_mutex_lock(&callbacks_mutex);
	callbacks[event].function = cb_fn;
	callbacks[event].argument = cb_arg;
	pthread_mutex_unlock(&callbacks_mutex);
	return 0;
}

int rte_eth_dev_callback_unregister(uint16_t port_id, enum rte_eth_event_type event,
				    rte_eth_dev_cb_fn cb_fn, void *cb_arg)
{
	(void)cb_fn, (void)cb_arg;
	return rte_eth_dev_callback_register(port_id, event, NULL, NULL);
}

static void raise_event(enum rte_eth_event_type event)
{
	pthread_mutex_lock(&callbacks_mutex);
	if (callbacks[event].function)
		callbacks[event].function(0, event, callbacks[event].argument, NULL);
	pthread_mutex_unlock(&callbacks_mutex);
}

static void handle(const char *event)
{
	dead = strcmp(event, "recovered") != 0;
	refuses_reset = strcmp(event, "reset") == 0;
	if (strcmp(event, "reset") == 0)
		raise_event(RTE_ETH_EVENT_INTR_RESET);
	else if (strcmp(event, "recovering") == 0)
		raise_event(RTE_ETH_EVENT_ERR_RECOVERING);
	else if (strcmp(event, "recovered") == 0)
		raise_event(RTE_ETH_EVENT_RECOVERY_SUCCESS);
	else if (strcmp(event, "failed") == 0)
		raise_event(RTE_ETH_EVENT_RECOVERY_FAILED);
}

static void *follow_events(void *unused)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (char last[32] = "";; usleep(10000)) {
		FILE *file = fake_open("event", "re");
		char event[sizeof(last)];
		if (file && fgets(event, sizeof(event), file) && strcmp(event, last) != 0)
			handle(memcpy(last, event, sizeof(last)));
		if (file)
			fclose(file);
	}
	return unused;
}

static void start_following(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, follow_events, NULL);
	pthread_detach(thread);
	if (fake_model()->has_watchdog)
		rte_timer_subsystem_init();
}

static void check_alive(struct rte_timer *timer, void *unused)
{
	(void)timer, (void)unused;
	if (dead)
		raise_event(RTE_ETH_EVENT_INTR_RESET);
}

void fake_device_started(uint16_t port_id)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_following);
	resetting = false;
	fake_log("start port=%u", port_id);
	if (fake_model()->has_watchdog)
		rte_timer_reset(&watchdog, rte_get_timer_hz() / 10, PERIODICAL, rte_lcore_id(),
				check_alive, NULL);
}

void fake_device_stopped(void)
{
	if (fake_model()->has_watchdog)
		rte_timer_stop_sync(&watchdog);
}

void fake_check_control_call(void)
{
	if (resetting)
		abort();
}

bool fake_device_receives(void)
{
	fake_check_control_call();
	return !dead;
}

// Once it is started again, the pcap device gives its captures from the beginning.
int rte_eth_dev_reset(uint16_t port_id)
{
	resetting = true;
	usleep(100000); // so that a poll or a control call during the reset is caught
	rte_eth_dev_stop(port_id);
	if (atomic_exchange(&refuses_reset, false))
		return -EAGAIN;
	dead = false;
	return 0;
}
