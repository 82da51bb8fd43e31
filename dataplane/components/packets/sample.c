// SPDX-License-Identifier: BSD-3-Clause
// Samples for alerts. An alert is raised a window or more after the packets that caused it, so a
// sample starts among the recent packets, and goes on with new ones until it is complete.
#include <stdlib.h>
#include <sys/param.h>

#include "recorder.h"

// An alert can overtake its packets, and so can the packets of other tasks. A sample whose alert
// has cleared therefore stays open for more packets than the rings before the sink can hold.
enum { MOST_OVERTAKING = 1 << 18 };

// A full batch is not copied: it swaps buffers with an empty page.
void sampler_remember(struct recorder *recorder, gale_buffer *packets)
{
	const size_t size = packets->size;
	struct pcap_page *page = recorder->newest;
	if (!page || page->entries.size + size >= BATCH_BYTES) {
		page = STAILQ_FIRST(&recorder->history);
		if (page && recorder->history_size >= recorder->options->history) {
			STAILQ_REMOVE_HEAD(&recorder->history, link);
			recorder->history_size -= (int64_t)page->entries.size;
			page->entries.size = 0;
		} else {
			page = gale_alloc(1, sizeof *page);
		}
		STAILQ_INSERT_TAIL(&recorder->history, page, link);
		recorder->newest = page;
	}
	if (size >= BATCH_BYTES) {
		const gale_buffer spent = page->entries;
		page->entries = *packets;
		*packets = spent;
	} else {
		gale_buffer_add(&page->entries, packets->data, size);
	}
	recorder->history_size += (int64_t)size;
}

// The key is compared in whole words. The mask is zero beyond its end, and a buffer is padded.
static bool matches(const struct pcap_sample *sample, const uint8_t *key, uint32_t size)
{
	for (uint32_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word;
		memcpy(&word, key + at, sizeof word);
		if ((word & sample->mask[at / sizeof word]) != sample->key[at / sizeof word])
			return false;
	}
	return true;
}

static void offer(struct recorder *recorder, gale_io *io, struct pcap_sample *sample,
		  struct pcap_entry *packet)
{
	if (packet->time < sample->since ||
	    !matches(sample, packet->bytes, recorder->options->key_size))
		return;
	sample->wanted--;
	if (packet->kind != ENTRY_WRITTEN)
		recorder_write(recorder, io, packet);
}

static void end_sample(struct recorder *recorder, gale_task *task, unsigned index)
{
	if (recorder->samples[index].wanted == recorder->options->sample) {
		if (gale_counter_get(recorder->empty_samples) == 0)
			gale_warn(task, "no packet was found for an alert; raise history, or use "
					"match to say which packets it is about");
		gale_count(recorder->empty_samples, 1);
	}
	recorder->samples[index] = recorder->samples[--recorder->sample_count];
}

static void begin_sample(struct recorder *recorder, gale_io *io, const struct pcap_entry *alert)
{
	const uint32_t key_size = recorder->options->key_size;
	for (unsigned i = 0; recorder->sample_count == SAMPLES_MAX && i < SAMPLES_MAX; i++)
		if (recorder->samples[i].until != INT64_MAX)
			end_sample(recorder, gale_io_task(io), i);
	if (recorder->full || recorder->sample_count == SAMPLES_MAX) {
		gale_count(recorder->alerts_left_out, 1);
		return;
	}
	struct pcap_sample sample = { .since = alert->time,
				      .until = INT64_MAX,
				      .wanted = recorder->options->sample };
	memcpy(sample.key, alert->bytes, key_size);
	memcpy(sample.mask, alert->bytes + key_size, key_size);
	struct pcap_page *page;
	STAILQ_FOREACH(page, &recorder->history, link) {
		for (size_t at = 0; at < page->entries.size && sample.wanted;) {
			struct pcap_entry *packet = (struct pcap_entry *)(page->entries.data + at);
			offer(recorder, io, &sample, packet);
			at += entry_size(key_size, packet->captured);
		}
	}
	if (sample.wanted)
		recorder->samples[recorder->sample_count++] = sample;
}

static void take_packet(struct recorder *recorder, gale_io *io, struct pcap_entry *packet)
{
	for (unsigned i = recorder->sample_count; i-- > 0;) {
		struct pcap_sample *sample = &recorder->samples[i];
		if (packet->time < sample->until)
			offer(recorder, io, sample, packet);
		else
			sample->later++;
		if (sample->later == MOST_OVERTAKING || sample->wanted == 0)
			end_sample(recorder, gale_io_task(io), i);
	}
}

static void take_alert(struct recorder *recorder, gale_io *io, const struct pcap_entry *alert)
{
	const uint32_t key_size = recorder->options->key_size;
	for (unsigned i = 0; i < recorder->sample_count; i++) {
		struct pcap_sample *sample = &recorder->samples[i];
		if (memcmp(alert->bytes, sample->key, key_size) == 0 &&
		    memcmp(alert->bytes + key_size, sample->mask, key_size) == 0)
			sample->until = MIN(sample->until, alert->time);
	}
	if (alert->kind == ENTRY_RAISED)
		begin_sample(recorder, io, alert);
}

void sampler_add(struct recorder *recorder, gale_io *io, gale_buffer *entries)
{
	const bool packets =
		entries->size && ((struct pcap_entry *)entries->data)->kind == ENTRY_PACKET;
	for (size_t at = 0; at < entries->size && (!packets || recorder->sample_count);) {
		struct pcap_entry *entry = (struct pcap_entry *)(entries->data + at);
		if (entry->kind == ENTRY_PACKET)
			take_packet(recorder, io, entry);
		else
			take_alert(recorder, io, entry);
		at += entry_size(recorder->options->key_size, entry->captured);
	}
	if (packets && recorder->options->history)
		sampler_remember(recorder, entries);
}

void sampler_release(struct recorder *recorder, gale_task *task)
{
	while (recorder->sample_count)
		end_sample(recorder, task, 0);
	for (struct pcap_page *page; (page = STAILQ_FIRST(&recorder->history)); free(page)) {
		STAILQ_REMOVE_HEAD(&recorder->history, link);
		gale_buffer_free(&page->entries);
	}
}
