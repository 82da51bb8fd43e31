// SPDX-License-Identifier: BSD-3-Clause
// The part of the `pcap` sink that its I/O threads share: the file and, for samples, the recent
// packets and the alerts that are raised.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/queue.h>

#include <gale/gale.h>
#include <gale/sink.h>

enum { MATCH_FIELDS_MAX = 8, MATCH_BYTES_MAX = MATCH_FIELDS_MAX * sizeof(gale_ip) };
enum { SAMPLES_MAX = 256 };
enum { BATCH_BYTES = 1000 << 10 }; // also the size of a page of history

struct pcap_options {
	const char *file;
	int64_t max_size, files, snap_length, sample, history;
	gale_list match;
	bool unmatched;

	// Set by declare.
	bool sampled, pcapng;
	uint32_t key_size; // of the fields in match
	gale_writer_settings output;
};

// A packet or an alert in a batch. The key and the frame follow it, padded to its alignment.
struct pcap_entry {
	int64_t time; // for a raised alert, when its condition began to hold
	uint32_t captured, wire;
	uint16_t link_type;
	enum { ENTRY_PACKET, ENTRY_WRITTEN, ENTRY_RAISED, ENTRY_CLEARED } kind;
	uint8_t bytes[] __attribute__((aligned(8)));
};

static inline size_t entry_size(uint32_t key_size, uint32_t captured)
{
	return roundup(sizeof(struct pcap_entry) + key_size + captured,
		       _Alignof(struct pcap_entry));
}

struct recorder {
	const struct pcap_options *options;
	pthread_mutex_t lock;
	gale_writer *writer;
	gale_counter *written, *left_out, *alerts_left_out;
	gale_buffer pending; // encoded, but not yet written
	uint64_t size; // of all that was encoded
	bool full; // the file has reached max_size
	atomic_bool flushed; // a task has come to the end of its input
	uint16_t *link_types; // by pcapng interface
	size_t link_count, links_in_header;

	STAILQ_HEAD(, pcap_page) history; // oldest first
	struct pcap_page *newest;
	int64_t history_size;
	struct pcap_sample {
		uint8_t key[MATCH_BYTES_MAX];
		int64_t since, wanted;
	} samples[SAMPLES_MAX];
	unsigned sample_count;
};

// Callbacks of the bolt and of its gale_sink. A batch holds either packets or alerts, never both.
bool recorder_setup(gale_task *task);
void recorder_teardown(gale_task *task);
gale_write_result recorder_add(gale_io *io, gale_sink_batch *batch, void *recorder);
void recorder_stop(gale_io *io, void *recorder);

// recorder.c and sample.c call these with the lock held.
void recorder_write(struct recorder *recorder, gale_io *io, struct pcap_entry *packet);
void sampler_add(struct recorder *recorder, gale_io *io, gale_buffer *entries);
void sampler_release(struct recorder *recorder);
