// SPDX-License-Identifier: BSD-3-Clause
// Tells the formats apart, and joins the records that are cut between two pieces.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "dataplane/packet/format.h"

enum { MAGIC_SIZE = 4 };

static void end(struct capture *capture, enum capture_state state, const char *message)
{
	capture->state = state;
	snprintf(capture->error, sizeof capture->error, "%s", message);
}

void capture_damaged(struct capture *capture, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(capture->error, sizeof capture->error, format, arguments);
	va_end(arguments);
	capture->state = CAPTURE_BROKEN;
}

void capture_unsupported(struct capture *capture, uint32_t link_type, enum capture_state state)
{
	if (capture->error[0] && state == CAPTURE_GOOD)
		return;
	capture->state = state;
	snprintf(capture->error, sizeof capture->error,
		 "link type %s (%" PRIu32 ") is not supported%s", link_type_name(link_type),
		 link_type, state == CAPTURE_GOOD ? "; its frames were counted as not IP" : "");
}

// Puts the place before the cause.
static void locate(struct capture *capture, const char *what, const char *cause)
{
	char message[sizeof capture->error];
	snprintf(message, sizeof message,
		 "%s at byte %" PRIu64 ", after %" PRIu64 " packet%s: %.90s", what, capture->offset,
		 capture->packets, capture->packets == 1 ? "" : "s", cause);
	end(capture, capture->offset ? CAPTURE_BROKEN : CAPTURE_REFUSED, message);
}

static size_t parse(struct capture *capture, const uint8_t *bytes, size_t size, struct slab *slab)
{
	if (!capture->parse) {
		capture->need = MAGIC_SIZE;
		if (size < MAGIC_SIZE)
			return 0;
		if (!pcap_recognise(capture, load32(bytes)) &&
		    !pcapng_recognise(capture, load32(bytes))) {
			end(capture, CAPTURE_FOREIGN, "not a pcap or pcapng capture");
			return 0;
		}
	}
	uint32_t before = slab->count;
	size_t used = capture->parse(capture, bytes, size, slab);
	capture->offset += used;
	capture->packets += slab->count - before;
	if (capture->state == CAPTURE_BROKEN)
		locate(capture, "damaged", capture->error);
	return used;
}

static void carry(struct capture *capture, const uint8_t *bytes, size_t size)
{
	spill_reserve(&capture->carry, capture->need);
	memcpy(capture->carry.data + capture->carried, bytes, size);
	capture->carried += size;
}

// Completes the record in hand, and returns how many bytes that took.
static size_t join(struct capture *capture, struct slab *slab)
{
	size_t at = 0;
	while (capture->carried && at < slab->size && capture->state == CAPTURE_GOOD) {
		size_t size = MIN(slab->size - at, capture->need - capture->carried);
		carry(capture, slab->bytes + at, size);
		at += size;
		if (parse(capture, capture->carry.data, capture->carried, slab)) {
			struct spill whole = capture->carry;
			capture->carry = slab->spill;
			capture->carried = 0;
			slab->spill = whole;
		}
	}
	return at;
}

bool capture_feed(struct capture *capture, struct slab *slab)
{
	slab->count = 0;
	size_t at = join(capture, slab);
	if (at < slab->size && capture->state == CAPTURE_GOOD)
		at += parse(capture, slab->bytes + at, slab->size - at, slab);
	if (at < slab->size && capture->state == CAPTURE_GOOD)
		carry(capture, slab->bytes + at, slab->size - at);
	return capture->state == CAPTURE_GOOD;
}

void capture_finish(struct capture *capture, const char *cause)
{
	if (capture->state != CAPTURE_GOOD)
		return;
	if (cause && !capture->parse)
		end(capture, CAPTURE_REFUSED, cause);
	else if (cause)
		locate(capture, "cut off", cause);
	else if (!capture->parse)
		end(capture, CAPTURE_FOREIGN,
		    capture->carried ? "not a pcap or pcapng capture" : "empty, so not a capture");
	else if (capture->carried)
		locate(capture, "cut off", "the file ends in the middle of a record (truncated)");
}

void capture_release(struct capture *capture)
{
	free(capture->carry.data);
	free(capture->interfaces);
}
