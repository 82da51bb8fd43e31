// SPDX-License-Identifier: BSD-3-Clause
// The `pcap` sink's part in checkpoints. Its tasks are saved together, once their batches have been
// written, so no thread uses the recorder and the first task can save it all.
//
// Packets from a port cannot come again, so a restore never cuts their file back. It then takes
// only the samples that are open.
#include <gale/state.h>

#include "recorder.h"

struct pcap_saved_part {
	enum { PART_LINKS, PART_SAMPLE, PART_PAGE } kind;
	uint64_t size; // these two go with the links
	bool full;
	gale_bytes bytes;
};

static void save_part(gale_out *out, struct pcap_saved_part part, const void *bytes, size_t size)
{
	part.bytes = (gale_bytes){ bytes, size };
	GALE_EMIT(out, GALE_UNANCHORED, part);
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct recorder *recorder = argument;
	if (gale_task_index(task))
		return GALE_DONE;
	if (!recorder->saving && recorder->exact && recorder->link_count)
		save_part(out,
			  (struct pcap_saved_part){ PART_LINKS, recorder->size, recorder->full },
			  recorder->link_types, recorder->link_count * sizeof(uint16_t));
	for (unsigned i = 0; !recorder->saving && i < recorder->sample_count; i++)
		save_part(out, (struct pcap_saved_part){ PART_SAMPLE }, &recorder->samples[i],
			  sizeof(struct pcap_sample));
	if (!recorder->exact)
		return GALE_DONE;
	recorder->saving = recorder->saving ? STAILQ_NEXT(recorder->saving, link)
					    : STAILQ_FIRST(&recorder->history);
	if (!recorder->saving)
		return GALE_DONE;
	save_part(out, (struct pcap_saved_part){ PART_PAGE }, recorder->saving->entries.data,
		  recorder->saving->entries.size);
	return GALE_BUSY;
}

static void load_links(struct recorder *recorder, const struct pcap_saved_part *part)
{
	for (size_t at = 0; at < part->bytes.size; at += sizeof(uint16_t)) {
		uint16_t link_type;
		memcpy(&link_type, part->bytes.data + at, sizeof link_type);
		recorder_describe_link(recorder->options, gale_writer_header(recorder->writer),
				       link_type, !at);
		GALE_APPEND(recorder->link_types, recorder->link_count, link_type);
	}
	recorder->links_in_header = recorder->link_count;
	recorder->size = part->size;
	recorder->full = part->full;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)task;
	struct recorder *recorder = argument;
	for (const struct pcap_saved_part *part = rows; count--; part++) {
		if (part->kind == PART_LINKS && recorder->exact) {
			load_links(recorder, part);
		} else if (part->kind == PART_SAMPLE && recorder->options->sampled) {
			memcpy(&recorder->samples[recorder->sample_count++], part->bytes.data,
			       sizeof(struct pcap_sample));
		} else if (part->kind == PART_PAGE && recorder->options->sampled) {
			GALE_AUTO_BUFFER gale_buffer packets = { 0 };
			gale_buffer_add(&packets, part->bytes.data, part->bytes.size);
			sampler_remember(recorder, &packets);
		}
	}
	return true;
}

static int sync_file(gale_task *task)
{
	return gale_writer_sync(((struct recorder *)gale_shared(task))->writer);
}

static const gale_store store = {
	"recorder",
	.schema = GALE_FIELDS(struct pcap_saved_part, bytes),
	.opaque_size = offsetof(struct pcap_saved_part, bytes),
	.routing = GALE_TO_ANY,
	.save = save,
	.load = load,
};

void recorder_keep(gale_task *task)
{
	struct recorder *recorder = gale_shared(task);
	gale_store own = store;
	own.version = recorder->options->key_size; // which decides the layout of entries
	own.argument = recorder;
	gale_keep(task, own);
	recorder->exact = !gale_is_live(task) && gale_writer_keep(recorder->writer, task);
	gale_hook_state(task, (gale_state_hooks){ .sync = sync_file,
						  .together = true,
						  .fixed = "its tasks write one capture" });
}
