// SPDX-License-Identifier: BSD-3-Clause
// The `identity` bolt gives each packet a number that is the same at every tap on its path, so that
// a join can find it again. It is an ordinary plugin, written on the public API.
#include <gale/dedupe.h>
#include <gale/gale.h>
#include <gale/packet_inline.h>
#include <gale/value.h>

struct identity_options {
	int64_t bytes;
};

enum { FRAME, WIRE_BYTES, LINK, NEEDED };

static const gale_field needed[NEEDED] = {
	[FRAME] = { "frame", GALE_BYTES },
	[WIRE_BYTES] = { "wire_bytes", GALE_U32 },
	[LINK] = { "link", GALE_U16 },
};

static const gale_field identity_field = { "identity", GALE_U64, .role = GALE_ROLE_DATA,
					   .help = "a hash of what no router changes" };

struct identity_task {
	const gale_field *fields[NEEDED], *identity;
	uint32_t limit;
	gale_counter *cut;
};

static bool declare(gale_node *node, void *options)
{
	(void)options;
	for (const gale_field *wanted = needed; wanted < needed + NEEDED; wanted++) {
		const gale_field *field = gale_use(node, "from", wanted->name);
		if (!field)
			return false;
		if (field->kind != wanted->kind)
			return gale_refuse(node, "from", "\"%s\" must be of kind %s, as in packets",
					   wanted->name, gale_kind_name(wanted->kind));
	}
	return gale_declare_field(node, gale_declare_passthrough(node, "default"), identity_field);
}

static bool prepare(gale_task *task)
{
	const struct identity_options *options = gale_options(task);
	struct identity_task *self = gale_state(task);
	for (size_t i = 0; i < NEEDED; i++)
		self->fields[i] = gale_schema_find(gale_input(task), needed[i].name);
	self->identity = gale_schema_find(gale_output(task, 0), identity_field.name);
	self->limit = options->bytes ?: UINT32_MAX;
	self->cut = gale_counter_new(task, "cut");
	return true;
}

// A frame without an IP packet has the identity 0.
static uint64_t identify(gale_task *task, const void *row)
{
	const struct identity_task *self = gale_state(task);
	const gale_bytes *bytes = gale_field_in(row, self->fields[FRAME]);
	const gale_frame frame = {
		.data = bytes->data,
		.captured = bytes->size,
		.wire = *(const uint32_t *)gale_field_in(row, self->fields[WIRE_BYTES]),
		.link = gale_link_of_type(
			*(const uint16_t *)gale_field_in(row, self->fields[LINK])),
	};
	gale_packet packet;
	if (!gale_decode_common(&frame, false, &packet) &&
	    gale_decode(&frame, false, &packet) != GALE_FRAME_IP)
		return 0;
	bool cut;
	const uint64_t identity = gale_packet_identity(&frame, &packet, self->limit, &cut);
	if (cut && !gale_counter_get(self->cut))
		gale_warn(task,
			  "packets were captured only in part, and match only where both taps cut "
			  "them alike; if not, set \"bytes\" to 20");
	gale_count(self->cut, cut);
	return identity;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct identity_task *self = gale_state(task);
	const size_t size = gale_input(task)->size;
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		const char *row = (const char *)rows + i * size;
		char *made = memcpy(gale_emit(&out, i), row, size);
		*(uint64_t *)(made + self->identity->offset) = identify(task, row);
	}
	gale_out_end(&out);
	return count;
}

static const gale_option options[] = {
	GALE_OPTION(struct identity_options, bytes, INTEGER,
		    "how many bytes behind the IP header count; by default all", .min = 1,
		    .max = UINT16_MAX),
};

GALE_BOLT(identity,
	  .help = "Adds to each packet a hash that is the same before and after a router.",
	  .traits = GALE_REPLICATED | GALE_UNORDERED | GALE_PADDED,
	  .options = GALE_OPTIONS(struct identity_options, options),
	  .state_size = sizeof(struct identity_task), .declare = declare, .prepare = prepare,
	  .execute = execute);
GALE_EXPORT(identity_bolt)
