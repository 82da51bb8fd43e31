// SPDX-License-Identifier: BSD-3-Clause
// The whole of `connections` behind `packets`, on a capture that any bytes describe.
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/mman.h>

#include <gale/deal.h>
#include <gale/pcap.h>
#include <gale/value.h>

#include "tests/engine/probes.h"
#include "tests/engine/scenarios.h"

enum { WITH_INTERIM = 1, SHORT_OF_MEMORY = 2, TWO_PASSES = 4 };
enum { IS_REPLY = 1, PROTO_BITS = 6, MORE_FRAGMENTS = 8, OFFSET_BITS = 48, IS_CUT = 64 };
enum { HEADER_SIZE = 20, FILLER_SIZE = 30000, IS_FILLED = 255, FIRST_JUMP = 244 };
enum { FRAME_ROOM = 2 * FILLER_SIZE, FLOOD_SIZE = 20000 };

struct scripted_packet {
	uint8_t kind, port, flags, seq, ack, payload, pause;
};

struct scripted_totals {
	atomic_uint_fast64_t digest, packets, bytes;
};

static int64_t pause_of(uint8_t code)
{
	static const int32_t jumps[] = { -2,    -3000,  700,    3000,    7000,    50000,
					 70000, 400000, -70000, -400000, 9000000, -9000000 };
	return (code < FIRST_JUMP ? code % 4 : jumps[code - FIRST_JUMP]) * GALE_MILLISECOND;
}

static gale_bytes payload_of(uint8_t code)
{
#define BYTES(text)                                                                                \
	{                                                                                          \
		(const uint8_t *)(text), sizeof(text) - 1                                          \
	}
	static const gale_bytes payloads[] = {
		BYTES(""),
		BYTES("x"),
		BYTES("GET / HTTP/1.1\r\nHost: a\r\n\r\n"),
		BYTES("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n"),
		BYTES("\0\1\1\0\0\1\0\0\0\0\0\0\1a\0\0\1\0\1"),
		BYTES("\0\1\x81\0\0\1\0\1\0\0\0\0\1a\0\0\1\0\1\xc0\x0c\0\1\0\1\0\0\0\0\0\4abcd"),
		BYTES("\x16\3\1\1\0\1\0\0\xfc\3\3"),
	};
	return payloads[code % GALE_COUNT(payloads)];
}

// The filler makes even a short script span several of the chunks that the tasks share.
static gale_frame make_frame(const struct scripted_packet *packet, int64_t time, uint8_t *data)
{
	static const uint8_t protos[] = { IPPROTO_TCP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP };
	const bool reply = packet->kind & IS_REPLY;
	const uint8_t proto = protos[(packet->kind & PROTO_BITS) / 2];
	const uint16_t ports[] = { htons(2048 + packet->port), htons(53) };
	const unsigned offset = (packet->kind & OFFSET_BITS) == OFFSET_BITS ? packet->seq % 8 : 0;
	uint8_t *transport = memset(data + HEADER_SIZE, 0, HEADER_SIZE);
	memcpy(transport, (uint16_t[]){ ports[reply], ports[!reply] }, sizeof ports);
	transport[7] = packet->seq;
	transport[11] = packet->ack;
	transport[12] = HEADER_SIZE / 4 << 4;
	transport[13] = packet->flags;
	transport[15] = packet->payload;
	const gale_bytes payload = payload_of(packet->payload);
	const uint8_t *end = mempcpy(transport + (proto == IPPROTO_TCP ? HEADER_SIZE : 8),
				     payload.data, payload.size);
	const uint32_t size = end - data + (packet->payload == IS_FILLED ? FILLER_SIZE : 0);
	const struct ip ip = { .ip_v = 4,
			       .ip_hl = HEADER_SIZE / 4,
			       .ip_len = htons(size),
			       .ip_id = packet->ack % 4,
			       .ip_off =
				       htons(offset | (packet->kind & MORE_FRAGMENTS ? IP_MF : 0)),
			       .ip_p = proto,
			       .ip_src = { htonl(1 + reply) },
			       .ip_dst = { htonl(2 - reply) } };
	memcpy(data, &ip, sizeof ip);
	const uint32_t cut = HEADER_SIZE + packet->ack % (size - HEADER_SIZE);
	return (gale_frame){ .data = data,
			     .time = time,
			     .captured = packet->kind & IS_CUT ? cut : size,
			     .wire = size };
}

static void write_frame(FILE *file, const gale_frame *frame, struct scripted_totals *written)
{
	static char record[FRAME_ROOM + GALE_PCAP_OVERHEAD];
	fwrite(record, gale_pcap_record(record, false, frame) - record, 1, file);
	written->packets++;
	written->bytes += frame->wire;
}

