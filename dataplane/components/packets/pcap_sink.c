// SPDX-License-Identifier: BSD-3-Clause
// The `pcap` sink: writes every packet that it gets or, if an `alert` is among its inputs, a sample
// for each alert. Tasks only copy; their I/O threads do the rest.
#include <stdlib.h>

#include <gale/prefetch.h>
#include <gale/value.h>

#include "recorder.h"

#define LIVE_MAX_SIZE (INT64_C(1) << 30)
enum { LINK_TYPE_ETHERNET = 1 };
enum { LIVE_FILES = 8, QUEUE = 8, SNAP_LENGTH_MAX = 256 << 10, BYTES_AHEAD = 2048 };

#define OPTION(...) GALE_OPTION(struct pcap_options, __VA_ARGS__)

static const gale_option option_table[] = {
	OPTION(file, TEXT, "the capture to write: pcapng if so named, else pcap; - for stdout",
	       .required = true, .writes = true),
	OPTION(max_size, SIZE, "the most disk that all its files take; 1G if the input is live",
	       .min = 1024),
	OPTION(files, INTEGER, "1 stops at max_size; with more, the oldest is removed; 8 if live",
	       .min = 1, .max = 10000),
	OPTION(snap_length, SIZE, "the most bytes to keep of a frame", .fallback = "262144",
	       .min = 1, .max = SNAP_LENGTH_MAX),
	OPTION(sample, INTEGER, "packets to write for each alert", .fallback = "1000", .min = 1),
	OPTION(history, SIZE, "memory for recent packets, where a sample starts",
	       .fallback = "32M"),
	OPTION(match, LIST,
	       "what must agree in packet and alert: dst, dst/24 or dst=net; else their keys"),
	OPTION(unmatched, BOOL, "sample any packets, whatever the alert is about"),
};

// Where the fields of one input are. Packets have a frame, and alerts have `raised`.
struct pcap_input {
	const gale_field *frame, *time, *wire, *link, *raised, *since;
	const gale_field *key[MATCH_FIELDS_MAX];
};

struct pcap_sink {
	gale_sink *sink;
	struct pcap_input *layouts;
};

static const gale_field *field_of_kind(const gale_schema *schema, const char *name, gale_kind kind)
{
	const gale_field *field = gale_schema_find(schema, name);
	return field && field->kind == kind ? field : NULL;
}

static struct pcap_input layout_of(const gale_schema *schema, const struct pcap_options *options)
{
	struct pcap_input layout = { .raised = gale_schema_role(schema, GALE_ROLE_RAISED) };
	if (layout.raised) {
		layout.since = field_of_kind(schema, "since", GALE_TIME);
	} else {
		layout.frame = field_of_kind(schema, "frame", GALE_BYTES);
		layout.time = field_of_kind(schema, "time", GALE_TIME);
		layout.wire = field_of_kind(schema, "wire_bytes", GALE_U32);
		layout.link = field_of_kind(schema, "link", GALE_U16);
	}
	for (unsigned i = 0; i < options->match_count; i++) {
		const struct pcap_match *match = &options->matches[i];
		layout.key[i] = gale_schema_find(schema, layout.raised ? match->alert_field
								       : match->packet_field);
	}
	return layout;
}

static bool declare_inputs(gale_node *node, struct pcap_options *options)
{
	bool has_packets = false;
	for (unsigned input = 0; input < gale_offered_inputs(node); input++) {
		struct pcap_input layout = layout_of(gale_offered(node, input), options);
		if (!layout.raised && !(layout.frame && layout.time))
			return gale_refuse(node, "from",
					   "each input must be packets, with the fields "
					   "frame and time, or an alert");
		const gale_field *used[] = { layout.frame, layout.time,   layout.wire,
					     layout.link,  layout.raised, layout.since };
		for (size_t i = 0; i < GALE_COUNT(used); i++)
			if (used[i])
				gale_use(node, NULL, used[i]->name);
		options->sampled |= layout.raised != NULL;
		has_packets |= layout.frame != NULL;
	}
	if (!has_packets)
		return gale_refuse(node, "from", "it needs packets as well as alerts");
	if (options->sampled) {
		gale_declare_traits(node, GALE_REPLICATED | GALE_UNORDERED);
		return pcap_match_declare(node, options);
	}
	static const char *const sampling[] = { "sample", "history", "match", "unmatched" };
	for (size_t i = 0; i < GALE_COUNT(sampling); i++)
		if (gale_option_given(node, sampling[i]))
			return gale_refuse(node, sampling[i], "%s needs an alert among the inputs",
					   sampling[i]);
	return true;
}

