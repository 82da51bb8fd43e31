// SPDX-License-Identifier: BSD-3-Clause
// Writes packets to a capture, or to a ring of them, under the disk cap.
#include <stdlib.h>
#include <unistd.h>

#include <gale/capture.h>
#include <gale/loss.h>
#include <gale/pcap.h>
#include <gale/value.h>

#include "recorder.h"

enum { WRITE_BYTES = 256 << 10, LINK_TYPE_ETHERNET = 1 };

bool recorder_setup(gale_task *task)
{
	struct recorder *recorder = gale_shared(task);
	const struct pcap_options *options = recorder->options = gale_options(task);
	pthread_mutex_init(&recorder->lock, NULL);
	STAILQ_INIT(&recorder->history);
	recorder->written = gale_counter_new(task, "written");
	recorder->left_out = gale_loss_new(task, "over_max_size", "packet", "beyond max_size");
	recorder->alerts_left_out = gale_counter_new(task, "alerts_not_sampled");
	recorder->unwritten = gale_loss_new(task, "not_written", "packet", "could not be written");
	recorder->empty_samples = gale_counter_new(task, "empty_samples");
	recorder->writer = gale_writer_open(task, options->output);
	if (!recorder->writer)
		return false;
	if (isatty(gale_writer_fd(recorder->writer)))
		return gale_abort(task, "a capture cannot be written to a terminal");
	return !gale_captures_include(gale_writer_fd(recorder->writer)) ||
	       gale_abort(task, "%s is also an input; write to another file", options->file);
}

void recorder_describe_link(const struct pcap_options *options, gale_buffer *to, uint16_t link_type,
			    bool first)
{
	char *at = gale_buffer_room(to, 2 * GALE_PCAP_OVERHEAD);
	if (!options->pcapng)
		at = gale_pcap_header(at, link_type, options->snap_length);
	else
		at = gale_pcapng_interface(first ? gale_pcapng_section(at) : at, link_type,
					   options->snap_length);
	to->size = at - to->data;
}

// A new link type is described among the packets of the current file, and then added to the header
// for the files that follow. If the write fails, its description has to be part of the next one.
static void write_pending(struct recorder *recorder, gale_io *io)
{
	gale_buffer *pending = &recorder->pending;
	const bool written = gale_writer_write(recorder->writer, io, pending) == GALE_WRITE_DONE;
	gale_count(written ? recorder->written : recorder->unwritten, recorder->pending_packets);
	recorder->failed |= !written;
	recorder->size -= written ? 0 : pending->size;
	pending->size = recorder->pending_packets = 0;
	for (size_t i = recorder->links_in_header; i < recorder->link_count; i++)
		recorder_describe_link(recorder->options,
				       written ? gale_writer_header(recorder->writer) : pending,
				       recorder->link_types[i], false);
	recorder->size += pending->size;
	if (written)
		recorder->links_in_header = recorder->link_count;
}

// Returns the interface for a link type, or -1 if a pcap file already has another link type.
static int interface_of(struct recorder *recorder, uint16_t link_type)
{
	for (size_t i = 0; i < recorder->link_count; i++)
		if (recorder->link_types[i] == link_type)
			return (int)i;
	bool first = recorder->link_count == 0;
	if (!first && !recorder->options->pcapng)
		return -1;
	gale_buffer *to = first ? gale_writer_header(recorder->writer) : &recorder->pending;
	size_t before = to->size;
	recorder_describe_link(recorder->options, to, link_type, first);
	recorder->size += to->size - before;
	recorder->links_in_header += first;
	GALE_APPEND(recorder->link_types, recorder->link_count, link_type);
	return (int)recorder->link_count - 1;
}

// A single file ends at max_size. Room is left for describing one more interface.
static bool has_room(struct recorder *recorder, gale_task *task, size_t size)
{
	const struct pcap_options *options = recorder->options;
	if (!recorder->full && options->files == 1 && options->max_size &&
	    recorder->size + size + 2 * GALE_PCAP_OVERHEAD > (uint64_t)options->max_size) {
		recorder->full = true;
		gale_warn(task, "%s has reached max_size (%s); further packets are not written",
			  options->file, gale_human((double)options->max_size, "B").text);
	}
	return !recorder->full;
}

void recorder_write(struct recorder *recorder, gale_io *io, struct pcap_entry *packet)
{
	const struct pcap_options *options = recorder->options;
	gale_buffer *pending = &recorder->pending;
	size_t most = packet->captured + GALE_PCAP_OVERHEAD;
	packet->kind = ENTRY_WRITTEN;
	if (!has_room(recorder, gale_io_task(io), most)) {
		gale_count(recorder->left_out, 1);
		return;
	}
	// Files are rotated between writes, so each write must fit in one.
	size_t limit = options->output.rotate_size ? options->output.rotate_size / 4 : WRITE_BYTES;
	if (pending->size && pending->size + most > MIN(limit, WRITE_BYTES))
		write_pending(recorder, io);
	int interface = interface_of(recorder, packet->link_type);
	if (interface < 0) {
		gale_abort(gale_io_task(io),
			   "%s: packets of several link types need a .pcapng file", options->file);
		return;
	}
	const gale_frame frame = { packet->bytes + options->key_size, packet->time,
				   packet->captured, packet->wire, interface };
	char *at = gale_buffer_room(pending, most);
	size_t size = gale_pcap_record(at, options->pcapng, &frame) - at;
	pending->size += size;
	recorder->size += size;
	recorder->pending_packets++;
}

gale_write_result recorder_add(gale_io *io, gale_sink_batch *batch, void *argument)
{
	struct recorder *recorder = argument;
	gale_buffer *entries = &batch->data;
	if (!gale_sink_lock(io, &recorder->lock))
		return GALE_WRITE_FAILED;
	recorder->failed = false;
	if (recorder->options->sampled)
		sampler_add(recorder, io, entries);
	for (size_t at = 0; !recorder->options->sampled && at < entries->size;) {
		struct pcap_entry *entry = (struct pcap_entry *)(entries->data + at);
		recorder_write(recorder, io, entry);
		at += entry_size(recorder->options->key_size, entry->captured);
	}
	if (recorder->pending_packets)
		write_pending(recorder, io);
	// The packets of a sample are not those of this batch.
	const bool failed = recorder->failed && !recorder->options->sampled;
	pthread_mutex_unlock(&recorder->lock);
	return failed ? GALE_WRITE_FAILED : GALE_WRITE_DONE;
}

// A capture without packets still needs its header. A thread that holds the lock has packets.
void recorder_stop(gale_io *io, void *argument)
{
	struct recorder *recorder = argument;
	if (!recorder->flushed || pthread_mutex_trylock(&recorder->lock) != 0)
		return;
	if (!recorder->link_count) {
		interface_of(recorder, LINK_TYPE_ETHERNET);
		write_pending(recorder, io);
	}
	pthread_mutex_unlock(&recorder->lock);
}

void recorder_teardown(gale_task *task)
{
	struct recorder *recorder = gale_shared(task);
	gale_writer_close(recorder->writer, task);
	sampler_release(recorder, task);
	gale_buffer_free(&recorder->pending);
	free(recorder->link_types);
	pthread_mutex_destroy(&recorder->lock);
}
