// SPDX-License-Identifier: BSD-3-Clause
// The spout and the bolt of the load test, and the search that drives them.
#include "control/doctor/load.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <rte_ip.h>

#include <gale/gale.h>

#include "control/observe/monitor.h"
#include "control/worker/worker.h"
#include "dataplane/base/machine.h"
#include "dataplane/base/memory.h"
#include "dataplane/port/name.h"

#define STEP (10 * GALE_MILLISECOND)
// A trial is over once nothing has arrived for this long.
#define QUIET (200 * GALE_MILLISECOND)
// A PCI port's link comes up only some seconds after DPDK has started it.
#define PCI_LINK_WAIT (15 * GALE_SECOND)
// The search ends when the bounds differ by this share of the upper one.
#define RESOLUTION 0.02

enum {
	FLOWS = 256, // so that RSS spreads the frames
	BURST = 32,
	LOW_RATE = 1000,
	HEADERS = ETH_HLEN + sizeof(struct iphdr) + sizeof(struct udphdr),
	DISCARD_PORT = 9,
};

// What follows the UDP header. Both ends are in this process, so the byte order is the host's.
struct load_stamp {
	uint64_t trial;
	int64_t made_at;
};

// One receiving task writes this, and the search reads it between trials.
struct load_receiver {
	gale_counter trial, frames, last_at; // `frames` publishes the rest
	int cpu;
	struct histogram latency;
} OWN_CACHE_LINE;

struct load_test {
	struct load_settings settings;
	uint8_t *frames; // one for each flow; the spout stamps them
	unsigned receiver_count;
	gale_task *_Atomic spout;

	// The search sets the first three and then `trial`, which is 0 between trials.
	_Atomic double rate; // frames a nanosecond, or 0
	_Atomic int64_t began, ends;
	_Atomic uint64_t trial;
	uint64_t last_trial; // it starts at random, so that no other test's frames are counted
	gale_counter made; // by the spout, in all trials
	struct load_receiver receivers[LOAD_MAX_RECEIVERS];
};

struct load_row {
	gale_bytes frame;
};

static const gale_field row_fields[] = { GALE_FIELD(struct load_row, frame) };

struct load_spout {
	uint64_t trial, made; // in that trial
};

static uint32_t frame_size(const struct load_test *test)
{
	return test->settings.size - ETH_FCS_LEN;
}

// The addresses are those that RFC 2544 sets aside for benchmarks. The MACs are locally
// administered, so no host takes the frames for its own.
static void make_frame(uint8_t *frame, uint32_t size, unsigned flow)
{
	const struct ether_header link = { { 2, 0, 0, 0, 0, 2 },
					   { 2, 0, 0, 0, 0, 1 },
					   htons(ETH_P_IP) };
	struct rte_ipv4_hdr ip = {
		.version_ihl = RTE_IPV4_VHL_DEF,
		.total_length = htons(size - ETH_HLEN),
		.time_to_live = 1,
		.next_proto_id = IPPROTO_UDP,
		.src_addr = htonl(RTE_IPV4(198, 18, 0, flow)),
		.dst_addr = htonl(RTE_IPV4(198, 19, 0, 1)),
	};
	ip.hdr_checksum = rte_ipv4_cksum(&ip);
	const struct udphdr udp = { .uh_sport = htons(49152 + 61 * flow),
				    .uh_dport = htons(DISCARD_PORT),
				    .uh_ulen = htons(size - ETH_HLEN - sizeof(ip)) };
	frame = mempcpy(frame, &link, sizeof(link));
	memcpy(mempcpy(frame, &ip, sizeof(ip)), &udp, sizeof(udp));
}

static bool open_spout(gale_task *task)
{
	((struct load_test *)gale_argument(task))->spout = task;
	return true;
}

static gale_step make_load(gale_task *task)
{
	struct load_test *test = gale_argument(task);
	struct load_spout *self = gale_state(task);
	const struct load_stamp stamp = { test->trial, gale_clock() };
	if (!stamp.trial || stamp.made_at >= test->ends)
		return GALE_WAITING;
	if (self->trial != stamp.trial)
		*self = (struct load_spout){ stamp.trial };
	const double rate = test->rate;
	const double due =
		rate ? rate * (double)(stamp.made_at - test->began) - (double)self->made : BURST;
	if (due < 1) {
		gale_wake_after(task, 0);
		return GALE_WAITING;
	}
	const unsigned count = (unsigned)MIN(due, BURST);
	gale_count(&test->made, count);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		uint8_t *frame = test->frames + self->made++ % FLOWS * frame_size(test);
		memcpy(frame + HEADERS, &stamp, sizeof(stamp));
		*(struct load_row *)gale_emit(&out, GALE_UNANCHORED) =
			(struct load_row){ { frame, frame_size(test) } };
	}
	gale_out_end(&out);
	return GALE_BUSY;
}

