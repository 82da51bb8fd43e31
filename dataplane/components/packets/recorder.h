// SPDX-License-Identifier: BSD-3-Clause
// The part of the `pcap` sink that its I/O threads share: the file and, for samples, the recent
// packets and the alerts that are raised.
#pragma once

#include <sys/param.h>
#include <sys/queue.h>

#include "dataplane/components/output/output.h"

enum { MATCH_FIELDS_MAX = 8, MATCH_BYTES_MAX = MATCH_FIELDS_MAX * sizeof(gale_ip) };
enum { SAMPLES_MAX = 256 };
enum { PARCEL_BYTES = 1000 << 10 }; // also the size of a page of history

struct pcap_options {
	const char *file;
	int64_t max_size, files, snap_length, sample, history;
	gale_list match;
	bool unmatched;

	// Made by declare.
	bool sampled, pcapng;
	uint32_t key_size; // of the fields in match
	struct output_options output;
};

// What tasks send: this header, the key and the frame's bytes, padded to its alignment.
struct entry {
	int64_t time; // of a raised alert, since when its condition has held
	uint32_t captured, wire;
	uint16_t link_type;
	enum { ENTRY_PACKET, ENTRY_WRITTEN, ENTRY_RAISED, ENTRY_CLEARED } kind;
	uint8_t bytes[] __attribute__((aligned(8)));
};

static inline size_t entry_size(uint32_t key_size, uint32_t captured)
{
	return roundup(sizeof(struct entry) + key_size + captured, _Alignof(struct entry));
}

struct recorder {
	const struct pcap_options *options;
	pthread_mutex_t lock;
	struct output output;
	gale_counter *written, *left_out, *alerts_left_out;
	gale_buffer pending; // for the file
	uint64_t size; // of all that was given to the file
	bool full;
	bool flushed; // the run came to its end; set by any task, with a relaxed store
	uint16_t *link_types; // by pcapng interface
	size_t link_count, links_in_header;

	STAILQ_HEAD(, page) history; // oldest first
	struct page *newest;
	int64_t history_size;
	struct sample {
		uint8_t key[MATCH_BYTES_MAX];
		int64_t since, wanted;
	} samples[SAMPLES_MAX];
	unsigned sample_count;
};

// False after gale_abort. Close it either way.
bool recorder_open(struct recorder *recorder, gale_task *task);
void recorder_close(struct recorder *recorder, gale_task *task);

// From an I/O thread, with only packets or only alerts; it may exchange the buffer for an empty
// one. False when stopping, or after gale_abort.
bool recorder_add(struct recorder *recorder, gale_io *io, gale_buffer *entries);

// For sample.c, under the lock.
void recorder_write(struct recorder *recorder, gale_io *io, struct entry *packet);
void sampler_add(struct recorder *recorder, gale_io *io, gale_buffer *entries);
void sampler_release(struct recorder *recorder);
