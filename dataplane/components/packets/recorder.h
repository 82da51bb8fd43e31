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

enum { MATCH_FIELDS_MAX = 8, MATCH_WORDS_MAX = MATCH_FIELDS_MAX * sizeof(gale_ip) / 8 };
enum { SAMPLES_MAX = 256 };
enum { BATCH_BYTES = 1000 << 10 }; // also the size of a page of history

// A field of the packets, and the field of the alerts that it must agree with.
struct pcap_match {
	const char *packet_field, *alert_field;
	gale_kind kind; // in the packets; an alert may give a prefix as text instead
	unsigned lengths[2]; // how many bits of an IPv4 and an IPv6 address must agree
};

struct pcap_options {
	const char *file;
	int64_t max_size, files, snap_length, sample, history;
	gale_list match;
	bool unmatched;

	// Set by declare.
	bool sampled, pcapng;
	struct pcap_match matches[MATCH_FIELDS_MAX];
	unsigned match_count;
	uint32_t key_size; // of the packets' fields in those
	gale_writer_settings output;
};

// A packet or an alert in a batch. The key and the frame follow it, padded to its alignment. In
// place of a frame, an alert has a mask of the key's bits that count.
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

struct pcap_page {
	STAILQ_ENTRY(pcap_page) link;
	gale_buffer entries;
};

struct recorder {
	const struct pcap_options *options;
	pthread_mutex_t lock;
	gale_writer *writer;
	gale_counter *written, *left_out, *alerts_left_out, *unwritten, *empty_samples;
	gale_buffer pending; // encoded, but not yet written
	uint64_t pending_packets;
	bool failed; // a write of the current batch
	uint64_t size; // of all that was encoded
	bool full; // the file has reached max_size
	atomic_bool flushed; // a task has come to the end of its input
	uint16_t *link_types; // by pcapng interface
	size_t link_count, links_in_header;

	STAILQ_HEAD(, pcap_page) history; // oldest first
	struct pcap_page *newest;
	int64_t history_size;
	struct pcap_sample {
		uint64_t key[MATCH_WORDS_MAX], mask[MATCH_WORDS_MAX];
		int64_t since, until, wanted; // `until` is INT64_MAX while the alert is raised
		int64_t later; // packets that have come from after `until`
	} samples[SAMPLES_MAX];
	unsigned sample_count;

	bool exact; // a restore cuts the file back, and its packets come again
	const struct pcap_page *saving;
};

// Fills in `matches` from the options and the inputs' fields. False if it refused the topology.
bool pcap_match_declare(gale_node *node, struct pcap_options *options);
// Writes an alert's key and then its mask. `fields` has the alert's field for each match.
void pcap_match_alert(const struct pcap_options *options, const gale_field *const *fields,
		      const void *row, uint8_t *key);

// Callbacks of the bolt and of its gale_sink. A batch holds either packets or alerts, never both.
bool recorder_setup(gale_task *task);
void recorder_keep(gale_task *task); // from prepare
void recorder_teardown(gale_task *task);
gale_write_result recorder_add(gale_io *io, gale_sink_batch *batch, void *recorder);
void recorder_stop(gale_io *io, void *recorder);

// recorder.c and sample.c call these with the lock held.
void recorder_write(struct recorder *recorder, gale_io *io, struct pcap_entry *packet);
void sampler_add(struct recorder *recorder, gale_io *io, gale_buffer *entries);
void sampler_remember(struct recorder *recorder, gale_buffer *packets); // adds to the history
void sampler_release(struct recorder *recorder, gale_task *task);

void recorder_describe_link(const struct pcap_options *options, gale_buffer *to, uint16_t link_type,
			    bool first);
