// SPDX-License-Identifier: BSD-3-Clause
// Turns one task's frames into rows. It decodes, filters and counts them.
#pragma once

#include <gale/bpf.h>
#include <gale/emit.h>
#include <gale/fragments.h>
#include <gale/port.h>
#include <gale/task.h>

#include "early.h"
#include "tally.h"

struct packets_options {
	gale_list input, ports, vxlan_ports;
	const char *filter, *from, *to;
	bool inner, dedupe;
	int64_t loop, rate, lateness, dedupe_window;
	double speed;

	// These are made by declare.
	const gale_port_list *port_list;
	gale_packet_filter *program;
	gale_tunnels *tunnels; // NULL without `inner`
	int64_t from_time, to_time;
};

enum packets_stat {
	STAT_RECEIVED,
	STAT_MALFORMED,
	STAT_NON_IP,
	STAT_FILTERED,
	STAT_COUNTED,
	STAT_DUPLICATES, // this and the next are parts of STAT_FILTERED
	STAT_TUNNEL_FRAGMENTS,
	STAT_BYTES,
	STAT_COUNT
};

struct packets_emitter {
	// The spout sets these four.
	int64_t shift; // is added to each frame's time
	int64_t watermark; // a frame before this time is late, by the difference
	// The table that resolves each fragment as it comes. With NULL, fragments are held until
	// emitter_release, so that their look-ups overlap and tasks that share an input can resolve
	// them in its order.
	gale_fragments *fragments;
	bool divided; // the task sees the fragments of the other tasks too (shares.h)

	gale_task *task;
	const struct packets_options *options;
	unsigned wants; // see row_wants
	bool selects; // there is a filter or a range of time
	bool subscribed[4], names_protocol[4]; // by stream
	bool checked_links[GALE_LINK_OTHER + 1]; // the filter has been checked against it
	gale_timed_packet *held;
	size_t held_count;
	struct early_fragments early;
	uint64_t stats[STAT_COUNT];
	gale_counter *counters[STAT_COUNT]; // NULL for one that the options rule out
	const gale_counter *dropped; // the ports' monitor writes the first task's
	struct packets_tally tally;
};

// Whether a packet's flow depends on earlier packets, so that gale_fragments_resolve must see it.
static inline bool emitter_must_resolve(const gale_packet *packet)
{
	return packet->fragment != GALE_UNFRAGMENTED || packet->split != GALE_UNSPLIT;
}

void emitter_open(struct packets_emitter *emitter, gale_task *task);
void emitter_close(struct packets_emitter *emitter);

// Adds the frames' rows to `out`, which is of STREAM_IP. The frames must stay valid for as long as
// fragments are held.
void emitter_push(struct packets_emitter *emitter, gale_out *out, const gale_frame *frames,
		  uint32_t count);

// Counts frames that were left out before they reached the emitter.
void emitter_count_duplicates(struct packets_emitter *emitter, uint32_t count);

// Takes a first fragment that was removed as a copy. Its later fragments may be no copies, or may
// be those that are kept, and they depend on it.
void emitter_note_first_fragment(struct packets_emitter *emitter, const gale_frame *frame);

// Ends `out`. Returns false if the output is blocked, and the task should then return.
bool emitter_send(struct packets_emitter *emitter, gale_out *out);

// Emits the held fragments, with the ports that this table gives them.
void emitter_release(struct packets_emitter *emitter, gale_fragments *table);
