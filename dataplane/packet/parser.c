// SPDX-License-Identifier: BSD-3-Clause
// Tells the formats apart, and joins the records that are cut between two slabs.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include <pcap/pcap.h>

#include "dataplane/packet/parser.h"

enum { MAGIC_SIZE = 4 };

static void end(struct capture_parser *parser, enum capture_state state, const char *message)
{
	parser->state = state;
	snprintf(parser->error, sizeof parser->error, "%s", message);
}

void capture_parser_damaged(struct capture_parser *parser, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(parser->error, sizeof parser->error, format, arguments);
	va_end(arguments);
	parser->state = CAPTURE_BROKEN;
}

void capture_parser_unsupported(struct capture_parser *parser, uint32_t link_type,
				enum capture_state state)
{
	if (parser->error[0] && state == CAPTURE_GOOD)
		return;
	parser->state = state;
	snprintf(parser->error, sizeof parser->error,
		 "link type %s (%" PRIu32 ") is not supported%s",
		 pcap_datalink_val_to_name((int)link_type) ?: "unknown", link_type,
		 state == CAPTURE_GOOD ? "; its frames were counted as not IP" : "");
}

// Ends the capture with a message that gives the place and then the cause.
static void locate(struct capture_parser *parser, const char *what, const char *cause)
{
	char message[sizeof parser->error];
	snprintf(message, sizeof message,
		 "%s at byte %" PRIu64 ", after %" PRIu64 " packet%s: %.90s", what, parser->offset,
		 parser->packets, parser->packets == 1 ? "" : "s", cause);
	end(parser, parser->offset ? CAPTURE_BROKEN : CAPTURE_REFUSED, message);
}

// Returns false if more bytes are needed to tell the format, or if it is none that can be read.
static bool recognise(struct capture_parser *parser, const uint8_t *bytes, size_t size)
{
	if (size < (parser->need = MAGIC_SIZE))
		return false;
	const uint32_t magic = GALE_LOAD(uint32_t, bytes);
	if (pcap_recognise(parser, magic) || pcapng_recognise(parser, magic))
		return true;
	if (size < (parser->need = ERF_HEADER))
		return false;
	if (erf_recognise(parser, bytes))
		return true;
	if (size >= (parser->need = FOREIGN_SIGNATURE_MAX))
		foreign_refuse(parser, bytes, size);
	return false;
}

static size_t parse(struct capture_parser *parser, const uint8_t *bytes, size_t size,
		    struct slab *slab)
{
	if (!parser->parse && !recognise(parser, bytes, size))
		return 0;
	uint32_t before = slab->count;
	size_t used = parser->parse(parser, bytes, size, slab);
	parser->offset += used;
	parser->packets += slab->count - before;
	if (parser->state == CAPTURE_BROKEN)
		locate(parser, "damaged", parser->error);
	return used;
}

// Completes a record that began in an earlier slab, and returns how many bytes that took.
static size_t join(struct capture_parser *parser, struct slab *slab)
{
	gale_buffer *carry = &parser->carry;
	size_t at = 0;
	while (carry->size && at < slab->size && parser->state == CAPTURE_GOOD) {
		size_t size = MIN(slab->size - at, parser->need - carry->size);
		gale_buffer_add(carry, slab->bytes + at, size);
		at += size;
		if (parse(parser, (uint8_t *)carry->data, carry->size, slab)) {
			const gale_buffer whole = *carry;
			*carry = slab->spill;
			carry->size = 0;
			slab->spill = whole;
		}
	}
	return at;
}

bool capture_parser_feed(struct capture_parser *parser, struct slab *slab)
{
	slab->count = slab->ascending = 0;
	size_t at = join(parser, slab);
	if (at < slab->size && parser->state == CAPTURE_GOOD)
		at += parse(parser, slab->bytes + at, slab->size - at, slab);
	if (at < slab->size && parser->state == CAPTURE_GOOD)
		gale_buffer_add(&parser->carry, slab->bytes + at, slab->size - at);
	return parser->state == CAPTURE_GOOD;
}

void capture_parser_finish(struct capture_parser *parser, const char *cause)
{
	if (parser->state != CAPTURE_GOOD)
		return;
	if (cause && !parser->parse)
		end(parser, CAPTURE_REFUSED, cause);
	else if (cause)
		locate(parser, "cut off", cause);
	else if (!parser->parse)
		foreign_refuse(parser, (const uint8_t *)parser->carry.data, parser->carry.size);
	else if (parser->carry.size)
		locate(parser, "cut off", "the file ends in the middle of a record (truncated)");
}

uint64_t capture_parser_dropped(const struct capture_parser *parser)
{
	uint64_t dropped = parser->dropped;
	for (size_t i = 0; i < parser->interface_count; i++)
		dropped +=
			MAX(parser->interfaces[i].dropped, parser->interfaces[i].dropped_between);
	return dropped;
}

void capture_parser_release(struct capture_parser *parser)
{
	gale_buffer_free(&parser->carry);
	free(parser->interfaces);
}