GALE_SPOUT(load, .traits = GALE_LIVE | GALE_PADDED,
	   .output = GALE_SCHEMA(struct load_row, row_fields),
	   .state_size = sizeof(struct load_spout), .open = open_spout, .next = make_load);

static unsigned count_load(gale_task *task, const void *untyped, unsigned count)
{
	struct load_test *test = gale_argument(task);
	struct load_receiver *self = &test->receivers[gale_task_index(task)];
	const struct load_row *rows = untyped;
	const uint64_t trial = test->trial;
	if (!trial)
		return count;
	if (gale_counter_get(&self->trial) != trial) {
		memset(&self->latency, 0, sizeof(self->latency));
		gale_counter_set(&self->frames, 0);
		self->cpu = gale_task_cpu(task);
		__atomic_store_n(&self->trial.value, trial, __ATOMIC_RELEASE);
	}
	const int64_t now = gale_clock();
	uint64_t frames = gale_counter_get(&self->frames);
	for (unsigned i = 0; i < count; i++) {
		struct load_stamp stamp;
		if (rows[i].frame.size < frame_size(test))
			continue;
		memcpy(&stamp, (const uint8_t *)rows[i].frame.data + HEADERS, sizeof(stamp));
		if (stamp.trial != trial)
			continue;
		histogram_record(&self->latency, now - stamp.made_at, 1);
		gale_counter_set(&self->last_at, now);
		frames++;
	}
	__atomic_store_n(&self->frames.value, frames, __ATOMIC_RELEASE);
	return count;
}

GALE_BOLT(count, .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .input = GALE_SCHEMA(struct load_row, row_fields), .execute = count_load);

hwloc_bitmap_t load_default_cores(void)
{
	enum { MOST = 5 };
	hwloc_bitmap_t cores = hwloc_bitmap_alloc();
	struct machine machine;
	if (!machine_load(&machine, NULL))
		return cores;
	// Of two CPUs, both are taken even if they are one core's.
	for (unsigned i = 0; i < machine.count && hwloc_bitmap_weight(cores) < MOST; i++)
		if (i == 0 || machine.count == 2 ||
		    machine.cpus[i].core != machine.cpus[i - 1].core)
			hwloc_bitmap_set(cores, machine.cpus[i].id);
	machine_free(&machine);
	return cores;
}

static void set_number(gale_node *node, const char *option, int number)
{
	GALE_AUTO_FREE char *text = gale_sprintf("%d", number);
	gale_set(node, option, text);
}

struct load_test *load_test_new(gale_topology *topology, struct load_settings settings)
{
	struct load_test *test = alloc_lines(sizeof(*test));
	test->settings = settings;
	test->last_trial = (uint64_t)arc4random() << 32;
	test->frames = gale_alloc((size_t)FLOWS * frame_size(test) + GALE_VIEW_PADDING, 1);
	for (size_t flow = 0; flow < FLOWS; flow++)
		make_frame(test->frames + flow * frame_size(test), frame_size(test), flow);

	gale_node *load = gale_add(topology, "load", &load_spout);
	gale_node *send = gale_add_named(topology, "send", "transmit");
	gale_node *receive = gale_add_named(topology, "receive", "packets");
	gale_node *count = gale_add(topology, "count", &count_bolt);
	gale_set_argument(load, test);
	gale_set_argument(count, test);
	gale_set(send, "ports", settings.send);
	gale_set(send, "when_full", "wait");
	gale_set(receive, "ports", settings.receive);
	GALE_FROM(send, "load");
	GALE_FROM(count, "receive");

	const int first = hwloc_bitmap_first(settings.cores);
	set_number(load, "pin", first);
	set_number(send, "pin", first);
	int cpu = hwloc_bitmap_weight(settings.cores) > 1 ? hwloc_bitmap_next(settings.cores, first)
							  : first;
	for (; cpu >= 0 && test->receiver_count < LOAD_MAX_RECEIVERS; test->receiver_count++) {
		set_number(receive, "pin", cpu);
		set_number(count, "pin", cpu);
		cpu = hwloc_bitmap_next(settings.cores, cpu);
	}
	set_number(receive, "parallelism", (int)test->receiver_count);
	return test;
}

