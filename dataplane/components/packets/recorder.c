// SPDX-License-Identifier: BSD-3-Clause
// Writes packets to a capture, or to a ring of them, under the disk cap.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/capture.h>
#include <gale/pcap.h>
#include <gale/value.h>

#include "dataplane/components/packets/recorder.h"

enum { WRITE_BYTES = 256 << 10, LINK_TYPE_ETHERNET = 1 };

bool recorder_open(struct recorder *recorder, gale_task *task)
{
	const struct pcap_options *options = recorder->options = gale_options(task);
	pthread_mutex_init(&recorder->lock, NULL);
	STAILQ_INIT(&recorder->history);
	recorder->written = gale_counter_new(task, "written");
	recorder->left_out = gale_counter_new(task, "over_max_size");
	recorder->alerts_left_out = gale_counter_new(task, "alerts_not_sampled");
	if (!output_open(&recorder->output, task, &options->output))
		return false;
	if (recorder->output.terminal)
		return gale_abort(task, "a capture cannot be written to a terminal");
	return !gale_captures_include(recorder->output.fd) ||
	       gale_abort(task, "%s is also an input; write to another file", options->file);
}

static void describe_link(const struct pcap_options *options, gale_buffer *to, uint16_t link_type,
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

// A link that is new to the file is described in the data, and from then on in each new header.
static bool write_pending(struct recorder *recorder, gale_io *io)
{
	bool ok = output_write(&recorder->output, io, &recorder->pending);
	recorder->pending.size = 0;
	while (recorder->links_in_header < recorder->link_count)
		describe_link(recorder->options, &recorder->output.header,
			      recorder->link_types[recorder->links_in_header++], false);
	return ok;
}

// The interface for a link type; -1 if the file can take no other than it has.
static int interface_of(struct recorder *recorder, uint16_t link_type)
{
	for (size_t i = 0; i < recorder->link_count; i++)
		if (recorder->link_types[i] == link_type)
			return (int)i;
	bool first = recorder->link_count == 0;
	if (!first && !recorder->options->pcapng)
		return -1;
	gale_buffer *to = first ? &recorder->output.header : &recorder->pending;
	size_t before = to->size;
	describe_link(recorder->options, to, link_type, first);
	recorder->size += to->size - before;
	recorder->links_in_header += first;
	GALE_APPEND(recorder->link_types, recorder->link_count, link_type);
	return (int)recorder->link_count - 1;
}

// A single file ends at the cap, which includes the room for an interface.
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

void recorder_write(struct recorder *recorder, gale_io *io, struct entry *packet)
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
	gale_count(recorder->written, 1);
}

bool recorder_add(struct recorder *recorder, gale_io *io, gale_buffer *entries)
{
	pthread_mutex_lock(&recorder->lock);
	if (recorder->options->sampled)
		sampler_add(recorder, io, entries);
	for (size_t at = 0; !recorder->options->sampled && at < entries->size;) {
		struct entry *entry = (struct entry *)(entries->data + at);
		recorder_write(recorder, io, entry);
		at += entry_size(recorder->options->key_size, entry->captured);
	}
	bool ok = !recorder->pending.size || write_pending(recorder, io);
	pthread_mutex_unlock(&recorder->lock);
	return ok;
}

// A capture without packets still has its header, unless it would push out an earlier run's file.
static void write_empty(struct recorder *recorder, gale_task *task)
{
	struct output *output = &recorder->output;
	if (output->size && recorder->options->output.keep_old)
		return;
	interface_of(recorder, LINK_TYPE_ETHERNET);
	if ((output->regular && ftruncate(output->fd, 0) != 0) ||
	    write(output->fd, output->header.data, output->header.size) < 0)
		gale_abort(task, "cannot write to %s: %s", recorder->options->file,
			   strerror(errno));
}

void recorder_close(struct recorder *recorder, gale_task *task)
{
	if (recorder->flushed && !recorder->link_count)
		write_empty(recorder, task);
	output_close(&recorder->output, task);
	sampler_release(recorder);
	gale_buffer_free(&recorder->pending);
	free(recorder->link_types);
	pthread_mutex_destroy(&recorder->lock);
}