// A flood of SYNs from as many addresses comes halfway through the script.
static void write_capture(FILE *file, const struct scripted_packet *packets, size_t count,
			  uint32_t flood, struct scripted_totals *written)
{
	enum { RAW_IP = 101 };
	static uint8_t data[FRAME_ROOM];
	char header[GALE_PCAP_OVERHEAD];
	fwrite(header, gale_pcap_header(header, RAW_IP, FRAME_ROOM) - header, 1, file);
	int64_t time = 1700000000 * GALE_SECOND;
	for (size_t i = 0; i < count; i++) {
		time += pause_of(packets[i].pause);
		for (uint32_t source = 0; i == count / 2 && source < flood; source++) {
			const gale_frame syn = make_frame(
				&(struct scripted_packet){ .flags = TH_SYN }, time, data);
			memcpy(data + offsetof(struct ip, ip_src), &source, sizeof source);
			write_frame(file, &syn, written);
		}
		const gale_frame frame = make_frame(&packets[i], time, data);
		write_frame(file, &frame, written);
	}
	fflush(file);
}

static bool declare_sums(gale_node *node, void *options)
{
	(void)options;
	gale_use_all(node);
	return gale_use_role(node, GALE_MARK_PARTIAL);
}

// The digest is a sum, since the order of the rows differs from run to run.
static unsigned add_to_sums(gale_task *task, const void *rows, unsigned count)
{
	struct scripted_totals *totals = gale_argument(task);
	const gale_schema *schema = gale_input(task);
	const gale_field *packets = gale_schema_find(schema, "packets"),
			 *bytes = gale_schema_find(schema, "bytes");
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	for (unsigned i = 0; i < count; i++, text.size = 0) {
		const char *row = (const char *)rows + (size_t)i * schema->size;
		for (const gale_field *field = schema->fields;
		     field < schema->fields + schema->count; field++)
			if (!field->unused)
				gale_format_text(&text, field->kind, gale_field_in(row, field));
		totals->digest += gale_stable_hash(text.data, text.size);
		if (packets) {
			totals->packets += *(const uint64_t *)gale_field_in(row, packets);
			totals->bytes += *(const uint64_t *)gale_field_in(row, bytes);
		}
	}
	return count;
}

GALE_BOLT(sums, .traits = GALE_UNORDERED, .declare = declare_sums, .execute = add_to_sums);

static const char *track(FILE *capture, unsigned options, unsigned lcores,
			 struct scripted_totals *totals)
{
	static const char *const streams[] = { "default", "dns", "tls", "http" };
	gale_topology *topology = topology_on(lcores);
	if (options & SHORT_OF_MEMORY)
		gale_configure(topology, "memory", "4M");
	gale_node *wire = gale_add_named(topology, "wire", "packets");
	gale_set(wire, "input", gale_node_sprintf(wire, "/proc/self/fd/%d", fileno(capture)));
	if (options & TWO_PASSES)
		gale_set(wire, "loop", "2");
	gale_node *tracker = gale_add_named(topology, "track", "connections");
	gale_set(tracker, "interim", options & WITH_INTERIM ? "2s" : "0");
	GALE_FROM(tracker, "wire");
	for (size_t i = 0; i < GALE_COUNT(streams); i++) {
		gale_node *sums = gale_add(topology, streams[i], &sums_bolt);
		gale_set_argument(sums, totals);
		GALE_FROM(sums, "track", .stream = streams[i]);
	}
	return run_to_end(topology);
}

const char *scenario_connections(const uint8_t *script, size_t size)
{
	// A loop is loaded within the budget, so the two are not combined.
	const unsigned options = script[0] & ~(script[0] & SHORT_OF_MEMORY ? TWO_PASSES : 0);
	const size_t count = (size - 1) / sizeof(struct scripted_packet);
	const uint64_t passes = options & TWO_PASSES ? 2 : 1;
	FILE *capture = fdopen(memfd_create("capture", 0), "w");
	struct scripted_totals written = { 0 }, totals[2] = { 0 };
	write_capture(capture, (const void *)(script + 1), count,
		      options & SHORT_OF_MEMORY ? FLOOD_SIZE : 0, &written);
	const char *fault = NULL;
	for (unsigned run = 0; run < 2 && !fault; run++) {
		fault = track(capture, options, run ? 3 : 1, &totals[run]);
		if (!fault && (totals[run].packets != passes * written.packets ||
			       totals[run].bytes != passes * written.bytes))
			fault = "the rows do not add up to the packets";
	}
	fclose(capture);
	// Each task evicts from a table of its own, so only the totals are certain then.
	if (!fault && !(options & SHORT_OF_MEMORY) && totals[0].digest != totals[1].digest)
		return "the rows depend on the number of lcores";
	return fault;
}