void load_test_free(struct load_test *test)
{
	free(test->frames);
	free(test);
}

// Returns false if the run is ending.
static bool pause_for(const gale_worker *worker, int64_t ns)
{
	for (const int64_t until = gale_clock() + ns; gale_clock() < until;
	     usleep(STEP / GALE_MICROSECOND))
		if (atomic_load(&worker->engine.stopping) || atomic_load(&worker->engine.halted))
			return false;
	return true;
}

static uint64_t frames_at(const struct load_test *test, const struct load_receiver *receiver)
{
	return __atomic_load_n(&receiver->trial.value, __ATOMIC_ACQUIRE) == test->last_trial
		       ? __atomic_load_n(&receiver->frames.value, __ATOMIC_ACQUIRE)
		       : 0;
}

static uint64_t frames_received(const struct load_test *test)
{
	uint64_t frames = 0;
	for (unsigned i = 0; i < test->receiver_count; i++)
		frames += frames_at(test, &test->receivers[i]);
	return frames;
}

// The rate is taken up to the last arrival, so that queues and rings add nothing to it.
static void take_results(const struct load_test *test, struct load_trial *trial)
{
	int64_t ended = test->ends;
	for (const struct load_receiver *at = test->receivers;
	     at < test->receivers + test->receiver_count; at++) {
		if (!frames_at(test, at))
			continue;
		trial->cores[trial->core_count++] =
			(struct load_latency){ at->cpu, monitor_summarise(&at->latency,
									  at->latency.max.value) };
		ended = MAX(ended, (int64_t)gale_counter_get(&at->last_at));
	}
	trial->rate = (double)trial->sent * GALE_SECOND / (double)(ended - test->began);
}

// Returns false if the run is ending.
static bool run_trial(struct load_test *test, const gale_worker *worker, double target,
		      int64_t duration, struct load_trial *trial)
{
	const uint64_t made_before = gale_counter_get(&test->made);
	*trial = (struct load_trial){ target };
	test->rate = target / GALE_SECOND;
	test->began = gale_clock();
	test->ends = test->began + duration;
	test->trial = ++test->last_trial;
	gale_wake(test->spout);
	if (!pause_for(worker, duration + STEP))
		return false;
	trial->sent = gale_counter_get(&test->made) - made_before;
	for (uint64_t before = UINT64_MAX;; before = trial->received) {
		trial->received = frames_received(test);
		if (trial->received >= trial->sent || trial->received == before)
			break;
		if (!pause_for(worker, QUIET))
			return false;
	}
	test->trial = 0;
	take_results(test, trial);
	return true;
}

static bool is_pci(const char *port)
{
	struct port_name name;
	return !port_name_parse(port, &name) && name.kind == PORT_PCI;
}

// Sends a few frames, so that no load goes into a network which does not lead to the other port.
static bool find_path(struct load_test *test, const gale_worker *worker, bool *found)
{
	const bool slow = is_pci(test->settings.send) || is_pci(test->settings.receive);
	const int64_t deadline = gale_clock() + (slow ? PCI_LINK_WAIT : GALE_SECOND);
	for (struct load_trial probe; !*found && gale_clock() < deadline; *found = probe.received)
		if (!run_trial(test, worker, LOW_RATE, 2 * STEP, &probe))
			return false;
	return true;
}

void load_test_search(struct load_test *test, gale_worker *worker, struct load_result *result,
		      void (*show)(const struct load_trial *trial))
{
	bool connected = false;
	*result = (struct load_result){ 0 };
	if (!find_path(test, worker, &connected))
		return;
	double passed = LOW_RATE, failed = 0;
	for (double target = LOW_RATE; connected && result->count < LOAD_MAX_TRIALS;) {
		struct load_trial *trial = &result->trials[result->count];
		if (!run_trial(test, worker, target, test->settings.duration, trial))
			return;
		result->count++;
		show(trial);
		if (load_lost(trial)) {
			failed = target ?: trial->rate;
		} else {
			passed = target;
			if (!result->best || trial->rate > result->best->rate)
				result->best = trial;
		}
		if (!passed || (failed && failed - passed <= RESOLUTION * failed))
			break;
		target = failed ? (passed + failed) / 2 : 0;
	}
	result->finished = true;
}
