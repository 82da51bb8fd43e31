// SPDX-License-Identifier: BSD-3-Clause
// Turns what is kept of a connection into a row.
#include "row.h"

#include <sys/param.h>

#include <gale/duration.h>
#include <gale/task.h>
#include <gale/time.h>

#include "key.h"
#include "tcp.h"

struct connection_row {
	gale_ip src, dst;
	uint16_t sport, dport;
	uint8_t proto, src_flags, dst_flags;
	bool interim, continued, partial, lossy;
	uint32_t retransmits, out_of_order, zero_windows;
	uint64_t src_packets, src_bytes, dst_packets, dst_bytes, packets, bytes;
	gale_time first, last, time;
	int64_t rtt;
	gale_text state, history, service, name, community_id;
};

#define FIELD(member, text, ...)                                                                   \
	GALE_FIELD(struct connection_row, member, .help = (text), __VA_ARGS__)

static const gale_field fields[] = {
	FIELD(src, "the address that began the connection"),
	FIELD(dst, "the address that it went to"),
	FIELD(proto, "IP protocol", .meaning = GALE_PROTOCOL),
	FIELD(sport, "the port of src; for ICMP, the type of its message"),
	FIELD(dport, "the port of dst; for ICMP, the type of the reply, or else the code"),
	FIELD(src_packets, "packets that src sent"),
	FIELD(src_bytes, "IP bytes that src sent"),
	FIELD(dst_packets, "packets that dst sent"),
	FIELD(dst_bytes, "IP bytes that dst sent"),
	FIELD(packets, "packets in both directions"),
	FIELD(bytes, "IP bytes in both directions"),
	FIELD(first, "the time of the first packet"),
	FIELD(last, "the time of the last packet"),
	FIELD(state, "how it went, in Zeek's names: SF, S0, REJ, RSTO and so on"),
	FIELD(history, "the kinds of packet in the order seen, in Zeek's letters"),
	FIELD(rtt, "nanoseconds from the last SYN to the ACK that completes the handshake; else 0",
	      .meaning = GALE_DURATION),
	FIELD(retransmits, "TCP segments that were sent again, in both directions"),
	FIELD(out_of_order, "TCP segments that a later one had overtaken"),
	FIELD(zero_windows, "TCP segments that announced a window of zero"),
	FIELD(service, "dns, tls, quic, http or ssh, by the content; else empty"),
	FIELD(name, "the TLS or QUIC server name, the HTTP host or the first DNS question"),
	FIELD(community_id, "version 1 of the Community ID, with seed 0"),
	FIELD(interim, "the connection was still open, so more rows may follow"),
	FIELD(continued, "the connection has had an earlier row"),
	FIELD(src_flags, "all the TCP flags that src has sent", .meaning = GALE_TCP_FLAGS,
	      .hidden = true),
	FIELD(dst_flags, "all the TCP flags that dst has sent", .meaning = GALE_TCP_FLAGS,
	      .hidden = true),
	FIELD(time, "when the row was due", .event_time = true, .hidden = true),
	FIELD(partial, "was cut by a start, a stop, a jump in time or a lack of memory",
	      .role = GALE_MARK_PARTIAL, .hidden = true),
	FIELD(lossy, "some input of its time was dropped", .role = GALE_MARK_LOSSY, .hidden = true),
};

void connection_rows_declare(gale_node *node, bool interim)
{
	gale_field *copy = memcpy(gale_node_alloc(node, 1, sizeof fields), fields, sizeof fields);
	for (gale_field *field = copy; field < copy + GALE_COUNT(fields); field++)
		field->hidden |= field->kind == GALE_BOOL && !interim;
	gale_declare_stream(
		node, NULL,
		&(gale_schema){ copy, GALE_COUNT(fields), sizeof(struct connection_row) });
}

static bool is_read(const gale_task *task, const char *name)
{
	return !gale_schema_find(gale_output(task, 0), name)->unused;
}

struct connection_writer connection_writer_new(gale_task *task)
{
	return (struct connection_writer){
		.task = task,
		.subscribed = gale_subscribed(task, 0),
		.history = is_read(task, "history"),
		.service = is_read(task, "service"),
		.name = is_read(task, "name"),
		.community_id = is_read(task, "community_id"),
		.marks = is_read(task, "partial") || is_read(task, "lossy"),
	};
}

static enum connection_state state_of(const struct connection *connection, unsigned proto)
{
	if (proto != IPPROTO_UDP)
		return proto == IPPROTO_TCP ? tcp_state(connection) : STATE_OTH;
	if (!connection->ends[RESPONDER].letters)
		return STATE_S0;
	return connection->ends[ORIGINATOR].letters ? STATE_SF : STATE_SHR;
}