static bool declare(gale_node *node, void *argument)
{
	struct pcap_options *options = argument;
	const char *suffix = strrchr(options->file, '.');
	const bool standard = strcmp(options->file, "-") == 0;
	const bool live = gale_offered_live(node) && !standard;
	options->pcapng = suffix && strcasecmp(suffix, ".pcapng") == 0;
	options->max_size = options->max_size ?: live ? LIVE_MAX_SIZE : 0;
	options->files = options->files ?: live ? LIVE_FILES : 1;
	options->output =
		(gale_writer_settings){ .file = standard ? NULL : options->file, .capture = true };
	if (options->files > 1) {
		if (standard || options->max_size / options->files < 4096)
			return gale_refuse(node, "files",
					   "a ring of files needs a file's name, and "
					   "a max_size of at least 4k for each");
		options->output.rotate_size = options->max_size / options->files;
		options->output.keep = options->files - 1;
		// What a live run wrote before a restart cannot be made again.
		options->output.existing = live ? GALE_FILE_ROTATE : GALE_FILE_REPLACE;
		options->snap_length =
			MIN(options->snap_length, options->output.rotate_size - 1024);
	}
	return declare_inputs(node, options);
}

static bool prepare(gale_task *task)
{
	const struct pcap_options *options = gale_options(task);
	struct pcap_sink *state = gale_state(task);
	size_t count = 0;
	for (const gale_link *link; (link = gale_input_link(task, count));)
		GALE_APPEND(state->layouts, count, layout_of(link->schema, options));
	const gale_sink_settings settings = { .write = recorder_add,
					      .stop = recorder_stop,
					      .argument = gale_shared(task),
					      .batch_bytes = BATCH_BYTES,
					      .delay = GALE_MILLISECOND,
					      .queue = QUEUE };
	state->sink = gale_sink_open(task, settings);
	recorder_keep(task);
	return state->sink;
}

static void cleanup(gale_task *task)
{
	struct pcap_sink *state = gale_state(task);
	gale_sink_close(state->sink);
	free(state->layouts);
}

static inline int64_t integer_or(const void *row, const gale_field *field, int64_t fallback)
{
	return field ? gale_load_integer(field->kind, gale_field_in(row, field)) : fallback;
}

