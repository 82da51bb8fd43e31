// SPDX-License-Identifier: BSD-3-Clause
// Turns one task's frames into rows. It decodes, filters and counts them, and sends the watermark.
#pragma once

#include <gale/bpf.h>
#include <gale/capture.h>
#include <gale/fragments.h>
#include <gale/port.h>
#include <gale/task.h>

struct packets_options {
	gale_list input, ports;
	const char *filter, *from, *to;
	bool inner;
	int64_t loop, rate, lateness;

	// These are made by declare.
	const gale_port_list *port_list;
	gale_packet_filter *program;
	int64_t from_time, to_time;
};

enum packets_stat {
	STAT_RECEIVED,
	STAT_MALFORMED,
	STAT_NON_IP,
	STAT_FILTERED,
	STAT_COUNTED,
	STAT_BYTES,
	STAT_COUNT
};

struct packets_emitter {
	// The spout sets these three.
	int64_t shift; // is added to each frame's time
	gale_frame_clock clock; // of the frames before the next one
	// If set, fragments are held until emitter_release, so that their look-ups overlap and
	// tasks that share an input can resolve them in its order.
	bool holds_fragments;

	gale_task *task;
	const struct packets_options *options;
	unsigned wants; // see row_wants
	bool selects; // there is a filter or a range of time
	bool subscribed[3]; // by stream
	bool checked_links[GALE_LINK_OTHER + 1]; // the filter has been checked against it
	int64_t advanced, ceiling; // the watermark that was last sent, and the most that it may be
	gale_fragments *fragments; // for those that are not held
	gale_timed_packet *held;
	size_t held_count;
	uint64_t stats[STAT_COUNT];
	gale_counter *counters[STAT_COUNT];
};

void emitter_open(struct packets_emitter *emitter, gale_task *task);
void emitter_close(struct packets_emitter *emitter);

// Emits the frames, which must stay valid for as long as fragments are held. Returns false if the
// output is blocked, and the task should then return.
bool emitter_push(struct packets_emitter *emitter, const gale_frame *frames, uint32_t count);

// Emits the held fragments, with the ports that this table gives them.
void emitter_release(struct packets_emitter *emitter, gale_fragments *table);

// Sends the watermark, which is `lateness` behind the clock.
void emitter_advance(struct packets_emitter *emitter);

// Sends this watermark instead, and keeps to it until the next call. Ports need this, because a
// frame on one queue says nothing about how far the other queues have come.
void emitter_set_watermark(struct packets_emitter *emitter, int64_t watermark);