static gale_text state_text(enum connection_state state)
{
	enum { SIZE = 8 };
	static const char names[STATE_COUNT + GALE_VIEW_PADDING / SIZE][SIZE] = {
		[STATE_OTH] = "OTH",     [STATE_S0] = "S0",     [STATE_S1] = "S1",
		[STATE_S2] = "S2",       [STATE_S3] = "S3",     [STATE_SF] = "SF",
		[STATE_SH] = "SH",       [STATE_SHR] = "SHR",   [STATE_REJ] = "REJ",
		[STATE_RSTO] = "RSTO",   [STATE_RSTR] = "RSTR", [STATE_RSTOS0] = "RSTOS0",
		[STATE_RSTRH] = "RSTRH",
	};
	return (gale_text){ names[state], strlen(names[state]) };
}

static void write_texts(const struct connection_writer *writer, const gale_flow_key *flow,
			const struct connection *connection, struct connection_row *row)
{
	const gale_text name = protocols_name(&connection->protocol);
	char *text = gale_scratch(writer->task, HISTORY_MAX + 1 + COMMUNITY_ID_SIZE + name.size);
	row->state = state_text(state_of(connection, flow->proto));
	row->service = protocols_service(&connection->protocol);
	row->history = (gale_text){ text, writer->history ? history_write(connection, text) : 0 };
	text += row->history.size;
	row->community_id = (gale_text){ text, writer->community_id ? COMMUNITY_ID_SIZE : 0 };
	if (writer->community_id)
		protocols_community_id(writer->protocols, flow, text);
	text += row->community_id.size;
	row->name = (gale_text){ name.size ? memcpy(text, name.data, name.size) : text, name.size };
}

// A gap without an end is that of a stop or a step back. Another task may report one before this
// task's input has reached it, and only a stray stamp can lie in it. So it counts for nothing, and
// must not hide the gap at the start.
static bool has_unseen_time(const gale_task *task, int64_t from, int64_t to)
{
	const gale_coverage coverage =
		gale_coverage_of(task, (gale_time){ from }, (gale_time){ to });
	if (coverage.partial_until.ns == INT64_MAX)
		return from < gale_timeline_start(task).ns;
	return coverage.whole < (uint64_t)(to - from);
}

bool connection_is_cut_short(const gale_task *task, const struct connection *connection,
			     struct connection_cause cause)
{
	if (connection->cut || !cause.stopped || tcp_is_closed(connection))
		return connection->cut;
	const gale_time last = { connection->last }, timeout = { gale_after(last.ns, cause.idle) };
	return gale_is_live(task) ||
	       gale_coverage_of(task, last, timeout).partial_until.ns == INT64_MAX;
}

static bool is_partial(const gale_task *task, const struct connection *connection, unsigned proto,
		       struct connection_cause cause)
{
	// Only for TCP is it known that the start of the connection was missed.
	const bool joined = proto == IPPROTO_TCP && !connection->continued &&
			    !tcp_sent_syn(&connection->ends[ORIGINATOR]);
	const int64_t from = connection->first - (joined ? MIN(cause.idle, connection->first) : 0);
	return has_unseen_time(task, from, connection->last) ||
	       connection_is_cut_short(task, connection, cause);
}

void connection_write(const struct connection_writer *writer, const struct connection_key *key,
		      const struct connection *connection, struct connection_cause cause,
		      void *into)
{
	const gale_flow_key flow = key_from_side(key, connection->originator);
	const struct tcp_trouble *trouble = connection->trouble;
	struct connection_row *row = into;
	row->src = flow.src;
	row->dst = flow.dst;
	row->sport = flow.sport;
	row->dport = flow.dport;
	row->proto = flow.proto;
	row->src_flags = connection->ends[ORIGINATOR].flags;
	row->dst_flags = connection->ends[RESPONDER].flags;
	row->interim = cause.interim;
	row->continued = connection->continued;
	row->retransmits = connection->retransmits;
	row->out_of_order = trouble ? trouble->out_of_order : 0;
	row->zero_windows = trouble ? trouble->zero_windows : 0;
	row->src_packets = connection->packets[ORIGINATOR];
	row->src_bytes = connection->bytes[ORIGINATOR];
	row->dst_packets = connection->packets[RESPONDER];
	row->dst_bytes = connection->bytes[RESPONDER];
	row->packets = row->src_packets + row->dst_packets;
	row->bytes = row->src_bytes + row->dst_bytes;
	row->first.ns = connection->first;
	row->last.ns = connection->last;
	row->time.ns = cause.time;
	row->rtt = connection->timed ? connection->rtt : 0;
	write_texts(writer, &flow, connection, row);
	row->partial = writer->marks && is_partial(writer->task, connection, flow.proto, cause);
	row->lossy =
		writer->marks &&
		gale_coverage_of(writer->task, row->first, (gale_time){ row->last.ns + 1 }).lossy;
}