// Adds rows until the batch is full, and returns how many. All that the loop needs is local, since
// its stores could otherwise change it.
static unsigned add_packets(const struct pcap_options *options, const struct pcap_input *layout,
			    const char *rows, size_t stride, unsigned count, gale_buffer *to)
{
	const char *frames = rows + layout->frame->offset, *times = rows + layout->time->offset;
	const char *wires = layout->wire ? rows + layout->wire->offset : NULL;
	const char *links = layout->link ? rows + layout->link->offset : NULL;
	const size_t snap_length = options->snap_length, key_size = options->key_size;
	const size_t first_size = to->size;
	size_t used = first_size;
	uint32_t places[GALE_BATCH_MAX];
	unsigned taken = 0;
	for (; taken < count && used < BATCH_BYTES; taken++) {
		places[taken] = used;
		used += entry_size(
			key_size,
			MIN(((const gale_bytes *)(frames + taken * stride))->size, snap_length));
	}
	gale_buffer_room(to, used - first_size);
	to->size = used;
	char *const entries = to->data;
	for (size_t i = 0; i < taken; i++) {
		const gale_bytes frame = *(const gale_bytes *)(frames + i * stride);
		const size_t captured = MIN(frame.size, snap_length);
		struct pcap_entry *entry = (struct pcap_entry *)(entries + places[i]);
		// The buffer was last used a whole history ago.
		gale_prefetch_to_write((char *)((uintptr_t)entry + BYTES_AHEAD),
				       2 * (size_t)GALE_CACHE_LINE);
		entry->time = *(const int64_t *)(times + i * stride);
		entry->captured = captured;
		entry->wire = wires ? *(const uint32_t *)(wires + i * stride) : frame.size;
		entry->link_type =
			links ? *(const uint16_t *)(links + i * stride) : LINK_TYPE_ETHERNET;
		entry->kind = ENTRY_PACKET;
		memcpy(entry->bytes + key_size, frame.data, captured);
	}
	size_t at = offsetof(struct pcap_entry, bytes);
	for (unsigned k = 0; k < options->match_count; k++) {
		const char *values = rows + layout->key[k]->offset;
		const size_t size = gale_kind_size(layout->key[k]->kind);
		// With a constant size, the usual key is one move.
		for (size_t i = 0; size == sizeof(gale_ip) && i < taken; i++)
			memcpy(entries + places[i] + at, values + i * stride, sizeof(gale_ip));
		for (size_t i = 0; size != sizeof(gale_ip) && i < taken; i++)
			memcpy(entries + places[i] + at, values + i * stride, size);
		at += size;
	}
	return taken;
}

static void add_alert(const struct pcap_options *options, const struct pcap_input *layout,
		      const void *row, gale_buffer *to)
{
	const size_t size = entry_size(options->key_size, options->key_size);
	struct pcap_entry *entry = (struct pcap_entry *)gale_buffer_room(to, size);
	*entry = (struct pcap_entry){
		.time = integer_or(row, layout->since, 0),
		.captured = options->key_size,
		.kind = integer_or(row, layout->raised, 0) ? ENTRY_RAISED : ENTRY_CLEARED,
	};
	pcap_match_alert(options, layout->key, row, entry->bytes);
	to->size += size;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct pcap_options *options = gale_options(task);
	struct pcap_sink *state = gale_state(task);
	if (gale_sink_full(state->sink))
		return 0;
	const unsigned input = gale_current_input(task);
	const size_t row_size = gale_input_link(task, input)->schema->size;
	// Alerts get their own batch, so that the history can keep one of packets without reading
	// it.
	const bool alerts = !state->layouts[input].frame;
	if (alerts)
		gale_sink_submit(state->sink);
	gale_buffer *out = gale_sink_buffer(state->sink);
	const struct pcap_input *layout = &state->layouts[input];
	unsigned taken = alerts ? 0 : add_packets(options, layout, rows, row_size, count, out);
	for (; alerts && taken < count && out->size < BATCH_BYTES; taken++)
		add_alert(options, layout, (const char *)rows + taken * row_size, out);
	gale_sink_commit(state->sink, 0, taken);
	if (alerts)
		gale_sink_submit(state->sink);
	return taken;
}

static gale_step flush(gale_task *task)
{
	struct recorder *recorder = gale_shared(task);
	recorder->flushed = true;
	return gale_sink_flush(task);
}

GALE_BOLT(pcap, .help = "writes packets to a capture: all of them, or a sample for each alert",
	  .traits = GALE_MIXED_INPUTS | GALE_TOGETHER | GALE_EXTERNAL,
	  .options = GALE_OPTIONS(struct pcap_options, option_table),
	  .state_size = sizeof(struct pcap_sink), .shared_size = sizeof(struct recorder),
	  .declare = declare, .setup = recorder_setup, .teardown = recorder_teardown,
	  .prepare = prepare, .cleanup = cleanup, .execute = execute, .resume = gale_sink_resume,
	  .flush = flush);
GALE_EXPORT(pcap_bolt)
