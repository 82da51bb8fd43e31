// SPDX-License-Identifier: BSD-3-Clause
// Receives frames for a spout from kernel interfaces, AF_XDP, PCI NICs and DPDK's virtual devices
// (docs/reference/packets-api.md). The ports' receive queues are divided among the spout's tasks. A
// thread follows each link, and reports loss on stderr and in the counters that
// docs/reference/nics.md lists. Of the statistics' `packets` object it sets only `dropped`. A spout
// counts `received` and the rest itself, with GALE_OF_PACKETS (gale/counter.h).
//
// gale_ports_receive also reports the ports' gaps and the steps of the system clock (gale/time.h)
// on the task's behalf, so end any gale_out before you call it.
#pragma once

#include <gale/component.h>
#include <gale/packet.h>

typedef struct gale_port_list gale_port_list; // lasts as long as the topology
typedef struct gale_ports gale_ports;

// Call this from declare, with the names that the user gave in `option`, such as "eth0",
// "xdp:eth0" or "3b:00.0". It declares the spout's devices, traits and number of tasks. Returns
// NULL if it refused the topology.
GALE_API const gale_port_list *gale_ports_declare(gale_node *node, const char *option,
						  gale_list names);

// How much of each frame the spout looks at. A port that copies frames may leave out the rest.
typedef enum { GALE_OUTER_HEADERS, GALE_ALL_HEADERS, GALE_WHOLE_FRAMES } gale_port_depth;

// Call these from setup and teardown. open returns NULL after gale_abort, and close accepts NULL.
GALE_API gale_ports *gale_ports_open(gale_task *task, const gale_port_list *list,
				     gale_port_depth depth);
GALE_API void gale_ports_close(gale_ports *ports);

enum { GALE_BURST_MAX = 128 };

typedef struct {
	// They are all from one queue, and in its buffers. GALE_VIEW_PADDING readable bytes follow
	// each.
	const gale_frame *frames;
	uint32_t count;
	bool stepped_back; // the system clock has, before these frames; the watermark starts again
	// No frame before this time is expected after this burst. It moves on a silent link too.
	int64_t watermark;
} gale_burst;

// Releases the task's previous burst, and returns GALE_BUSY with a new one. Any other result comes
// with an empty burst and is for the spout to return; the task is woken before a ring can fill.
// Call it from next, and from flush with `stopping` set. It then returns GALE_DONE once every
// frame that arrived before the stop has been either received or counted as lost.
GALE_API gale_step gale_ports_receive(gale_ports *ports, gale_task *task, bool stopping,
				      gale_burst *burst);

// The rest of this header sends frames, for a bolt (docs/reference/sending.md). A port may be read
// by a spout and written by any number of bolts in one run.
typedef struct gale_tx_list gale_tx_list; // lasts as long as the topology
typedef struct gale_tx gale_tx;

// Call this from declare. It declares the bolt's devices, traits and number of tasks. Returns NULL
// if it refused the topology.
GALE_API const gale_tx_list *gale_tx_declare(gale_node *node, const char *option, gale_list names);

typedef struct {
	// A frame that finds its queue full or its link down is not dropped: gale_tx_send stops
	// before it. Once the run is stopping, it waits for at most a second.
	bool wait;
	bool allow_loops; // otherwise open fails if it sees that the frames would reach the bolt
			  // again
} gale_tx_settings;

// Call these from setup and teardown. open returns NULL after gale_abort, and close accepts NULL.
GALE_API gale_tx *gale_tx_open(gale_task *task, const gale_tx_list *list,
			       gale_tx_settings settings);
GALE_API void gale_tx_close(gale_tx *tx);

// Sends frames in order on the port with this index in the list, without blocking. Only their
// data, captured, wire and link are read. Returns how many it took; each of those was either sent
// or counted as unsent, by cause. A frame is not copied if it goes from one DPDK port to another,
// and its bytes are those of the burst that a spout on this lcore is emitting.
GALE_API unsigned gale_tx_send(gale_tx *tx, gale_task *task, unsigned port,
			       const gale_frame *frames, unsigned count);

// Call these from resume and flush, and return their results. The first moves on the frames that a
// busy port has taken but not yet sent. The second is GALE_DONE once the task's frames have left.
GALE_API gale_step gale_tx_resume(gale_tx *tx, gale_task *task);
GALE_API gale_step gale_tx_flush(gale_tx *tx, gale_task *task);
