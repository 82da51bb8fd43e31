// SPDX-License-Identifier: BSD-3-Clause
// A plugin with the spout `syns`, which reads captures or ports and emits a row for each TCP SYN.
//
//	plugins: [./syns.so]
//	spouts: {syns: {type: syns, ports: [eth0]}}
//	bolts: {out: {type: print, from: syns}}
#include <netinet/tcp.h>

#include <gale/capture.h>
#include <gale/gale.h>
#include <gale/port.h>

struct syn {
	gale_ip src, dst;
	uint16_t dport, window;
};

struct syns_options {
	gale_list input, ports;
	const gale_port_list *port_list; // made by declare
};

// All tasks share one of these two.
struct syns_source {
	gale_captures *captures;
	gale_ports *ports;
};

static const gale_option option_table[] = {
	GALE_OPTION(struct syns_options, input, LIST, "captures to read", .reads = true),
	GALE_OPTION(struct syns_options, ports, LIST,
		    "ports to receive from, if there is no input"),
};

static bool declare(gale_node *node, void *argument)
{
	struct syns_options *options = argument;
	if (options->input.count)
		return true;
	options->port_list = gale_ports_declare(node, "ports", options->ports);
	return options->port_list;
}

static bool setup(gale_task *task)
{
	const struct syns_options *options = gale_options(task);
	struct syns_source *source = gale_shared(task);
	if (options->port_list)
		source->ports = gale_ports_open(task, options->port_list, GALE_OUTER_HEADERS);
	else
		source->captures = gale_captures_open(
			task, (gale_capture_settings){ options->input,
						       .ordered = gale_order_matters(task) });
	return source->ports || source->captures;
}

static void teardown(gale_task *task)
{
	struct syns_source *source = gale_shared(task);
	gale_ports_close(source->ports);
	gale_captures_close(source->captures);
}

static void emit_syns(gale_task *task, const gale_frame *frames, uint32_t count)
{
	gale_out out = gale_out_begin(task, 0);
	for (const gale_frame *frame = frames; frame < frames + count; frame++) {
		gale_packet packet;
		if (gale_decode(frame, false, &packet) != GALE_FRAME_IP ||
		    packet.key.proto != IPPROTO_TCP || packet.fragment == GALE_LATER_FRAGMENT ||
		    packet.end - packet.transport < sizeof(struct tcphdr))
			continue;
		struct tcphdr tcp;
		memcpy(&tcp, frame->data + packet.transport, sizeof tcp);
		if (tcp.syn && !tcp.ack)
			GALE_EMIT(&out, GALE_UNANCHORED,
				  (struct syn){ packet.key.src, packet.key.dst, packet.key.dport,
						ntohs(tcp.window) });
	}
	gale_out_end(&out);
}

static gale_step read_frames(gale_task *task, bool stopping)
{
	const struct syns_source *source = gale_shared(task);
	if (source->ports) {
		gale_burst burst;
		const gale_step step = gale_ports_receive(source->ports, task, stopping, &burst);
		emit_syns(task, burst.frames, burst.count);
		return step;
	}
	gale_chunk chunk;
	const gale_step step = gale_captures_read(source->captures, task, stopping, &chunk);
	if (step == GALE_BUSY)
		emit_syns(task, chunk.frames, chunk.count);
	return step;
}

static gale_step next(gale_task *task)
{
	return read_frames(task, false);
}

static gale_step flush(gale_task *task)
{
	return read_frames(task, true);
}

// With this and open_task, a run with --state goes on where the last one left its captures.
static gale_step settle(gale_task *task)
{
	const struct syns_source *source = gale_shared(task);
	gale_chunk chunk;
	const gale_step step = gale_captures_settle(source->captures, task, &chunk);
	emit_syns(task, chunk.frames, chunk.count);
	return step;
}

static bool open_task(gale_task *task)
{
	const struct syns_source *source = gale_shared(task);
	if (source->captures)
		gale_captures_keep(source->captures, task, settle);
	return true;
}

GALE_SPOUT(syns, .help = "a row for each TCP SYN", .traits = GALE_REPLICATED | GALE_TOGETHER,
	   .options = GALE_OPTIONS(struct syns_options, option_table),
	   .output = GALE_FIELDS(struct syn, src, dst, dport, window),
	   .shared_size = sizeof(struct syns_source), .declare = declare, .setup = setup,
	   .teardown = teardown, .open = open_task, .next = next, .flush = flush);
GALE_EXPORT(syns_spout)
