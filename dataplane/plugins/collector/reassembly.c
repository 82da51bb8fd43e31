// SPDX-License-Identifier: BSD-3-Clause
// Implements reassembly.h.
#include "reassembly.h"

#include <netinet/udp.h>

#include <gale/memory.h>

// IPv4's ids come round again soon, so a fragment that is older belongs to another datagram.
#define FRAGMENT_LIFE (5 * GALE_SECOND)

// A capture may hold any other traffic too, so what does not look like an export is no fault.
static void read_udp(struct flow_decoder *decoder, const gale_ip *sender, gale_bytes udp,
		     size_t size)
{
	const size_t header = sizeof(struct udphdr);
	if (udp.size < header)
		return;
	const size_t length = gale_load_be16(udp.data + offsetof(struct udphdr, len));
	size = length >= header ? length : size;
	const struct export_datagram datagram = { { udp.data + header,
						    MIN(size, udp.size) - header },
						  *sender,
						  gale_load_be16(udp.data),
						  decoder->now };
	if (!decoder_recognises(datagram.bytes))
		return;
	if (udp.size < size)
		decoder_count_sender(decoder, sender, COUNT_TRUNCATED);
	else
		decoder_read(decoder, &datagram);
}

static void remove_partial(struct udp_reassembly *reassembly, unsigned index)
{
	free(reassembly->partials[index]);
	memmove(reassembly->partials + index, reassembly->partials + index + 1,
		(--reassembly->count - index) * sizeof(struct partial_datagram *));
}

static void give_up_oldest(struct udp_reassembly *reassembly, struct flow_decoder *decoder)
{
	const struct partial_datagram *oldest = reassembly->partials[0];
	const gale_bytes start = { oldest->bytes + sizeof(struct udphdr), FRAGMENT_UNIT };
	if (decoder && (oldest->present[0] & 1 ? decoder_recognises(start)
					       : exporter_find(decoder, &oldest->src) != NULL))
		decoder_count_sender(decoder, &oldest->src, COUNT_LOST_FRAGMENTS);
	remove_partial(reassembly, 0);
}

static unsigned index_for(struct udp_reassembly *reassembly, struct flow_decoder *decoder,
			  const gale_packet *packet)
{
	for (unsigned i = reassembly->count; i--;) {
		const struct partial_datagram *partial = reassembly->partials[i];
		if (partial->id == packet->fragment_id &&
		    gale_ip_compare(&partial->src, &packet->key.src) == 0 &&
		    gale_ip_compare(&partial->dst, &packet->key.dst) == 0)
			return i;
	}
	if (reassembly->count == REASSEMBLY_SLOTS)
		give_up_oldest(reassembly, decoder);
	struct partial_datagram *partial = gale_alloc(1, sizeof *partial);
	partial->src = packet->key.src;
	partial->dst = packet->key.dst;
	partial->id = packet->fragment_id;
	partial->began = decoder->now;
	reassembly->partials[reassembly->count] = partial;
	return reassembly->count++;
}

static void add_fragment(struct udp_reassembly *reassembly, struct flow_decoder *decoder,
			 const gale_packet *packet, gale_bytes bytes, size_t size)
{
	const size_t from = packet->fragment_offset, to = from + bytes.size;
	if (from + size > DATAGRAM_ROOM)
		return;
	const unsigned index = index_for(reassembly, decoder, packet);
	struct partial_datagram *partial = reassembly->partials[index];
	memcpy(partial->bytes + from, bytes.data, bytes.size);
	const bool ends = !packet->more_fragments && bytes.size == size;
	if (ends)
		partial->size = to;
	const size_t end = ends ? howmany(to, FRAGMENT_UNIT) : to / FRAGMENT_UNIT;
	for (size_t unit = from / FRAGMENT_UNIT; unit < end; unit++) {
		partial->units += !isset(partial->present, unit);
		setbit(partial->present, unit);
	}
	if (!partial->size || partial->units != howmany(partial->size, FRAGMENT_UNIT))
		return;
	read_udp(decoder, &partial->src, (gale_bytes){ partial->bytes, partial->size },
		 partial->size);
	remove_partial(reassembly, index);
}

void reassembly_read(struct udp_reassembly *reassembly, struct flow_decoder *decoder,
		     const gale_frame *frame)
{
	while (reassembly->count && decoder->now - reassembly->partials[0]->began > FRAGMENT_LIFE)
		give_up_oldest(reassembly, decoder);
	gale_packet packet;
	if (gale_decode(frame, false, &packet) != GALE_FRAME_IP || packet.key.proto != IPPROTO_UDP)
		return;
	const gale_bytes udp = { frame->data + packet.transport, packet.end - packet.transport };
	const size_t size =
		MAX(packet.bytes - MIN(packet.bytes, packet.transport - packet.ip), udp.size);
	if (packet.fragment == GALE_UNFRAGMENTED)
		read_udp(decoder, &packet.key.src, udp, size);
	else
		add_fragment(reassembly, decoder, &packet, udp, size);
}

void reassembly_clear(struct udp_reassembly *reassembly, struct flow_decoder *decoder)
{
	while (reassembly->count)
		give_up_oldest(reassembly, decoder);
}
